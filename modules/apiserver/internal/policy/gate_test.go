package policy_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rise.dev/rise/modules/apiserver/internal/policy"
	"rise.dev/rise/platform/api/v1alpha1"
)

func create(o policy.Object) policy.Write      { return policy.Write{New: &o} }
func remove(o policy.Object) policy.Write      { return policy.Write{Old: &o} }
func update(old, o policy.Object) policy.Write { return policy.Write{Old: &old, New: &o} }

func relabel(o policy.Object, from, to string) policy.Write {
	return update(labelled(o, from), labelled(o, to))
}

func owned(o policy.Object) policy.Object {
	o.Body = append([]byte(`{"metadata":{"ownerReferences":[{"uid":"x"}]},`), o.Body[1:]...)
	return o
}

func syncedGroup() policy.Object {
	o := object("Group", "acme/ops", nil)
	o.Annotations = map[string]string{v1alpha1.AnnotationSyncedBy: "runner"}
	return o
}

func TestGate(t *testing.T) {
	var (
		aliceAll      = bind("acme/alice", "user:alice ^all")
		aliceWeb      = bind("acme/alice", "user:alice ^all in=acme--web")
		aliceReads    = bind("acme/alice", "user:alice ^reader")
		devsDenied    = bind("acme/deny", "group:acme/devs ^no-delete")
		devsCapped    = bind("cap", "group:acme/devs no-delete")
		acmeCapped    = bind("cap", "system:authenticated no-delete in=acme")
		opsAdmins     = bind("acme/ops", "group:acme/ops ^org-admin")
		robotAll      = bind("acme/robot", "serviceaccount:acme/robot ^all")
		bobAll        = bind("acme/bob", "user:bob ^all")
		getter        = role("acme/r", "Allow get *")
		override      = bind("acme/o", "${ref.subject} ^reader select="+owner)
		widget, web   = object("Widget", "acme--web/w", nil), scopeObject("acme--web")
		byAlice       = owner + "=user.alice"
		aliceEdits    = objects{role("acme/e", "Allow get,update *"), bind("acme/e", "user:alice e")}
		aliceKubeGets = objects{kubeRole("acme/k", "get a.io widgets,gizmos"), kubeBind("acme/k", "k", "User=alice")}
		makesRoles    = objects{role("acme/m", "Allow create rbac.authorization.k8s.io/*", "Allow get a.io/Widget"), bind("acme/m", "user:alice m")}
		trust         = func(claims map[string]string) policy.Object {
			return withSpec("ServiceAccountTrustPolicy", "acme--robot/ci", v1alpha1.TrustPolicySpec{Issuer: "https://ci", Claims: claims})
		}
		loose, tight = trust(map[string]string{"aud": "a"}), trust(map[string]string{"aud": "a", "ref": "main"})
	)
	for _, test := range []struct {
		name   string
		given  objects
		writer string
		write  policy.Write
		passes bool
	}{
		{"bind inside one's scope", objects{aliceWeb}, "alice", create(bind("acme/b", "user:bob ^all in=acme--web--prod")), true},
		{"bind beyond one's scope", objects{aliceWeb}, "alice", create(bobAll), false},
		{"bind a Group that shares the Project's name", objects{aliceWeb}, "alice", create(bind("acme/b", "user:bob ^all scope=rise.dev/Group/acme/web")), false},
		{"bind a User who may join later", objects{aliceWeb}, "alice", create(bind("acme/b", "user:nina ^all")), false},
		{"bind a User who does not exist", objects{aliceWeb}, "alice", create(bind("acme/b", "user:zed ^all")), false},
		{"bind what the recipient has", objects{bobAll}, "alice", create(bind("acme/b", "user:bob ^reader")), true},
		{"bind a Deny", nil, "alice", create(bind("acme/b", "user:bob ^no-delete")), true},
		{"bind a missing role", nil, "alice", create(bind("acme/b", "user:bob r")), true},
		{"create the missing role", objects{bind("acme/b", "user:bob r")}, "alice", create(getter), false},
		{
			"a list does not cover a wildcard",
			objects{role("acme/w", "Allow get a.io/Widget,a.io/Thing"), bind("acme/w", "user:alice w"), role("acme/r", "Allow get a.io/*")},
			"alice", create(bind("acme/b", "user:bob r")), false,
		},
		{"no selector covers a template", objects{aliceReads}, "alice", create(bind("acme/b", "group:${ref.name} ^reader select=squad")), true},
		{"one value does not cover a template", objects{bind("acme/a", "user:alice ^reader select=squad=devs")}, "alice", create(bind("acme/b", "group:${ref.name} ^reader select=squad")), false},
		{"one selector covers itself", objects{bind("acme/a", "user:alice ^reader select=k=v")}, "alice", create(bind("acme/b", "org:acme ^reader select=k=v")), true},
		{"another key covers nothing", objects{bind("acme/a", "user:alice ^reader select=k=v")}, "alice", create(bind("acme/b", "org:acme ^reader select=j=v")), false},
		{"a Deny on another key may overlap", objects{aliceAll, bind("acme/d", "user:alice ^no-delete select=k=v")}, "alice", create(bind("acme/b", "user:olga ^all select=j=v")), false},
		{"a Deny on another value does not", objects{aliceAll, bind("acme/d", "user:alice ^no-delete select=k=v")}, "alice", create(bind("acme/b", "user:olga ^all select=k=w")), true},
		{
			"a label may be submitted past the writer's Deny on create",
			objects{aliceAll, role("acme/r", "Deny create *"), bind("acme/d", "user:alice r select=k=v")},
			"alice", create(bind("acme/b", "user:olga ^all select=k=w")), false,
		},
		{"a Group's Deny holds back its members' other grants", objects{bobAll, devsDenied}, "olga", remove(devsDenied), false},
		{"a new admin Group escapes the Denies of others", objects{role("org-admin", "Allow get *"), devsDenied}, "ada", create(opsAdmins), false},
		{"an override that returns is not shared", objects{bind("w", "org:acme all scope=*"), bind("acme/o", "org:acme ^reader")}, "alice", remove(bind("acme/o", "a b")), false},
		{"grant under a shared Deny", objects{aliceAll, devsDenied}, "alice", create(bind("acme/b", "group:acme/devs ^all")), true},
		{"grant past one's own Deny", objects{aliceAll, devsDenied}, "alice", create(bind("acme/b", "group:acme/ops ^all")), false},
		{"lift one's own Deny", objects{aliceAll, devsDenied}, "alice", remove(devsDenied), false},
		{"start deleting a Deny", objects{aliceAll, devsDenied}, "alice", update(devsDenied, terminating(devsDenied)), false},
		{"give a Deny an owner", objects{aliceAll, devsDenied}, "alice", update(devsDenied, owned(devsDenied)), false},
		{"give an Allow an owner", objects{bobAll}, "alice", update(bobAll, owned(bobAll)), true},
		{"an admin lifts a Deny", objects{devsDenied}, "ada", remove(devsDenied), true},
		{"delete the role of a Deny", objects{aliceAll, devsDenied}, "alice", remove(role("no-delete")), false},
		{"delete the Organization of a Deny", objects{aliceAll, devsDenied}, "alice", update(scopeObject("acme"), terminating(scopeObject("acme"))), false},
		{"a capped admin deletes the Organization", objects{aliceAll, devsDenied, acmeCapped}, "ada", remove(scopeObject("acme")), true},
		{"restore overridden Allows", objects{override, aliceReads}, "alice", remove(override), false},
		{"write an unbound role", nil, "alice", create(role("acme/r", "Allow * *")), true},
		{"widen a bound role", objects{aliceReads, getter, bind("acme/b", "user:bob r")}, "alice", update(getter, role("acme/r", "Allow get,delete *")), false},
		{"widen it within one's rights", objects{aliceReads, getter, bind("acme/b", "user:bob r")}, "alice", update(getter, role("acme/r", "Allow get,list *")), true},
		{"widen a platform role bound elsewhere", objects{aliceAll, bind("beta/b", "user:beth ^reader")}, "alice", update(role("reader"), role("reader", "Allow * *")), false},

		{"add anyone to an admin Group", objects{opsAdmins, aliceReads}, "alice", create(member("acme--ops", "bob")), false},
		{"add a member to one's own Group", objects{bind("acme/b", "group:acme/devs ^reader")}, "alice", create(member("acme--devs", "olga")), true},
		{"add a member to another Group, which may own things", nil, "alice", create(member("acme--ops", "bob")), false},
		{"an admin adds a newcomer", objects{opsAdmins}, "ada", create(member("acme--ops", "nina")), true},
		{"an admin wakes a cluster-wide grant", objects{kubeBind("b", "view", "Group=acme/ops")}, "ada", create(member("acme--ops", "bob")), false},
		{"a capped admin appoints another", objects{acmeCapped}, "ada", create(bind("acme/b", "user:nina ^org-admin")), true},
		{"a capped admin appoints a Group", objects{acmeCapped, devsDenied}, "ada", create(opsAdmins), true},
		{"an admin appoints past a personal cap", objects{bind("cap", "user:ada no-delete")}, "ada", create(opsAdmins), false},
		{"leave a Group under an org Deny", objects{aliceAll, member("acme--ops", "alice"), devsDenied}, "alice", remove(member("acme--devs", "alice")), true},
		{"leave a Group under a platform Deny", objects{aliceAll, member("acme--ops", "alice"), devsCapped}, "alice", remove(member("acme--devs", "alice")), false},
		{"delete that Group", objects{aliceAll, member("acme--ops", "alice"), devsCapped}, "alice", remove(object("Group", "acme/devs", nil)), false},
		{"sync one's own Group", objects{syncedGroup(), opsAdmins}, "controller:runner", create(member("acme--ops", "nina")), true},
		{"sync another Group", objects{syncedGroup()}, "controller:runner", create(member("acme--devs", "nina")), false},
		{"create an unbound Group", nil, "controller:runner", create(object("Group", "acme/new", nil)), true},
		{"create a Group that is bound", objects{kubeBind("acme/b", "^view", "Group=new")}, "controller:runner", create(object("Group", "acme/new", nil)), false},

		{"create an unbound ServiceAccount", objects{bind("acme/b", "org:acme ^reader"), acmeCapped}, "alice", create(object("ServiceAccount", "acme/new", nil)), true},
		{"create a bound one", objects{kubeBind("b", "view", "ServiceAccount=acme/new")}, "ada", create(object("ServiceAccount", "acme/new", nil)), false},
		{
			"activate a bound Controller",
			objects{withSpec("Controller", "runner", v1alpha1.ControllerSpec{Active: new(false)}), bind("b", "controller:runner reader")},
			"ada", update(object("Controller", "runner", nil), object("Controller", "runner", nil)), false,
		},
		{"add a login to a stronger User", objects{aliceReads}, "alice", create(withSpec("UserIdentity", "ada/x", v1alpha1.Login{Issuer: "i", Subject: "s"})), false},
		{"add a login to oneself", objects{aliceReads}, "alice", create(withSpec("UserIdentity", "alice/x", v1alpha1.Login{Issuer: "i", Subject: "s"})), true},
		{"add an operator's login", objects{bind("b", "user:alice all")}, "alice", create(withSpec("UserIdentity", "alice/x", operatorLogin)), false},
		{"trust for a stronger account", objects{robotAll}, "alice", create(tight), false},
		{"trust for a weaker account", objects{robotAll}, "ada", create(tight), true},
		{"tighten trust", objects{robotAll}, "alice", update(loose, tight), true},
		{"loosen trust", objects{robotAll}, "alice", update(tight, loose), false},

		{"create as owner", nil, "alice", create(labelled(widget, byAlice)), true},
		{"create for one's Group", nil, "alice", create(labelled(scopeObject("acme--new"), owner+"=group.devs")), true},
		{"create for another", nil, "alice", create(labelled(widget, owner+"=user.bob")), false},
		{"create out of a Deny", objects{labelled(web, owner+"=user.olga"), bind("acme/d", "user:alice ^no-delete select="+owner+"=user.olga")}, "alice", create(labelled(widget, byAlice)), false},
		{"make oneself owner", aliceEdits, "alice", relabel(widget, "", byAlice), false},
		{"hand over", objects{labelled(web, byAlice)}, "alice", update(labelled(web, byAlice), labelled(web, owner+"=group.ops")), true},
		{"uncover an inherited owner", append(objects{labelled(web, byAlice)}, aliceEdits...), "alice", relabel(widget, owner+"=user.bob", ""), false},
		{"remove a denied label", objects{aliceAll, bind("acme/d", "org:acme ^no-delete select=k=v")}, "alice", relabel(widget, "k=v", ""), false},
		{"rights on a Project are not rights below it", objects{role("acme/p", "Allow * rise.dev/Project"), bind("acme/p", "user:alice p")}, "alice", relabel(web, "", byAlice), false},
		{"change an unselected label", nil, "nina", relabel(widget, byAlice, byAlice+",k=v"), true},

		{"an admin binds cluster-admin in a namespace", nil, "ada", create(kubeBind("acme--web/b", "^cluster-admin", "User=bob", "Group=new", "ServiceAccount=acme--api/x")), true},
		{"an admin binds it everywhere", nil, "ada", create(kubeBind("b", "view", "User=bob")), false},
		{"name a non-member", nil, "ada", create(kubeBind("acme/b", "^view", "User=beth")), false},
		{"name everyone", nil, "ada", create(kubeBind("acme/b", "^view", "Group=system:authenticated")), false},
		{"keep a non-member", objects{kubeBind("acme/b", "^view", "User=beth")}, "ada", update(kubeBind("acme/b", "^view"), kubeBind("acme/b", "^view", "User=beth", "User=bob")), true},
		{"RBAC covers itself, unknown plurals too", aliceKubeGets, "alice", create(kubeBind("acme/b", "k", "User=bob")), true},
		{"RBAC does not cover a subtree", append(objects{role("acme/r", "Allow get a.io/Widget")}, aliceKubeGets...), "alice", create(bind("acme/b", "user:bob r")), false},
		{"a native kind covers its plural", append(objects{kubeRole("acme/k", "get a.io widgets")}, makesRoles...), "alice", create(kubeBind("acme/b", "k", "User=bob")), true},
		{"an unknown plural needs the whole group", append(objects{kubeRole("acme/k", "get a.io gizmos")}, makesRoles...), "alice", create(kubeBind("acme/b", "k", "User=bob")), false},
		{"a native writer's unbound RBAC role is free", makesRoles, "alice", create(kubeRole("acme/k", "* * *")), true},
		{"grant URLs", objects{kubeBind("a", "cluster-admin", "User=alice"), kubeRole("m", "get /metrics")}, "alice", create(kubeBind("b", "m", "User=bob")), false},
	} {
		t.Run(test.name, func(t *testing.T) {
			s := town(test.given...)
			err := as(t, s, test.writer).Gate(test.write).Err
			if test.passes {
				require.NoError(t, err)
			} else {
				require.EqualValues(t, 403, status(err))
				require.NotContains(t, err.Error(), "too complex")
			}
			require.NoError(t, as(t, s, "admin").Gate(test.write).Err)
		})
	}
}

