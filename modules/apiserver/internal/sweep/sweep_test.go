package sweep

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"rise.dev/rise/modules/apiserver/internal/kinds/definitions"
	"rise.dev/rise/modules/apiserver/internal/kinds/scopes"
	"rise.dev/rise/modules/apiserver/internal/pipeline"
	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/store"
	"rise.dev/rise/modules/apiserver/internal/watch"
	"rise.dev/rise/platform/localpg/pgtest"
)

var (
	namespaces = schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}
	crds       = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
	widgets    = schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "widgets"}
)

// replica is a pipeline whose sweeper the test starts.
type replica struct {
	*Sweeper
	t testing.TB
}

func newReplica(t testing.TB, database string) replica {
	t.Helper()
	logger := slog.New(slog.NewTextHandler(t.Output(), nil))
	db, err := store.Open(t.Context(), store.Options{URL: database, Logger: logger})
	require.NoError(t, err)
	t.Cleanup(db.Close)
	namespace, scopeKinds := scopes.Kinds()
	hub, catalog := watch.NewHub(db, 1<<20), registry.NewCatalog(append(scopeKinds, namespace, definitions.Kind(nil)), nil)
	require.NoError(t, db.Follow(t.Context(), catalog, catalog.IndexedCollections(), hub))
	return replica{&Sweeper{Pipeline: &pipeline.Pipeline{Store: db, Hub: hub}, Logger: logger, Retention: store.Retention{MaxAge: time.Hour, MaxBytes: 1 << 30}}, t}
}

// background runs a loop until stop is called or the test ends.
func (r replica) background(loop func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(r.t.Context())
	var running sync.WaitGroup
	running.Go(func() { loop(ctx) })
	stop = func() { cancel(); running.Wait() }
	r.t.Cleanup(stop)
	return stop
}

// usurp sweeps without the lease.
func (r replica) usurp() { r.background(newLeader(r.Sweeper).run) }

func (r replica) do(verb string, resource schema.GroupVersionResource, namespace, name, body string) *pipeline.Response {
	r.t.Helper()
	request := &pipeline.Request{
		Credential: pipeline.System, Verb: verb, Resource: resource, Namespace: namespace, Name: name, Body: []byte(body), MediaType: "application/yaml",
	}
	if verb == "patch" {
		request.MediaType, request.Query = "application/apply-patch+yaml", map[string][]string{"fieldManager": {"test"}}
	}
	response, err := r.Pipeline.Serve(r.t.Context(), request)
	require.NoError(r.t, err)
	return response
}

func (r replica) define(properties, selectable string) {
	r.t.Helper()
	r.do("patch", crds, "", "widgets.example.com", `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com},
		spec: {group: example.com, scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [{name: v1, served: true, storage: true,
		selectableFields: [`+selectable+`], schema: {openAPIV3Schema: {type: object, properties: {color: {type: string}, `+properties+`}}}}]}}`)
}

// widget makes a red Widget, and returns the metadata that makes another its dependent.
func (r replica) widget(namespace, name, metadata string) string {
	r.t.Helper()
	made, err := r.do("create", widgets, namespace, "", "{apiVersion: example.com/v1, kind: Widget, color: red, metadata: {name: "+name+", "+metadata+"}}").Item.Object()
	require.NoError(r.t, err)
	return fmt.Sprintf("ownerReferences: [{apiVersion: example.com/v1, kind: Widget, name: %s, uid: %s, blockOwnerDeletion: true}]", name, made.UID)
}

func (r replica) eventually(check func(c *assert.CollectT)) {
	r.t.Helper()
	require.EventuallyWithT(r.t, check, 30*time.Second, 5*time.Millisecond)
}

func (r replica) awaitEmpty(prefix store.Key) {
	r.t.Helper()
	r.eventually(func(c *assert.CollectT) {
		left, err := r.Pipeline.Store.Any(r.t.Context(), prefix)
		require.NoError(c, err)
		assert.False(c, left)
	})
}

