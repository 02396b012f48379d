package policy

import (
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Aggregated is the rules that a ClusterRole with an aggregationRule must have.
type Aggregated struct {
	Name  string
	Rules []rbacv1.PolicyRule
}

// Aggregate lists, by name, the ClusterRoles whose rules must be rewritten along with the changes.
// A changed ClusterRole is among them if it aggregates and its own rules are not right.
func (s *State) Aggregate(changes ...Change) []Aggregated {
	if !slices.ContainsFunc(changes, func(c Change) bool { return c.Kind == clusterRoleKind }) {
		return nil
	}
	var roles []*rbacRole
	for _, r := range s.With(changes...).global.roles.Prefixed(string(roleIDOf(clusterRoleKind, "", ""))) {
		if r.rbac != nil {
			roles = append(roles, r.rbac)
		}
	}
	var stale []Aggregated
	for _, r := range roles {
		if r.AggregationRule == nil {
			continue
		}
		if rules := gather(nil, r, roles, map[*rbacRole]bool{r: true}); !equality.Semantic.DeepEqual(rules, r.Rules) {
			stale = append(stale, Aggregated{Name: r.name, Rules: rules})
		}
	}
	return stale
}

// gather follows aggregates down to the roles that have rules of their own, so that a cycle keeps nothing alive.
func gather(rules []rbacv1.PolicyRule, into *rbacRole, roles []*rbacRole, seen map[*rbacRole]bool) []rbacv1.PolicyRule {
	for i := range into.AggregationRule.ClusterRoleSelectors {
		selector, err := metav1.LabelSelectorAsSelector(&into.AggregationRule.ClusterRoleSelectors[i])
		if err != nil {
			continue // validation refuses such a selector; a stored one selects nothing
		}
		for _, part := range roles {
			if seen[part] || !selector.Matches(labels.Set(part.labels)) {
				continue
			}
			if seen[part] = true; part.AggregationRule != nil {
				rules = gather(rules, part, roles, seen)
				continue
			}
			for _, r := range part.Rules {
				if !containsRule(rules, r) {
					rules = append(rules, r)
				}
			}
		}
	}
	return rules
}
