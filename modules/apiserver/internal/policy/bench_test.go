package policy_test

import (
	"fmt"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"rise.dev/rise/modules/apiserver/internal/policy"
)

// tenants gives each Organization five bindings, one of them a platform cap on everyone.
func tenants(count int) []policy.Change {
	var all objects
	for i := range count {
		org := fmt.Sprint("org-", i)
		all = append(all, scopeObject(org),
			bind(org+"/admin", "user:"+org+"-admin ^org-admin in="+org), bind(org+"/devs", "group:"+org+"/devs ^all in="+org+"--web"),
			bind(org+"/members", "org:"+org+" ^reader in="+org), kubeBind(org+"/ci", "^edit", "ServiceAccount="+org+"/ci"),
			bind("cap-"+org, "system:authenticated no-delete in="+org))
	}
	return puts(all...)
}

func install(count int) *policy.State {
	return town(bind("acme/devs", "group:acme/devs ^all in=acme--web"), bind("acme/members", "org:acme ^reader"),
		bind("cap", "system:authenticated no-delete in=acme"), labelled(scopeObject("acme--api"), owner+"=user.alice")).With(tenants(count)...)
}

var installs = map[int]func() *policy.State{
	1:      sync.OnceValue(func() *policy.State { return install(1) }),
	10_000: sync.OnceValue(func() *policy.State { return install(10_000) }),
}

// atBothSizes runs an operation in an install of one Organization, and of 10,000 with 50,000 bindings.
func atBothSizes(b *testing.B, name, who string, operation func(*policy.Caller) bool) {
	b.Helper()
	for _, size := range []int{1, 10_000} {
		b.Run(fmt.Sprint(name, "/orgs=", size), func(b *testing.B) {
			caller := as(b, installs[size](), who)
			require.True(b, operation(caller))
			b.ReportAllocs()
			for b.Loop() {
				operation(caller)
			}
		})
	}
}

func BenchmarkDecide(b *testing.B) {
	get, update, list := request("get Widget acme--web--prod/w"), request("update Widget acme--api/w"), request("list Widget")
	atBothSizes(b, "bound", "alice", func(c *policy.Caller) bool { return c.Decide(get).Allowed })
	atBothSizes(b, "owner", "alice", func(c *policy.Caller) bool { return c.Decide(update).Allowed })
	atBothSizes(b, "resolve", "alice", func(c *policy.Caller) bool { return must(c.State().Resolve(c.Subject(), c.UID(), nil)) != nil })
	atBothSizes(b, "list", "alice", func(c *policy.Caller) bool { return c.List(list).Allowed })
	atBothSizes(b, "interests", "alice", func(c *policy.Caller) bool { return len(c.Interests(list.Kind, "")) > 0 })
}

func BenchmarkGate(b *testing.B) {
	widget := object("Widget", "acme--api/w", nil)
	for _, test := range []struct {
		name, who string
		write     policy.Write
	}{
		{"unselected-label", "alice", create(labelled(widget, "app=web"))},
		{"hand-over", "alice", relabel(widget, "", owner+"=group.ops")},
		{"binding", "alice", create(bind("acme/new", "group:acme/ops ^all in=acme--web"))},
		{"membership", "ada", create(member("acme--devs", "nina"))},
		{"service-account", "alice", create(object("ServiceAccount", "acme--web/new", nil))},
	} {
		atBothSizes(b, test.name, test.who, func(c *policy.Caller) bool { return c.Gate(test.write).Err == nil })
	}
}

func BenchmarkWith(b *testing.B) {
	change := policy.Change{Object: bind("acme/new", "user:bob ^reader")}
	atBothSizes(b, "binding", "alice", func(c *policy.Caller) bool { return c.State().With(change) != nil })
	b.Run("load-60000", func(b *testing.B) {
		changes := tenants(10_000)
		heap := func() float64 {
			var stats runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&stats)
			return float64(stats.HeapAlloc) / (1 << 20)
		}
		before := heap()
		var s *policy.State
		for b.Loop() {
			s = emptyLand.With(changes...)
		}
		b.ReportMetric(heap()-before, "MiB")
		runtime.KeepAlive([]any{s, changes})
	})
}
