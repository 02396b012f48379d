package core

import (
	"cmp"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"rise.dev/rise/modules/apiserver/internal/gotype"
	"rise.dev/rise/modules/apiserver/internal/registry"
)

func secretKind() *registry.Kind {
	kind := newCoreKind("Secret", defaultSecret)
	kind.Sealed, kind.Validate = true, validateSecret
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

// encodedData is a Secret's data as it is stored. Validation decodes only the values that it looks into.
type encodedData map[string]any

func (d encodedData) size(key string) int {
	encoded, _ := d[key].(string)
	return base64.RawStdEncoding.DecodedLen(len(strings.TrimRight(encoded, "=")))
}

func (d encodedData) value(key string) []byte {
	encoded, _ := d[key].(string)
	decoded, _ := base64.StdEncoding.DecodeString(encoded) // pruning has checked it
	return decoded
}

func validateSecret(write *registry.Write) (errs field.ErrorList) {
	secret := write.Object
	if write.Old != nil {
		errs = apivalidation.ValidateImmutableField(secret.Fields["type"], write.Old.Fields["type"], field.NewPath("type"))
	}
	members, _ := secret.Fields["data"].(map[string]any)
	data, size := encodedData(members), 0
	for key := range data {
		size += data.size(key)
	}
	errs = slices.Concat(errs, validateImmutable(write, "data"), gotype.ValidateFinalizers(secret.Finalizers), validateKeys("data", data))
	if size > corev1.MaxSecretSize {
		errs = append(errs, field.TooLong(field.NewPath("data"), "", corev1.MaxSecretSize))
	}
	secretType, _ := secret.Fields["type"].(string)
	errs = append(errs, validateSecretType(corev1.SecretType(secretType), secret.Annotations, data)...)
	if len(errs) == 0 && corev1.SecretType(secretType) == corev1.SecretTypeTLS {
		if _, err := tls.X509KeyPair(data.value(corev1.TLSCertKey), data.value(corev1.TLSPrivateKeyKey)); err != nil {
			write.Warnings = append(write.Warnings, err.Error())
		}
	}
	return errs
}

// validateSecretType checks that a Secret of a well-known type has what its readers need.
func validateSecretType(secretType corev1.SecretType, annotations map[string]string, data encodedData) field.ErrorList {
	missing := func(keys ...string) (errs field.ErrorList) {
		for _, key := range keys {
			if _, present := data[key]; !present {
				errs = append(errs, field.Required(field.NewPath("data").Key(key), ""))
			}
		}
		return errs
	}
	registryLogin := func(key string) field.ErrorList {
		if errs := missing(key); errs != nil || json.Unmarshal(data.value(key), new(map[string]any)) == nil {
			return errs
		}
		// The decoder's own words would quote a part of the value.
		return field.ErrorList{field.Invalid(field.NewPath("data").Key(key), "<secret contents redacted>", "must be a JSON object")}
	}

	switch secretType {
	case corev1.SecretTypeServiceAccountToken:
		if annotations[corev1.ServiceAccountNameKey] == "" {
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
		if data.size(corev1.SSHAuthPrivateKey) == 0 {
			return field.ErrorList{field.Required(field.NewPath("data").Key(corev1.SSHAuthPrivateKey), "")}
		}
	case corev1.SecretTypeTLS:
		return missing(corev1.TLSCertKey, corev1.TLSPrivateKeyKey)
	default:
	}
	return nil
}
