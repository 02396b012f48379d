package e2e_test

import (
	"compress/gzip"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rise.dev/rise/modules/apiserver"
	"rise.dev/rise/platform/localpg/pgtest"
	"rise.dev/rise/risetest"
)

func (r raw) createWidgets(count int, spec string) {
	var group sync.WaitGroup
	for worker := range 10 {
		group.Go(func() {
			for i := worker; i < count; i += 10 {
				assert.Equal(r.t, 201, r.do("POST", widgetsPath, aWidget(fmt.Sprintf("w%04d", i), spec)).code)
			}
		})
	}
	group.Wait()
}

func TestWatchFromTheCurrentRevisionRepeatsNothing(t *testing.T) {
	server, admin := startWithWidgets(t)
	admin.createWidgets(600, "")
	current := admin.get(widgetsPath + "?limit=1").version()
	watches := []feed{admin.watch(widgetsPath + "?resourceVersion=" + current), rawClient(t, server.Replica(t).Config).watch(widgetsPath + "?resourceVersion=" + current)}
	admin.create(widgetsPath, aWidget("next", ""))
	for _, events := range watches {
		events.expect("ADDED next")
	}
}

func TestListReportsTheSnapshotsRevision(t *testing.T) {
	_, admin := startWithWidgets(t)
	elsewhere := func(name string) string {
		return admin.create("/api/v1/namespaces", "metadata: {name: "+name+"}").version()
	}
	latest := elsewhere("first")
	assert.Equal(t, latest, admin.get(widgetsPath).version(), "of an empty collection")
	// Up to and across a power of ten, where revisions compared as text go wrong.
	for width, i := len(latest), 0; len(latest) == width; i++ {
		latest = admin.create(widgetsPath, aWidget(fmt.Sprint("w", 1000-i), "")).version()
		require.Equal(t, latest, admin.get(widgetsPath+"?limit=1").version())
	}
	latest = elsewhere("second")
	assert.Equal(t, latest, admin.get(widgetsPath).version())
}

func TestDeletedEventCarriesTheDeletionsRevision(t *testing.T) {
	_, admin := startWithWidgets(t)
	for _, name := range []string{"a", "b", "c"} {
		admin.create(widgetsPath, aWidget(name, ""))
	}
	events := admin.watch(widgetsPath + "?resourceVersion=" + admin.get(widgetsPath).version())
	admin.delete(widgetsPath + "/a")
	assert.Equal(t, admin.get(widgetsPath).version(), events.expect("DELETED a").text("object.metadata.resourceVersion"))
}

func TestWatchAndPagesFromBeforeTheTrimmedLogAreExpired(t *testing.T) {
	server, admin := startWithWidgets(t, risetest.WithConfig(func(c *apiserver.Config) { c.HistoryAge = time.Nanosecond }))
	admin.createWidgets(3, "")
	page := admin.get(widgetsPath + "?limit=1")
	admin.delete(widgetsPath + "/w0001")
	next := widgetsPath + "?continue=" + page.text("metadata.continue")
	admin.await(410, next)

	// One replica has the event in memory. The other cannot know it, and must say so.
	admin.watch(widgetsPath + "?resourceVersion=" + page.version()).expect("DELETED w0001")
	rawClient(t, server.Replica(t).Config).watch(widgetsPath+"?resourceVersion="+page.version()).expect("ERROR 410", "closed")

	inconsistent := admin.do("GET", next, "").text("metadata.continue")
	assert.Equal(t, []string{"w0002"}, admin.get(widgetsPath+"?continue="+inconsistent).names())
}

func TestConflictsOnTwoReplicasLeaveNoGapInAWatch(t *testing.T) {
	server, admin := startWithWidgets(t)
	replicas := []raw{admin, rawClient(t, server.Replica(t).Config)}
	created := admin.create(widgetsPath, aWidget("counter", "count: 0"))
	events := replicas[1].watch(widgetsPath + "?resourceVersion=" + created.version())

	const writers, each = 8, 10
	var group sync.WaitGroup
	for writer := range writers {
		group.Go(func() {
			for done, client := 0, replicas[writer%2]; done < each; {
				current := client.do("GET", widgetsPath+"/counter", "")
				current.document["spec"] = map[string]any{"count": current.at("spec.count").(float64) + 1}
				if code := client.do("PUT", widgetsPath+"/counter", current.String()).code; code == 200 {
					done++
				} else if !assert.Equal(t, 409, code) {
					return
				}
			}
		})
	}
	// The events are read while the conflicts go on.
	for count := 1; count <= writers*each; count++ {
		require.EqualValues(t, count, events.expect("MODIFIED counter").at("object.spec.count"))
	}
	group.Wait()
}

