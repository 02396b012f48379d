package validate

import (
	"crypto/x509"
	"encoding/pem"
	"net/url"
	"slices"
	"strings"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"rise.dev/rise/modules/apiserver/internal/tree"
	"rise.dev/rise/platform/api/v1alpha1"
)

const (
	maxText      = 1024
	maxCondition = 4096
	maxClaims    = 32
)

// parentNameProblems is lenient about dots and length, so that it fits every kind of identity.
func parentNameProblems(name string) []string {
	problems := validation.IsDNS1123Subdomain(name)
	if strings.Contains(name, tree.Separator) {
		problems = append(problems, `must not contain "--"`)
	}
	return problems
}

func text(path *field.Path, value string, limit int) field.ErrorList {
	if len(value) > limit {
		return field.ErrorList{field.TooLong(path, value, limit)}
	}
	return nil
}

func requiredText(path *field.Path, value string) field.ErrorList {
	if value == "" {
		return field.ErrorList{field.Required(path, "")}
	}
	return text(path, value, maxText)
}

func httpsURL(path *field.Path, value string) field.ErrorList {
	u, err := url.Parse(value)
	if err != nil || u.Scheme != "https" || u.Hostname() == "" || u.User != nil || strings.ContainsAny(value, "?#") {
		return field.ErrorList{field.Invalid(path, value, "must be an https URL without credentials, query or fragment")}
	}
	return text(path, value, maxText)
}

func defaultActive(active **bool) { *active = new(v1alpha1.IsActive(*active)) }

// User defaults and checks a User.
func User(user *v1alpha1.User) field.ErrorList {
	defaultActive(&user.Spec.Active)
	return append(text(specPath.Child("displayName"), user.Spec.DisplayName, maxText),
		text(specPath.Child("primaryEmail"), user.Spec.PrimaryEmail, maxText)...)
}

// UserIdentity defaults and checks a UserIdentity. That its login is unique is the store's to ensure.
func UserIdentity(identity, old *v1alpha1.UserIdentity) field.ErrorList {
	spec := &identity.Spec
	defaultActive(&spec.Active)
	issuer, subject := specPath.Child("issuer"), specPath.Child("subject")
	if old != nil {
		return append(apivalidation.ValidateImmutableField(spec.Issuer, old.Spec.Issuer, issuer),
			apivalidation.ValidateImmutableField(spec.Subject, old.Spec.Subject, subject)...)
	}
	return append(requiredText(issuer, spec.Issuer), requiredText(subject, spec.Subject)...)
}

// Group checks a Group.
func Group(group *v1alpha1.Group) field.ErrorList {
	return text(specPath.Child("displayName"), group.Spec.DisplayName, maxText)
}

// GroupMembership checks a GroupMembership. An update that leaves out the UID keeps it.
// That a Group holds a User only once is the store's to ensure.
func GroupMembership(membership, old *v1alpha1.GroupMembership) field.ErrorList {
	ref, path := &membership.Spec.UserRef, specPath.Child("userRef")
	if old == nil {
		return invalid(path.Child("name"), ref.Name, parentNameProblems(ref.Name))
	}
	if ref.UID == "" {
		ref.UID = old.Spec.UserRef.UID
	}
	return apivalidation.ValidateImmutableField(*ref, old.Spec.UserRef, path)
}

// Controller defaults and checks a Controller.
func Controller(controller *v1alpha1.Controller) field.ErrorList {
	spec := &controller.Spec
	defaultActive(&spec.Active)
	var errs field.ErrorList
	if spec.Endpoint != "" {
		errs = httpsURL(specPath.Child("endpoint"), spec.Endpoint)
	}
	if len(spec.CABundle) > 0 && !x509.NewCertPool().AppendCertsFromPEM(spec.CABundle) {
		errs = append(errs, field.Invalid(specPath.Child("caBundle"), field.OmitValueType{}, "must hold PEM certificates"))
	}
	return errs
}

// TrustPolicy checks either kind of trust policy. ownIssuer is Rise's public URL. It does not compile the condition.
func TrustPolicy(policy, old *v1alpha1.TrustPolicy, ownIssuer string) field.ErrorList {
	spec := &policy.Spec
	issuer, claims := specPath.Child("issuer"), specPath.Child("claims")
	var errs field.ErrorList
	if old != nil {
		errs = apivalidation.ValidateImmutableField(spec.Issuer, old.Spec.Issuer, issuer)
	}
	if spec.PublicKey != "" {
		return append(errs, keyPolicy(spec)...)
	}
	errs = slices.Concat(errs, httpsURL(issuer, spec.Issuer), requiredText(claims.Key("aud"), spec.Claims["aud"]),
		text(specPath.Child("condition"), spec.Condition, maxCondition))
	if spec.Issuer != "" && strings.EqualFold(strings.TrimRight(spec.Issuer, "/"), strings.TrimRight(ownIssuer, "/")) {
		errs = append(errs, field.Invalid(issuer, spec.Issuer, "must not be Rise itself"))
	}
	if len(spec.Claims) > maxClaims {
		return append(errs, field.TooMany(claims, len(spec.Claims), maxClaims))
	}
	for name, pattern := range spec.Claims {
		if name != "aud" {
			errs = append(errs, requiredText(claims.Key(name), pattern)...)
		}
	}
	return errs
}

func keyPolicy(spec *v1alpha1.TrustPolicySpec) field.ErrorList {
	path := specPath.Child("publicKey")
	if spec.Issuer != "" || len(spec.Claims) > 0 || spec.Condition != "" {
		return field.ErrorList{field.Forbidden(path, "cannot be combined with issuer, claims or condition")}
	}
	if block, _ := pem.Decode([]byte(strings.TrimPrefix(spec.PublicKey, "\ufeff"))); block != nil {
		if _, err := x509.ParsePKIXPublicKey(block.Bytes); err == nil {
			return nil
		}
	}
	// The value is left out, since a private key pasted by mistake must not reach a log.
	return field.ErrorList{field.Invalid(path, field.OmitValueType{}, `must be a PEM block of type "PUBLIC KEY"`)}
}
