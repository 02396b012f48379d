package e2e_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rise.dev/rise/modules/apiserver"
	"rise.dev/rise/risetest"
)

const (
	treeWidgets = treePath + "/example.com/v1/widgets"
	treeNative  = treePath + "/rise.dev/v1alpha1"
)

func definitionOf(kind, annotations, more string) string {
	return fmt.Sprintf(`{metadata: {name: %ss.example.com, annotations: {%s}}, spec: {group: example.com, scope: Namespaced, names: {kind: %s, plural: %[1]ss},
		versions: [{name: v1, served: true, storage: true, %[4]s
		  schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, x-kubernetes-preserve-unknown-fields: true}}}}}]}}`,
		strings.ToLower(kind), annotations, kind, more)
}

func objectOf(kind, metadata, spec string) string {
	return strings.Replace(aWidget(metadata, spec), "Widget", kind, 1)
}

func TestNamespacesAreViewsOfScopes(t *testing.T) {
	w := startTenancy(t)
	events := w.watch("/api/v1/namespaces?resourceVersion=" + w.get(allWidgets).version())
	project := w.create(nativeAt("beta", "projects"), native("Project", "shop, labels: {a: b}", "displayName: Shop"))
	shown := events.expect("ADDED beta--shop")
	assert.Equal(t, []any{project.at("metadata.uid"), "b"}, []any{shown.at("object.metadata.uid"), shown.at("object.metadata.labels.a")})

	w.patch("/api/v1/namespaces/beta--shop", label("a", `"c"`))
	project = w.get(nativeAt("beta", "projects") + "/shop")
	assert.Equal(t, []any{map[string]any{"a": "c"}, "Shop"}, []any{project.at("metadata.labels"), project.at("spec.displayName")})

	assert.Equal(t, []string{"acme", "beta", "default"}, w.get(nativeAt("", "organizations")).names())
	assert.Equal(t, []string{"api", "web"}, w.get(nativeAt("acme", "projects")).names())
	w.expect(404, "GET", nativeAt("", "organizations")+"/acme--web", "")
	w.expect(404, "GET", nativeAt("acme", "projects")+"/web--prod", "")
	w.expect(404, "POST", "/api/v1/namespaces", "metadata: {name: nowhere--web}")
	w.expect(422, "POST", "/api/v1/namespaces", "metadata: {name: acme--web--prod--deeper}")
}

func TestTreePathTakesOneSegmentForEachFixedAncestor(t *testing.T) {
	w := startTenancy(t)
	w.create(crdsPath, definitionOf("Gadget", "rise.dev/parent: rise.dev/Project", ""))
	gadgets := treePath + "/example.com/v1/gadgets"
	w.create(gadgets+"/acme/web", objectOf("Gadget", "g", ""))
	w.get("/apis/example.com/v1/namespaces/acme--web/gadgets/g")
	w.expect(403, "POST", "/apis/example.com/v1/namespaces/acme/gadgets", objectOf("Gadget", "g", ""))
	w.expect(422, "PATCH", crdsPath+"/gadgets.example.com", `{"metadata":{"annotations":{"rise.dev/parent":null}}}`)

	assert.Equal(t, []string{"g"}, w.get(gadgets+"/acme").names())
	assert.Empty(t, w.get(gadgets+"/beta").names())
	w.get(treeNative + "/environments/acme/web/prod/status")
	w.create(treePath+"/core/v1/configmaps/acme--web--prod", "metadata: {name: c}")
	w.expect(404, "GET", gadgets+"/acme--web/g", "")
}

