package policy

import (
	"slices"
	"strings"

	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"rise.dev/rise/modules/apiserver/internal/policy/rule"
	"rise.dev/rise/modules/apiserver/internal/tree"
	"rise.dev/rise/platform/api/v1alpha1"
)

// comparison is one recipient before and after a step.
//
// A subject that stands for many is open. Its least member gains the most from a new Allow,
// and some member may have any Allow that a lifted Deny held back, so those two cases cover them all.
type comparison struct {
	before, after principal
	open          bool
	template      *terms // any value of this template may name the recipient

	mayJoin, mayBeAdmin bool // it may come to be a member, or an admin, of any Organization

	tops               []string // where policy changed; "" is everywhere
	grantsPolicy       bool     // a role or binding changed
	platformDeniesOnly bool     // only the lifting of a platform Deny counts
	relabel            *relabel
}

func isForeign(subject string) bool { return strings.HasPrefix(subject, rule.ForeignPrefix) }

// recipient describes whoever a binding's subject may name.
func (g *gate) recipient(subject string) comparison {
	template := rule.IsTemplate(subject)
	if template {
		subject = v1alpha1.SubjectAuthenticated
	}
	c := comparison{before: g.expand(g.from, subject), after: g.expand(g.to, subject)}
	kind, _, _ := rule.ParseSubject(subject)
	switch kind {
	case tree.User:
		c.mayJoin = true
	case tree.ServiceAccount, tree.Controller:
	default:
		accounts := strings.HasPrefix(subject, serviceaccount.AllServiceAccountsGroup)
		c.open, c.mayJoin, c.mayBeAdmin = true, !accounts || rule.HomeOf(subject) == "", !accounts
	}
	if template || kind == tree.Group {
		c.before.note(templateSubject)
		c.after.note(templateSubject)
	}
	return c
}

// compare returns nil if it proves that the writer holds all that the recipient gains.
func (g *gate) compare(c comparison) error {
	g.Comparisons++
	if c.after.operator && !c.before.operator {
		return errEscalation
	}
	if err := g.compareURLs(&c); err != nil {
		return err
	}
	for _, top := range g.topsFor(&c) {
		g.tops = append(g.tops, top)
		// A top is an Organization, and may also be the name of a User or another root object.
		for _, org := range slices.Compact([]string{top, ""}) {
			if !g.compareUnder(&c, top, org) {
				return errEscalation
			}
		}
	}
	return nil
}

func (g *gate) compareURLs(c *comparison) error {
	was, now, held := c.before.urlRules(), c.after.urlRules(), g.writer.urlRules()
	if !g.affords(slices.Concat(was, held), now) {
		return errUnproved
	}
	gained := uncovered(was, now)
	switch {
	case len(gained) == 0 || c.platformDeniesOnly:
		return nil
	case c.grantsPolicy:
		return errURLs
	case g.writer.cap != nil || len(uncovered(held, gained)) > 0:
		return errEscalation
	default:
		return nil
	}
}

// topsFor lists the tops to compare under. The root is "", and rule.Fresh stands for all that are not listed.
func (g *gate) topsFor(c *comparison) []string {
	tops := slices.Clone(c.tops)
	if c.relabel != nil {
		return tops
	}
	named := func(s *State, subject string) []string {
		return g.observe(s, func(s *State) []string {
			// A Deny on everyone takes from the writer only what it takes from the recipient.
			return s.namedIn(subject, func(r *role) bool { return subject != v1alpha1.SubjectAuthenticated || r.has(false) })
		})
	}
	for _, pair := range [][2]*principal{{&c.before, &c.after}, {&c.after, &c.before}} {
		one, other := pair[0], pair[1]
		for _, subject := range one.subjects {
			if other.has(subject) {
				continue
			}
			tops = append(tops, named(one.state, subject)...)
			if home := rule.HomeOf(subject); home != "" {
				tops = append(tops, home)
			}
			if _, ok := one.state.global.bySubject.Get(subject); ok {
				tops = append(tops, "")
			}
		}
	}
	if slices.Contains(tops, "") {
		tops = append(append(tops, rule.Fresh), g.writer.cap.tops()...)
		for _, p := range []*principal{&c.before, &c.after, &g.writer.principal} {
			tops = append(tops, p.orgs...)
			for _, subject := range p.subjects {
				tops = append(tops, named(p.state, subject)...)
			}
		}
	}
	return sortedSet(tops)
}

