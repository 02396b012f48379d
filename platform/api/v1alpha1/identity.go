package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Object is a resource with a spec of type S.
type Object[S any] struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec S `json:"spec"`
}

// The identity kinds. TrustPolicy is both ServiceAccountTrustPolicy and ControllerTrustPolicy.
type (
	User            = Object[UserSpec]
	UserIdentity    = Object[UserIdentitySpec]
	Group           = Object[GroupSpec]
	GroupMembership = Object[GroupMembershipSpec]
	Controller      = Object[ControllerSpec]
	TrustPolicy     = Object[TrustPolicySpec]
)

// IsActive reads an active field, which defaults to true.
func IsActive(active *bool) bool { return active == nil || *active }

// UserSpec describes a person.
type UserSpec struct {
	DisplayName  string `json:"displayName,omitempty"`
	PrimaryEmail string `json:"primaryEmail,omitempty"`
	Active       *bool  `json:"active,omitempty"`
}

// Login is an account at an identity provider.
type Login struct {
	Issuer  string `json:"issuer"`
	Subject string `json:"subject"`
}

// UserIdentitySpec maps a login to the parent User.
type UserIdentitySpec struct {
	Login `json:",inline"`

	Active *bool `json:"active,omitempty"`
}

// GroupSpec describes a set of Users in an Organization.
type GroupSpec struct {
	DisplayName string `json:"displayName,omitempty"`
}

// GroupMembershipSpec puts a User in the parent Group.
type GroupMembershipSpec struct {
	UserRef UserRef `json:"userRef"`
}

// UserRef pins a User, so that a later namesake inherits nothing.
type UserRef struct {
	Name string    `json:"name"`
	UID  types.UID `json:"uid,omitempty"`
}

// ControllerSpec describes a program that acts across Organizations.
type ControllerSpec struct {
	Active *bool `json:"active,omitempty"`
	// Endpoint is the HTTPS URL that forwarded subresources go to.
	Endpoint string `json:"endpoint,omitempty"`
	// CABundle holds the PEM certificates that verify Endpoint.
	CABundle []byte `json:"caBundle,omitempty"`
}

// TrustPolicySpec says who may obtain the parent identity's tokens:
// the holder of a matching JWT from Issuer, or of the private half of PublicKey.
type TrustPolicySpec struct {
	Issuer string `json:"issuer,omitempty"`
	// Claims must all match; "*" in a value is a glob.
	Claims map[string]string `json:"claims,omitempty"`
	// Condition is a CEL expression over the claims.
	Condition string `json:"condition,omitempty"`
	// PublicKey is PEM.
	PublicKey string `json:"publicKey,omitempty"`
}
