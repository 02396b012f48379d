package policy_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"rise.dev/rise/modules/apiserver/internal/policy"
	"rise.dev/rise/platform/api/v1alpha1"
)

func status(err error) int32 {
	if err == nil {
		return 200
	}
	return err.(apierrors.APIStatus).Status().Code //nolint:forcetypeassert // anything else is a failure
}

func unreadable(o policy.Object) policy.Object {
	o.Body = []byte(`{"spec": 7, "rules": 7, "subjects": 7}`)
	return o
}

// Each line is "status caller request", on an object that exists.
func TestAuthorize(t *testing.T) {
	devsDoAll := bind("acme/devs", "group:acme/devs ^all")
	ownedProject := labelled(scopeObject("acme--web"), owner+"=user.alice")
	for name, test := range map[string]struct {
		given objects
		lines string
	}{
		"nothing is granted by default": {nil, `
			403 alice get Widget acme/w
			200 admin delete Widget beta/w
			200 ada update Widget/status acme--web/w
			403 ada get Widget beta/w
			403 ada get Thing acme
			403 ada get UserIdentity acme/login`},
		"verbs, kinds and subresources": {objects{role("acme/r", "Allow get,list,update a.io/Widget", "Allow get b.io/* sub=status"), bind("acme/b", "user:alice r")}, `
			200 alice watch Widget acme/w
			200 alice patch Widget acme/w
			403 alice delete Widget acme/w
			403 alice get OtherWidget acme/w
			403 alice update Widget/status acme/w
			200 alice get OtherWidget/status acme/w`},
		"a scope is a real subtree": {objects{
			bind("acme/b", "user:alice ^all in=acme--web"), bind("acme/c", "user:bob ^all scope=rise.dev/Group/acme/web"),
			bind("acme/d", "user:olga ^all scope=a.io/Widget/acme/web/w"),
		}, `
			200 alice get Widget acme--web--prod/w
			200 alice get Project acme/web
			200 alice get Namespace acme--web--prod
			200 alice create Namespace acme--web--dev
			200 alice get ServiceAccountTrustPolicy acme--web--robot/ci
			403 alice get ServiceAccountTrustPolicy acme--web/ci
			403 alice create Project acme/web
			403 alice get Widget acme--api/w
			403 alice get Widget acme--webshop/w
			403 alice get Group acme/web
			403 alice get GroupMembership acme--web/m
			200 bob get GroupMembership acme--web/m
			403 bob get Widget acme--web/w
			200 olga get Widget acme--web/w
			403 olga get Widget acme--web/x`},
		"an org Deny spares only that organization's admins": {objects{
			devsDoAll, bind("acme/deny", "org:acme ^no-delete"),
			member("beta--devs", "ada"), bind("beta/b", "org:beta ^all"), bind("beta/deny", "org:beta ^no-delete"),
		}, `
			403 alice delete Widget acme/w
			403 alice deletecollection Widget acme/w
			200 ada delete Widget acme/w
			403 ada delete Widget beta/w`},
		"a platform Deny spares only operators": {objects{
			bind("deny", "system:authenticated no-delete in=acme"),
			withSpec("UserIdentity", "nina/idp", operatorLogin),
		}, `
			403 ada delete Widget acme/w
			200 nina delete Widget acme/w`},
		"org bindings reach only members": {objects{bind("acme/b", "system:authenticated ^reader"), bind("acme/c", "user:nina ^all")}, `
			200 olga get Widget acme/w
			200 serviceaccount:acme/robot get Widget acme/w
			403 nina get Widget acme/w
			403 controller:runner get Widget acme/w`},
		"terminating policy is absent": {objects{
			terminating(devsDoAll), bind("acme/ops", "group:acme/ops ^all"), terminating(object("Group", "acme/ops", nil)),
			terminating(scopeObject("acme")),
		}, `
			403 alice get Widget acme/w
			403 olga get Widget acme/w
			200 ada get Widget acme/w`},
		"a membership pins the UID": {objects{devsDoAll, {Kind: groupKind("User"), Name: "bob", UID: "new", Body: []byte("{}")}}, `
			403 bob get Widget acme/w`},
		"ownership is inherited, and masked where it ends": {objects{ownedProject}, `
			200 alice update Widget acme--web--prod/w
			200 alice create Secret acme--web/s
			403 alice update Widget/status acme--web/w
			404 alice get Widget acme--web/w rise.dev/owner=user.bob
			403 alice create Widget acme--web/w
			403 bob get Widget acme--web/w
			200 bob get Widget acme--web/w rise.dev/owner=group.devs
			403 beth get Widget acme--web/w rise.dev/owner=user.beth
			403 beth get Widget acme--web/w rise.dev/owner=group.devs
			200 nina get Thing t rise.dev/owner=user.nina`},
		"a specific binding overrides a wide one": {objects{ownedProject, bind("acme/b", "${ref.subject} ^reader select="+owner)}, `
			200 alice get Widget acme--web/w
			403 alice update Widget acme--web/w
			200 beth update Widget beta/w rise.dev/owner=user.beth`},
		"an override keeps Denies and RBAC": {objects{
			role("mixed", "Allow get *", "Deny delete *"), bind("wide", "user:alice mixed"),
			role("acme/r", "Allow delete *"), bind("acme/b", "user:alice r"), kubeRole("c", "patch a.io widgets"), kubeBind("c", "c", "User=alice"),
		}, `
			200 alice get Widget beta/w
			403 alice get Widget acme/w
			403 alice delete Widget acme/w
			200 alice patch Widget acme/w`},
		"a Deny on get hides, and one on update covers scale": {objects{
			devsDoAll, role("acme/hide", "Deny get *"), bind("acme/hide", "user:alice hide select=tier=secret"),
			role("acme/freeze", "Deny update *"), bind("acme/freeze", "user:bob freeze"),
		}, `
			404 alice patch Widget acme/w tier=secret
			404 alice get Widget/status acme/w tier=secret
			200 alice create Widget acme/w tier=secret
			200 alice create ServiceAccount/token acme/robot tier=secret
			403 bob patch Widget/scale acme/w
			200 bob update Widget/status acme/w`},
		"on create only Denies see submitted labels": {objects{
			bind("acme/b", "user:alice ^all select=tier=dev"), labelled(scopeObject("acme--web"), "tier=dev"),
			role("acme/no", "Deny create *"), bind("acme/no", "user:alice no select=tier=prod"), role("acme/one", "Allow * * names=a"), bind("acme/one", "user:bob one"),
		}, `
			403 alice create Widget acme/w tier=dev
			200 alice create Widget acme--web/w tier=test
			403 alice create Widget acme--web/w tier=prod
			403 alice create Widget acme--missing/w
			200 bob get Widget acme/a
			403 bob create Widget acme/a`},
		"the controller label counts only on Organizations": {objects{
			labelled(scopeObject("acme"), "rise.dev/controller=runner"),
			bind("b", "controller:runner reader select=rise.dev/controller=runner"),
		}, `
			200 controller:runner get Widget acme--web/w rise.dev/controller=other
			403 controller:runner get Widget beta/w rise.dev/controller=runner`},
		"RBAC reaches direct children, and its own Namespace": {objects{
			kubeRole("r", "get,update a.io widgets", "patch * */status", "get core namespaces", "get rise.dev groupmemberships", "impersonate,bind * *"),
			kubeBind("acme/b", "^r", "User=nina", "Group=ops", "Group=system:serviceaccounts:acme"), kubeBind("acme--web/b", "^r", "User=controller:runner"),
		}, `
			200 nina get Widget acme/w
			200 olga get Widget acme/w
			200 serviceaccount:acme/robot get Widget acme/w
			403 nina get Widget acme--web/w
			403 nina patch Widget acme/w
			403 nina update Widget/status acme/w
			200 nina patch Widget/status acme/w
			403 nina bind Widget acme/w
			200 nina get Namespace acme
			403 nina get Namespace acme--web
			403 nina get Organization acme
			200 controller:runner get Namespace acme--web
			403 controller:runner get GroupMembership acme--web/m`},
		"a ClusterRoleBinding takes a Group beyond its organization": {objects{kubeRole("r", "* a.io *", "get core namespaces names=beta--web"), kubeBind("b", "r", "Group=acme/ops", "Group=devs")}, `
			200 olga delete Widget/status beta/w
			200 olga get Namespace beta--web
			403 olga get Namespace acme--web
			403 alice get Widget acme/w`},
		"unreadable native policy denies": {objects{
			devsDoAll, unreadable(role("acme/r")), bind("acme/b", "user:alice r"),
			bind("beta/all", "org:beta ^all"), unreadable(bind("beta/b", "user:x r")), unreadable(kubeRole("k")), kubeBind("k", "k", "User=nina"), unreadable(kubeBind("l", "k")),
		}, `
			403 alice get Widget acme/w
			200 bob get Widget acme/w
			403 beth get Widget beta/w
			403 nina get Widget beta/w`},
	} {
		t.Run(name, func(t *testing.T) {
			s := town(test.given...)
			for line := range strings.Lines(strings.TrimSpace(test.lines)) {
				words := strings.Fields(line)
				err := as(t, s, words[1]).Authorize(request(strings.Join(words[2:], " ")), true)
				assert.Equal(t, words[0], fmt.Sprint(status(err)), strings.TrimSpace(line))
			}
		})
	}
}

