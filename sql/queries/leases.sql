-- name: LeaseTake :execrows
-- Replicas that wait for the lease ask often. The first condition keeps their asking from being a write.
INSERT INTO rise.leases AS held (name, holder, expires_at)
SELECT @name::text, @holder::text, now() + make_interval(secs => @seconds::float8)
WHERE NOT EXISTS (SELECT FROM rise.leases l WHERE l.name = @name::text AND l.holder <> @holder::text AND l.expires_at >= now())
ON CONFLICT (name) DO UPDATE SET holder = excluded.holder, expires_at = excluded.expires_at
WHERE held.holder = excluded.holder OR held.expires_at < now();

-- name: LeaseRelease :exec
DELETE FROM rise.leases WHERE name = @name AND holder = @holder;
