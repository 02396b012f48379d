-- name: ObjectsGet :many
-- The head comes as a row with an empty key, so that it is there when no object is.
SELECT key, uid, parent, revision, version, shape, body FROM rise.objects WHERE key = ANY (@keys::text[])
UNION ALL
SELECT '', '00000000-0000-0000-0000-000000000000', '00000000-0000-0000-0000-000000000000', revision, '', epoch, ''
FROM rise.head WHERE only_row;

-- name: ObjectsPage :many
-- A page at a past revision: the rows not changed since, and what the later changes replaced.
-- The coalesce keeps the planner from walking all of changes_by_predecessor.
SELECT key, revision, version, shape, body FROM (
    SELECT page.*, sum(octet_length(body)) OVER (ORDER BY key ROWS UNBOUNDED PRECEDING) - octet_length(body) AS bytes_before
    FROM (
        (SELECT o.key, o.revision, o.version, o.shape, o.body FROM rise.objects o
         WHERE o.key >= @first::text AND o.key < @before::text AND o.revision <= @at::bigint
         ORDER BY o.key LIMIT @max_rows::int)
        UNION ALL
        (SELECT c.key, c.prev_revision, c.prev_version, c.prev_shape, c.prev_body FROM rise.changes c
         WHERE c.kind = @kind::text AND c.revision > @at::bigint AND coalesce(c.prev_revision <= @at::bigint, false)
           AND c.key >= @first::text AND c.key < @before::text
         ORDER BY c.key LIMIT @max_rows::int)
        ORDER BY key LIMIT @max_rows::int
    ) page
) sized
WHERE bytes_before < @max_bytes::bigint AND rise.retains(@at::bigint);

-- name: ObjectsPageByTerms :many
-- The same, for objects that have one of any_terms and each of all_terms.
SELECT key, revision, version, shape, body FROM (
    SELECT page.*, sum(octet_length(body)) OVER (ORDER BY key ROWS UNBOUNDED PRECEDING) - octet_length(body) AS bytes_before
    FROM (
        (SELECT found.key, found.revision, found.version, found.shape, found.body
         FROM unnest(@any_terms::uuid[]) wanted, LATERAL (
            SELECT t.key, o.revision, o.version, o.shape, o.body
            FROM rise.terms t, LATERAL (SELECT * FROM rise.objects WHERE objects.key = t.key OFFSET 0) o
            WHERE t.term = wanted AND t.key >= @first::text AND t.key < @before::text
              AND o.revision <= @at::bigint AND o.terms @> @all_terms::uuid[]
            ORDER BY t.key LIMIT @max_rows::int) found)
        UNION ALL
        (SELECT c.key, c.prev_revision, c.prev_version, c.prev_shape, c.prev_body FROM rise.changes c
         WHERE c.kind = @kind::text AND c.revision > @at::bigint AND coalesce(c.prev_revision <= @at::bigint, false)
           AND c.key >= @first::text AND c.key < @before::text
           AND c.prev_terms && @any_terms::uuid[] AND c.prev_terms @> @all_terms::uuid[]
         ORDER BY c.key LIMIT @max_rows::int)
        ORDER BY key LIMIT @max_rows::int
    ) page
) sized
WHERE bytes_before < @max_bytes::bigint AND rise.retains(@at::bigint);

-- name: ObjectsCount :one
-- Counting stops at max_rows. Rows made since are subtracted rather than filtered, so the index alone answers.
SELECT (present + (
    SELECT count(*) FILTER (WHERE e.prev_revision > 0 AND e.body IS NULL) - count(*) FILTER (WHERE e.prev_revision = 0)
    FROM rise.events e
    WHERE e.kind = @kind::text AND e.revision > @at::bigint AND e.key >= @first::text AND e.key < @before::text
))::bigint AS total, (present < @max_rows::int)::boolean AS complete
FROM (
    SELECT count(*) AS present
    FROM (SELECT 1 FROM rise.objects o WHERE o.key >= @first::text AND o.key < @before::text LIMIT @max_rows::int) capped
) counted
WHERE rise.retains(@at::bigint);

-- name: ObjectsKeyByUID :one
SELECT key FROM rise.objects WHERE uid = @uid LIMIT 1;

-- name: ObjectsChildren :many
SELECT key FROM rise.objects WHERE parent = @parent AND key || '' > @after::text ORDER BY key || '' LIMIT @max_rows::int;

-- name: ObjectsTerminating :many
SELECT key, deleted_at::timestamptz AS deleted_at FROM rise.objects
WHERE deleted_at IS NOT NULL AND (deleted_at, key) > (@after_time::timestamptz, @after::text)
ORDER BY deleted_at, key LIMIT @max_rows::int;

-- name: ObjectsExpired :many
SELECT key, revision FROM rise.objects WHERE expires_at < now() AND deleted_at IS NULL ORDER BY expires_at LIMIT @max_rows::int;
