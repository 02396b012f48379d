package e2e_test

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestListAcrossNamespacesHoldsOnlyWhatIsGranted(t *testing.T) {
	w := startTenancy(t)
	w.create("/api/v1/namespaces", "metadata: {name: acme-corp}")
	for _, namespace := range []string{"acme", "acme--web", "acme-corp", "beta"} {
		w.widget(namespace, "in-"+namespace)
	}
	ann, bob := w.member("ann"), w.member("bob")
	w.grant("acme", "user:ann", "", allow("list", widgetKind))
	w.grant("acme", "user:bob", "", allow("list", widgetKind, "names: [in-acme]"))
	assert.Equal(t, []string{"in-acme--web", "in-acme"}, ann.get(allWidgets).names())
	assert.Equal(t, []string{"in-acme"}, bob.get(allWidgets).names())

	robot := w.robot("acme", "robot")
	robot.expect(403, "GET", allWidgets, "")
	robot.expect(403, "GET", widgetsIn("beta"), "")
}

func TestLabelledDenyHidesObjectsFromEveryVerb(t *testing.T) {
	w := startTenancy(t)
	ann := w.member("ann")
	w.grant("acme", "user:ann", "", allow("*", widgetKind))
	w.grant("acme", "user:ann", "labelSelector: {key: class, value: secret}", deny("get", widgetKind))
	hidden := w.widget("acme", "b-hidden, labels: {class: secret}")
	w.widget("acme", "a")
	w.widget("acme", "c")

	page := ann.get(widgetsIn("acme") + "?limit=1")
	assert.Equal(t, []string{"a"}, page.names())
	assert.Nil(t, page.at("metadata.remainingItemCount"))
	token, err := base64.RawURLEncoding.DecodeString(page.text("metadata.continue"))
	require.NoError(t, err)
	assert.NotContains(t, string(token), "hidden")
	assert.Equal(t, []string{"c"}, ann.get(widgetsIn("acme")+"?limit=1&continue="+page.text("metadata.continue")).names())
	ann.expect(404, "PATCH", hidden, touch)

	events := ann.watch(widgetsIn("acme") + "?")
	w.patch(hidden, touch)
	w.widget("acme", "d")
	events.expect("ADDED a", "ADDED c", "ADDED d")

	assert.Equal(t, []string{"a", "c", "d"}, ann.delete(widgetsIn("acme")).names())
	assert.Equal(t, []string{"b-hidden"}, w.get(widgetsIn("acme")).names())
}

func TestDeleteCollectionSkipsWhatMayOnlyBeRead(t *testing.T) {
	w := startTenancy(t)
	ann := w.member("ann")
	w.grant("acme", "user:ann", "", allow("get, list", widgetKind))
	w.widget("acme", "mine, labels: {rise.dev/owner: user.ann}")
	w.widget("acme", "theirs")
	ann.delete(widgetsIn("acme"))
	assert.Equal(t, []string{"theirs"}, ann.get(widgetsIn("acme")).names())
}

func TestControllersWatchOnlyTheOrganizationsThatNameThem(t *testing.T) {
	w := startTenancy(t)
	watches := map[string]feed{}
	for name, organization := range map[string]string{"docker": "acme", "cluster": "beta"} {
		client := w.controller(name)
		w.patch("/api/v1/namespaces/"+organization, label("rise.dev/controller", `"`+name+`"`))
		w.grant("", "controller:"+name, "labelSelector: {key: rise.dev/controller, value: "+name+"}", allow("list", widgetKind))
		watches[name] = client.watch(allWidgets + "?")
	}
	w.create("/api/v1/namespaces", "metadata: {name: beta--new}")
	for i, namespace := range []string{"acme--web", "beta--new", "default", "acme", "beta"} {
		w.widget(namespace, fmt.Sprint("w", i))
	}
	watches["docker"].expect("ADDED w0", "ADDED w3")
	watches["cluster"].expect("ADDED w1", "ADDED w4")

	w.delete("/api/v1/namespaces/beta--new")
	w.await(404, "/api/v1/namespaces/beta--new")
	w.widget("beta", "last")
	watches["cluster"].expect("DELETED w1", "ADDED last")
}

