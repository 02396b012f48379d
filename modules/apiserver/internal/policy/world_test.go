package policy_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"rise.dev/rise/modules/apiserver/internal/policy"
	"rise.dev/rise/modules/apiserver/internal/policy/rule"
	"rise.dev/rise/modules/apiserver/internal/policy/seed"
	"rise.dev/rise/modules/apiserver/internal/tree"
	"rise.dev/rise/platform/api/v1alpha1"
)

const owner = v1alpha1.LabelOwner

// kinds are served in every test, under these short names.
var kinds = func() map[string]policy.Kind {
	all := map[string]policy.Kind{}
	add := func(short, group, kind string, parent tree.Kind) {
		all[short] = policy.Kind{Group: group, Kind: kind, Plural: strings.ToLower(kind) + "s", Parent: parent}
	}
	for kind, parent := range map[string]tree.Kind{
		"Organization": tree.Root, "Project": tree.Organization, "Environment": tree.Project, "User": tree.Root,
		"UserIdentity": tree.User, "Group": tree.Organization, "GroupMembership": tree.Group, "Controller": tree.Root,
		"ServiceAccountTrustPolicy": tree.ServiceAccount, "ControllerTrustPolicy": tree.Controller,
		"Role": tree.Organization, "RoleBinding": tree.Organization, "PlatformRole": tree.Root, "PlatformRoleBinding": tree.Root,
	} {
		add(kind, v1alpha1.GroupName, kind, parent)
	}
	add("ServiceAccount", "", "ServiceAccount", tree.AnyScope)
	add("Secret", "", "Secret", tree.AnyScope)
	add("Namespace", "", "Namespace", tree.Root)
	add("KubeRole", rbacv1.GroupName, "Role", tree.AnyScope)
	add("KubeRoleBinding", rbacv1.GroupName, "RoleBinding", tree.AnyScope)
	add("ClusterRole", rbacv1.GroupName, "ClusterRole", tree.Root)
	add("ClusterRoleBinding", rbacv1.GroupName, "ClusterRoleBinding", tree.Root)
	add("Widget", "a.io", "Widget", tree.AnyScope)
	add("Thing", "a.io", "Thing", tree.Root)
	add("OtherWidget", "b.io", "Widget", tree.AnyScope)
	return all
}()

var operatorLogin = v1alpha1.Login{Issuer: "https://idp.example", Subject: "boss"}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func groupKind(short string) schema.GroupKind {
	return schema.GroupKind{Group: kinds[short].Group, Kind: kinds[short].Kind}
}

func splitName(at string) (namespace, name string) {
	if namespace, name, ok := strings.Cut(at, "/"); ok {
		return namespace, name
	}
	return "", at
}

// object makes an object at "namespace/name" whose UID is its name.
func object(kind, at string, body any) policy.Object {
	namespace, name := splitName(at)
	if body == nil {
		body = struct{}{}
	}
	return policy.Object{Kind: groupKind(kind), Namespace: namespace, Name: name, UID: types.UID(name), Body: must(json.Marshal(body))}
}

func withSpec(kind, at string, spec any) policy.Object {
	return object(kind, at, map[string]any{"spec": spec})
}

func labelled(o policy.Object, set string) policy.Object {
	o.Labels = must(labels.ConvertSelectorToLabelsMap(set))
	return o
}

func terminating(o policy.Object) policy.Object {
	o.Terminating = true
	return o
}

func scopeObject(path string) policy.Object {
	scope := rule.ScopeAt(path)
	return object(scope.Kind.Kind, scope.Namespace+"/"+scope.Name, nil)
}

func member(group, user string) policy.Object {
	return withSpec("GroupMembership", group+"/"+user, v1alpha1.GroupMembershipSpec{UserRef: v1alpha1.UserRef{Name: user, UID: types.UID(user)}})
}

// options splits "a b key=value" into its plain words and its options.
func options(text string) (words []string, named map[string]string) {
	named = map[string]string{}
	for word := range strings.FieldsSeq(text) {
		if key, value, ok := strings.Cut(word, "="); ok {
			named[key] = value
		} else {
			words = append(words, word)
		}
	}
	return words, named
}

func commas(text string) []string {
	if text == "" {
		return nil
	}
	return strings.Split(text, ",")
}

// statement reads "Allow get,list a.io/Widget [sub=status] [names=a]".
func statement(text string) v1alpha1.Statement {
	words, named := options(text)
	return v1alpha1.Statement{Effect: v1alpha1.Effect(words[0]), Permission: v1alpha1.Permission{
		Verbs: commas(words[1]), Kinds: commas(words[2]), Subresources: commas(named["sub"]), Names: commas(named["names"]),
	}}
}

func tier(at, org, platform string) string {
	if strings.Contains(at, "/") {
		return org
	}
	return platform
}

// role makes a Role at "org/name", or a PlatformRole.
func role(at string, statements ...string) policy.Object {
	var spec v1alpha1.RoleSpec
	for _, text := range statements {
		spec.Statements = append(spec.Statements, statement(text))
	}
	return withSpec(tier(at, "Role", "PlatformRole"), at, spec)
}