func TestGateJudgesAUnitAndTheWritersCap(t *testing.T) {
	s := town()
	unit := []policy.Write{create(role("acme/r", "Allow delete *")), create(bind("acme/b", "user:bob r"))}
	require.NoError(t, as(t, s, "alice").Gate(unit[0]).Err)
	require.NoError(t, as(t, s, "alice").Gate(unit[1]).Err)
	require.EqualError(t, as(t, s, "alice").Gate(unit...).Err, `roles.rise.dev "r" is forbidden: it would grant access that the writer does not hold`)
	for _, who := range []string{"ada", "admin"} {
		require.Error(t, capped(t, s, who, readAcme).Gate(unit...).Err)
		require.NoError(t, capped(t, s, who, readAcme).Gate(create(bind("acme/b", "user:bob ^reader"))).Err)
	}
}

func TestGateRefusesRBACInKubernetesWords(t *testing.T) {
	s := town(kubeRole("acme/r", "get,list a.io widgets", "create rbac.authorization.k8s.io roles,rolebindings"), kubeBind("acme/b", "r", "User=zed"),
		kubeRole("acme/status", "get,patch a.io widgets/status"))
	zed := s.Assume("zed", nil)
	const refusal = ` "more" is forbidden: user "zed" (groups=["system:authenticated"]) is attempting to grant RBAC permissions not currently held:` + "\n"
	require.NoError(t, zed.Gate(create(kubeRole("acme/less", "get a.io widgets"))).Err)
	assert.EqualError(t, zed.Gate(create(kubeRole("acme/more", "get,delete a.io widgets"))).Err,
		"roles.rbac.authorization.k8s.io"+refusal+`{APIGroups:["a.io"], Resources:["widgets"], Verbs:["delete"]}`)
	assert.EqualError(t, zed.Gate(create(kubeBind("acme/more", "status", "User=zed"))).Err,
		"rolebindings.rbac.authorization.k8s.io"+refusal+`{APIGroups:["a.io"], Resources:["widgets/status"], Verbs:["get" "patch"]}`)
}

