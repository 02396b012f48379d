package e2e_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A Dial has spec.old in v1, which is stored, and spec.new in v2.
const (
	dialsV1 = "/apis/example.com/v1/namespaces/default/dials"
	dialsV2 = "/apis/example.com/v2/namespaces/default/dials"
)

func (r raw) defineDials(clientConfig, reviewVersion string) {
	r.t.Helper()
	version := func(name, field string) string {
		return fmt.Sprintf(`{name: %s, served: true, storage: %t, selectableFields: [{jsonPath: .spec.%[3]s}], schema: {openAPIV3Schema:
		  {type: object, properties: {spec: {type: object, properties: {%[3]s: {type: string}, other: {type: string}}}}}}}`, name, name == "v1", field)
	}
	got := r.with("Content-Type", applyType).do("PATCH", crdsPath+"/dials.example.com?fieldManager=test", fmt.Sprintf(
		`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: dials.example.com},
		  spec: {group: example.com, scope: Namespaced, names: {kind: Dial, plural: dials}, versions: [%s, %s],
		    conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [%s], %s}}}}`, version("v1", "old"), version("v2", "new"), reviewVersion, clientConfig))
	require.Less(r.t, got.code, 300, got.body)
}

func aDial(version, name, spec string) string {
	return fmt.Sprintf("{apiVersion: example.com/%s, kind: Dial, metadata: {name: %s}, spec: {%s}}", version, name, spec)
}

// convertDials is a conversion webhook, which then lets edit at each object's metadata and at the response.
func convertDials(edit func(metadata, response document)) func(document) document {
	return func(request document) document {
		response := document{"result": document{"status": "Success"}, "convertedObjects": request["objects"]}
		for _, item := range request["objects"].([]any) {
			dial, from, to := item.(map[string]any), "old", "new"
			if dial["apiVersion"] = request["desiredAPIVersion"]; dial["apiVersion"] == "example.com/v1" {
				from, to = to, from
			}
			if spec, ok := dial["spec"].(map[string]any); ok {
				spec[to] = spec[from] // pruning drops the other
			}
			edit(dial["metadata"].(map[string]any), response)
		}
		return response
	}
}

func startWithDials(t *testing.T) (raw, *hookServer) {
	t.Helper()
	_, admin := startWithWidgets(t)
	hooks := startHookServer(t)
	admin.defineDials(hooks.answer("convert", convertDials(func(_, _ document) {})), "v1")
	return admin, hooks
}

func TestConversionServesListsWatchesAndSelectors(t *testing.T) {
	admin, hooks := startWithDials(t)
	admin.defineDials(hooks.answer("label", convertDials(func(metadata, _ document) {
		metadata["labels"], metadata["finalizers"], metadata["generation"] = document{"converted": "yes"}, []string{"example.com/ignored"}, 9
	})), "v1beta1")
	admin.create(dialsV1, aDial("v1", "a", "old: one"))
	admin.create(dialsV1, aDial("v1", "b", "old: two"))
	assert.Empty(t, hooks.took("review"), "the stored version needs no webhook")

	list := admin.get(dialsV2)
	assert.Equal(t, []string{"apiextensions.k8s.io/v1beta1 b"}, hooks.took("review", "objects.1.metadata.name"), "one review holds the whole list")
	assert.Equal(t, []any{map[string]any{"new": "one"}, "yes", nil, 1.0},
		[]any{list.at("items.0.spec"), list.at("items.0.metadata.labels.converted"), list.at("items.0.metadata.finalizers"), list.at("items.0.metadata.generation")})
	assert.Equal(t, []string{"b"}, admin.get(dialsV2+"?fieldSelector=spec.new%3Dtwo").names())
	assert.Equal(t, []string{"a"}, admin.get(dialsV1+"?fieldSelector=spec.old%3Done").names())
	assert.Equal(t, []string{"a", "b"}, admin.get(dialsV2+"?labelSelector=converted%3Dyes").names())
	assert.Empty(t, admin.get(dialsV1+"?labelSelector=converted%3Dyes").names())

	events := admin.watch(dialsV2 + "?fieldSelector=spec.new%3Dtwo")
	events.expect("ADDED b")
	admin.patch(dialsV2+"/a", `{"spec":{"new":"two"}}`)
	assert.Equal(t, "two", admin.get(dialsV1+"/a").text("spec.old"))
	admin.patch(dialsV1+"/b", `{"spec":{"old":"three"}}`)
	assert.Equal(t, "two", events.expect("ADDED a", "DELETED b").text("object.spec.new"))
}

func TestConversionSplitsLargeLists(t *testing.T) {
	admin, hooks := startWithDials(t)
	for _, name := range []string{"a", "b", "c", "d"} {
		admin.create(dialsV1, aDial("v1", name, "old: "+strings.Repeat(name, 1<<20)))
	}
	list := admin.get(dialsV2)
	assert.Equal(t, []string{"a", "b", "c", "d"}, list.names())
	assert.Equal(t, 1<<20, strings.Count(list.text("items.3.spec.new"), "d"))
	assert.Greater(t, len(hooks.took("path")), 1)
}

func TestApplyAcrossConvertedVersions(t *testing.T) {
	admin, _ := startWithDials(t)
	apply := func(code int, version, manager, spec string) answer {
		t.Helper()
		return admin.with("Content-Type", applyType).expect(code, "PATCH",
			"/apis/example.com/"+version+"/namespaces/default/dials/a?fieldManager="+manager, aDial(version, "a", spec))
	}
	first := apply(201, "v2", "newer", "new: one, other: x")
	assert.Equal(t, first.version(), apply(200, "v2", "newer", "new: one, other: x").version())
	assert.Contains(t, apply(409, "v1", "older", "old: two").text("message"), `conflict with "newer": .spec.new`)
	taken := apply(200, "v1", "older&force=true", "old: two")
	assert.Equal(t, "example.com/v2", taken.text("metadata.managedFields.0.apiVersion"))
	assert.Equal(t, map[string]any{"f:other": map[string]any{}}, taken.at("metadata.managedFields.0.fieldsV1.f:spec"))
	assert.Equal(t, map[string]any{"old": "two"}, apply(200, "v1", "newer", "").at("spec"), "what a manager applied in another version goes")
}

