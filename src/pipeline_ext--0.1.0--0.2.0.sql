\echo Use "ALTER EXTENSION pipeline_ext UPDATE" to load this file. \quit

-- A fresh install runs the script of 0.1.0 and then this one.
--
-- A dump never sees this script: its rows are loaded into the newest catalog.  So no dumped column
-- may be dropped or renamed, and a new one comes last and has the default that an old row needs.

CREATE FUNCTION pipeline_internal.lock_for_update() RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_lock_for_update';
SELECT pipeline_internal.lock_for_update();
DROP FUNCTION pipeline_internal.lock_for_update();

-- The routines that stay keep their rights, which an administrator may have revoked.  This table is
-- unlogged so that no publication has it.
CREATE UNLOGGED TABLE pipeline_internal.former_routine AS
SELECT oid FROM pg_proc WHERE pronamespace IN ('pipeline'::regnamespace, 'pipeline_support'::regnamespace);

--
-- Catalog
--

-- The format says how the row, and all that belongs to it, is stored.  See src/catalog/migrate.c.
ALTER TABLE pipeline_internal.dataset ADD format int NOT NULL DEFAULT 1 CHECK (format <= 2);
ALTER TABLE pipeline_internal.change_log ADD format int NOT NULL DEFAULT 1 CHECK (format <= 2);

ALTER TABLE pipeline_internal.dataset
    ADD retain interval,               -- how long it keeps its rows; NULL for ever
    ADD retain_on text,                -- the column that tells their age
    ADD retain_zone text,              -- the time zone in which that is reckoned
    ADD partition_every interval;      -- the length of the partitions that refreshes make

ALTER TABLE pipeline_internal.dataset
    ADD test text,                     -- the name of the test whose rows it holds
    ADD test_action text,
    ADD failing_rows bigint,           -- at the test's last check
    ADD undone_check timestamptz;      -- when that was, if its update was undone

DROP FUNCTION pipeline.create_streaming_table;
CREATE FUNCTION pipeline.create_streaming_table(
    name text, columns text = NULL, query text = NULL,
    replace_using text[] = NULL, sequence_by text = NULL,
    comment text = NULL, refresh bool = true, settings jsonb = NULL,
    tblproperties jsonb = NULL, refresh_policy text = NULL, schedule text = NULL, cluster_by text[] = NULL,
    allow_full_refresh bool = false, allow_data_loss bool = false, partition_by text = NULL, retain text = NULL)
RETURNS SETOF pipeline.refresh_result LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_create_streaming_table';
COMMENT ON FUNCTION pipeline.create_streaming_table IS 'Defines or restates a streaming table';

DROP FUNCTION pipeline.create_materialized_view;
CREATE FUNCTION pipeline.create_materialized_view(
    name text, query text, columns text = NULL,
    comment text = NULL, refresh bool = true, settings jsonb = NULL,
    tblproperties jsonb = NULL, refresh_policy text = NULL, schedule text = NULL, cluster_by text[] = NULL,
    allow_full_refresh bool = false, allow_data_loss bool = false, partition_by text = NULL)
RETURNS SETOF pipeline.refresh_result LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_create_materialized_view';
COMMENT ON FUNCTION pipeline.create_materialized_view IS 'Defines or restates a materialized view';

DROP FUNCTION pipeline.auto_cdc_flow;
CREATE FUNCTION pipeline.auto_cdc_flow(
    target regclass, source text, keys text[], sequence_by text, name text = NULL,
    comment text = NULL, refresh bool = true, settings jsonb = NULL,
    allow_full_refresh bool = false, allow_data_loss bool = false,
    once bool = false, ignore_null_updates bool = false,
    apply_as_delete_when text = NULL, apply_as_truncate_when text = NULL,
    columns text = NULL, stored_as_scd_type int = 1, track_history_on text = NULL,
    ignore_null_updates_on text = NULL, columns_to_update text = NULL)
RETURNS SETOF pipeline.refresh_result LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_auto_cdc_flow';
COMMENT ON FUNCTION pipeline.auto_cdc_flow IS 'Defines or restates a flow that applies change events or snapshots';

-- The written casts are marked in its stored queries.  See src/define/unmarked.c.
ALTER TABLE pipeline_internal.flow ADD marks_casts bool NOT NULL DEFAULT false;

-- The temporary views and the predicate of a flow in Spark's dialect.  See the same file.
ALTER TABLE pipeline_internal.flow ADD side_texts text[] NOT NULL DEFAULT '{}';

-- Only plain streams read the log, so updates are logged without their rows.
ALTER TABLE pipeline_internal.change_log ADD skips_updates bool NOT NULL DEFAULT false;

ALTER TABLE pipeline_internal.progress
    ADD first_load bool NOT NULL DEFAULT false, -- the flow has read nothing yet
    ADD missed text,                   -- why changes since the checkpoint may be missing from the logs
    ADD break_even bigint[],           -- for each source and kind of change, the thousandths of a changed row that cost one recompute
    ADD dear_changes int NOT NULL DEFAULT 0,       -- how many changes in a row have cost more
    ADD baselines bigint[];            -- what its load saw of the tables that it reads without capture

ALTER TABLE pipeline_internal.progress
    ADD fresh_as_of timestamptz NOT NULL DEFAULT '-infinity', -- it reflected all commits before this
    ADD only_clock bool NOT NULL DEFAULT false;               -- it is polled for the clock alone

CREATE FUNCTION pipeline_support.begin_dry_runs() RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_begin_dry_runs';
COMMENT ON FUNCTION pipeline_support.begin_dry_runs IS 'Makes the changes in this transaction dry runs that build on each other, and keeps it from committing';

