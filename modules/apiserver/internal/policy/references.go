package policy

import (
	"bytes"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"rise.dev/rise/modules/apiserver/internal/policy/rule"
	"rise.dev/rise/modules/apiserver/internal/tree"
	"rise.dev/rise/platform/api/v1alpha1"
)

// PinMember defaults a membership's UID to that of the User it names, if there is one.
func (s *State) PinMember(spec *v1alpha1.GroupMembershipSpec) {
	if spec.UserRef.UID == "" {
		spec.UserRef.UID = s.identity(rule.UserPrefix + spec.UserRef.Name).uid
	}
}

// DefaultGroup records the Controller that creates a Group, and keeps that record through an update that leaves it out.
func (c *Caller) DefaultGroup(group, old *v1alpha1.Group) {
	syncedBy, _ := c.Controller()
	if old != nil {
		syncedBy = old.Annotations[v1alpha1.AnnotationSyncedBy]
	}
	if syncedBy != "" && !metav1.HasAnnotation(group.ObjectMeta, v1alpha1.AnnotationSyncedBy) {
		metav1.SetMetaDataAnnotation(&group.ObjectMeta, v1alpha1.AnnotationSyncedBy, syncedBy)
	}
}

// CheckReferences checks that the subject, scope or User that a write newly names exists. It must come after
// the gate, since it tells what exists. For a scope that is not a parent, and so not in State, it asks stored.
func (s *State) CheckReferences(w Write, stored func(kind Kind, namespace, name string) bool) field.ErrorList {
	var errs field.ErrorList
	spec := field.NewPath("spec")
	switch {
	case w.New == nil:
	case w.New.Kind == membershipKind && w.Old == nil:
		now, _ := specOf[v1alpha1.GroupMembershipSpec](w.New)
		if ref := now.UserRef; !s.exists(tree.User, ref.Name) || s.identity(rule.UserPrefix+ref.Name).uid != ref.UID {
			errs = append(errs, field.NotFound(spec.Child("userRef"), ref.Name))
		}
	case w.New.Kind == bindingKind || w.New.Kind == platformBindingKind:
		was, now := specsOf[v1alpha1.BindingSpec](w)
		kind, namespace, name := rule.ParseSubject(now.Subject)
		if now.Subject != was.Subject && kind != tree.Root && !s.exists(kind, tree.Join(namespace, name)) {
			errs = append(errs, field.NotFound(spec.Child("subject"), now.Subject))
		}
		if scope, _ := rule.ParseScope(now.Scope); now.Scope != was.Scope && !s.scopeExists(scope, stored) {
			errs = append(errs, field.NotFound(spec.Child("scope"), now.Scope))
		}
	}
	return errs
}

func (s *State) scopeExists(scope rule.Scope, stored func(Kind, string, string) bool) bool {
	if node := rule.NodeKind(scope.Kind); node != tree.Root {
		return s.tree.Get(node, tree.Join(scope.Namespace, scope.Name)) != nil
	}
	kind, served := s.kinds.Get(kindKey(scope.Kind.Group, scope.Kind.Kind, ""))
	return scope.IsAll() || served && (kind.Parent == tree.Root) == (scope.Namespace == "") && stored(kind, scope.Namespace, scope.Name)
}

// specsOf parses both sides of a write that has a New. A missing Old gives the zero spec.
func specsOf[S any](w Write) (was, now S) {
	if w.Old != nil {
		was, _ = specOf[S](w.Old)
	}
	now, _ = specOf[S](w.New)
	return was, now
}

// CheckReserved refuses a write, of any kind, to what only operators or a Group's own Controller may set:
// with 422 where it may not be at all, and otherwise with 403. Apply the server's own defaults afterwards.
func (c *Caller) CheckReserved(w Write) error {
	o := w.New
	if o == nil {
		return nil
	}
	var reason error
	for _, key := range [...]string{v1alpha1.LabelController, v1alpha1.LabelRegistryController} {
		old, had := w.oldLabels()[key]
		value, has := o.Labels[key]
		switch {
		case had == has && old == value:
		case has && rule.NodeKind(o.Kind) != tree.Organization:
			return apierrors.NewInvalid(o.Kind, o.Name, field.ErrorList{
				field.Forbidden(field.NewPath("metadata", "labels").Key(key), "this label is valid only on an Organization"),
			})
		default:
			reason = fmt.Errorf("only an operator may change the label %s", key)
		}
	}
	if reason = errors.Join(reason, c.checkReservedFields(w)); reason == nil || c.operator {
		return nil
	}
	return c.state.forbid(o, reason)
}

func (c *Caller) checkReservedFields(w Write) error {
	switch rule.NodeKind(w.New.Kind) {
	case tree.Controller:
		if was, now := specsOf[v1alpha1.ControllerSpec](w); was.Endpoint != now.Endpoint || !bytes.Equal(was.CABundle, now.CABundle) {
			return errors.New("only an operator may change spec.endpoint or spec.caBundle")
		}
	case tree.Group:
		allowed, _ := c.Controller()
		if w.Old != nil {
			allowed = w.Old.Annotations[v1alpha1.AnnotationSyncedBy]
		}
		if value := w.New.Annotations[v1alpha1.AnnotationSyncedBy]; value != allowed && (value != "" || w.Old != nil) {
			return fmt.Errorf("the annotation %s is set once, by the Controller it names when that creates the Group", v1alpha1.AnnotationSyncedBy)
		}
	default:
	}
	return nil
}

func (s *State) forbid(o *Object, reason error) error {
	request := Request{Kind: s.kindOf(o.Kind, o.Namespace)}
	return apierrors.NewForbidden(request.resource(), o.Name, reason)
}
