package e2e_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"net/http"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	openapiproto "k8s.io/kube-openapi/pkg/util/proto"
)

const (
	aggregatedDiscovery = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
	widgetsDocument     = "/openapi/v3/apis/example.com/v1"
)

func TestDiscoveryIsTheSameAggregatedAndByGroup(t *testing.T) {
	server, admin := startWithWidgets(t)
	var versions []string
	for name, fields := range map[string]string{"v1alpha1": "", "v2beta1": "", "other": "", "v10": "storage: true", "v2": "", "v11": "served: false"} {
		if !strings.HasPrefix(fields, "served") {
			fields = "served: true, " + fields
		}
		versions = append(versions, "{name: "+name+", schema: {openAPIV3Schema: {type: object}}, "+fields+"}")
	}
	admin.create(crdsPath, `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: bolts.a.example.com}, spec: {
		group: a.example.com, scope: Cluster, names: {kind: Bolt, plural: bolts, shortNames: [bo], categories: [parts]},
		versions: [`+strings.Join(versions, ",")+`]}}`)

	discover := func(legacy bool) ([]*metav1.APIGroup, map[string]metav1.APIResource) {
		client := discovery.NewDiscoveryClientForConfigOrDie(server.Config)
		client.UseLegacyDiscovery = legacy
		groups, lists, err := client.ServerGroupsAndResources()
		require.NoError(t, err)
		resources := map[string]metav1.APIResource{}
		for _, list := range lists {
			for _, resource := range list.APIResources {
				// The two forms do not both carry these.
				resource.Group, resource.Version, resource.StorageVersionHash = "", "", ""
				if strings.Contains(resource.Name, "/") {
					resource.SingularName = ""
				}
				resources[list.GroupVersion+"/"+resource.Name] = resource
			}
		}
		return groups, resources
	}
	groups, resources := discover(false)
	legacyGroups, legacyResources := discover(true)
	assert.Equal(t, groups, legacyGroups)
	assert.Equal(t, resources, legacyResources)
	assert.Equal(t, []string{"bo"}, resources["a.example.com/v2/bolts"].ShortNames)
	assert.Equal(t, metav1.Verbs{"get", "patch", "update"}, resources["example.com/v1/widgets/status"].Verbs)

	bolts := groups[len(groups)-2]
	assert.Equal(t, []string{"", "a.example.com", "example.com"}, []string{groups[0].Name, bolts.Name, groups[len(groups)-1].Name})
	var order []string
	for _, version := range bolts.Versions {
		order = append(order, version.Version)
	}
	assert.Equal(t, []string{"v10", "v2", "v2beta1", "v1alpha1", "other"}, order)
	assert.Equal(t, "v10", bolts.PreferredVersion.Version)
}

func TestDocumentsRefuseWhatTheyCannotAnswer(t *testing.T) {
	_, admin := startWithWidgets(t)
	for _, path := range []string{"/apis/example.org", "/apis/example.com/v2", "/openapi/v3/apis/example.com/v2", "/openapi/v3/apis", "/openapi/v4"} {
		assert.Equal(t, "NotFound", admin.expect(http.StatusNotFound, "GET", path, "").text("reason"))
	}
	for _, path := range []string{"/api", "/apis/", "/apis/example.com/v1/", "/openapi/v2", widgetsDocument} {
		admin.get(path)
		admin.with("Accept", "text/html").expect(http.StatusNotAcceptable, "GET", path, "")
		admin.expect(http.StatusMethodNotAllowed, "POST", path, "{}")
	}
}

