package policy

import (
	"slices"

	"rise.dev/rise/modules/apiserver/internal/policy/rule"
	"rise.dev/rise/modules/apiserver/internal/tree"
)

// Listing is what a caller may do with a collection.
type Listing struct {
	// Allowed is false if the whole request is 403.
	Allowed bool
	// All is set if no item is hidden.
	All bool
	// Unless Everywhere is set, only items in Organizations (sorted) can be visible.
	Everywhere    bool
	Organizations []string

	caller  *Caller
	request Request
}

// List judges a list, watch or deletecollection in r.Namespace, or in all namespaces if that is empty.
// r.Name is the name that a field selector asks for, if any.
func (c *Caller) List(r Request) Listing {
	listing := Listing{caller: c, request: r}
	if c.Unrestricted() {
		listing.Allowed, listing.All, listing.Everywhere = true, true, true
		return listing
	}
	var native, rbac, some bool
	listing.All = true
	for _, t := range c.ranges(&r) {
		o := c.evaluate(&t)
		listing.All = listing.All && o.result() == rule.Yes
		if t.top == rule.Fresh || !t.anywhere {
			rbac = rbac || o.rbac == rule.Yes || r.Name != "" && c.rbacAllowsName(t, r.Name)
		}
		if o.result() == rule.No {
			continue
		}
		some, native = true, native || o.native != rule.No
		if t.org == "" || t.org == rule.Fresh {
			listing.Everywhere = true
		} else {
			listing.Organizations = append(listing.Organizations, t.org)
		}
	}
	if listing.Allowed = native || rbac && some; !listing.Allowed {
		return Listing{}
	}
	if listing.Organizations = sortedSet(listing.Organizations); listing.Everywhere {
		listing.Organizations = nil
	}
	return listing
}

func (c *Caller) rbacAllowsName(t target, name string) bool {
	t.AnyName, t.Name, t.ViewName = false, name, name
	return c.evaluate(&t).rbac == rule.Yes
}

// ranges splits a collection into ranges in each of which the same bindings are in play.
func (c *Caller) ranges(r *Request) []target {
	base := target{anyLabels: true}
	base.Verb, base.AnyName, base.View = r.Verb, true, r.Kind.isNamespace()
	if r.Namespace != "" && r.Kind.Parent != tree.Root {
		base.locate(r.Kind, r.Namespace, "")
		return []target{base}
	}
	kinds := []Kind{r.Kind}
	if base.View {
		kinds = scopeKinds[:]
	}
	var ranges []target
	base.anywhere = true
	for _, kind := range kinds {
		stranger := base
		stranger.locate(kind, rule.Fresh, rule.Fresh)
		ranges = append(ranges, stranger)
		for _, top := range c.specialTops(&stranger.Action) {
			t := base
			if kind.Parent == tree.Root {
				t.locate(kind, "", top)
				t.AnyName, t.ViewName = false, top
			} else {
				t.locate(kind, top, "")
			}
			ranges = append(ranges, t)
		}
	}
	return ranges
}

// specialTops lists the tops under which the action may be decided otherwise than among strangers.
func (c *Caller) specialTops(action *rule.Action) []string {
	tops := slices.Concat(c.orgs, c.cap.tops())
	for _, subject := range c.subjects {
		tops = append(tops, c.state.namedIn(subject, func(r *role) bool {
			return slices.ContainsFunc(r.rules, func(one rule.Rule) bool { return one.Match(action) != rule.No })
		})...)
	}
	return sortedSet(tops)
}

// Peek judges an item without its labels. If needsLabels is set, ask Shows.
func (l *Listing) Peek(namespace, name string) (visible, needsLabels bool) {
	result := l.judge(namespace, name, nil, true)
	return result == rule.Yes, result == rule.Maybe
}

// Shows reports whether an item with these own labels is visible.
func (l *Listing) Shows(namespace, name string, labels map[string]string) bool {
	return l.judge(namespace, name, labels, false) == rule.Yes
}

func (l *Listing) judge(namespace, name string, labels map[string]string, anyLabels bool) rule.Truth {
	if l.All || !l.Allowed {
		return rule.Is(l.All)
	}
	t := targetOf(&Request{Verb: l.request.Verb, Kind: l.request.Kind, Namespace: namespace, Name: name, Labels: labels})
	t.anyLabels = anyLabels
	o := l.caller.evaluate(&t)
	return o.result()
}
