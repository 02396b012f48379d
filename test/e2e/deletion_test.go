package e2e_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rise.dev/rise/modules/apiserver"
	"rise.dev/rise/risetest"
)

// awaitCondition repeats a GET until a condition reads "STATUS message".
func (r raw) awaitCondition(path, name, want string) {
	r.t.Helper()
	require.EventuallyWithT(r.t, func(c *assert.CollectT) {
		got := r.do("GET", path, "")
		conditions, _ := got.at("status.conditions").([]any)
		at := slices.IndexFunc(conditions, func(condition any) bool { return condition.(map[string]any)["type"] == name })
		require.GreaterOrEqual(c, at, 0, got.body)
		condition := document(conditions[at].(map[string]any))
		assert.Contains(c, condition.text("status")+" "+condition.text("message"), want)
	}, patience, 10*time.Millisecond)
}

func TestNamespaceDeletionReportsWhatItWaitsFor(t *testing.T) {
	_, admin := startWithWidgets(t)
	const namespace, organization = "/api/v1/namespaces/acme", "/apis/rise.dev/v1alpha1/organizations/acme"
	admin.makeNamespace("acme")
	admin.patch(organization+"/status", `{"status":{"conditions":[{"type":"Billed","status":"True","message":"paid"}]}}`)
	for _, metadata := range []string{"plain", "a" + heldByFinalizer, "b" + heldByFinalizer} {
		admin.create(widgetsIn("acme"), aWidget(metadata, ""))
	}

	admin.delete(namespace)
	admin.awaitCondition(namespace, "NamespaceContentRemaining", "True Some resources are remaining: widgets.example.com has 2 resource instances")
	admin.awaitCondition(organization, "Billed", "True paid")
	admin.patch(widgetsIn("acme")+"/a", dropFinalizers)
	admin.awaitCondition(namespace, "NamespaceFinalizersRemaining", "True Some content in the namespace has finalizers remaining: example.com/hold in 1 ")
	admin.patch(widgetsIn("acme")+"/b", dropFinalizers)
	admin.await(404, namespace)
}

func TestEmptiedNamespaceWaitsForItsOwnFinalizer(t *testing.T) {
	_, admin := startWithWidgets(t)
	admin.makeNamespace("acme" + heldByFinalizer)
	admin.create(widgetsIn("acme"), aWidget("plain", ""))

	admin.delete("/api/v1/namespaces/acme")
	admin.awaitField("/apis/rise.dev/v1alpha1/organizations/acme", "metadata.finalizers", "[example.com/hold]")
	admin.awaitCondition("/api/v1/namespaces/acme", "NamespaceContentRemaining", "False")
	admin.patch("/api/v1/namespaces/acme", dropFinalizers)
	admin.await(404, "/api/v1/namespaces/acme")
}

func TestIdentitiesOutlastEveryFinalizerInTheDeletedTree(t *testing.T) {
	_, admin := startWithWidgets(t)
	scopes := []string{"acme", "acme--tools", "acme--web", "acme--web--prod"}
	accountsIn := func(scope string) string { return "/api/v1/namespaces/" + scope + "/serviceaccounts" }
	for _, scope := range scopes {
		admin.makeNamespace(scope)
		admin.create(accountsIn(scope), "{metadata: {name: operator}}")
		admin.create(widgetsIn(scope), aWidget("plain", ""))
	}
	admin.create(widgetsIn("acme--web--prod"), aWidget("held"+heldByFinalizer, ""))
	admin.patch("/api/v1/namespaces/acme--web--prod", `{"metadata":{"finalizers":["example.com/hold"]}}`)

	admin.delete("/api/v1/namespaces/acme")
	admin.awaitNames("/apis/example.com/v1/widgets", "held")
	admin.outlastSweeps()
	for _, scope := range scopes {
		assert.Nil(t, admin.get(accountsIn(scope)+"/operator").at("metadata.deletionTimestamp"), scope)
	}

	// A scope's own finalizer keeps the access of the scopes above it.
	admin.patch(widgetsIn("acme--web--prod")+"/held", dropFinalizers)
	admin.await(404, "/api/v1/namespaces/acme--tools")
	admin.await(404, accountsIn("acme--web--prod")+"/operator")
	admin.outlastSweeps()
	admin.get(accountsIn("acme") + "/operator")
	admin.get(accountsIn("acme--web") + "/operator")

	admin.patch("/api/v1/namespaces/acme--web--prod", dropFinalizers)
	admin.awaitNames("/api/v1/namespaces", "default")
}

