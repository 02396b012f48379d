package e2e_test

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
)

const (
	migrationsPath   = "/apis/storagemigration.k8s.io/v1/storageversionmigrations"
	widgetDefinition = crdsPath + "/widgets.example.com"
	widgetMigration  = "{metadata: {name: m}, spec: {resource: {group: example.com, resource: widgets}}}"
)

// storeWidgetsAs gives Widget the versions v1 and v2, of which one is stored.
func (r raw) storeWidgetsAs(stored string) {
	r.t.Helper()
	version := func(name string) string {
		return fmt.Sprintf("{name: %s, served: true, storage: %t, schema: {openAPIV3Schema: %s}}", name, name == stored, anyFields)
	}
	r.patch(widgetDefinition, asJSON(r.t, "{spec: {versions: ["+version("v1")+", "+version("v2")+"]}}"))
}

// convertWidgetsWith sets a webhook that changes only apiVersion. It fails when allow says no.
func (r raw) convertWidgetsWith(allow func(target string) bool) {
	r.t.Helper()
	webhook := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		var review document
		if json.NewDecoder(request.Body).Decode(&review) != nil || !allow(review.text("request.desiredAPIVersion")) {
			http.Error(w, "out of order", http.StatusInternalServerError)
			return
		}
		objects := review.at("request.objects").([]any)
		for _, obj := range objects {
			obj.(map[string]any)["apiVersion"] = review.text("request.desiredAPIVersion")
		}
		review["response"] = document{"uid": review.text("request.uid"), "convertedObjects": objects, "result": document{"status": "Success"}}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, review)
	}))
	r.t.Cleanup(webhook.Close)
	bundle := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: webhook.Certificate().Raw}))
	r.patch(widgetDefinition, asJSON(r.t, fmt.Sprintf(
		"{spec: {conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: %q, caBundle: %q}}}}}", webhook.URL, bundle)))
}

func TestMigrationRewritesOldObjectsAndCorrectsStoredVersions(t *testing.T) {
	_, admin := startWithWidgets(t)
	old := admin.makeWidget("old")
	admin.storeWidgetsAs("v2")
	recent := admin.makeWidget("recent")
	admin.awaitField(widgetDefinition, "status.storedVersions", "[v1 v2]")

	admin.create("/apis/storagemigration.k8s.io/v1beta1/storageversionmigrations", widgetMigration)
	admin.awaitCondition(migrationsPath+"/m", "Succeeded", "True")
	admin.awaitCondition(migrationsPath+"/m", "Running", "False")
	assert.Equal(t, []any{"v2"}, admin.get(widgetDefinition).at("status.storedVersions"))
	migrated := admin.get(widgetsPath + "/old")
	assert.NotEqual(t, old.version(), migrated.version())
	assert.Equal(t, old.at("metadata.generation"), migrated.at("metadata.generation"))
	assert.Equal(t, recent.version(), admin.get(widgetsPath+"/recent").version())
}

func TestMigrationOutlastsABrokenWebhookWhichStopsNoDeletion(t *testing.T) {
	_, admin := startWithWidgets(t)
	admin.makeNamespace("acme")
	admin.create(widgetsIn("acme"), aWidget("doomed", ""))
	admin.makeWidget("old")
	admin.storeWidgetsAs("v2")
	var repaired atomic.Bool
	admin.convertWidgetsWith(func(string) bool { return repaired.Load() })

	admin.create(migrationsPath, widgetMigration)
	admin.awaitCondition(migrationsPath+"/m", "Running", "conversion webhook")
	admin.delete("/api/v1/namespaces/acme")
	admin.await(404, "/api/v1/namespaces/acme")
	assert.Equal(t, []any{"v1", "v2"}, admin.get(widgetDefinition).at("status.storedVersions"))

	repaired.Store(true)
	admin.awaitCondition(migrationsPath+"/m", "Succeeded", "True")
	repaired.Store(false)
	admin.get("/apis/example.com/v2/namespaces/default/widgets/old")
}

func TestMigrationStartsAgainIfTheStorageVersionChangesAndChangesBack(t *testing.T) {
	_, admin := startWithWidgets(t)
	admin.makeWidget("old")
	admin.storeWidgetsAs("v2")
	var closed atomic.Bool
	meddle := sync.OnceFunc(func() {
		admin.storeWidgetsAs("v1")
		admin.makeWidget("behind-its-back")
		admin.storeWidgetsAs("v2")
	})
	admin.convertWidgetsWith(func(target string) bool {
		if target == "example.com/v2" {
			meddle()
		}
		return !closed.Load()
	})

	admin.create(migrationsPath, widgetMigration)
	admin.awaitCondition(migrationsPath+"/m", "Succeeded", "True")
	closed.Store(true)
	assert.Equal(t, []string{"behind-its-back", "old"}, admin.get("/apis/example.com/v2/widgets").names(), "all are readable without conversion")
}

func TestMigrationOfBadOrUnknownResource(t *testing.T) {
	_, admin := startWithWidgets(t)
	assert.Contains(t, admin.expect(422, "POST", migrationsPath, "{metadata: {name: m}}").body, "spec.resource.resource: Required value")
	admin.expect(422, "POST", migrationsPath, "{metadata: {name: m}, spec: {resource: {resource: widgets.example.com}}}")

	admin.create(migrationsPath, "{metadata: {name: m}, spec: {resource: {group: example.com, resource: gadgets}}}")
	admin.awaitCondition(migrationsPath+"/m", "Failed", `True the server has no resource "gadgets.example.com"`)
	admin.expect(422, "PATCH", migrationsPath+"/m", `{"spec":{"resource":{"resource":"widgets"}}}`)
	admin.expect(422, "PATCH", migrationsPath+"/m/status", `{"status":{"conditions":null}}`)
}
