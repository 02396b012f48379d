package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const anAnswer = `{"kind":"Widget","spec":{"limit":1499366092322157987},"metadata":{"name":"a","uid":"UID","resourceVersion":"REVISION",
	"managedFields":[{"manager":"one","time":"TIME","fieldsV1":{"f:spec":{}}}]}}`

// scripted answers with each body in turn, under values of its own.
func scripted(t *testing.T, own string, bodies ...string) *server {
	t.Helper()
	fake := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", jsonType)
		_, _ = io.WriteString(w, strings.NewReplacer("UID", "u"+own, "REVISION", own, "TIME", "t"+own).Replace(bodies[0]))
		bodies = bodies[1:]
	}))
	t.Cleanup(fake.Close)
	return &server{fake.URL, fake.Client()}
}

func TestAPlantedDifferenceIsReported(t *testing.T) {
	for path, plant := range map[string][2]string{
		"":                                      {"", ""},
		".body.spec.limit":                      {"987", "988"},
		".body.spec.extra":                      {`"limit"`, `"extra":null,"limit"`},
		".body.metadata.managedFields.fieldsV1": {"f:spec", "f:status"},
		".body.metadata.resourceVersion":        {"REVISION", "99"},
		".body.metadata.uid":                    {`"uid":"UID",`, ""},
	} {
		planted := strings.Replace(anAnswer, plant[0], plant[1], 1)
		s := newSession(t.Context(), both[*server]{scripted(t, "1", anAnswer, anAnswer), scripted(t, "2", anAnswer, planted)}, 7, "test")
		s.check(request{method: http.MethodPost, path: "/widgets", body: `{"first":true}`})
		s.check(request{method: http.MethodGet, path: "/widgets/a"})
		require.NoError(t, s.err)
		if path == "" {
			require.Empty(t, s.reports)
			continue
		}
		require.Len(t, s.reports, 1, path)
		for _, part := range []string{"seed 7", "GET /widgets/a", "differs at " + path, `after POST /widgets? [ > ] {"first":true}`} {
			require.Contains(t, s.reports[0], part)
		}
	}
}

func TestOtherCodesCausesAndEventsAreReported(t *testing.T) {
	invalid := func(field string) object {
		return object{"code": int64(422), "body": object{"kind": "Status", "details": object{"causes": []any{object{"reason": "FieldValueInvalid", "field": field}}}}}
	}
	for path, answers := range map[string]both[object]{
		".code":                {{"code": int64(200)}, {"code": int64(201)}},
		".warnings":            {{"warnings": "old"}, {"warnings": ""}},
		".body.details.causes": {invalid("spec.a"), invalid("spec.b")},
		".events":              {{"events": []any{object{"type": "ADDED"}}}, {"events": []any{}}},
	} {
		s := newSession(t.Context(), both[*server]{}, 1, "test")
		s.judge(request{method: http.MethodGet}, answers)
		require.Len(t, s.reports, 1, path)
		require.Contains(t, s.reports[0], "differs at "+path+":")
	}
}

func TestEveryExcuseIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../docs/differences.md")
	require.NoError(t, err)
	for _, excuse := range excuses {
		require.Contains(t, string(page), "\n| "+excuse.name+" |")
	}
}
