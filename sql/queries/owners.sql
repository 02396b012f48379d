-- name: OwnersDependents :many
SELECT dependent, blocking FROM rise.owners WHERE owner = @owner AND dependent > @after::text ORDER BY dependent LIMIT @max_rows::int;

-- name: OwnersDoubtful :many
SELECT owner, revision FROM rise.doubtful_owners WHERE owner >= @after AND (owner <> @after OR @from_start::boolean) ORDER BY owner LIMIT @max_rows::int;

-- name: OwnersSettle :exec
DELETE FROM rise.doubtful_owners WHERE owner = @owner AND revision = @revision;
