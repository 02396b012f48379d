package e2e_test

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func quotaPath(namespace, name string) string {
	return "/api/v1/namespaces/" + namespace + "/resourcequotas/" + name
}

// setQuota creates or changes a ResourceQuota.
func (r raw) setQuota(namespace, name, hard string) {
	r.t.Helper()
	got := r.with("Content-Type", applyType).do("PATCH", quotaPath(namespace, name)+"?fieldManager=test",
		fmt.Sprintf("{apiVersion: v1, kind: ResourceQuota, metadata: {name: %s}, spec: {hard: {%s}}}", name, hard))
	require.Less(r.t, got.code, 300, got.body)
}

func (r raw) awaitQuotaUse(namespace, name string, used map[string]any) {
	r.t.Helper()
	require.EventuallyWithT(r.t, func(c *assert.CollectT) {
		got := r.get(quotaPath(namespace, name))
		assert.Equal(c, used, got.at("status.used"))
		assert.Equal(c, got.at("spec.hard"), got.at("status.hard"))
	}, patience, 10*time.Millisecond)
}

// overQuota makes a create that must be refused, and returns what follows "exceeded quota: ".
func (r raw) overQuota(path, body string) string {
	r.t.Helper()
	_, detail, found := strings.Cut(r.expect(403, "POST", path, body).text("message"), "exceeded quota: ")
	require.True(r.t, found)
	return detail
}

func TestQuotaIsExactUnderConcurrentWritesOnTwoReplicas(t *testing.T) {
	server, admin := startWithWidgets(t)
	replicas := []raw{admin, rawClient(t, server.Replica(t).Config)}
	// race has 24 writers create until they are refused, and returns how many Widgets there are then.
	race := func(round int, meanwhile func()) int {
		var writers sync.WaitGroup
		var serial atomic.Int64
		for writer := range 24 {
			writers.Go(func() {
				for client := replicas[writer%2]; ; {
					number := serial.Add(1)
					name := fmt.Sprintf("r%d-%d", round, number)
					client.do("POST", widgetsPath+"?dryRun=All", aWidget(name, ""))
					if got := client.do("POST", widgetsPath, aWidget(name, "")); got.code != 201 {
						assert.Contains(t, got.body, "exceeded quota")
						return
					}
					if number%3 == 0 {
						assert.Equal(t, 200, client.do("DELETE", widgetsPath+"/"+name, "").code)
					}
				}
			})
		}
		meanwhile()
		writers.Wait()
		return len(admin.get(widgetsPath).names())
	}
	for round, limit := range []int{10, 45, 80} {
		replicas[round%2].setQuota("default", "q", fmt.Sprint("count/widgets.example.com: ", limit))
		// Each of these ends the running count, which the next create must then take up again.
		made := race(round, func() {
			for i := range 3 {
				replicas[i%2].setQuota("default", "looser", fmt.Sprint("count/widgets.example.com: ", 100+10*round+i))
			}
		})
		assert.Equal(t, limit, made)
	}
	admin.awaitQuotaUse("default", "q", map[string]any{"count/widgets.example.com": "80"})
}

