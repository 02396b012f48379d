package core

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"rise.dev/rise/modules/apiserver/internal/gotype"
	"rise.dev/rise/modules/apiserver/internal/registry"
)

// The limits on an Event that has an eventTime, in bytes.
const (
	maxEventWord = 128
	maxEventNote = 1024
)

// validateEvent has the rules of both groups. Like Kubernetes, it calls the fields by the core
// group's names, all but the reporter.
func validateEvent(event *corev1.Event, reporterField string) (errs field.ErrorList) {
	if !mayBeAbout(event) {
		errs = append(errs, field.Invalid(field.NewPath("involvedObject", "namespace"), event.InvolvedObject.Namespace, "does not match event.namespace"))
	}
	if event.EventTime.IsZero() {
		return errs
	}
	require := func(name, value string) {
		if value == "" {
			errs = append(errs, field.Required(field.NewPath(name), ""))
		}
	}
	limit := func(name, value string, most int) {
		if len(value) > most {
			errs = append(errs, field.Invalid(field.NewPath(name), "", fmt.Sprintf("can have at most %d characters", most)))
		}
	}
	require(reporterField, event.ReportingController)
	errs = append(errs, invalid(field.NewPath(reporterField), event.ReportingController, validation.IsQualifiedName(event.ReportingController))...)
	for _, word := range [][2]string{{"reportingInstance", event.ReportingInstance}, {"action", event.Action}, {"reason", event.Reason}} {
		require(word[0], word[1])
		limit(word[0], word[1], maxEventWord)
	}
	limit("message", event.Message, maxEventNote)
	return errs
}

// mayBeAbout reports whether an Event is in the right namespace for its object.
func mayBeAbout(event *corev1.Event) bool {
	timed := !event.EventTime.IsZero()
	if event.InvolvedObject.Namespace == "" {
		return event.Namespace == metav1.NamespaceDefault || timed && event.Namespace == metav1.NamespaceSystem
	}
	return timed || event.Namespace == event.InvolvedObject.Namespace
}

// validateNewerEvent has the stricter rules of events.k8s.io.
func validateNewerEvent(_ *registry.Write, event, old *corev1.Event) field.ErrorList {
	errs := append(validateEvent(event, "reportingController"), gotype.ValidateFinalizers(event.Finalizers)...)
	if old == nil {
		return slices.Concat(errs, validateSeries(event.Series), validateFirstReport(event))
	}
	if !equality.Semantic.DeepEqual(event.Series, old.Series) {
		errs = append(errs, validateSeries(event.Series)...)
	}
	keep := func(name string, value, was any) {
		errs = append(errs, apivalidation.ValidateImmutableField(value, was, field.NewPath(name))...)
	}
	keep("involvedObject", event.InvolvedObject, old.InvolvedObject)
	keep("reason", event.Reason, old.Reason)
	keep("message", event.Message, old.Message)
	keep("source", event.Source, old.Source)
	keep("firstTimestamp", event.FirstTimestamp, old.FirstTimestamp)
	keep("lastTimestamp", event.LastTimestamp, old.LastTimestamp)
	keep("count", event.Count, old.Count)
	keep("type", event.Type, old.Type)
	keep("eventTime", event.EventTime, old.EventTime)
	keep("action", event.Action, old.Action)
	keep("related", event.Related, old.Related)
	keep("reportingController", event.ReportingController, old.ReportingController)
	keep("reportingInstance", event.ReportingInstance, old.ReportingInstance)
	return errs
}

func validateSeries(series *corev1.EventSeries) (errs field.ErrorList) {
	if series == nil {
		return nil
	}
	if series.Count < 2 {
		errs = append(errs, field.Invalid(field.NewPath("series", "count"), "", "should be at least 2"))
	}
	if series.LastObservedTime.IsZero() {
		errs = append(errs, field.Required(field.NewPath("series", "lastObservedTime"), ""))
	}
	return errs
}

func validateFirstReport(event *corev1.Event) (errs field.ErrorList) {
	if event.EventTime.IsZero() {
		errs = append(errs, field.Required(field.NewPath("eventTime"), ""))
	}
	if event.Type != corev1.EventTypeNormal && event.Type != corev1.EventTypeWarning {
		errs = append(errs, field.Invalid(field.NewPath("type"), "", "has invalid value: "+event.Type))
	}
	unset := func(name string, is bool) {
		if !is {
			errs = append(errs, field.Invalid(field.NewPath(name), "", "needs to be unset"))
		}
	}
	unset("firstTimestamp", event.FirstTimestamp.IsZero())
	unset("lastTimestamp", event.LastTimestamp.IsZero())
	unset("count", event.Count == 0)
	unset("source", event.Source == corev1.EventSource{})
	return errs
}
