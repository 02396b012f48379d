-- name: LeaseTake :execrows
INSERT INTO rise.leases AS held (name, holder, expires_at) VALUES (@name, @holder, now() + make_interval(secs => @seconds::float8))
ON CONFLICT (name) DO UPDATE SET holder = excluded.holder, expires_at = excluded.expires_at
WHERE held.holder = excluded.holder OR held.expires_at < now();

-- name: LeaseRelease :exec
DELETE FROM rise.leases WHERE name = @name AND holder = @holder;
