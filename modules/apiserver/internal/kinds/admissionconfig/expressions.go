package admissionconfig

import (
	"slices"
	"strings"
	"sync"

	v1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/matchconditions"
	"k8s.io/apiserver/pkg/cel/environment"
)

const maxMatchConditions = 64

var (
	baseEnvironment = sync.OnceValue(func() *environment.EnvSet {
		return environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion())
	})
	// plainCompiler compiles expressions that have no variables.
	plainCompiler = sync.OnceValue(func() cel.Compiler { return cel.NewCompiler(baseEnvironment()) })
)

// compileConditions returns nil if there are none.
func compileConditions(conditions []v1.MatchCondition, hasParams bool, onError *v1.FailurePolicyType, kind, name string) matchconditions.Matcher {
	if len(conditions) == 0 {
		return nil
	}
	compiled := make([]cel.CompilationResult, len(conditions))
	for i := range conditions {
		compiled[i] = compileCondition(&conditions[i], hasParams, environment.StoredExpressions)
	}
	return matchconditions.NewMatcher(cel.NewCondition(compiled), onError, kind, "match", name)
}

func compileCondition(condition *v1.MatchCondition, hasParams bool, mode environment.Type) cel.CompilationResult {
	return plainCompiler().CompileCELExpression((*matchconditions.MatchCondition)(condition), inputs(hasParams, true), mode)
}

func inputs(params, authorizer bool) cel.OptionalVariableDeclarations {
	return cel.OptionalVariableDeclarations{HasParams: params, HasAuthorizer: authorizer}
}

// checkExpression words what is wrong with a compiled expression. Blank is the complaint about one that is only space.
func checkExpression(result cel.CompilationResult, path *field.Path, blank string) field.ErrorList {
	switch expression := result.ExpressionAccessor.GetExpression(); {
	case strings.TrimSpace(expression) == "":
		return field.ErrorList{field.Required(path, blank)}
	case result.Error != nil:
		return field.ErrorList{field.Invalid(path, expression, result.Error.Detail)}
	}
	return nil
}

func validateConditions(conditions []v1.MatchCondition, hasParams bool, list *field.Path) (errs field.ErrorList) {
	if len(conditions) > maxMatchConditions {
		return field.ErrorList{field.TooMany(list, len(conditions), maxMatchConditions)}
	}
	names := seen{}
	for i, condition := range conditions {
		condition.Expression = strings.TrimSpace(condition.Expression)
		errs = append(errs, checkExpression(compileCondition(&condition, hasParams, environment.NewExpressions), list.Index(i).Child("expression"), "")...)
		if path := list.Index(i).Child("name"); condition.Name == "" {
			errs = append(errs, field.Required(path, ""))
		} else {
			errs = slices.Concat(errs, invalidIf(path, condition.Name, content.IsLabelKey(condition.Name)), names.once(path, condition.Name))
		}
	}
	return errs
}
