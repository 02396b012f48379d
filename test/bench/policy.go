package main

import (
	"fmt"
	"net/http"
)

const (
	riseAPI           = "rise.dev/v1alpha1"
	organizationsPath = "/apis/" + riseAPI + "/organizations"

	// Every tenant has a ServiceAccount, a Group and a Role of this name.
	staff = "staff"
)

// tenant builds the calls on one Organization, by its name, and on its native policy.
type tenant string

func (t tenant) path(plural string) string {
	return "/apis/" + riseAPI + "/namespaces/" + string(t) + "/" + plural
}

func (t tenant) account(name string) string { return fmt.Sprintf("serviceaccount:%s/%s", t, name) }

func (t tenant) create() call {
	return post(organizationsPath, manifest(riseAPI, "Organization", string(t), object{"spec": object{}}))
}

func (t tenant) createRole(name string, statements ...object) call {
	return post(t.path("roles"), manifest(riseAPI, "Role", name, object{"spec": object{"statements": statements}}))
}

// bind grants a Role over the whole Organization, or what selector picks from it.
func (t tenant) bind(name, role, subject string, selector object) call {
	spec := object{"subject": subject, "roleRef": object{"kind": "Role", "name": role}}
	if selector != nil {
		spec["labelSelector"] = selector
	}
	return post(t.path("rolebindings"), manifest(riseAPI, "RoleBinding", name, object{"spec": spec}))
}

func allow(kind string, verbs ...string) object {
	return object{"effect": "Allow", "kinds": []string{kind}, "verbs": verbs}
}

// asMember returns the calls, in order, that make a tenant whose ServiceAccount works with one kind.
func (t tenant) asMember(kind string) []call {
	status := allow(kind, "update")
	status["subresources"] = []string{"status"}
	return []call{
		t.create(),
		createAccount(string(t), staff),
		t.createRole(staff, allow(kind, "get", "list", "create"), status),
		t.bind("account", staff, t.account(staff), nil),
	}
}

// asNeighbour returns the calls, in order, that make a tenant with one Role and five bindings of different shapes.
func (t tenant) asNeighbour(kind string) []call {
	return []call{
		t.create(),
		createAccount(string(t), staff),
		post(t.path("groups"), manifest(riseAPI, "Group", staff, object{"spec": object{"displayName": "Staff"}})),
		t.createRole(staff, allow(kind, "get", "list")),
		t.bind("account", staff, t.account(staff), nil),
		t.bind("group", staff, "group:"+staff, nil),
		t.bind("members", staff, "org:"+string(t), object{"key": "example.com/visibility", "value": "internal"}),
		t.bind("on-call", staff, "group:"+staff, object{"key": "example.com/rota", "value": "primary"}),
		t.bind("squads", staff, "group:${ref.name}", object{"key": "example.com/squad"}),
	}
}

// addEditor returns the calls that add a ServiceAccount who may edit a neighbour's Role, and holds all that it grants.
func (t tenant) addEditor(name, kind string) []call {
	return []call{
		createAccount(string(t), name),
		t.createRole(name, allow("rise.dev/Role", "get", "update"), allow(kind, "get", "list", "delete")),
		t.bind(name, name, t.account(name), nil),
	}
}

// editRole widens a neighbour's bound Role on even turns, which the grant gate must prove, and narrows it on odd ones.
func (t tenant) editRole(kind string, turn int) call {
	verbs := []string{"get", "list"}
	if turn%2 == 0 {
		verbs = append(verbs, "delete")
	}
	return call{
		method: http.MethodPatch, path: t.path("roles") + "/" + staff, contentType: mergePatchType,
		body: encode(object{"spec": object{"statements": []object{allow(kind, verbs...)}}}),
	}
}