func TestGateRefusesWhatItCannotAfford(t *testing.T) {
	many := func(prefix string) (items []string) {
		for i := range 200 {
			items = append(items, fmt.Sprint(prefix, i))
		}
		return items
	}
	huge := object("KubeRole", "acme/huge", rbacv1.Role{Rules: []rbacv1.PolicyRule{{Verbs: many("v"), APIGroups: many("g"), Resources: many("r"), ResourceNames: many("n")}}})
	s := town(bind("acme/alice", "user:alice ^all"), bind("acme/deny", "user:alice ^no-delete"), kubeBind("acme/b", "huge", "User=bob"))
	require.ErrorContains(t, as(t, s, "alice").Gate(create(huge)).Err, "too complex")
	require.ErrorContains(t, as(t, s, "bob").Gate(create(huge)).Err, "too complex")
}

func TestVerdictsStandWhileOnlyOthersChange(t *testing.T) {
	s := town(bind("acme/alice", "user:alice ^reader"))
	alice, read := as(t, s, "alice"), request("get Widget acme--web/w")
	verdict := alice.Gate(create(bind("acme/b", "user:bob ^reader")))
	require.NoError(t, verdict.Err)
	elsewhere := s.With(puts(bind("beta/b", "org:beta ^all"), scopeObject("gamma"), member("beta--devs", "nina"), bind("cap", "system:authenticated no-delete in=beta"))...)
	assert.True(t, verdict.StandsOn(elsewhere))
	assert.True(t, alice.StandsOn(elsewhere, read))
	for _, change := range []policy.Change{removal(bind("acme/alice", "a b")), removal(member("acme--devs", "alice")), removal(role("reader")), removal(object("User", "alice", nil))} {
		assert.False(t, verdict.StandsOn(s.With(change)), change.Name)
		assert.False(t, alice.StandsOn(s.With(change), read), change.Name)
	}
}

