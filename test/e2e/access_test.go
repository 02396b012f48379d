package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRefusalDoesNotTellWhetherANameExists(t *testing.T) {
	w := startTenancy(t)
	ann, present := w.member("ann"), w.widget("acme", "present")
	for _, method := range []string{"GET", "DELETE", "PATCH", "PUT"} {
		body := map[string]string{"PATCH": touch, "PUT": aWidget("other", "")}[method]
		refusal := ann.expect(403, method, present, body).body
		assert.Equal(t, strings.ReplaceAll(refusal, "present", "absent"), ann.expect(403, method, widgetsIn("acme")+"/absent", body).body)
	}
	for _, namespace := range []string{"beta", "nowhere"} {
		ann.expect(403, "POST", widgetsIn(namespace), aWidget("a", ""))
		ann.expect(403, "POST", "/api/v1/namespaces", "metadata: {name: "+namespace+"--x}")
	}
}

func TestGrantCoversOnlyItsVerbKindAndSubtree(t *testing.T) {
	w := startTenancy(t)
	w.create(crdsPath, `{metadata: {name: widgets.b.io}, spec: {group: b.io, scope: Namespaced, names: {kind: Widget, plural: widgets},
		versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`)
	ann := w.member("ann")
	w.grant("acme", "user:ann", webScope, allow("get", widgetKind))

	inside := w.widget("acme--web--prod", "a")
	ann.get(inside)
	ann.expect(403, "DELETE", inside, "")
	ann.expect(403, "GET", "/apis/b.io/v1/namespaces/acme--web--prod/widgets/a", "")
	ann.expect(403, "GET", w.widget("acme--api", "a"), "")
	ann.expect(403, "GET", w.widget("acme", "a"), "")
}

func TestProjectAndGroupOfOneNameShareNothing(t *testing.T) {
	w := startTenancy(t)
	w.group("acme", "web")
	ann := w.user("ann", "acme--web")
	w.grant("acme", "user:ann", webScope, allow("*", "*"))
	ann.expect(403, "GET", nativeAt("acme--web", "groupmemberships")+"/ann", "")

	w.delete(webProject)
	w.await(404, webProject)
	w.get(nativeAt("acme--web", "groupmemberships") + "/ann")
}

func TestAdminsEscapeOnlyTheirOwnOrganizationsDenies(t *testing.T) {
	w := startTenancy(t)
	ann, boss := w.member("ann"), w.orgAdmin("boss", "acme")
	w.create(nativeAt("beta--staff", "groupmemberships"), membership("boss"))
	for _, organization := range []string{"acme", "beta"} {
		w.grant(organization, "system:authenticated", "", allow("*", widgetKind), deny("delete", widgetKind))
	}
	ann.expect(403, "DELETE", w.widget("acme", "a"), "")
	boss.delete(widgetsIn("acme") + "/a")
	boss.expect(403, "DELETE", w.widget("beta", "a"), "")

	w.grant("", "system:authenticated", "scope: rise.dev/Organization/acme", deny("delete", widgetKind))
	boss.expect(403, "DELETE", w.widget("acme", "b"), "")
	w.delete(widgetsIn("acme") + "/b")
}

func TestDenyOnEventsCoversBothTheirGroups(t *testing.T) {
	w := startTenancy(t)
	for user, kinds := range map[string]string{"ann": "core/Event", "bob": "events.k8s.io/*"} {
		client := w.member(user)
		w.grant("acme", "user:"+user, "", allow("*", "*"), deny("get", kinds))
		client.get(widgetsIn("acme"))
		client.expect(403, "GET", "/api/v1/namespaces/acme/events", "")
		client.expect(403, "GET", "/apis/events.k8s.io/v1/namespaces/acme/events", "")
	}
}

func TestOrganizationsBindingsReachOnlyItsMembersAndItsTree(t *testing.T) {
	w := startTenancy(t)
	stranger := w.user("stranger")
	role := w.grant("acme", "user:stranger", "", allow("get", widgetKind))
	stranger.expect(403, "GET", w.widget("acme", "a"), "")
	w.expect(422, "POST", nativeAt("acme", "rolebindings"), bindingOf("RoleBinding", "abroad", "user:stranger", role, "scope: rise.dev/Organization/beta"))
}