// compareUnder tries each standing that the recipient may have in org.
func (g *gate) compareUnder(c *comparison, top, org string) bool {
	if !g.budget.Spend(costOfStep) {
		return false
	}
	if g.writerHoldsAll(top, org) {
		return true
	}
	before, after := c.before, c.after
	if !g.prove(c, &before, &after, top, org) {
		return false
	}
	if org == "" {
		return true
	}
	if c.mayJoin && (!before.memberOf(org) || !after.memberOf(org)) {
		before, after = before.joining(org), after.joining(org)
		if !g.prove(c, &before, &after, top, org) {
			return false
		}
	}
	if c.mayBeAdmin {
		before.adminOf, after.adminOf = []string{org}, []string{org}
		return g.prove(c, &before, &after, top, org)
	}
	return true
}

func (p principal) joining(org string) principal {
	p.subjects, p.orgs, p.noted = slices.Clip(p.subjects), slices.Clip(p.orgs), nil
	p.join(org)
	return p
}

// writerHoldsAll spots the common case of a writer whom nothing limits under top.
func (g *gate) writerHoldsAll(top, org string) bool {
	if g.writer.cap != nil {
		return false
	}
	var main, subresources bool
	for _, b := range g.writer.collect(nil, top, org) {
		whole := !b.rbac && b.key == "" && org != "" && b.scope == rule.ScopeAt(org)
		for _, r := range g.writer.state.role(b.role).rules {
			if r.Deny && (!b.orgTier || !g.writer.isAdmin(org)) {
				return false
			}
			if whole && !r.Deny && r.IsTotal() {
				main, subresources = main || r.Main, subresources || r.Subresources.All
			}
		}
	}
	return main && subresources
}

// grant is a binding as it applies to one principal: a template's selector holds a value that names them.
type grant struct {
	terms

	rules  []rule.Rule
	exempt bool // its Denies do not apply
	// Rule by rule: whether the party it is compared with lacks the rule on the same terms, and whether the writer does.
	unshared, writerLacks []bool
}

func (p *principal) grants(top, org string, template *terms) []*grant {
	var grants []*grant
	for _, b := range p.collect(nil, top, org) {
		next := grant{terms: b.terms, rules: p.state.role(b.role).rules, exempt: b.orgTier && p.isAdmin(org)}
		if !b.template || template != nil && template.subject == b.subject && template.key == b.key {
			grants = append(grants, &next)
			continue
		}
		for _, value := range p.templateValues(b, org) {
			named := next
			named.value, named.anyValue = value, false
			grants = append(grants, &named)
		}
	}
	if p.isAdmin(org) {
		grants = append(grants, &grant{
			terms: terms{subject: rule.Fresh, scope: rule.ScopeAt(org)}, rules: p.state.role(orgAdminRole).rules, exempt: true,
		})
	}
	return grants
}

type grantsByTerms map[terms][]*grant

func byTerms(grants []*grant) grantsByTerms {
	index := grantsByTerms{}
	for _, one := range grants {
		index[one.terms] = append(index[one.terms], one)
	}
	return index
}

// lack tells, for each rule of a grant, that none of these has it on the same terms.
func (index grantsByTerms) lack(one *grant, budget *rule.Budget) []bool {
	lacking, candidates := make([]bool, len(one.rules)), index[one.terms]
	for i := range one.rules {
		r := &one.rules[i]
		lacking[i] = !slices.ContainsFunc(candidates, func(other *grant) bool {
			return budget.Spend(1+len(other.rules)/8) && (!r.Deny || !other.exempt) && r.In(other.rules)
		})
	}
	return lacking
}

func (g *gate) writerGrants(top, org string) []*grant {
	if g.writer.operator {
		return []*grant{{rules: []rule.Rule{rule.Everything(false)}}}
	}
	return g.writer.grants(top, org, nil)
}

// prove compares one standing of the recipient with the writer, over every object under top.
func (g *gate) prove(c *comparison, before, after *principal, top, org string) bool {
	p := proof{
		gate: g, comparison: c,
		was: before.grants(top, org, c.template), now: after.grants(top, org, c.template), writers: g.writerGrants(top, org),
	}
	if c.open && after.isAdmin(org) && !before.isAdmin(org) {
		// A new admin escapes the Denies of its other Groups too.
		for b := range g.from.zone(org).all() {
			if r := g.from.role(b.role); g.budget.Spend(1) && b.orgTier && r.has(true) {
				denies := slices.DeleteFunc(slices.Clone(r.rules), func(one rule.Rule) bool { return !one.Deny })
				anyone := b.terms
				anyone.subject = rule.Fresh
				p.was = append(p.was, &grant{terms: anyone, rules: denies})
			}
		}
	}
	return p.holdsUnder(top, org)
}
