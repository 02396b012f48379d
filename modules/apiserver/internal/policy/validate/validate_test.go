package validate_test

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/yaml"

	"rise.dev/rise/modules/apiserver/internal/policy/seed"
	"rise.dev/rise/modules/apiserver/internal/policy/validate"
	"rise.dev/rise/platform/api/v1alpha1"
)

func decode[T any](t *testing.T, text string) *T {
	t.Helper()
	var object T
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), &object), text)
	return &object
}

func fields(errs field.ErrorList) string {
	var paths []string
	for _, err := range errs {
		paths = append(paths, strings.TrimPrefix(err.Field, "spec."))
	}
	return strings.Join(paths, " ")
}

// checkSpecs takes specs in YAML, each with the fields that must be refused.
func checkSpecs[S any](t *testing.T, check func(*v1alpha1.Object[S]) field.ErrorList, cases map[string]string) {
	t.Helper()
	for spec, want := range cases {
		assert.Equal(t, want, fields(check(decode[v1alpha1.Object[S]](t, "{metadata: {namespace: acme}, spec: {"+spec+"}}"))), spec)
	}
}

func TestRole(t *testing.T) {
	checkSpecs(t, validate.Role, map[string]string{
		`statements: [{effect: Allow, verbs: "*", kinds: [core/Secret, a.io/*], subresources: "*", names: ["system:a"]}]`: "",
		`statements: []`: "statements",
		`statements: [{effect: allow, verbs: [], kinds: "*"}]`:                              "statements[0].effect statements[0].verbs",
		`statements: [{effect: Deny, verbs: [bind], kinds: [Widget, a.io/v1/W, "*/W"]}]`:    "statements[0].verbs[0] statements[0].kinds[0] statements[0].kinds[1] statements[0].kinds[2]",
		`statements: [{effect: Deny, verbs: "*", kinds: "*", subresources: [], names: []}]`: "statements[0].subresources statements[0].names",
	})
}

func TestListsKeepTheirForm(t *testing.T) {
	const text = `{"verbs":"*","kinds":["a.io/Widget"],"names":[]}`
	encoded, err := json.Marshal(decode[v1alpha1.Permission](t, text))
	require.NoError(t, err)
	assert.JSONEq(t, text, string(encoded))
	require.Error(t, json.Unmarshal([]byte(`{"verbs":"get"}`), &v1alpha1.Permission{}))
}

func TestBindings(t *testing.T) {
	const dev, admin = `roleRef: {kind: Role, name: dev}, `, `roleRef: {kind: PlatformRole, name: org-admin}, `
	checkSpecs(t, validate.RoleBinding, map[string]string{
		dev + `subject: "serviceaccount:acme--web/ci", scope: a.io/Widget/acme--web/w`: "",
		dev + `subject: "group:${ref.name}", labelSelector: {key: acme.io/squad}`:      "",
		dev + `subject: "group:${ref.name}"`:                                           "labelSelector",
		dev + `subject: "user:a", labelSelector: {key: k}`:                             "labelSelector.value",
		dev + `subject: "user:${ref.subject}"`:                                         "subject",
		dev + `subject: alice`:                                                         "subject",
		dev + `subject: "system:operators"`:                                            "subject",
		dev + `subject: "controller:c"`:                                                "subject",
		dev + `subject: "group:beta/devs"`:                                             "subject",
		dev + `subject: "group:acme--web/devs"`:                                        "subject",
		dev + `subject: "org:beta"`:                                                    "subject",
		dev + `subject: "user:a", scope: "*"`:                                          "scope",
		dev + `subject: "user:a", scope: rise.dev/Project/beta/web`:                    "scope",
		dev + `subject: "user:a", scope: rise.dev/Project/acme`:                        "scope",
		dev + `subject: "user:a", scope: rise.dev/User/acme`:                           "scope",
		dev + `subject: "user:a", scope: rise.dev/UserIdentity/acme/x`:                 "scope",
		dev + `subject: "user:a", subjectMembership: Any`:                              "subjectMembership",
		admin + `subject: "group:devs"`:                                                "",
		admin + `subject: "org:acme"`:                                                  "roleRef.name",
		admin + `subject: "user:a", scope: rise.dev/Project/acme/web`:                  "roleRef.name",
		admin + `subject: "user:a", labelSelector: {key: k, value: v}`:                 "roleRef.name",
	})
	const platform = `roleRef: {kind: PlatformRole, name: r}, `
	checkSpecs(t, validate.PlatformRoleBinding, map[string]string{
		platform + `subject: "controller:c"`:                      "",
		platform + `subject: "group:devs"`:                        "subject",
		platform + `subject: "group:acme/devs", scope: "*"`:       "scope",
		platform + `subject: "org:acme", subjectMembership: Some`: "subjectMembership",
		dev + `subject: "user:a"`:                                 "roleRef.kind",
		admin + `subject: "user:a"`:                               "roleRef.name",
	})
}

func TestBindingDefaults(t *testing.T) {
	b := decode[v1alpha1.RoleBinding](t, `{metadata: {namespace: acme}, spec: {subject: "group:devs", roleRef: {kind: Role, name: r}}}`)
	require.Empty(t, validate.RoleBinding(b))
	assert.Equal(t, "group:acme/devs rise.dev/Organization/acme", b.Spec.Subject+" "+b.Spec.Scope)
	for subject, scope := range map[string]string{"user:a": "*", "org:acme": "*", "serviceaccount:acme--web/ci": "rise.dev/Organization/acme"} {
		b := &v1alpha1.PlatformRoleBinding{Spec: v1alpha1.BindingSpec{Subject: subject, RoleRef: v1alpha1.RoleRef{Kind: "PlatformRole", Name: "r"}}}
		require.Empty(t, validate.PlatformRoleBinding(b))
		assert.Equal(t, scope+" Any", b.Spec.Scope+" "+string(b.Spec.SubjectMembership))
	}
}

