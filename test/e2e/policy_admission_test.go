package e2e_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rise.dev/rise/modules/apiserver"
	"rise.dev/rise/risetest"
)

// enforceAdmissionPolicy makes the policy p, on Widgets unless it says otherwise, and its binding b.
func (r raw) enforceAdmissionPolicy(policy, binding string) {
	r.t.Helper()
	if !strings.Contains(policy, "matchConstraints:") {
		policy += ", matchConstraints: {resourceRules: [" + widgetRule + "]}"
	}
	r.configureAdmission("ValidatingAdmissionPolicy", "p", "spec: {"+policy+"}")
	r.configureAdmission("ValidatingAdmissionPolicyBinding", "b", "spec: {policyName: p, "+binding+"}")
}

const (
	bindingDenies = "validationActions: [Deny]"
	deniedByP     = `widgets.example.com "w" is forbidden: ValidatingAdmissionPolicy 'p' with binding 'b' denied request: `
)

func TestAdmissionPolicyDecides(t *testing.T) {
	_, admin := startWithWidgets(t)
	const policy = `variables: [{name: size, expression: object.spec.size}],
	  matchConditions: [{name: written, expression: 'request.operation != "DELETE"'}],
	  validations: [
	    {expression: variables.size < 5},
	    {expression: variables.size != 1, reason: Forbidden,
	     messageExpression: '"not in " + namespaceObject.metadata.labels["kubernetes.io/metadata.name"] + string(has(namespaceObject.metadata.creationTimestamp))'},
	    {expression: oldObject == null || oldObject.spec.size <= variables.size, message: it only grows}]`
	admin.enforceAdmissionPolicy(policy, bindingDenies)
	assert.Equal(t, deniedByP+"failed expression: variables.size < 5", admin.tryWidget(422, "w", "size: 5").text("message"))
	assert.Equal(t, deniedByP+"not in defaulttrue", admin.tryWidget(403, "w", "size: 1").text("message"))
	assert.Contains(t, admin.tryWidget(422, "w", "").text("message"), "no such key: size")
	admin.create(widgetsPath, aWidget("w", "size: 3"))
	assert.Equal(t, deniedByP+"it only grows", admin.expect(422, "PATCH", widgetsPath+"/w", `{"spec":{"size":2}}`).text("message"))
	admin.delete(widgetsPath + "/w")

	admin.enforceAdmissionPolicy(policy+", failurePolicy: Ignore", "validationActions: [Warn, Audit]")
	assert.Empty(t, admin.tryWidget(201, "w", "").header.Values("Warning"))
	assert.Equal(t, []string{`299 - "Validation failed for ValidatingAdmissionPolicy 'p' with binding 'b': failed expression: variables.size < 5"`},
		admin.tryWidget(201, "w", "size: 5").header.Values("Warning"))

	admin.enforceAdmissionPolicy(policy, bindingDenies+`, matchResources: {objectSelector: {matchLabels: {a: b}},
	  excludeResourceRules: [{apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: ["*"], resourceNames: [spared]}]}`)
	admin.tryWidget(201, "w", "size: 5")
	admin.tryWidget(201, "spared, labels: {a: b}", "size: 5")
	admin.tryWidget(422, "w, labels: {a: b}", "size: 5")
	admin.delete(admissionPath + "validatingadmissionpolicybindings/b")
	admin.tryWidget(201, "w, labels: {a: b}", "size: 5")
}

func TestAdmissionAnnotatesTheAuditLog(t *testing.T) {
	log, err := os.Create(filepath.Join(t.TempDir(), "audit"))
	require.NoError(t, err)
	t.Cleanup(func() { log.Close() })
	_, admin := startWithWidgets(t, risetest.WithConfig(func(config *apiserver.Config) { config.Audit = log }))
	admin.configureHooks("Validating", "a", startHookServer(t).answer("note", func(document) document {
		return document{"allowed": true, "auditAnnotations": document{"seen": "yes"}}
	}))
	admin.enforceAdmissionPolicy(`validations: [{expression: 'false', message: one}, {expression: 'false', message: two}],
	  auditAnnotations: [{key: size, valueExpression: string(object.spec.size)}]`, "validationActions: [Audit]")
	admin.create(widgetsPath, aWidget("w", "size: 3"))

	written, err := os.ReadFile(log.Name())
	require.NoError(t, err)
	for _, annotation := range []string{
		`"0.a.test/seen":"yes"`, `"p/size":"3"`,
		`validation_failure":"ValidatingAdmissionPolicy 'p' with binding 'b': one, ValidatingAdmissionPolicy 'p' with binding 'b': two"`,
	} {
		assert.Contains(t, string(written), annotation)
	}
}

