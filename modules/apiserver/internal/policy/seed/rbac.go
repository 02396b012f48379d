package seed

import (
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rise.dev/rise/modules/apiserver/internal/policy/rule"
)

const aggregateTo = "rbac.authorization.k8s.io/aggregate-to-"

// clusterRoles are Kubernetes' user-facing roles, over the kinds that Rise serves.
// admin holds edit, which holds view, and each takes in ClusterRoles labelled for it.
func clusterRoles() []Object {
	all := []string{rbacv1.ResourceAll}
	read := []string{rule.Get, rule.List, rule.Watch}
	write := []string{rule.Create, rule.Delete, rule.DeleteCollection, rule.Patch, rule.Update}
	grant := func(verbs []string, group string, resources ...string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{Verbs: verbs, APIGroups: []string{group}, Resources: resources}
	}
	view := []rbacv1.PolicyRule{
		grant(read, "", "configmaps", "events", "namespaces", "namespaces/status", "resourcequotas", "resourcequotas/status", "serviceaccounts"),
		grant(read, "events.k8s.io", "events"),
	}
	edit := []rbacv1.PolicyRule{
		grant(read, "", "secrets"),
		grant(write, "", "configmaps", "events", "secrets", "serviceaccounts"),
		grant([]string{rule.Create}, "", "serviceaccounts/token"),
		grant(write, "events.k8s.io", "events"),
		grant(slices.Concat(read, write), "coordination.k8s.io", "leases"),
	}
	admin := []rbacv1.PolicyRule{
		grant([]string{rule.Create}, "authorization.k8s.io", "localsubjectaccessreviews"),
		grant(slices.Concat(read, write), rbacv1.GroupName, "rolebindings", "roles"),
	}
	return []Object{
		clusterRole("cluster-admin", "", []rbacv1.PolicyRule{grant(all, rbacv1.APIGroupAll, all...), {Verbs: all, NonResourceURLs: all}}),
		clusterRole("system:aggregate-to-view", "view", view),
		clusterRole("system:aggregate-to-edit", "edit", edit),
		clusterRole("system:aggregate-to-admin", "admin", admin),
		aggregate(clusterRole("view", "edit", view)),
		aggregate(clusterRole("edit", "admin", slices.Concat(edit, view))),
		aggregate(clusterRole("admin", "", slices.Concat(edit, view, admin))),
	}
}

func clusterRole(name, partOf string, rules []rbacv1.PolicyRule) *rbacv1.ClusterRole {
	role := &rbacv1.ClusterRole{
		TypeMeta:   metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "ClusterRole"},
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Rules:      rules,
	}
	if partOf != "" {
		role.Labels = map[string]string{aggregateTo + partOf: "true"}
	}
	return role
}

func aggregate(role *rbacv1.ClusterRole) *rbacv1.ClusterRole {
	role.AggregationRule = &rbacv1.AggregationRule{
		ClusterRoleSelectors: []metav1.LabelSelector{{MatchLabels: map[string]string{aggregateTo + role.Name: "true"}}},
	}
	return role
}