ALTER TABLE pipeline_internal.input
    ADD name text;                     -- schema.table, as it was when the flow was defined
UPDATE pipeline_internal.input SET name = nspname || '.' || relname
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = source;
CREATE INDEX ON pipeline_internal.input (name);

CREATE FUNCTION pipeline.replace_source(old regclass, new regclass) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_replace_source';
COMMENT ON FUNCTION pipeline.replace_source IS 'Has the datasets that read one table read another, and keeps their rows and state';

CREATE FUNCTION pipeline.erase(dataset regclass, predicate text) RETURNS TABLE (place text, rows bigint)
LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_erase';
COMMENT ON FUNCTION pipeline.erase IS 'Removes rows from a dataset, with what its quarantine, state and errors hold of them';

DROP FUNCTION pipeline.deploy;
CREATE FUNCTION pipeline.deploy(
    name text, source text, parameters jsonb = '{}', target_schema name = current_schema,
    dry_run bool = false, allow_full_refresh bool = false, allow_data_loss bool = false, run bool = false)
RETURNS TABLE (dataset text, action text, detail text) LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_deploy';
COMMENT ON FUNCTION pipeline.deploy IS 'Makes a pipeline match its source';

CREATE FUNCTION pipeline.test(name text) RETURNS TABLE (test text, action text, failing_rows bigint, sample text)
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_test';
COMMENT ON FUNCTION pipeline.test IS 'Evaluates the tests of a pipeline on the published rows';

CREATE FUNCTION pipeline_support.defer_tests() RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_defer_tests';
COMMENT ON FUNCTION pipeline_support.defer_tests IS 'Has the deploys of this transaction leave their tests to the run that follows them';

DROP FUNCTION pipeline.drop_pipeline;
CREATE FUNCTION pipeline.drop_pipeline(name text, drop_tables bool = false, allow_data_loss bool = false)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_drop_pipeline';
COMMENT ON FUNCTION pipeline.drop_pipeline IS 'Removes a pipeline, and with drop_tables its tables too';

ALTER TABLE pipeline_internal.read_partition
    ADD earlier_landmarks bigint[],    -- offset, checksum...
    ADD highest_timestamp bigint,      -- of the messages read or skipped, in milliseconds
    ADD messages bigint;               -- how many were read

ALTER TABLE pipeline_internal.part
    ADD settings text[],               -- that a view or function was defined under: name, value...
    ADD object text;                   -- names what is not a relation; pg_upgrade keeps no other OIDs
COMMENT ON TABLE pipeline_internal.part IS 'What pipelines define besides datasets';

-- The attributes of a log's row type that some of its entries lack.
CREATE TABLE pipeline_internal.log_column (
    log regclass,
    name text COLLATE "C",
    since int NOT NULL,                -- the first layout that has its values
    earlier_lost bool NOT NULL,        -- earlier entries had values, which are gone
    earlier_value text,                -- what the column gave to the rows that existed, if that is known
    PRIMARY KEY (log, name)
);

CREATE TABLE pipeline_internal.state (
    relation regclass PRIMARY KEY,
    signature text NOT NULL,           -- what its rows are
    labels text[]                      -- what each column holds; NULL if they are as format 1 ordered them
);

-- These are for streams with maxRowsPerTrigger.  See src/flow/limits.c.
ALTER TABLE pipeline_internal.input ADD max_rows bigint NOT NULL DEFAULT 0;
ALTER TABLE pipeline_internal.progress
    ADD batches bigint[];              -- where a batch was cut, its own or one upstream

CREATE TABLE pipeline_internal.load (
    flow int,
    source regclass,
    key_columns text[] NOT NULL,
    key_types text[] NOT NULL,
    next_key text[] NOT NULL,          -- the lowest that is unread
    last_key text[] NOT NULL,          -- the highest
    rows_left bigint NOT NULL,         -- an estimate
    has_new_keys bool NOT NULL,
    PRIMARY KEY (flow, source)
);

CREATE TABLE pipeline_internal.load_key (
    digest_head int,
    digest_tail bigint,
    flow int,
    source regclass,
    PRIMARY KEY (digest_head, digest_tail, flow, source)
);

COMMENT ON TABLE pipeline_internal.load IS 'How far a flow has read the existing rows of a table that it loads in batches';
COMMENT ON TABLE pipeline_internal.load_key IS 'The keys that were written ahead of such a load, whose rows it leaves to the change log';
SELECT pg_extension_config_dump('pipeline_internal.load', '');
SELECT pg_extension_config_dump('pipeline_internal.load_key', '');

-- These are for Citus.  See src/citus/README.md.
CREATE TABLE pipeline_internal.auxiliary (
    dataset regclass,
    relation regclass UNIQUE,
    role text NOT NULL,
    flow int NOT NULL,                 -- that it belongs to, or zero
    source regclass,                   -- that fills a queue
    has_gap bool NOT NULL,             -- rows may have passed a queue by
    PRIMARY KEY (dataset, relation)
);
COMMENT ON TABLE pipeline_internal.auxiliary IS 'The tables that datasets need for distributed sources';
SELECT pg_extension_config_dump('pipeline_internal.auxiliary', '');

