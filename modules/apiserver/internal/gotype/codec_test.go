package gotype

import (
	"maps"
	"math/rand"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/randfill"

	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/registry"
)

func TestCodecsAgreeWithJSON(t *testing.T) {
	agreesWithJSON[corev1.ConfigMap](t)
	agreesWithJSON[corev1.Secret](t)
	agreesWithJSON[corev1.ServiceAccount](t)
	agreesWithJSON[corev1.Event](t)
	agreesWithJSON[corev1.ResourceQuota](t)
	agreesWithJSON[corev1.Namespace](t)
	agreesWithJSON[eventsv1.Event](t)
	agreesWithJSON[coordinationv1.Lease](t)
	agreesWithJSON[rbacv1.ClusterRole](t)
	agreesWithJSON[admissionv1.MutatingWebhookConfiguration](t)
	agreesWithJSON[admissionv1.ValidatingAdmissionPolicy](t)
	agreesWithJSON[apiextensionsv1.CustomResourceDefinition](t)
}

func filler(seed int64) *randfill.Filler {
	return randfill.NewWithSeed(seed).NilChance(0.4).NumElements(0, 2).MaxDepth(12).SkipFieldsWithPattern(regexp.MustCompile("^ObjectMeta$")).Funcs(
		func(value *apiextensionsv1.JSON, c randfill.Continue) {
			value.Raw = []byte([]string{`1`, `1.5`, `"a"`, `{"a":[true,null]}`}[c.Intn(4)])
		},
		func(value *apiextensionsv1.JSONSchemaPropsOrArray, c randfill.Continue) {
			if c.Bool() {
				c.Fill(&value.Schema)
			} else {
				c.Fill(&value.JSONSchemas)
			}
		},
		func(value *resource.Quantity, c randfill.Continue) {
			*value = *resource.NewMilliQuantity(c.Int63n(1e7), resource.DecimalSI)
		},
	)
}

// agreesWithJSON converts random values both ways, and then reads trees that have been damaged.
func agreesWithJSON[T any](t *testing.T) {
	t.Helper()
	t.Run(reflect.TypeFor[T]().String(), func(t *testing.T) {
		for seed := range int64(150) {
			value := new(T)
			filler(seed).Fill(value)
			encoded, err := object.FromStruct(value)
			require.NoError(t, err)
			fields, err := takeFields(value)
			require.NoError(t, err)
			require.Equal(t, encoded.Fields, fields, "seed %d", seed)

			var w walk
			codecOf(reflect.TypeFor[T]()).read(fields, reflect.ValueOf(new(T)).Elem(), &w)
			require.False(t, w.unsure, "seed %d: a valid object takes the slow way", seed)

			random := rand.New(rand.NewSource(seed))
			for range 4 {
				want, wantProblems, wantErr := decodeFields[T](fields)
				got, problems, err := fromFields[T](fields)
				require.Equal(t, wantErr, err, "seed %d", seed)
				require.Equal(t, wantProblems, problems, "seed %d", seed)
				require.Equal(t, want, got, "seed %d", seed)
				damage(fields, random)
			}
		}
	})
}

// damage adds or replaces one member somewhere in a tree.
func damage(node map[string]any, random *rand.Rand) {
	names := append(slices.Sorted(maps.Keys(node)), "odd")
	name := names[random.Intn(len(names))]
	child := node[name]
	if items, _ := child.([]any); len(items) > 0 {
		child = items[0]
	}
	if inner, isMap := child.(map[string]any); isMap && random.Intn(5) > 0 {
		damage(inner, random)
		return
	}
	others := []any{nil, true, int64(7), int64(1) << 40, 1.5, "", "text!", []any{}, []any{nil}, []any{int64(1)}, map[string]any{}}
	node[name] = others[random.Intn(len(others))]
}

func schemaOf[T any, P Pointer[T]]() registry.Schema {
	return NewKind[T, P](schema.GroupVersionKind{}, "", nil).Versions[0].Schema
}

func fromProtobuf(of registry.Schema, message []byte) (*object.Object, error) {
	return of.(registry.GoSchema).FromProtobuf(message)
}

func TestOversizedQuantitiesAreRefusedBeforeParsing(t *testing.T) {
	quotas := schemaOf[corev1.ResourceQuota]()
	for text, want := range map[string]error{
		"1e-999999999": errLongQuantity, "1E+000999999": errLongQuantity, strings.Repeat("9", 65): errLongQuantity, "1e-000000099": nil, "1.5Ei": nil,
	} {
		// The unknown field sends it the slow way, which must not get to see the quantity.
		_, err := quotas.Prune(&object.Object{Fields: map[string]any{"odd": true, "spec": map[string]any{"hard": map[string]any{"cpu": text}}}})
		require.Equal(t, want, err, text)

		// spec.hard["cpu"], with each message's field number and length before it
		message := []byte(text)
		for _, number := range []byte{1, 2, 1, 2} {
			message = append([]byte{number<<3 | 2, byte(len(message))}, message...)
		}
		_, err = fromProtobuf(quotas, message)
		require.Equal(t, want, err, text)
	}
}

func TestProtobufIsHeldToWhatJSONCanSay(t *testing.T) {
	message, err := (&corev1.ConfigMap{Data: map[string]string{"a\xff": "b\xff\xfe"}}).Marshal()
	require.NoError(t, err)
	obj, err := fromProtobuf(schemaOf[corev1.ConfigMap](), message)
	require.NoError(t, err)
	require.Equal(t, map[string]any{"data": map[string]any{"a\ufffd": "b\ufffd\ufffd"}}, obj.Fields)

	deep := new(apiextensionsv1.JSONSchemaProps)
	for range object.MaxDepth {
		deep = &apiextensionsv1.JSONSchemaProps{Not: deep}
	}
	definition := new(apiextensionsv1.CustomResourceDefinition)
	definition.Spec.Versions = []apiextensionsv1.CustomResourceDefinitionVersion{{Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: deep}}}
	message, err = definition.Marshal()
	require.NoError(t, err)
	_, err = fromProtobuf(schemaOf[apiextensionsv1.CustomResourceDefinition](), message)
	require.ErrorIs(t, err, object.ErrTooDeep)
}
