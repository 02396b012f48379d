package core

import (
	"cmp"
	"crypto/tls"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"rise.dev/rise/modules/apiserver/internal/gotype"
	"rise.dev/rise/modules/apiserver/internal/registry"
)

func secretKind() *registry.Kind {
	kind := newCoreKind("Secret", defaultSecret)
	kind.Sealed, kind.Validate = true, gotype.Validator(validateSecret)
	version := kind.Versions[0]
	version.Selectable = []registry.Field{{Name: "type", Path: []string{"type"}, Indexed: true}}
	type column = gotype.Column[corev1.Secret]
	version.Table = gotype.Table(
		gotype.NameColumn[corev1.Secret](),
		column{Name: "Type", Description: "What its keys mean.", Cell: func(secret *corev1.Secret) any { return string(secret.Type) }},
		column{Name: "Data", Description: "How many keys it has.", Cell: func(secret *corev1.Secret) any { return int64(len(secret.Data)) }},
		gotype.AgeColumn[corev1.Secret](),
	)
	return kind.Complete()
}

// defaultSecret also folds stringData into data, since every way of writing passes through it.
func defaultSecret(secret *corev1.Secret) {
	secret.Type = cmp.Or(secret.Type, corev1.SecretTypeOpaque)
	if secret.Data == nil {
		secret.Data = make(map[string][]byte, len(secret.StringData))
	}
	for key, value := range secret.StringData {
		secret.Data[key] = []byte(value)
	}
	secret.StringData = nil
	emptyForNull(secret.Data)
}

func validateSecret(write *registry.Write, secret, old *corev1.Secret) (errs field.ErrorList) {
	if old != nil {
		errs = apivalidation.ValidateImmutableField(secret.Type, old.Type, field.NewPath("type"))
	}
	size, keyErrs := validateData("data", secret.Data)
	errs = slices.Concat(errs, validateImmutable(write, "data"), validateFinalizers(secret.Finalizers), keyErrs)
	if size > corev1.MaxSecretSize {
		errs = append(errs, field.TooLong(field.NewPath("data"), "", corev1.MaxSecretSize))
	}
	errs = append(errs, validateSecretType(secret)...)
	if len(errs) == 0 && secret.Type == corev1.SecretTypeTLS {
		if _, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey]); err != nil {
			write.Warnings = append(write.Warnings, err.Error())
		}
	}
	return errs
}

// validateSecretType checks that a Secret of a well-known type has what its readers need.
func validateSecretType(secret *corev1.Secret) field.ErrorList {
	missing := func(keys ...string) (errs field.ErrorList) {
		for _, key := range keys {
			if _, present := secret.Data[key]; !present {
				errs = append(errs, field.Required(field.NewPath("data").Key(key), ""))
			}
		}
		return errs
	}
	registryLogin := func(key string) field.ErrorList {
		if errs := missing(key); errs != nil || json.Unmarshal(secret.Data[key], new(map[string]any)) == nil {
			return errs
		}
		// The decoder's own words would quote a part of the value.
		return field.ErrorList{field.Invalid(field.NewPath("data").Key(key), "<secret contents redacted>", "must be a JSON object")}
	}

	switch secret.Type {
	case corev1.SecretTypeServiceAccountToken:
		if secret.Annotations[corev1.ServiceAccountNameKey] == "" {
			return field.ErrorList{field.Required(field.NewPath("metadata", "annotations").Key(corev1.ServiceAccountNameKey), "")}
		}
	case corev1.SecretTypeDockercfg:
		return registryLogin(corev1.DockerConfigKey)
	case corev1.SecretTypeDockerConfigJson:
		return registryLogin(corev1.DockerConfigJsonKey)
	case corev1.SecretTypeBasicAuth:
		if errs := missing(corev1.BasicAuthUsernameKey, corev1.BasicAuthPasswordKey); len(errs) == 2 {
			return errs
		}
	case corev1.SecretTypeSSHAuth:
		if len(secret.Data[corev1.SSHAuthPrivateKey]) == 0 {
			return field.ErrorList{field.Required(field.NewPath("data").Key(corev1.SSHAuthPrivateKey), "")}
		}
	case corev1.SecretTypeTLS:
		return missing(corev1.TLSCertKey, corev1.TLSPrivateKeyKey)
	default:
	}
	return nil
}
