package policy

import (
	"slices"
	"strings"

	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"rise.dev/rise/modules/apiserver/internal/policy/rule"
	"rise.dev/rise/modules/apiserver/internal/tree"
	"rise.dev/rise/platform/api/v1alpha1"
)

// principal is someone expanded, in one state, to all the subjects that name them.
type principal struct {
	state    *State
	subjects []string
	noted    map[string]bool // the same subjects, once there are many
	user     string          // the User that templates can name
	groups   []group
	orgs     []string // it is a member of these
	adminOf  []string
	operator bool
}

type group struct{ org, name string }

// expand expands a subject as if it were live. For a subject that stands for many, it gives what all of them have.
func (s *State) expand(subject string) principal {
	p := principal{state: s, subjects: append(make([]string, 0, 8), v1alpha1.SubjectAuthenticated)}
	p.add(subject)
	switch kind, namespace, name := rule.ParseSubject(subject); kind {
	case tree.User:
		p.expandUser(subject, name)
	case tree.ServiceAccount:
		p.add(serviceaccount.MakeNamespaceGroupName(namespace))
	default:
	}
	return p
}

func (p *principal) expandUser(subject, name string) {
	s := p.state
	p.user, p.operator = name, name == v1alpha1.AdminUser
	p.note(templateSubject)
	uid := s.identity(subject).uid
	for _, m := range s.joined.Prefixed(name + separator) {
		if m.user.UID == uid && s.exists(tree.Group, m.groupPath) {
			org, group := tree.Split(m.groupPath)
			p.add(rule.Subject(tree.Group, org, group))
		}
	}
	if tops, ok := s.named.Get(subject + separator + string(orgAdminRole)); ok {
		for org := range tops.Prefixed("") {
			p.checkAdmin(subject, org)
		}
	}
	if len(s.operators) > 0 {
		for _, l := range s.logins.Prefixed(name + separator) {
			p.operator = p.operator || l.active && slices.Contains(s.operators, l.Login)
		}
	}
}

func (p *principal) has(subject string) bool {
	if p.noted != nil {
		return p.noted[subject]
	}
	return slices.Contains(p.subjects, subject)
}

// note adds a subject, and reports whether it is new.
func (p *principal) note(subject string) bool {
	const many = 32
	if p.has(subject) {
		return false
	}
	p.subjects = append(p.subjects, subject)
	if p.noted == nil && len(p.subjects) > many {
		p.noted = map[string]bool{}
	}
	if p.noted != nil {
		for _, known := range p.subjects[len(p.noted):] {
			p.noted[known] = true
		}
	}
	return true
}

// add gives the principal a subject and what follows from its name.
func (p *principal) add(subject string) {
	if org, ok := strings.CutPrefix(subject, rule.OrgPrefix); ok {
		p.join(org)
		return
	}
	if !p.note(subject) {
		return
	}
	if strings.HasPrefix(subject, serviceaccount.ServiceAccountGroupPrefix) {
		p.note(serviceaccount.AllServiceAccountsGroup)
	}
	if org := rule.HomeOf(subject); org != "" {
		p.join(org)
	}
	if kind, org, name := rule.ParseSubject(subject); kind == tree.Group {
		p.groups = append(p.groups, group{org, name})
		p.checkAdmin(subject, org)
	}
}

func (p *principal) join(org string) {
	if p.note(rule.OrgPrefix + org) {
		p.orgs = append(p.orgs, org)
	}
}

func (p *principal) checkAdmin(subject, org string) {
	bindings, _ := p.state.zone(org).bySubject.Get(subject)
	if slices.ContainsFunc(bindings, (*binding).makesAdmin) && !p.isAdmin(org) {
		p.adminOf = append(p.adminOf, org)
		p.join(org)
	}
}

func (p *principal) memberOf(org string) bool { return slices.Contains(p.orgs, org) }

func (p *principal) isAdmin(org string) bool { return slices.Contains(p.adminOf, org) }

func (p *principal) sameStanding(other *principal) bool {
	return p.operator == other.operator && slices.Equal(p.subjects, other.subjects) && slices.Equal(p.adminOf, other.adminOf)
}

// collect appends the bindings under top whose subject and membership rule fit, for objects of org.
func (p *principal) collect(found []*binding, top, org string) []*binding {
	member := p.memberOf(org)
	zones := [...]*zone{p.state.global, emptyZone}
	if top != "" {
		zones[1] = p.state.zone(top)
	}
	for _, z := range zones {
		for _, subject := range p.subjects {
			bindings, _ := z.bySubject.Get(subject)
			for _, b := range bindings {
				if org == "" && !b.orgTier || org != "" && (member || !b.membersOnly) {
					found = append(found, b)
				}
			}
		}
	}
	return found
}

// accepts reports whether a label value satisfies the binding's selector and, for a template, names the principal.
func (p *principal) accepts(b *binding, value label, org string) bool {
	if !value.present || !b.anyValue && value.value != b.value {
		return false
	}
	if !b.template {
		return true
	}
	user, name := rule.ReadTemplate(b.subject, value.value)
	return user != "" && user == p.user || name != "" && slices.Contains(p.groups, group{org, name})
}

// templateValues lists the label values by which a template names the principal.
func (p *principal) templateValues(b *binding, org string) []string {
	candidates := []string{p.user, "user." + p.user}
	for _, g := range p.groups {
		if g.org == org {
			candidates = append(candidates, g.name, "group."+g.name)
		}
	}
	return slices.DeleteFunc(candidates, func(value string) bool { return !p.accepts(b, label{value, true}, org) })
}

// namedIn lists the tops where a binding names the subject without needing membership, for the roles that matter.
func (s *State) namedIn(subject string, matters func(*role) bool) []string {
	// Whatever its role, a specific binding may override a "*" one.
	wide, _ := s.global.bySubject.Get(subject)
	overridable := slices.ContainsFunc(wide, func(b *binding) bool { return !b.rbac && s.role(b.role).has(false) })
	var tops []string
	prefix := subject + separator
	for key, in := range s.named.Prefixed(prefix) {
		if overridable || matters(s.role(roleID(key[len(prefix):]))) {
			for top := range in.Prefixed("") {
				tops = append(tops, top)
			}
		}
	}
	return tops
}

func sortedSet(items []string) []string {
	slices.Sort(items)
	return slices.Compact(items)
}