func TestRelabellingALeafHidesAndRevealsIt(t *testing.T) {
	w := startTenancy(t)
	ann := w.member("ann")
	leaf := w.widget("acme", "leaf, labels: {rise.dev/owner: user.ann}")
	events := ann.watch(widgetsIn("acme") + "?")
	events.expect("ADDED leaf")
	away := w.patch(leaf, `{"metadata":{"labels":{"rise.dev/owner":"user.admin"}},"spec":{"private":true}}`)
	gone := events.expect("DELETED leaf")
	assert.Equal(t, []any{away.version(), nil}, []any{gone.at("object.metadata.resourceVersion"), gone.at("object.spec.private")})
	w.setOwner(leaf, "user.ann")
	events.expect("ADDED leaf")
}

func TestOnlyAChangeToOnesOwnAccessEndsAWatch(t *testing.T) {
	w := startTenancy(t)
	robot := w.robot("acme", "robot")
	w.member("bob")
	binding := w.grant("acme", "serviceaccount:acme/robot", "", allow("list", widgetKind))
	w.grant("acme", "serviceaccount:acme/robot", webScope, allow("list", widgetKind))
	w.widget("acme--web", "a")
	w.widget("acme--web", "b")
	page := robot.get(allWidgets + "?limit=1")
	from := allWidgets + "?resourceVersion=" + page.version()
	events := robot.watch(from)

	w.grant("acme", "user:bob", "", allow("*", widgetKind))
	w.create("/api/v1/namespaces", "metadata: {name: gamma}")
	w.widget("acme", "before")
	events.expect("ADDED before")

	w.delete(nativeAt("acme", "rolebindings") + "/" + binding)
	w.widget("acme", "after")
	events.expect("ERROR 410", "closed")
	robot.watch(from).expect("ERROR 410", "closed")
	robot.expect(410, "GET", allWidgets+"?continue="+page.text("metadata.continue"), "")

	again := robot.watch(allWidgets + "?")
	again.expect("ADDED a", "ADDED b")
	w.delete("/api/v1/namespaces/acme/serviceaccounts/robot")
	again.expect("ERROR 401", "closed")
}

func TestWatchClosesPlainlyWhenItsTokenExpires(t *testing.T) {
	w := startTenancy(t)
	w.controller("brief")
	w.grant("", "controller:brief", "", allow("list", widgetKind))
	w.holding(nativeAt("", "controllers")+"/brief/token", `{"expires_in":3}`, "access_token").watch(allWidgets + "?").expect("closed")
}

// through returns the same caller's client for another replica.
func (r raw) through(url string) raw {
	r.url = url
	return r
}

func TestRevocationHoldsForTheVeryNextRequestOnAnotherReplica(t *testing.T) {
	w := startTenancy(t)
	ann, path := w.user("ann").through(w.server.Replica(t).URL), w.widget("acme", "a")
	w.grant("acme", "group:staff", "", allow("*", widgetKind))
	memberships := nativeAt("acme--staff", "groupmemberships")
	requests := [][3]string{{"GET", path}, {"GET", allWidgets}, {"PATCH", path, touch}, {"POST", widgetsIn("acme") + "?dryRun=All", aWidget("b", "")}}
	for round := range 40 {
		request := requests[round%len(requests)]
		w.create(memberships, membership("ann"))
		require.Less(t, ann.do(request[0], request[1], request[2]).code, 300, request)
		w.delete(memberships + "/ann")
		ann.expect(403, request[0], request[1], request[2])
	}
}

func TestAdminsWhoRevokeEachOtherNeverBothSucceed(t *testing.T) {
	w := startTenancy(t)
	clients := map[string]raw{"one": w.orgAdmin("one", "acme"), "two": w.orgAdmin("two", "acme").through(w.server.Replica(t).URL)}
	bindings := nativeAt("acme", "rolebindings")
	for range 40 {
		codes := make(chan int, 2)
		var group sync.WaitGroup
		for name, other := range map[string]string{"one": "two", "two": "one"} {
			group.Go(func() { codes <- clients[name].do("DELETE", bindings+"/"+other, "").code })
		}
		group.Wait()
		require.ElementsMatch(t, []int{200, 403}, []int{<-codes, <-codes})
		for name := range clients {
			w.do("POST", bindings, adminBinding(name, "user:"+name))
		}
	}
}