func TestAdmissionPolicyParams(t *testing.T) {
	server, admin := startWithWidgets(t)
	other := rawClient(t, server.Replica(t).Config)
	const (
		configMaps = "/api/v1/namespaces/default/configmaps"
		policy     = "paramKind: {apiVersion: v1, kind: ConfigMap}, validations: [{expression: object.spec.size <= int(params.data.max), messageExpression: string(params.metadata.name)}]"
	)
	admin.enforceAdmissionPolicy(policy, bindingDenies+", paramRef: {name: limit, parameterNotFoundAction: Deny}")
	assert.Equal(t, deniedByP+"failed to configure binding: no params found for policy binding with `Deny` parameterNotFoundAction",
		other.tryWidget(422, "w", "size: 1").text("message"))
	admin.create(configMaps, "{metadata: {name: limit, labels: {a: b}}, data: {max: '2'}}")
	other.tryWidget(422, "w", "size: 3")
	admin.patch(configMaps+"/limit", `{"data":{"max":"3"}}`)
	other.tryWidget(201, "w", "size: 3")

	admin.create(configMaps, "{metadata: {name: tighter, labels: {a: b}}, data: {max: '2'}}")
	admin.create(configMaps, "{metadata: {name: unselected}, data: {max: '0'}}")
	admin.enforceAdmissionPolicy(policy, bindingDenies+", paramRef: {selector: {matchLabels: {a: b}}, parameterNotFoundAction: Allow}")
	assert.Equal(t, deniedByP+"tighter", other.tryWidget(422, "w", "size: 3").text("message"))
	other.tryWidget(201, "w", "size: 2")
	admin.enforceAdmissionPolicy(policy, bindingDenies+", paramRef: {name: limit, namespace: elsewhere, parameterNotFoundAction: Allow}")
	other.tryWidget(201, "w", "size: 9")

	admin.enforceAdmissionPolicy("paramKind: {apiVersion: example.com/v1, kind: Gadget}, validations: [{expression: params == null}]", bindingDenies)
	assert.Contains(t, other.tryWidget(422, "w", "").text("message"), "failed to configure policy: failed to find resource referenced by paramKind")
	admin.define("Gadget", "", "{type: object}")
	other.tryWidget(201, "w", "")
}

func TestAdmissionPolicyOnNamespacesCoversScopes(t *testing.T) {
	_, admin := startWithWidgets(t)
	admin.enforceAdmissionPolicy(`validations: [{expression: 'object.kind != "Namespace" || namespaceObject == null && "owner" in object.metadata.labels'}],
	  matchConstraints: {resourceRules: [{apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: [CREATE]}]}`, bindingDenies)
	const organizations = "/apis/rise.dev/v1alpha1/organizations"
	admin.expect(422, "POST", organizations, "{apiVersion: rise.dev/v1alpha1, kind: Organization, metadata: {name: acme}}")
	admin.create(organizations, "{apiVersion: rise.dev/v1alpha1, kind: Organization, metadata: {name: acme, labels: {owner: a}}}")
}

func TestAdmissionPolicyAsksTheAuthorizer(t *testing.T) {
	_, admin := startWithWidgets(t)
	admin.enforceAdmissionPolicy(`validations: [{expression: 'authorizer.requestResource.check("delete").allowed()'}]`, bindingDenies)
	admin.tryWidget(201, "w", "")
	admin.enforceAdmissionPolicy(`validations: [{message: not for it,
	  expression: 'authorizer.serviceAccount("default", "nobody").group("").resource("secrets").namespace("default").check("get").allowed()'}]`, bindingDenies)
	assert.Equal(t, deniedByP+"not for it", admin.tryWidget(422, "w", "").text("message"))
}

func TestAdmissionPolicyHasACostLimit(t *testing.T) {
	_, admin := startWithWidgets(t)
	admin.enforceAdmissionPolicy("validations: [{expression: 'object.spec.texts.all(a, object.spec.texts.all(b, a.contains(b)))'}]", bindingDenies)
	texts := strings.Repeat(strings.Repeat("x", 2000)+",", 20)
	assert.Contains(t, admin.tryWidget(422, "w", "texts: ["+texts+"]").text("message"), "cost limit exceeded")
}

