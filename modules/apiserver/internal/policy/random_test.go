package policy_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"rise.dev/rise/modules/apiserver/internal/policy"
	"rise.dev/rise/modules/apiserver/internal/policy/rule"
	"rise.dev/rise/modules/apiserver/internal/tree"
)

// village is a small random install, whose names clash on purpose: a is an Organization and a User, p a Project and a Group.
type village struct {
	*rand.Rand

	objects map[string]policy.Object
	state   *policy.State
}

var (
	villagers = []string{"user:a", "user:u", "user:v", "serviceaccount:a/s", "controller:c"}
	labelSets = []string{"", "k=x", "k=g", owner + "=user.u", owner + "=group.g", "k=x," + owner + "=user.v"}
	paths     = []string{"a", "a--p", "a--p--e", "a--q", "b"}
	emptyLand = bare()
)

func objectKey(o *policy.Object) string { return o.Kind.String() + " " + o.Namespace + "/" + o.Name }

func newVillage(seed uint64) *village {
	v := &village{Rand: rand.New(rand.NewPCG(seed, 1)), objects: map[string]policy.Object{}}
	all := objects{
		object("User", "a", nil), object("User", "u", nil), object("User", "v", nil), object("ServiceAccount", "a/s", nil), object("Controller", "c", nil),
		object("Group", "a/g", nil), object("Group", "a/p", nil), object("Group", "b/g", nil), member("a--g", "u"),
		role("org-admin", "Allow * *", "Allow * * sub=*"), role("owner", "Allow get,list,update,delete *"),
		bind("owner", "${ref.subject} owner members=only select="+owner),
	}
	for _, path := range paths {
		all = append(all, labelled(scopeObject(path), v.pick("", v.pick(labelSets...))))
	}
	for range 40 {
		all = append(all, v.policyObject())
	}
	for _, o := range all {
		v.objects[objectKey(&o)] = o
	}
	all = v.all()
	v.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	v.state = emptyLand.With(puts(all...)...)
	return v
}

func (v *village) all() objects {
	var all objects
	for _, key := range slices.Sorted(maps.Keys(v.objects)) {
		all = append(all, v.objects[key])
	}
	return all
}

func (v *village) pick(choices ...string) string { return choices[v.IntN(len(choices))] }

func (v *village) statement() string {
	return strings.Join([]string{
		v.pick("Allow", "Allow", "Allow", "Deny"), v.pick("*", "get", "list", "update", "create", "delete", "get,list,create"),
		v.pick("*", "*", "a.io/*", "a.io/Widget", "rise.dev/Project,b.io/Widget"), v.pick("", "", "", "", "sub=status", "sub=*", "names=p"),
	}, " ")
}

func (v *village) binding(org string) policy.Object {
	subject := v.pick("user:a", "user:u", "user:v", "group:a/g", "group:a/p", "org:a", "system:authenticated", "serviceaccount:a/s", "${ref.subject}", "group:${ref.name}")
	selector := v.pick("", "", "", "select=k=x", "select="+owner+"=user.u")
	if rule.IsTemplate(subject) {
		selector = v.pick("select=k", "select="+owner, "select=k=g")
	}
	inside := v.pick("in=a", "in=a", "in=a--p", "in=a--p--e", "scope=rise.dev/Group/a/p", "scope=a.io/Widget/a--p/p")
	name := v.pick("0", "1", "2", "3", "4")
	switch {
	case org == "b":
		return bind("b/"+name, v.pick("org:b", "user:u", "group:b/g")+" "+v.pick("^r", "^s", "^org-admin")+" in=b")
	case org == "a":
		return bind("a/"+name, strings.Join([]string{subject, v.pick("r", "s", "^r"), inside, selector}, " "))
	case rule.HomeOf(subject) == "":
		subject, inside = v.pick(subject, subject, "controller:c"), v.pick(inside, "scope=*", "scope=*", "scope=rise.dev/User/a")
		if subject == "controller:c" && !strings.Contains(selector, "=k=") {
			selector = ""
		}
	}
	return bind(name, strings.Join([]string{subject, v.pick("r", "s"), inside, selector, v.pick("", "members=only")}, " "))
}

