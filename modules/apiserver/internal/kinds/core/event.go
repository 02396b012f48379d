package core

import (
	"cmp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/api/meta/table"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"rise.dev/rise/modules/apiserver/internal/gotype"
	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/registry"
)

// newerEventNames has the fields that events.k8s.io calls otherwise than the core group does.
var newerEventNames = map[string]string{
	"involvedObject": "regarding", "message": "note", "reportingComponent": "reportingController",
	"source": "deprecatedSource", "count": "deprecatedCount",
	"firstTimestamp": "deprecatedFirstTimestamp", "lastTimestamp": "deprecatedLastTimestamp",
}

// eventKinds returns the core group's Event, which is stored, and that of events.k8s.io, which is a view of it.
func eventKinds(lifetime time.Duration) (stored, view *registry.Kind) {
	stored = newCoreKind[corev1.Event]("Event", nil, "ev")
	stored.CreateOnUpdate, stored.Lifetime, stored.ValidateName = true, lifetime, validateEventName
	validateStored := gotype.Validator(func(_ *registry.Write, event, _ *corev1.Event) field.ErrorList {
		return validateEvent(event, "reportingComponent")
	})
	stored.Validate = func(write *registry.Write) field.ErrorList {
		if write.Resource.Group == eventsv1.GroupName {
			return nil // the view's rules include these
		}
		return validateStored(write)
	}
	stored.Versions[0].Table = eventTable()
	stored.Versions[0].Selectable = append(eventFields("involvedObject", "reportingComponent"), registry.Field{Name: "source", Compute: eventSource})

	view = gotype.NewKind[eventsv1.Event](eventsv1.SchemeGroupVersion.WithKind("Event"), "events", nil)
	view.Parent, view.Names.ShortNames, view.Traits = stored.Parent, stored.Names.ShortNames, stored.Traits
	view.Versions[0].Selectable = eventFields("regarding", "reportingController")
	showEvents(view, stored.Complete())
	return stored, view.Complete()
}

// validateEventName is lax, since recorders name an Event after its object, whatever that is called.
func validateEventName(name string, prefix bool) []string {
	if prefix {
		return content.IsPathSegmentPrefix(name)
	}
	return content.IsPathSegmentName(name)
}

// showEvents makes one kind the view of the other.
func showEvents(view, stored *registry.Kind) {
	olderNames := map[string]string{}
	for older, newer := range newerEventNames {
		olderNames[newer] = older
	}
	asStored := func(event *object.Object) (*object.Object, error) {
		return renameFields(event, olderNames, stored.Storage)
	}
	view.View = &registry.View{
		Collection: stored.Collection, InvalidAs: stored,
		Base: func(namespace, name string) (*registry.Kind, string, string) { return stored, namespace, name },
		Present: func(event *object.Object) (*object.Object, error) {
			return renameFields(event, newerEventNames, view.Storage)
		},
		Absorb: func(event, _ *object.Object) (*object.Object, error) { return asStored(event) },
	}
	view.Validate = func(write *registry.Write) field.ErrorList {
		older := *write
		var errs [2]error
		if older.Object, errs[0] = asStored(write.Object); write.Old != nil {
			older.Old, errs[1] = asStored(write.Old)
		}
		if err := cmp.Or(errs[:]...); err != nil {
			return field.ErrorList{field.InternalError(nil, err)}
		}
		return gotype.Validator(validateNewerEvent)(&older)
	}
	view.Versions[0].Table = func() registry.Table {
		older := stored.Storage.Table()
		return registry.Table{Columns: older.Columns, Cells: func(event *object.Object) ([]any, error) {
			event, err := asStored(event)
			if err != nil {
				return nil, err
			}
			return older.Cells(event)
		}}
	}
}

// renameFields returns an Event as the other group has it.
func renameFields(event *object.Object, names map[string]string, version *registry.Version) (*object.Object, error) {
	renamed := &object.Object{TypeMeta: version.Type, ObjectMeta: event.ObjectMeta, Fields: make(map[string]any, len(event.Fields))}
	for name, value := range event.Fields {
		renamed.Fields[cmp.Or(names[name], name)] = value
	}
	// The two types leave out different empty fields.
	_, err := version.Schema.Prune(renamed)
	return renamed, err
}

// eventFields lists what selectors may name. Clients look for the Events of one object, so only its name and UID are indexed.
func eventFields(subject, reporter string) []registry.Field {
	var fields []registry.Field
	for _, name := range []string{"kind", "namespace", "name", "uid", "apiVersion", "resourceVersion", "fieldPath"} {
		fields = append(fields, registry.Field{Name: subject + "." + name, Path: []string{subject, name}, Indexed: name == "name" || name == "uid"})
	}
	for _, name := range []string{"reason", "type", reporter} {
		fields = append(fields, registry.Field{Name: name, Path: []string{name}})
	}
	return fields
}

func eventSource(event *object.Object) string {
	component, _ := object.Lookup(event.Fields, "source", "component").(string)
	reporter, _ := event.Fields["reportingComponent"].(string)
	return cmp.Or(component, reporter)
}

func eventTable() func() registry.Table {
	type column = gotype.Column[corev1.Event]
	name := gotype.NameColumn[corev1.Event]()
	name.Wide = true
	return gotype.Table(
		column{Name: "Last Seen", Description: "How long ago it last happened.", Cell: func(event *corev1.Event) any {
			return table.ConvertToHumanReadableDateType(lastSeen(event))
		}},
		column{Name: "Type", Description: "Normal or Warning.", Cell: func(event *corev1.Event) any { return event.Type }},
		column{Name: "Reason", Description: "Why it happened, in one word.", Cell: func(event *corev1.Event) any { return event.Reason }},
		column{Name: "Object", Description: "What it is about.", Cell: func(event *corev1.Event) any {
			return joinUnlessEmpty(strings.ToLower(event.InvolvedObject.Kind), "/", event.InvolvedObject.Name)
		}},
		column{Name: "Subobject", Wide: true, Description: "Which part of the object it is about.", Cell: func(event *corev1.Event) any {
			return event.InvolvedObject.FieldPath
		}},
		column{Name: "Source", Wide: true, Description: "Who reported it.", Cell: func(event *corev1.Event) any {
			return joinUnlessEmpty(cmp.Or(event.Source.Component, event.ReportingController), ", ", cmp.Or(event.Source.Host, event.ReportingInstance))
		}},
		column{Name: "Message", Description: "What happened.", Cell: func(event *corev1.Event) any { return strings.TrimSpace(event.Message) }},
		column{Name: "First Seen", Wide: true, Description: "How long ago it first happened.", Cell: func(event *corev1.Event) any {
			return table.ConvertToHumanReadableDateType(firstSeen(event))
		}},
		column{Name: "Count", Wide: true, Description: "How often it has happened.", Cell: func(event *corev1.Event) any {
			if event.Series != nil {
				return int64(event.Series.Count)
			}
			return int64(cmp.Or(event.Count, 1))
		}},
		name,
	)
}

func joinUnlessEmpty(first, separator, second string) string {
	if second == "" {
		return first
	}
	return first + separator + second
}

func firstSeen(event *corev1.Event) metav1.Time {
	if event.FirstTimestamp.IsZero() {
		return metav1.Time(event.EventTime)
	}
	return event.FirstTimestamp
}

func lastSeen(event *corev1.Event) metav1.Time {
	switch {
	case event.Series != nil:
		return metav1.Time(event.Series.LastObservedTime)
	case event.LastTimestamp.IsZero():
		return firstSeen(event)
	default:
		return event.LastTimestamp
	}
}
