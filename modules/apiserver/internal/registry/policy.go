package registry

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/policy"
	"rise.dev/rise/modules/apiserver/internal/store"
	"rise.dev/rise/modules/apiserver/internal/tree"
)

// ForPolicy describes the kind to the authorization engine.
func (k *Kind) ForPolicy() policy.Kind {
	return policy.Kind{Group: k.Group, Kind: k.Names.Kind, Plural: k.Names.Plural, Parent: k.Parent}
}

// PolicyObject describes an object to the authorization engine. A nil object gives nil.
func (k *Kind) PolicyObject(obj *object.Object) (described *policy.Object, err error) {
	if obj == nil {
		return nil, nil //nolint:nilnil // the side of a write that does not exist
	}
	described = &policy.Object{
		Kind: k.GroupKind(), Namespace: obj.Namespace, Name: obj.Name, UID: obj.UID,
		Labels: obj.Labels, Annotations: obj.Annotations, Terminating: obj.DeletionTimestamp != nil,
	}
	// The children of an identity say how to become it.
	if k.inPolicy || k.Parent == tree.ServiceAccount || k.Parent == tree.Controller {
		bare := *obj
		bare.ManagedFields = nil
		described.Body, err = bare.AppendStored(nil)
	}
	return described, err
}

func (k *Kind) policyChange(change *store.Change) policy.Change {
	changed := policy.Change{Object: policy.Object{Kind: k.GroupKind()}, Removed: change.After == nil}
	changed.Namespace, changed.Name, _ = k.Identify(change.Key)
	if changed.Removed {
		return changed
	}
	var stored struct {
		Metadata struct {
			UID               types.UID         `json:"uid"`
			Labels            map[string]string `json:"labels"`
			Annotations       map[string]string `json:"annotations"`
			DeletionTimestamp *metav1.Time      `json:"deletionTimestamp"`
		} `json:"metadata"`
	}
	// The engine reads the body too, and fails closed on one that is damaged.
	_ = json.Unmarshal(change.After.Body, &stored, jsontext.AllowDuplicateNames(true))
	meta := &stored.Metadata
	changed.UID, changed.Labels, changed.Annotations, changed.Terminating = meta.UID, meta.Labels, meta.Annotations, meta.DeletionTimestamp != nil
	changed.Body = change.After.Body
	return changed
}

func servedChange(kind *Kind, removed bool) policy.Change {
	return policy.Change{Served: new(kind.ForPolicy()), Removed: removed}
}
