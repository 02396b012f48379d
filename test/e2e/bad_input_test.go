package e2e_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"google.golang.org/protobuf/encoding/protowire"
	"k8s.io/client-go/rest"
)

func TestBadInputGetsAStatusThatNamesTheCauseAndStoresNothing(t *testing.T) {
	_, admin := startWithWidgets(t)
	admin.create(widgetsPath, aWidget("kept", "text: "+strings.Repeat("x", 1<<20)))
	before := admin.get(widgetsPath).version()

	const jsonType, jsonPatch = "application/json", "application/json-patch+json"
	withSpec := func(spec string) string {
		return `{"apiVersion":"example.com/v1","kind":"Widget","metadata":{"name":"w"},"spec":` + spec + "}"
	}
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	var copies []string
	for i := range 4 {
		copies = append(copies, fmt.Sprintf(`{"op":"copy","from":"/spec/text","path":"/spec/copy%d"}`, i))
	}
	for _, bad := range []struct {
		method, path, mediaType, body string
		code                          int
		cause                         string
	}{
		{"POST", "", jsonType, `{"apiVersion":`, 400, "unexpected end of JSON input"},
		{"POST", "", jsonType, `{"a" 1}`, 400, "invalid character"},
		{"POST", "", jsonType, `[]`, 400, "expected a JSON object"},
		{"POST", "", jsonType, `{}`, 400, "'Kind' is missing"},
		{"POST", "", jsonType, withSpec("1e999"), 400, "out of range"},
		{"POST", "", "application/yaml", "a: [", 400, "line 1"},
		{"POST", "", "application/yaml", aWidget("a", "") + "\n---\n" + aWidget("b", ""), 400, "more than one YAML document"},
		{"POST", "", "text/plain", withSpec("{}"), 415, "application/json, application/yaml"},
		{"POST", "", "application/vnd.kubernetes.protobuf", "k8s\x00", 415, "application/json, application/yaml"},
		{"POST", "", jsonType, withSpec(`"` + strings.Repeat("x", 3<<20) + `"`), 413, "limit is 3145728"},
		{"POST", "", jsonType, withSpec(nested(1001)), 400, "max depth"},
		{"POST", "", jsonType, withSpec(nested(100_000)), 400, "max depth"},
		{"POST", "", "application/yaml", aWidget("w", "deep: "+nested(100_000)), 400, "max depth"},
		{"POST", "", "application/yaml", aWidget(`"a\0b"`, ""), 422, "metadata.name"},
		{"POST", "", "application/yaml", aWidget("w, labels: {a: 1}", ""), 400, "labels"},
		{"PATCH", "/kept", jsonPatch, "[" + strings.Join(copies, ",") + "]", 422, "copy"},
		{"PATCH", "/kept", jsonPatch, `[{"op":"add","path":"/spec/deep","value":` + nested(5000) + `}]`, 400, "max depth"},
		{"PATCH", "/kept", mergeType, `{"spec":{"more":"` + strings.Repeat("x", 5<<19) + `"}}`, 413, "limit is 3145728"},
		{"PATCH", "/kept", mergeType, `{"metadata":{"labels":[]}}`, 422, "labels"},
		{"PATCH", "/kept", mergeType, `{"kind":"Other"}`, 422, "must be Widget"},
		{"PATCH", "/kept?fieldManager=m", applyType, `spec: {`, 400, "error decoding YAML"},
		{"DELETE", "/kept", jsonType, `{"preconditions":`, 400, "DeleteOptions"},
		{"GET", "?labelSelector=a+b", "", "", 400, "unable to parse requirement"},
		{"GET", "?fieldSelector=spec.a=b", "", "", 400, "field label not supported: spec.a"},
		{"GET", "?labelSelector=%zz", "", "", 400, "invalid URL escape"},
		{"GET", "?limit=many", "", "", 400, "many"},
		{"GET", "?continue=e30", "", "", 400, "invalid continue token"},
		{"GET", "?resourceVersion=-1", "", "", 400, "invalid resource version"},
		{"GET", "?resourceVersion=999999999", "", "", 504, "Too large resource version"},
		{"GET", "/a%00b", "", "", 404, "not found"},
		{"GET", "/kept/status/more", "", "", 404, "could not find"},
		{"PUT", "", jsonType, withSpec("{}"), 405, "update is not supported"},
	} {
		got := admin.with("Content-Type", bad.mediaType).do(bad.method, widgetsPath+bad.path, bad.body)
		what := fmt.Sprintf("%s %s %.60s: %.300s", bad.method, bad.path, bad.body, got.body)
		assert.Equal(t, bad.code, got.code, what)
		assert.Equal(t, "Status", got.text("kind"), what)
		assert.Contains(t, got.text("message"), bad.cause, what)
	}
	assert.Equal(t, before, admin.get(widgetsPath).version())
}

