package registry

import (
	"slices"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Subresource is an endpoint below an object.
type Subresource struct {
	Name  string
	Verbs []string
	// Kind is what it takes and returns.
	Kind schema.GroupVersionKind
}

var editVerbs = []string{"get", "patch", "update"}

// Subresources lists the endpoints that discovery shows for this version.
func (v *Version) Subresources() []Subresource {
	var all []Subresource
	if v.Status {
		all = append(all, Subresource{Name: "status", Verbs: editVerbs, Kind: v.Type.GroupVersionKind()})
	}
	if v.Scale != nil {
		all = append(all, Subresource{Name: "scale", Verbs: editVerbs, Kind: autoscalingv1.SchemeGroupVersion.WithKind("Scale")})
	}
	return append(all, v.Kind.Subresources...)
}

// Verbs lists what may be done to the main resource, or to a subresource. It is nil if there is no such subresource.
func (v *Version) Verbs(subresource string) []string {
	switch stored := v.Kind.Answer == nil; {
	case subresource == "":
		return v.Kind.Verbs
	// Every object has these two. Discovery leaves them out, so that a defined kind looks as it does in Kubernetes.
	case subresource == "finalizers" && stored:
		return []string{"get", "update"}
	case subresource == "deletion-blockers" && stored:
		return []string{"get"}
	}
	all := v.Subresources()
	if at := slices.IndexFunc(all, func(s Subresource) bool { return s.Name == subresource }); at >= 0 {
		return all[at].Verbs
	}
	return nil
}
