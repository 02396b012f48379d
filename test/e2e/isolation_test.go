package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"rise.dev/rise/modules/apiserver"
	"rise.dev/rise/platform/api/v1alpha1"
	"rise.dev/rise/risetest"
)

func TestGeneratedNamespaceIsAuthorizedAsWhatItBecomes(t *testing.T) {
	w := startTenancy(t)
	ann := w.member("ann")
	w.grant("acme", "user:ann", "", allow("create", "rise.dev/Environment"))
	ann.create("/api/v1/namespaces", "metadata: {generateName: acme--web--}")
	// A long prefix is cut, here before its last separator, which leaves the name of a Project.
	ann.expect(403, "POST", "/api/v1/namespaces", "metadata: {generateName: acme--"+strings.Repeat("a", 52)+"--x}")
}

func TestBadRequestsDoNotTellAHiddenObjectFromAnAbsentOne(t *testing.T) {
	w := startTenancy(t)
	ann := w.member("ann")
	w.grant("acme", "user:ann", "", allow("get,update", widgetKind), allow("create", "core/ConfigMap"))
	w.grant("acme", "user:ann", `labelSelector: {key: secret, value: "yes"}`, deny("get", widgetKind))
	w.widget("acme", `hidden, labels: {secret: "yes"}`)

	for what, ask := range map[string]func(name string) answer{
		"a bad version": func(name string) answer { return ann.do("GET", widgetsIn("acme")+"/"+name+"?resourceVersion=x", "") },
		"a bad body":    func(name string) answer { return ann.do("PUT", widgetsIn("acme")+"/"+name, "[") },
		"an apply that may not create": func(name string) answer {
			return ann.with("Content-Type", applyType).do("PATCH", widgetsIn("acme")+"/"+name+"?fieldManager=test", aWidget(name, ""))
		},
		"an owner with a made-up UID": func(name string) answer {
			return answer{code: ann.do("POST", "/api/v1/namespaces/acme/configmaps?dryRun=All",
				"metadata: {name: a, ownerReferences: [{apiVersion: example.com/v1, kind: Widget, uid: x, name: "+name+"}]}").code}
		},
	} {
		hidden, absent := ask("hidden"), ask("absent")
		assert.Equal(t, absent.code, hidden.code, what)
		assert.Equal(t, absent.body, strings.ReplaceAll(hidden.body, "hidden", "absent"), what)
	}
}

func TestLocalReviewTellsNothingOfAnotherOrganization(t *testing.T) {
	w := startTenancy(t)
	boss := w.orgAdmin("boss", "acme")
	w.orgAdmin("rival", "beta")
	may := func(user, target string) any {
		return boss.create("/apis/authorization.k8s.io/v1/namespaces/acme/localsubjectaccessreviews",
			"spec: {user: "+user+", resourceAttributes: {namespace: acme, "+target+"}}").at("status.allowed")
	}
	assert.Equal(t, true, may("boss", "verb: get, resource: namespaces, name: acme"))
	assert.Equal(t, true, may("boss", "verb: get, resource: namespaces, name: acme--web"))
	assert.Equal(t, false, may("rival", "verb: get, resource: namespaces, name: beta"))
	assert.Equal(t, false, may("rival", "verb: get, group: rise.dev, resource: organizations, name: beta"))
}

func TestWriteUnderWayIsJudgedInFullOnceItsWriterIsNoOperator(t *testing.T) {
	login := v1alpha1.Login{Issuer: "https://idp.example.com", Subject: "1"}
	w := startTenancy(t, risetest.WithConfig(func(config *apiserver.Config) { config.OperatorIdentities = []v1alpha1.Login{login} }))
	ann, identities := w.member("ann"), nativeAt("ann", "useridentities")
	w.create(identities, native("UserIdentity", "idp", fmt.Sprintf("issuer: %q, subject: %q", login.Issuer, login.Subject)))
	w.grant("acme", "user:ann", "", allow("get,update", widgetKind))
	w.grant("acme", "user:ann", `labelSelector: {key: locked, value: "yes"}`, deny("update", widgetKind))
	locked := w.widget("acme", `a, labels: {locked: "yes"}`)
	ann.patch(locked, touch)

	w.configureHooks("Validating", "demote", startHookServer(t).answer("demote", func(request document) document {
		w.do("DELETE", identities+"/idp", "")
		return hookAllows(request)
	}))
	ann.expect(403, "PATCH", locked, `{"spec":{"again":true}}`)
}