func (v *village) policyObject() policy.Object {
	switch v.IntN(12) {
	case 0, 1, 2:
		return role(v.pick("r", "s", "a/r", "a/s"), v.statement(), v.statement())
	case 3, 4, 5, 6, 7:
		return v.binding(v.pick("", "", "a", "a", "a", "b"))
	case 8:
		if v.IntN(3) == 0 {
			return bind("a/admin", v.pick("user:v", "group:a/p")+" ^org-admin in=a")
		}
		return member(v.pick("a--g", "a--p", "b--g"), v.pick("a", "u", "v"))
	case 9:
		return kubeRole(v.pick("r", "a/r"), v.pick("*", "get,list", "create,update")+" "+
			v.pick("* *", "a.io widgets", "* */status", "core namespaces", "rise.dev projects", "a.io widgets names=p", "core namespaces names=a--p"))
	default:
		return kubeBind(v.pick("0", "a/0", "a--p/0"), v.pick("r", "^r"), v.pick("User=u", "User=v", "Group=a/g", "Group=org:a", "Group=system:serviceaccounts"))
	}
}

// write makes up a write to something indexed.
func (v *village) write() policy.Write {
	all := v.all()
	o := all[v.IntN(len(all))]
	switch kind := rule.NodeKind(o.Kind); {
	case v.IntN(2) == 0:
		o = v.policyObject()
	case kind == tree.Root:
		return remove(o)
	case kind == tree.Group && v.IntN(2) == 0:
		return update(o, terminating(o))
	default:
		o = labelled(o, v.pick(labelSets...))
	}
	if old, ok := v.objects[objectKey(&o)]; ok {
		return update(old, o)
	}
	return create(o)
}

func (v *village) after(w policy.Write) *village {
	change := w.Change()
	next := &village{Rand: v.Rand, objects: maps.Clone(v.objects), state: v.state.With(change)}
	if next.objects[objectKey(&change.Object)] = change.Object; change.Removed {
		delete(next.objects, objectKey(&change.Object))
	}
	return next
}

// places are objects that exist or could, in and beside every scope that policy mentions.
var places = func() (all []policy.Request) {
	for _, text := range []string{
		"Thing p", "User a", "UserIdentity a/p", "Organization a", "Project a/p", "Project a/z", "Environment a--p/e", "Group a/p", "GroupMembership a--p/p",
		"Namespace a", "Namespace a--p", "Namespace a--p--e", "Namespace z", "ServiceAccountTrustPolicy a--s/p", "OtherWidget a/z", "OtherWidget a--p/p", "Secret a--q/z",
		"Widget a/p", "Widget a/z", "Widget a--p/p", "Widget a--p/z", "Widget a--p--e/z", "Widget a--q/p", "Widget b/p", "Widget z/z",
	} {
		all = append(all, request("- "+text))
	}
	return all
}()

// shownAs gives the kind, namespace and name of the object behind a request.
func shownAs(r policy.Request) (policy.Kind, string, string) {
	if r.Kind != kinds["Namespace"] {
		return r.Kind, r.Namespace, r.Name
	}
	scope := rule.ScopeAt(r.Name)
	return kinds[scope.Kind.Kind], scope.Namespace, scope.Name
}

func (v *village) stored(kind policy.Kind, namespace, name string) (policy.Object, bool) {
	o, ok := v.objects[fmt.Sprintf("%s %s/%s", strings.TrimSuffix(kind.Kind+"."+kind.Group, "."), namespace, name)]
	return o, ok
}

var ownLabels = func() (all []map[string]string) {
	for _, set := range labelSets {
		all = append(all, labelled(policy.Object{}, set).Labels)
	}
	return all
}()

func (v *village) request() policy.Request {
	r := places[v.IntN(len(places))]
	r.Verb, r.Subresource = v.pick(rule.Verbs...), v.pick("", "", "", "status", "scale")
	r.Labels = ownLabels[v.IntN(len(ownLabels))]
	return r
}
