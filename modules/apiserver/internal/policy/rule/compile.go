package rule

import (
	"maps"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"rise.dev/rise/platform/api/v1alpha1"
)

// NamespacesPlural is the resource name of core Namespaces.
const NamespacesPlural = "namespaces"

const coreGroup = "core"

var (
	everyKind    = schema.GroupKind{Group: v1alpha1.Wildcard, Kind: v1alpha1.Wildcard}
	impliedVerbs = map[string]string{List: Watch, Update: Patch, Delete: DeleteCollection}
)

// Everything is the rule that holds every action.
func Everything(deny bool) Rule {
	all := Set{All: true}
	return Rule{Deny: deny, Verbs: all, Kinds: []schema.GroupKind{everyKind}, Main: true, Subresources: all, Names: all}
}

func setOf(list v1alpha1.List) Set {
	if list.IsAll() {
		return Set{All: true}
	}
	return Set{Items: slices.Clone(list)}
}

// ParseKind reads "*", "<group>/*" or "<group>/<Kind>".
func ParseKind(text string) (schema.GroupKind, bool) {
	if text == v1alpha1.Wildcard {
		return everyKind, true
	}
	group, kind, _ := strings.Cut(text, "/")
	ok := group != "" && group != v1alpha1.Wildcard && kind != "" && !strings.Contains(kind, "/")
	if group == coreGroup {
		group = ""
	}
	return schema.GroupKind{Group: group, Kind: kind}, ok
}

// Compile turns a statement into rules, or returns false if it is malformed.
func Compile(statement v1alpha1.Statement) ([]Rule, bool) {
	base := Rule{
		Deny:         statement.Effect == v1alpha1.Deny,
		Verbs:        setOf(statement.Verbs),
		Main:         statement.Subresources == nil,
		Subresources: setOf(statement.Subresources),
		Names:        setOf(statement.Names),
	}
	base.Names.All = base.Names.All || statement.Names == nil
	for _, verb := range base.Verbs.Items {
		if implied, ok := impliedVerbs[verb]; ok && !base.Verbs.Has(implied) {
			base.Verbs.Items = append(base.Verbs.Items, implied)
		}
	}
	for _, text := range statement.Kinds {
		kind, ok := ParseKind(text)
		if !ok {
			return nil, false
		}
		base.Kinds = append(base.Kinds, kind)
	}
	if len(base.Kinds) == 0 || len(statement.Verbs) == 0 || !base.Deny && statement.Effect != v1alpha1.Allow {
		return nil, false
	}
	if !base.Deny {
		return []Rule{base}, true
	}
	return widenDeny(base), true
}

// widenDeny closes the other ways to what a Deny protects.
func widenDeny(deny Rule) []Rule {
	// Events are the same objects in both groups.
	events := []schema.GroupKind{{Kind: "Event"}, {Group: "events.k8s.io", Kind: "Event"}}
	for i, event := range events {
		if slices.Contains(deny.Kinds, event) || slices.Contains(deny.Kinds, schema.GroupKind{Group: event.Group, Kind: v1alpha1.Wildcard}) {
			deny.Kinds = append(deny.Kinds, events[1-i])
			break
		}
	}
	wider := deny
	switch {
	case deny.Verbs.Has(Get): // lists and the answers to writes carry the whole object
		wider.Verbs, wider.SparesCreate = Set{All: true}, true
		wider.Subresources.All = deny.Subresources.All || deny.Main
	case deny.Main && deny.Verbs.Has(Update):
		wider.Verbs, wider.Subresources = Set{Items: []string{Update, Patch}}, Set{Items: []string{"scale"}}
	case deny.Main && deny.Verbs.Has(Patch):
		wider.Verbs, wider.Subresources = Set{Items: []string{Patch}}, Set{Items: []string{"scale"}}
	default:
		return []Rule{deny}
	}
	return []Rule{deny, wider}
}

// CompileRBAC turns the resource part of an RBAC rule into Allows.
func CompileRBAC(source rbacv1.PolicyRule) []Rule {
	base := Rule{
		Verbs:  setOf(source.Verbs),
		Groups: setOf(source.APIGroups),
		Names:  Set{All: len(source.ResourceNames) == 0, Items: source.ResourceNames},
	}
	base.Verbs.Items = slices.DeleteFunc(base.Verbs.Items, Inert)
	if !base.Verbs.All && len(base.Verbs.Items) == 0 {
		return nil
	}
	var rules []Rule
	add := func(plurals []string, main bool, subresources Set) {
		next := base
		next.Plurals, next.Main, next.Subresources = setOf(plurals), main, subresources
		rules = append(rules, next)
		if next.Groups.Has("") && next.Plurals.Has(NamespacesPlural) {
			next.View, next.Groups, next.Plurals = true, Set{}, Set{}
			rules = append(rules, next)
		}
	}
	if slices.Contains(source.Resources, rbacv1.ResourceAll) {
		add(v1alpha1.All(), true, Set{All: true})
		return rules
	}
	bySubresource := map[string][]string{}
	for _, resource := range source.Resources {
		if plural, subresource, nested := strings.Cut(resource, "/"); !nested || subresource != "" {
			bySubresource[subresource] = append(bySubresource[subresource], plural)
		}
	}
	for _, subresource := range slices.Sorted(maps.Keys(bySubresource)) {
		if subresource == "" {
			add(bySubresource[subresource], true, Set{})
		} else {
			add(bySubresource[subresource], false, Set{Items: []string{subresource}})
		}
	}
	return rules
}
