package core

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"rise.dev/rise/modules/apiserver/internal/gotype"
	"rise.dev/rise/modules/apiserver/internal/registry"
)

func configMapKind() *registry.Kind {
	kind := newCoreKind("ConfigMap", func(configMap *corev1.ConfigMap) { emptyForNull(configMap.BinaryData) }, "cm")
	kind.Validate = gotype.Validator(validateConfigMap)
	kind.Versions[0].Table = gotype.Table(
		gotype.NameColumn[corev1.ConfigMap](),
		gotype.Column[corev1.ConfigMap]{Name: "Data", Description: "How many keys it has.", Cell: func(configMap *corev1.ConfigMap) any {
			return int64(len(configMap.Data) + len(configMap.BinaryData))
		}},
		gotype.AgeColumn[corev1.ConfigMap](),
	)
	return kind.Complete()
}

func validateConfigMap(write *registry.Write, configMap, _ *corev1.ConfigMap) field.ErrorList {
	errs := slices.Concat(validateImmutable(write, "data", "binaryData"), gotype.ValidateFinalizers(configMap.Finalizers), validateKeys("data", configMap.Data))
	size := 0
	for _, value := range configMap.Data {
		size += len(value)
	}
	for _, key := range slices.Sorted(maps.Keys(configMap.BinaryData)) {
		size += len(configMap.BinaryData[key])
		if _, repeated := configMap.Data[key]; repeated {
			errs = append(errs, field.Invalid(field.NewPath("data").Key(key), key, "duplicate of key present in binaryData"))
		}
	}
	errs = append(errs, validateKeys("binaryData", configMap.BinaryData)...)
	if size > corev1.MaxSecretSize {
		errs = append(errs, field.TooLong(field.NewPath(""), "", corev1.MaxSecretSize))
	}
	return errs
}