func TestEveryRouteButHealthNeedsAToken(t *testing.T) {
	server, _ := startWithWidgets(t)
	anonymous := rawClient(t, rest.AnonymousClientConfig(server.Config))
	for _, client := range []raw{anonymous, anonymous.with("Authorization", "Bearer "+server.Config.BearerToken+"x")} {
		for _, path := range []string{"/", "/version", "/api", "/apis/example.com/v1", "/openapi/v3", widgetsPath, "/apis/none/v1/things", "/none"} {
			assert.Equal(t, "Unauthorized", client.expect(401, "GET", path, "").text("reason"))
		}
		client.expect(401, "POST", widgetsPath, aWidget("a", ""))
		client.get("/readyz")
	}
}

func TestBodiesAsEditorsSaveThemReadLikeCleanOnes(t *testing.T) {
	_, admin := startWithWidgets(t)
	const clean = "apiVersion: example.com/v1\nkind: Widget\nmetadata:\n  name: a\nspec:\n  text: |\n    one\n    two\n"
	for mediaType, body := range map[string]string{
		"application/yaml":                "\ufeff" + strings.ReplaceAll("---\n---\n"+clean+"---\n", "\n", "\r\n"),
		"application/json; charset=UTF-8": "\ufeff" + asJSON(t, clean) + "\r\n",
	} {
		assert.Equal(t, "one\ntwo\n", admin.with("Content-Type", mediaType).create(widgetsPath+"?dryRun=All", body).text("spec.text"))
	}
}

func TestDryRunInTheQueryHoldsWhenADeleteHasABody(t *testing.T) {
	_, admin := startWithWidgets(t)
	admin.create(widgetsPath, aWidget("a", ""))
	admin.expect(200, "DELETE", widgetsPath+"/a?dryRun=All", "{propagationPolicy: Background}")
	admin.get(widgetsPath + "/a")
}

func TestEndlesslyNestedProtobufIsRefused(t *testing.T) {
	_, admin := startWithWidgets(t)
	// From the inside out: schemas under "not", then openAPIV3Schema, schema, versions, spec and the envelope.
	fields := slices.Concat(slices.Repeat([]protowire.Number{28}, 500_000), []protowire.Number{1, 4, 7, 2, 2})
	var reversed []byte
	for _, number := range fields {
		header := protowire.AppendVarint(protowire.AppendTag(nil, number, protowire.BytesType), uint64(len(reversed)))
		slices.Reverse(header)
		reversed = append(reversed, header...)
	}
	slices.Reverse(reversed)
	refusal := admin.with("Content-Type", "application/vnd.kubernetes.protobuf").expect(400, "POST", crdsPath, "k8s\x00"+string(reversed))
	assert.Contains(t, refusal.text("message"), "max depth")
}

func TestMetadataListsAreRefusedPastTheirLimit(t *testing.T) {
	_, admin := startWithWidgets(t)
	for name, form := range map[string][2]string{
		"labels":          {"{%s}", `"k%d":"v"`},
		"finalizers":      {"[%s]", `"example.com/f%d"`},
		"ownerReferences": {"[%s]", `{"apiVersion":"other.io/v1","kind":"Other","name":"o","uid":"u%d"}`},
	} {
		holding := func(count int) string {
			entries := make([]string, count)
			for i := range entries {
				entries[i] = fmt.Sprintf(form[1], i)
			}
			return fmt.Sprintf(`"%s": `+form[0], name, strings.Join(entries, ","))
		}
		own := strings.ToLower(name)
		refusal := admin.expect(422, "POST", widgetsPath, aWidget(own+", "+holding(1001), ""))
		assert.Contains(t, refusal.text("message"), "metadata."+name+": Too many: 1001: must have at most 1000 items")
		admin.create(widgetsPath, aWidget(own+", "+holding(1000), ""))
		admin.expect(422, "PATCH", widgetsPath+"/"+own, `{"metadata":{`+holding(1001)+`}}`)
	}
	admin.expect(422, "PUT", widgetsPath+"/finalizers/finalizers", "add: [example.com/more]")
}