func TestOwnershipFollowsTheNearestLabel(t *testing.T) {
	w := startTenancy(t)
	ann := w.member("ann")
	w.member("bob")
	w.setOwner(webProject, "user.ann")
	child := w.widget("acme--web", "child")
	ann.patch(child, touch)
	ann.expect(403, "PATCH", child+"/status", `{"status":{"a":1}}`)
	ann.expect(404, "GET", w.widget("acme--web", "bobs, labels: {rise.dev/owner: user.bob}"), "")

	w.grant("acme", "${ref.subject}", "labelSelector: {key: rise.dev/owner}", allow("get, list", "*"))
	ann.get(child)
	ann.expect(403, "PATCH", child, `{"spec":{"again":true}}`)
}

func TestOwnershipIsTakenOnlyAtCreationAndHandedOverOnlyByAnOwner(t *testing.T) {
	w := startTenancy(t)
	w.group("acme", "ops")
	ann, bob, editor := w.member("ann"), w.user("bob", "acme--ops"), w.member("editor")
	w.grant("acme", "user:ann", "", allow("create", widgetKind))
	w.grant("acme", "user:editor", "", allow("get, update", widgetKind))

	ann.create(widgetsIn("acme"), aWidget("mine, labels: {rise.dev/owner: user.ann}", ""))
	mine := widgetsIn("acme") + "/mine"
	ann.get(mine)
	editor.expect(403, "PATCH", mine, label("rise.dev/owner", `"user.editor"`))

	ann.patch(mine, label("rise.dev/owner", `"group.ops"`))
	bob.get(mine)
	ann.expect(403, "GET", mine, "")
}

func TestNobodyGrantsWhatTheyDoNotHold(t *testing.T) {
	w := startTenancy(t)
	ann, bindings := w.member("ann"), nativeAt("acme", "rolebindings")
	w.member("bob")
	role := w.grant("acme", "user:ann", webScope, allow("get, update", widgetKind))
	w.grant("acme", "user:ann", "", allow("*", "rise.dev/Role,rise.dev/RoleBinding"))

	for _, query := range []string{"?dryRun=All", ""} {
		ann.expect(403, "POST", bindings+query, bindingOf("RoleBinding", "wide", "user:bob", role, ""))
	}
	ann.create(bindings, bindingOf("RoleBinding", "narrow", "user:bob", role, webScope))
	ann.expect(403, "PATCH", nativeAt("acme", "roles")+"/"+role, asJSON(t, "spec: {statements: ["+allow("*", widgetKind)+"]}"))

	denial := w.grant("acme", "user:ann", "", deny("update", widgetKind))
	ann.expect(403, "DELETE", bindings+"/"+denial, "")
	ann.expect(403, "DELETE", nativeAt("acme", "roles")+"/"+denial, "")
	assert.NotContains(t, ann.expect(200, "DELETE", bindings+"?fieldSelector=metadata.name="+denial, "").names(), denial)
	w.get(bindings + "/" + denial)
}

func TestMembershipRightsDoNotReachAnAdminGroup(t *testing.T) {
	w := startTenancy(t)
	w.group("acme", "admins")
	w.create(nativeAt("acme", "rolebindings"), adminBinding("admins", "group:admins"))
	ann := w.member("ann")
	w.user("bob")
	w.grant("acme", "user:ann", "", allow("*", "rise.dev/GroupMembership"))
	for _, user := range []string{"ann", "bob"} {
		ann.expect(403, "POST", nativeAt("acme--admins", "groupmemberships"), membership(user))
	}
}

func TestAdminUnderAPlatformDenyAppointsAnotherWhoIsUnderItToo(t *testing.T) {
	w := startTenancy(t)
	boss, next := w.orgAdmin("boss", "acme"), w.user("next")
	w.grant("", "system:authenticated", "scope: rise.dev/Organization/acme", deny("delete", widgetKind))
	boss.create(nativeAt("acme", "rolebindings"), adminBinding("next", "user:next"))
	next.patch(w.widget("acme", "a"), touch)
	next.expect(403, "DELETE", widgetsIn("acme")+"/a", "")
}