CREATE FUNCTION pipeline_support.on_shard(driver oid, request text[]) RETURNS text[]
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_on_shard';
CREATE FUNCTION pipeline_support.enqueue() RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_enqueue';
CREATE FUNCTION pipeline_support.guard_shard() RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_guard_shard';
CREATE FUNCTION pipeline_support.seed_driver() RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_seed_driver';
COMMENT ON FUNCTION pipeline_support.on_shard IS 'Does one shard''s part of what the coordinator asks';
COMMENT ON FUNCTION pipeline_support.enqueue IS 'Queues a distributed table''s changes for a stream';
COMMENT ON FUNCTION pipeline_support.guard_shard IS 'Refuses or notes users'' writes to a distributed dataset';
COMMENT ON FUNCTION pipeline_support.seed_driver IS 'Gives a shard the row by which the coordinator reaches it';

-- Only a restore fills this table, with the result of pipeline_support.manifest().
CREATE TABLE pipeline_internal.manifest (
    flow int,
    relation regclass,
    rows bigint NOT NULL,              -- this and the checksum are zero except for a stream's source
    checksum bigint NOT NULL,
    PRIMARY KEY (flow, relation)
);

-- Only a restore fills this one too.  A row goes once its dataset is found to be complete.
CREATE TABLE pipeline_internal.dataset_manifest (
    dataset regclass PRIMARY KEY,
    flows int NOT NULL,
    expectations int NOT NULL
);

-- Not dumped.  What a source held when a restore created its capture trigger.
CREATE TABLE pipeline_internal.arrival (
    relation regclass PRIMARY KEY,
    rows bigint NOT NULL,
    checksum bigint NOT NULL,
    updated bool NOT NULL              -- an UPDATE wrote one of those rows
);

CREATE FUNCTION pipeline_support.manifest() RETURNS TABLE (flow int, relation regclass, rows bigint, checksum bigint)
STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_manifest';

SELECT pg_extension_config_dump('pipeline_internal.log_column', '');
SELECT pg_extension_config_dump('pipeline_internal.state', '');
SELECT pg_extension_config_dump('pipeline_internal.manifest',
                                'WHERE false UNION ALL SELECT * FROM pipeline_support.manifest()');
SELECT pg_extension_config_dump('pipeline_internal.dataset_manifest', $$WHERE true UNION ALL
    SELECT relation, (SELECT count(*) FROM pipeline_internal.flow WHERE dataset = d.relation),
           (SELECT count(*) FROM pipeline_internal.expectation WHERE dataset = d.relation)
    FROM pipeline_internal.dataset d
    WHERE NOT retired AND relation NOT IN (SELECT dataset FROM pipeline_internal.dataset_manifest)$$);

-- A session keeps the library that it has loaded.  That of 0.1.0 would misread this catalog, and
-- is the only one to leave these columns to their default.
CREATE FUNCTION pipeline_internal.refuse_old_library() RETURNS bigint
LANGUAGE plpgsql AS $$
BEGIN
    RAISE object_not_in_prerequisite_state USING
        MESSAGE = 'this session has loaded an older version of pipeline_ext',
        HINT = 'Connect again. If the library is in shared_preload_libraries, restart the server.';
END
$$;
ALTER TABLE pipeline_internal.revision ALTER version SET DEFAULT pipeline_internal.refuse_old_library();
ALTER TABLE pipeline_internal.progress ALTER version SET DEFAULT pipeline_internal.refuse_old_library();

-- A subscription to all tables must not bring the publisher's rows of these tables here.
CREATE FUNCTION pipeline_internal.skip_row() RETURNS trigger
LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
CREATE TRIGGER keep_own BEFORE INSERT ON pipeline_internal.installation
FOR EACH ROW EXECUTE FUNCTION pipeline_internal.skip_row();
ALTER TABLE pipeline_internal.installation ENABLE ALWAYS TRIGGER keep_own;
CREATE TRIGGER keep_own BEFORE INSERT ON pipeline_internal.arrival
FOR EACH ROW EXECUTE FUNCTION pipeline_internal.skip_row();
ALTER TABLE pipeline_internal.arrival ENABLE ALWAYS TRIGGER keep_own;

-- A worker's routine refreshes, until they are summed into events.  Rows only come and go.
CREATE TABLE pipeline_internal.tally (
    dataset regclass,
    id bigint,
    pipeline regclass NOT NULL,
    finished timestamptz NOT NULL,
    inserted bigint NOT NULL,
    deleted bigint NOT NULL,
    dropped bigint NOT NULL,
    expired bigint NOT NULL,
    late bigint NOT NULL,
    conflicts bigint NOT NULL,
    rescued bigint NOT NULL,
    microseconds bigint NOT NULL,
    watermark timestamptz NOT NULL,
    worked bool NOT NULL,              -- its technique was not no_op
    reason text NOT NULL,              -- why it recomputed; empty if it did not
    dataset_name text NOT NULL,        -- for when the dataset is gone
    flow text NOT NULL,
    expectations text[] NOT NULL,
    checked bigint[] NOT NULL,         -- for each of those, how many rows passed and how many failed
    PRIMARY KEY (dataset, id)
);
SELECT pg_extension_config_dump('pipeline_internal.tally', '');
COMMENT ON TABLE pipeline_internal.tally IS 'The counts of the refreshes that have yet to be summed into events';

-- An event of such a refresh is for the hooks alone, and so is kept in their queues.
ALTER TABLE pipeline_internal.hook_queue
    ADD dataset regclass,
    ADD body jsonb;

