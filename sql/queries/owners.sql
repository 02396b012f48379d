-- name: OwnersDependents :many
SELECT dependent, blocking FROM rise.owners WHERE owner = @owner AND dependent > @after::text ORDER BY dependent LIMIT @max_rows::int;

-- name: OwnersBlocked :one
SELECT EXISTS (SELECT FROM rise.owners WHERE owner = @owner AND blocking AND dependent <> @own_key::text);

-- name: OwnersDoubtful :many
SELECT d.owner, d.revision, coalesce(c.key, '')::text AS key, coalesce(c.uid = d.owner, false)::boolean AS removed
FROM rise.doubtful_owners d
LEFT JOIN LATERAL (SELECT key, uid FROM rise.changes WHERE changes.revision = d.revision LIMIT 1) c ON true
WHERE (d.revision, d.owner) > (@after_revision::bigint, @after_owner::uuid)
ORDER BY d.revision, d.owner LIMIT @max_rows::int;

-- name: OwnersSettle :exec
-- A settlement that a crash undoes only costs another look, so it does not wait for the disk.
DELETE FROM rise.doubtful_owners
WHERE owner = @owner AND revision = @revision AND set_config('synchronous_commit', 'off', true) = 'off';