func TestRefusalsAreWordedAsInKubernetes(t *testing.T) {
	s := town()
	assert.EqualError(t, as(t, s, "alice").Authorize(request("get Widget/status acme/a"), false),
		`widgets.a.io "a" is forbidden: User "alice" cannot get resource "widgets/status" in API group "a.io" in the namespace "acme"`)
	assert.EqualError(t, as(t, s, "serviceaccount:acme/robot").Forbidden(request("list Secret")),
		`secrets is forbidden: User "system:serviceaccount:acme:robot" cannot list resource "secrets" in API group "" at the cluster scope`)
	assert.EqualError(t, as(t, s, "nina").Forbidden(request("get Namespace acme")),
		`namespaces "acme" is forbidden: User "nina" cannot get resource "namespaces" in API group "" in the namespace "acme"`)
	assert.EqualError(t, as(t, s, "nina").Authorize(request("create Namespace new"), false),
		`namespaces is forbidden: User "nina" cannot create resource "namespaces" in API group "" at the cluster scope`)
}

func TestOnlyLiveIdentitiesResolve(t *testing.T) {
	inactive := v1alpha1.UserSpec{Active: new(false)}
	alice := as(t, town(), "alice")
	for name, change := range map[string]policy.Change{
		"inactive":    {Object: withSpec("User", "alice", inactive)},
		"terminating": {Object: terminating(object("User", "alice", nil))},
		"unreadable":  {Object: unreadable(object("User", "alice", nil))},
		"removed":     removal(object("User", "alice", nil)),
		"recreated":   {Object: policy.Object{Kind: groupKind("User"), Name: "alice", UID: "new", Body: []byte("{}")}},
	} {
		_, err := alice.On(alice.State().With(change))
		assert.ErrorIs(t, err, policy.ErrNoIdentity, name)
	}
	for _, subject := range []string{"group:acme/devs", "system:operators", "org:acme", ""} {
		_, err := town().Resolve(subject, "", nil)
		assert.ErrorIs(t, err, policy.ErrNoIdentity, subject)
	}
}

