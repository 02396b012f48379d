package policy_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"rise.dev/rise/modules/apiserver/internal/policy"
	"rise.dev/rise/modules/apiserver/internal/policy/rule"
	"rise.dev/rise/modules/apiserver/internal/tree"
)

func describe(all ...policy.Object) string {
	var text strings.Builder
	for _, o := range all {
		fmt.Fprintf(&text, "\n%s %v %s", objectKey(&o), o.Labels, o.Body)
	}
	return text.String()
}

func TestDecideAgreesWithTheNaiveTwin(t *testing.T) {
	allowed, total := 0, 0
	for seed := range uint64(150) {
		first := newVillage(seed)
		v := first
		for range 5 {
			v = v.after(v.write())
		}
		for _, v := range []*village{first, v} { // editing a state leaves the earlier one as it was
			twin := newNaive(v)
			for range 100 {
				who, r := v.pick(villagers...), v.request()
				want, _ := twin.decide(who, r)
				if got := as(t, v.state, who).Decide(r).Allowed; got != want {
					t.Fatalf("seed %d: %s %+v: got %v%s", seed, who, r, got, describe(v.all()...))
				}
				if total++; want {
					allowed++
				}
			}
		}
	}
	require.Greater(t, allowed, total/10)
}

func TestListingsAgreeWithDecide(t *testing.T) {
	for seed := range uint64(200) {
		v := newVillage(seed)
		for range 150 {
			caller, item := capped(t, v.state, v.pick(villagers...), v.pick("", "", "", capOnProject)), v.request()
			item.Verb, item.Subresource = v.pick("list", "watch", "deletecollection"), ""
			list := policy.Request{Verb: item.Verb, Kind: item.Kind, Namespace: v.pick("", item.Namespace)}
			listing, decision := caller.List(list), caller.Decide(item)
			fail := func(problem string) {
				t.Fatalf("seed %d: %s: %s %+v in %q%s", seed, problem, caller.Subject(), item, list.Namespace, describe(v.all()...))
			}
			visible, needsLabels := listing.Peek(item.Namespace, item.Name)
			_, namespace, name := shownAs(item)
			switch {
			case !listing.Allowed:
				if decision.Allowed && !strings.Contains(as(t, v.state.With(puts(object("User", "admin", nil))...), "admin").Explain(decision), "rbac") {
					fail("refused although a native binding allows an item")
				}
			case listing.Shows(item.Namespace, item.Name, item.Labels) != decision.Allowed:
				fail("Shows disagrees")
			case !needsLabels && visible != decision.Allowed:
				fail("Peek disagrees")
			case decision.Allowed && !listing.Everywhere && !slices.Contains(listing.Organizations, rule.Top(namespace, name)):
				fail("a visible item is outside the Organizations to scan")
			}
		}
	}
}

const capOnProject = `[{"type":"rise.dev/rbac","scope":"rise.dev/Project/a/p","permissions":[{"verbs":"*","kinds":["a.io/*","rise.dev/*"]}]}]`

func TestAWatchThatIsNotExpiredReadsTheSame(t *testing.T) {
	kept, total := 0, 0
	for seed := range uint64(300) {
		v := newVillage(seed)
		w := v.write()
		next := v.after(w)
		audience := policy.Audience(v.state, next.state, w.Change())
		for range 40 {
			who, item := v.pick(villagers...), v.request()
			item.Verb, item.Subresource = "watch", ""
			was, now, namespace := as(t, v.state, who), as(t, next.state, who), v.pick("", item.Namespace)
			before, after := was.Interests(item.Kind, namespace), now.Interests(item.Kind, namespace)
			total++
			if len(shared(audience, before)) > 0 && len(shared(audience, after)) > 0 {
				continue
			}
			kept++
			for _, item.Labels = range ownLabels {
				if !slices.Equal(before, after) || was.Decide(item).Allowed != now.Decide(item).Allowed {
					t.Fatalf("seed %d: %s %+v in %q, audience %q\n%q\n%q%s", seed, who, item, namespace, audience, before, after, describe(w.Change().Object))
				}
			}
		}
	}
	require.Greater(t, kept, total/2)
}

