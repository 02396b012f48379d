package policy

import (
	"slices"
	"strings"

	"rise.dev/rise/modules/apiserver/internal/policy/rule"
	"rise.dev/rise/modules/apiserver/internal/tree"
	"rise.dev/rise/platform/api/v1alpha1"
)

// region is a class of objects that every scope in a proof treats alike: one named
// object, the other children of a node, or whatever lies deeper below a scope.
type region struct {
	target

	deeper  bool
	anyKind bool // even kinds that cannot live here count
}

func (r *region) single() bool { return r.Kind != "" }

func childrenOf(parent tree.Kind, path, org string) region {
	r := region{target: target{parent: parent, namespace: path, top: rule.Top(path, ""), org: org}}
	r.Name = rule.Fresh
	return r
}

// regions splits all possible objects under top by the scopes that a proof mentions.
func (s *State) regions(top, org string, scopes []rule.Scope) []region {
	if top == "" {
		return []region{childrenOf(tree.Root, "", ""), childrenOf(tree.User, rule.Fresh, ""), childrenOf(tree.Controller, rule.Fresh, "")}
	}
	var regions []region
	seen := map[rule.Scope]bool{}
	for _, scope := range append(scopes, rule.ScopeAt(top)) {
		if scope.IsAll() || seen[scope] {
			continue
		}
		seen[scope] = true
		object := s.targetAt(scope)
		if object.top != top || object.org != org {
			continue
		}
		regions = append(regions, region{target: object})
		node, path := rule.NodeKind(scope.Kind), tree.Join(scope.Namespace, scope.Name)
		if node != tree.Root {
			regions = append(regions, childrenOf(node, path, org))
		}
		if node == tree.Environment {
			regions = append(regions, childrenOf(tree.ServiceAccount, tree.Join(path, rule.Fresh), org))
		} else if node.IsScope() {
			below := childrenOf(tree.AnyScope, tree.Join(path, rule.Fresh), org)
			below.deeper = true
			regions = append(regions, below)
		}
	}
	return regions
}

func (k Kind) ruleType() rule.Type { return rule.Type{Group: k.Group, Kind: k.Kind, Plural: k.Plural} }

func (s *State) servedType(group, kind, plural string) (rule.Type, bool) {
	served, ok := s.kinds.Get(kindKey(group, kind, plural))
	return served.ruleType(), ok
}

// actions gives the range of actions that the claims could tell apart in a region.
func (s *State) actions(r *region, claims []rule.Claim, budget *rule.Budget) rule.Range {
	if r.single() {
		return s.actionsOnOne(r, claims, budget)
	}
	if child, ok := childKinds[r.parent]; ok {
		return rule.Range{Types: []rule.Type{s.kindOf(child, r.namespace).ruleType()}}
	}
	// Any other kind may be defined again with another parent.
	types := slices.DeleteFunc(rule.Types(claims, s.servedType, budget), func(t rule.Type) bool {
		kind, served := s.kinds.Get(kindKey(t.Group, t.Kind, ""))
		return served && t.Group == v1alpha1.GroupName && !r.anyKind && !r.admits(kind.Parent)
	})
	depth := 0
	if r.namespace != "" {
		depth = strings.Count(r.namespace, tree.Separator) + 1
	}
	if depth < len(scopeKinds) {
		view := scopeKinds[depth].ruleType()
		view.View = true
		types = append(types, view)
	}
	return rule.Range{Types: types}
}

func (r *region) admits(parent tree.Kind) bool {
	if r.deeper {
		return parent != tree.Organization && canDescend(parent, tree.Organization)
	}
	return parent == r.parent || parent == tree.AnyScope && r.parent != tree.Root
}

func (s *State) actionsOnOne(r *region, claims []rule.Claim, budget *rule.Budget) rule.Range {
	one := rule.Range{Types: []rule.Type{r.Type}, Name: r.Name, ViewName: tree.Join(r.namespace, r.Name)}
	if r.Group == v1alpha1.GroupName && tree.Kind(r.Kind).IsScope() {
		view := r.Type
		view.View = true
		one.Types = append(one.Types, view)
	}
	if r.Plural == rule.Fresh { // the kind is not served, so it may come under any plural that is not
		for _, t := range rule.Types(claims, s.servedType, budget) {
			if t.Kind == rule.Fresh && (t.Group == r.Group || t.Group == rule.Fresh) {
				one.Types = append(one.Types, rule.Type{Group: r.Group, Kind: r.Kind, Plural: t.Plural})
			}
		}
	}
	return one
}