func TestLoginsAndOperatorStanding(t *testing.T) {
	login := withSpec("UserIdentity", "nina/idp", operatorLogin)
	s := town(login)
	account, found := s.Account(operatorLogin)
	assert.True(t, found)
	assert.Equal(t, policy.Account{User: "nina", UID: "nina", Identity: "idp", Active: true}, account)
	acting, err := as(t, s, "nina").Impersonate("alice", nil)
	require.NoError(t, err)

	off := s.With(puts(withSpec("UserIdentity", "nina/idp", v1alpha1.UserIdentitySpec{Login: operatorLogin, Active: new(false)}))...)
	account, found = off.Account(operatorLogin)
	assert.True(t, found)
	assert.False(t, account.Active)
	assert.False(t, as(t, off, "nina").Operator())
	_, err = acting.On(off)
	require.ErrorIs(t, err, policy.ErrMayNotImpersonate)

	_, found = s.With(removal(login)).Account(operatorLogin)
	assert.False(t, found)
}

func TestUserInfo(t *testing.T) {
	s := town(kubeRole("acme/r", "get a.io widgets"), kubeBind("acme/b", "r", "Group=team"))
	assert.Equal(t, []string{"acme/devs", "org:acme", "system:authenticated"}, as(t, s, "alice").UserInfo().Groups)
	assert.Equal(t, []string{"system:serviceaccounts", "system:serviceaccounts:acme", "system:authenticated"}, as(t, s, "serviceaccount:acme/robot").UserInfo().Groups)
	stranger := s.Assume("zed", []string{"team"})
	assert.Equal(t, []string{"team", "system:authenticated"}, stranger.UserInfo().Groups)
	assert.True(t, stranger.Decide(request("get Widget acme/w")).Allowed)
	assert.False(t, stranger.List(request("list Thing")).Allowed, "a User that does not exist owns nothing")
}

