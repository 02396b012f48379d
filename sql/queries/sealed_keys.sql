-- name: SealedKeyGet :one
SELECT sealed FROM rise.sealed_keys WHERE name = @name;

-- name: SealedKeyOffer :one
-- Of replicas that start together, the first one's key stands.
INSERT INTO rise.sealed_keys AS kept (name, sealed) VALUES (@name, @sealed)
ON CONFLICT (name) DO UPDATE SET sealed = kept.sealed RETURNING sealed;
