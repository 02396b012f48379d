package policy_test

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"

	"rise.dev/rise/modules/apiserver/internal/policy"
	"rise.dev/rise/modules/apiserver/internal/tree"
	"rise.dev/rise/platform/api/v1alpha1"
)

// naive follows the manual's evaluation steps word for word, with no index and none of the engine's code.
type naive struct {
	*village

	parsed []parsed
}

type parsed struct {
	policy.Object `json:"-"`

	Spec struct {
		v1alpha1.BindingSpec
		v1alpha1.RoleSpec
		v1alpha1.GroupMembershipSpec
	} `json:"spec"`
	Rules    []rbacv1.PolicyRule `json:"rules"`
	Subjects []rbacv1.Subject    `json:"subjects"`
	RoleRef  rbacv1.RoleRef      `json:"roleRef"`
}

func newNaive(v *village) *naive {
	n := &naive{village: v}
	for _, o := range v.all() {
		p := parsed{Object: o}
		if json.Unmarshal(o.Body, &p) == nil && !o.Terminating {
			n.parsed = append(n.parsed, p)
		}
	}
	return n
}

func (n *naive) find(group, kind, namespace, name string) parsed {
	if kind != "Role" && kind != "Group" {
		namespace = ""
	}
	for _, p := range n.parsed {
		if p.Kind.Group == group && p.Kind.Kind == kind && p.Namespace == namespace && p.Name == name {
			return p
		}
	}
	return parsed{}
}

func (n *naive) expand(who string) (subjects, admin map[string]bool) {
	subjects, admin = map[string]bool{who: true, "system:authenticated": true}, map[string]bool{}
	if strings.HasPrefix(who, "serviceaccount:") {
		subjects["org:a"], subjects["system:serviceaccounts"] = true, true
	}
	for _, p := range n.parsed {
		org, group, _ := strings.Cut(p.Namespace, "--")
		if "user:"+p.Spec.UserRef.Name == who && n.find("rise.dev", "Group", org, group).Name != "" {
			subjects["group:"+org+"/"+group], subjects["org:"+org] = true, true
		}
	}
	for _, p := range n.parsed {
		if p.Spec.RoleRef.Name == "org-admin" && subjects[p.Spec.Subject] && !strings.HasPrefix(p.Spec.Subject, "org:") {
			admin[p.Namespace], subjects["org:"+p.Namespace] = true, true
		}
	}
	return subjects, admin
}

// lineage gives the scope texts of an object's ancestors and their merged labels.
func (n *naive) lineage(kind policy.Kind, namespace string) (scopes []string, labels map[string]string) {
	if kind.Parent == tree.Root {
		return nil, map[string]string{}
	}
	parent := kinds[string(kind.Parent)]
	if kind.Parent == tree.AnyScope {
		parent = kinds[[]string{"Organization", "Project", "Environment"}[strings.Count(namespace, "--")]]
	}
	above, name := tree.Split(namespace)
	scopes, labels = n.lineage(parent, above)
	o, _ := n.stored(parent, above, name)
	maps.Copy(labels, o.Labels)
	return append(scopes, scopeText(parent, above, name)), labels
}

func scopeText(kind policy.Kind, namespace, name string) string {
	return kind.Group + "/" + kind.Kind + "/" + strings.ReplaceAll(tree.Join(namespace, name), "--", "/")
}

func has(list []string, item string) bool {
	return slices.Contains(list, "*") || slices.Contains(list, item)
}

func statementMatches(s v1alpha1.Statement, r policy.Request, kind policy.Kind, name string) bool {
	if !has(s.Kinds, kind.Group+"/*") && !has(s.Kinds, kind.Group+"/"+kind.Kind) ||
		s.Names != nil && (!has(s.Names, name) || r.Verb == "create" && r.Subresource == "") {
		return false
	}
	verb := has(s.Verbs, r.Verb) || has(s.Verbs, map[string]string{"watch": "list", "patch": "update", "deletecollection": "delete"}[r.Verb])
	sub := s.Subresources == nil && r.Subresource == "" || r.Subresource != "" && has(s.Subresources, r.Subresource)
	if s.Effect == v1alpha1.Allow {
		return verb && sub
	}
	return verb && sub || has(s.Verbs, "get") && r.Verb != "create" && (sub || s.Subresources == nil) ||
		has(s.Verbs, "update") && s.Subresources == nil && r.Subresource == "scale" && (r.Verb == "update" || r.Verb == "patch")
}