-- These columns can quote users' rows, and samples of them would outlast pipeline.erase().
ALTER TABLE pipeline_internal.event ALTER message SET STATISTICS 0, ALTER error SET STATISTICS 0;
ALTER TABLE pipeline_internal.dataset ALTER last_error SET STATISTICS 0;
ALTER TABLE pipeline_internal.load ALTER next_key SET STATISTICS 0, ALTER last_key SET STATISTICS 0;
DELETE FROM pg_statistic USING pg_attribute
WHERE (starelid, staattnum) = (attrelid, attnum) AND attstattarget = 0
  AND attrelid IN ('pipeline_internal.event'::regclass, 'pipeline_internal.dataset'::regclass);

--
-- What group stages keep
--

CREATE FUNCTION pipeline_support.exact_sum_step(bigint[], float8) RETURNS bigint[]
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_exact_sum_step';
CREATE FUNCTION pipeline_support.exact_sum_step(bigint[], float8, float8) RETURNS bigint[]
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_exact_sum_product_step';
CREATE FUNCTION pipeline_support.exact_sum_add(bigint[], bigint[]) RETURNS bigint[]
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_exact_sum_add';
CREATE FUNCTION pipeline_support.exact_sum_final(bigint[]) RETURNS bigint[]
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_exact_sum_final';
CREATE FUNCTION pipeline_support.exact_sum_value(bigint[]) RETURNS float8
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_exact_sum_value';
CREATE FUNCTION pipeline_support.exact_avg_value(bigint[]) RETURNS float8
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_exact_avg_value';
CREATE FUNCTION pipeline_support.exact_sum_moments(bigint[], bigint[]) RETURNS float8[]
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_exact_sum_moments';
CREATE FUNCTION pipeline_support.exact_sum_moments(bigint[], bigint[], bigint[], bigint[], bigint[]) RETURNS float8[]
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_exact_sum_moments';
CREATE FUNCTION pipeline_support.variance_of_sums(bigint, numeric, numeric, bool, bool) RETURNS numeric
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_variance_of_sums';

CREATE AGGREGATE pipeline_support.exact_sum(float8) (
    SFUNC = pipeline_support.exact_sum_step, COMBINEFUNC = pipeline_support.exact_sum_add,
    FINALFUNC = pipeline_support.exact_sum_final, STYPE = bigint[], INITCOND = '{0,0,0,0,0,0}', SSPACE = 128, PARALLEL = SAFE
);
CREATE AGGREGATE pipeline_support.exact_sum(float8, float8) (
    SFUNC = pipeline_support.exact_sum_step, COMBINEFUNC = pipeline_support.exact_sum_add,
    FINALFUNC = pipeline_support.exact_sum_final, STYPE = bigint[], INITCOND = '{0,0,0,0,0,0}', SSPACE = 128, PARALLEL = SAFE
);
CREATE AGGREGATE pipeline_support.exact_sum(bigint[]) (
    SFUNC = pipeline_support.exact_sum_add, COMBINEFUNC = pipeline_support.exact_sum_add,
    FINALFUNC = pipeline_support.exact_sum_final, STYPE = bigint[], INITCOND = '{0,0,0,0,0,0}', SSPACE = 128, PARALLEL = SAFE
);

CREATE FUNCTION pipeline_support.runners_up_step(internal, anyelement, bool, int) RETURNS internal
IMMUTABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_runners_up_step';
CREATE FUNCTION pipeline_support.runners_up_combine(internal, internal) RETURNS internal
IMMUTABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_runners_up_combine';
CREATE FUNCTION pipeline_support.runners_up_serialize(internal) RETURNS bytea
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_runners_up_serialize';
CREATE FUNCTION pipeline_support.runners_up_deserialize(bytea, internal) RETURNS internal
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_runners_up_deserialize';
CREATE FUNCTION pipeline_support.runners_up_values_final(internal, anyelement, bool, int) RETURNS anyarray
IMMUTABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_runners_up_values';
CREATE FUNCTION pipeline_support.runners_up_counts_final(internal, anyelement, bool, int) RETURNS bigint[]
IMMUTABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_runners_up_counts';

CREATE AGGREGATE pipeline_support.runners_up(value anyelement, highest bool, rows_per_value int) (
    SFUNC = pipeline_support.runners_up_step, COMBINEFUNC = pipeline_support.runners_up_combine,
    SERIALFUNC = pipeline_support.runners_up_serialize, DESERIALFUNC = pipeline_support.runners_up_deserialize,
    FINALFUNC = pipeline_support.runners_up_values_final, FINALFUNC_EXTRA, STYPE = internal, SSPACE = 256, PARALLEL = SAFE
);
CREATE AGGREGATE pipeline_support.runners_up_counts(value anyelement, highest bool, rows_per_value int) (
    SFUNC = pipeline_support.runners_up_step, COMBINEFUNC = pipeline_support.runners_up_combine,
    SERIALFUNC = pipeline_support.runners_up_serialize, DESERIALFUNC = pipeline_support.runners_up_deserialize,
    FINALFUNC = pipeline_support.runners_up_counts_final, FINALFUNC_EXTRA, STYPE = internal, SSPACE = 256, PARALLEL = SAFE
);

CREATE TYPE pipeline_support.aggregate_state;
CREATE FUNCTION pipeline_support.aggregate_state_in(cstring) RETURNS pipeline_support.aggregate_state
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_aggregate_state_in';
CREATE FUNCTION pipeline_support.aggregate_state_out(pipeline_support.aggregate_state) RETURNS cstring
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE internal AS 'byteaout';
CREATE TYPE pipeline_support.aggregate_state (
    INPUT = pipeline_support.aggregate_state_in, OUTPUT = pipeline_support.aggregate_state_out, LIKE = bytea
);

