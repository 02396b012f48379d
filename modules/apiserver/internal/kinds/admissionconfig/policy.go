package admissionconfig

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	v1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	apiservercel "k8s.io/apiserver/pkg/cel"
	"k8s.io/apiserver/pkg/cel/environment"
)

const (
	maxAuditAnnotations     = 20
	maxValueExpressionBytes = 5 << 10
)

// Policy is one ValidatingAdmissionPolicy.
type Policy struct {
	origin
	Name      string
	Match     Match
	ParamKind *v1.ParamKind
	FailsOpen bool
	// ReadsNamespace is false if no expression can refer to namespaceObject, which then is not read.
	ReadsNamespace bool
	// Validator compiles on first use.
	Validator func() validating.Validator
}

// expressions are a policy's, but for its match conditions.
type expressions struct {
	variables []cel.NamedExpressionAccessor
	// messages has an entry for each validation, which is nil if that has no messageExpression.
	validations, messages, annotations []cel.ExpressionAccessor
}

func expressionsOf(spec *v1.ValidatingAdmissionPolicySpec) (all expressions) {
	for _, variable := range spec.Variables {
		all.variables = append(all.variables, &validating.Variable{Name: variable.Name, Expression: variable.Expression})
	}
	all.messages = make([]cel.ExpressionAccessor, len(spec.Validations))
	for i, check := range spec.Validations {
		all.validations = append(all.validations, &validating.ValidationCondition{Expression: check.Expression, Message: check.Message, Reason: check.Reason})
		if check.MessageExpression != "" {
			all.messages[i] = &validating.MessageExpressionCondition{MessageExpression: check.MessageExpression}
		}
	}
	for _, annotation := range spec.AuditAnnotations {
		all.annotations = append(all.annotations, &validating.AuditAnnotationCondition{Key: annotation.Key, ValueExpression: annotation.ValueExpression})
	}
	return all
}

func newPolicy(policy *v1.ValidatingAdmissionPolicy) indexed {
	name, spec := policy.Name, policy.Spec
	return &Policy{
		Name: name, Match: newMatch(spec.MatchConstraints), ParamKind: spec.ParamKind, FailsOpen: *spec.FailurePolicy == v1.Ignore,
		ReadsNamespace: strings.Contains(spec.String(), cel.NamespaceVarName),
		Validator:      sync.OnceValue(func() validating.Validator { return compilePolicy(name, &spec) }),
	}
}

func compilePolicy(name string, spec *v1.ValidatingAdmissionPolicySpec) validating.Validator {
	compiler, err := cel.NewCompositedCompiler(baseEnvironment())
	if err != nil {
		return validating.NewValidator(nil, nil, nil, nil, spec.FailurePolicy, err)
	}
	const mode = environment.StoredExpressions
	all, hasParams := expressionsOf(spec), spec.ParamKind != nil
	compiler.CompileAndStoreVariables(all.variables, inputs(hasParams, true), mode)
	return validating.NewValidator(
		compiler.CompileCondition(all.validations, inputs(hasParams, true), mode),
		compileConditions(spec.MatchConditions, hasParams, spec.FailurePolicy, "policy", name),
		compiler.CompileCondition(all.annotations, inputs(hasParams, true), mode),
		compiler.CompileCondition(all.messages, inputs(hasParams, false), mode),
		spec.FailurePolicy, nil,
	)
}

func defaultPolicy(policy *v1.ValidatingAdmissionPolicy) {
	setDefault(&policy.Spec.FailurePolicy, v1.Fail)
	defaultMatchResources(policy.Spec.MatchConstraints)
}

func validatePolicy(policy *v1.ValidatingAdmissionPolicy) field.ErrorList {
	spec, path := &policy.Spec, field.NewPath("spec")
	errs := slices.Concat(
		oneOf(path.Child("failurePolicy"), spec.FailurePolicy, v1.Fail, v1.Ignore),
		validateParamKind(spec.ParamKind, path.Child("paramKind")),
		validateMatchResources(spec.MatchConstraints, path.Child("matchConstraints")),
	)
	if spec.MatchConstraints == nil {
		errs = append(errs, field.Required(path.Child("matchConstraints"), ""))
	} else if len(spec.MatchConstraints.ResourceRules) == 0 {
		errs = append(errs, field.Required(path.Child("matchConstraints", "resourceRules"), ""))
	}
	errs = append(errs, validateConditions(spec.MatchConditions, spec.ParamKind != nil, path.Child("matchConditions"))...)

	compiler, err := cel.NewCompositedCompiler(baseEnvironment())
	if err != nil {
		return append(errs, field.InternalError(path, err))
	}
	check := policyCheck{expressionsOf(spec), policy, compiler}
	errs = append(errs, check.validateVariables(path.Child("variables"))...)
	if len(spec.Validations)+len(spec.AuditAnnotations) == 0 {
		const complaint = "validations or auditAnnotations must contain at least one item"
		return append(errs, field.Required(path.Child("validations"), complaint), field.Required(path.Child("auditAnnotations"), complaint))
	}
	return slices.Concat(errs, check.validateValidations(path.Child("validations")), check.validateAnnotations(path.Child("auditAnnotations")))
}