func TestTreePathShowsEffectiveLabelsAndADiscriminatorAndIgnoresThemOnInput(t *testing.T) {
	w := startTenancy(t)
	w.patch("/api/v1/namespaces/acme", `{"metadata":{"labels":{"far":"acme","near":"acme"}}}`)
	w.patch(webProject, label("near", `"web"`))
	plain, path := w.widget("acme--web", "a, labels: {own: a}"), treeWidgets+"/acme--web/a"
	assert.NotContains(t, w.get(plain).body, "effectiveLabels")

	got := w.get(path)
	assert.Equal(t, map[string]any{"far": "acme", "near": "web", "own": "a"}, got.at("metadata.effectiveLabels"))
	assert.Regexp(t, "^[a-z0-9]{8}$", got.text("metadata.discriminator"))
	assert.Equal(t, got.at("metadata"), w.get(treeWidgets+"/acme--web").at("items.0.metadata"))
	assert.Equal(t, got.at("metadata"), w.watch(treeWidgets+"?").next().at("object.metadata"))
	assert.Equal(t, got.body, w.expect(200, "PUT", path+"?fieldValidation=Strict", got.body).body)
	assert.Empty(t, w.get(treeWidgets+"?labelSelector=far").names())
}

func TestUIDAddressingHidesWhatNamesWould(t *testing.T) {
	w := startTenancy(t)
	ann := w.member("ann")
	w.grant("acme", "user:ann", "", allow("get", widgetKind))
	byUID := func(path string) string { return treeWidgets + "/uid:" + w.get(path).text("metadata.uid") }
	open, hidden := byUID(w.widget("acme", "open")), byUID(w.widget("beta", "hidden"))
	assert.Equal(t, "open", ann.get(open).text("metadata.name"))
	ann.expect(403, "PATCH", open, touch)
	w.patch(open+"/status", `{"status":{"a":1}}`)

	const unknown = treeWidgets + "/uid:00000000-0000-4000-8000-000000000000"
	for _, method := range []string{"GET", "PUT", "DELETE"} {
		body := map[string]string{"PUT": aWidget("guess", "")}[method]
		refusal := ann.expect(404, method, hidden, body).body
		assert.Equal(t, ann.expect(404, method, unknown, body).body, strings.ReplaceAll(refusal, hidden[len(hidden)-36:], unknown[len(unknown)-36:]))
	}
	w.expect(404, "GET", byUID(webProject), "")
	w.expect(400, "GET", strings.Replace(open, "/uid:", "/acme/uid:", 1), "")
	w.expect(400, "GET", treeWidgets+"/uid:nonsense", "")
}

func TestStuckDeletionIsShownOnlyAsFarAsOneMayRead(t *testing.T) {
	w := startTenancy(t)
	ann := w.member("ann")
	w.setOwner(webProject, "user.ann")
	held := w.widget("acme--web", "held, finalizers: [example.com/hold]")
	hidden := w.widget("acme--web", "hidden, finalizers: [example.com/hold], labels: {rise.dev/owner: user.admin}")
	w.grant("acme", "user:ann", "", allow("get", "rise.dev/Project", "subresources: [deletion-blockers]"))

	ann.delete(webProject)
	w.await(404, "/api/v1/namespaces/acme--web--prod")
	for _, path := range []string{held, hidden} {
		require.Eventually(t, func() bool { return w.get(path).at("metadata.deletionTimestamp") != nil }, patience, patience/3000)
	}
	assert.Equal(t, []any{"system.rise.dev/cascade-deletion"}, ann.get(webProject).at("metadata.finalizers"))
	w.expect(403, "POST", widgetsIn("acme--web"), aWidget("late", ""))
	w.expect(422, "PATCH", webProject, `{"metadata":{"finalizers":null}}`)

	blockers := ann.get(webProject + "/deletion-blockers")
	assert.Equal(t, []any{1.0, "held", "child", "example.com/hold", nil}, []any{
		blockers.at("hiddenBlockers"), blockers.at("blockers.0.name"), blockers.at("blockers.0.relationship"), blockers.at("blockers.0.finalizers.0"), blockers.at("blockers.1"),
	})
	pending := treePath + "/pending-deletion"
	assert.Equal(t, []string{"web", "held"}, ann.get(pending).names())
	assert.Equal(t, []string{"web", "held", "hidden"}, w.get(pending).names())
	assert.Equal(t, []string{"web"}, w.get(pending+"?limit=1").names())
	w.expect(400, "GET", pending+"?limit=1001", "")
}