CREATE FUNCTION pipeline_support.state_of_step(internal, regprocedure, VARIADIC "any") RETURNS internal
IMMUTABLE LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_state_of_step';
CREATE FUNCTION pipeline_support.state_of_final(internal) RETURNS pipeline_support.aggregate_state
IMMUTABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_state_of_final';
CREATE AGGREGATE pipeline_support.state_of(regprocedure, VARIADIC "any") (
    SFUNC = pipeline_support.state_of_step, FINALFUNC = pipeline_support.state_of_final, STYPE = internal,
    PARALLEL = RESTRICTED
);

-- A stream's grouping finds this filter by its name.  Anywhere else it is inlined.
CREATE FUNCTION pipeline_support.has_time(event_time anyelement) RETURNS bool
IMMUTABLE PARALLEL SAFE LANGUAGE sql AS 'SELECT event_time IS NOT NULL';
COMMENT ON FUNCTION pipeline_support.has_time IS 'Leaves out a row that is in no window';

--
-- Observing
--

CREATE FUNCTION pipeline_support.has_lost_job(dataset regclass) RETURNS bool
STABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_has_lost_job';

CREATE FUNCTION pipeline.explain_analyze(dataset regclass) RETURNS SETOF text
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_explain_analyze';

CREATE FUNCTION pipeline_support.freshness(dataset regclass, OUT fresh_as_of timestamptz, OUT lag interval)
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_freshness';
COMMENT ON FUNCTION pipeline_support.freshness IS 'Up to when a dataset reflects the commits to its outside sources';

CREATE FUNCTION pipeline_support.dataset_bytes(dataset regclass) RETURNS bigint
STABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_dataset_bytes';
COMMENT ON FUNCTION pipeline_support.dataset_bytes IS 'The size of a dataset, with its partitions and indexes';

CREATE FUNCTION pipeline_support.graph_rows(name text)
RETURNS TABLE (node text, kind text, relation oid, source text, stream bool)
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_graph_rows';
COMMENT ON FUNCTION pipeline_support.graph_rows IS 'The nodes and edges that pipeline.graph draws';

CREATE FUNCTION pipeline.wait_for(dataset regclass, timeout interval) RETURNS bool
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_wait_for';
COMMENT ON FUNCTION pipeline.wait_for IS 'Waits until a dataset reflects all that has committed';

-- A query that does not select a column is spared its function, unless that is volatile.
ALTER FUNCTION pipeline_support.pending_changes STABLE;

-- Members of pg_monitor see all the rows of these views, but no definition or message.
CREATE OR REPLACE VIEW pipeline.datasets WITH (security_barrier) AS
SELECT pipeline_support.qualified_name(d.relation) AS dataset,
       d.kind,
       p.name AS pipeline,
       (SELECT last_refresh FROM pipeline_internal.revision r WHERE r.dataset = d.relation
        ORDER BY version DESC LIMIT 1) AS last_refresh,
       CASE WHEN pg_has_role(c.relowner, 'USAGE') THEN
            CASE WHEN pipeline_support.has_lost_job(d.relation) THEN 'its pg_cron job is gone; state the schedule again'
                 ELSE d.last_error END
       END AS last_error,
       pipeline_support.pending_changes(d.relation) AS pending_changes,
       c.relowner::regrole AS owner,
       d.policy AS refresh_policy,
       s.refresh_every,
       s.paused IS TRUE AS paused,
       CASE WHEN may_read THEN jsonb_object(d.properties) END AS properties,
       CASE WHEN may_read THEN obj_description(d.relation, 'pg_class') END AS comment,
       s.schedule,
       s.continuous IS TRUE AS continuous,
       EXISTS (SELECT FROM pipeline_internal.flow f,
                    LATERAL (SELECT load_reason FROM pipeline_internal.progress WHERE flow = f.id ORDER BY version DESC LIMIT 1) latest
               WHERE f.dataset = d.relation AND latest.load_reason IS NOT NULL)
       OR EXISTS (SELECT FROM pipeline_internal.flow f JOIN pipeline_internal.load l ON l.flow = f.id WHERE f.dataset = d.relation)
       OR EXISTS (SELECT FROM pipeline_internal.note n WHERE n.dataset = d.relation AND n.kind = 'reload') AS awaits_load,
       CASE WHEN may_read THEN d.retain END AS retain,
       CASE WHEN may_read THEN d.retain_on END AS retain_on,
       fresh.fresh_as_of,
       fresh.lag,
       d.last_error IS NOT NULL OR pipeline_support.has_lost_job(d.relation) IS TRUE AS failed,
       pipeline_support.dataset_bytes(d.relation) AS bytes
FROM pipeline_internal.dataset d
JOIN pg_class c ON c.oid = d.relation
CROSS JOIN LATERAL (SELECT pg_has_role(c.relowner, 'USAGE') OR has_any_column_privilege(c.oid, 'SELECT')) rights (may_read)
CROSS JOIN LATERAL pipeline_support.freshness(d.relation) fresh
LEFT JOIN pipeline_internal.pipeline p ON p.anchor = d.pipeline
LEFT JOIN LATERAL (SELECT * FROM pipeline_internal.schedules WHERE subject IN (d.relation, d.pipeline)
                   ORDER BY schedule IS NULL AND NOT continuous, subject = d.pipeline LIMIT 1) s ON true
WHERE NOT d.retired AND d.test IS NULL AND (may_read OR pg_has_role('pg_monitor', 'USAGE'));