func TestPolicyChurnElsewhereFailsNoWrite(t *testing.T) {
	w := startTenancy(t)
	boss, other := w.orgAdmin("boss", "acme"), w.orgAdmin("other", "beta").through(w.server.Replica(t).URL)
	var group sync.WaitGroup
	for worker := range 8 {
		client, organization := boss, "acme"
		if worker%2 == 0 {
			client, organization = other, "beta"
		}
		group.Go(func() {
			for i := range 15 {
				name := fmt.Sprint("n", worker, "-", i)
				assert.Equal(t, 201, client.do("POST", nativeAt(organization, "rolebindings"), bindingOf("RoleBinding", name, "group:staff", "r", "")).code)
				assert.Equal(t, 201, client.do("POST", widgetsIn(organization), aWidget(name, "")).code)
			}
		})
	}
	group.Wait()
}

func TestGetListWatchAndReviewAgreeOnWhoSeesWhat(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w, random := startTenancy(t), rand.New(rand.NewPCG(seed, 7))
			pick := func(options ...string) string { return options[random.IntN(len(options))] }
			clients := []raw{w.member("ann"), w.user("bob", "acme--staff", "beta--staff"), w.user("eve"), w.orgAdmin("boss", "acme")}
			labels := func() string {
				return pick("", "class: red", "class: blue", "rise.dev/owner: user.ann", "rise.dev/owner: group.staff")
			}
			namespaces := []string{"acme", "acme--web", "acme--web--prod", "acme--api", "beta"}
			for _, namespace := range namespaces {
				w.patch("/api/v1/namespaces/"+namespace, asJSON(t, "metadata: {labels: {"+labels()+"}}"))
			}
			for range 7 {
				rule := pick(allow("get, list", widgetKind), allow("get, list", "*"), allow("get, list", widgetKind, "names: [w0]"), deny("get", widgetKind))
				more := pick("", webScope+",", "scope: rise.dev/Environment/acme/web/prod,") + pick("", "labelSelector: {key: class, value: red}")
				w.grant(pick("acme", "acme", ""), pick("user:ann", "user:bob", "user:eve", "group:acme/staff", "system:authenticated"), more, rule)
			}
			w.grantRBAC(pick(namespaces...), pick("eve", "ann"), "{apiGroups: [example.com], resources: [widgets], verbs: [get, list, watch]}")

			start := w.get(allWidgets).version()
			var places []string
			for _, namespace := range namespaces {
				for i := range 3 {
					w.widget(namespace, fmt.Sprintf("w%d, labels: {%s}", i, labels()))
					places = append(places, fmt.Sprint(namespace, "/w", i))
				}
			}
			var seen, unseen int
			var group sync.WaitGroup
			var mutex sync.Mutex
			for _, client := range clients {
				group.Go(func() {
					gettable := checkAgreement(t, client, places, namespaces, start)
					mutex.Lock()
					defer mutex.Unlock()
					seen, unseen = seen+gettable, unseen+len(places)-gettable
				})
			}
			group.Wait()
			assert.Positive(t, min(seen, unseen), "the world is too one-sided to show anything")
		})
	}
}

