-- +goose Up

-- Fails the statement if the log no longer reaches back to the revision.
-- +goose StatementBegin
CREATE FUNCTION rise.retains(wanted bigint) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF wanted < (SELECT oldest FROM rise.head WHERE only_row) THEN
        RAISE 'revision % has expired', wanted USING ERRCODE = 'RS410';
    END IF;
    RETURN true;
END $$;
-- +goose StatementEnd

-- After a restore or a failover, revisions that clients have seen may be missing here. Jumping to the clock
-- reuses none of them, even if one backup is restored twice, and expires them all.
-- +goose StatementBegin
CREATE FUNCTION rise.check_incarnation() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    actual text := concat_ws('/', (pg_control_system()).system_identifier,
        left(pg_walfile_name(pg_current_wal_lsn()), 8), 'rise.head'::regclass::oid);
    jump bigint := extract(epoch FROM clock_timestamp()) * 1e6;
BEGIN
    IF EXISTS (SELECT FROM rise.head WHERE only_row AND incarnation = actual) THEN
        RETURN;
    END IF;
    LOCK TABLE rise.commit_lock IN EXCLUSIVE MODE;
    UPDATE rise.head SET incarnation = actual WHERE only_row AND incarnation = '';
    UPDATE rise.head
    SET (revision, epoch, oldest) = (SELECT r, r, r FROM greatest(revision + 1, jump) r), incarnation = actual, log_bytes = 0
    WHERE only_row AND incarnation <> actual;
END $$;
-- +goose StatementEnd

-- The least key that is greater than every key with this prefix, which ends in "/".
CREATE FUNCTION rise.prefix_end(prefix text) RETURNS text LANGUAGE sql IMMUTABLE AS $$ SELECT left(prefix, -1) || '0' $$;

-- The rarer preconditions of a write. Returns 0 or a refusal; store.Refusal names the numbers.
-- +goose StatementBegin
CREATE FUNCTION rise.check_rules(written text, id uuid, rules jsonb) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    IF rules ? 'claims' AND EXISTS (
        SELECT FROM rise.claims
        WHERE claim = ANY (ARRAY(SELECT jsonb_array_elements_text(rules->'claims')::uuid)) AND holder <> written
    ) THEN
        RETURN -5;
    END IF;
    IF rules ? 'childless' AND EXISTS (SELECT FROM rise.objects WHERE parent = id)
        OR rules ? 'unblocked' AND EXISTS (SELECT FROM rise.owners WHERE owner = id AND blocking AND dependent <> written)
        OR rules ? 'disowned' AND EXISTS (SELECT FROM rise.owners WHERE owner = id AND dependent <> written)
        OR rules ? 'empty' AND EXISTS (
            SELECT FROM rise.objects WHERE key >= rules->>'empty' AND key < rise.prefix_end(rules->>'empty'))
    THEN
        RETURN -6;
    END IF;
    RETURN 0;
END $$;
-- +goose StatementEnd

-- Adds to a quota's count and returns the result.
-- +goose StatementBegin
CREATE FUNCTION rise.charge(scope uuid, counted text, amount bigint) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    total bigint;
BEGIN
    UPDATE rise.usage SET used = used + amount WHERE parent = scope AND prefix = counted RETURNING used INTO total;
    IF NOT FOUND THEN
        INSERT INTO rise.usage
        SELECT scope, counted, count(*) + amount FROM rise.objects
        WHERE parent = scope AND key || '' >= counted AND key || '' < rise.prefix_end(counted)
        RETURNING used INTO total;
    END IF;
    RETURN total;
END $$;
-- +goose StatementEnd