CREATE OR REPLACE VIEW pipeline.pipelines WITH (security_barrier) AS
SELECT p.name AS pipeline,
       c.relowner::regrole AS owner,
       p.target_schema,
       (SELECT count(*) FROM pipeline_internal.dataset WHERE pipeline = p.anchor AND NOT retired AND test IS NULL) AS datasets,
       s.schedule,
       s.continuous IS TRUE AS continuous,
       s.development IS TRUE AS development,
       s.paused IS TRUE AS paused,
       coalesce(s.failures, 0) AS failures
FROM pipeline_internal.pipeline p
JOIN pg_class c ON c.oid = p.anchor
LEFT JOIN pipeline_internal.schedules s ON s.subject = p.anchor
WHERE pg_has_role(c.relowner, 'USAGE') OR pg_has_role('pg_monitor', 'USAGE');

CREATE VIEW pipeline.tests WITH (security_barrier) AS
SELECT p.name AS pipeline,
       d.test,
       d.test_action AS action,
       d.failing_rows,
       CASE WHEN d.failing_rows IS NOT NULL THEN
            greatest(d.undone_check, (SELECT last_refresh FROM pipeline_internal.revision r WHERE r.dataset = d.relation
                                      ORDER BY version DESC LIMIT 1))
       END AS last_checked,
       CASE WHEN pg_has_role(c.relowner, 'USAGE') THEN f.definition END AS definition
FROM pipeline_internal.dataset d
JOIN pg_class c ON c.oid = d.relation
JOIN pipeline_internal.pipeline p ON p.anchor = d.pipeline
JOIN pipeline_internal.flow f ON f.dataset = d.relation
WHERE d.test IS NOT NULL AND (pg_has_role(c.relowner, 'USAGE') OR pg_has_role('pg_monitor', 'USAGE'));
COMMENT ON VIEW pipeline.tests IS 'The tests of your pipelines, and what each found when it was last checked';
GRANT SELECT ON pipeline.tests TO PUBLIC;

CREATE OR REPLACE VIEW pipeline.flows WITH (security_barrier) AS
SELECT pipeline_support.qualified_name(f.dataset) AS dataset,
       coalesce(nullif(f.name, ''), c.relname::text) AS flow,
       f.kind,
       CASE WHEN pg_has_role(c.relowner, 'USAGE') THEN f.definition END AS definition,
       f.once,
       CASE WHEN pg_has_role(c.relowner, 'USAGE') THEN f.comment END AS comment,
       CASE WHEN pg_has_role(c.relowner, 'USAGE') THEN jsonb_object(f.settings) END AS settings,
       (SELECT nullif(watermark, '-infinity') FROM pipeline_internal.progress p WHERE p.flow = f.id
        ORDER BY version DESC LIMIT 1) AS watermark,
       (SELECT coalesce(sum(pg_total_relation_size(state)), 0)::bigint
        FROM unnest(f.states || ARRAY(SELECT relation FROM pipeline_internal.mirror m WHERE m.dataset = f.dataset)) state) AS state_bytes
FROM pipeline_internal.flow f
JOIN pg_class c ON c.oid = f.dataset
JOIN pipeline_internal.dataset d ON d.relation = f.dataset AND d.test IS NULL
WHERE pg_has_role(c.relowner, 'USAGE') OR pg_has_role('pg_monitor', 'USAGE');

CREATE OR REPLACE VIEW pipeline.lineage WITH (security_barrier) AS
SELECT pipeline_support.qualified_name(i.source) AS source,
       pipeline_support.qualified_name(f.dataset) AS dataset,
       coalesce(nullif(f.name, ''), c.relname::text) AS flow,
       i.stream
FROM pipeline_internal.input i
JOIN pipeline_internal.flow f ON f.id = i.flow
JOIN pg_class c ON c.oid = f.dataset
JOIN pipeline_internal.dataset d ON d.relation = f.dataset AND d.test IS NULL
WHERE pg_has_role(c.relowner, 'USAGE') OR pg_has_role('pg_monitor', 'USAGE');

-- Each way to ask for the newest events has an index.  The planner cannot tell that a pipeline has
-- been quiet, and would look for its events among everyone's.  So the indexes on all pipelines have
-- a predicate that is always true, and that only the view of all pipelines states.
CREATE INDEX event_by_id ON pipeline_internal.event (id) WHERE pipeline <> 0::oid;
CREATE INDEX event_by_time ON pipeline_internal.event ("timestamp") WHERE pipeline <> 0::oid;
CREATE INDEX event_by_pipeline_time ON pipeline_internal.event (pipeline, "timestamp");
CREATE INDEX event_by_dataset ON pipeline_internal.event (dataset, id);
CREATE INDEX event_with_checks ON pipeline_internal.event ("timestamp")
WHERE details #> '{data_quality,expectations}' <> '[]';

CREATE OR REPLACE VIEW pipeline_internal.events AS
SELECT e.pipeline, d.relation AS dataset, e.id, e."timestamp", e.level, e.event_type, e.message,
       jsonb_build_object('pipeline_name', coalesce(p.name, pipeline_support.qualified_name(e.pipeline)),
                          'update_id', e.update_id,
                          'dataset_name', coalesce(pipeline_support.qualified_name(d.relation), e.dataset_name),
                          'flow_name', e.flow) AS origin,
       jsonb_build_object(e.event_type, e.details) AS details,
       e.error,
       e.dataset AS relation,
       e.details #> '{data_quality,expectations}' <> '[]' AS has_checks
FROM pipeline_internal.event e
LEFT JOIN pipeline_internal.pipeline p ON p.anchor = e.pipeline
LEFT JOIN pipeline_internal.dataset d ON (d.relation, d.pipeline) = (e.dataset, e.pipeline);

