package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/component-helpers/auth/rbac/validation"

	"rise.dev/rise/modules/apiserver/internal/policy/rule"
	"rise.dev/rise/modules/apiserver/internal/tree"
)

var errAggregation = errors.New("must have cluster-admin privileges to use the aggregationRule")

// checkRBAC applies what RBAC objects need besides the comparison.
func (g *gate) checkRBAC(w Write) error {
	o := w.New
	if o.Terminating {
		return nil
	}
	if isRole(o.Kind) {
		return g.checkRBACRole(o)
	}
	old, added := g.from.bindingsOf(o), g.to.bindingsOf(o)
	added = slices.DeleteFunc(differing(old, added), func(b *binding) bool { return slices.Contains(old, b) })
	if len(added) > 0 && !g.writesNatively(o) {
		granted := g.to.role(added[0].role).written()
		if o.Namespace != "" { // URLs are granted only cluster-wide
			granted = slices.DeleteFunc(slices.Clone(granted), func(r rbacv1.PolicyRule) bool { return len(r.NonResourceURLs) > 0 })
		}
		if err := g.checkHeld(o.Namespace, granted); err != nil {
			return err
		}
	}
	if o.Namespace == "" || g.writer.operator {
		return nil
	}
	for _, b := range added {
		if isForeign(b.subject) {
			continue
		}
		if named := g.expand(g.to, b.subject); !named.memberOf(o.top()) {
			return fmt.Errorf("only an operator may name a subject that is not a member of organization %q", o.top())
		}
	}
	return nil
}

func (g *gate) checkRBACRole(o *Object) error {
	id := roleIDOf(o.Kind, o.Namespace, o.Name)
	was, now := g.from.role(id), g.to.role(id)
	if g.writesNatively(o) || now.rbac == nil {
		return nil
	}
	rules := now.rbac.Rules
	if aggregation := now.rbac.AggregationRule; aggregation != nil {
		if was.rbac == nil || !equality.Semantic.DeepEqual(was.rbac.AggregationRule, aggregation) {
			all := []string{rbacv1.ResourceAll}
			if g.checkHeld("", []rbacv1.PolicyRule{{Verbs: all, APIGroups: all, Resources: all}}) != nil {
				return errAggregation
			}
		}
		rules = slices.DeleteFunc(slices.Clone(rules), func(r rbacv1.PolicyRule) bool { return containsRule(was.written(), r) })
	} else if equality.Semantic.DeepEqual(was.written(), rules) {
		return nil
	}
	return g.checkHeld(o.Namespace, rules)
}

// writesNatively reports whether something other than RBAC lets the writer write the object.
func (g *gate) writesNatively(o *Object) bool {
	return slices.ContainsFunc([]string{rule.Create, rule.Update}, func(verb string) bool {
		t := targetOf(&Request{Verb: verb, Kind: g.from.kindOf(o.Kind, o.Namespace), Namespace: o.Namespace, Name: o.Name, Labels: o.Labels})
		outcome := g.writer.evaluate(&t)
		// Everyone can come to own an object by its label, so that alone is not a native right to RBAC.
		return outcome.native == rule.Yes && (verb == rule.Create || outcome.rbac == rule.No)
	})
}

// checkHeld refuses, in Kubernetes' words, rules that the writer does not hold in the namespace.
func (g *gate) checkHeld(namespace string, rules []rbacv1.PolicyRule) error {
	held := g.writer.writtenRules(namespace)
	if !g.affords(held, rules) {
		return errUnproved
	}
	missing := slices.DeleteFunc(uncovered(held, rules), func(r rbacv1.PolicyRule) bool { return g.holdsNatively(namespace, r) })
	if len(missing) == 0 {
		return nil
	}
	info := g.writer.UserInfo()
	return fmt.Errorf("user %q (groups=%q) is attempting to grant RBAC permissions not currently held:\n%s",
		info.Username, info.Groups, describeRules(missing))
}

func (g *gate) holdsNatively(namespace string, source rbacv1.PolicyRule) bool {
	rules := rule.CompileRBAC(source)
	if len(rules) == 0 {
		return false
	}
	top := rule.Top(namespace, "")
	r := childrenOf(tree.Root, "", "")
	if namespace != "" {
		r = childrenOf(rule.NodeKind(rule.ScopeAt(namespace).Kind), namespace, top)
	}
	r.anyKind = true
	p := proof{gate: g, comparison: &comparison{}, now: []*grant{{rules: rules}}, writers: g.writerGrants(top, top)}
	p.prepare()
	return p.holds(&r, labelling{})
}

// affords pays for a call of uncovered.
func (g *gate) affords(held, wanted []rbacv1.PolicyRule) bool {
	cost := costOfStep
	for _, r := range held {
		cost += 2 + (len(r.Verbs)+len(r.Resources)+len(r.ResourceNames)+len(r.NonResourceURLs))/2
	}
	for _, r := range wanted {
		pieces := len(r.Verbs) * (len(r.APIGroups)*len(r.Resources)*max(1, len(r.ResourceNames)) + len(r.NonResourceURLs))
		if !g.budget.Spend(min(pieces, gateBudget) * cost) {
			return false
		}
	}
	return true
}

// uncovered lists, one verb on one resource each, what wanted has and held lacks.
func uncovered(held, wanted []rbacv1.PolicyRule) []rbacv1.PolicyRule {
	if len(wanted) == 0 {
		return nil
	}
	_, missing := validation.Covers(held, wanted)
	return missing
}

func containsRule(rules []rbacv1.PolicyRule, r rbacv1.PolicyRule) bool {
	return slices.ContainsFunc(rules, func(o rbacv1.PolicyRule) bool {
		return slices.Equal(o.Resources, r.Resources) && slices.Equal(o.Verbs, r.Verbs) && slices.Equal(o.APIGroups, r.APIGroups) &&
			slices.Equal(o.ResourceNames, r.ResourceNames) && slices.Equal(o.NonResourceURLs, r.NonResourceURLs)
	})
}

// describeRules prints single-verb rules one line per resource, as Kubernetes does.
func describeRules(rules []rbacv1.PolicyRule) string {
	verbs := map[string][]string{}
	var lines []string
	for _, r := range rules {
		if len(r.NonResourceURLs) > 0 {
			lines = append(lines, fmt.Sprintf("{NonResourceURLs:%q, Verbs:%q}", r.NonResourceURLs, r.Verbs))
			continue
		}
		what := fmt.Sprintf("APIGroups:%q, Resources:%q", r.APIGroups, r.Resources)
		if len(r.ResourceNames) > 0 {
			what += fmt.Sprintf(", ResourceNames:%q", r.ResourceNames)
		}
		if !slices.Contains(verbs[what], r.Verbs[0]) {
			verbs[what] = append(verbs[what], r.Verbs[0])
		}
	}
	for what, list := range verbs {
		lines = append(lines, fmt.Sprintf("{%s, Verbs:%q}", what, list))
	}
	return strings.Join(sortedSet(lines), "\n")
}