// checkAgreement compares every way of reading with get, and returns how many objects that shows.
func checkAgreement(t *testing.T, client raw, places, namespaces []string, start string) int {
	t.Helper()
	var gettable, reviewed, listed []string
	for _, place := range places {
		namespace, name, _ := strings.Cut(place, "/")
		if client.do("GET", widgetsIn(namespace)+"/"+name, "").code == 200 {
			gettable = append(gettable, place)
		}
		if client.do("POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", fmt.Sprintf(
			"spec: {resourceAttributes: {verb: get, group: example.com, resource: widgets, namespace: %s, name: %s}}", namespace, name)).at("status.allowed") == true {
			reviewed = append(reviewed, place)
		}
	}
	placeOf := func(object any) string {
		metadata := document(object.(map[string]any))
		return metadata.text("metadata.namespace") + "/" + metadata.text("metadata.name")
	}
	placesIn := func(list answer) (found []string) {
		items, _ := list.at("items").([]any)
		for _, item := range items {
			found = append(found, placeOf(item))
		}
		return found
	}
	for _, namespace := range namespaces {
		listed = slices.Concat(listed, placesIn(client.do("GET", widgetsIn(namespace), "")))
	}
	assert.Equal(t, gettable, reviewed, "access review")
	assert.Equal(t, gettable, listed, "list by namespace")

	if everywhere := client.do("GET", allWidgets, ""); everywhere.code == 200 {
		assert.ElementsMatch(t, gettable, placesIn(everywhere), "list across namespaces")
		var watched []string
		events := client.watch(allWidgets + "?timeoutSeconds=1&resourceVersion=" + start)
		for event := events.next(); event != nil; event = events.next() {
			watched = append(watched, placeOf(event["object"]))
		}
		assert.Equal(t, gettable, watched, "watch")
	}
	return len(gettable)
}

func TestThePastOfANamesakeIsNotReadableThroughTheLog(t *testing.T) {
	w := startTenancy(t)
	ann := w.member("ann")
	w.widget("acme--api", "of-the-first-project")
	w.widget("beta", "of-the-first-tenant")
	past := w.get(allWidgets).version()
	for _, namespace := range []string{"acme--api", "beta"} {
		w.delete("/api/v1/namespaces/" + namespace)
		w.await(404, "/api/v1/namespaces/"+namespace)
	}
	w.create(nativeAt("acme", "projects"), native("Project", "api, labels: {rise.dev/owner: user.ann}", ""))
	w.create("/api/v1/namespaces", "metadata: {name: beta}")

	for namespace, client := range map[string]raw{"acme--api": ann, "beta": w.orgAdmin("newcomer", "beta")} {
		client.expect(410, "GET", widgetsIn(namespace)+"?resourceVersionMatch=Exact&resourceVersion="+past, "")
		client.watch(widgetsIn(namespace) + "?resourceVersion=" + past).expect("ERROR 410")
	}
}

func TestWatchFromAFutureVersionStillEndsOnRevocation(t *testing.T) {
	w := startTenancy(t)
	ann := w.member("ann")
	binding := w.grant("acme", "user:ann", "", allow("list", widgetKind))
	now, err := strconv.Atoi(w.get(allWidgets).version())
	require.NoError(t, err)
	ahead := fmt.Sprint(widgetsIn("acme"), "?resourceVersion=", now+2)
	revoked, kept := ann.watch(ahead), w.watch(ahead)

	w.delete(nativeAt("acme", "rolebindings") + "/" + binding)
	w.widget("acme", "early")
	w.widget("acme", "late")
	revoked.expect("ERROR 410", "closed")
	kept.expect("ADDED late")
}

func TestOwnersWatchOfNamespacesSeesTheirProjectComeAndGo(t *testing.T) {
	w := startTenancy(t)
	ann := w.member("ann")
	namespaces := ann.watch("/api/v1/namespaces?resourceVersion=" + ann.get("/api/v1/namespaces").version())

	w.create("/api/v1/namespaces", "metadata: {name: acme--new, labels: {rise.dev/owner: user.ann}}")
	w.delete("/api/v1/namespaces/acme--new")
	namespaces.expect("ADDED acme--new", "MODIFIED acme--new")
	event := namespaces.next()
	for event.text("type") == "MODIFIED" { // the sweeper may report its progress
		event = namespaces.next()
	}
	require.Equal(t, "DELETED", event.text("type"))
	w.create("/api/v1/namespaces", "metadata: {name: acme--next, labels: {rise.dev/owner: user.ann}}")
	namespaces.expect("ADDED acme--next")
}
