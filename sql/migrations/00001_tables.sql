-- +goose Up
CREATE SCHEMA IF NOT EXISTS rise;

-- Commits take turns on this table's lock. It never holds a row.
CREATE TABLE rise.commit_lock ();

CREATE TABLE rise.head (
    only_row    boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    revision    bigint NOT NULL,
    -- The revision of the last change to anything that replicas index in memory.
    epoch       bigint NOT NULL,
    -- Every change after this revision is still in the log.
    oldest      bigint NOT NULL,
    log_bytes   bigint NOT NULL,
    incarnation text NOT NULL
);
INSERT INTO rise.head VALUES (true, 1, 1, 1, 0, '');

-- A plan is made once and kept, often while its tables are still empty. Then every index looks equally
-- good, so none may be able to answer a lookup that is meant for another, and no join is left to the planner.
--
-- No index holds a column that an ordinary update changes, so updates stay within their page.
CREATE TABLE rise.objects (
    -- kind/namespace/name: a kind, or a kind in a namespace, is one range of keys.
    key        text COLLATE "C" PRIMARY KEY,
    uid        uuid NOT NULL,
    -- The nil UUID at the root.
    parent     uuid NOT NULL,
    revision   bigint NOT NULL,
    -- The API version of the body, and a fingerprint of the schema that pruned and defaulted it.
    version    text NOT NULL,
    shape      bigint NOT NULL,
    terms      uuid[] NOT NULL,
    deleted_at timestamptz,
    expires_at timestamptz,
    body       bytea NOT NULL
) WITH (fillfactor = 80, toast_tuple_target = 8160);
CREATE INDEX objects_by_uid ON rise.objects (uid);
CREATE INDEX objects_by_parent ON rise.objects (parent, (key || ''));
CREATE INDEX objects_terminating ON rise.objects (deleted_at, key) WHERE deleted_at IS NOT NULL;
CREATE INDEX objects_expiring ON rise.objects (expires_at) WHERE expires_at IS NOT NULL;

-- A change holds the state that it replaced. The state that it made is in objects or in the object's next change.
CREATE TABLE rise.changes (
    revision      bigint PRIMARY KEY,
    committed_at  timestamptz NOT NULL,
    prev_revision bigint,
    prev_shape    bigint,
    uid           uuid NOT NULL,
    parent        uuid NOT NULL,
    kind          text COLLATE "C" NOT NULL,
    key           text COLLATE "C" NOT NULL,
    -- Not null exactly when the change advanced the epoch: the watches that it invalidates.
    audience      text[],
    prev_version  text,
    prev_terms    uuid[],
    prev_body     bytea
) WITH (toast_tuple_target = 8160);
CREATE INDEX changes_by_kind ON rise.changes (kind, revision);
CREATE INDEX changes_by_predecessor ON rise.changes (prev_revision) WHERE prev_revision IS NOT NULL;
CREATE INDEX changes_of_epoch ON rise.changes (revision) WHERE audience IS NOT NULL;

-- +goose StatementBegin
DO $$
BEGIN
    ALTER TABLE rise.objects ALTER body SET COMPRESSION lz4;
    ALTER TABLE rise.changes ALTER prev_body SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
    -- PostgreSQL's own compression is too slow to run under the commit lock.
    ALTER TABLE rise.objects ALTER body SET STORAGE EXTERNAL;
    ALTER TABLE rise.changes ALTER prev_body SET STORAGE EXTERNAL;
END $$;
-- +goose StatementEnd

-- Each change with the state on both sides of it.
CREATE VIEW rise.events AS
SELECT c.revision, c.kind, c.key, c.uid, c.parent, c.audience,
       coalesce(c.prev_revision, 0)::bigint AS prev_revision,
       coalesce(c.prev_version, '')::text AS prev_version,
       coalesce(c.prev_shape, 0)::bigint AS prev_shape,
       c.prev_body,
       coalesce(o.version, later.prev_version, '')::text AS version,
       coalesce(o.shape, later.prev_shape, 0)::bigint AS shape,
       coalesce(o.body, later.prev_body)::bytea AS body
FROM rise.changes c
LEFT JOIN LATERAL (SELECT version, shape, body FROM rise.objects WHERE key = c.key AND revision = c.revision LIMIT 1) o ON true
LEFT JOIN LATERAL (SELECT prev_version, prev_shape, prev_body FROM rise.changes WHERE prev_revision = c.revision LIMIT 1) later ON true;

-- A term is the hash of a kind and one label or selectable field with its value. A B-tree, unlike GIN,
-- returns a term's objects in key order, so a page costs the same however many objects match.
CREATE TABLE rise.terms (
    term uuid NOT NULL,
    key  text COLLATE "C" NOT NULL,
    PRIMARY KEY (term, key)
);

-- From revision "since" on, every object of the kind carries the field terms of this layout.
CREATE TABLE rise.term_layouts (
    kind   text COLLATE "C" PRIMARY KEY,
    layout text NOT NULL,
    since  bigint NOT NULL
);

CREATE TABLE rise.owners (
    owner     uuid NOT NULL,
    dependent text COLLATE "C" NOT NULL,
    blocking  boolean NOT NULL,
    PRIMARY KEY (owner, dependent)
);
CREATE INDEX owners_by_dependent ON rise.owners ((dependent || ''));

-- Owners that may be gone while something still refers to them: the garbage collector's queue.
CREATE TABLE rise.doubtful_owners (
    owner    uuid PRIMARY KEY,
    revision bigint NOT NULL
);
CREATE INDEX doubtful_owners_in_order ON rise.doubtful_owners (revision, owner);

CREATE TABLE rise.claims (
    claim  uuid PRIMARY KEY,
    holder text COLLATE "C" NOT NULL
);
CREATE INDEX claims_by_holder ON rise.claims (holder);

-- Object counts, kept only where a quota applies, and made on first need.
CREATE TABLE rise.usage (
    parent uuid NOT NULL,
    prefix text COLLATE "C" NOT NULL,
    used   bigint NOT NULL,
    PRIMARY KEY (parent, prefix)
);

CREATE TABLE rise.leases (
    name       text PRIMARY KEY,
    holder     text NOT NULL,
    expires_at timestamptz NOT NULL
);

-- Keys that replicas share, encrypted with the key file.
CREATE TABLE rise.sealed_keys (
    name   text PRIMARY KEY,
    sealed bytea NOT NULL
);