func TestGrantsOutlastFinalizersButAnUnboundRoleDoesNot(t *testing.T) {
	_, admin := startWithWidgets(t)
	const rbac = "/apis/rbac.authorization.k8s.io/v1/namespaces/acme"
	admin.makeNamespace("acme")
	admin.create(widgetsIn("acme"), aWidget("held"+heldByFinalizer, ""))
	admin.create(rbac+"/roles", "{metadata: {name: bound}}")
	admin.create(rbac+"/roles", "{metadata: {name: unbound}}")
	admin.create(rbac+"/rolebindings", "{metadata: {name: b}, roleRef: {kind: Role, name: bound}, subjects: [{kind: ServiceAccount, name: operator}]}")

	admin.delete("/api/v1/namespaces/acme")
	admin.awaitCondition("/api/v1/namespaces/acme", "NamespaceContentRemaining", "True")
	assert.Equal(t, []string{"bound"}, admin.get(rbac+"/roles").names())
	admin.get(rbac + "/rolebindings/b")
	admin.patch(widgetsIn("acme")+"/held", dropFinalizers)
	admin.await(404, "/api/v1/namespaces/acme")
}

func TestInvalidFinalizerGetsAnErrorAndNoAdvice(t *testing.T) {
	_, admin := startWithWidgets(t)
	assert.NotEmpty(t, admin.makeWidget("a, finalizers: [bare]").header.Values("Warning"))
	assert.Empty(t, admin.expect(422, "POST", widgetsPath, aWidget("b, finalizers: [not valid]", "")).header.Values("Warning"))
}

func TestStuckDeletionsHoldUpNoOther(t *testing.T) {
	_, admin := startWithWidgets(t)
	for i := range 20 {
		name := fmt.Sprint("stuck-", i)
		admin.makeNamespace(name)
		admin.create(widgetsIn(name), aWidget("held"+heldByFinalizer, ""))
		admin.delete("/api/v1/namespaces/" + name)
	}
	admin.makeNamespace("large")
	for i := range 600 { // more than one page of children
		admin.create(widgetsIn("large"), aWidget(fmt.Sprint("w", i), ""))
	}

	admin.delete("/api/v1/namespaces/large")
	admin.await(404, "/api/v1/namespaces/large")
	assert.Len(t, admin.get("/apis/example.com/v1/widgets").names(), 20)
}

func TestDefinitionDeletionWaitsForInstancesInEveryNamespace(t *testing.T) {
	_, admin := startWithWidgets(t)
	admin.makeNamespace("other")
	admin.makeWidget("plain")
	admin.create(widgetsIn("other"), aWidget("held"+heldByFinalizer, ""))

	admin.delete(crdsPath + "/widgets.example.com")
	admin.awaitNames("/apis/example.com/v1/widgets", "held")
	admin.awaitTerminating(widgetsIn("other") + "/held")
	admin.patch(widgetsIn("other")+"/held", dropFinalizers)
	admin.await(404, crdsPath+"/widgets.example.com")
}

func TestWaitingDefinitionGetsTheNameThatComesFree(t *testing.T) {
	_, admin := startWithWidgets(t)
	admin.create(crdsPath, `{metadata: {name: rivals.example.com}, spec: {group: example.com, scope: Namespaced,
		names: {kind: Widget, plural: rivals}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`)
	admin.expect(404, "GET", "/apis/example.com/v1/rivals", "")

	admin.delete(crdsPath + "/widgets.example.com")
	admin.await(200, "/apis/example.com/v1/rivals")
}

func TestSweepsSpanReplicasAndSurviveTheLeader(t *testing.T) {
	leader, admin := startWithWidgets(t)
	admin.outlastSweeps() // only this replica can have done that
	other := rawClient(t, leader.Replica(t).Config)
	other.outlastSweeps()

	other.makeNamespace("acme")
	other.create(widgetsIn("acme"), aWidget("held"+heldByFinalizer, ""))
	other.makeWidget("child" + heldByFinalizer + ownedBy(other.makeWidget("owner")))
	other.delete("/api/v1/namespaces/acme")
	other.delete(widgetsPath + "/owner?propagationPolicy=Foreground")
	other.awaitTerminating(widgetsPath + "/child")

	leader.Stop()
	other.patch(widgetsIn("acme")+"/held", dropFinalizers)
	other.patch(widgetsPath+"/child", dropFinalizers)
	other.await(404, "/api/v1/namespaces/acme")
	other.awaitNames(widgetsPath)
}

