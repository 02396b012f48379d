package structural

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel/model"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/common"

	"rise.dev/rise/modules/apiserver/internal/object"
)

type validators struct {
	*form
	whole, status *valueValidator
	rules         *ruleNode
	// judgeRules is compiled only once some rule does not hold.
	judgeRules func() *cel.Validator
}

func (s *schema) compileValidators() (*validators, error) {
	form, err := s.form()
	if err != nil {
		return nil, err
	}
	props, err := s.props()
	if err != nil {
		return nil, err
	}
	_, openAPI, err := validation.NewSchemaValidator(props)
	if err != nil {
		return nil, err
	}
	compiled := &validators{form: form, whole: newValueValidator(openAPI), rules: newRuleNode(form.root, true)}
	compiled.judgeRules = sync.OnceValue(func() *cel.Validator { return cel.NewValidator(form.root, true, celconfig.PerCallLimit) })
	compiled.status = compiled.whole.properties()["status"]
	return compiled, nil
}

func (s *schema) Validate(ctx context.Context, obj, old *object.Object, statusOnly bool, errs field.ErrorList) field.ErrorList {
	compiled, err := s.validators()
	if err != nil {
		return append(errs, field.InternalError(nil, err))
	}
	content := obj.Map()
	// Ratcheting forgives what an update did not change.
	var before any
	var oldContent map[string]any
	var correlation *common.CorrelatedObject
	var ruleOptions []cel.Option
	if old != nil {
		oldContent = old.Map()
		before = oldContent
		correlation = common.NewCorrelatedObject(content, oldContent, &model.Structural{Structural: compiled.root})
		ruleOptions = append(ruleOptions, cel.WithRatcheting(correlation))
	}

	if !statusOnly {
		errs = append(errs, compiled.whole.explain(nil, content, before, correlation)...)
	} else if status, present := content["status"]; present && compiled.status != nil {
		errs = append(errs, compiled.status.explain(field.NewPath("status"), status, oldContent["status"], correlation.Key("status"))...)
	}
	errs = append(errs, s.validateScale(content, statusOnly)...)
	if compiled.hasEmbedded && !statusOnly {
		errs = append(errs, objectmeta.Validate(ctx, nil, content, compiled.root, false)...)
	}
	if compiled.hasKeyedLists {
		duplicates := listtype.ValidateListSetsAndMaps(nil, compiled.root, content)
		if len(duplicates) > 0 && len(listtype.ValidateListSetsAndMaps(nil, compiled.root, oldContent)) == 0 {
			errs = append(errs, duplicates...)
		}
	}

	switch budget := int64(celconfig.RuntimeCELCostBudget); {
	case compiled.rules == nil:
		return errs
	case slices.ContainsFunc(errs, breaksRuleTypes):
		return append(errs, field.Invalid(nil, nil,
			"some validation rules were not checked because the object was invalid; correct the existing errors to complete validation"))
	case compiled.rules.hold(ctx, content, before, &budget):
		return errs
	default:
		failed, _ := compiled.judgeRules().Validate(ctx, nil, compiled.root, content, before, celconfig.RuntimeCELCostBudget, ruleOptions...)
		return append(errs, failed...)
	}
}

// breaksRuleTypes reports whether an error voids the types and bounds that CEL rules were checked and costed under.
func breaksRuleTypes(err *field.Error) bool {
	return slices.Contains([]field.ErrorType{
		field.ErrorTypeTypeInvalid, field.ErrorTypeRequired, field.ErrorTypeNotSupported, field.ErrorTypeTooLong, field.ErrorTypeTooMany,
	}, err.Type)
}

// SplitPath splits a simple JSON path such as ".spec.replicas".
func SplitPath(path string) []string { return strings.Split(strings.TrimPrefix(path, "."), ".") }

func (s *schema) validateScale(content map[string]any, statusOnly bool) (errs field.ErrorList) {
	scale := s.version.Scale
	if scale == nil {
		return nil
	}
	counts := []string{scale.SpecReplicasPath, scale.StatusReplicasPath}
	if statusOnly {
		counts = counts[1:]
	}
	for _, path := range counts {
		var complaint string
		count, _, err := unstructured.NestedInt64(content, SplitPath(path)...)
		switch {
		case err != nil:
			complaint = err.Error()
		case count < 0:
			complaint = "should be a non-negative integer"
		case count > math.MaxInt32:
			complaint = fmt.Sprintf("should be less than or equal to %d", math.MaxInt32)
		default:
			continue
		}
		errs = append(errs, field.Invalid(field.NewPath(path), count, complaint))
	}
	if path := scale.LabelSelectorPath; path != nil {
		if _, _, err := unstructured.NestedString(content, SplitPath(*path)...); err != nil {
			errs = append(errs, field.Invalid(field.NewPath(*path), "", err.Error()))
		}
	}
	return errs
}