func TestControllersKeepToTheirOwnSlotAndFinalizers(t *testing.T) {
	w := startTenancy(t)
	w.create(crdsPath, definitionOf("Gadget", "rise.dev/status-mode: controllers", ""))
	gadget := "/apis/example.com/v1/namespaces/acme/gadgets"
	w.create(gadget, objectOf("Gadget", "g", ""))
	one, two := w.controller("one"), w.controller("two")
	for _, name := range []string{"one", "two"} {
		w.grant("", "controller:"+name, "", allow("get, update", "*"), allow("get, update", "*", "subresources: [status, finalizers]"))
	}

	for _, path := range []string{gadget + "/g", webProject} {
		one.patch(path+"/status", asJSON(t, "status: {phase: Lost, controllers: {two: {forged: true}, one: {conditions: [{type: Ready, status: 'True'}]}}}"))
		assert.Equal(t, "True", w.get(path).at("status.conditions.0.status"))
		replacement := two.get(path)
		replacement.document["status"] = map[string]any{"controllers": map[string]any{"two": map[string]any{
			"conditions": []any{map[string]any{"type": "Ready", "status": "False"}},
		}}}
		assert.JSONEq(t, asJSON(t, `{conditions: [{type: Ready, status: 'False'}], controllers: {
			one: {conditions: [{type: Ready, status: 'True'}]}, two: {conditions: [{type: Ready, status: 'False'}]}}}`),
			document(two.expect(200, "PUT", path+"/status", replacement.String()).at("status").(map[string]any)).String())

		one.expect(200, "PUT", path+"/finalizers", "add: [one/data]")
		two.expect(403, "PUT", path+"/finalizers", "remove: [one/data]")
		two.expect(403, "PATCH", path, `{"metadata":{"finalizers":null}}`)
		assert.Nil(t, one.expect(200, "PUT", path+"/finalizers", "remove: [one/data]").at("metadata.finalizers"))
	}

	ordinary := w.widget("acme", "a")
	assert.Equal(t, "Ready", one.patch(ordinary+"/status", `{"status":{"phase":"Ready"}}`).text("status.phase"))
}

func TestOnlySlottedKindsNeedAGrantOnFinalizers(t *testing.T) {
	w := startTenancy(t)
	ann, path := w.member("ann"), w.widget("acme", "a")
	w.grant("acme", "user:ann", "", allow("update", "*"))
	ann.expect(200, "PUT", path, aWidget(fmt.Sprintf("a, resourceVersion: %q, finalizers: [example.com/hold]", w.get(path).version()), ""))
	for _, path := range []string{webProject, "/api/v1/namespaces/acme--web"} {
		ann.expect(403, "PATCH", path, `{"metadata":{"finalizers":["example.com/hold"]}}`)
	}
}