func TestAggregation(t *testing.T) {
	s := town(kubeBind("acme/b", "^admin", "User=nina"))
	require.Empty(t, s.Aggregate(puts(kubeRole("unrelated"))...), "the seeds are already aggregated")
	part := labelled(kubeRole("part", "get a.io widgets"), "rbac.authorization.k8s.io/aggregate-to-view=true")
	var names []string
	for _, stale := range s.Aggregate(puts(part)...) {
		names = append(names, stale.Name)
		assert.True(t, slices.ContainsFunc(stale.Rules, func(r rbacv1.PolicyRule) bool { return r.Resources[0] == "widgets" }), stale.Name)
	}
	assert.Equal(t, []string{"admin", "edit", "view"}, names)

	loop := labelled(object("ClusterRole", "loop", rbacv1.ClusterRole{
		Rules:           []rbacv1.PolicyRule{{Verbs: []string{"*"}}},
		AggregationRule: &rbacv1.AggregationRule{ClusterRoleSelectors: []metav1.LabelSelector{{MatchLabels: map[string]string{"k": "v"}}}},
	}), "k=v")
	assert.Equal(t, []policy.Aggregated{{Name: "loop"}}, s.Aggregate(puts(loop)...))
}

func TestReservedLabelsAndFields(t *testing.T) {
	s := town()
	const run = v1alpha1.LabelController + "=runner"
	endpoint := withSpec("Controller", "runner", v1alpha1.ControllerSpec{Endpoint: "https://runner.example"})
	for i, test := range []struct {
		writer string
		write  policy.Write
		want   int32
	}{
		{"admin", relabel(scopeObject("acme"), "", run), 200},
		{"ada", relabel(scopeObject("acme"), "", run), 403},
		{"ada", relabel(scopeObject("acme"), run, ""), 403},
		{"ada", relabel(scopeObject("acme"), run, run+",k=v"), 200},
		{"admin", create(labelled(scopeObject("acme--new"), run)), 422},
		{"ada", create(endpoint), 403},
		{"ada", update(endpoint, endpoint), 200},
		{"controller:runner", create(syncedGroup()), 200},
		{"ada", create(syncedGroup()), 403},
		{"controller:runner", update(object("Group", "acme/ops", nil), syncedGroup()), 403},
	} {
		assert.Equal(t, test.want, status(as(t, s, test.writer).CheckReserved(test.write)), "case %d", i)
	}
}

