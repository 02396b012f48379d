package seed

import (
	"rise.dev/rise/modules/apiserver/internal/policy/rule"
	"rise.dev/rise/platform/api/v1alpha1"
)

const (
	organizations = "rise.dev/Organization"
	projects      = "rise.dev/Project"
	environments  = "rise.dev/Environment"
	users         = "rise.dev/User"
	logins        = "rise.dev/UserIdentity"
	groups        = "rise.dev/Group"
	memberships   = "rise.dev/GroupMembership"
	deployments   = "apps.rise.dev/Deployment"
	domains       = "apps.rise.dev/Domain"
	repositories  = "apps.rise.dev/Repository"
	extensions    = "extensions.rise.dev/*"
	secrets       = "core/Secret"
)

// controllerRoles are the roles of the built-in controllers. Whoever runs one binds its role.
func controllerRoles() []Object {
	read := func(kinds ...string) v1alpha1.Statement { return allow(v1alpha1.List{rule.Get, rule.List}, kinds...) }
	create := func(kinds ...string) v1alpha1.Statement { return allow(v1alpha1.List{rule.Create}, kinds...) }
	manage := func(kinds ...string) v1alpha1.Statement {
		return allow(v1alpha1.List{rule.Get, rule.List, rule.Create, rule.Update, rule.Delete}, kinds...)
	}
	reconcile := func(kinds ...string) v1alpha1.Statement {
		return on(allow(v1alpha1.List{rule.Get, rule.Update}, kinds...), "status", "finalizers")
	}
	events := allow(v1alpha1.List{rule.Create, rule.Patch}, "core/Event", "events.k8s.io/Event")
	return []Object{
		platformRole("project-controller", events,
			read(organizations, projects, environments, deployments, repositories),
			create(environments, repositories), reconcile(projects, environments)),
		platformRole("deployment-controller", events,
			read(organizations, projects, environments, deployments, domains, repositories, extensions), manage(secrets),
			reconcile(projects, environments, deployments, domains), allow(v1alpha1.List{rule.Delete}, deployments),
			on(create(deployments), "token"), on(create(repositories), "credentials")),
		platformRole("registry-controller", events, read(organizations, projects, repositories), reconcile(repositories)),
		platformRole("extension-controller", events,
			read(organizations, projects, deployments, extensions), manage(secrets), reconcile(extensions), on(allow(v1alpha1.List{rule.Update}, secrets), "finalizers")),
		platformRole("ingress-gate", read(projects, environments, deployments, domains, users, logins, groups, memberships)),
		platformRole("directory-sync", events, read(users, logins, groups), create(groups),
			allow(v1alpha1.List{rule.Update}, groups), manage(memberships)),
	}
}
