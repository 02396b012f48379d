package policy

import (
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"

	"rise.dev/rise/modules/apiserver/internal/policy/rule"
	"rise.dev/rise/modules/apiserver/internal/tree"
	"rise.dev/rise/platform/api/v1alpha1"
)

// templateSubject is the index entry of all templates, and a subject of every caller that one could name.
const templateSubject = "template"

// roleID names a role among all kinds and namespaces.
type roleID string

func roleIDOf(kind schema.GroupKind, namespace, name string) roleID {
	if kind == platformRoleKind || kind == clusterRoleKind {
		namespace = ""
	}
	tag := "n"
	if kind.Group == rbacv1.GroupName {
		tag = "r"
	}
	return roleID(tag + namespace + "/" + name)
}

// top names the zone that holds the role.
func (id roleID) top() string {
	namespace, _, _ := strings.Cut(string(id[1:]), "/")
	return rule.Top(namespace, "")
}

var orgAdminRole = roleIDOf(platformRoleKind, "", v1alpha1.RoleOrgAdmin)

// unreadableRole is what an unreadable native binding refers to.
const unreadableRole roleID = "n/"

type role struct {
	rules []rule.Rule
	rbac  *rbacRole
}

// rbacRole is an RBAC role as written.
type rbacRole struct {
	Rules           []rbacv1.PolicyRule     `json:"rules"`
	AggregationRule *rbacv1.AggregationRule `json:"aggregationRule"`

	name   string
	labels map[string]string
}

var (
	noRole = &role{}
	// denyAll stands in for native policy that cannot be read, since it may have held any Deny.
	denyAll = &role{rules: []rule.Rule{rule.Everything(true)}}
)

func (r *role) has(deny bool) bool {
	return slices.ContainsFunc(r.rules, func(one rule.Rule) bool { return one.Deny == deny })
}

func (r *role) written() []rbacv1.PolicyRule {
	if r.rbac == nil {
		return nil
	}
	return r.rbac.Rules
}

// changedRules lists the rules that only one of the roles has, and more if the roles are too long to compare.
func changedRules(was, now *role) []rule.Rule {
	const maxPairs = 1 << 18
	if len(was.rules)*len(now.rules) > maxPairs {
		return slices.Concat(was.rules, now.rules)
	}
	return slices.Concat(
		slices.DeleteFunc(slices.Clone(was.rules), func(r rule.Rule) bool { return r.In(now.rules) }),
		slices.DeleteFunc(slices.Clone(now.rules), func(r rule.Rule) bool { return r.In(was.rules) }))
}

func parseRole(o *Object) *role {
	parsed := &role{}
	if o.Kind.Group == rbacv1.GroupName {
		parsed.rbac = &rbacRole{name: o.Name, labels: o.Labels}
		if json.Unmarshal(o.Body, parsed.rbac) != nil {
			return noRole
		}
		for _, source := range parsed.rbac.Rules {
			parsed.rules = append(parsed.rules, rule.CompileRBAC(source)...)
		}
		return parsed
	}
	spec, ok := specOf[v1alpha1.RoleSpec](o)
	if !ok {
		return denyAll
	}
	for _, statement := range spec.Statements {
		rules, ok := rule.Compile(statement)
		if !ok {
			return denyAll
		}
		parsed.rules = append(parsed.rules, rules...)
	}
	return parsed
}

// terms say whom a binding reaches, and where.
type terms struct {
	subject     string
	scope       rule.Scope
	key, value  string // the label selector; there is none if key is empty
	anyValue    bool
	template    bool
	orgTier     bool
	membersOnly bool
	rbac        bool // with a specific scope, this reaches direct children only
}

// binding is one subject's share of a binding object.
type binding struct {
	terms

	role            roleID
	namespace, name string
	labels          map[string]string
}

func (b *binding) kind() schema.GroupKind {
	switch {
	case b.rbac && b.orgTier:
		return rbacBindingKind
	case b.rbac:
		return clusterRoleBindingKind
	case b.orgTier:
		return bindingKind
	default:
		return platformBindingKind
	}
}

func (b *binding) indexSubject() string {
	if b.template {
		return templateSubject
	}
	return b.subject
}

func (b *binding) makesAdmin() bool {
	if b.role != orgAdminRole || !b.orgTier || b.key != "" || b.scope.Namespace != "" {
		return false
	}
	kind, _, _ := rule.ParseSubject(b.subject)
	return kind == tree.User || kind == tree.Group
}

