package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// FinalizerChange is the body of a PUT to the subresource finalizers.
type FinalizerChange struct {
	Add    []string `json:"add,omitempty"`
	Remove []string `json:"remove,omitempty"`
}

// DeletionBlockers is the subresource deletion-blockers: what must go before an object can.
type DeletionBlockers struct {
	metav1.TypeMeta `json:",inline"`

	Blockers []Blocker `json:"blockers"`
	// HiddenBlockers counts those that the caller may not get.
	HiddenBlockers int `json:"hiddenBlockers"`
	// Truncated says that there are more than were looked at.
	Truncated bool `json:"truncated,omitempty"`
}

// How a Blocker holds an object up.
const (
	RelationshipChild     = "child"
	RelationshipDependent = "dependent"
)

// Blocker is a child, or a dependent with blockOwnerDeletion.
type Blocker struct {
	Relationship      string       `json:"relationship"`
	APIVersion        string       `json:"apiVersion"`
	Kind              string       `json:"kind"`
	Namespace         string       `json:"namespace,omitempty"`
	Name              string       `json:"name"`
	UID               types.UID    `json:"uid"`
	DeletionTimestamp *metav1.Time `json:"deletionTimestamp,omitempty"`
	Finalizers        []string     `json:"finalizers,omitempty"`
}
