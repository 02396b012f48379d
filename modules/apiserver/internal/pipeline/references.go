package pipeline

import (
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"rise.dev/rise/modules/apiserver/internal/policy"
	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/store"
	"rise.dev/rise/platform/api/v1alpha1"
)

// authorizeMetadata checks the parts of a write that reach beyond its verb: finalizers and owners.
// It is given the write of the kind that stores the object.
func (c *call) authorizeMetadata(write *registry.Write) error {
	if c.caller.Unrestricted() {
		return nil
	}
	if err := c.authorizeOperatorOnly(write); err != nil {
		return err
	}
	for _, need := range write.Needs {
		if err := c.allow(need); err != nil {
			return err
		}
	}
	var old metav1.ObjectMeta
	self := c.asking("", write.Object.Labels)
	if self.Name = write.Name; write.Old != nil {
		old, self.Labels = write.Old.ObjectMeta, write.Old.Labels
	}
	if err := c.authorizeFinalizers(write.Version.Kind, self, changedFinalizers(write.Object.Finalizers, old.Finalizers)); err != nil {
		return err
	}
	for _, owner := range write.Object.OwnerReferences {
		at := slices.IndexFunc(old.OwnerReferences, func(had metav1.OwnerReference) bool { return sameOwner(had, owner) })
		added, blocking := at < 0, blocks(owner) && (at < 0 || !blocks(old.OwnerReferences[at]))
		if added && write.Old != nil {
			// Whoever deletes the owner deletes this object.
			self.Verb, self.Subresource = "delete", ""
			if err := c.allow(self); err != nil {
				return err
			}
		}
		if added || blocking {
			if err := c.authorizeOwner(write, owner, added, blocking); err != nil {
				return err
			}
		}
	}
	return nil
}

func blocks(owner metav1.OwnerReference) bool {
	return owner.BlockOwnerDeletion != nil && *owner.BlockOwnerDeletion
}

func ownerKind(owner metav1.OwnerReference) schema.GroupKind {
	return schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()
}

func sameOwner(a, b metav1.OwnerReference) bool {
	return a.UID == b.UID && a.Name == b.Name && ownerKind(a) == ownerKind(b)
}

func (c *call) authorizeFinalizers(kind *registry.Kind, self policy.Request, changed []string) error {
	if len(changed) == 0 || !kind.Slotted && !strings.HasSuffix("."+kind.Group, "."+v1alpha1.GroupName) {
		return nil
	}
	self.Verb, self.Subresource = "update", "finalizers"
	if err := c.allow(self); err != nil {
		return err
	}
	controller, isController := c.caller.Controller()
	for _, finalizer := range changed {
		if owner, _, _ := strings.Cut(finalizer, "/"); isController && owner != controller {
			return apierrors.NewForbidden(c.kind.Resource(), self.Name,
				fmt.Errorf("the Controller %s may add and remove only the finalizers %[1]s and %[1]s/..., not %q", controller, finalizer))
		}
	}
	return nil
}

// authorizeOwner gives one refusal whether or not the owner exists.
func (c *call) authorizeOwner(write *registry.Write, owner metav1.OwnerReference, added, blocking bool) error {
	refusal := func(needed string) error {
		return apierrors.NewForbidden(c.kind.Resource(), write.Name, fmt.Errorf("referring to the owner %s %q needs %s on it", owner.Kind, owner.Name, needed))
	}
	const toBlock = `"update", or "update" of its finalizers, because of blockOwnerDeletion,`
	var record *store.Record
	var err error
	kind := c.catalog.Kinds.ByKind(ownerKind(owner))
	request := policy.Request{Name: owner.Name}
	if kind != nil {
		if request.Kind = kind.ForPolicy(); kind.Namespaced() {
			request.Namespace = write.Object.Namespace
		}
		if record, _, err = c.Store.Get(c.ctx, kind.Key(request.Namespace, owner.Name)); err != nil {
			return err
		}
		if request.Labels, err = c.labelsOf(kind, record); err != nil {
			return err
		}
	}
	// The store knows an owner by its UID alone, so that must not be some other object's.
	if record == nil || record.UID != IDOf(owner.UID) {
		request.Labels = nil // a namesake's would tell that it exists
		if other, err := c.Store.KeyOf(c.ctx, IDOf(owner.UID)); err != nil {
			return err
		} else if other != "" {
			return refusal("its own kind and name, a place in the same namespace or at the root, and a grant")
		}
	}
	if kind == nil {
		return nil // nothing is collected for an owner of an unknown kind
	}
	return c.require(func(caller *policy.Caller) error {
		may := func(verb, subresource string) bool {
			request.Verb, request.Subresource = verb, subresource
			return caller.Decide(request).Allowed
		}
		switch {
		case added && !may("get", "") && !may("use", ""):
			return refusal(`"use" or "get"`)
		case blocking && !may("update", "") && !may("update", "finalizers"):
			return refusal(toBlock)
		}
		return nil
	})
}
