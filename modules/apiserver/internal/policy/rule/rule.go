// Package rule is the vocabulary of policy: subjects, scopes, and the sets of
// actions that native statements and RBAC rules compile to. It knows no state.
package rule

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"rise.dev/rise/platform/api/v1alpha1"
)

// Fresh is a name that no real object, kind, verb or label value has. It stands for all those a policy does not mention.
const Fresh = "\x01"

// The verbs that statements can name.
const (
	Get              = "get"
	List             = "list"
	Watch            = "watch"
	Create           = "create"
	Update           = "update"
	Patch            = "patch"
	Delete           = "delete"
	DeleteCollection = "deletecollection"
	Use              = "use"
)

// Verbs lists the verbs that statements can name.
var Verbs = []string{Get, List, Watch, Create, Update, Patch, Delete, DeleteCollection, Use}

// Inert reports whether no role can grant the verb.
func Inert(verb string) bool { return verb == "bind" || verb == "escalate" || verb == "impersonate" }

// Truth is a value of three-valued logic, in which "and" is min and "or" is max.
// It lets one evaluator answer for one object or for a range of them.
type Truth uint8

// The truth values.
const (
	No Truth = iota
	Maybe
	Yes
)

// Not negates.
func (t Truth) Not() Truth { return Yes - t }

// Is converts a known fact.
func Is(fact bool) Truth {
	if fact {
		return Yes
	}
	return No
}

// Set is a list of strings, or all strings.
type Set struct {
	All   bool
	Items []string
}

// Has reports whether item is in the set.
func (s Set) Has(item string) bool { return s.All || slices.Contains(s.Items, item) }

func (s Set) equal(other Set) bool { return s.All == other.All && slices.Equal(s.Items, other.Items) }

// Type is a kind of object under both its names: statements use Kind and RBAC uses Plural.
type Type struct {
	Group, Kind, Plural string
	// View is set when a scope is addressed as a core Namespace.
	View bool
}

// Action is what a request does.
type Action struct {
	Type
	Verb, Subresource string
	Name              string
	ViewName          string // the Namespace's name, in a view
	AnyName           bool   // the action ranges over every name
}

// Creates reports whether the action creates a main resource, which has no name and no labels of its own yet.
func (a *Action) Creates() bool { return a.Verb == Create && a.Subresource == "" }

// Rule is a set of actions with an effect. Rules are shared and never change.
type Rule struct {
	Deny         bool
	Verbs        Set
	SparesCreate bool               // takes create out of Verbs
	Kinds        []schema.GroupKind // of a native rule; either part may be "*"
	Groups       Set                // of an RBAC rule
	Plurals      Set                // of an RBAC rule
	View         bool               // an RBAC rule on core Namespaces
	Main         bool
	Subresources Set
	Names        Set
}

// Match says whether the rule holds the action.
func (r *Rule) Match(a *Action) Truth {
	if !r.hasVerb(a.Verb) || !r.hasSubresource(a.Subresource) || !r.hasType(a.Type) {
		return No
	}
	return r.matchName(a)
}

func (r *Rule) hasVerb(verb string) bool {
	return r.Verbs.Has(verb) && (!r.SparesCreate || verb != Create)
}

func (r *Rule) hasSubresource(subresource string) bool {
	if subresource == "" {
		return r.Main
	}
	return r.Subresources.Has(subresource)
}

func (r *Rule) hasType(t Type) bool {
	if r.View {
		return t.View
	}
	for _, kind := range r.Kinds {
		if (kind.Group == t.Group || kind.Group == v1alpha1.Wildcard) && (kind.Kind == t.Kind || kind.Kind == v1alpha1.Wildcard) {
			return true
		}
	}
	return r.Groups.Has(t.Group) && r.Plurals.Has(t.Plural)
}

func (r *Rule) matchName(a *Action) Truth {
	switch {
	case r.Names.All:
		return Yes
	case a.Creates():
		return No
	case a.AnyName:
		return Maybe
	case r.View:
		return Is(r.Names.Has(a.ViewName))
	default:
		return Is(r.Names.Has(a.Name))
	}
}

// APIGroups lists the groups that the rule touches, with "*" for all.
func (r *Rule) APIGroups() []string {
	switch {
	case r.View:
		return []string{v1alpha1.GroupName}
	case r.Groups.All:
		return v1alpha1.All()
	}
	groups := slices.Clone(r.Groups.Items)
	for _, kind := range r.Kinds {
		groups = append(groups, kind.Group)
	}
	return groups
}

// In reports whether rules has one written the same way.
func (r *Rule) In(rules []Rule) bool {
	for i := range rules {
		if o := &rules[i]; r == o || r.Deny == o.Deny && r.SparesCreate == o.SparesCreate && r.View == o.View && r.Main == o.Main &&
			slices.Equal(r.Kinds, o.Kinds) && r.Plurals.equal(o.Plurals) && r.Groups.equal(o.Groups) &&
			r.Verbs.equal(o.Verbs) && r.Subresources.equal(o.Subresources) && r.Names.equal(o.Names) {
			return true
		}
	}
	return false
}

// IsTotal reports whether the rule holds every verb, kind and name.
func (r *Rule) IsTotal() bool {
	return r.Verbs.All && !r.SparesCreate && r.Names.All && slices.Contains(r.Kinds, everyKind)
}