CREATE FUNCTION pipeline_support.owns_event_support(internal) RETURNS internal
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_owns_event_support';
COMMENT ON FUNCTION pipeline_support.owns_event_support IS 'Has owns_event checked first, as row security is';

CREATE FUNCTION pipeline_support.owns_event(pipeline regclass, dataset regclass) RETURNS bool
STABLE SUPPORT pipeline_support.owns_event_support LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_owns_event';
COMMENT ON FUNCTION pipeline_support.owns_event IS 'Whether the current user may read an event';

-- A security barrier would keep ORDER BY and LIMIT from the indexes.  Instead, owns_event() is checked
-- in the scan of the events, before any condition of the user's.  Each column here depends on that
-- scan, so no such condition can move to another table of the join.  See src/api/events.c.
CREATE VIEW pipeline.indexed_events AS
SELECT e.pipeline::oid AS subject, e.relation::oid, e.has_checks, e.id, e."timestamp",
       CASE WHEN e.dataset = e.relation THEN pipeline_support.qualified_name(e.relation) END AS dataset,
       e.level, e.event_type, e.message, e.origin, e.details, e.error
FROM pipeline_internal.events e
WHERE pipeline_support.owns_event(e.pipeline, e.relation);
COMMENT ON VIEW pipeline.indexed_events IS 'Your events, with the columns that indexes find them by';
GRANT SELECT ON pipeline.indexed_events TO PUBLIC;

-- A column changes its type, which takes a new view.  What reads the old one moves over.
ALTER VIEW pipeline.events RENAME TO former_events;

CREATE VIEW pipeline.events AS
SELECT dataset, id, "timestamp", level, event_type, message, origin, details, error, subject
FROM pipeline.indexed_events
WHERE subject <> 0::oid;
COMMENT ON VIEW pipeline.events IS 'The events of your pipelines and datasets';
GRANT SELECT ON pipeline.events TO PUBLIC;

CREATE OR REPLACE VIEW pipeline.data_quality AS
SELECT e.origin ->> 'dataset_name' AS dataset, x.name AS expectation, e."timestamp",
       x.passed_records, x.failed_records, e.origin ->> 'flow_name' AS flow