func TestAdmissionKindsAreDefaultedValidatedAndPrinted(t *testing.T) {
	_, admin := startWithWidgets(t)
	admin.configureHooks("Mutating", "a", "clientConfig: {service: {namespace: a, name: b}}")
	assert.JSONEq(t, asJSON(t, `{name: 0.a.test, admissionReviewVersions: [v1], clientConfig: {service: {namespace: a, name: b, port: 443}},
	  failurePolicy: Fail, matchPolicy: Equivalent, namespaceSelector: {}, objectSelector: {}, reinvocationPolicy: Never, sideEffects: None, timeoutSeconds: 10,
	  rules: [{apiGroups: [example.com], apiVersions: [v1], resources: [widgets], operations: ["*"], scope: "*"}]}`),
		document(admin.get(admissionPath+"mutatingwebhookconfigurations/a").at("webhooks.0").(map[string]any)).String())

	admin.enforceAdmissionPolicy("paramKind: {apiVersion: v1, kind: ConfigMap}, validations: [{expression: 'true'}]",
		bindingDenies+", paramRef: {name: c, parameterNotFoundAction: Deny}")
	tables := admin.with("Accept", "application/json;as=Table;g=meta.k8s.io;v=v1")
	for plural, cells := range map[string][]any{
		"mutatingwebhookconfigurations": {"a", 1.0}, "validatingadmissionpolicies": {"p", 1.0, "v1/ConfigMap"}, "validatingadmissionpolicybindings": {"b", "p", "*/c"},
	} {
		assert.Equal(t, cells, tables.get(admissionPath + plural).at("rows.0.cells").([]any)[:len(cells)])
	}

	for plural, complaints := range map[string]map[string]string{
		"validatingwebhookconfigurations": {
			"webhooks: [{}]":                                          "exactly one of url or service is required",
			"webhooks: [{sideEffects: Some}]":                         `sideEffects: Unsupported value: "Some"`,
			"webhooks: [{timeoutSeconds: 31}]":                        "between 1 and 30 seconds",
			"webhooks: [{clientConfig: {url: 'http://a'}}]":           "'https' is the only allowed URL scheme",
			"webhooks: [{name: a.b.c}, {name: a.b.c}]":                "webhooks[1].name: Duplicate value",
			"webhooks: [{admissionReviewVersions: [v2]}]":             "must include at least one of v1, v1beta1",
			"webhooks: [{rules: [{resources: [a/*, a/b]}]}]":          "if 'a/*' is present, must not specify a/b",
			"webhooks: [{objectSelector: {matchLabels: {'a b': c}}}]": "objectSelector.matchLabels: Invalid value",
			"webhooks: [{matchConditions: [{expression: '1'}]}]":      "must evaluate to bool",
		},
		"validatingadmissionpolicies": {
			"spec: {}": "spec.matchConstraints: Required value",
			"spec: {validations: [{expression: params.a}]}":               "undeclared reference to 'params'",
			"spec: {validations: [{messageExpression: '1'}]}":             "must evaluate to string",
			"spec: {validations: [{reason: Conflict}]}":                   "reason: Unsupported value",
			"spec: {variables: [{name: a-b}]}":                            "valid CEL identifier",
			"spec: {variables: [{name: a, expression: variables.later}]}": "undefined field 'later'",
			"spec: {auditAnnotations: [{key: a}, {key: a}]}":              "auditAnnotations[1].key: Duplicate value",
			"spec: {paramKind: {apiVersion: a/}}":                         "version must be specified",
		},
		"validatingadmissionpolicybindings": {
			"spec: {}": "at least one validation action is required",
			"spec: {validationActions: [Deny, Warn]}":   "must not contain both Deny and Warn",
			"spec: {paramRef: {name: a, selector: {}}}": "name and selector are mutually exclusive",
			"spec: {paramRef: {name: a}}":               "parameterNotFoundAction: Required value",
		},
	} {
		for fields, complaint := range complaints {
			assert.Contains(t, admin.expect(422, "POST", admissionPath+plural, "{metadata: {name: bad}, "+fields+"}").text("message"), complaint)
		}
	}
}

func TestAdmissionPolicysAuthorizerKeepsToTheTokensCap(t *testing.T) {
	w := startTenancy(t)
	uncapped := w.controller("bot")
	w.grant("", "controller:bot", "", allow("*", widgetKind))
	capped := w.holding(nativeAt("", "controllers")+"/bot/token",
		`{"authorization_details":[{"type":"rise.dev/rbac","scope":"*","permissions":[{"verbs":["create"],"kinds":["example.com/Widget"]}]}]}`, "access_token")
	w.enforceAdmissionPolicy(`validations: [{expression: 'authorizer.requestResource.check("delete").allowed()'}]`, bindingDenies)
	uncapped.tryWidget(201, "w", "")
	capped.tryWidget(422, "w", "")
}
