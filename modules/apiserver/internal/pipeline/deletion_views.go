package pipeline

import (
	"context"
	"net/http"
	"strconv"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rise.dev/rise/modules/apiserver/internal/policy"
	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/store"
	"rise.dev/rise/modules/apiserver/internal/structural"
	"rise.dev/rise/platform/api/v1alpha1"
)

const (
	maxBlockers                = 1000
	defaultPending, maxPending = 100, 1000
)

// blockers answers the subresource deletion-blockers.
func (c *call) blockers(record *store.Record) (*Response, error) {
	answer := &v1alpha1.DeletionBlockers{TypeMeta: metav1.TypeMeta{APIVersion: v1alpha1.APIVersion, Kind: "DeletionBlockers"}, Blockers: []v1alpha1.Blocker{}}
	seen := map[store.Key]bool{record.Key: true}
	add := func(key store.Key, relationship string) error {
		if answer.Truncated = len(seen) > maxBlockers; answer.Truncated || seen[key] {
			return nil
		}
		seen[key] = true
		stored, err := c.Load(c.ctx, key)
		if stored == nil || err != nil {
			return err
		}
		obj := stored.Object
		if !c.caller.Decide(policy.Request{Verb: "get", Kind: stored.Kind().ForPolicy(), Namespace: obj.Namespace, Name: obj.Name, Labels: obj.Labels}).Allowed {
			answer.HiddenBlockers++
			return nil
		}
		answer.Blockers = append(answer.Blockers, v1alpha1.Blocker{
			Relationship: relationship, APIVersion: obj.APIVersion, Kind: obj.Kind, Namespace: obj.Namespace, Name: obj.Name,
			UID: obj.UID, DeletionTimestamp: obj.DeletionTimestamp, Finalizers: obj.Finalizers,
		})
		return nil
	}
	for key, err := range c.Store.Children(c.ctx, record.UID) {
		if err == nil {
			err = add(key, v1alpha1.RelationshipChild)
		}
		if err != nil {
			return nil, err
		} else if answer.Truncated {
			break
		}
	}
	for dependent, err := range c.Store.Dependents(c.ctx, record.UID) {
		if err == nil && dependent.Blocking {
			err = add(dependent.Key, v1alpha1.RelationshipDependent)
		}
		if err != nil {
			return nil, err
		} else if answer.Truncated {
			break
		}
	}
	return &Response{Code: http.StatusOK, Value: answer}, nil
}

// mixedList describes a list whose items are of several kinds.
func mixedList(group, version, listKind string, table registry.Table) *registry.Version {
	kind := &registry.Kind{
		Group: group, Names: apiextensionsv1.CustomResourceDefinitionNames{ListKind: listKind},
		Versions: []*registry.Version{{Name: version, Stored: true, Table: func() registry.Table { return table }}},
	}
	return kind.Complete().Storage
}

var kindColumn = apiextensionsv1.CustomResourceColumnDefinition{Name: "Kind", Type: "string", JSONPath: ".kind"}

// PendingDeletion lists the objects of all kinds that are being deleted and that the caller may list, oldest deletion first.
func (p *Pipeline) PendingDeletion(ctx context.Context, request *Request) (*Response, error) {
	caller, catalog, err := p.Authenticate(ctx, request.Credential)
	if err != nil {
		return nil, err
	}
	limit := defaultPending
	if text := request.Query.Get("limit"); text != "" {
		if limit, err = strconv.Atoi(text); err != nil || limit < 1 || limit > maxPending {
			return nil, badRequest("limit must be a number from 1 to %d", maxPending)
		}
	}
	list := mixedList("", "v1", "List", structural.NewTable([]apiextensionsv1.CustomResourceColumnDefinition{
		kindColumn, {Name: "Namespace", Type: "string", JSONPath: ".metadata.namespace"}, {Name: "Deleted", Type: "date", JSONPath: ".metadata.deletionTimestamp"},
	}))
	return &Response{Code: http.StatusOK, Version: list, List: func(emit func([]Item) error) (meta metav1.ListMeta, _ error) {
		c := &call{Pipeline: p, Request: &Request{Tree: &TreePath{}}, ctx: ctx, catalog: catalog, caller: caller}
		listings := map[*registry.Kind]*policy.Listing{}
		for key, err := range p.Store.Terminating(ctx) {
			if err != nil {
				return meta, err
			}
			if c.kind = catalog.Kinds.ByKey(key); c.kind == nil {
				continue
			}
			if listings[c.kind] == nil {
				listings[c.kind] = new(caller.List(c.asking("list", nil)))
			}
			item, err := c.pendingItem(key, listings[c.kind])
			if err == nil && item != nil {
				limit--
				err = emit([]Item{*item})
			}
			if err != nil || limit == 0 {
				return meta, err
			}
		}
		return meta, nil
	}}, nil
}

// pendingItem shows an object in the version that it is stored in, since a broken converter may be why it is stuck. Nil means hidden.
func (c *call) pendingItem(key store.Key, acrossNamespaces *policy.Listing) (item *Item, err error) {
	namespace, name, _ := c.kind.Identify(key)
	visible := acrossNamespaces
	if !visible.Allowed && namespace != "" {
		// RBAC may allow a list of this one namespace.
		visible = new(c.caller.List(policy.Request{Verb: "list", Kind: c.kind.ForPolicy(), Namespace: namespace}))
	}
	if shown, needsLabels := visible.Peek(namespace, name); !shown && !needsLabels {
		return item, nil
	}
	stored, err := c.Load(c.ctx, key)
	if err != nil || stored == nil || stored.Object.DeletionTimestamp == nil || !visible.Shows(namespace, name, stored.Object.Labels) {
		return item, err
	}
	item = &Item{Version: stored.Version, Revision: stored.Record.Revision}
	if item.Body, err = stored.Object.AppendStored(nil); err != nil {
		return nil, err
	}
	return item, c.decorate(c.catalog, key, item)
}
