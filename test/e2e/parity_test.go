package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// What these tests expect is what kube-apiserver answers, unless docs/differences.md says otherwise.

const inDefault = "/api/v1/namespaces/default/"

func TestParityForClientsThatTakeOnlyProtobuf(t *testing.T) {
	server, admin := startWithWidgets(t)
	config := rest.CopyConfig(server.Config)
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeProtobuf, runtime.ContentTypeProtobuf
	secrets, ctx := kubernetes.NewForConfigOrDie(config).CoreV1().Secrets("default"), t.Context()
	for _, name := range []string{"a", "b"} {
		made, err := secrets.Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, StringData: map[string]string{"k": name}}, metav1.CreateOptions{})
		require.NoError(t, err)
		assert.Equal(t, name, string(made.Data["k"]))
	}
	page, err := secrets.List(ctx, metav1.ListOptions{Limit: 1})
	require.NoError(t, err)
	require.Len(t, page.Items, 1)
	assert.NotEmpty(t, page.Continue)

	events, err := secrets.Watch(ctx, metav1.ListOptions{ResourceVersion: page.ResourceVersion})
	require.NoError(t, err)
	defer events.Stop()
	require.NoError(t, secrets.Delete(ctx, "b", metav1.DeleteOptions{}))
	event := <-events.ResultChan()
	require.Equal(t, watch.Deleted, event.Type)
	assert.Equal(t, "b", event.Object.(*corev1.Secret).Name)
	_, err = secrets.Get(ctx, "b", metav1.GetOptions{})
	assert.True(t, apierrors.IsNotFound(err), err)

	only := admin.with("Accept", runtime.ContentTypeProtobuf)
	assert.True(t, strings.HasPrefix(only.get(inDefault+"secrets/a").body, "k8s\x00"))
	only.expect(406, "POST", widgetsPath, aWidget("w", ""))
	admin.expect(404, "GET", widgetsPath+"/w", "")
}

func TestParityOfNamespaces(t *testing.T) {
	_, admin := startWithWidgets(t)
	const path = "/api/v1/namespaces/acme"
	refused := admin.expect(422, "POST", "/api/v1/namespaces", "{metadata: {name: acme, finalizers: [bare]}}")
	assert.Equal(t, "metadata.finalizers[0]", refused.at("details.causes.0.field"))
	made := admin.create("/api/v1/namespaces", "{metadata: {name: acme, finalizers: [example.com/hold]}}")
	assert.Contains(t, fmt.Sprint(made.at("metadata.managedFields")), "f:kubernetes.io/metadata.name")
	assert.Equal(t, "string", admin.with("Accept", "application/json;as=Table;g=meta.k8s.io;v=v1").get(path).at("columnDefinitions.2.type"))

	admin.create("/api/v1/namespaces/acme/configmaps", "{metadata: {name: held, finalizers: [example.com/hold]}}")
	admin.delete(path)
	finalized := admin.expect(200, "PUT", path+"/finalize", "{metadata: {name: acme, labels: {new: label}}, spec: {finalizers: []}}")
	assert.Nil(t, finalized.at("metadata.finalizers"))
	assert.Nil(t, finalized.at("metadata.labels.new"))
	assert.Contains(t, finalized.header.Get("Warning"), "spec.finalizers cannot be changed")
	admin.get(path)
	admin.patch(path+"/configmaps/held", `{"metadata":{"finalizers":null}}`)
	admin.await(404, path)
}

func TestParityOfBuiltInKinds(t *testing.T) {
	_, admin := startWithWidgets(t)
	const accounts = inDefault + "serviceaccounts"
	made := admin.create(accounts, `{metadata: {name: a, resourceVersion: "0"}}`)
	assert.Equal(t, "a", admin.get(accounts).at("items.0.metadata.name"))
	assert.Nil(t, admin.get(accounts).at("items.0.kind"))
	assert.Nil(t, admin.expect(404, "GET", accounts+"/a/status", "").at("details"))
	assert.Nil(t, admin.expect(405, "DELETE", "/api/v1/namespaces", "").at("details"))
	assert.Equal(t, made.version(), admin.with("Content-Type", "application/strategic-merge-patch+json").patch(accounts+"/a", "null").version())
	assert.Equal(t, "ServiceAccount", admin.expect(409, "DELETE", accounts+"/a", "{preconditions: {uid: other}}").at("details.kind"))

	events := admin.watch(accounts + "?resourceVersion=" + made.version())
	deleted := admin.delete(accounts + "/a")
	assert.Equal(t, events.expect("DELETED a").text("object.metadata.resourceVersion"), deleted.version())

	admin.expect(409, "PUT", "/apis/coordination.k8s.io/v1/namespaces/default/leases/gone", "{metadata: {name: gone, uid: old}}")

	admin.create(inDefault+"secrets", "{metadata: {name: s}}")
	refused := admin.expect(422, "PATCH", inDefault+"secrets/s", `{"metadata":{"labels":7},"stringData":{"k":"hunter2"}}`)
	assert.Equal(t, "patch", refused.at("details.causes.0.field"))
	assert.NotContains(t, refused.body, "hunter2")
}

