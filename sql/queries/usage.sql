-- name: UsageCount :one
-- Where a quota has made a running count, that spares the scan.
SELECT coalesce(
    (SELECT used FROM rise.usage u WHERE u.parent = @parent AND u.prefix = @prefix::text),
    (SELECT count(*) FROM rise.objects o
     WHERE o.parent = @parent AND o.key || '' >= @prefix::text AND o.key || '' < rise.prefix_end(@prefix::text))
)::bigint;
