package e2e_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	heldByFinalizer = ", finalizers: [example.com/hold]"
	dropFinalizers  = `{"metadata":{"finalizers":null}}`
	unusedUID       = "00000000-1111-2222-3333-444444444444"
	anyFields       = "{type: object, x-kubernetes-preserve-unknown-fields: true}"
)

// ownerRefs is the JSON list of blocking references to these objects.
func ownerRefs(owners ...answer) string {
	var refs []string
	for _, owner := range owners {
		refs = append(refs, fmt.Sprintf(`{"apiVersion":%q,"kind":%q,"name":%q,"uid":%q,"blockOwnerDeletion":true}`,
			owner.text("apiVersion"), owner.text("kind"), owner.text("metadata.name"), owner.text("metadata.uid")))
	}
	return "[" + strings.Join(refs, ",") + "]"
}

func ownedBy(owners ...answer) string { return ", ownerReferences: " + ownerRefs(owners...) }

func missingOwner(apiVersion, kind, name string) answer {
	return answer{document: document{"apiVersion": apiVersion, "kind": kind, "metadata": map[string]any{"name": name, "uid": unusedUID}}}
}

func widgetsIn(namespace string) string {
	return "/apis/example.com/v1/namespaces/" + namespace + "/widgets"
}

func (r raw) makeWidget(metadata string) answer {
	r.t.Helper()
	return r.create(widgetsPath, aWidget(metadata, ""))
}

func (r raw) makeNamespace(metadata string) answer {
	r.t.Helper()
	return r.create("/api/v1/namespaces", "{metadata: {name: "+metadata+"}}")
}

// awaitField repeats a GET until a field prints as wanted.
func (r raw) awaitField(path, field, want string) {
	r.t.Helper()
	require.EventuallyWithT(r.t, func(c *assert.CollectT) {
		assert.Equal(c, want, fmt.Sprint(r.do("GET", path, "").at(field)), "%s of %s", field, path)
	}, patience, 10*time.Millisecond)
}

func (r raw) awaitNames(path string, want ...string) {
	r.t.Helper()
	require.EventuallyWithT(r.t, func(c *assert.CollectT) { assert.ElementsMatch(c, want, r.do("GET", path, "").names()) }, patience, 10*time.Millisecond)
}

func (r raw) awaitTerminating(path string) {
	r.t.Helper()
	r.awaitField(path, "metadata.deletionGracePeriodSeconds", "0")
}

// outlastSweeps lets a chain of later collections finish, so that a wrong deletion has had its chance.
func (r raw) outlastSweeps() {
	r.t.Helper()
	first := r.makeWidget("later-1")
	r.makeWidget("later-3" + ownedBy(r.makeWidget("later-2"+ownedBy(first))))
	r.delete(widgetsPath + "/later-1")
	r.await(404, widgetsPath+"/later-3")
}

func TestBackgroundDeletionReachesEveryGenerationAndKind(t *testing.T) {
	_, admin := startWithWidgets(t)
	owner := admin.makeWidget("owner")
	secret := admin.create("/api/v1/namespaces/default/secrets", "{metadata: {name: child"+ownedBy(owner)+"}}")
	admin.makeWidget("grandchild" + ownedBy(secret))
	admin.makeWidget("bystander")

	admin.delete(widgetsPath + "/owner")
	admin.awaitNames(widgetsPath, "bystander")
	admin.expect(404, "GET", "/api/v1/namespaces/default/secrets/child", "")
}

func TestDependentStaysWhileAnyOwnerDoes(t *testing.T) {
	_, admin := startWithWidgets(t)
	admin.makeWidget("shared" + ownedBy(admin.makeWidget("one"), admin.makeWidget("two"), admin.makeWidget("three")))

	admin.delete(widgetsPath + "/one")
	admin.awaitField(widgetsPath+"/shared", "metadata.ownerReferences.0.name", "two")
	admin.delete(widgetsPath + "/two?propagationPolicy=Foreground")
	admin.awaitNames(widgetsPath, "shared", "three")
	assert.Len(t, admin.get(widgetsPath+"/shared").at("metadata.ownerReferences"), 1)
	admin.delete(widgetsPath + "/three")
	admin.awaitNames(widgetsPath)
}

func TestOrphanedDependentsStay(t *testing.T) {
	_, admin := startWithWidgets(t)
	// A Secret's metadata is encrypted at rest, like the rest of it.
	owner := admin.create("/api/v1/namespaces/default/secrets", "{metadata: {name: owner}}")
	admin.makeWidget("child" + ownedBy(owner))

	admin.delete("/api/v1/namespaces/default/secrets/owner?propagationPolicy=Orphan")
	admin.await(404, "/api/v1/namespaces/default/secrets/owner")
	admin.outlastSweeps()
	assert.Nil(t, admin.get(widgetsPath+"/child").at("metadata.ownerReferences"))
}

func TestCollectedObjectKeepsItsOwnOrphanFinalizer(t *testing.T) {
	_, admin := startWithWidgets(t)
	admin.makeWidget("grandchild" + ownedBy(admin.makeWidget("child, finalizers: [orphan]"+ownedBy(admin.makeWidget("owner")))))

	admin.delete(widgetsPath + "/owner")
	admin.awaitNames(widgetsPath, "grandchild")
	assert.Nil(t, admin.get(widgetsPath+"/grandchild").at("metadata.ownerReferences"))
}

