package policy

import (
	"fmt"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"rise.dev/rise/modules/apiserver/internal/policy/rule"
	"rise.dev/rise/modules/apiserver/internal/tree"
	"rise.dev/rise/platform/api/v1alpha1"
)

// Review answers an access review, which unlike a request may leave the name out.
// A list, watch or deletecollection without a name is allowed if List would allow it.
func (c *Caller) Review(r Request) Decision {
	decision := c.Decide(r)
	if r.Name != "" || r.Subresource != "" || r.Verb != rule.List && r.Verb != rule.Watch && r.Verb != rule.DeleteCollection {
		return decision
	}
	if allowed := c.List(r).Allowed; allowed != decision.Allowed {
		return Decision{Allowed: allowed}
	}
	return decision
}

// DecideURL answers a request for a path that is no resource, such as /metrics. The verb is the HTTP method in lower case.
func (c *Caller) DecideURL(verb, path string) Decision {
	wanted := []rbacv1.PolicyRule{{Verbs: []string{verb}, NonResourceURLs: []string{path}}}
	granted, by := c.operator, (*binding)(nil)
	for _, b := range c.collect(nil, "", "") {
		if !granted && len(uncovered(urlRules(c.state.role(b.role).written()), wanted)) == 0 {
			granted, by = true, b
		}
	}
	return Decision{Allowed: granted && c.cap == nil, Capped: granted && c.cap != nil, by: by}
}

func urlRules(rules []rbacv1.PolicyRule) []rbacv1.PolicyRule {
	var urls []rbacv1.PolicyRule
	for _, r := range rules {
		if len(r.NonResourceURLs) > 0 {
			urls = append(urls, rbacv1.PolicyRule{Verbs: r.Verbs, NonResourceURLs: r.NonResourceURLs})
		}
	}
	return urls
}

func (p *principal) urlRules() []rbacv1.PolicyRule { return urlRules(p.writtenRules("")) }

// writtenRules lists the RBAC rules that reach the principal in a namespace, or cluster-wide.
func (p *principal) writtenRules(namespace string) []rbacv1.PolicyRule {
	var rules []rbacv1.PolicyRule
	top := rule.Top(namespace, "")
	for _, b := range p.collect(nil, top, top) {
		if b.rbac && (!b.orgTier || b.namespace == namespace) {
			rules = append(rules, p.state.role(b.role).written()...)
		}
	}
	return rules
}

// Explain words anyone's decision for c to read. It names the binding only if c may get it.
func (c *Caller) Explain(d Decision) string {
	outcome := "allowed"
	switch {
	case d.Capped:
		return "outside the token's cap"
	case d.Denied:
		outcome = "denied"
	case !d.Allowed:
		return ""
	}
	b := d.by
	if b == nil {
		return outcome
	}
	read := Request{Verb: rule.Get, Kind: c.state.kindOf(b.kind(), b.namespace), Namespace: b.namespace, Name: b.name, Labels: b.labels}
	if !c.Decide(read).Allowed {
		return outcome + " by policy"
	}
	if b.namespace == "" {
		return fmt.Sprintf("%s by %s %q", outcome, b.kind(), b.name)
	}
	return fmt.Sprintf("%s by %s %q in namespace %q", outcome, b.kind(), b.name, b.namespace)
}

// Rules lists what the caller is allowed on unlabelled objects directly in a namespace.
// The format cannot show a Deny or a cap; where one applies, the answer says so.
func (c *Caller) Rules(namespace string) authorizationv1.SubjectRulesReviewStatus {
	status := authorizationv1.SubjectRulesReviewStatus{
		ResourceRules: []authorizationv1.ResourceRule{}, NonResourceRules: []authorizationv1.NonResourceRule{},
	}
	native, denies := c.nativeRules(namespace)
	rules, urls := append(c.writtenRules(namespace), native...), c.urlRules()
	if c.operator {
		all := v1alpha1.All()
		rules, denies = []rbacv1.PolicyRule{{Verbs: all, APIGroups: all, Resources: all}}, false
		urls = []rbacv1.PolicyRule{{Verbs: all, NonResourceURLs: all}}
	}
	for _, r := range rules {
		if len(r.Resources) > 0 {
			status.ResourceRules = append(status.ResourceRules,
				authorizationv1.ResourceRule{Verbs: r.Verbs, APIGroups: r.APIGroups, Resources: r.Resources, ResourceNames: r.ResourceNames})
		}
	}
	for _, r := range urls {
		status.NonResourceRules = append(status.NonResourceRules, authorizationv1.NonResourceRule{Verbs: r.Verbs, NonResourceURLs: r.NonResourceURLs})
	}
	if denies || c.cap != nil {
		status.Incomplete, status.EvaluationError = true, "a Deny or the token's cap narrows these rules"
	}
	return status
}

func (c *Caller) nativeRules(namespace string) (rules []rbacv1.PolicyRule, denies bool) {
	t := childrenOf(tree.AnyScope, namespace, rule.Top(namespace, "")).target
	bindings := c.collect(nil, t.top, t.org)
	for _, b := range bindings {
		if b.rbac || t.within(b.scope) != rule.Yes {
			continue
		}
		r := c.state.role(b.role)
		denies = denies || r.has(true) && (!b.orgTier || !c.isAdmin(t.org))
		if c.selects(b, &t, false) != rule.Yes || c.overridden(b, bindings, &t) == rule.Yes {
			continue
		}
		for i := range r.rules {
			if !r.rules[i].Deny {
				rules = append(rules, c.state.asRBAC(&r.rules[i])...)
			}
		}
	}
	return rules, denies
}

// asRBAC writes a native Allow with plurals, leaving out kinds that are not served.
func (s *State) asRBAC(r *rule.Rule) []rbacv1.PolicyRule {
	list := func(set rule.Set) []string {
		if set.All {
			return v1alpha1.All()
		}
		return set.Items
	}
	var rules []rbacv1.PolicyRule
	for _, kind := range r.Kinds {
		served, ok := s.servedType(kind.Group, kind.Kind, "")
		if kind.Kind == v1alpha1.Wildcard {
			served.Plural, ok = rbacv1.ResourceAll, true
		}
		next := rbacv1.PolicyRule{Verbs: list(r.Verbs), APIGroups: []string{kind.Group}, ResourceNames: slices.Clone(r.Names.Items)}
		if r.Main {
			next.Resources = []string{served.Plural}
		}
		for _, subresource := range list(r.Subresources) {
			next.Resources = append(next.Resources, served.Plural+"/"+subresource)
		}
		if ok {
			rules = append(rules, next)
		}
	}
	return rules
}
