package policy_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"rise.dev/rise/modules/apiserver/internal/policy"
)

func shared(audience, interests []string) []string {
	return slices.DeleteFunc(slices.Clone(audience), func(topic string) bool { return !slices.Contains(interests, topic) })
}

func TestWhatExpiresAWatch(t *testing.T) {
	put := func(o policy.Object) policy.Change { return policy.Change{Object: o} }
	readers, login := bind("acme/b", "group:acme/devs r"), withSpec("UserIdentity", "nina/idp", operatorLogin)
	web := labelled(scopeObject("acme--web"), owner+"=user.alice")
	s := town(readers, login, web, role("acme/r", "Allow list a.io/Widget"), bind("run", "controller:runner reader select=rise.dev/controller=runner"))
	for _, test := range []struct {
		watch  string
		change policy.Change
		want   string
	}{
		{"alice Widget", removal(readers), "410"},
		{"alice Widget acme--api", removal(readers), "410"},
		{"alice Widget beta", removal(readers), ""},
		{"olga Widget", removal(readers), ""},
		{"alice Widget", put(labelled(readers, "k=v")), ""},
		{"alice Widget", put(role("acme/r", "Allow get a.io/Widget")), "410"},
		{"alice Widget", put(role("acme/r", "Allow list a.io/Widget", "Allow list b.io/*")), ""},
		{"alice Widget", put(bind("beta/b", "system:authenticated ^reader")), ""},
		{"alice Widget", put(bind("beta/b", "user:${ref.name} ^reader select=k")), ""},
		{"alice Widget", removal(member("acme--devs", "alice")), "410"},
		{"alice Widget", removal(member("acme--devs", "bob")), ""},
		{"alice Widget", put(terminating(object("Group", "acme/devs", nil))), "410"},
		{"alice Widget", put(labelled(scopeObject("acme--new"), owner+"=user.alice")), "replay"},
		{"alice Widget", put(labelled(web, owner+"=user.olga")), "410"},
		{"olga Widget acme--web--prod", put(labelled(web, owner+"=user.olga")), "410"},
		{"alice Widget acme--api", put(labelled(web, owner+"=user.olga")), ""},
		{"alice Project", put(labelled(web, owner+"=user.olga")), ""},
		{"bob Widget", put(labelled(web, owner+"=user.olga")), ""},
		{"alice Widget", removal(web), "replay"},
		{"controller:runner Widget", put(labelled(scopeObject("gamma"), "rise.dev/controller=runner")), "replay"},
		{"controller:runner Widget", put(labelled(scopeObject("beta"), "rise.dev/controller=runner")), "410"},
		{"controller:runner Widget", put(labelled(scopeObject("beta"), "rise.dev/controller=other")), ""},
		{"nina Widget", put(bind("b", "system:authenticated no-delete")), ""},
		{"nina Widget", put(member("acme--devs", "nina")), ""},
		{"nina Widget", removal(login), "410"},
		{"nina Widget", removal(object("User", "nina", nil)), "401"},
		{"serviceaccount:acme/robot Widget", put(terminating(object("ServiceAccount", "acme/robot", nil))), "401"},
	} {
		words := append(strings.Fields(test.watch), "")
		hits := shared(policy.Audience(s, s.With(test.change), test.change), as(t, s, words[0]).Interests(kinds[words[1]], words[2]))
		got := ""
		switch {
		case slices.ContainsFunc(hits, policy.IsIdentityEnd):
			got = "401"
		case slices.ContainsFunc(hits, policy.IsReplayOnly):
			got = "replay"
		case len(hits) > 0:
			got = "410"
		}
		assert.Equal(t, test.want, got, "%s after %s %s %s", test.watch, test.change.Kind, test.change.Name, test.change.Body)
	}
}
