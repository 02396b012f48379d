package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"rise.dev/rise/risetest"
)

const (
	nativePath = "/apis/rise.dev/v1alpha1"
	rbacPath   = "/apis/rbac.authorization.k8s.io/v1"
	treePath   = "/api/v1/resources"
)

// tenancy is a Rise with the Organizations acme and beta, each with the Group staff. Acme has the
// Projects web and api, and web has the Environment prod. Its raw client is the operator's.
type tenancy struct {
	raw
	server *risetest.Server
	serial *int
}

func startTenancy(t *testing.T, options ...risetest.Option) tenancy {
	t.Helper()
	server, admin := startWithWidgets(t, options...)
	w := tenancy{admin, server, new(int)}
	for _, namespace := range []string{"acme", "acme--web", "acme--web--prod", "acme--api", "beta"} {
		w.create("/api/v1/namespaces", "metadata: {name: "+namespace+"}")
	}
	w.group("acme", "staff")
	w.group("beta", "staff")
	return w
}

func (w tenancy) fresh() string {
	*w.serial++
	return fmt.Sprint("n", *w.serial)
}

// nativeAt is the path of a rise.dev collection.
func nativeAt(namespace, plural string) string {
	if namespace == "" {
		return nativePath + "/" + plural
	}
	return nativePath + "/namespaces/" + namespace + "/" + plural
}

func native(kind, metadata, spec string) string {
	return fmt.Sprintf("{apiVersion: rise.dev/v1alpha1, kind: %s, metadata: {name: %s}, spec: {%s}}", kind, metadata, spec)
}

const allWidgets = "/apis/example.com/v1/widgets"

// widget creates one, and returns its path.
func (w tenancy) widget(namespace, metadata string) string {
	w.t.Helper()
	return widgetsIn(namespace) + "/" + w.create(widgetsIn(namespace), aWidget(metadata, "")).text("metadata.name")
}

func (w tenancy) group(organization, name string) {
	w.t.Helper()
	w.create(nativeAt(organization, "groups"), native("Group", name, ""))
}

func membership(user string) string {
	return native("GroupMembership", user, "userRef: {name: "+user+"}")
}

// user creates a User in these Groups, each written ORGANIZATION--GROUP, and returns its client.
func (w tenancy) user(name string, groups ...string) raw {
	w.t.Helper()
	w.create(nativeAt("", "users"), native("User", name, ""))
	for _, group := range groups {
		w.create(nativeAt(group, "groupmemberships"), membership(name))
	}
	return w.with("Impersonate-User", name)
}

func (w tenancy) member(name string) raw { w.t.Helper(); return w.user(name, "acme--staff") }

func adminBinding(name, subject string) string {
	return native("RoleBinding", name, fmt.Sprintf("subject: %q, roleRef: {kind: PlatformRole, name: org-admin}", subject))
}

// orgAdmin creates a User who administers an Organization through the binding of the same name.
func (w tenancy) orgAdmin(name, organization string) raw {
	w.t.Helper()
	client := w.user(name)
	w.create(nativeAt(organization, "rolebindings"), adminBinding(name, "user:"+name))
	return client
}

func (w tenancy) holding(tokenPath, body, tokenField string) raw {
	w.t.Helper()
	minted := w.with("Content-Type", "application/json").do("POST", tokenPath, body)
	require.Less(w.t, minted.code, 300, minted.body)
	config := rest.AnonymousClientConfig(w.server.Config)
	config.BearerToken = minted.text(tokenField)
	return rawClient(w.t, config)
}

// robot creates a ServiceAccount, and returns a client that holds its token.
func (w tenancy) robot(namespace, name string) raw {
	w.t.Helper()
	accounts := "/api/v1/namespaces/" + namespace + "/serviceaccounts"
	w.create(accounts, "metadata: {name: "+name+"}")
	return w.holding(accounts+"/"+name+"/token", `{"apiVersion":"authentication.k8s.io/v1","kind":"TokenRequest"}`, "status.token")
}

// controller creates a Controller, and returns a client that holds its token.
func (w tenancy) controller(name string) raw {
	w.t.Helper()
	w.create(nativeAt("", "controllers"), native("Controller", name, ""))
	return w.holding(nativeAt("", "controllers")+"/"+name+"/token", "{}", "access_token")
}

func statement(effect, verbs, kinds string, more ...string) string {
	quoted := strings.ReplaceAll(kinds, ",", `","`)
	if verbs == "*" {
		verbs = `"*"`
	}
	return fmt.Sprintf(`{effect: %s, verbs: [%s], kinds: ["%s"], %s}`, effect, verbs, quoted, strings.Join(more, ", "))
}

func allow(verbs, kinds string, more ...string) string {
	return statement("Allow", verbs, kinds, more...)
}

func deny(verbs, kinds string, more ...string) string {
	return statement("Deny", verbs, kinds, more...)
}

const widgetKind = "example.com/Widget"

func roleOf(kind, name string, statements ...string) string {
	return native(kind, name, "statements: ["+strings.Join(statements, ", ")+"]")
}

func bindingOf(kind, name, subject, role, more string) string {
	return native(kind, name, fmt.Sprintf("subject: %q, roleRef: {kind: %s, name: %s}, %s", subject, strings.TrimSuffix(kind, "Binding"), role, more))
}

// grant binds a new role in an Organization, or on the platform if that is empty. More holds further
// fields of the binding. It returns the name of both the role and the binding.
func (w tenancy) grant(organization, subject, more string, statements ...string) string {
	w.t.Helper()
	name, kind := w.fresh(), "Role"
	if organization == "" {
		kind = "PlatformRole"
	}
	w.create(nativeAt(organization, strings.ToLower(kind)+"s"), roleOf(kind, name, statements...))
	w.create(nativeAt(organization, strings.ToLower(kind)+"bindings"), bindingOf(kind+"Binding", name, subject, name, more))
	return name
}

// grantRBAC binds a new RBAC Role with these rules to a user, and returns the Role's path.
func (w tenancy) grantRBAC(namespace, user, rules string) string {
	w.t.Helper()
	name, base := w.fresh(), rbacPath+"/namespaces/"+namespace
	w.create(base+"/roles", fmt.Sprintf("{metadata: {name: %s}, rules: [%s]}", name, rules))
	w.create(base+"/rolebindings", fmt.Sprintf("{metadata: {name: %s}, roleRef: {kind: Role, name: %[1]s}, subjects: [{kind: User, name: %s}]}", name, user))
	return base + "/roles/" + name
}

func label(key, value string) string {
	return fmt.Sprintf(`{"metadata":{"labels":{%q:%s}}}`, key, value)
}

func (w tenancy) setOwner(path, owner string) {
	w.t.Helper()
	w.patch(path, label("rise.dev/owner", `"`+owner+`"`))
}

const (
	webProject = nativePath + "/namespaces/acme/projects/web"
	webScope   = "scope: rise.dev/Project/acme/web"
	touch      = `{"spec":{"touched":true}}`
)