-- Brings the side tables in line with one stored write.
-- +goose StatementBegin
CREATE FUNCTION rise.project(written text, id uuid, scope uuid, at_revision bigint, rules jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF rules ? 'claims' THEN
        DELETE FROM rise.claims WHERE holder = written;
        INSERT INTO rise.claims SELECT DISTINCT claim::uuid, written FROM jsonb_array_elements_text(rules->'claims') claim;
    END IF;
    IF rules ? 'owners' THEN
        DELETE FROM rise.owners WHERE dependent || '' = written;
        INSERT INTO rise.owners SELECT key::uuid, written, value::boolean FROM jsonb_each(rules->'owners');
        INSERT INTO rise.doubtful_owners
        SELECT named::uuid, at_revision FROM jsonb_object_keys(rules->'owners') named
        WHERE scope IS DISTINCT FROM (SELECT parent FROM rise.objects WHERE uid = named::uuid LIMIT 1)
        ON CONFLICT (owner) DO UPDATE SET revision = excluded.revision;
    END IF;
    IF rules ? 'audience' THEN
        -- Quotas are indexed, so this write may have started or stopped the counting here.
        DELETE FROM rise.usage WHERE parent IN (scope, id);
    END IF;
END $$;
-- +goose StatementEnd

-- Commits a batch of writes, given as parallel arrays, and returns each one's revision or its refusal.
-- It returns an empty array, having done nothing, if the epoch is not the one that the batch was decided at.
--
-- The caller puts only independent units into a batch: no two share a key or a claim, one that needs
-- something to be empty comes alone, and one that advances the epoch comes last. So every precondition
-- but quota can be checked against the state before the batch, and each table is written in one statement.
-- +goose StatementBegin
CREATE FUNCTION rise.commit_batch(
    decided_at bigint, sender text, unit_ends int[],
    ops text[], keys text[], expected bigint[], uids uuid[], parents uuid[], versions text[], shapes bigint[],
    term_ends int[], all_terms uuid[], rules jsonb[], bodies bytea[]
) RETURNS bigint[] LANGUAGE plpgsql
SET enable_seqscan = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_bitmapscan = off
SET jit = off SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    top      rise.head;
    started  bigint;
    outcomes bigint[];
    unit_start int := 1;
    unit_end int;
    charged  int;
    refused  boolean;
    logged   int[] := '{}';
    accepted int[] := '{}';
    creates  int[] := '{}';
    updates  int[] := '{}';
    removals int[] := '{}';
    projected int[] := '{}';
    i        int;
BEGIN
    LOCK TABLE rise.commit_lock IN EXCLUSIVE MODE;
    SELECT * INTO top FROM rise.head WHERE only_row;
    IF top.epoch <> decided_at THEN
        RETURN '{}';
    END IF;
    started := top.revision;

    outcomes := ARRAY(
        SELECT CASE
            WHEN o.revision IS NULL AND expected[n] > 0 THEN -2
            WHEN o.revision IS NOT NULL AND expected[n] = 0 THEN -1
            WHEN o.revision <> expected[n] THEN -3
            -- A UID's first 40 bits are the object's discriminator.
            WHEN expected[n] = 0 AND EXISTS (
                SELECT FROM rise.objects WHERE uid BETWEEN (left(uids[n]::text, 11) || '00-0000-0000-000000000000')::uuid
                                                       AND (left(uids[n]::text, 11) || 'ff-ffff-ffff-ffffffffffff')::uuid) THEN -4
            WHEN rules[n] IS NOT NULL THEN rise.check_rules(keys[n], uids[n], rules[n])
            ELSE 0 END
        FROM generate_subscripts(keys, 1) n LEFT JOIN LATERAL (SELECT revision FROM rise.objects WHERE key = keys[n] LIMIT 1) o ON true
        ORDER BY n);

    FOREACH unit_end IN ARRAY unit_ends LOOP
        refused := NOT 0 = ALL (outcomes[unit_start:unit_end]);
        charged := unit_start - 1;
        WHILE NOT refused AND charged < unit_end LOOP
            charged := charged + 1;
            IF rules[charged] ? 'quota' THEN
                IF rise.charge(parents[charged], rules[charged]#>>'{quota,prefix}', (rules[charged]#>'{quota,amount}')::bigint)
                    > (rules[charged]#>>'{quota,limit}')::bigint THEN
                    outcomes[charged] := -7;
                    refused := true;
                END IF;
            END IF;
        END LOOP;

        IF refused OR ops[unit_start] = 'check' THEN
            FOR n IN unit_start..charged LOOP
                IF rules[n] ? 'quota' THEN
                    PERFORM rise.charge(parents[n], rules[n]#>>'{quota,prefix}', -(rules[n]#>'{quota,amount}')::bigint);
                END IF;
            END LOOP;
        ELSE
            FOR n IN unit_start..unit_end LOOP
                accepted := accepted || n;
                IF ops[n] = 'reindex' THEN
                    outcomes[n] := expected[n];
                    updates := updates || n;
                    CONTINUE;
                END IF;
                top.revision := top.revision + 1;
                outcomes[n] := top.revision;
                logged := logged || n;
                CASE ops[n]
                    WHEN 'create' THEN creates := creates || n;
                    WHEN 'update' THEN updates := updates || n;
                    WHEN 'remove' THEN removals := removals || n;
                END CASE;
                IF rules[n] IS NOT NULL THEN
                    projected := projected || n;
                    IF rules[n] ? 'audience' THEN
                        top.epoch := top.revision;
                    END IF;
                END IF;
            END LOOP;
        END IF;
        unit_start := unit_end + 1;
    END LOOP;
    IF accepted = '{}' THEN
        RETURN outcomes;
    END IF;

    WITH appended AS (
        INSERT INTO rise.changes (revision, committed_at, prev_revision, prev_shape, uid, parent, kind, key, audience,
                                  prev_version, prev_terms, prev_body)
        SELECT outcomes[n], now(), o.revision, o.shape, uids[n], parents[n], split_part(keys[n], '/', 1), keys[n],
               CASE WHEN rules[n] ? 'audience' THEN ARRAY(SELECT jsonb_array_elements_text(rules[n]->'audience')) END,
               o.version, o.terms, o.body
        FROM unnest(logged) n
        LEFT JOIN LATERAL (SELECT * FROM rise.objects WHERE expected[n] > 0 AND key = keys[n] LIMIT 1) o ON true
        RETURNING rise.log_size(prev_body) AS size
    )
    UPDATE rise.head SET revision = top.revision, epoch = top.epoch,
        log_bytes = log_bytes + (SELECT coalesce(sum(size), 0) FROM appended)
    WHERE only_row;

    WITH retermed AS MATERIALIZED (
        SELECT keys[n] AS key, coalesce(o.terms, '{}') AS had, all_terms[term_ends[n] + 1:term_ends[n + 1]] AS has
        FROM unnest(accepted) n
        LEFT JOIN LATERAL (SELECT terms FROM rise.objects WHERE expected[n] > 0 AND key = keys[n] LIMIT 1) o ON true
        WHERE o.terms IS DISTINCT FROM all_terms[term_ends[n] + 1:term_ends[n + 1]]
    ), dropped AS (
        DELETE FROM rise.terms WHERE ctid = ANY (ARRAY(
            SELECT (SELECT ctid FROM rise.terms t WHERE t.term = r.term AND t.key = r.key)
            FROM (SELECT key, has, unnest(had) AS term FROM retermed) r WHERE r.term <> ALL (r.has)))
    )
    INSERT INTO rise.terms SELECT term, key FROM (SELECT key, had, unnest(has) AS term FROM retermed) r WHERE term <> ALL (had);

    IF creates <> '{}' THEN
        INSERT INTO rise.objects (key, uid, parent, revision, version, shape, terms, deleted_at, expires_at, body)
        SELECT keys[n], uids[n], parents[n], outcomes[n], versions[n], shapes[n], all_terms[term_ends[n] + 1:term_ends[n + 1]],
               (rules[n]->>'deletedAt')::timestamptz, (rules[n]->>'expiresAt')::timestamptz, bodies[n]
        FROM unnest(creates) n;
    END IF;
    IF updates <> '{}' THEN
        UPDATE rise.objects o
        SET (revision, version, shape, terms, deleted_at, expires_at, body) = (
            SELECT outcomes[n], versions[n], shapes[n], all_terms[term_ends[n] + 1:term_ends[n + 1]],
                   coalesce((rules[n]->>'deletedAt')::timestamptz, o.deleted_at),
                   coalesce((rules[n]->>'expiresAt')::timestamptz, o.expires_at),
                   CASE WHEN ops[n] = 'reindex' THEN o.body ELSE bodies[n] END
            FROM (SELECT array_position(keys, o.key) AS n OFFSET 0) place)
        WHERE o.key = ANY (ARRAY(SELECT keys[n] FROM unnest(updates) n));
    END IF;
    IF removals <> '{}' THEN
        DELETE FROM rise.objects WHERE key = ANY (ARRAY(SELECT keys[n] FROM unnest(removals) n));
        INSERT INTO rise.doubtful_owners
        SELECT uids[n], outcomes[n] FROM unnest(removals) n, LATERAL (SELECT FROM rise.owners WHERE owner = uids[n] LIMIT 1) referred
        ON CONFLICT (owner) DO UPDATE SET revision = excluded.revision;
    END IF;
    FOREACH i IN ARRAY projected LOOP
        PERFORM rise.project(keys[i], uids[i], parents[i], outcomes[i], rules[i]);
    END LOOP;

    IF top.revision > started THEN
        PERFORM pg_notify('rise_commits', sender);
    END IF;
    RETURN outcomes;
END $$;
-- +goose StatementEnd

-- Roughly what a change takes on disk, with its indexes.
CREATE FUNCTION rise.log_size(prev_body bytea) RETURNS bigint LANGUAGE sql IMMUTABLE AS $$ SELECT coalesce(octet_length(prev_body), 0) + 300::bigint $$;

-- Expires up to max_changes of the oldest changes that are past either limit, and says whether there were any.
-- Their rows are deleted afterwards, without the lock.
-- +goose StatementBegin
CREATE FUNCTION rise.expire_changes(max_age interval, max_bytes bigint, max_changes int) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    top rise.head;
    cut bigint;
    freed bigint;
BEGIN
    SELECT * INTO top FROM rise.head WHERE only_row;
    SELECT max(revision), max(running) INTO cut, freed
    FROM (
        SELECT revision, committed_at, rise.log_size(prev_body) AS size,
               sum(rise.log_size(prev_body)) OVER (ORDER BY revision ROWS UNBOUNDED PRECEDING) AS running
        FROM rise.changes WHERE revision > top.oldest ORDER BY revision LIMIT max_changes
    ) c
    WHERE committed_at < now() - max_age OR top.log_bytes - (running - size) > max_bytes;
    IF cut IS NULL THEN
        RETURN false;
    END IF;
    LOCK TABLE rise.commit_lock IN EXCLUSIVE MODE;
    UPDATE rise.head SET oldest = cut, log_bytes = log_bytes - freed WHERE only_row AND oldest = top.oldest;
    RETURN true;
END $$;
-- +goose StatementEnd