const readAcme = `[{"type":"rise.dev/rbac","scope":"rise.dev/Organization/acme","permissions":[{"verbs":["get","list"],"kinds":"*"}]}]`

func TestCap(t *testing.T) {
	s := town()
	for _, who := range []string{"ada", "admin"} {
		caller := capped(t, s, who, readAcme)
		assert.True(t, caller.Decide(request("watch Widget acme--web/w")).Allowed)
		assert.Equal(t, policy.Decision{Capped: true}, caller.Decide(request("update Widget acme/w")))
		assert.Equal(t, []string{"acme"}, caller.List(request("list Widget")).Organizations)
		assert.False(t, caller.DecideURL("get", "/metrics").Allowed)
		_, err := caller.Impersonate("alice", nil)
		require.ErrorIs(t, err, policy.ErrMayNotImpersonate)
	}
	assert.False(t, capped(t, s, "alice", readAcme).Decide(request("get Widget acme/w")).Allowed, "a cap grants nothing")
	for _, bad := range []string{
		"null", "[]", "{}", "[{}]", "[", strings.Replace(readAcme, "rbac", "other", 1), strings.Replace(readAcme, `"kinds"`, `"name":["a"],"kinds"`, 1),
		strings.Replace(readAcme, `"kinds"`, `"effect":"Deny","kinds"`, 1), strings.Replace(readAcme, `"kinds"`, `"names":[],"kinds"`, 1),
		strings.Replace(readAcme, "/acme", "", 1), readAcme + strings.Repeat(" ", policy.MaxCapBytes),
	} {
		_, err := policy.ParseCap([]byte(bad))
		assert.Error(t, err, bad)
	}
}

