package rule

import (
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"rise.dev/rise/modules/apiserver/internal/tree"
	"rise.dev/rise/platform/api/v1alpha1"
)

// The prefixes of subjects.
const (
	UserPrefix           = "user:"
	GroupPrefix          = "group:"
	ServiceAccountPrefix = "serviceaccount:"
	ControllerPrefix     = "controller:"
	OrgPrefix            = "org:"
	// ForeignPrefix marks a Kubernetes group name that only an impersonated caller can carry.
	ForeignPrefix = "foreign:"
)

// IsTemplate reports whether the subject is read from a label.
func IsTemplate(subject string) bool {
	return subject == v1alpha1.TemplateSubject || subject == v1alpha1.TemplateUser || subject == v1alpha1.TemplateGroup
}

// ReadTemplate gives the name of the User or of the Group that a label value stands for. The other is empty.
func ReadTemplate(template, value string) (user, group string) {
	switch template {
	case v1alpha1.TemplateUser:
		return value, ""
	case v1alpha1.TemplateGroup:
		return "", value
	}
	switch kind, name, _ := strings.Cut(value, "."); kind {
	case "user":
		return name, ""
	case "group":
		return "", name
	}
	return "", ""
}

// Subject names the identity or Group with that kind, namespace and name. It is empty for other kinds.
func Subject(kind tree.Kind, namespace, name string) string {
	switch kind {
	case tree.User:
		return UserPrefix + name
	case tree.Controller:
		return ControllerPrefix + name
	case tree.Group:
		return GroupPrefix + namespace + "/" + name
	case tree.ServiceAccount:
		return ServiceAccountPrefix + namespace + "/" + name
	default:
		return ""
	}
}

// ParseSubject gives the object behind a literal subject: for "org:<name>", the Organization.
// The kind is tree.Root for any other text.
func ParseSubject(subject string) (kind tree.Kind, namespace, name string) {
	prefix, rest, _ := strings.Cut(subject, ":")
	namespace, name, nested := strings.Cut(rest, "/")
	switch {
	case prefix == "user":
		return tree.User, "", rest
	case prefix == "controller":
		return tree.Controller, "", rest
	case prefix == "org":
		return tree.Organization, "", rest
	case prefix == "group" && nested:
		return tree.Group, namespace, name
	case prefix == "serviceaccount" && nested:
		return tree.ServiceAccount, namespace, name
	}
	return tree.Root, "", ""
}

// HomeOf names the Organization that a subject belongs to by its very name, if any.
func HomeOf(subject string) string {
	if namespace, ok := strings.CutPrefix(subject, serviceaccount.ServiceAccountGroupPrefix); ok {
		return Top(namespace, "")
	}
	kind, namespace, name := ParseSubject(subject)
	if kind == tree.Organization {
		return name
	}
	return Top(namespace, "")
}

// Username gives an identity's Kubernetes user name.
func Username(subject string) string {
	switch kind, namespace, name := ParseSubject(subject); kind {
	case tree.User:
		return name
	case tree.ServiceAccount:
		return serviceaccount.MakeUsername(namespace, name)
	default:
		return subject
	}
}

// FromUsername undoes Username.
func FromUsername(username string) string {
	if namespace, name, err := serviceaccount.SplitUsername(username); err == nil {
		return Subject(tree.ServiceAccount, namespace, name)
	}
	if strings.HasPrefix(username, ControllerPrefix) {
		return username
	}
	return UserPrefix + username
}

// FromGroupName gives the subject for a Kubernetes group name.
func FromGroupName(name string) string {
	switch {
	case name == v1alpha1.SubjectAuthenticated, name == serviceaccount.AllServiceAccountsGroup,
		strings.HasPrefix(name, serviceaccount.ServiceAccountGroupPrefix), strings.HasPrefix(name, OrgPrefix):
		return name
	case strings.Contains(name, "/"):
		return GroupPrefix + name
	default:
		return ForeignPrefix + name
	}
}

// FromRBAC gives the subjects that a binding in namespace reaches by naming one RBAC subject.
func FromRBAC(subject rbacv1.Subject, namespace string) []string {
	switch subject.Kind {
	case rbacv1.UserKind:
		return []string{FromUsername(subject.Name)}
	case rbacv1.ServiceAccountKind:
		if subject.Namespace != "" {
			namespace = subject.Namespace
		}
		return []string{Subject(tree.ServiceAccount, namespace, subject.Name)}
	case rbacv1.GroupKind:
		group := FromGroupName(subject.Name)
		if namespace != "" && strings.HasPrefix(group, ForeignPrefix) {
			return []string{group, Subject(tree.Group, Top(namespace, ""), subject.Name)}
		}
		return []string{group}
	default:
		return nil
	}
}