func TestSystemAdminIsImmutableAndOtherSeedsComeBack(t *testing.T) {
	w := startTenancy(t)
	for _, plural := range []string{"platformroles", "platformrolebindings"} {
		w.expect(403, "PATCH", nativeAt("", plural)+"/system-admin", label("a", `"b"`))
		w.expect(403, "DELETE", nativeAt("", plural)+"/system-admin", "")
	}
	w.delete(rbacPath + "/clusterroles/cluster-admin")
	edited := w.patch(nativeAt("", "platformroles")+"/resource-owner", asJSON(t, "spec: {statements: ["+allow("get", "*")+"]}"))
	w.server.Replica(t)
	w.get(rbacPath + "/clusterroles/cluster-admin")
	assert.Equal(t, edited.version(), w.get(nativeAt("", "platformroles")+"/resource-owner").version())
}

func TestInitialAdminIsMadeWithTheOrganizationOrNothingIs(t *testing.T) {
	w := startTenancy(t)
	organizations := nativeAt("", "organizations")
	before := w.get(organizations).version()
	assert.Contains(t, w.expect(422, "POST", organizations, native("Organization", "new", "initialAdmin: ann")).body, "ann")
	assert.Equal(t, before, w.get(organizations).version())

	ann := w.user("ann")
	w.create(organizations, native("Organization", "new", "initialAdmin: ann"))
	ann.create("/api/v1/namespaces", "metadata: {name: new--web}")
	assert.Equal(t, []string{"new", "new--web"}, ann.get("/api/v1/namespaces").names())
}

func TestMalformedPolicyIsRefusedAndChangesNothing(t *testing.T) {
	w := startTenancy(t)
	w.member("ann")
	before := w.get(allWidgets).version()
	roles, bindings := nativeAt("acme", "roles"), nativeAt("acme", "rolebindings")
	for body, path := range map[string]string{
		roleOf("Role", "r", allow("", widgetKind)):                                 roles,
		roleOf("Role", "r", allow("get", widgetKind, "name: [misspelt]")):          roles,
		roleOf("Role", "r", "{effect: Allow, verbs: 1, kinds: '*'}"):               roles,
		bindingOf("RoleBinding", "b", "ann", "r", ""):                              bindings,
		bindingOf("RoleBinding", "b", "user:nobody", "r", ""):                      bindings,
		bindingOf("RoleBinding", "b", "system:operators", "r", ""):                 bindings,
		bindingOf("RoleBinding", "b", "user:ann", "r", "labelSelecter: {key: a}"):  bindings,
		bindingOf("RoleBinding", "b", "user:ann", "r", webScope+"x"):               bindings,
		native("Organization", "a--b", ""):                                         nativeAt("", "organizations"),
		native("Project", strings.Repeat("x", 60), ""):                             nativeAt("acme", "projects"),
		native("Project", "p, labels: {rise.dev/controller: docker}", ""):          nativeAt("acme", "projects"),
		native("Project", "p, finalizers: [system.rise.dev/cascade-deletion]", ""): nativeAt("acme", "projects"),
		membership("nobody"): nativeAt("acme--staff", "groupmemberships"),
	} {
		w.expect(422, "POST", path, body)
	}
	w.expect(409, "POST", nativeAt("acme--staff", "groupmemberships"), native("GroupMembership", "again", "userRef: {name: ann}"))
	assert.Equal(t, before, w.get(allWidgets).version())
}

func TestReapplyingDefaultedPolicyChangesNothing(t *testing.T) {
	w := startTenancy(t)
	apply := func() answer {
		return w.with("Content-Type", applyType).do("PATCH", nativeAt("acme", "rolebindings")+"/b?fieldManager=m", bindingOf("RoleBinding", "b", "group:staff", "r", ""))
	}
	first := apply()
	require.Equal(t, "group:acme/staff", first.text("spec.subject"), first.body)
	assert.Equal(t, first.version(), apply().version())
}

func TestRBACRulesMeanWhatTheyDoInKubernetes(t *testing.T) {
	w := startTenancy(t)
	ann, path := w.user("ann"), w.widget("acme", "a")
	role := w.grantRBAC("acme", "ann", "{apiGroups: [example.com], resources: [widgets], verbs: ['*']}")
	ann.expect(403, "PATCH", path+"/status", `{"status":{"a":1}}`)
	w.patch(role, asJSON(t, "rules: [{apiGroups: [example.com], resources: [widgets, widgets/status], verbs: ['*']}]"))
	ann.patch(path+"/status", `{"status":{"a":1}}`)
	ann.expect(403, "GET", w.widget("acme--web", "a"), "")

	output, err := w.server.Kubectl(t, "", "get", "roles", "-n", "acme", "-o", "name")
	require.NoError(t, err, output)
	assert.Contains(t, output, "role.rbac.authorization.k8s.io/")
}