func TestSweepsNeedNoHistoryInMemory(t *testing.T) {
	_, admin := startWithWidgets(t, risetest.WithConfig(func(config *apiserver.Config) { config.WatchBufferBytes = 1 }))
	admin.makeNamespace("acme")
	admin.makeNamespace("acme--web")
	for i := range 50 {
		owner := admin.create(widgetsIn("acme--web"), aWidget(fmt.Sprint("owner", i, ", finalizers: [foregroundDeletion]"), ""))
		admin.create(widgetsIn("acme--web"), aWidget(fmt.Sprint("child", i, ownedBy(owner)), ""))
	}

	admin.delete(widgetsIn("acme--web") + "?fieldSelector=metadata.name!=owner0")
	admin.awaitNames(widgetsIn("acme--web"), "owner0")
	admin.delete("/api/v1/namespaces/acme")
	admin.awaitNames("/api/v1/namespaces", "default")
}

func TestOldEventsAndHistoryAreSwept(t *testing.T) {
	_, admin := startWithWidgets(t, risetest.WithConfig(func(config *apiserver.Config) {
		config.EventLifetime, config.HistoryAge = time.Millisecond, time.Millisecond
	}))
	const events = "/api/v1/namespaces/default/events"
	before := admin.makeWidget("lasting").version()
	admin.create(events, "{metadata: {name: brief}, involvedObject: {kind: Widget, namespace: default, name: lasting}}")

	admin.await(404, events+"/brief")
	admin.await(410, widgetsPath+"?resourceVersionMatch=Exact&resourceVersion="+before)
	admin.get(widgetsPath + "/lasting")
}

func TestQuotaStatusFollowsTheCount(t *testing.T) {
	_, admin := startWithWidgets(t)
	const quota = "/api/v1/namespaces/default/resourcequotas/q"
	admin.makeWidget("first")
	admin.create("/api/v1/namespaces/default/resourcequotas", `{metadata: {name: q}, spec: {hard: {count/widgets.example.com: "50"}}}`)
	admin.awaitField(quota, "status.used", "map[count/widgets.example.com:1]")

	for i := range 30 {
		admin.makeWidget(fmt.Sprint("w", i))
	}
	admin.awaitField(quota, "status.used", "map[count/widgets.example.com:31]")
	admin.patch(quota, `{"spec":{"hard":{"count/widgets.example.com":"40"}}}`)
	admin.awaitField(quota, "status.hard", "map[count/widgets.example.com:40]")
	admin.delete(crdsPath + "/widgets.example.com")
	admin.awaitField(quota, "status.used", "map[count/widgets.example.com:0]")
}

func TestMembershipsGoWithTheirUserOrGroup(t *testing.T) {
	_, admin := startWithWidgets(t)
	const api = "/apis/rise.dev/v1alpha1"
	const memberships = api + "/namespaces/acme--devs/groupmemberships"
	native := func(kind, name, spec string) string {
		return fmt.Sprintf("{apiVersion: rise.dev/v1alpha1, kind: %s, metadata: {name: %s}, spec: {%s}}", kind, name, spec)
	}
	admin.makeNamespace("acme")
	admin.create(api+"/namespaces/acme/groups", native("Group", "devs", ""))
	for _, user := range []string{"background", "foreground", "orphan", "lasting"} {
		admin.create(api+"/users", native("User", user, ""))
		admin.create(memberships, native("GroupMembership", user, "userRef: {name: "+user+"}"))
	}

	admin.delete(api + "/users/background")
	admin.delete(api + "/users/foreground?propagationPolicy=Foreground")
	admin.delete(api + "/users/orphan?propagationPolicy=Orphan")
	admin.awaitNames(memberships, "lasting")
	admin.await(404, api+"/users/orphan")

	admin.delete("/api/v1/namespaces/acme")
	admin.await(404, "/api/v1/namespaces/acme")
	assert.Empty(t, admin.get(api+"/groupmemberships").names())
	admin.get(api + "/users/lasting")
}
