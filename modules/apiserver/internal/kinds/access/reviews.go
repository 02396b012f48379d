package access

import (
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"rise.dev/rise/modules/apiserver/internal/gotype"
	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/policy"
	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/token"
	"rise.dev/rise/modules/apiserver/internal/tree"
)

// ReviewKinds returns the kinds whose create is a question about a token or about access.
func ReviewKinds(tokens *token.Issuer) []*registry.Kind {
	authentication, authorization := authenticationv1.SchemeGroupVersion.WithKind, authorizationv1.SchemeGroupVersion.WithKind
	local := review(authorization("LocalSubjectAccessReview"), func(write *registry.Write, review *authorizationv1.LocalSubjectAccessReview) (any, error) {
		if attributes := review.Spec.ResourceAttributes; attributes == nil || attributes.Namespace != write.Namespace {
			return nil, invalid(write, field.Invalid(field.NewPath("spec", "resourceAttributes", "namespace"), field.OmitValueType{}, "must match metadata.namespace"))
		}
		return reviewOther(write, &review.Spec)
	})
	local.Parent = tree.AnyScope
	return []*registry.Kind{
		review(authentication("SelfSubjectReview"), func(write *registry.Write, _ *authenticationv1.SelfSubjectReview) (any, error) {
			return authenticationv1.SelfSubjectReviewStatus{UserInfo: write.Caller.UserInfo()}, nil
		}),
		review(authentication("TokenReview"), func(write *registry.Write, review *authenticationv1.TokenReview) (any, error) {
			return reviewToken(write, tokens, &review.Spec)
		}),
		local,
		review(authorization("SelfSubjectAccessReview"), func(write *registry.Write, review *authorizationv1.SelfSubjectAccessReview) (any, error) {
			return reviewAccess(write, write.Caller, review.Spec.ResourceAttributes, review.Spec.NonResourceAttributes)
		}),
		review(authorization("SelfSubjectRulesReview"), func(write *registry.Write, review *authorizationv1.SelfSubjectRulesReview) (any, error) {
			if review.Spec.Namespace == "" {
				return nil, apierrors.NewBadRequest("no namespace on request")
			}
			return write.Caller.Rules(review.Spec.Namespace), nil
		}),
		review(authorization("SubjectAccessReview"), func(write *registry.Write, review *authorizationv1.SubjectAccessReview) (any, error) {
			return reviewOther(write, &review.Spec)
		}),
	}
}

// review makes a kind whose create stores nothing, and returns the object with the status that answer gives.
func review[T any, P gotype.Pointer[T]](gvk schema.GroupVersionKind, answer func(*registry.Write, *T) (any, error)) *registry.Kind {
	kind := gotype.NewKind[T, P](gvk, strings.ToLower(gvk.Kind)+"s", nil)
	kind.Verbs, kind.OpenToAll = []string{"create"}, strings.HasPrefix(gvk.Kind, "Self")
	kind.Answer = func(write *registry.Write) error {
		question, err := object.As[T](write.Object)
		if err != nil {
			return err
		}
		status, err := answer(write, question)
		if err != nil {
			return err
		}
		return write.Object.SetField("status", status)
	}
	return kind.Complete()
}

func invalid(write *registry.Write, err *field.Error) error {
	return apierrors.NewInvalid(write.Version.Kind.GroupKind(), "", field.ErrorList{err})
}

func reviewToken(write *registry.Write, tokens *token.Issuer, spec *authenticationv1.TokenReviewSpec) (any, error) {
	if spec.Token == "" {
		return nil, apierrors.NewBadRequest("token is required for TokenReview in authentication")
	}
	refusal := authenticationv1.TokenReviewStatus{Error: "invalid bearer token"}
	claims, audiences := tokens.VerifyFor(spec.Token, spec.Audiences)
	if claims == nil {
		return refusal, nil
	}
	caller, err := claims.Caller(write.Catalog.Policy)
	if err != nil {
		return refusal, nil //nolint:nilerr // that is the answer
	}
	return authenticationv1.TokenReviewStatus{Authenticated: true, User: caller.UserInfo(), Audiences: audiences}, nil
}

func reviewOther(write *registry.Write, spec *authorizationv1.SubjectAccessReviewSpec) (any, error) {
	if spec.User == "" && len(spec.Groups) == 0 {
		return nil, invalid(write, field.Invalid(field.NewPath("spec", "user"), spec.User, "at least one of user or group must be specified"))
	}
	return reviewAccess(write, write.Catalog.Policy.Assume(spec.User, spec.Groups), spec.ResourceAttributes, spec.NonResourceAttributes)
}

func reviewAccess(
	write *registry.Write, subject *policy.Caller, resource *authorizationv1.ResourceAttributes, url *authorizationv1.NonResourceAttributes,
) (any, error) {
	var decision policy.Decision
	switch {
	case (resource == nil) == (url == nil):
		return nil, invalid(write, field.Invalid(field.NewPath("spec", "resourceAttributes"), field.OmitValueType{},
			"exactly one of nonResourceAttributes or resourceAttributes must be specified"))
	case url != nil:
		decision = subject.DecideURL(url.Verb, url.Path)
	default:
		var err error
		if decision, err = write.Review(subject, resource); err != nil {
			return nil, err
		}
	}
	return authorizationv1.SubjectAccessReviewStatus{Allowed: decision.Allowed, Denied: decision.Denied, Reason: write.Caller.Explain(decision)}, nil
}
