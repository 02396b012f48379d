package main

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Link is a short name for a web address. chart/crds/links.yaml defines the kind.
type Link struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec   LinkSpec   `json:"spec"`
	Status LinkStatus `json:"status,omitzero"`
}

// LinkSpec is what a user asks for.
type LinkSpec struct {
	URL   string `json:"url"`
	Title string `json:"title,omitempty"`
}

// LinkStatus is what the operator reports.
type LinkStatus struct {
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// LinkList is a list of Links.
type LinkList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []Link `json:"items"`
}

func addLinks(scheme *runtime.Scheme) {
	version := schema.GroupVersion{Group: "example.com", Version: "v1"}
	scheme.AddKnownTypes(version, &Link{}, &LinkList{})
	metav1.AddToGroupVersion(scheme, version)
}

func (l *Link) deepCopy() *Link {
	clone := *l
	l.DeepCopyInto(&clone.ObjectMeta)
	clone.Status.Conditions = slices.Clone(l.Status.Conditions)
	return &clone
}

// DeepCopyObject implements runtime.Object.
func (l *Link) DeepCopyObject() runtime.Object { return l.deepCopy() }

// DeepCopyObject implements runtime.Object.
func (l *LinkList) DeepCopyObject() runtime.Object {
	clone := &LinkList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy(), Items: make([]Link, len(l.Items))}
	for i := range l.Items {
		clone.Items[i] = *l.Items[i].deepCopy()
	}
	return clone
}