// escalation looks, by brute force, for something that a write gives to someone and the writer did not have.
func escalation(t *testing.T, v, next *village, w policy.Write, writer *policy.Caller) string {
	t.Helper()
	change := w.Change()
	// Leaving a Group, or deleting it, counts only where it lifts a platform Deny.
	leaving := change.Removed && change.Kind.Kind == "GroupMembership" || change.Terminating
	var pairs [][2]*policy.Caller
	for _, who := range villagers {
		pairs = append(pairs, [2]*policy.Caller{as(t, v.state, who), as(t, next.state, who)})
	}
	for _, groups := range [][]string{{"a/g"}, {"a/p", "b/g"}, {"a/g", "a/p"}} {
		if !leaving {
			pairs = append(pairs, [2]*policy.Caller{v.state.Assume("future", groups), next.state.Assume("future", groups)})
		}
	}
	for _, was := range places {
		old, exists := v.stored(shownAs(was))
		edited, _ := next.stored(shownAs(was))
		for i := range len(ownLabels) * 12 {
			was.Verb, was.Subresource = []string{"get", "list", "create", "patch", "delete", "use"}[i%6], []string{"", "status"}[i/6%2]
			was.Labels = ownLabels[i/12]
			now := was
			if exists && rule.NodeKind(change.Kind) != tree.Root && (was.Verb != "create" || was.Subresource != "") {
				was.Labels, now.Labels = old.Labels, edited.Labels
			}
			if writer.Decide(was).Allowed {
				continue
			}
			for _, pair := range pairs {
				if !pair[1].Decide(now).Allowed || pair[0].Decide(was).Allowed {
					continue
				}
				if leaving {
					if _, platformDeny := newNaive(v).decide(pair[0].Subject(), was); !platformDeny {
						continue
					}
				}
				return fmt.Sprintf("%s %q gains %+v", pair[1].Subject(), pair[1].UserInfo().Groups, now)
			}
		}
	}
	return ""
}

// empowering gives a writer wide rights with gaps, since a gate errs where the writer holds nearly enough.
func (v *village) empowering(who string) *village {
	everything, name := kubeRole("all", "* * *"), "User="+rule.Username(who)
	for _, o := range []objects{
		{},
		{everything, kubeBind("a/w", "^all", name), kubeBind("a--p/w", "^all", name), role("w", "Allow * rise.dev/*", "Allow * rise.dev/* sub=*"), bind("w", who+" w in=a")},
		{role("w", "Allow * *", "Allow * * sub=*"), bind("w", who+" w "+v.pick("in=a", "in=a--p", "in=a select=k=x"))},
		{everything, kubeBind("w", "all", name), role("w", "Deny "+v.pick("create", "delete", "get")+" *"), bind("w", who+" w in=a "+v.pick("select=k=g", "in=a--p--e"))},
	}[v.IntN(4)] {
		v = v.after(create(o))
	}
	return v
}

func TestGateAcceptsNoEscalation(t *testing.T) {
	var escalations, harmless, accepted, granting int
	for seed := range uint64(400) {
		v := newVillage(seed)
		who := v.pick("user:u", "user:v", "serviceaccount:a/s")
		v = v.empowering(who)
		w := v.write()
		next := v.after(w)
		writer := capped(t, v.state, who, v.pick("", "", "", "", capOnProject))
		verdict, found := writer.Gate(w), escalation(t, v, next, w, writer)
		switch {
		case found != "" && verdict.Err == nil:
			t.Fatalf("seed %d: %s passed with%s\nbut %s in%s", seed, writer.Subject(), describe(w.Change().Object), found, describe(v.all()...))
		case found != "":
			escalations++
		case verdict.Err == nil:
			harmless, accepted = harmless+1, accepted+1
			if as(t, v.state.With(puts(object("Controller", "nobody", nil))...), "controller:nobody").Gate(w).Err != nil {
				granting++
			}
		default:
			harmless++
		}
	}
	t.Logf("%d escalations refused; %d of %d harmless writes accepted, %d of them on the writer's own rights", escalations, accepted, harmless, granting)
	require.Greater(t, escalations, 50)
	require.Greater(t, accepted, harmless*2/3)
	require.Greater(t, granting, 10)
}

func TestWhatStandsIsJudgedTheSameAgain(t *testing.T) {
	stood := 0
	for seed := range uint64(1000) {
		v := newVillage(seed)
		w, r, who := v.write(), v.request(), v.pick(villagers...)
		later := v.after(v.write()).state
		was, now := as(t, v.state, who), as(t, later, who)
		if was.StandsOn(later, r) {
			require.Equal(t, was.Decide(r).Allowed, now.Decide(r).Allowed, "seed %d", seed)
		}
		if verdict := was.Gate(w); verdict.StandsOn(later) {
			stood++
			require.Equal(t, verdict.Err, now.Gate(w).Err, "seed %d", seed)
		}
	}
	require.Greater(t, stood, 50)
}
