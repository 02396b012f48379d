-- name: SweepsStamps :many
SELECT key, version, shape FROM rise.objects
WHERE key > @after::text AND key < rise.prefix_end(@prefix::text) ORDER BY key LIMIT @max_rows::int;

-- name: SweepsChildCollections :many
-- Steps from one collection to the next, so the cost does not grow with the number of children.
WITH RECURSIVE found (collection) AS (
    (SELECT split_part(o.key, '/', 1) FROM rise.objects o WHERE o.parent = @parent ORDER BY o.key || '' LIMIT 1)
    UNION ALL
    SELECT (SELECT split_part(o.key, '/', 1) FROM rise.objects o
            WHERE o.parent = @parent AND o.key || '' >= rise.prefix_end(found.collection || '/') ORDER BY o.key || '' LIMIT 1)
    FROM found WHERE found.collection IS NOT NULL
)
SELECT collection::text FROM found WHERE collection IS NOT NULL;

-- name: SweepsAnyWithPrefix :one
SELECT EXISTS (SELECT FROM rise.objects WHERE key >= @prefix::text AND key < rise.prefix_end(@prefix::text));
