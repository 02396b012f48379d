// Package trust has the kinds that say who may exchange a JWT for the token of a ServiceAccount or a Controller.
package trust

import (
	"crypto"
	"crypto/x509"
	_ "embed"
	"encoding/pem"
	"errors"
	"maps"
	"strings"
	"sync"

	"github.com/google/cel-go/cel"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"rise.dev/rise/modules/apiserver/internal/authn/jws"
	"rise.dev/rise/modules/apiserver/internal/kinds/access"
	"rise.dev/rise/modules/apiserver/internal/policy/validate"
	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/structural"
	"rise.dev/rise/modules/apiserver/internal/tree"
	"rise.dev/rise/platform/api/v1alpha1"
)

//go:embed kinds.yaml
var declarations []byte

// Kinds returns both kinds. No policy may name ownIssuer, which is Rise's public URL.
func Kinds(ownIssuer string) []*registry.Kind {
	kinds := structural.BuiltIn(declarations)
	for _, kind := range kinds {
		kind.Index = index
		access.CheckSpec(kind, func(_ *registry.Write, policy, old *v1alpha1.TrustPolicy) field.ErrorList {
			if errs := validate.TrustPolicy(policy, old, ownIssuer); len(errs) > 0 {
				return errs
			}
			return compiles(&policy.Spec)
		})
	}
	return structural.Completed(maps.Values(kinds))
}

func compiles(spec *v1alpha1.TrustPolicySpec) field.ErrorList {
	if _, err := parseKey(spec.PublicKey); spec.PublicKey != "" && err != nil {
		return field.ErrorList{field.Invalid(field.NewPath("spec", "publicKey"), field.OmitValueType{}, err.Error())}
	}
	if _, err := compileCondition(spec.Condition); err != nil {
		return field.ErrorList{field.Invalid(field.NewPath("spec", "condition"), spec.Condition, err.Error())}
	}
	return nil
}

func parseKey(text string) (crypto.PublicKey, error) {
	block, rest := pem.Decode([]byte(strings.TrimPrefix(text, "\ufeff")))
	if next, _ := pem.Decode(rest); block == nil || next != nil {
		// A second block may be the private key, which everyone who reads the policy would get.
		return nil, errors.New("must hold exactly one PEM block")
	}
	key, err := x509.ParsePKIXPublicKey(block.Bytes)
	if err != nil {
		return nil, err
	}
	return key, jws.CheckKey(key)
}

// Policy is a trust policy as the catalog keeps it. It has either a Key or an Issuer.
type Policy struct {
	Key    crypto.PublicKey
	Issuer string

	claims    map[string]string
	condition func() (cel.Program, error)
}

// index gives nil for a policy that is being deleted or cannot be read, which then accepts nobody.
func index(body []byte, _ any) any {
	var stored v1alpha1.TrustPolicy
	if json.Unmarshal(body, &stored) != nil || stored.DeletionTimestamp != nil {
		return nil
	}
	if stored.Spec.PublicKey != "" {
		key, err := parseKey(stored.Spec.PublicKey)
		if err != nil {
			return nil
		}
		return &Policy{Key: key}
	}
	condition := stored.Spec.Condition
	return &Policy{
		Issuer: stored.Spec.Issuer, claims: stored.Spec.Claims,
		condition: sync.OnceValues(func() (cel.Program, error) { return compileCondition(condition) }),
	}
}

// Of returns the policies of a ServiceAccount or a Controller.
func Of(catalog *registry.Catalog, identity tree.Kind, namespace, name string) (policies []*Policy) {
	kind := catalog.Kinds.ByKind(v1alpha1.GroupVersion.WithKind(string(identity) + "TrustPolicy").GroupKind())
	for _, policy := range registry.Indexed[*Policy](catalog, kind.Prefix(tree.Join(namespace, name))) {
		policies = append(policies, policy)
	}
	return policies
}
