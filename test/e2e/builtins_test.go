package e2e_test

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/tools/record"

	"rise.dev/rise/modules/apiserver"
	"rise.dev/rise/risetest"
)

const (
	coreInDefault        = "/api/v1/namespaces/default/"
	newerEventsInDefault = "/apis/events.k8s.io/v1/namespaces/default/events"
	leasesInDefault      = "/apis/coordination.k8s.io/v1/namespaces/default/leases"
	// timedEventFields make an Event of events.k8s.io valid.
	timedEventFields = `eventTime: "2001-02-03T04:05:06.000007Z", type: Normal, reason: R, action: A, reportingController: c, reportingInstance: i`
)

// builtInClient is client-go's typed client, sending protobuf.
func builtInClient(server *risetest.Server) *kubernetes.Clientset {
	config := rest.CopyConfig(server.Config)
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeProtobuf, runtime.ContentTypeProtobuf+","+runtime.ContentTypeJSON
	return kubernetes.NewForConfigOrDie(config)
}

// The messages are those of kube-apiserver 1.34.
func TestBuiltInKindsRefuseWhatKubernetesRefuses(t *testing.T) {
	_, admin := startWithWidgets(t)
	configMaps, secrets, quotas := coreInDefault+"configmaps", coreInDefault+"secrets", coreInDefault+"resourcequotas"
	for i, c := range []struct{ path, fields, patch, want string }{
		{configMaps, `data: {a: ""}, binaryData: {a: ""}`, "", `data[a]: Invalid value: "a": duplicate of key present in binaryData`},
		{configMaps, `binaryData: {"..": ""}`, "", `binaryData[..]: Invalid value: "..": must not be '..'`},
		{configMaps, `data: {a: ` + strings.Repeat("x", 1<<20) + `}, binaryData: {b: eA==}`, "", `[]: Too long: may not be more than 1048576 bytes`},
		{configMaps, `immutable: true`, `{"immutable": null}`, "immutable: Forbidden: field is immutable when `immutable` is set"},
		{configMaps, `immutable: true`, `{"binaryData": {"a": ""}}`, "binaryData: Forbidden: field is immutable when `immutable` is set"},
		{configMaps, ``, `{"metadata": {"finalizers": ["x"]}}`, `metadata.finalizers[0]: Invalid value: "x": name is neither a standard finalizer name nor is it fully qualified`},
		{secrets, `stringData: {a: ` + strings.Repeat("x", 1<<20+1) + `}`, "", `data: Too long: may not be more than 1048576 bytes`},
		{secrets, `type: kubernetes.io/basic-auth`, "", `[data[username]: Required value, data[password]: Required value]`},
		{secrets, `type: kubernetes.io/ssh-auth, stringData: {ssh-privatekey: ""}`, "", `data[ssh-privatekey]: Required value`},
		{secrets, `type: kubernetes.io/tls, stringData: {tls.crt: ""}`, "", `data[tls.key]: Required value`},
		{secrets, `type: kubernetes.io/dockerconfigjson`, "", `data[.dockerconfigjson]: Required value`},
		{secrets, `type: kubernetes.io/service-account-token`, "", `metadata.annotations[kubernetes.io/service-account.name]: Required value`},
		{secrets, `type: a`, `{"type": null}`, `type: Invalid value: "Opaque": field is immutable`},
		{secrets, `immutable: true`, `{"stringData": {"a": "1"}}`, "data: Forbidden: field is immutable when `immutable` is set"},
		{leasesInDefault, `spec: {leaseTransitions: -1}`, "", `spec.leaseTransitions: Invalid value: -1: must be greater than or equal to 0`},
		{quotas, `spec: {hard: {count/a.b: 1.5}}`, "", `spec.hard[count/a.b]: Invalid value: "1500m": must be an integer`},
		{quotas, `spec: {hard: {storage: 1}}`, "", `spec.hard[storage]: Invalid value: "storage": must be a standard resource for quota`},
		{quotas, `spec: {hard: {cpu: 1}, scopes: [BestEffort]}`, "", `spec.scopes: Invalid value: ["BestEffort"]: unsupported scope applied to resource`},
		{quotas, ``, `{"spec": {"scopes": ["BestEffort"]}}`, `spec.scopes: Invalid value: ["BestEffort"]: field is immutable`},
		{coreInDefault + "events", `involvedObject: {namespace: z}`, "", `involvedObject.namespace: Invalid value: "z": does not match event.namespace`},
		{newerEventsInDefault, `type: Normal, deprecatedCount: 1`, "", `[eventTime: Required value, count: Invalid value: "": needs to be unset]`},
		{newerEventsInDefault, timedEventFields, `{"note": "z"}`, `message: Invalid value: "z": field is immutable`},
		{newerEventsInDefault, timedEventFields, `{"series": {"count": 2}}`, `series.lastObservedTime: Required value`},
	} {
		name := fmt.Sprint("case", i)
		got := admin.do("POST", c.path, fmt.Sprintf("{metadata: {name: %s}, %s}", name, c.fields))
		if c.patch != "" {
			require.Equal(t, 201, got.code, got.body)
			got = admin.do("PATCH", c.path+"/"+name, c.patch)
		}
		_, complaint, _ := strings.Cut(got.text("message"), " is invalid: ")
		assert.Equal(t, c.want, complaint, got.body)
	}
	assert.Contains(t, admin.expect(422, "POST", newerEventsInDefault, "metadata: {name: e}").text("message"), `Event "e" is invalid`)
	admin.create(secrets, "{metadata: {name: full}, stringData: {a: x, b: xx, c: "+strings.Repeat("x", 1<<20-3)+"}}")
	admin.expect(422, "POST", coreInDefault+"serviceaccounts", "metadata: {name: a--b}")
}

