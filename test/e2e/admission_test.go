package e2e_test

import (
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rise.dev/rise/modules/apiserver"
	"rise.dev/rise/platform/pki"
	"rise.dev/rise/risetest"
)

const (
	admissionPath = "/apis/admissionregistration.k8s.io/v1/"
	widgetRule    = `{apiGroups: [example.com], apiVersions: [v1], resources: [widgets], operations: ["*"]}`
)

// hookServer is a user's webhook server, with a CA of its own.
type hookServer struct {
	*httptest.Server
	t        *testing.T
	mux      *http.ServeMux
	caBundle string

	mutex   sync.Mutex
	reviews []document
}

func startHookServer(t *testing.T) *hookServer {
	t.Helper()
	authority, err := pki.NewAuthority()
	require.NoError(t, err)
	identity, err := authority.Identity("hooks.tools.svc")
	require.NoError(t, err)
	h := &hookServer{t: t, mux: http.NewServeMux(), caBundle: base64.StdEncoding.EncodeToString(identity.TrustAnchor())}
	h.Server = httptest.NewUnstartedServer(h.mux)
	h.TLS = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return identity.TLSConfig(), nil }}
	h.Config.ErrorLog = log.New(io.Discard, "", 0)
	h.StartTLS()
	t.Cleanup(h.Close)
	return h
}