func TestFamilyMembersShareNamesAndAListing(t *testing.T) {
	w := startTenancy(t)
	families := nativeAt("", "resourcefamilies")
	const spec = "group: example.com, family: Store, plural: stores, parent: rise.dev/Project, columns: [{name: Size, type: integer}]"
	w.create(families, native("ResourceFamily", "stores", spec))
	w.expect(409, "POST", families, native("ResourceFamily", "other", "group: example.com, family: Other, plural: widgets"))
	w.expect(422, "PATCH", families+"/stores", `{"spec":{"columns":[]}}`)
	w.expect(422, "POST", crdsPath, definitionOf("Stray", "rise.dev/family: stores", ""))
	const joins = "rise.dev/family: stores, rise.dev/parent: rise.dev/Project"
	w.create(crdsPath, definitionOf("Bucket", joins, "additionalPrinterColumns: [{name: Size, type: integer, jsonPath: .spec.size}],"))
	w.create(crdsPath, definitionOf("Database", joins, ""))

	in := func(plural string) string { return treePath + "/example.com/v1/" + plural + "/acme/web" }
	w.create(in("databases"), objectOf("Database", "db", ""))
	w.expect(409, "POST", in("buckets"), objectOf("Bucket", "db", ""))
	w.create(treePath+"/example.com/v1/buckets/acme/api", objectOf("Bucket", "db", ""))
	for _, name := range []string{"assets", "logs"} {
		w.create(in("buckets"), objectOf("Bucket", name, "size: 7"))
	}

	joint := treePath + "/families/example.com/stores/acme/web"
	assert.Equal(t, []string{"assets", "db", "logs"}, w.get(joint).names())
	assert.Equal(t, []string{"logs"}, w.get(joint+"?continue="+w.get(joint+"?limit=2").text("metadata.continue")).names())
	assert.Equal(t, "Database", w.get(joint+"/db").text("kind"))
	table := w.with("Accept", "application/json;as=Table;g=meta.k8s.io;v=v1").get(joint)
	assert.Equal(t, []any{"assets", "Bucket", 7.0}, table.at("rows.0.cells").([]any)[:3])
	assert.Equal(t, []any{"db", "Database", nil}, table.at("rows.1.cells").([]any)[:3])
	output, err := w.server.Kubectl(t, "", "get", "stores", "-n", "acme--web", "-o", "name")
	require.NoError(t, err, output)
	assert.Len(t, strings.Fields(output), 3)

	ann := w.member("ann")
	w.grant("acme", "user:ann", "", allow("list", "example.com/Database"))
	w.grant("", "user:ann", "", allow("create", "apiextensions.k8s.io/*"))
	assert.Equal(t, []string{"db"}, ann.get(joint).names())
	ann.expect(403, "POST", crdsPath, definitionOf("Queue", joins, ""))

	w.delete(in("databases") + "/db")
	w.create(in("buckets"), objectOf("Bucket", "db", ""))
	w.expect(409, "DELETE", families+"/stores", "")
}

// lines is an audit log that a test can read.
type lines struct {
	mutex sync.Mutex
	text  bytes.Buffer
}

func (l *lines) Write(line []byte) (int, error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.text.Write(line)
}

func (l *lines) find(path, value string) document {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	for line := range strings.Lines(l.text.String()) {
		var record document
		if json.Unmarshal([]byte(line), &record) == nil && record.text(path) == value {
			return record
		}
	}
	return nil
}

func TestAuditSaysWhoDidWhatAndHoldsNoPayload(t *testing.T) {
	log := new(lines)
	w := startTenancy(t, risetest.WithConfig(func(c *apiserver.Config) { c.Audit = log }))
	boss := w.orgAdmin("boss", "acme")
	recordOf := func(got answer) document { return log.find("requestID", got.header.Get("Audit-Id")) }

	created := boss.create(widgetsIn("acme--api"), aWidget("a", "password: hunter2"))
	record := recordOf(created)
	assert.Equal(t, []any{"write", "user:boss", "user:admin", "create", "widgets", "acme--api", "a", created.at("metadata.uid"), "succeeded"}, []any{
		record.at("event"), record.at("subject"), record.at("impersonator"), record.at("verb"), record.at("object.resource"),
		record.at("object.namespace"), record.at("object.name"), record.at("object.uid"), record.at("outcome"),
	})
	assert.Positive(t, record.at("epoch"))
	assert.NotContains(t, record.String(), "hunter2")
	assert.Nil(t, recordOf(boss.get(allWidgets)))
	assert.Equal(t, "denial", recordOf(boss.expect(403, "GET", widgetsIn("beta")+"/a", "")).text("event"))
	assert.Positive(t, recordOf(boss.create(nativeAt("acme", "rolebindings"), adminBinding("staff", "group:staff"))).at("gateComparisons"))

	boss.delete("/api/v1/namespaces/acme--api")
	w.await(404, "/api/v1/namespaces/acme--api")
	require.Eventually(t, func() bool { return log.find("event", "cascade").text("object.name") == "a" }, patience, patience/3000)
}
