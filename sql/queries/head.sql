-- name: HeadCheckIncarnation :exec
SELECT rise.check_incarnation();

-- name: HeadLock :exec
LOCK TABLE rise.commit_lock IN EXCLUSIVE MODE;

-- name: HeadGet :one
SELECT revision, epoch, oldest FROM rise.head WHERE only_row;

-- name: HeadCommit :one
SELECT rise.commit_batch(
    @decided_at::bigint, @sender::text, @unit_ends::int[],
    @ops::text[], @keys::text[], @expected::bigint[], @uids::uuid[], @parents::uuid[], @versions::text[], @shapes::bigint[],
    @term_ends::int[], @all_terms::uuid[], @rules::jsonb[], @bodies::bytea[]
)::bigint[] AS outcomes;