func TestAdmissionSeesEquivalentVersions(t *testing.T) {
	admin, hooks := startWithDials(t)
	checks, onV2 := startHookServer(t), hookRules("example.com", "v2", "dials", `"*"`)
	admin.configureHooks("Mutating", "a", checks.answer("set", hookPatches(`{"op":"replace","path":"/spec/new","value":"set"}`))+hookRules("example.com", "v2", "dials", "CREATE"))
	admin.configureHooks("Validating", "a", checks.answer("exact", hookDenies)+", matchPolicy: Exact"+onV2)
	assert.Equal(t, "set", admin.create(dialsV1, aDial("v1", "a", "old: one")).text("spec.old"))
	assert.Equal(t, []string{"set v2 v1 one"}, checks.took("path", "resource.version", "requestResource.version", "object.spec.new"))

	admin.enforceAdmissionPolicy(`validations: [{expression: object.spec.new == oldObject.spec.new}],
	  matchConstraints: {resourceRules: [{apiGroups: [example.com], apiVersions: [v2], resources: [dials], operations: [UPDATE]}]}`, bindingDenies)
	admin.expect(422, "PATCH", dialsV1+"/a", `{"spec":{"old":"two"}}`)
	admin.patch(dialsV1+"/a", `{"spec":{"other":"x"}}`)

	admin.defineDials(hooks.clientConfig("missing"), "v1")
	assert.Contains(t, admin.expect(500, "POST", dialsV1, aDial("v1", "b", "")).text("message"), "conversion webhook")
}

func TestABrokenConversionBreaksOnlyWhatNeedsIt(t *testing.T) {
	admin, hooks := startWithDials(t)
	admin.configureHooks("Validating", "unrelated", hooks.clientConfig("missing"))
	admin.create(dialsV2, aDial("v2", "a", "new: one"))
	edited := func(path string, edit func(metadata, response document)) string {
		return hooks.answer(path, convertDials(edit))
	}
	for cause, clientConfig := range map[string]string{
		"failed: the server could not find": hooks.clientConfig("missing"),
		"signed by unknown authority":       strings.Replace(hooks.clientConfig("convert"), hooks.caBundle, startHookServer(t).caBundle, 1),
		"service a/b has no address":        "clientConfig: {service: {namespace: a, name: b}}",
		"failed: cannot":                    edited("fail", func(_, response document) { response["result"] = document{"message": "cannot"} }),
		"expected response.uid":             edited("uid", func(_, response document) { response["uid"] = "x" }),
		"returned 0 objects, expected 1":    edited("none", func(_, response document) { delete(response, "convertedObjects") }),
		"returned invalid object":           edited("null", func(_, response document) { response["convertedObjects"] = []any{nil} }),
		"must have the same name: a != b":   edited("rename", func(metadata, _ document) { metadata["name"] = "b" }),
		"returned invalid metadata":         edited("labels", func(metadata, _ document) { metadata["labels"] = document{"a b": ""} }),
	} {
		admin.defineDials(clientConfig, "v1")
		for _, path := range []string{dialsV2, dialsV2 + "/a"} {
			message := admin.expect(500, "GET", path, "").text("message")
			assert.Contains(t, message, "conversion webhook for example.com/v1, Kind=Dial ")
			assert.Contains(t, message, cause)
		}
		assert.Equal(t, []string{"a"}, admin.get(dialsV1).names())
	}
	admin.expect(500, "POST", dialsV2, aDial("v2", "b", ""))
	admin.watch(dialsV2 + "?").expect("ERROR 500")
	admin.create(dialsV1, aDial("v1", "b", ""))
	admin.patch(dialsV1+"/a", `{"spec":{"other":"x"}}`)
	admin.delete(dialsV2 + "/b")

	admin.defineDials(hooks.clientConfig("convert"), "v1")
	assert.Equal(t, "one", admin.get(dialsV2+"/a").text("spec.new"))
}

func TestConversionEndsWithItsRequest(t *testing.T) {
	admin, hooks := startWithDials(t)
	admin.create(dialsV2, aDial("v2", "a", "new: one"))
	arrived, ended := make(chan struct{}), make(chan struct{})
	hooks.mux.HandleFunc("/slow", func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		arrived <- struct{}{}
		<-r.Context().Done()
		ended <- struct{}{}
	})
	admin.defineDials(hooks.clientConfig("slow"), "v1")

	// The patch needs the webhook only to track the fields that were written in v2.
	for method, path := range map[string]string{"GET": dialsV2 + "/a", "PATCH": dialsV1 + "/a"} {
		ctx, cancel := context.WithCancel(t.Context())
		go func() { <-arrived; cancel() }()
		request, err := http.NewRequestWithContext(ctx, method, admin.url+path, strings.NewReader(`{"spec":{"other":"x"}}`))
		require.NoError(t, err)
		request.Header.Set("Content-Type", mergeType)
		_, err = admin.client.Do(request) //nolint:bodyclose // there is no response
		require.ErrorIs(t, err, context.Canceled)
		select {
		case <-ended:
		case <-time.After(patience / 2): // less than a conversion's own timeout
			t.Errorf("the webhook's call outlived the %s", method)
			<-ended
		}
	}
}