func TestQuotaRefusalNamesTheTrueCount(t *testing.T) {
	_, admin := startWithWidgets(t)
	configMaps := coreInDefault + "configmaps"
	for _, name := range []string{"a", "b", "c"} {
		admin.create(configMaps, "metadata: {name: "+name+"}")
	}
	admin.setQuota("default", "a-loose", "configmaps: 9")
	admin.setQuota("default", "q", "configmaps: 1, count/configmaps: 2, pods: 0, count/unknowns.example.com: 0")
	assert.Equal(t, `configmaps "d" is forbidden: exceeded quota: q, requested: configmaps=1,count/configmaps=1, `+
		`used: configmaps=3,count/configmaps=3, limited: configmaps=1,count/configmaps=2`,
		admin.expect(403, "POST", configMaps, "metadata: {name: d}").text("message"))
	admin.awaitQuotaUse("default", "q", map[string]any{"configmaps": "3", "count/configmaps": "3", "pods": "0", "count/unknowns.example.com": "0"})

	// Every way of creating is counted, and nothing else is hindered.
	admin.overQuota(configMaps+"?dryRun=All", "metadata: {name: d}")
	admin.with("Content-Type", applyType).expect(403, "PATCH", configMaps+"/d?fieldManager=test", "{apiVersion: v1, kind: ConfigMap, metadata: {name: d}}")
	admin.patch(configMaps+"/a", `{"metadata": {"finalizers": ["example.com/hold"]}}`)
	admin.expect(200, "DELETE", configMaps, "")
	assert.Equal(t, "q, requested: configmaps=1, used: configmaps=1, limited: configmaps=1", admin.overQuota(configMaps, "metadata: {name: d}"))
	admin.patch(configMaps+"/a", `{"metadata": {"finalizers": null}}`)
	admin.create(configMaps, "metadata: {name: d}")

	// The status only reports.
	admin.patch(quotaPath("default", "q")+"/status", `{"status": {"hard": {"configmaps": "5"}, "used": {"configmaps": "0"}}}`)
	admin.overQuota(configMaps, "metadata: {name: e}")

	// What is made while there is no limit counts against the next one.
	admin.delete(quotaPath("default", "q"))
	admin.delete(quotaPath("default", "a-loose"))
	admin.create(configMaps, "metadata: {name: e}")
	admin.setQuota("default", "q", "configmaps: 2")
	assert.Contains(t, admin.overQuota(configMaps, "metadata: {name: f}"), "used: configmaps=2")
}

func TestQuotaCountsOnlyItsScopesOwnChildren(t *testing.T) {
	_, admin := startWithWidgets(t)
	for _, name := range []string{"acme", "acme--web", "acme--web--prod", "acme-x", "acme-x--web"} {
		admin.create("/api/v1/namespaces", "metadata: {name: "+name+"}")
	}
	admin.setQuota("acme", "q", "count/projects.rise.dev: 2, count/environments.rise.dev: 0, count/namespaces: 0, secrets: 0")
	admin.create("/api/v1/namespaces", "metadata: {name: acme--api}")
	admin.create("/api/v1/namespaces", "metadata: {name: acme--api--prod}")
	admin.create("/api/v1/namespaces/acme--api/secrets", "metadata: {name: s}")
	assert.Equal(t, `namespaces "acme--db" is forbidden: exceeded quota: q, requested: count/projects.rise.dev=1, `+
		`used: count/projects.rise.dev=2, limited: count/projects.rise.dev=2`,
		admin.expect(403, "POST", "/api/v1/namespaces", "metadata: {name: acme--db}").text("message"))
	admin.awaitQuotaUse("acme", "q", map[string]any{"count/projects.rise.dev": "2", "count/environments.rise.dev": "0", "count/namespaces": "0", "secrets": "0"})

	admin.delete("/api/v1/namespaces/acme--web")
	admin.await(404, "/api/v1/namespaces/acme--web")
	admin.create("/api/v1/namespaces", "metadata: {name: acme--db}")
}

func TestQuotaCountsQuotasAccountsAndEventsOfEitherGroup(t *testing.T) {
	_, admin := startWithWidgets(t)
	admin.create("/api/v1/namespaces", "metadata: {name: acme}")
	inAcme := func(path string) string { return strings.Replace(path, "default", "acme", 1) }
	admin.setQuota("acme", "q", "resourcequotas: 2, count/serviceaccounts: 1, count/events.events.k8s.io: 1")
	for _, c := range []struct{ path, fields, want string }{
		{coreInDefault + "resourcequotas", "spec: {hard: {count/events: 0}, scopes: [Terminating]}", "used: resourcequotas=2"},
		{coreInDefault + "serviceaccounts", "", "used: count/serviceaccounts=1"},
		{coreInDefault + "events", "involvedObject: {namespace: acme}", "used: count/events.events.k8s.io=1"},
		{newerEventsInDefault, "regarding: {namespace: acme}, " + timedEventFields, "used: count/events.events.k8s.io=1"},
	} {
		path := inAcme(c.path)
		for range 2 {
			admin.create(path, "{metadata: {name: a}, "+c.fields+"}")
			assert.Contains(t, admin.overQuota(path, "{metadata: {name: b}, "+c.fields+"}"), c.want)
			admin.delete(path + "/a")
		}
	}
}