func TestList(t *testing.T) {
	s := town(labelled(scopeObject("acme"), "rise.dev/controller=runner"), bind("b", "controller:runner reader select=rise.dev/controller=runner"),
		role("acme/a", "Allow list a.io/Widget names=a"), bind("acme/a", "user:olga a"), bind("acme/r", "user:bob ^reader"),
		kubeRole("beta/r", "list a.io widgets names=a", "list b.io widgets"), kubeBind("beta/b", "r", "User=nina", "User=bob"))
	for line, want := range map[string]string{
		"serviceaccount:acme/robot list Widget acme/": "403",
		"admin list Widget":                           "all",
		"ada list Widget acme--web/":                  "all",
		"ada watch Widget":                            "[acme]",
		"ada list Namespace":                          "[acme]",
		"ada list Widget beta/":                       "403",
		"alice list Widget":                           "[acme]",
		"bob list OtherWidget":                        "[acme beta]",
		"nina list OtherWidget beta/":                 "all",
		"nina watch OtherWidget beta/":                "403",
		"nina list OtherWidget":                       "403",
		"nina list Widget beta/":                      "403",
		"nina list Widget beta/a":                     "[beta]",
		"nina list Widget beta/b":                     "403",
		"nina list Organization":                      "403",
		"nina list Thing":                             "anywhere",
		"controller:runner list Widget":               "anywhere",
		"controller:runner list Widget acme/":         "all",
		"controller:runner list Widget beta/":         "403",
	} {
		who, text, _ := strings.Cut(line, " ")
		listing := as(t, s, who).List(request(text))
		got := fmt.Sprint(listing.Organizations)
		switch {
		case !listing.Allowed:
			got = "403"
		case listing.All:
			got = "all"
		case listing.Everywhere:
			got = "anywhere"
		}
		assert.Equal(t, want, got, line)
	}
	peek := func(who, namespace, name string) string {
		listing := as(t, s, who).List(request("list Widget"))
		visible, needsLabels := listing.Peek(namespace, name)
		return fmt.Sprintf("visible=%v labels=%v", visible, needsLabels)
	}
	assert.Equal(t, "visible=true labels=false", peek("olga", "acme", "a"))
	assert.Equal(t, "visible=false labels=true", peek("olga", "acme", "b"), "she may own it")
	assert.Equal(t, "visible=true labels=false", peek("controller:runner", "acme--web", "b"))
	assert.Equal(t, "visible=false labels=false", peek("controller:runner", "beta", "b"))
}

func TestReviews(t *testing.T) {
	s := town(bind("acme/readers", "user:alice ^reader"), bind("acme/deny", "user:bob ^no-delete"),
		kubeRole("r", "approve certificates.k8s.io signers", "get /metrics,/debug/*"), kubeBind("b", "r", "User=nina"), kubeBind("acme/b", "^r", "User=beth"))
	nina, alice, ada := as(t, s, "nina"), as(t, s, "alice"), as(t, s, "ada")
	approve := policy.Request{Verb: "approve", Kind: s.KindFor("certificates.k8s.io", "signers", "")}
	assert.True(t, nina.Review(approve).Allowed)
	assert.False(t, alice.Review(approve).Allowed)
	assert.False(t, ada.Review(request("get Widget")).Allowed, "not in all namespaces")
	assert.True(t, ada.Review(request("list Widget")).Allowed, "as the list would be")
	assert.True(t, nina.DecideURL("get", "/debug/pprof").Allowed)
	assert.False(t, nina.DecideURL("post", "/metrics").Allowed)
	assert.False(t, as(t, s, "beth").DecideURL("get", "/metrics").Allowed)

	assert.Equal(t, `allowed by RoleBinding.rise.dev "readers" in namespace "acme"`, alice.Explain(alice.Decide(request("get Widget acme/w"))))
	bob := as(t, s, "bob")
	denial := bob.Decide(request("delete Widget acme/w"))
	assert.Equal(t, "denied by policy", bob.Explain(denial))
	assert.Equal(t, `denied by RoleBinding.rise.dev "deny" in namespace "acme"`, ada.Explain(denial))

	assert.Equal(t, []authorizationv1.ResourceRule{{Verbs: []string{"get", "list", "watch"}, APIGroups: []string{"*"}, Resources: []string{"*"}}},
		alice.Rules("acme--web").ResourceRules)
	assert.Empty(t, alice.Rules("beta").ResourceRules)
	assert.True(t, bob.Rules("acme").Incomplete)
	assert.Len(t, nina.Rules("acme").NonResourceRules, 1)
}