// decide also tells whether a platform Deny matched.
func (n *naive) decide(who string, r policy.Request) (allowed, platformDeny bool) {
	subjects, admin := n.expand(who)
	kind, namespace, name := shownAs(r)
	creating := r.Verb == "create" && r.Subresource == ""
	scopes, inherited := n.lineage(kind, namespace)
	merged := maps.Clone(inherited)
	maps.Copy(merged, r.Labels)
	if !creating {
		scopes, inherited = append(scopes, scopeText(kind, namespace, name)), merged
	}
	var org string
	if len(scopes) > 0 && strings.HasPrefix(scopes[0], "rise.dev/Organization/") {
		org = strings.TrimPrefix(scopes[0], "rise.dev/Organization/")
	}
	collected := func(b *parsed, labels map[string]string) bool {
		spec, subject := b.Spec, b.Spec.Subject
		if selector := spec.LabelSelector; selector != nil {
			value, ok := labels[selector.Key]
			if !ok || selector.Value != nil && *selector.Value != value {
				return false
			}
			ref := strings.NewReplacer("user.", "user:", "group.", "group:"+org+"/").Replace(value)
			subject = strings.NewReplacer("${ref.subject}", ref, "group:${ref.name}", "group:"+org+"/"+value).Replace(subject)
		}
		return subjects[subject] && (spec.Scope == "*" || spec.Scope == "" || slices.Contains(scopes, strings.ReplaceAll(spec.Scope, "--", "/"))) &&
			(b.Namespace == "" && spec.SubjectMembership == "" || org == "" || subjects["org:"+org])
	}
	key := func(b *parsed) string {
		if b.Spec.LabelSelector == nil {
			return b.Spec.Subject
		}
		return b.Spec.Subject + " " + b.Spec.LabelSelector.Key
	}
	wide := func(b *parsed) bool { return b.Spec.Scope == "*" || b.Spec.Scope == "" }
	var denied bool
	for i := range n.parsed {
		b := &n.parsed[i]
		allowed = allowed || n.rbacAllows(b, subjects, r)
		if !collected(b, inherited) && !collected(b, merged) {
			continue
		}
		discarded := wide(b) && slices.ContainsFunc(n.parsed, func(o parsed) bool { return !wide(&o) && key(&o) == key(b) && collected(&o, inherited) })
		for _, s := range n.find("rise.dev", b.Spec.RoleRef.Kind, b.Namespace, b.Spec.RoleRef.Name).Spec.Statements {
			switch {
			case !statementMatches(s, r, kind, name):
			case s.Effect == v1alpha1.Allow:
				allowed = allowed || collected(b, inherited) && !discarded
			case b.Namespace == "" || !admin[org]:
				denied, platformDeny = true, platformDeny || b.Namespace == ""
			}
		}
	}
	return allowed && !denied, platformDeny
}

func (n *naive) rbacAllows(b *parsed, subjects map[string]bool, r policy.Request) bool {
	if !slices.ContainsFunc(b.Subjects, func(s rbacv1.Subject) bool {
		return subjects["user:"+s.Name] || subjects["group:"+s.Name] || subjects[s.Name]
	}) {
		return false
	}
	creating := r.Verb == "create" && r.Subresource == ""
	allows := func(kind policy.Kind, namespace, name string) bool {
		resource := strings.TrimSuffix(kind.Plural+"/"+r.Subresource, "/")
		return (b.Namespace == "" || b.Namespace == namespace) &&
			slices.ContainsFunc(n.find(rbacv1.GroupName, b.RoleRef.Kind, b.Namespace, b.RoleRef.Name).Rules, func(p rbacv1.PolicyRule) bool {
				return has(p.Verbs, r.Verb) && has(p.APIGroups, kind.Group) && (has(p.Resources, resource) || has(p.Resources, "*/"+r.Subresource)) &&
					(p.ResourceNames == nil || !creating && has(p.ResourceNames, name))
			})
	}
	kind, namespace, name := shownAs(r)
	if !kind.Parent.IsScope() {
		namespace = ""
	}
	own := r.Name // a request for a Namespace is in that namespace, unless it creates it
	if creating {
		own = ""
	}
	return allows(kind, namespace, name) || kind != r.Kind && allows(r.Kind, own, r.Name)
}
