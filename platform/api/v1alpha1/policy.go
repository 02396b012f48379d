package v1alpha1

import (
	"encoding/json"
	"slices"
)

// The policy kinds. The Platform kinds live at the root, the others in an Organization.
type (
	Role                = Object[RoleSpec]
	RoleBinding         = Object[BindingSpec]
	PlatformRole        = Role
	PlatformRoleBinding = RoleBinding
)

// Wildcard stands for every value of a list, or every scope.
const Wildcard = "*"

// List is a list of strings that may be written as a bare "*".
type List []string

// All is the list that holds everything.
func All() List { return List{Wildcard} }

// IsAll reports whether the list holds the wildcard.
func (l List) IsAll() bool { return slices.Contains(l, Wildcard) }

// MarshalJSON writes a lone wildcard as "*".
func (l List) MarshalJSON() ([]byte, error) {
	if len(l) == 1 && l.IsAll() {
		return json.Marshal(Wildcard)
	}
	return json.Marshal([]string(l))
}

// UnmarshalJSON reads a list of strings or "*".
func (l *List) UnmarshalJSON(data []byte) error {
	if string(data) == `"*"` {
		*l = All()
		return nil
	}
	return json.Unmarshal(data, (*[]string)(l))
}

// Effect says whether a statement allows or denies.
type Effect string

// The effects.
const (
	Allow Effect = "Allow"
	Deny  Effect = "Deny"
)

// Permission is a set of actions.
type Permission struct {
	Verbs List `json:"verbs"`
	// Kinds are "<group>/<Kind>" or "<group>/*". The core group is "core".
	Kinds List `json:"kinds"`
	// Subresources, if set, replace the main resource.
	Subresources List `json:"subresources,omitzero"`
	Names        List `json:"names,omitzero"`
}

// Statement allows or denies a set of actions.
type Statement struct {
	Effect     Effect `json:"effect"`
	Permission `json:",inline"`
}

// RoleSpec is the content of a Role or PlatformRole.
type RoleSpec struct {
	Statements []Statement `json:"statements"`
}

// Membership limits a PlatformRoleBinding by the caller's Organizations.
type Membership string

// The membership rules.
const (
	MembershipAny                  Membership = "Any"
	MembershipResourceOrganization Membership = "ResourceOrganization"
)

// BindingSpec is the content of a RoleBinding or PlatformRoleBinding.
type BindingSpec struct {
	Subject string `json:"subject"`
	// Scope is "*" or "<group>/<Kind>/<ancestors>/<name>": that object and its subtree.
	Scope             string         `json:"scope,omitempty"`
	LabelSelector     *LabelSelector `json:"labelSelector,omitempty"`
	RoleRef           RoleRef        `json:"roleRef"`
	SubjectMembership Membership     `json:"subjectMembership,omitempty"`
}

// LabelSelector selects on one effective label. Without Value, any value matches.
type LabelSelector struct {
	Key   string  `json:"key"`
	Value *string `json:"value,omitempty"`
}

// RoleRef names a PlatformRole, or a Role of the binding's Organization.
type RoleRef struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
}

// AuthorizationDetailType is the only type of AuthorizationDetail.
const AuthorizationDetailType = "rise.dev/rbac"

// AuthorizationDetail is one entry of a token's cap. The union of the entries limits the token and grants nothing.
type AuthorizationDetail struct {
	Type        string       `json:"type"`
	Scope       string       `json:"scope"`
	Permissions []Permission `json:"permissions"`
}