func TestBuiltInKindsTakeProtobuf(t *testing.T) {
	server, admin := startWithWidgets(t)
	client, ctx, named := builtInClient(server), t.Context(), metav1.ObjectMeta{Name: "a"}

	secret, err := client.CoreV1().Secrets("default").Create(ctx, &corev1.Secret{
		ObjectMeta: named, Data: map[string][]byte{"empty": nil}, StringData: map[string]string{"raw": "\xff\x00"},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	assert.Equal(t, map[string][]byte{"empty": {}, "raw": {0xff, 0}}, secret.Data)
	same, err := client.CoreV1().Secrets("default").Update(ctx, secret, metav1.UpdateOptions{})
	require.NoError(t, err)
	assert.Equal(t, secret.ResourceVersion, same.ResourceVersion)

	_, err = client.CoreV1().ServiceAccounts("default").Create(ctx, &corev1.ServiceAccount{
		ObjectMeta: named, Secrets: []corev1.ObjectReference{{Name: "a", Namespace: "other"}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	account := admin.with("Content-Type", "application/strategic-merge-patch+json").patch(coreInDefault+"serviceaccounts/a", `{"secrets": [{"name": "b"}]}`)
	assert.Equal(t, []any{map[string]any{"name": "b"}, map[string]any{"name": "a"}}, account.at("secrets"))

	// A replace makes a Lease, and then only its latest reader may replace it.
	leases, renewed := client.CoordinationV1().Leases("default"), metav1.NewMicroTime(time.UnixMicro(1e15+7))
	lease, err := leases.Update(ctx, &coordinationv1.Lease{ObjectMeta: named, Spec: coordinationv1.LeaseSpec{RenewTime: &renewed}}, metav1.UpdateOptions{})
	require.NoError(t, err)
	assert.True(t, renewed.Equal(lease.Spec.RenewTime))
	admin.patch(leasesInDefault+"/a", `{"spec": {"holderIdentity": "other"}}`)
	_, err = leases.Update(ctx, lease, metav1.UpdateOptions{})
	assert.True(t, apierrors.IsConflict(err), err)
}

func TestSecretValuesReachDataByEveryRouteAndNeverTheDatabase(t *testing.T) {
	server, admin := startWithWidgets(t)
	valueFor := func(route string) string { return "swordfish-" + route }
	path := coreInDefault + "secrets/s?fieldManager=test"
	whole := `{"apiVersion": "v1", "kind": "Secret", "stringData": {"k": "VALUE"},
		"metadata": {"name": "s", "annotations": {"kubectl.kubernetes.io/last-applied-configuration": "{\"stringData\":{\"k\":\"VALUE\"}}"}}}`
	for _, route := range []struct{ name, method, mediaType, body string }{
		{"create", "POST", "application/json", whole},
		{"replace", "PUT", "application/yaml", whole},
		{"merge", "PATCH", mergeType, `{"stringData": {"k": "VALUE"}}`},
		{"strategic", "PATCH", "application/strategic-merge-patch+json", `{"stringData": {"k": "VALUE"}}`},
		{"json", "PATCH", "application/json-patch+json", `[{"op": "add", "path": "/stringData", "value": {"k": "VALUE"}}]`},
		{"apply", "PATCH", applyType, `{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {k: VALUE}}`},
	} {
		target := path
		if route.method == "POST" {
			target = coreInDefault + "secrets"
		}
		got := admin.with("Content-Type", route.mediaType).do(route.method, target, strings.ReplaceAll(route.body, "VALUE", valueFor(route.name)))
		assert.Equal(t, base64.StdEncoding.EncodeToString([]byte(valueFor(route.name))), got.text("data.k"), got.body)
		assert.Nil(t, got.at("stringData"), route.name)
	}
	admin.create(coreInDefault+"secrets", "{metadata: {name: gone}, stringData: {k: swordfish}}")
	admin.delete(coreInDefault + "secrets/gone")
	// What is not sealed must show, or the search would prove nothing.
	admin.create(coreInDefault+"configmaps", "{metadata: {name: c}, data: {k: only-in-the-log}}")
	admin.patch(coreInDefault+"configmaps/c", `{"data": {"k": "in-the-object"}}`)

	dump, err := exec.CommandContext(t.Context(), "pg_dump", "--data-only", server.DatabaseURL).Output()
	require.NoError(t, err, "this test needs pg_dump on PATH")
	holds := func(text string) bool {
		return strings.Contains(string(dump), text) || strings.Contains(string(dump), hex.EncodeToString([]byte(text)))
	}
	assert.True(t, holds("only-in-the-log") && holds("in-the-object"))
	assert.True(t, holds("token signing"))
	const rsaKeyHeader = "\x02\x01\x00\x30\x0d\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01\x01\x05\x00" // of PKCS #8
	assert.False(t, holds(rsaKeyHeader) || holds("PRIVATE KEY"), "the signing key is in clear")
	assert.False(t, holds("swordfish"))
	assert.False(t, holds(base64.StdEncoding.EncodeToString([]byte("swordfish"))))
}

func TestNoErrorQuotesASecretValue(t *testing.T) {
	_, admin := startWithWidgets(t)
	admin.create(coreInDefault+"secrets", `{metadata: {name: s}, stringData: {k: "8675309"}}`)
	const strategic, jsonPatch, secret = "application/strategic-merge-patch+json", "application/json-patch+json", "apiVersion: v1, kind: Secret, metadata: {name: s}"
	for _, c := range []struct{ method, mediaType, body, want string }{
		{"PUT", "application/json", `{"metadata": {"name": "s"}, "stringData": {"k": 8675309}}`, "Secret.stringData of type string"},
		{"PUT", "application/json", `{"stringData": {"k": 8675309e999}}`, "unrecognized"},
		{"PUT", "application/json", `{"stringData": {"k": "\u86753\u09"}}`, "at byte"},
		{"PUT", "application/yaml", `{` + secret + `, data: {k: "8675309"}}`, "illegal base64 data"},
		{"PUT", "application/yaml", `{stringData: {k: *8675309}}`, "YAML"},
		{"PUT", "application/yaml", "stringData:\n  k: {{ 8675309 }}", "YAML"},
		{"PUT", "application/yaml", "stringData:\n  k: a: 8675309", "line 2"},
		{"PUT", "application/yaml", `{` + secret + `, type: kubernetes.io/dockercfg, stringData: {.dockercfg: "8675309"}}`, "must be a JSON object"},
		{"PATCH", mergeType, `{"stringData": {"k": 8675309}}`, "Secret.stringData of type string"},
		{"PATCH", mergeType, `{"stringData": {"k": "8675309"}, "apiVersion": "v2"}`, "cannot change apiVersion"},
		{"PATCH", mergeType, `{"stringData": {"k": "8675309"}, "metadata": 1}`, "invalid"},
		{"PATCH", mergeType, `{"stringData": {"k": "8675309"}, "odd": 1}`, `unknown field "odd"`},
		{"PATCH", strategic, `{"data": {"$patch": "odd", "k": "8675309"}}`, "strategic merge patch"},
		{"PATCH", jsonPatch, `[{"op": "add", "path": "/data/k", "value": "8675309"}]`, "illegal base64 data"},
		{"PATCH", jsonPatch, `[{"op": "test", "path": "/data/k", "value": "8675309"}]`, "rejected"},
		{"PATCH", applyType, `{` + secret + `, stringData: {k: 8675309}}`, ".stringData.k: expected string"},
		{"PATCH", applyType, `{` + secret + `, stringData: ["8675309"]}`, ".stringData: expected map"},
		{"PATCH", applyType, `{` + secret + `, stringData: {k: !!bool 8675309}}`, "YAML"},
		{"PATCH", applyType, `{` + secret + `, stringData: {j: "8675309"}, data: {new: "!"}}`, "illegal base64 data"},
		{"PATCH", applyType, `{` + secret + `, data: {k: "86753090"}}`, "conflict"},
	} {
		got := admin.with("Content-Type", c.mediaType).do(c.method, coreInDefault+"secrets/s?fieldManager=other&fieldValidation=Strict", c.body)
		assert.Contains(t, got.text("message"), c.want, c.body)
		assert.NotContains(t, got.body, "8675", c.body)
		assert.NotContains(t, got.body, base64.StdEncoding.EncodeToString([]byte("867530")), c.body)
	}
}

func TestEventsAreTheSameObjectsInBothGroups(t *testing.T) {
	_, admin := startWithWidgets(t)
	watch := admin.watch(newerEventsInDefault + "?fieldSelector=regarding.name=w")
	admin.create(coreInDefault+"events", "{metadata: {name: other}, involvedObject: {name: other}}")
	admin.create(newerEventsInDefault, "{metadata: {name: e}, regarding: {kind: Widget, name: w, uid: u}, note: hello, "+timedEventFields+"}")
	assert.Equal(t, "hello", watch.expect("ADDED e").text("object.note"))

	older := admin.patch(coreInDefault+"events/e", `{"count": 3}`)
	assert.Equal(t, []any{"hello", "w", "c"}, []any{older.at("message"), older.at("involvedObject.name"), older.at("reportingComponent")})
	assert.EqualValues(t, 3, watch.expect("MODIFIED e").at("object.deprecatedCount"))
	for _, selector := range []string{"involvedObject.name=w,involvedObject.kind=Widget", "involvedObject.uid=u", "source=c"} {
		assert.Equal(t, []string{"e"}, admin.get(coreInDefault+"events?fieldSelector="+selector).names(), selector)
	}
	for _, path := range []string{coreInDefault + "events/e", newerEventsInDefault + "/e"} {
		cells, _ := admin.with("Accept", "application/json;as=Table;v=v1;g=meta.k8s.io").get(path).at("rows.0.cells").([]any)
		require.Len(t, cells, 10)
		assert.Equal(t, []any{"Normal", "R", "widget/w", "", "c, i", "hello", cells[0], 3.0, "e"}, cells[1:])
	}
	admin.delete(newerEventsInDefault + "/e")
	watch.expect("DELETED e")
	admin.expect(404, "GET", coreInDefault+"events/e", "")
}

func TestBothEventRecordersCountRepeats(t *testing.T) {
	server, admin := startWithWidgets(t)
	client := builtInClient(server)
	older := record.NewBroadcaster(record.WithContext(t.Context()))
	older.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: client.CoreV1().Events("")})
	newer := events.NewBroadcaster(&events.EventSinkImpl{Interface: client.EventsV1()})
	require.NoError(t, newer.StartRecordingToSinkWithContext(t.Context()))
	t.Cleanup(newer.Shutdown)
	olderRecorder, newerRecorder := older.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "tester"}), newer.NewRecorder(scheme.Scheme, "example.com/tester")

	for _, subject := range []*corev1.ObjectReference{
		{APIVersion: "example.com/v1", Kind: "Widget", Namespace: "default", Name: "w"},
		{APIVersion: "rbac.authorization.k8s.io/v1", Kind: "ClusterRole", Name: "system:cluster-scoped"},
	} {
		expect := func(reason, field string, want any) {
			require.EventuallyWithT(t, func(c *assert.CollectT) {
				list := admin.get(coreInDefault + "events?fieldSelector=reason=" + reason + ",involvedObject.name=" + subject.Name)
				assert.Len(c, list.names(), 1)
				assert.Equal(c, want, list.at("items.0."+field))
			}, patience, 10*time.Millisecond)
		}
		for count := range 2 {
			olderRecorder.Event(subject, corev1.EventTypeWarning, "Older", "stuck")
			expect("Older", "count", float64(count+1))
			newerRecorder.Eventf(subject, nil, corev1.EventTypeWarning, "Newer", "Sync", "stuck")
			expect("Newer", "series.count", []any{nil, 2.0}[count])
		}
	}
}

func TestEventsExpireAndFreeTheirQuota(t *testing.T) {
	_, admin := startWithWidgets(t, risetest.WithConfig(func(config *apiserver.Config) { config.EventLifetime = time.Millisecond }))
	admin.setQuota("default", "q", "count/events: 1")
	for range 2 {
		admin.create(newerEventsInDefault, "{metadata: {name: e}, "+timedEventFields+"}")
		admin.await(404, coreInDefault+"events/e")
	}
}