func TestOverlappingLeadersDeleteAndAuditEachObjectOnce(t *testing.T) {
	t.Parallel()
	database := pgtest.NewDatabase(t)
	one, two := newReplica(t, database), newReplica(t, database)
	var mutex sync.Mutex
	var audited, wanted []string
	one.Audit = func(_ context.Context, deletion Deletion) {
		mutex.Lock()
		defer mutex.Unlock()
		audited = append(audited, fmt.Sprint(deletion.Object.Object.Name, " ", deletion.Reason, " ", deletion.Cause.Name))
	}
	two.Audit = one.Audit
	one.usurp()
	two.usurp()

	one.define("", "")
	for _, name := range []string{"owned", "doomed", "lasting"} {
		one.do("create", namespaces, "", "", "{metadata: {name: "+name+"}}")
	}
	owner := one.widget("owned", "owner", "finalizers: [foregroundDeletion]")
	for i := range 40 {
		one.widget("owned", fmt.Sprint("b", i), one.widget("owned", fmt.Sprint("a", i), owner))
		one.widget("doomed", fmt.Sprint("c", i), "")
		one.widget("lasting", fmt.Sprint("d", i), "")
		wanted = append(wanted, strings.Split(fmt.Sprintf(
			"a%d OwnerDeleted owner,b%[1]d OwnerDeleted a%[1]d,c%[1]d ParentDeleted doomed,d%[1]d DefinitionDeleted widgets.example.com", i), ",")...)
	}
	two.do("delete", widgets, "owned", "owner", "")
	two.do("delete", namespaces, "", "doomed", "")
	one.awaitEmpty("widgets.example.com/owned/")
	one.awaitEmpty("widgets.example.com/doomed/")
	two.do("delete", crds, "", "widgets.example.com", "")
	one.awaitEmpty(registry.DefinitionCollection + "/")

	one.eventually(func(c *assert.CollectT) {
		mutex.Lock()
		defer mutex.Unlock()
		assert.ElementsMatch(c, wanted, audited)
		for doubt, err := range one.Pipeline.Store.DoubtfulOwners(t.Context(), store.Doubt{}) {
			assert.Fail(c, "a doubt is unsettled", "%v %v", doubt, err)
		}
	})
}

func TestRebuildIndexesAndRestampsWhileThingsChange(t *testing.T) {
	t.Parallel()
	r := newReplica(t, pgtest.NewDatabase(t))
	db := r.Pipeline.Store
	r.define("", "")
	r.do("create", namespaces, "", "", "{metadata: {name: acme}}")
	const old, added = 600, 20
	for i := range old {
		r.widget("acme", fmt.Sprint("old", i), "")
	}
	r.usurp()
	for i := range added {
		r.define(fmt.Sprintf("field%d: {type: string}", i), []string{"", "{jsonPath: .color}"}[i%2])
		r.widget("acme", fmt.Sprint("added", i), "")
	}

	catalog, err := r.Pipeline.Catalog(t.Context())
	require.NoError(t, err)
	kind := catalog.Kinds.ByResource(widgets.GroupResource())
	var since store.Revision
	r.eventually(func(c *assert.CollectT) {
		since, _ = db.TermsCompleteSince(t.Context(), kind.Collection, kind.Origin)
		assert.Positive(c, since)
	})
	head, err := db.Head(t.Context())
	require.NoError(t, err)
	var red []store.Record
	for records, err := range db.Scan(t.Context(), store.Query{Prefix: kind.Prefix(""), At: head.Revision, AllTerms: []store.ID{kind.FieldTerm("color", "red")}}) {
		require.NoError(t, err)
		red = append(red, records...)
	}
	assert.Equal(t, old+added, len(red)) //nolint:testifylint // Len would print every record
	assert.False(t, slices.ContainsFunc(red, func(record store.Record) bool { return record.Shape != kind.Storage.Schema.Shape() }), "an object has the old shape")
}

func TestLeaseIsHeldWhileRunningAndFreeRightAfter(t *testing.T) {
	t.Parallel()
	database := pgtest.NewDatabase(t)
	one, two := newReplica(t, database), newReplica(t, database)
	stop := one.background(one.Run)
	one.do("create", namespaces, "", "", "{metadata: {name: acme}}")
	one.do("delete", namespaces, "", "acme", "")
	one.awaitEmpty(registry.ScopeCollection + "/")

	taken, err := two.Pipeline.Store.TakeLease(t.Context(), leaseName, leaseDuration)
	require.NoError(t, err)
	assert.False(t, taken)
	stop()
	taken, err = two.Pipeline.Store.TakeLease(t.Context(), leaseName, leaseDuration)
	require.NoError(t, err)
	assert.True(t, taken)
}

func TestLanesTakeTurns(t *testing.T) {
	t.Parallel()
	order := &lanes{waiting: map[string][]task{}}
	for _, key := range []store.Key{"widgets/acme/a", "widgets/acme--web/b", "scopes//acme--db", "widgets/other/c", "gadgets//d"} {
		order.Push(task{job: &job{}, key: key})
	}
	var got []store.Key
	for order.Len() > 0 {
		got = append(got, order.Pop().key)
	}
	assert.Equal(t, []store.Key{"widgets/acme/a", "widgets/other/c", "gadgets//d", "widgets/acme--web/b", "scopes//acme--db"}, got)
}
