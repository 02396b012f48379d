-- name: ChangesAfter :many
SELECT revision, key, uid, parent, audience, prev_revision, prev_version, prev_shape, prev_body, version, shape, body FROM (
    SELECT e.*, sum(coalesce(octet_length(e.body), 0) + coalesce(octet_length(e.prev_body), 0))
        OVER (ORDER BY e.revision ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS bytes_before
    FROM rise.events e WHERE e.revision > @after::bigint ORDER BY e.revision LIMIT @max_rows::int
) sized
WHERE coalesce(bytes_before, 0) < @max_bytes::bigint AND rise.retains(@after::bigint);

-- name: ChangesOfRange :many
SELECT revision, key, uid, parent, audience, prev_revision, prev_version, prev_shape, prev_body, version, shape, body FROM (
    SELECT e.*, sum(coalesce(octet_length(e.body), 0) + coalesce(octet_length(e.prev_body), 0))
        OVER (ORDER BY e.revision ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS bytes_before
    FROM rise.events e
    WHERE e.kind = @kind::text AND e.revision > @after::bigint AND e.revision <= @until::bigint AND starts_with(e.key, @prefix::text)
    ORDER BY e.revision LIMIT @max_rows::int
) sized
WHERE coalesce(bytes_before, 0) < @max_bytes::bigint AND rise.retains(@after::bigint);

-- name: ChangesFirstAffecting :many
SELECT revision, audience FROM rise.changes
WHERE audience IS NOT NULL AND revision > @after::bigint AND revision <= @until::bigint
  AND audience && @interests::text[] AND rise.retains(@after::bigint)
ORDER BY revision LIMIT 1;

-- name: ChangesExpire :one
SELECT rise.expire_changes(make_interval(secs => @max_seconds::float8), @max_bytes::bigint, @max_changes::int)::boolean;

-- name: ChangesDeleteExpired :execrows
DELETE FROM rise.changes WHERE revision = ANY (ARRAY(
    SELECT c.revision FROM rise.changes c WHERE c.revision <= (SELECT oldest FROM rise.head WHERE only_row)
    ORDER BY c.revision LIMIT @max_rows::int));