func TestValuesAreStoredExactly(t *testing.T) {
	server, admin := startWithWidgets(t)
	const spec = `{"big":1499366092322157987,"least":-9223372036854775808,"nul":"a\u0000b","tenth":0.1}`
	admin.define("Widget", "selectableFields: [{jsonPath: .spec.nul}]",
		"{type: object, properties: {spec: {type: object, x-kubernetes-preserve-unknown-fields: true, properties: {nul: {type: string}}}}}")
	admin.with("Content-Type", "application/json").create(widgetsPath, `{"apiVersion":"example.com/v1","kind":"Widget","metadata":{"name":"a"},"spec":`+spec+"}")
	other := rawClient(t, server.Replica(t).Config)
	for _, got := range []answer{
		other.get(widgetsPath + "/a"), other.get(widgetsPath + "?fieldSelector=spec.nul=a%00b"),
		other.patch(widgetsPath+"/a", `{"metadata":{"labels":{"a":"b"}}}`),
		other.with("Content-Type", "application/json-patch+json").patch(widgetsPath+"/a", `[{"op":"remove","path":"/metadata/labels"}]`),
		other.with("Content-Type", applyType).patch(widgetsPath+"/a?fieldManager=m", aWidget("a", "big: 1499366092322157987")),
	} {
		assert.Contains(t, got.body, `"spec":`+spec)
	}
}

func TestPagesOfOneSkipAndRepeatNothingInAnyLocale(t *testing.T) {
	database := pgtest.NewDatabase(t, pgtest.WithLinguisticCollation())
	_, admin := startWithWidgets(t, risetest.WithConfig(func(c *apiserver.Config) { c.DatabaseURL = database }))
	names := []string{"a", "a-b", "a.b", "a0", "ab", "a-c", "a--b", "a10", "a2", "b"}
	for _, name := range names {
		admin.create(widgetsPath, aWidget(name+", labels: {all: here}", ""))
	}
	for _, selector := range []string{"", "all=here", "all"} {
		var listed []string
		for token, more := "", true; more; more = token != "" {
			page := admin.get(widgetsPath + "?limit=1&labelSelector=" + url.QueryEscape(selector) + "&continue=" + token)
			listed, token = append(listed, page.names()...), page.text("metadata.continue")
		}
		assert.Equal(t, slices.Sorted(slices.Values(names)), listed, selector)
	}
}

func TestNewReplicaNeverListsWhatIsDeleted(t *testing.T) {
	server, admin := startWithWidgets(t)
	admin.createWidgets(2, "")
	fresh := rawClient(t, server.Replica(t).Config)
	admin.delete(widgetsPath + "/w0000")
	assert.Equal(t, []string{"w0001"}, fresh.get(widgetsPath+"?resourceVersion=0").names())
	fresh.watch(widgetsPath+"?resourceVersion=0&timeoutSeconds=1").expect("ADDED w0001", "closed")
}

func TestEveryReplicaKnowsADefinitionOnceItIsStored(t *testing.T) {
	server, admin := startWithWidgets(t)
	other := rawClient(t, server.Replica(t).Config)
	for limit := range 10 {
		admin.define("Widget", "", fmt.Sprintf("{type: object, properties: {spec: {type: object, properties: {size: {type: integer, maximum: %d}}}}}", limit))
		other.create(widgetsPath, aWidget(fmt.Sprint("w", limit), fmt.Sprint("size: ", limit)))
		other.expect(422, "POST", widgetsPath, aWidget("over", fmt.Sprint("size: ", limit+1)))
	}
}

func TestChangingADefinitionClosesItsWatchesOnce(t *testing.T) {
	_, admin := startWithWidgets(t)
	start := widgetsPath + "?resourceVersion=" + admin.get(widgetsPath).version()
	events := admin.watch(start)
	admin.patch(crdsPath+"/widgets.example.com", `{"metadata":{"labels":{"harmless":"yes"}}}`)
	admin.create(widgetsPath, aWidget("before", ""))
	events.expect("ADDED before")

	admin.define("Widget", "", "{type: object, properties: {spec: {type: object, properties: {size: {type: integer, default: 3}}}}}")
	admin.create(widgetsPath, aWidget("after", ""))
	events.expect("closed")
	resumed := admin.watch(start)
	assert.EqualValues(t, 3, resumed.expect("ADDED before").at("object.spec.size"))
	resumed.expect("ADDED after")
}