FROM pipeline.indexed_events e,
     jsonb_to_recordset(e.details #> '{flow_progress,data_quality,expectations}')
         AS x (name text, passed_records bigint, failed_records bigint)
WHERE e.has_checks;

-- These two are not STRICT, so that the planner inlines them.
CREATE FUNCTION pipeline_support.unordered_event_log(name text)
RETURNS TABLE (id bigint, "timestamp" timestamptz, level text, event_type text, message text,
               origin jsonb, details jsonb, error jsonb)
STABLE LANGUAGE sql
BEGIN ATOMIC
    SELECT e.id, e."timestamp", e.level, e.event_type, e.message, e.origin, e.details, e.error
    FROM pipeline.indexed_events e
    WHERE e.subject = (SELECT home FROM pipeline_support.owned_pipeline(name))
      AND ((SELECT relation FROM pipeline_support.owned_pipeline(name)) = ANY (ARRAY[e.subject, e.relation]))::int <> 0;
END;
COMMENT ON FUNCTION pipeline_support.unordered_event_log IS 'The events of a pipeline or dataset, in no order';

CREATE FUNCTION pipeline_support.event_log_support(internal) RETURNS internal
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_event_log_support';
COMMENT ON FUNCTION pipeline_support.event_log_support IS 'Spares event_log its order in a query that has its own';

CREATE OR REPLACE FUNCTION pipeline.event_log(name text)
RETURNS TABLE (id bigint, "timestamp" timestamptz, level text, event_type text, message text,
               origin jsonb, details jsonb, error jsonb)
STABLE SUPPORT pipeline_support.event_log_support LANGUAGE sql
BEGIN ATOMIC
    SELECT * FROM pipeline_support.unordered_event_log(name) e ORDER BY e.id;
END;

DROP VIEW pipeline.former_events;

--
-- Comments
--

COMMENT ON TABLE pipeline_internal.log_column IS 'Which entries of a change log have the values of a column';
COMMENT ON TABLE pipeline_internal.state IS 'What the state tables of flows hold';
COMMENT ON TABLE pipeline_internal.manifest IS 'The tables that held rows for each flow when a restored dump was made';
COMMENT ON TABLE pipeline_internal.dataset_manifest IS 'How many flows and expectations each dataset had when a restored dump was made';
COMMENT ON TABLE pipeline_internal.arrival IS 'What each source held when a restore created its capture trigger';

COMMENT ON FUNCTION pipeline.explain_analyze IS 'Runs the pending refresh, shows the rows, time and plan of each step, and undoes it';
COMMENT ON FUNCTION pipeline_support.manifest IS 'The tables that hold rows for each flow, for a dump to record';
COMMENT ON FUNCTION pipeline_support.has_lost_job IS 'Whether the pg_cron job that should refresh a dataset is gone';
COMMENT ON FUNCTION pipeline_internal.refuse_old_library IS 'Stops a session that still runs the library of 0.1.0';
COMMENT ON FUNCTION pipeline_internal.skip_row IS 'Keeps a publisher''s rows out of a table that describes this server';
COMMENT ON FUNCTION pipeline_support.exact_sum_step(bigint[], float8) IS 'Transition function of exact_sum';
COMMENT ON FUNCTION pipeline_support.exact_sum_step(bigint[], float8, float8) IS 'Transition function of exact_sum for products';
COMMENT ON FUNCTION pipeline_support.exact_sum_add(bigint[], bigint[]) IS 'Adds two results of exact_sum';
COMMENT ON FUNCTION pipeline_support.exact_sum_final(bigint[]) IS 'Final function of exact_sum';
COMMENT ON FUNCTION pipeline_support.exact_sum_value(bigint[]) IS 'Rounds a result of exact_sum';
COMMENT ON FUNCTION pipeline_support.exact_avg_value(bigint[]) IS 'The mean of the terms of a result of exact_sum';
COMMENT ON FUNCTION pipeline_support.exact_sum_moments(bigint[], bigint[]) IS 'The state of a statistic of one float';
COMMENT ON FUNCTION pipeline_support.exact_sum_moments(bigint[], bigint[], bigint[], bigint[], bigint[]) IS 'The state of a statistic of two floats';
COMMENT ON FUNCTION pipeline_support.variance_of_sums(bigint, numeric, numeric, bool, bool) IS 'A variance from a count, a sum and a sum of squares';
COMMENT ON FUNCTION pipeline_support.runners_up_step(internal, anyelement, bool, int) IS 'Transition function of runners_up';
COMMENT ON FUNCTION pipeline_support.runners_up_combine(internal, internal) IS 'Combine function of runners_up';
COMMENT ON FUNCTION pipeline_support.runners_up_serialize(internal) IS 'Serial function of runners_up';
COMMENT ON FUNCTION pipeline_support.runners_up_deserialize(bytea, internal) IS 'Deserial function of runners_up';
COMMENT ON FUNCTION pipeline_support.runners_up_values_final(internal, anyelement, bool, int) IS 'Final function of runners_up';
COMMENT ON FUNCTION pipeline_support.runners_up_counts_final(internal, anyelement, bool, int) IS 'Final function of runners_up_counts';
COMMENT ON FUNCTION pipeline_support.aggregate_state_in IS 'Reads any text as a state that cannot be used';
COMMENT ON FUNCTION pipeline_support.aggregate_state_out IS 'Prints the bytes of a state';
COMMENT ON FUNCTION pipeline_support.state_of_step IS 'Transition function of state_of';
COMMENT ON FUNCTION pipeline_support.state_of_final IS 'Final function of state_of';

COMMENT ON AGGREGATE pipeline_support.exact_sum(float8) IS 'Adds floats without rounding';
COMMENT ON AGGREGATE pipeline_support.exact_sum(float8, float8) IS 'Adds products of floats without rounding';
COMMENT ON AGGREGATE pipeline_support.exact_sum(bigint[]) IS 'Adds results of exact_sum';
COMMENT ON AGGREGATE pipeline_support.runners_up(anyelement, bool, int) IS 'The few lowest or highest values';
COMMENT ON AGGREGATE pipeline_support.runners_up_counts(anyelement, bool, int) IS 'How many rows have each of the values of runners_up';
COMMENT ON AGGREGATE pipeline_support.state_of(regprocedure, VARIADIC "any") IS 'The transition state of another aggregate';
COMMENT ON TYPE pipeline_support.aggregate_state IS 'A result of state_of';

--
-- Rights
--

-- Take back whatever ALTER DEFAULT PRIVILEGES has granted on the new tables.
DO $$
DECLARE
    relation regclass;
    grantee text;
BEGIN
    FOR relation, grantee IN
        SELECT DISTINCT c.oid, coalesce(nullif(a.grantee, 0)::regrole::text, 'PUBLIC')
        FROM pg_class c, aclexplode(relacl) a
        WHERE relnamespace = 'pipeline_internal'::regnamespace AND a.grantee <> relowner
          AND relname IN ('log_column', 'state', 'load', 'load_key', 'manifest', 'dataset_manifest', 'arrival', 'tally', 'auxiliary')
    LOOP
        EXECUTE format('REVOKE ALL ON %s FROM %s', relation, grantee);
    END LOOP;
END
$$;

REVOKE ALL ON ALL FUNCTIONS IN SCHEMA pipeline_internal FROM PUBLIC;

-- Default privileges may have kept the new routines from PUBLIC.
DO $$
DECLARE
    routine regprocedure;
BEGIN
    FOR routine IN
        SELECT oid FROM pg_proc WHERE pronamespace IN ('pipeline'::regnamespace, 'pipeline_support'::regnamespace)
        EXCEPT TABLE pipeline_internal.former_routine
    LOOP
        EXECUTE format('GRANT EXECUTE ON ROUTINE %s TO PUBLIC', routine);
    END LOOP;
END
$$;
DROP TABLE pipeline_internal.former_routine;

-- Even pg_dump --schema-only reads the sequences, and locks the logs and the state tables.
GRANT USAGE ON SCHEMA pipeline_internal TO pg_database_owner;
GRANT SELECT ON ALL SEQUENCES IN SCHEMA pipeline_internal TO pg_database_owner;

-- A dump that leaves this schema out still has the triggers on sources and datasets.
GRANT EXECUTE ON FUNCTION pipeline_internal.capture TO pg_database_owner;

-- Whoever adds a partition to a dataset copies its row trigger.  The schema keeps others from naming this.
GRANT EXECUTE ON FUNCTION pipeline_internal.guard TO PUBLIC;

--
-- What 0.1.0 has stored
--

CREATE FUNCTION pipeline_internal.migrate() RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_migrate';
SELECT pipeline_internal.migrate();
DROP FUNCTION pipeline_internal.migrate();
