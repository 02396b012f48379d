-- name: TermsRarest :one
SELECT wanted::uuid FROM unnest(@terms::uuid[]) wanted
ORDER BY (SELECT count(*) FROM (
    SELECT 1 FROM rise.terms t WHERE t.term = wanted AND t.key >= @first::text AND t.key < @before::text LIMIT 2000) capped)
LIMIT 1;

-- name: TermLayoutsGet :many
SELECT since FROM rise.term_layouts WHERE kind = @kind AND layout = @layout;

-- name: TermLayoutsSet :exec
INSERT INTO rise.term_layouts (kind, layout, since) SELECT @kind, @layout, revision FROM rise.head WHERE only_row
ON CONFLICT (kind) DO UPDATE SET layout = excluded.layout, since = excluded.since;