func TestWatchEndsWithABookmarkPastOtherKindsChanges(t *testing.T) {
	_, admin := startWithWidgets(t)
	start := admin.get(widgetsPath).version()
	latest := admin.create("/api/v1/namespaces", "metadata: {name: elsewhere}").version()
	events := admin.watch(widgetsPath + "?allowWatchBookmarks=true&timeoutSeconds=1&resourceVersion=" + start)
	assert.Equal(t, latest, events.expect("BOOKMARK").text("object.metadata.resourceVersion"))
	events.expect("closed")
}

func TestListsAndWatchesComeAsTablesMetadataAndYAML(t *testing.T) {
	_, admin := startWithWidgets(t)
	admin.createWidgets(2, "secret: hidden")
	as := func(kind string) raw { return admin.with("Accept", "application/json;g=meta.k8s.io;v=v1;as="+kind) }

	list := as("PartialObjectMetadataList").get(widgetsPath)
	assert.Equal(t, []string{"w0000", "w0001"}, list.names())
	assert.NotContains(t, list.body, "hidden")
	event := as("PartialObjectMetadata").watch(widgetsPath + "?").expect("ADDED w0000")
	assert.Equal(t, []any{"PartialObjectMetadata", nil}, []any{event.at("object.kind"), event.at("object.spec")})
	as("PartialObjectMetadata").expect(406, "GET", widgetsPath, "")

	rows := as("Table").watch(widgetsPath + "?includeObject=Object")
	first, second := rows.next(), rows.next()
	assert.Equal(t, []any{"Name", "hidden"}, []any{first.at("object.columnDefinitions.0.name"), first.at("object.rows.0.object.spec.secret")})
	assert.Equal(t, []any{nil, "w0001"}, []any{second.at("object.columnDefinitions"), second.at("object.rows.0.cells.0")})

	for _, path := range []string{widgetsPath, widgetsPath + "?labelSelector=none", widgetsPath + "/w0000"} {
		assert.JSONEq(t, admin.get(path).body, asJSON(t, admin.with("Accept", "application/yaml").get(path).body), path)
	}
}

func TestLargeAnswersAreCompressedForClientsThatAsk(t *testing.T) {
	_, admin := startWithWidgets(t)
	admin.createWidgets(20, "text: "+strings.Repeat("x", 50_000))
	asking := admin.with("Accept-Encoding", "gzip")
	assert.Empty(t, asking.get(widgetsPath+"/w0000").header.Get("Content-Encoding"))

	compressed := asking.get(widgetsPath)
	require.Equal(t, "gzip", compressed.header.Get("Content-Encoding"))
	reader, err := gzip.NewReader(strings.NewReader(compressed.body))
	require.NoError(t, err)
	text, err := io.ReadAll(reader)
	require.NoError(t, err)
	assert.True(t, string(text) == admin.with("Accept-Encoding", "identity").get(widgetsPath).body) //nolint:testifylint // a diff would be a megabyte
}

func TestRepeatedApplyIsANoOpEvenWhenItNamesIgnoredFields(t *testing.T) {
	_, admin := startWithWidgets(t)
	const configuration = "{apiVersion: example.com/v1, kind: Widget, metadata: {name: a}, spec: {size: 1}, status: {ignored: true}}"
	applier := admin.with("Content-Type", applyType)
	applier.expect(201, "PATCH", widgetsPath+"/a?fieldManager=m", configuration)
	aged := admin.with("Content-Type", "application/json-patch+json").patch(widgetsPath+"/a",
		`[{"op":"replace","path":"/metadata/managedFields/0/time","value":"2001-01-01T00:00:00Z"},{"op":"add","path":"/spec/other","value":1}]`)
	assert.Equal(t, aged.version(), applier.patch(widgetsPath+"/a?fieldManager=m", configuration).version())
}

func TestSelectorWithManyRequirementsAppliesThemAll(t *testing.T) {
	_, admin := startWithWidgets(t)
	var labels, requirements []string
	for i := range 20 {
		labels, requirements = append(labels, fmt.Sprintf("k%02d: v", i)), append(requirements, fmt.Sprintf("k%02d%%3Dv", i))
	}
	admin.create(widgetsPath, aWidget("all, labels: {"+strings.Join(labels, ", ")+"}", ""))
	admin.create(widgetsPath, aWidget("most, labels: {"+strings.Join(labels[:19], ", ")+"}", ""))
	assert.Equal(t, []string{"all"}, admin.get(widgetsPath+"?labelSelector="+strings.Join(requirements, ",")).names())
}
