package pipeline

import (
	"cmp"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"rise.dev/rise/modules/apiserver/internal/policy"
	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/store"
	"rise.dev/rise/modules/apiserver/internal/tree"
)

var errPolicyChanged = apierrors.NewResourceExpired("what you may see of this kind has changed since that resource version; list it again")

// authorizeList authorizes a list, a watch or a deletecollection, and says which of its items the caller may see.
func (c *call) authorizeList(selector *selector) (*policy.Listing, error) {
	request := c.asking(c.Verb, nil)
	request.Name = selector.name
	visible := c.caller.List(request)
	if c.denied = !visible.Allowed; c.denied {
		return nil, c.caller.Forbidden(request)
	}
	if c.Verb == "deletecollection" {
		return &visible, c.requireOperator(c.caller)
	}
	return &visible, nil
}

func (c *call) interests() []string { return c.caller.Interests(c.kind.ForPolicy(), c.Namespace) }

// samePolicySince refuses to go on from a revision if the caller may have seen other items then.
func (c *call) samePolicySince(revision store.Revision) error {
	if c.epoch <= revision {
		return nil
	}
	change, err := c.Store.FirstAffecting(c.ctx, c.interests(), revision, c.epoch)
	if err == nil && change != nil {
		return errPolicyChanged
	}
	return err
}

// hides reports whether the key alone shows that the caller may not see an item.
func (c *call) hides(visible *policy.Listing, key store.Key) bool {
	if visible.All {
		return false
	}
	namespace, name, _ := c.kind.Identify(key)
	shown, needsLabels := visible.Peek(namespace, name)
	return !shown && !needsLabels
}

// selects reports whether an item matches and the caller may see it. It reads the labels only if they matter.
func (c *call) selects(selector *selector, visible *policy.Listing, key store.Key, item attributes) (bool, error) {
	if matches, err := selector.matchesBody(item); !matches || visible.All {
		return matches, err
	}
	namespace, name, _ := c.kind.Identify(key)
	if shown, needsLabels := visible.Peek(namespace, name); !needsLabels {
		return shown, nil
	}
	labels, err := item.labels()
	return err == nil && visible.Shows(namespace, name, labels), err
}

// reachable splits a query across all namespaces into the ranges of the Organizations that hold anything visible.
func (c *call) reachable(visible *policy.Listing, whole store.Query) []store.Query {
	if visible.Everywhere || whole.Prefix != c.kind.Prefix("") {
		return []store.Query{whole}
	}
	var queries []store.Query
	add := func(prefix store.Key, exact bool) {
		query := whole
		query.Prefix, query.Exact = prefix, exact
		queries = append(queries, query)
	}
	for _, organization := range visible.Organizations {
		if c.kind.Collection == registry.ScopeCollection {
			own := store.NewKey(c.kind.Collection, "", organization)
			add(own, true)
			add(own+tree.Separator, false)
		} else {
			add(c.kind.Prefix(organization), false)
			add(c.kind.Prefix("")+store.Key(organization+tree.Separator), false)
		}
	}
	slices.SortFunc(queries, func(a, b store.Query) int { return cmp.Compare(a.Prefix, b.Prefix) })
	return queries
}
