package trust

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestClaimPatterns(t *testing.T) {
	for _, c := range []struct {
		pattern string
		claim   any
		want    bool
	}{
		{"repo:acme/*", "repo:acme/web:ref:refs/heads/main", true},
		{"repo:acme/*", "repo:acme-evil/web", false},
		{"a*b*c", "a-b-b-c", true},
		{"a*b*c", "a-c", false},
		{"ab*ba", "aba", false},
		{"a.?", "abc", false},
		{"rise", "rise2", false},
		{"*", "", true},
		{"*", nil, false},
		{"*", map[string]any{}, false},
		{"rise", []any{"other", "rise"}, true},
		{"9007199254740993", int64(9007199254740993), true},
		{"true", true, true},
	} {
		assert.Equal(t, c.want, claimMatches(c.pattern, c.claim), "%q on %v", c.pattern, c.claim)
	}
}

func TestConditionsThatPeopleWriteFitTheCostLimit(t *testing.T) {
	claims := map[string]any{"sub": "repo:acme/web", "groups": []any{"dev", "ops"}, "run": int64(3), "k": map[string]any{"ns": "ci"}}
	for _, condition := range []string{
		`claims.sub.matches('^repo:acme/(web|api)$')`,
		`claims.groups.exists(g, g.lowerAscii().startsWith('op'))`,
		`claims.sub.split(':')[1] in ['acme/web']`,
		`claims.run > 2.5 && claims['k'].ns == 'ci' && claims.?absent.orValue('') == ''`,
	} {
		program, err := compileCondition(condition)
		require.NoError(t, err, condition)
		result, _, err := program.Eval(map[string]any{"claims": claims})
		require.NoError(t, err, condition)
		assert.Equal(t, true, result.Value(), condition)
	}
}