// answer serves reviews of either sort at a path, and returns its clientConfig.
func (h *hookServer) answer(path string, respond func(request document) document) string {
	h.mux.HandleFunc("POST /"+path, func(w http.ResponseWriter, r *http.Request) {
		var review document
		if !assert.NoError(h.t, json.NewDecoder(r.Body).Decode(&review)) {
			return
		}
		request := document(review["request"].(map[string]any))
		request["path"], request["review"], request["serverName"] = path, review["apiVersion"], r.TLS.ServerName
		h.mutex.Lock()
		h.reviews = append(h.reviews, request)
		h.mutex.Unlock()
		response := respond(request)
		if _, set := response["uid"]; !set {
			response["uid"] = request["uid"]
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, document{"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response}.String())
	})
	return h.clientConfig(path)
}

func (h *hookServer) clientConfig(path string) string {
	return fmt.Sprintf(`clientConfig: {url: "%s/%s", caBundle: %s}`, h.URL, path, h.caBundle)
}

// took returns a line for each review since its last call, with the values at these paths.
func (h *hookServer) took(paths ...string) []string {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	lines := []string{}
	for _, review := range h.reviews {
		var values []string
		for _, path := range paths {
			values = append(values, fmt.Sprint(review.at(path)))
		}
		lines = append(lines, strings.Join(values, " "))
	}
	h.reviews = nil
	return lines
}

func hookAllows(document) document { return document{"allowed": true} }

func hookDenies(document) document {
	return document{"allowed": false, "status": document{"code": 403, "message": "no"}}
}

func hookPatches(operations string) func(document) document {
	return func(document) document {
		return document{"allowed": true, "patchType": "JSONPatch", "patch": []byte("[" + operations + "]")}
	}
}

// configureAdmission creates or replaces an object of the admission group.
func (r raw) configureAdmission(kind, name, fields string) {
	r.t.Helper()
	plural := strings.Replace(strings.ToLower(kind)+"s", "policys", "policies", 1)
	got := r.with("Content-Type", applyType).do("PATCH", admissionPath+plural+"/"+name+"?fieldManager=test",
		fmt.Sprintf("{apiVersion: admissionregistration.k8s.io/v1, kind: %s, metadata: {name: %s}, %s}", kind, name, fields))
	require.Less(r.t, got.code, 300, got.body)
}

// configureHooks makes a configuration of webhooks, which are called 0.NAME.test, 1.NAME.test and so on.
func (r raw) configureHooks(sort, name string, hooks ...string) {
	r.t.Helper()
	for i, hook := range hooks {
		if !strings.Contains(hook, "rules:") {
			hook += ", rules: [" + widgetRule + "]"
		}
		if !strings.Contains(hook, "admissionReviewVersions:") {
			hook += ", admissionReviewVersions: [v1]"
		}
		hooks[i] = fmt.Sprintf("{name: %d.%s.test, sideEffects: None, %s}", i, name, hook)
	}
	r.configureAdmission(sort+"WebhookConfiguration", name, "webhooks: ["+strings.Join(hooks, ", ")+"]")
}

func hookRules(group, version, resources, operations string) string {
	return fmt.Sprintf(`, rules: [{apiGroups: [%q], apiVersions: [%q], resources: [%s], operations: [%s]}]`, group, version, resources, operations)
}

func (r raw) tryWidget(code int, metadata, spec string) answer {
	r.t.Helper()
	return r.expect(code, "POST", widgetsPath+"?dryRun=All", aWidget(metadata, spec))
}

func TestAdmissionConfigurationHoldsAtOnceOnEveryReplica(t *testing.T) {
	server, admin := startWithWidgets(t)
	other, hooks := rawClient(t, server.Replica(t).Config), startHookServer(t)
	deny := hooks.answer("deny", hookDenies) + ", namespaceSelector: {matchExpressions: [{key: exempt, operator: DoesNotExist}]}"
	for i := range 10 {
		admin.configureHooks("Validating", "a", deny)
		refusal := other.expect(403, "POST", widgetsPath, aWidget("w", ""))
		require.Equal(t, `admission webhook "0.a.test" denied the request: no`, refusal.text("message"))
		admin.patch("/api/v1/namespaces/default", `{"metadata":{"labels":{"exempt":"yes"}}}`)
		other.create(widgetsPath, aWidget(fmt.Sprint("exempt", i), ""))
		admin.patch("/api/v1/namespaces/default", `{"metadata":{"labels":null}}`)
		other.expect(403, "POST", widgetsPath, aWidget("w", ""))
		admin.delete(admissionPath + "validatingwebhookconfigurations/a")
		other.create(widgetsPath, aWidget(fmt.Sprint("free", i), ""))
	}
}

func TestMutationIsOrderedReinvokedPrunedAndValidated(t *testing.T) {
	_, admin := startWithWidgets(t)
	admin.define("Widget", "", `{type: object, properties: {spec: {type: object, properties: {size: {type: integer, maximum: 5},
	  inner: {type: object, properties: {mode: {type: string, default: auto}}}}}}}`)
	hooks := startHookServer(t)
	admin.configureHooks("Mutating", "b",
		hooks.answer("add", hookPatches(`{"op":"add","path":"/spec/inner","value":{"unknown":1}},{"op":"add","path":"/metadata/labels","value":{"late":"yes"}}`)),
		hooks.answer("same", hookPatches(`{"op":"test","path":"/kind","value":"Widget"}`))+", reinvocationPolicy: IfNeeded")
	admin.configureHooks("Mutating", "a",
		hooks.answer("again", hookAllows)+", reinvocationPolicy: IfNeeded",
		hooks.answer("once", hookAllows),
		hooks.answer("unselected", hookAllows)+", reinvocationPolicy: IfNeeded, objectSelector: {matchLabels: {late: 'yes'}}")
	assert.Equal(t, "auto", admin.create(widgetsPath, aWidget("w", "")).text("spec.inner.mode"))
	assert.Equal(t, []string{"again <nil>", "once <nil>", "add <nil>", "same map[mode:auto]", "again map[mode:auto]"}, hooks.took("path", "object.spec.inner"))

	for name, test := range map[string]struct {
		code           int
		patch, message string
	}{
		"invalid": {422, `{"op":"add","path":"/spec/size","value":6}`, "spec.size"},
		"missing": {500, `{"op":"remove","path":"/spec/nothing"}`, `"0.b.test" returned a patch that cannot be applied`},
		"version": {500, `{"op":"add","path":"/apiVersion","value":"example.com/v2"}`, "changes apiVersion or kind"},
		"moved":   {400, `{"op":"add","path":"/metadata/namespace","value":"other"}`, "namespace"},
	} {
		admin.configureHooks("Mutating", "b", hooks.answer(name, hookPatches(test.patch))+", failurePolicy: Ignore")
		assert.Contains(t, admin.tryWidget(test.code, "x", "").text("message"), test.message)
	}

	admin.configureHooks("Mutating", "b", hooks.answer("damage", hookPatches(`{"op":"add","path":"/metadata/managedFields/0/operation","value":"x"}`)))
	mended := admin.tryWidget(201, "x", "size: 1")
	assert.Equal(t, "Update", mended.text("metadata.managedFields.0.operation"))
	assert.Contains(t, mended.header.Get("Warning"), "managedFields was in an invalid state after admission")
	assert.Contains(t, admin.expect(500, "DELETE", widgetsPath+"/w", "").text("message"), "attempted to modify the object")
}

func TestReviewsDescribeEveryOperation(t *testing.T) {
	_, admin := startWithWidgets(t)
	admin.define("Widget", "subresources: {status: {}, scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas}}",
		"{type: object, x-kubernetes-preserve-unknown-fields: true}")
	hooks := startHookServer(t)
	admin.configureHooks("Validating", "a", hooks.answer("see", hookAllows)+", admissionReviewVersions: [v9, v1beta1, v1]"+hookRules("example.com", "*", `"*/*"`, `"*"`))
	admin.configureHooks("Mutating", "a", hooks.answer("cap", hookPatches(`{"op":"add","path":"/spec/replicas","value":3}`))+hookRules("example.com", "v1", "widgets/scale", "UPDATE"))

	admin.tryWidget(201, "w", "replicas: 1")
	assert.Equal(t, []string{"admission.k8s.io/v1beta1 true default w admin"}, hooks.took("review", "dryRun", "namespace", "name", "userInfo.username"))
	admin.create(widgetsPath, aWidget("w", "replicas: 1"))
	admin.patch(widgetsPath+"/w/status", `{"status":{"replicas":1}}`)
	admin.patch(widgetsPath+"/w/scale", `{"spec":{"replicas":9}}`)
	admin.expect(200, "PUT", widgetsPath+"/w/finalizers", `{remove: [example.com/hold]}`)
	admin.delete(widgetsPath)
	assert.Equal(t, []string{
		"see CREATE <nil> Widget CreateOptions <nil> 1",
		"see UPDATE status Widget UpdateOptions 1 1",
		"cap UPDATE scale Scale UpdateOptions 1 9",
		"see UPDATE scale Scale UpdateOptions 1 3",
		"see UPDATE <nil> Widget UpdateOptions 3 3",
		"see DELETE <nil> Widget DeleteOptions 3 <nil>",
	}, hooks.took("path", "operation", "subResource", "kind.kind", "options.kind", "oldObject.spec.replicas", "object.spec.replicas"))
}

func TestWebhookSelection(t *testing.T) {
	_, admin := startWithWidgets(t)
	hooks := startHookServer(t)
	admin.create("/api/v1/namespaces", "{metadata: {name: default--web, labels: {tier: web}}}")
	admin.configureHooks("Mutating", "a",
		hooks.answer("named", hookAllows)+", namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: default}}",
		hooks.answer("tier", hookAllows)+", namespaceSelector: {matchLabels: {tier: web}}",
		hooks.answer("labelled", hookAllows)+", objectSelector: {matchLabels: {a: b}}",
		hooks.answer("big", hookAllows)+", failurePolicy: Ignore, matchConditions: [{name: big, expression: 'object.spec.size > 1'}]",
		hooks.answer("cluster", hookAllows)+`, rules: [{apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: ["*"], scope: Cluster}]`,
		hooks.answer("version", hookAllows)+hookRules("example.com", "v2", "widgets", `"*"`))

	admin.create(widgetsPath, aWidget("w, labels: {a: b}", "size: 2"))
	assert.Equal(t, []string{"named", "labelled", "big"}, hooks.took("path"))
	admin.patch(widgetsPath+"/w", `{"metadata":{"labels":null},"spec":{"size":1}}`)
	assert.Equal(t, []string{"named", "labelled"}, hooks.took("path"), "the old labels count too")
	admin.patch(widgetsPath+"/w/status", `{"status":{"a":1}}`)
	admin.create("/apis/example.com/v1/namespaces/default--web/widgets", aWidget("w", ""))
	assert.Equal(t, []string{"tier"}, hooks.took("path"))
	admin.define("Gadget", "", "{type: object}")
	assert.Equal(t, []string{"cluster CustomResourceDefinition"}, hooks.took("path", "kind.kind"))

	admin.configureHooks("Mutating", "a", hooks.clientConfig("big")+", matchConditions: [{name: big, expression: 'object.spec.size > 1'}]")
	assert.Contains(t, admin.tryWidget(403, "x", "").text("message"), "no such key: size")
}

func TestValidatingWebhooksRunTogether(t *testing.T) {
	_, admin := startWithWidgets(t)
	hooks := startHookServer(t)
	second := make(chan struct{})
	admin.configureHooks("Validating", "a",
		hooks.answer("first", func(document) document {
			select {
			case <-second:
			case <-t.Context().Done():
			}
			return document{"allowed": false, "warnings": []string{"one"}}
		}),
		hooks.answer("second", func(document) document {
			close(second)
			return document{"allowed": false, "warnings": []string{"two\nlines"}}
		}))
	refusal := admin.tryWidget(400, "w", "")
	assert.Equal(t, `admission webhook "0.a.test" denied the request without explanation`, refusal.text("message"))
	assert.Equal(t, []string{`299 - "one"`, "299 - \"two\ufffdlines\""}, refusal.header.Values("Warning"))
}

func TestBrokenWebhooksFollowTheirFailurePolicy(t *testing.T) {
	_, admin := startWithWidgets(t)
	hooks := startHookServer(t)
	allow := hooks.answer("allow", hookAllows)
	hooks.mux.Handle("/moved", http.RedirectHandler("/allow", http.StatusTemporaryRedirect))
	hooks.mux.HandleFunc("/slow", func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	})
	hooks.mux.HandleFunc("/endless", func(w http.ResponseWriter, _ *http.Request) {
		for spaces, err := strings.Repeat(" ", 1<<20), error(nil); err == nil; {
			_, err = io.WriteString(w, spaces)
		}
	})
	for cause, hook := range map[string]string{
		"redirects are not followed":             hooks.clientConfig("moved"),
		"could not find the requested resource":  hooks.clientConfig("missing"),
		"context deadline exceeded":              hooks.clientConfig("slow") + ", timeoutSeconds: 1",
		"the response is larger than":            hooks.clientConfig("endless"),
		"expected response.uid":                  hooks.answer("uid", func(document) document { return document{"allowed": true, "uid": "x"} }),
		"may not return response.patch":          hooks.answer("patch", hookPatches("")),
		"signed by unknown authority":            strings.Replace(allow, hooks.caBundle, startHookServer(t).caBundle, 1),
		"unable to load root certificates":       strings.Replace(allow, hooks.caBundle, "YQ==", 1),
		"--webhook-service tools/hooks:443=HOST": "clientConfig: {service: {namespace: tools, name: hooks}}",
	} {
		admin.configureHooks("Validating", "a", hook)
		message := admin.tryWidget(500, "w", "").text("message")
		assert.Contains(t, message, `Internal error occurred: failed calling webhook "0.a.test": `)
		assert.Contains(t, message, cause)
		admin.configureHooks("Validating", "a", hook+", failurePolicy: Ignore")
		admin.tryWidget(201, "w", "")
	}
	assert.NotContains(t, hooks.took("path"), "allow")
}

func TestABrokenWebhookOnEverythingCanBeRemoved(t *testing.T) {
	server, admin := startWithWidgets(t)
	everything := startHookServer(t).clientConfig("missing") + hookRules("*", "*", `"*/*"`, `"*"`)
	admin.configureHooks("Mutating", "a", everything)
	admin.configureHooks("Validating", "a", everything)
	restarted := rawClient(t, server.Replica(t).Config)
	restarted.tryWidget(500, "w", "")
	restarted.delete(admissionPath + "mutatingwebhookconfigurations/a")
	restarted.delete(admissionPath + "validatingwebhookconfigurations/a")
	restarted.tryWidget(201, "w", "")
}

func TestServicesResolveThroughTheAddressMap(t *testing.T) {
	hooks := startHookServer(t)
	_, admin := startWithWidgets(t, risetest.WithConfig(func(config *apiserver.Config) {
		address := hooks.Listener.Addr().String()
		config.Webhooks.Services = []string{"tools/hooks:8443=" + address, "tools/other=" + address}
	}))
	hooks.answer("check", hookAllows)
	use := func(service string) {
		admin.configureHooks("Validating", "a", fmt.Sprintf("clientConfig: {caBundle: %s, service: {namespace: tools, path: /check, %s}}", hooks.caBundle, service))
	}
	use("name: hooks, port: 8443")
	admin.tryWidget(201, "w", "")
	assert.Equal(t, []string{"hooks.tools.svc"}, hooks.took("serverName"))
	use("name: hooks")
	assert.Contains(t, admin.tryWidget(500, "w", "").text("message"), "service tools/hooks has no address")
	use("name: other")
	assert.Contains(t, admin.tryWidget(500, "w", "").text("message"), "not other.tools.svc")
}

func TestScopesAndNamespacesPassEachOthersWebhooks(t *testing.T) {
	_, admin := startWithWidgets(t)
	hooks := startHookServer(t)
	const projects = "/apis/rise.dev/v1alpha1/namespaces/default/projects"
	onNamespaces := ", matchPolicy: Exact" + hookRules("", "v1", "namespaces", `"*"`)
	onProjects := ", matchPolicy: Exact" + hookRules("rise.dev", "v1alpha1", "projects", `"*"`)
	admin.configureHooks("Mutating", "a",
		hooks.answer("label", hookPatches(`{"op":"add","path":"/metadata/annotations","value":{"seen":"yes"}}`))+hookRules("", "v1", "namespaces", "CREATE"),
		hooks.answer("name", hookPatches(`{"op":"add","path":"/spec","value":{"displayName":"Set"}}`))+hookRules("rise.dev", "*", "projects", "CREATE"))

	for _, create := range [][2]string{
		{"/api/v1/namespaces", "{metadata: {name: default--a}}"},
		{"/api/v1/namespaces", "{metadata: {generateName: default--b}}"},
		{"/api/v1/namespaces", "{metadata: {generateName: default--}}"},
		{projects, "{apiVersion: rise.dev/v1alpha1, kind: Project, metadata: {name: c}}"},
		{projects, "{apiVersion: rise.dev/v1alpha1, kind: Project, metadata: {generateName: d}}"},
	} {
		name := strings.TrimPrefix(admin.create(create[0], create[1]).text("metadata.name"), "default--")
		stored := admin.get(projects + "/" + name)
		assert.Equal(t, []any{"yes", "Set", 1.0, nil},
			[]any{stored.at("metadata.annotations.seen"), stored.at("spec.displayName"), stored.at("metadata.generation"), stored.at("metadata.labels")}, name)
	}
	assert.Equal(t, slices.Repeat([]string{"label Namespace", "name Project"}, 5), hooks.took("path", "object.kind"))

	deny := hooks.answer("deny", hookDenies)
	admin.configureHooks("Validating", "a", deny+onNamespaces+", namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: default--a}}")
	admin.expect(403, "PATCH", projects+"/a", `{"metadata":{"labels":{"x":"y"}}}`)
	admin.expect(403, "DELETE", projects+"/a", "")
	admin.patch(projects+"/c", `{"metadata":{"labels":{"x":"y"}}}`)
	assert.Equal(t, []string{"namespaces default--a y", "namespaces default--a <nil>"}, hooks.took("resource.resource", "name", "object.metadata.labels.x"))

	admin.configureHooks("Validating", "a", deny+onProjects)
	admin.expect(403, "PATCH", "/api/v1/namespaces/default--a", `{"metadata":{"labels":{"x":"y"}}}`)
	admin.expect(403, "DELETE", "/api/v1/namespaces/default--a", "")
	admin.create("/api/v1/namespaces", "{metadata: {name: organization}}")
	assert.Equal(t, []string{"default a Set Set", "default a Set <nil>", "organization organization <nil> <nil>"}, //nolint:dupword // two fields with one value
		hooks.took("namespace", "name", "oldObject.spec.displayName", "object.spec.displayName"))

	admin.configureHooks("Validating", "a", deny+hookRules("*", "*", `"*"`, `"*"`)+`, matchConditions: [{name: a, expression: 'request.kind.kind == "Namespace"'}]`)
	admin.expect(403, "DELETE", projects+"/a", "")
}

func TestEventsPassTheOtherGroupsWebhooks(t *testing.T) {
	_, admin := startWithWidgets(t)
	hooks := startHookServer(t)
	admin.configureHooks("Mutating", "a",
		hooks.answer("newer", hookPatches(`{"op":"replace","path":"/note","value":"changed"}`))+hookRules("events.k8s.io", "v1", "events", "CREATE"),
		hooks.answer("exact", hookDenies)+", matchPolicy: Exact"+hookRules("events.k8s.io", "v1", "events", "CREATE"))
	admin.configureHooks("Validating", "a", hooks.answer("older", hookAllows)+hookRules("", "v1", "events", "DELETE"))
	made := admin.create("/api/v1/namespaces/default/events", "{metadata: {name: e}, involvedObject: {namespace: default}, message: hello}")
	assert.Equal(t, "changed", made.text("message"))
	admin.delete("/apis/events.k8s.io/v1/namespaces/default/events/e")
	assert.Equal(t, []string{"events.k8s.io  hello <nil>", " events.k8s.io <nil> changed"},
		hooks.took("kind.group", "requestKind.group", "object.note", "oldObject.message"))
}
