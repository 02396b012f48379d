package main

import (
	"context"
	"errors"

	"k8s.io/client-go/rest"
)

const rbacGroup = "rbac.authorization.k8s.io"

// manifest returns an object with its type, its name and the given top-level fields.
func manifest(apiVersion, kind, name string, fields object) object {
	fields["apiVersion"], fields["kind"], fields["metadata"] = apiVersion, kind, object{"name": name}
	return fields
}

func accountsPath(namespace string) string {
	return "/api/v1/namespaces/" + namespace + "/serviceaccounts"
}

func createAccount(namespace, name string) call {
	return post(accountsPath(namespace), manifest("v1", "ServiceAccount", name, object{}))
}

// connectAs opens connections that hold a fresh token of a ServiceAccount and none of the admin's credentials.
func (s *session) connectAs(ctx context.Context, namespace, account string) (pool, error) {
	var answer struct {
		Status struct{ Token string }
	}
	tokenRequest := manifest("authentication.k8s.io/v1", "TokenRequest", account, object{"spec": object{"expirationSeconds": 24 * 3600}})
	if err := s.admin.decode(ctx, post(accountsPath(namespace)+"/"+account+"/token", tokenRequest), &answer); err != nil {
		return nil, err
	}
	if answer.Status.Token == "" {
		return nil, errors.New("the TokenRequest's answer has no token")
	}
	config := rest.AnonymousClientConfig(s.admin.config)
	config.BearerToken = answer.Status.Token
	return newPool(config, s.connections)
}

// connectUser opens the connections that carry the workload, for a user whom RBAC allows no more than it needs.
func (s *session) connectUser(ctx context.Context, apps *webApps) (pool, error) {
	if s.asAdmin {
		return newPool(s.admin.config, s.connections)
	}
	rbac := "/apis/" + rbacGroup + "/v1/namespaces/" + apps.namespace
	role := manifest(rbacGroup+"/v1", "Role", s.id, object{"rules": []object{{
		"apiGroups": []string{apps.group},
		"resources": []string{webAppPlural, webAppPlural + "/status"},
		"verbs":     []string{"get", "list", "watch", "create", "patch", "delete"},
	}}})
	binding := manifest(rbacGroup+"/v1", "RoleBinding", s.id, object{
		"roleRef":  object{"apiGroup": rbacGroup, "kind": "Role", "name": s.id},
		"subjects": []object{{"kind": "ServiceAccount", "namespace": apps.namespace, "name": s.id}},
	})
	for _, create := range []call{createAccount(apps.namespace, s.id), post(rbac+"/roles", role), post(rbac+"/rolebindings", binding)} {
		s.own(create.path, s.id)
		if err := s.admin.check(ctx, create); err != nil {
			return nil, err
		}
	}
	return s.connectAs(ctx, apps.namespace, s.id)
}