func TestReferences(t *testing.T) {
	s := town()
	stored := func(_ policy.Kind, namespace, name string) bool { return namespace == "acme--web" && name == "w" }
	for want, writes := range map[int][]policy.Write{
		0: {
			create(bind("acme/b", "group:acme/devs r in=acme--web")), create(bind("acme/b", "org:acme r scope=a.io/Widget/acme/web/w")),
			create(bind("b", "serviceaccount:acme/robot r scope=*")), create(member("acme--devs", "nina")),
			update(bind("acme/b", "user:zed r in=acme--gone"), bind("acme/b", "user:zed other in=acme--gone")),
		},
		1: {
			create(bind("acme/b", "user:zed r")), create(bind("acme/b", "user:bob r in=acme--gone")), create(member("acme--devs", "zed")),
			create(bind("acme/b", "user:bob r scope=a.io/Widget/acme/w")), create(bind("acme/b", "user:bob r scope=c.io/Widget/acme--web/w")),
		},
	} {
		for _, w := range writes {
			assert.Len(t, s.CheckReferences(w, stored), want, string(w.New.Body))
		}
	}
	spec := v1alpha1.GroupMembershipSpec{UserRef: v1alpha1.UserRef{Name: "nina"}}
	s.PinMember(&spec)
	assert.EqualValues(t, "nina", spec.UserRef.UID)
}