func TestIdentities(t *testing.T) {
	stored := decode[v1alpha1.UserIdentity](t, `spec: {issuer: i, subject: s}`)
	checkSpecs(t, func(o *v1alpha1.UserIdentity) field.ErrorList { return validate.UserIdentity(o, stored) },
		map[string]string{`issuer: i, subject: s, active: false`: "", `issuer: j, subject: t`: "issuer subject"})
	assert.Equal(t, "issuer subject", fields(validate.UserIdentity(&v1alpha1.UserIdentity{}, nil)))

	member := decode[v1alpha1.GroupMembership](t, `spec: {userRef: {name: a, uid: u}}`)
	checkSpecs(t, func(o *v1alpha1.GroupMembership) field.ErrorList { return validate.GroupMembership(o, member) },
		map[string]string{`userRef: {name: a}`: "", `userRef: {name: b}`: "userRef"})
	assert.Equal(t, "userRef.name", fields(validate.GroupMembership(&v1alpha1.GroupMembership{}, nil)))

	checkSpecs(t, validate.Controller, map[string]string{`endpoint: "https://c:8443/x"`: "", `endpoint: "http://c", caBundle: eA==`: "endpoint caBundle"})

	der, err := x509.MarshalPKIXPublicKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)).Public())
	require.NoError(t, err)
	key := `publicKey: "` + strings.ReplaceAll(string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der})), "\n", `\r\n`) + `"`
	checkSpecs(t, func(o *v1alpha1.TrustPolicy) field.ErrorList {
		return validate.TrustPolicy(o, nil, "https://rise.example")
	}, map[string]string{
		`issuer: "https://ci.example", claims: {aud: a, ref: "v*"}`: "",
		`issuer: "http://ci.example", claims: {ref: main}`:          "issuer claims[aud]",
		`issuer: "https://rise.example/", claims: {aud: a}`:         "issuer",
		key:                           "",
		key + `, issuer: "https://c"`: "publicKey",
		`publicKey: nonsense`:         "publicKey",
	})
}

func TestRBACMessages(t *testing.T) {
	message := func(errs field.ErrorList) string { return errs.ToAggregate().Error() }
	assert.Equal(t, `[rules[0].verbs: Required value: verbs must contain at least one value, `+
		`rules[0].apiGroups: Required value: resource rules must supply at least one api group, `+
		`rules[0].resources: Required value: resource rules must supply at least one resource, `+
		`rules[1].nonResourceURLs: Invalid value: ["/x"]: namespaced rules cannot apply to non-resource URLs, `+
		`rules[1].nonResourceURLs: Invalid value: ["/x"]: rules cannot apply to both regular resources and non-resource URLs]`,
		message(validate.RBACRole(decode[rbacv1.Role](t, `rules: [{}, {verbs: [get], resources: [a], nonResourceURLs: [/x]}]`))))
	assert.Equal(t, `aggregationRule.clusterRoleSelectors: Required value: at least one clusterRoleSelector required if aggregationRule is non-nil`,
		message(validate.ClusterRole(decode[rbacv1.ClusterRole](t, `aggregationRule: {}`))))
	assert.Equal(t, `[roleRef.kind: Unsupported value: "Role": supported values: "ClusterRole", roleRef.name: Required value, `+
		`subjects[0].apiGroup: Unsupported value: "x": supported values: "", subjects[0].namespace: Required value, `+
		`subjects[1].kind: Unsupported value: "Robot": supported values: "ServiceAccount", "User", "Group"]`,
		message(validate.ClusterRoleBinding(decode[rbacv1.ClusterRoleBinding](t,
			`{roleRef: {kind: Role}, subjects: [{kind: ServiceAccount, name: a, apiGroup: x}, {kind: Robot, name: a}]}`), nil)))

	old := decode[rbacv1.RoleBinding](t, `{roleRef: {kind: Role, name: a}, subjects: [{kind: User, name: alice}]}`)
	require.Empty(t, validate.RBACRoleBinding(old, nil))
	assert.Equal(t, rbacv1.GroupName, old.Subjects[0].APIGroup)
	assert.Equal(t, `roleRef: Invalid value: {"APIGroup":"rbac.authorization.k8s.io","Kind":"Role","Name":"b"}: cannot change roleRef`,
		message(validate.RBACRoleBinding(decode[rbacv1.RoleBinding](t, `roleRef: {kind: Role, name: b}`), old)))
}

func TestSeedsAreValid(t *testing.T) {
	assert.Empty(t, validate.RoleBinding(seed.InitialAdmin("acme", "ada")))
	for _, object := range seed.Objects() {
		var errs field.ErrorList
		switch o := object.(type) {
		case *v1alpha1.User:
			errs = validate.User(o)
		case *v1alpha1.PlatformRole:
			errs = validate.Role(o)
		case *rbacv1.ClusterRole:
			errs = validate.ClusterRole(o)
		case *v1alpha1.PlatformRoleBinding:
			if !seed.Immutable(o.GroupVersionKind().GroupKind(), o.Name) { // nobody else may name the operators
				errs = validate.PlatformRoleBinding(o)
			}
		default:
			t.Errorf("unexpected seed %T", o)
		}
		assert.Empty(t, errs, object.GetName())
	}
}