func TestDocumentsAreCachedUntilAKindChanges(t *testing.T) {
	server, admin := startWithWidgets(t)
	other := rawClient(t, server.Replica(t).Config)
	other.client = &http.Client{Transport: other.client.Transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	link := func(name string) string {
		paths, _ := admin.get("/openapi/v3").at("paths").(map[string]any)
		entry, _ := paths[name].(map[string]any)
		return document(entry).text("serverRelativeURL")
	}
	widgets, core := link("apis/example.com/v1"), link("api/v1")
	assert.Equal(t, "public, immutable", other.get(widgets).header.Get("Cache-Control"))

	holding := map[string]raw{}
	for path, accept := range map[string]string{"/apis": aggregatedDiscovery, "/openapi/v2": "*/*", "/openapi/v3": "*/*", widgetsDocument: "*/*"} {
		holding[path] = other.with("Accept", accept).with("If-None-Match", admin.with("Accept", accept).get(path).header.Get("Etag"))
		holding[path].expect(http.StatusNotModified, "GET", path, "")
	}
	admin.define("Widget", "", "{type: object, description: Reworded.}")
	for path, client := range holding {
		client.get(path)
	}
	assert.Equal(t, core, link("api/v1"))
	moved := other.expect(http.StatusMovedPermanently, "GET", widgets, "").header.Get("Location")
	assert.Equal(t, link("apis/example.com/v1"), moved)
	assert.Contains(t, other.get(moved).body, "Reworded.")

	admin.delete(crdsPath + "/widgets.example.com")
	other.await(http.StatusNotFound, widgetsDocument)
}

func TestKubectlReadsTheSchemasOfBuiltInKinds(t *testing.T) {
	server, admin := startWithWidgets(t)
	kubectl := func(stdin string, args ...string) string {
		output, err := server.Kubectl(t, stdin, args...)
		require.NoError(t, err)
		return output
	}
	assert.Contains(t, kubectl("", "explain", "namespace.status.conditions"), "type\t<string> -required-")
	assert.Contains(t, kubectl("", "explain", "secret", "--output=plaintext-openapiv2"), "stringData\t<map[string]string>")

	// A list merges by its key, so what another writer added outlives an apply.
	const account, path = "apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: a}\n", "/api/v1/namespaces/default/serviceaccounts/a"
	kubectl(account+"secrets: [{name: one}]", "apply", "-f-")
	admin.patch(path, `{"secrets":[{"name":"one"},{"name":"theirs"}]}`)
	assert.Equal(t, "serviceaccount/a configured\n", kubectl(account+"secrets: [{name: two}]", "apply", "-f-"))
	assert.ElementsMatch(t, []any{map[string]any{"name": "two"}, map[string]any{"name": "theirs"}}, admin.get(path).at("secrets"))

	// kubectl checks the items of a List itself, against v2.
	_, err := server.Kubectl(t, "apiVersion: v1\nkind: List\nitems: [{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, date: {}}]", "create", "-f-")
	require.ErrorContains(t, err, `unknown field "date" in io.k8s.api.core.v1.ConfigMap`)
}

// Reflection cannot see the markers in k8s.io/api, so the server lists those that matter. A wrongly
// required field would make kubectl refuse a valid object.
func TestRequiredFieldsFollowKubernetesMarkers(t *testing.T) {
	server, _ := startWithWidgets(t)
	published, err := discovery.NewDiscoveryClientForConfigOrDie(server.Config).OpenAPISchema()
	require.NoError(t, err)
	models, err := openapiproto.NewOpenAPIData(published)
	require.NoError(t, err)
	root, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "k8s.io/api").Output()
	require.NoError(t, err)

	packages := map[string]map[string][]string{}
	for _, name := range models.ListModels() {
		rest, fromAPI := strings.CutPrefix(name, "io.k8s.api.")
		model, isStruct := models.LookupModel(name).(*openapiproto.Kind)
		if !fromAPI || !isStruct {
			continue
		}
		parts := strings.Split(rest, ".")
		file := filepath.Join(strings.TrimSpace(string(root)), parts[0], parts[1], "types.go")
		if packages[file] == nil {
			packages[file] = requiredFields(t, file)
		}
		if !strings.HasSuffix(name, "List") {
			assert.ElementsMatch(t, packages[file][parts[2]], model.RequiredFields, "%s: see markedOtherwise in package openapi", name)
		}
	}
	assert.NotEmpty(t, packages)
}

// requiredFields reads the required fields of each struct in a file of API types.
func requiredFields(t *testing.T, path string) map[string][]string {
	t.Helper()
	file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments|parser.SkipObjectResolution)
	require.NoError(t, err)
	required, typeName := map[string][]string{}, ""
	for node := range ast.Preorder(file) {
		if declared, ok := node.(*ast.TypeSpec); ok {
			typeName = declared.Name.Name
		}
		if field, ok := node.(*ast.Field); ok && field.Tag != nil {
			name, options, _ := strings.Cut(reflect.StructTag(strings.Trim(field.Tag.Value, "`")).Get("json"), ",")
			lines := strings.Split(field.Doc.Text(), "\n")
			if name != "" && (slices.Contains(lines, "+required") || !slices.Contains(lines, "+optional") && !strings.Contains(options, "omitempty")) {
				required[typeName] = append(required[typeName], name)
			}
		}
	}
	return required
}