func TestAGroupRemembersItsController(t *testing.T) {
	s := town()
	var synced, edited, plain v1alpha1.Group
	as(t, s, "controller:runner").DefaultGroup(&synced, nil)
	as(t, s, "ada").DefaultGroup(&edited, &synced)
	assert.Equal(t, syncedGroup().Annotations, edited.Annotations)
	as(t, s, "ada").DefaultGroup(&plain, nil)
	as(t, s, "controller:runner").DefaultGroup(&plain, &v1alpha1.Group{})
	assert.Empty(t, plain.Annotations)
}

func TestGateCopesWithManyGroupsAndSelectors(t *testing.T) {
	given := objects{bind("acme/alice", "user:alice ^reader")}
	for i := range 60 {
		name := fmt.Sprint("g", i)
		given = append(given, object("Group", "acme/"+name, nil), member("acme--"+name, "alice"),
			bind("acme/"+name, "org:acme ^all select="+name+"=x"), bind("acme/no-"+name, "org:acme ^no-delete select="+name+"=y"))
	}
	alice := as(t, town(given...), "alice")
	assert.Len(t, alice.UserInfo().Groups, 63)
	require.NoError(t, alice.Gate(create(bind("acme/b", "user:bob ^reader"))).Err)
	require.NoError(t, alice.Gate(create(member("acme--g7", "bob"))).Err)
	require.NoError(t, alice.Gate(create(object("ServiceAccount", "acme/new", nil))).Err)
	require.ErrorContains(t, alice.Gate(create(bind("acme/b", "user:bob ^all"))).Err, "does not hold")
}