func TestForegroundDeletionWaitsForBlockingDescendants(t *testing.T) {
	_, admin := startWithWidgets(t)
	owner := admin.makeWidget("owner")
	admin.makeWidget("grandchild" + heldByFinalizer + ownedBy(admin.makeWidget("child"+ownedBy(owner))))
	admin.makeWidget("loose" + heldByFinalizer + strings.Replace(ownedBy(owner), "true", "false", 1))

	admin.delete(widgetsPath + "/owner?propagationPolicy=Foreground")
	admin.awaitTerminating(widgetsPath + "/grandchild")
	admin.awaitTerminating(widgetsPath + "/loose")
	admin.makeWidget("latecomer" + ownedBy(owner))
	admin.outlastSweeps()
	admin.awaitNames(widgetsPath, "owner", "child", "grandchild", "loose")

	admin.patch(widgetsPath+"/grandchild", dropFinalizers)
	admin.awaitNames(widgetsPath, "loose")
}

func TestForegroundDeletionEndsWhenTheDependentLetsGo(t *testing.T) {
	_, admin := startWithWidgets(t)
	admin.makeWidget("child" + heldByFinalizer + ownedBy(admin.makeWidget("owner")))
	admin.delete(widgetsPath + "/owner?propagationPolicy=Foreground")
	admin.awaitTerminating(widgetsPath + "/child")

	admin.patch(widgetsPath+"/child", `{"metadata":{"ownerReferences":null}}`)
	admin.awaitNames(widgetsPath, "child")
}

func TestForegroundDeletionBreaksCycles(t *testing.T) {
	_, admin := startWithWidgets(t)
	for _, length := range []int{1, 2, 5} {
		first := admin.makeWidget("w0")
		last := first
		for i := 1; i < length; i++ {
			last = admin.makeWidget(fmt.Sprint("w", i, ownedBy(last)))
		}
		admin.patch(widgetsPath+"/w0", `{"metadata":{"ownerReferences":`+ownerRefs(last)+`}}`)

		admin.delete(widgetsPath + "/w0?propagationPolicy=Foreground")
		admin.awaitNames(widgetsPath)
	}
}

func TestOwnerIsKnownByUIDAndOnlyInItsNamespace(t *testing.T) {
	_, admin := startWithWidgets(t)
	owner := admin.makeWidget("owner")
	admin.makeNamespace("other")
	admin.makeWidget("child" + ownedBy(owner))
	admin.makeWidget("namesake" + ownedBy(missingOwner("example.com/v1", "Widget", "owner")))
	admin.create(widgetsIn("other"), aWidget("abroad"+ownedBy(owner), ""))

	admin.awaitNames("/apis/example.com/v1/widgets", "owner", "child")
}

func TestNamespaceOwnsFromAnywhere(t *testing.T) {
	_, admin := startWithWidgets(t)
	admin.makeNamespace("acme")
	admin.makeWidget("by-namespace" + ownedBy(admin.makeNamespace("acme--web")))
	admin.create(widgetsIn("acme"), aWidget("by-project"+ownedBy(admin.get("/apis/rise.dev/v1alpha1/namespaces/acme/projects/web")), ""))
	admin.outlastSweeps()
	admin.awaitNames("/apis/example.com/v1/widgets", "by-namespace", "by-project")

	admin.delete("/api/v1/namespaces/acme--web")
	admin.awaitNames("/apis/example.com/v1/widgets")
}

func TestClusterScopedDependentOfNamespacedOwnerIsLeftAlone(t *testing.T) {
	_, admin := startWithWidgets(t)
	admin.define("Gadget", "", anyFields)
	admin.patch(crdsPath+"/gadgets.example.com", `{"metadata":{"ownerReferences":`+ownerRefs(admin.makeWidget("owner"))+`}}`)

	admin.delete(widgetsPath + "/owner")
	admin.outlastSweeps()
	gadgets := admin.get(crdsPath + "/gadgets.example.com")
	assert.Nil(t, gadgets.at("metadata.deletionTimestamp"))
	assert.Len(t, gadgets.at("metadata.ownerReferences"), 1)
}

func TestOwnerOfUnknownKindHoldsUntilTheKindIsDefined(t *testing.T) {
	_, admin := startWithWidgets(t)
	admin.makeWidget("early" + ownedBy(missingOwner("example.com/v1", "Gadget", "g")))
	admin.outlastSweeps()
	admin.get(widgetsPath + "/early")

	admin.define("Gadget", "", anyFields)
	admin.awaitNames(widgetsPath)
}

func TestDependentsGoWithTheDefinitionOfTheirOwners(t *testing.T) {
	_, admin := startWithWidgets(t)
	admin.define("Gadget", "", anyFields)
	for i := range 20 {
		gadget := admin.create("/apis/example.com/v1/namespaces/default/gadgets", fmt.Sprintf("{apiVersion: example.com/v1, kind: Gadget, metadata: {name: g%d}}", i))
		admin.makeWidget(fmt.Sprint("w", i, ownedBy(gadget)))
	}

	admin.delete(crdsPath + "/gadgets.example.com")
	admin.awaitNames(widgetsPath)
}
