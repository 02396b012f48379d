// Package v1alpha1 has the wire types and well-known names of Rise's identity and policy API.
package v1alpha1

import "k8s.io/apimachinery/pkg/runtime/schema"

// The API group and version.
const (
	GroupName  = "rise.dev"
	Version    = "v1alpha1"
	APIVersion = GroupName + "/" + Version
)

// GroupVersion is the group and version of the kinds in this package.
var GroupVersion = schema.GroupVersion{Group: GroupName, Version: Version}

// The kinds.
const (
	KindOrganization              = "Organization"
	KindProject                   = "Project"
	KindEnvironment               = "Environment"
	KindUser                      = "User"
	KindUserIdentity              = "UserIdentity"
	KindGroup                     = "Group"
	KindGroupMembership           = "GroupMembership"
	KindController                = "Controller"
	KindServiceAccountTrustPolicy = "ServiceAccountTrustPolicy"
	KindControllerTrustPolicy     = "ControllerTrustPolicy"
	KindRole                      = "Role"
	KindRoleBinding               = "RoleBinding"
	KindPlatformRole              = "PlatformRole"
	KindPlatformRoleBinding       = "PlatformRoleBinding"
)

// Labels.
const (
	// LabelOwner holds "user.<name>" or "group.<name>".
	LabelOwner = "rise.dev/owner"
	// LabelController names the Controller that runs an Organization's workloads.
	LabelController = "rise.dev/controller"
	// LabelRegistryController names the Controller that runs an Organization's registry.
	LabelRegistryController = "rise.dev/registry-controller"
	// LabelProtected marks a write-only Secret.
	LabelProtected = "rise.dev/protected"
)

// IsOrganizationLabel reports whether the label is valid only on Organizations and written only by operators.
func IsOrganizationLabel(key string) bool {
	return key == LabelController || key == LabelRegistryController
}

// Annotations.
const (
	// AnnotationParent fixes the scope kind in which a definition's objects live.
	AnnotationParent = "rise.dev/parent"
	// AnnotationStatusMode, set to StatusModeControllers, gives each Controller a status slot.
	AnnotationStatusMode  = "rise.dev/status-mode"
	StatusModeControllers = "controllers"
	// AnnotationFamily joins a definition to a ResourceFamily.
	AnnotationFamily = "rise.dev/family"
	// AnnotationSyncedBy names the Controller that created a Group to mirror a directory.
	AnnotationSyncedBy = "rise.dev/synced-by"
)

// Finalizers.
const (
	// SystemFinalizerPrefix starts the finalizers that only the server changes.
	SystemFinalizerPrefix = "system.rise.dev/"
	// FinalizerCascadeDeletion holds a parent until its children are gone.
	FinalizerCascadeDeletion = SystemFinalizerPrefix + "cascade-deletion"
)

// Seeded objects.
const (
	AdminUser         = "admin"
	RoleSystemAdmin   = "system-admin"
	RoleOrgAdmin      = "org-admin"
	RoleResourceOwner = "resource-owner"
	RoleProjectOwner  = "project-owner"
)

// Virtual subjects, and the templates that read a subject from a label.
const (
	SubjectAuthenticated = "system:authenticated"
	SubjectOperators     = "system:operators"
	TemplateUser         = "user:${ref.name}"
	TemplateGroup        = "group:${ref.name}"
	TemplateSubject      = "${ref.subject}"
)