func TestParityOfMetadataInWrites(t *testing.T) {
	_, admin := startWithWidgets(t)
	const path, owner = widgetsPath + "/w", `{"apiVersion":"none.example.com/v1","kind":"Owner","name":"o","uid":"u"}`
	for _, got := range []answer{
		admin.create(widgetsPath, aWidget("w, ownerReferences: ["+owner+","+owner+"]", "a: 1")),
		admin.patch(path, `{"metadata":{"ownerReferences":[`+owner+","+owner+`]}}`),
	} {
		assert.Len(t, got.at("metadata.ownerReferences"), 1)
		assert.Contains(t, got.header.Get("Warning"), "duplicate UID(s) observed: u")
	}
	assert.NotEmpty(t, admin.patch(path, `{"metadata":{"managedFields":[]}}`).at("metadata.managedFields"))
	for _, none := range []string{`null`, `"0"`} {
		assert.Equal(t, "metadata.resourceVersion", admin.expect(422, "PATCH", path, `{"metadata":{"resourceVersion":`+none+`}}`).at("details.causes.0.field"))
	}
	assert.Equal(t, "patch", admin.expect(422, "PATCH", path, `{"kind":null}`).at("details.causes.0.field"))
	admin.expect(404, "PATCH", widgetsPath+"/missing", "not JSON")
	admin.expect(400, "DELETE", widgetsPath+"?fieldSelector=x", "{propagationPolicy: bad}")

	applier := admin.with("Content-Type", applyType)
	applier.expect(404, "PATCH", widgetsPath+"/missing/status?fieldManager=m", "[]")
	applier.expect(400, "PATCH", widgetsPath+"/missing?fieldManager=m", aWidget("missing, resourceVersion: x", ""))
	repeated := applier.patch(path+"?fieldManager=m", `{"apiVersion":"example.com/v1","kind":"Widget","metadata":{"name":"w","name":"w"}}`)
	assert.Contains(t, repeated.header.Get("Warning"), "already set in map")
}

func TestParityOfScaleAndDefaults(t *testing.T) {
	_, admin := startWithWidgets(t)
	version := func(name string, storage bool) string {
		return fmt.Sprintf(`{name: %s, served: true, storage: %t,
			subresources: {status: {}, scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas}},
			schema: {openAPIV3Schema: {type: object, properties: {status: {type: object, properties: {replicas: {type: integer}}},
				spec: {type: object, properties: {replicas: {type: integer}, %[1]s: {type: string, default: set}}}}}}}`, name, storage)
	}
	applier := admin.with("Content-Type", applyType)
	define := func(code int, storage string) {
		applier.expect(code, "PATCH", crdsPath+"/pools.example.com?fieldManager=m", fmt.Sprintf(
			`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: pools.example.com},
			spec: {group: example.com, scope: Cluster, names: {kind: Pool, plural: pools}, versions: [%s, %s]}}`, version("v1", storage == "v1"), version("v2", storage == "v2")))
	}
	define(201, "v1")
	const v1, v2 = "/apis/example.com/v1/pools/p", "/apis/example.com/v2/pools/p"
	admin.create("/apis/example.com/v1/pools", "{apiVersion: example.com/v1, kind: Pool, metadata: {name: p}}")
	admin.expect(422, "POST", "/apis/example.com/v1/pools?fieldValidation=Strict", "{apiVersion: example.com/v1, kind: Other, metadata: {name: q}, extra: 1}")
	admin.expect(400, "PATCH", v1+"/scale", "{}")
	admin.patch(v1+"/scale", `{"spec":{"replicas":2}}`)
	assert.Equal(t, "set", admin.get(v1).at("spec.v1"))
	unknown := applier.expect(500, "PATCH", v1+"/scale?fieldManager=m", "{apiVersion: autoscaling/v1, kind: Scale, metadata: {name: p}, extra: 1}")
	assert.Contains(t, unknown.text("message"), "field not declared in schema")

	// Neither a Scale nor an apply that changes nothing brings in its version's defaults.
	admin.patch(v2+"/scale", `{"spec":{"replicas":3}}`)
	applied := applier.patch(v2+"?fieldManager=m", "{apiVersion: example.com/v2, kind: Pool, metadata: {name: p}, spec: {replicas: 3}}")
	assert.EqualValues(t, 3, applied.at("metadata.generation"))

	define(200, "v2")
	admin.patch(v2+"/status", `{"status":{"replicas":3}}`)
	assert.Equal(t, "set", admin.get(v2).at("spec.v2"))
}

func TestApplyThatEmptiesAnOwnedMapKeepsIt(t *testing.T) {
	_, admin := startWithWidgets(t)
	admin.define("Widget", "", `{type: object, required: [spec], properties: {spec: {type: object, properties: {size: {type: integer}}}}}`)
	applier, path := admin.with("Content-Type", applyType), widgetsPath+"/a?fieldManager=m"
	applier.expect(201, "PATCH", path, aWidget("a", "size: 1"))
	assert.Equal(t, map[string]any{}, applier.patch(path, aWidget("a", "")).at("spec"))
}

func TestApplyThroughAnotherVersionKeepsWhatItDoesNotOwn(t *testing.T) {
	_, admin := startWithWidgets(t)
	admin.define("Widget", "", `{type: object, properties: {spec: {type: object, properties: {size: {type: integer}, mode: {type: string, default: auto}}}}}`)
	admin.with("Content-Type", "application/json-patch+json").patch(crdsPath+"/widgets.example.com", `[{"op":"copy","from":"/spec/versions/0","path":"/spec/versions/1"},
		{"op":"replace","path":"/spec/versions/1/name","value":"v2"},{"op":"replace","path":"/spec/versions/1/storage","value":false}]`)
	applier, path := admin.with("Content-Type", applyType), widgetsPath+"/a?fieldManager=m"
	applier.expect(201, "PATCH", path, aWidget("a", "size: 1"))
	inV2 := strings.NewReplacer("/v1", "/v2").Replace
	assert.Equal(t, map[string]any{"mode": "auto"}, applier.patch(inV2(path), inV2(aWidget("a", ""))).at("spec"))
}
