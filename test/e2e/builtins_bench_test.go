package e2e_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"

	"rise.dev/rise/risetest"
)

// BenchmarkBuiltInCreate sets built-in kinds beside a custom resource with the same content. The
// creates are dry runs, which do all but wait for the disk.
func BenchmarkBuiltInCreate(b *testing.B) {
	server := risetest.Start(b)
	server.Config.DisableCompression = true
	client := builtInClient(server).RESTClient()
	post := func(b *testing.B, path, mediaType string, body []byte, dryRun ...string) {
		b.Helper()
		request := client.Post().AbsPath(path).SetHeader("Content-Type", mediaType).Body(body)
		for _, value := range dryRun {
			request.Param("dryRun", value)
		}
		answer, err := request.DoRaw(b.Context())
		require.NoError(b, err, "%.500s", answer)
	}
	run := func(name, path string, value any) {
		bodies := [][2]string{{runtime.ContentTypeJSON, benchJSON(b, value)}}
		if typed, ok := value.(runtime.Object); ok {
			var body bytes.Buffer
			require.NoError(b, protobuf.NewSerializer(nil, nil).Encode(typed, &body))
			bodies = append(bodies, [2]string{runtime.ContentTypeProtobuf, body.String()})
		}
		for i, body := range bodies {
			b.Run(name+[]string{"/json", "/protobuf"}[i], func(b *testing.B) {
				b.ReportAllocs()
				content := []byte(body[1])
				post(b, path, body[0], content, metav1.DryRunAll) // a schema is compiled on first use
				before := benchCPUTime(b)
				for b.Loop() {
					post(b, path, body[0], content, metav1.DryRunAll)
				}
				b.ReportMetric((benchCPUTime(b)-before).Seconds()*1000/float64(b.N), "cpu-ms/op")
			})
		}
	}

	text := apiextensionsv1.JSONSchemaProps{Type: "string"}
	post(b, crdsPath, runtime.ContentTypeJSON, []byte(benchJSON(b, benchDefinition("Widget", map[string]apiextensionsv1.JSONSchemaProps{
		"data": {Type: "object", AdditionalProperties: &apiextensionsv1.JSONSchemaPropsOrBool{Schema: &text}},
	}))))
	named := metav1.ObjectMeta{Name: "a", Labels: map[string]string{"app": "a"}}
	for _, size := range []struct {
		name  string
		value int
	}{{"1KB", 100}, {"1MB", 100_000}} {
		data, binary := map[string]string{}, map[string][]byte{}
		for i := range 10 {
			key := fmt.Sprint("key", i)
			data[key] = strings.Repeat("x", size.value)
			binary[key] = []byte(data[key][:size.value*3/4]) // as long, in base64
		}
		run("Widget"+size.name, widgetsPath, map[string]any{"apiVersion": "example.com/v1", "kind": "Widget", "metadata": named, "data": data})
		run("ConfigMap"+size.name, coreInDefault+"configmaps", &corev1.ConfigMap{ObjectMeta: named, Data: data})
		run("Secret"+size.name, coreInDefault+"secrets", &corev1.Secret{ObjectMeta: named, Data: binary})
	}
	run("Lease", leasesInDefault, &coordinationv1.Lease{ObjectMeta: named, Spec: coordinationv1.LeaseSpec{HolderIdentity: new("a"), RenewTime: new(metav1.NowMicro())}})
	run("Event", coreInDefault+"events", &corev1.Event{ObjectMeta: named, Reason: "Stuck", Message: "it is stuck", LastTimestamp: metav1.Now()})

	// Lists of objects, five deep, as in a definition that embeds Pod templates: about 800 KB.
	text.Description = strings.Repeat("What this field is for. ", 8)
	var properties map[string]apiextensionsv1.JSONSchemaProps
	for range 5 {
		inner := apiextensionsv1.JSONSchemaProps{Type: "object", Properties: properties}
		properties = map[string]apiextensionsv1.JSONSchemaProps{}
		for i := range 3 {
			properties[fmt.Sprint("list", i)] = apiextensionsv1.JSONSchemaProps{Type: "array", Items: &apiextensionsv1.JSONSchemaPropsOrArray{Schema: &inner}}
		}
		for i := range 28 {
			properties[fmt.Sprint("text", i)] = text
		}
	}
	run("Definition800KB", crdsPath, benchDefinition("Gadget", properties))
}

// benchCPUTime is what the server and the client have used, without PostgreSQL. Other load disturbs it less than the clock.
func benchCPUTime(b *testing.B) time.Duration {
	b.Helper()
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func benchJSON(b *testing.B, value any) string {
	b.Helper()
	encoded, err := json.Marshal(value)
	require.NoError(b, err)
	return string(encoded)
}

func benchDefinition(kind string, properties map[string]apiextensionsv1.JSONSchemaProps) *apiextensionsv1.CustomResourceDefinition {
	plural := strings.ToLower(kind) + "s"
	return &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: plural + ".example.com"},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: "example.com", Scope: apiextensionsv1.NamespaceScoped, Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: kind, Plural: plural},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{Name: "v1", Served: true, Storage: true, Schema: &apiextensionsv1.CustomResourceValidation{
				OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", Properties: properties},
			}}},
		},
	}
}