// overrides reports whether t, where it applies, discards the Allows of wide.
func (t *terms) overrides(wide *terms) bool {
	return wide.scope.IsAll() && !t.scope.IsAll() && !t.rbac && !wide.rbac && t.subject == wide.subject && t.key == wide.key
}

// subjectFor gives the subject that the binding names when its label has this value, or nothing.
func (b *binding) subjectFor(value, org string) string {
	if !b.template {
		return b.subject
	}
	switch user, group := rule.ReadTemplate(b.subject, value); {
	case user != "":
		return rule.UserPrefix + user
	case group != "" && org != "":
		return rule.Subject(tree.Group, org, group)
	default:
		return ""
	}
}

func bindingKey(kind schema.GroupKind, namespace, name string) string {
	return rule.Top(namespace, "") + separator + string(roleIDOf(kind, namespace, name))
}

func parseBindings(o *Object) []*binding {
	base := binding{namespace: o.Namespace, name: o.Name, labels: o.Labels}
	if base.orgTier = o.Namespace != ""; base.orgTier {
		base.scope = rule.ScopeAt(o.Namespace)
	}
	if o.Kind.Group == rbacv1.GroupName {
		return parseRBACBindings(o, base)
	}
	base.membersOnly = base.orgTier
	parsed := base
	if spec, ok := specOf[v1alpha1.BindingSpec](o); !ok || !parsed.read(&spec) {
		parsed = base
		parsed.subject, parsed.role = v1alpha1.SubjectAuthenticated, unreadableRole
	}
	return []*binding{&parsed}
}

// read fills in a native binding, and reports whether the spec made sense.
func (b *binding) read(spec *v1alpha1.BindingSpec) bool {
	b.subject, b.template = spec.Subject, rule.IsTemplate(spec.Subject)
	if spec.Scope != "" {
		scope, ok := rule.ParseScope(spec.Scope)
		if !ok || b.orgTier && scope.Top() != b.namespace {
			return false
		}
		if scope != b.scope { // the equal value shares its strings
			b.scope = scope
		}
	} else if kind, namespace, _ := rule.ParseSubject(b.subject); !b.orgTier && (kind == tree.Group || kind == tree.ServiceAccount) {
		b.scope = rule.ScopeAt(rule.Top(namespace, ""))
	}
	if selector := spec.LabelSelector; selector != nil {
		if b.key, b.anyValue = selector.Key, selector.Value == nil; !b.anyValue {
			b.value = *selector.Value
		}
	}
	b.membersOnly = b.orgTier || spec.SubjectMembership == v1alpha1.MembershipResourceOrganization
	kind := nativeKind(spec.RoleRef.Kind)
	b.role = roleIDOf(kind, b.namespace, spec.RoleRef.Name)
	return b.subject != "" && (b.key != "" || !b.template && spec.LabelSelector == nil) &&
		(kind == platformRoleKind || kind == roleKind && b.orgTier)
}

func parseRBACBindings(o *Object, base binding) []*binding {
	var body struct {
		Subjects []rbacv1.Subject `json:"subjects"`
		RoleRef  rbacv1.RoleRef   `json:"roleRef"`
	}
	err := json.Unmarshal(o.Body, &body)
	kind := rbacKind(body.RoleRef.Kind)
	if err != nil || kind != clusterRoleKind && (kind != rbacRoleKind || !base.orgTier) {
		return nil
	}
	base.rbac, base.role = true, roleIDOf(kind, o.Namespace, body.RoleRef.Name)
	var subjects []string
	for _, subject := range body.Subjects {
		subjects = append(subjects, rule.FromRBAC(subject, o.Namespace)...)
	}
	slices.Sort(subjects)
	var bindings []*binding
	for _, subject := range slices.Compact(subjects) {
		next := base
		next.subject = subject
		bindings = append(bindings, &next)
	}
	return bindings
}

// differing returns the bindings that one list has and the other lacks.
func differing(before, after []*binding) []*binding {
	type meaning struct {
		terms
		role roleID
	}
	both := slices.Concat(before, after)
	count := map[meaning]int{}
	for _, b := range both {
		count[meaning{b.terms, b.role}]++
	}
	return slices.DeleteFunc(both, func(b *binding) bool { return count[meaning{b.terms, b.role}] > 1 })
}