func TestAggregatedRulesApplyAtOnce(t *testing.T) {
	w := startTenancy(t)
	ann, path := w.user("ann"), w.widget("acme", "a")
	w.create(rbacPath+"/clusterroles", "{metadata: {name: whole}, aggregationRule: {clusterRoleSelectors: [{matchLabels: {part: 'yes'}}]}}")
	w.create(rbacPath+"/clusterrolebindings", "{metadata: {name: b}, roleRef: {kind: ClusterRole, name: whole}, subjects: [{kind: User, name: ann}]}")
	w.create(rbacPath+"/clusterroles", "{metadata: {name: part, labels: {part: 'yes'}}, rules: [{apiGroups: [example.com], resources: [widgets], verbs: [get]}]}")
	ann.get(path)
	w.delete(rbacPath + "/clusterroles/part")
	ann.expect(403, "GET", path, "")
}

func TestOnlyOperatorsImpersonateAndConfigureWebhooks(t *testing.T) {
	w := startTenancy(t)
	robot := w.robot("acme", "robot")
	w.create(rbacPath+"/clusterrolebindings",
		"{metadata: {name: b}, roleRef: {kind: ClusterRole, name: cluster-admin}, subjects: [{kind: ServiceAccount, namespace: acme, name: robot}]}")
	robot.get(allWidgets)
	robot.with("Impersonate-User", "admin").expect(403, "GET", allWidgets, "")
	const configurations = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"
	hooks := func(clientConfig string) string {
		return asJSON(t, `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: w},
			webhooks: [{name: a.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {`+clientConfig+`}}]}`)
	}
	const address = "url: 'https://127.0.0.1:1/'"
	robot.expect(403, "POST", configurations, hooks(address))
	robot.with("Content-Type", applyType).expect(403, "PATCH", configurations+"/w?fieldManager=m", hooks(address))
	w.create(configurations, hooks(address))
	robot.patch(configurations+"/w", hooks(address+", caBundle: bmV3"))
	robot.expect(403, "PATCH", configurations+"/w", hooks("url: 'https://127.0.0.1:2/', caBundle: bmV3"))
	robot.expect(403, "DELETE", configurations+"/w", "")
	robot.expect(403, "PATCH", crdsPath+"/widgets.example.com", asJSON(t,
		"spec: {conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: 'https://127.0.0.1:1/'}}}}"))
	robot.expect(403, "PATCH", "/api/v1/namespaces/acme", label("rise.dev/controller", `"docker"`))
}

func TestNamingAnOwnerNeedsRightsOnBothSides(t *testing.T) {
	w := startTenancy(t)
	ann := w.member("ann")
	w.grant("acme", "user:ann", "", allow("create, get, update", widgetKind), allow("get", "core/ConfigMap", "names: [open]"))
	uids := map[string]string{}
	for _, name := range []string{"open", "closed"} {
		uids[name] = w.create("/api/v1/namespaces/acme/configmaps", "metadata: {name: "+name+"}").text("metadata.uid")
	}
	owners := func(name, uid, more string) string {
		return fmt.Sprintf("ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: %s, uid: %s, %s}]", name, uid, more)
	}
	create := func(code int, references string) {
		t.Helper()
		ann.expect(code, "POST", widgetsIn("acme")+"?dryRun=All", aWidget("a, "+references, ""))
	}
	create(201, owners("open", uids["open"], ""))
	create(403, owners("closed", uids["closed"], ""))
	create(403, owners("open", uids["closed"], ""))
	create(403, owners("open", uids["open"], "blockOwnerDeletion: true"))
	ann.expect(403, "PATCH", w.widget("acme", "existing"), asJSON(t, "metadata: {"+owners("open", uids["open"], "")+"}"))
	w.expect(422, "PATCH", "/api/v1/namespaces/acme", asJSON(t, "metadata: {"+owners("open", uids["open"], "")+"}"))
}

func TestDeletingAUserDeletesItsMemberships(t *testing.T) {
	w := startTenancy(t)
	w.member("ann")
	w.member("bob")
	w.delete(nativeAt("", "users") + "/ann")
	w.await(404, nativeAt("acme--staff", "groupmemberships")+"/ann")
	w.get(nativeAt("acme--staff", "groupmemberships") + "/bob")
}