func validateParamKind(kind *v1.ParamKind, path *field.Path) (errs field.ErrorList) {
	if kind == nil {
		return nil
	}
	invalid := func(name, value, prefix string, complaints []string) {
		if len(complaints) > 0 {
			errs = append(errs, field.Invalid(path.Child(name), value, prefix+strings.Join(complaints, ",")))
		}
	}
	switch parsed, err := schema.ParseGroupVersion(kind.APIVersion); {
	case kind.APIVersion == "":
		errs = append(errs, field.Required(path.Child("apiVersion"), ""))
	case err != nil:
		invalid("apiVersion", kind.APIVersion, "", []string{err.Error()})
	case parsed.Version == "":
		invalid("apiVersion", kind.APIVersion, "", []string{"version must be specified"})
	default:
		if parsed.Group != "" {
			invalid("apiVersion", parsed.Group, "", validation.IsDNS1123Subdomain(parsed.Group))
		}
		invalid("apiVersion", parsed.Version, "", validation.IsDNS1035Label(parsed.Version))
	}
	if kind.Kind == "" {
		return append(errs, field.Required(path.Child("kind"), ""))
	}
	invalid("kind", kind.Kind, "may have mixed case, but should otherwise match: ", validation.IsDNS1035Label(strings.ToLower(kind.Kind)))
	return errs
}

// policyCheck validates a policy's expressions. Variables come first, since the others refer to them.
type policyCheck struct {
	expressions
	policy   *v1.ValidatingAdmissionPolicy
	compiler *cel.CompositedCompiler
}

func (c policyCheck) compile(expression cel.ExpressionAccessor, authorizer bool) cel.CompilationResult {
	return c.compiler.CompileCELExpression(expression, inputs(c.policy.Spec.ParamKind != nil, authorizer), environment.NewExpressions)
}

func (c policyCheck) validateVariables(list *field.Path) (errs field.ErrorList) {
	for i, variable := range c.variables {
		name, path := variable.GetName(), list.Index(i)
		if strings.TrimSpace(name) == "" {
			errs = append(errs, field.Required(path.Child("name"), "name is not specified"))
		} else if escaped, _ := apiservercel.Escape(name); escaped != name && !strings.Contains(name, "__") || len(content.IsCIdentifier(name)) > 0 {
			errs = append(errs, field.Invalid(path.Child("name"), name, "must be a valid CEL identifier"))
		}
		compiled := c.compiler.CompileAndStoreVariable(variable, inputs(c.policy.Spec.ParamKind != nil, true), environment.NewExpressions)
		errs = append(errs, checkExpression(compiled, path.Child("expression"), "expression is not specified")...)
	}
	return errs
}

func (c policyCheck) validateValidations(list *field.Path) (errs field.ErrorList) {
	for i, check := range c.policy.Spec.Validations {
		path := list.Index(i)
		errs = append(errs, checkExpression(c.compile(c.validations[i], true), path.Child("expression"), "expression is not specified")...)
		switch at := path.Child("messageExpression"); {
		case check.MessageExpression == "":
		case strings.TrimSpace(check.MessageExpression) == "":
			errs = append(errs, field.Invalid(at, check.MessageExpression, "must be non-empty if specified"))
		default:
			errs = append(errs, checkExpression(c.compile(c.messages[i], false), at, "")...)
		}
		switch message := strings.TrimSpace(check.Message); {
		case message == "" && check.Message != "":
			errs = append(errs, field.Invalid(path.Child("message"), check.Message, "must be non-empty if specified"))
		case strings.ContainsAny(message, "\r\n"):
			errs = append(errs, field.Invalid(path.Child("message"), check.Message, "must not contain line breaks"))
		}
		errs = append(errs, oneOf(path.Child("reason"), check.Reason,
			metav1.StatusReasonForbidden, metav1.StatusReasonInvalid, metav1.StatusReasonRequestEntityTooLarge)...)
	}
	return errs
}

func (c policyCheck) validateAnnotations(list *field.Path) (errs field.ErrorList) {
	annotations, keys := c.policy.Spec.AuditAnnotations, seen{}
	if len(annotations) > maxAuditAnnotations {
		return field.ErrorList{field.Invalid(list, annotations, fmt.Sprintf("must not have more than %d auditAnnotations", maxAuditAnnotations))}
	}
	for i, annotation := range annotations {
		path, qualified := list.Index(i), c.policy.Name+"/"+annotation.Key
		errs = append(errs, invalidIf(path.Child("key"), qualified, content.IsLabelKey(qualified))...)
		if at := path.Child("valueExpression"); len(strings.TrimSpace(annotation.ValueExpression)) > maxValueExpressionBytes {
			errs = append(errs, field.Required(at, fmt.Sprintf("must not exceed %d bytes in length", maxValueExpressionBytes)))
		} else {
			errs = append(errs, checkExpression(c.compile(c.annotations[i], true), at, "valueExpression is not specified")...)
		}
		errs = append(errs, keys.once(path.Child("key"), annotation.Key)...)
	}
	return errs
}