// bind makes a binding from "subject role [in=path] [scope=...] [select=key[=value]] [members=only]".
// A role that starts with "^" is a PlatformRole, as every role of a platform binding is.
func bind(at, text string) policy.Object {
	words, named := options(text)
	name, platform := strings.CutPrefix(words[1], "^")
	spec := v1alpha1.BindingSpec{Subject: words[0], Scope: named["scope"], RoleRef: v1alpha1.RoleRef{Kind: tier(at, "Role", "PlatformRole"), Name: name}}
	if platform {
		spec.RoleRef.Kind = "PlatformRole"
	}
	if path := named["in"]; path != "" {
		spec.Scope = "rise.dev/" + rule.ScopeAt(path).Kind.Kind + "/" + strings.ReplaceAll(path, "--", "/")
	}
	if key, value, hasValue := strings.Cut(named["select"], "="); key != "" {
		if spec.LabelSelector = (&v1alpha1.LabelSelector{Key: key}); hasValue {
			spec.LabelSelector.Value = &value
		}
	}
	if named["members"] != "" {
		spec.SubjectMembership = v1alpha1.MembershipResourceOrganization
	}
	return withSpec(tier(at, "RoleBinding", "PlatformRoleBinding"), at, spec)
}

// kubeRole makes an RBAC role from rules such as "get,list a.io widgets [names=a]" or "get /metrics".
func kubeRole(at string, rules ...string) policy.Object {
	var body rbacv1.ClusterRole
	for _, text := range rules {
		words, named := options(text)
		r := rbacv1.PolicyRule{Verbs: commas(words[0]), NonResourceURLs: commas(words[1])}
		if len(words) > 2 {
			r.NonResourceURLs, r.Resources, r.ResourceNames = nil, commas(words[2]), commas(named["names"])
			r.APIGroups = []string{strings.TrimPrefix(words[1], "core")}
		}
		body.Rules = append(body.Rules, r)
	}
	return object(tier(at, "KubeRole", "ClusterRole"), at, body)
}

// kubeBind makes an RBAC binding of subjects such as "User=alice". A role that starts with "^" is a ClusterRole.
func kubeBind(at, roleName string, subjects ...string) policy.Object {
	name, cluster := strings.CutPrefix(roleName, "^")
	body := rbacv1.RoleBinding{RoleRef: rbacv1.RoleRef{Kind: tier(at, "Role", "ClusterRole"), Name: name}}
	if cluster {
		body.RoleRef.Kind = "ClusterRole"
	}
	for _, text := range subjects {
		kind, who, _ := strings.Cut(text, "=")
		subject := rbacv1.Subject{Kind: kind, Name: who}
		if kind == "ServiceAccount" {
			subject.Namespace, subject.Name = splitName(who)
		}
		body.Subjects = append(body.Subjects, subject)
	}
	return object(tier(at, "KubeRoleBinding", "ClusterRoleBinding"), at, body)
}

func puts(objects ...policy.Object) []policy.Change {
	changes := make([]policy.Change, len(objects))
	for i, o := range objects {
		changes[i].Object = o
	}
	return changes
}

func removal(o policy.Object) policy.Change { return policy.Change{Object: o, Removed: true} }

func seeds() []policy.Object {
	var objects []policy.Object
	for _, o := range seed.Objects() {
		next := object(o.GetObjectKind().GroupVersionKind().Kind, o.GetName(), o)
		next.Labels = o.GetLabels()
		objects = append(objects, next)
	}
	return objects
}

func bare() *policy.State {
	var changes []policy.Change
	for _, kind := range kinds {
		changes = append(changes, policy.Change{Served: &kind})
	}
	return policy.NewState([]v1alpha1.Login{operatorLogin}).With(changes...)
}

// town is a seeded install. In acme, ada is the admin, alice and bob are devs and olga is in ops.
// beth is in beta, and nina is nowhere.
func town(more ...policy.Object) *policy.State {
	objects := seeds()
	for _, path := range []string{"acme", "acme--web", "acme--web--prod", "acme--api", "beta", "beta--web"} {
		objects = append(objects, scopeObject(path))
	}
	for _, name := range []string{"ada", "alice", "bob", "olga", "beth", "nina"} {
		objects = append(objects, object("User", name, nil))
	}
	objects = append(objects,
		object("Group", "acme/devs", nil), object("Group", "acme/ops", nil), object("Group", "acme/web", nil), object("Group", "beta/devs", nil),
		member("acme--devs", "alice"), member("acme--devs", "bob"), member("acme--ops", "olga"), member("beta--devs", "beth"),
		object("ServiceAccount", "acme/robot", nil), object("Controller", "runner", nil),
		bind("acme/admin", "user:ada ^org-admin"),
		role("all", "Allow * *", "Allow * * sub=*"), role("reader", "Allow get,list *"), role("no-delete", "Deny delete *"))
	return bare().With(puts(append(objects, more...)...)...)
}

// as resolves a User's name or any other subject.
func as(t testing.TB, s *policy.State, who string) *policy.Caller {
	t.Helper()
	return capped(t, s, who, "")
}

func capped(t testing.TB, s *policy.State, who, details string) *policy.Caller {
	t.Helper()
	if !strings.Contains(who, ":") {
		who = "user:" + who
	}
	uid, _ := s.UID(who)
	caller, err := s.Resolve(who, uid, must(policy.ParseCap([]byte(details))))
	require.NoError(t, err)
	return caller
}

// request reads "verb Kind[/subresource] [namespace/]name [label=value...]".
func request(text string) policy.Request {
	words, named := options(text)
	kind, subresource, _ := strings.Cut(words[1], "/")
	r := policy.Request{Verb: words[0], Kind: kinds[kind], Subresource: subresource, Labels: named}
	if len(words) > 2 {
		r.Namespace, r.Name = splitName(words[2])
	}
	return r
}

type objects = []policy.Object
