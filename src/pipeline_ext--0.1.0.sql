\echo Use "CREATE EXTENSION pipeline_ext" to load this file. \quit

CREATE SCHEMA pipeline;
CREATE SCHEMA pipeline_support;
CREATE SCHEMA pipeline_internal;
COMMENT ON SCHEMA pipeline IS 'pipeline_ext: the functions and views that users call';
COMMENT ON SCHEMA pipeline_support IS 'pipeline_ext: functions that definitions and indexes refer to';
COMMENT ON SCHEMA pipeline_internal IS 'pipeline_ext: catalog, change logs, stored queries and state';

--
-- Catalog.  Only src/catalog reads and writes these tables, and it knows their columns by position.
--

-- A restore adds the dumped rows to the one made here, so the count of rows numbers the era.
CREATE TABLE pipeline_internal.era (id uuid PRIMARY KEY);
INSERT INTO pipeline_internal.era VALUES (gen_random_uuid());

-- Not dumped.  A schedule or hook that was last resumed under another id has been restored.
CREATE TABLE pipeline_internal.installation (id uuid PRIMARY KEY);
INSERT INTO pipeline_internal.installation VALUES (gen_random_uuid());

CREATE SEQUENCE pipeline_internal.object_number AS int;
CREATE SEQUENCE pipeline_internal.event_number;
CREATE SEQUENCE pipeline_internal.version_number;

CREATE TABLE pipeline_internal.pipeline (
    anchor regclass PRIMARY KEY,       -- an empty view, whose owner is the pipeline's
    name text NOT NULL UNIQUE,
    target_schema text NOT NULL,
    private_schema text
);

-- The views, indexes and grants in a pipeline's source.
CREATE TABLE pipeline_internal.part (
    pipeline regclass,
    ordinal int,
    kind text NOT NULL,
    relation regclass NOT NULL,
    definition text NOT NULL,
    index text,
    PRIMARY KEY (pipeline, ordinal)
);
CREATE INDEX ON pipeline_internal.part (relation);

CREATE TABLE pipeline_internal.schedule (
    subject regclass PRIMARY KEY,      -- an anchor or a dataset
    id int NOT NULL UNIQUE,
    kind text NOT NULL,
    seconds bigint NOT NULL,
    cron text,
    zone text,
    continuous bool NOT NULL,
    development bool NOT NULL,
    paused bool NOT NULL,
    installation uuid NOT NULL,
    last_failure timestamptz,
    failures int NOT NULL DEFAULT 0
);

CREATE TABLE pipeline_internal.dataset (
    relation regclass PRIMARY KEY,
    pipeline regclass NOT NULL,        -- an anchor, or the dataset itself if it is standalone
    retired bool NOT NULL DEFAULT false, -- a plain table now, which its pipeline may take back
    kind text NOT NULL,
    policy text NOT NULL,
    elements text,                     -- the declared columns and constraints, as SQL
    constraints text[] NOT NULL,       -- the names that those constraints got
    properties text[] NOT NULL,        -- key, value, key, value...
    comment text,
    quarantine regclass,
    cluster_index text,                -- a name, because indexes are restored after this table
    cluster_auto bool NOT NULL,
    sequence_type regtype,             -- made for the versions of a table with a STRUCT sequence
    last_error text
);
CREATE INDEX ON pipeline_internal.dataset (pipeline);
CREATE INDEX ON pipeline_internal.dataset (quarantine);

-- Each refresh replaces its rows here and in "progress", and an old snapshot keeps the dead ones.
-- With the version in the key, a backward scan meets the live row first.
CREATE TABLE pipeline_internal.revision (
    dataset regclass,
    last_refresh timestamptz,
    version bigint DEFAULT nextval('pipeline_internal.version_number'), -- new with each definition too
    PRIMARY KEY (dataset, version)
);

CREATE TABLE pipeline_internal.flow (
    id int NOT NULL UNIQUE,
    dataset regclass NOT NULL,
    name text NOT NULL,                -- empty for the flow that is named after its table
    kind text NOT NULL,
    once bool NOT NULL,
    definition text NOT NULL,
    comment text,
    query regclass,                    -- a view; NULL once a CASCADE has taken it
    clause regclass,                   -- a view on the dataset: the predicate, or keys and sequence
    key_count int NOT NULL,
    settings text[] NOT NULL,          -- name, value, name, value...
    states regclass[] NOT NULL,
    options text[] NOT NULL,           -- of AUTO CDC: name, value, name, value...
    PRIMARY KEY (dataset, id),
    UNIQUE (dataset, name)
);

CREATE TABLE pipeline_internal.progress (
    flow int,
    horizon bigint NOT NULL,           -- this and the next three are a checkpoint
    in_progress bigint[] NOT NULL,
    own_stamp bigint NOT NULL,
    own_position bigint NOT NULL,
    load_reason text,                  -- why the next refresh has to read everything
    tracked bool NOT NULL,             -- whether capture was whole at the checkpoint
    pruned_sources regclass[] NOT NULL,
    marks bigint[] NOT NULL,           -- two stamps for each of those: how far its log is pruned, and swept
    range_clause regclass,             -- the REPLACE WHERE predicate last applied
    range_values text[] NOT NULL,      -- and what its bounds came to
    recompute_cost float8 NOT NULL,    -- microseconds for each row of the sources
    change_cost float8 NOT NULL,       -- and for each changed row
    polled bool NOT NULL,              -- its result can change while no log does
    unplaced bool NOT NULL,            -- its table was adopted, and it has not been told where to start
    event_times bigint[] NOT NULL,     -- the highest that each watermarked stream has read
    watermark timestamptz NOT NULL,
    rows_numbered bigint NOT NULL,
    version bigint DEFAULT nextval('pipeline_internal.version_number'),
    PRIMARY KEY (flow, version)
);

-- The flows that have seen no crash since their checkpoint, and so can trust an unlogged source.
CREATE UNLOGGED TABLE pipeline_internal.canary (flow int PRIMARY KEY);

-- The rest of a checkpoint: how far each of a flow's readers has come.
CREATE TABLE pipeline_internal.read_file (
    flow int,
    reader int,
    path text COLLATE "C",
    version text NOT NULL,             -- differs if the contents may
    bytes bigint NOT NULL,             -- of its text, unpacked and decoded
    checksum bigint NOT NULL,          -- of those
    rows bigint NOT NULL,
    read_at timestamptz NOT NULL,
    PRIMARY KEY (flow, reader, path)
);

CREATE TABLE pipeline_internal.read_partition (
    flow int,
    reader int,
    topic text COLLATE "C",
    partition int,
    first_offset bigint NOT NULL,
    next_offset bigint NOT NULL,
    landmark_offset bigint NOT NULL, -- of a message that tells this partition from a later namesake, or -1
    landmark_checksum bigint NOT NULL,
    PRIMARY KEY (flow, reader, topic, partition)
);

CREATE TABLE pipeline_internal.input (
    flow int,
    source regclass,
    captured bool NOT NULL,
    stream bool NOT NULL,
    skip_changes bool NOT NULL,
    whole_row bool NOT NULL,
    columns text[] NOT NULL,           -- those that the flow needs in the change log
    plain bool NOT NULL,               -- a stream takes its inserts
    feed bool NOT NULL,                -- a stream takes its change feed
    PRIMARY KEY (flow, source)
);
CREATE INDEX ON pipeline_internal.input (source);

CREATE TABLE pipeline_internal.change_log (
    source regclass PRIMARY KEY,
    log regclass NOT NULL
);

-- Those of the logs that a change feed reads, and whose writers number their changes.
CREATE TABLE pipeline_internal.sequenced_log (
    source regclass PRIMARY KEY,
    log regclass NOT NULL
);

CREATE TABLE pipeline_internal.mirror (
    dataset regclass,
    role text,
    relation regclass NOT NULL,
    rules text,                        -- of the flow that was last dropped, for the next to agree with
    PRIMARY KEY (dataset, role)
);

CREATE TABLE pipeline_internal.expectation (
    dataset regclass,
    ordinal int,
    name text NOT NULL,
    action text NOT NULL,
    condition text NOT NULL,
    clause regclass,                   -- a view on the dataset; NULL until it has columns
    PRIMARY KEY (dataset, ordinal)
);

-- What the next refresh has to know.  Writers only insert, so they never wait for each other.
CREATE TABLE pipeline_internal.note (
    dataset regclass,
    id bigint DEFAULT nextval('pipeline_internal.event_number'),
    kind text NOT NULL,
    detail text NOT NULL,
    PRIMARY KEY (dataset, id)
);

CREATE TABLE pipeline_internal.event (
    pipeline regclass,                 -- an anchor, or a standalone dataset
    id bigint DEFAULT nextval('pipeline_internal.event_number'),
    "timestamp" timestamptz NOT NULL DEFAULT clock_timestamp(),
    level text NOT NULL,
    event_type text NOT NULL,
    message text NOT NULL,
    update_id uuid,
    dataset regclass,
    dataset_name text,                 -- for when the dataset is gone
    flow text,
    details jsonb NOT NULL,
    error jsonb,
    PRIMARY KEY (pipeline, id)
);

CREATE TABLE pipeline_internal.hook (
    id int PRIMARY KEY,
    pipeline regclass NOT NULL,        -- an anchor or a dataset
    call regclass NOT NULL,            -- a view that names the function, owned by the role that added it
    max_failures int,
    failures int NOT NULL DEFAULT 0,   -- in a row
    disabled bool NOT NULL DEFAULT false,
    installation uuid NOT NULL
);
CREATE INDEX ON pipeline_internal.hook (pipeline);

-- Events commit out of the order of their ids, so a hook is owed each one by name.
CREATE TABLE pipeline_internal.hook_queue (
    hook int,
    event bigint,
    PRIMARY KEY (hook, event)
);

--
-- Triggers
--

CREATE FUNCTION pipeline_internal.capture() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_capture';

CREATE FUNCTION pipeline_internal.guard() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_guard';

CREATE FUNCTION pipeline_internal.follow_ddl() RETURNS event_trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_follow_ddl';

--
-- The index of a change log
--

CREATE FUNCTION pipeline_internal.zones(internal) RETURNS index_am_handler
LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_zones';

CREATE ACCESS METHOD pipeline_zones TYPE INDEX HANDLER pipeline_internal.zones;
CREATE OPERATOR CLASS pipeline_internal.stamp_ops DEFAULT FOR TYPE bigint USING pipeline_zones AS STORAGE bigint;

REVOKE ALL ON ALL FUNCTIONS IN SCHEMA pipeline_internal FROM PUBLIC;

--
-- Support
--

CREATE FUNCTION pipeline_support.stream(internal) RETURNS tsm_handler
LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_stream';

CREATE FUNCTION pipeline_support.read_files(stream bool, options text[]) RETURNS SETOF record
ROWS 100000 LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_read';

CREATE FUNCTION pipeline_support.read_kafka(stream bool, options text[]) RETURNS SETOF record
ROWS 100000 LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_read';

CREATE FUNCTION pipeline_support.validate_s3(options text[], catalog oid) RETURNS void
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_validate_s3';

CREATE FUNCTION pipeline_support.validate_kafka(options text[], catalog oid) RETURNS void
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_validate_kafka';

CREATE FOREIGN DATA WRAPPER pipeline_s3 VALIDATOR pipeline_support.validate_s3;
CREATE FOREIGN DATA WRAPPER pipeline_kafka VALIDATOR pipeline_support.validate_kafka;

CREATE TYPE pipeline_support.file_metadata AS (
    file_path text, file_name text, file_size bigint, file_modification_time timestamptz
);

CREATE FUNCTION pipeline_support.date_add(date, int) RETURNS date
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE sql RETURN $1 + $2;

CREATE FUNCTION pipeline_support.date_sub(date, int) RETURNS date
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE sql RETURN $1 - $2;

CREATE TYPE pipeline_support.timestamptz_window AS (start timestamptz, "end" timestamptz);

CREATE FUNCTION pipeline_support."window"(timestamptz, size interval) RETURNS pipeline_support.timestamptz_window
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_tumbling_window';

CREATE FUNCTION pipeline_support."window"(timestamptz, size interval, slide interval)
RETURNS SETOF pipeline_support.timestamptz_window
IMMUTABLE STRICT PARALLEL SAFE ROWS 5 LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_sliding_windows';

CREATE FUNCTION pipeline_support.session_window(timestamptz, gap interval) RETURNS pipeline_support.timestamptz_window
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_session_window';

CREATE TYPE pipeline_support.timestamp_window AS (start timestamp, "end" timestamp);

CREATE FUNCTION pipeline_support."window"(timestamp, size interval) RETURNS pipeline_support.timestamp_window
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_tumbling_window';

CREATE FUNCTION pipeline_support."window"(timestamp, size interval, slide interval)
RETURNS SETOF pipeline_support.timestamp_window
IMMUTABLE STRICT PARALLEL SAFE ROWS 5 LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_sliding_windows';

CREATE FUNCTION pipeline_support.session_window(timestamp, gap interval) RETURNS pipeline_support.timestamp_window
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_session_window';

CREATE FUNCTION pipeline_support.watermark(event_time anyelement, delay interval) RETURNS bool
IMMUTABLE PARALLEL SAFE LANGUAGE sql AS 'SELECT true';

CREATE FUNCTION pipeline_support.image_hash(VARIADIC "any") RETURNS bigint
IMMUTABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_image_hash';

CREATE FUNCTION pipeline_support.key_hash(VARIADIC "any") RETURNS bigint
IMMUTABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_key_hash';

CREATE FUNCTION pipeline_support.scales_step(bigint[], numeric) RETURNS bigint[]
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_scales_step';

CREATE FUNCTION pipeline_support.scales_add(bigint[], bigint[]) RETURNS bigint[]
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_scales_add';

CREATE AGGREGATE pipeline_support.count_scales(numeric) (
    SFUNC = pipeline_support.scales_step, COMBINEFUNC = pipeline_support.scales_add,
    STYPE = bigint[], INITCOND = '{}', SSPACE = 64, PARALLEL = SAFE
);

CREATE FUNCTION pipeline_support.qualified_name(relation regclass) RETURNS text
STABLE STRICT LANGUAGE sql
RETURN (SELECT format('%s.%I', relnamespace::regnamespace, relname) FROM pg_class WHERE oid = relation);

CREATE FUNCTION pipeline_support.owned_pipeline(name text, OUT relation oid, OUT home oid)
STABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_owned_pipeline';

CREATE FUNCTION pipeline_support.pending_changes(dataset regclass) RETURNS bigint
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_pending_changes';

CREATE FUNCTION pipeline_support.change_log_backlog(
    source regclass, OUT retained_changes bigint, OUT slowest_reader regclass)
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_change_log_backlog';

CREATE FUNCTION pipeline_support.running_refreshes()
RETURNS TABLE (pid int, dataset text, flow text, phase text, rows bigint, started timestamptz)
LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_running_refreshes';

--
-- Defining and refreshing
--

CREATE TYPE pipeline.refresh_result AS (
    dataset text, flow text, technique text, reason text,
    rows_inserted bigint, rows_deleted bigint, duration interval
);

CREATE FUNCTION pipeline.execute(
    statements text, parameters jsonb = '{}', refresh bool = true,
    allow_full_refresh bool = false, allow_data_loss bool = false)
RETURNS SETOF pipeline.refresh_result LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_execute';

CREATE FUNCTION pipeline.refresh(
    dataset regclass, full_refresh bool = false, replace_where text = NULL, allow_data_loss bool = false)
RETURNS SETOF pipeline.refresh_result LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_refresh';

CREATE FUNCTION pipeline.create_streaming_table(
    name text, columns text = NULL, query text = NULL,
    replace_using text[] = NULL, sequence_by text = NULL,
    comment text = NULL, refresh bool = true, settings jsonb = NULL,
    tblproperties jsonb = NULL, refresh_policy text = NULL, schedule text = NULL, cluster_by text[] = NULL,
    allow_full_refresh bool = false, allow_data_loss bool = false)
RETURNS SETOF pipeline.refresh_result LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_create_streaming_table';

CREATE FUNCTION pipeline.create_materialized_view(
    name text, query text, columns text = NULL,
    comment text = NULL, refresh bool = true, settings jsonb = NULL,
    tblproperties jsonb = NULL, refresh_policy text = NULL, schedule text = NULL, cluster_by text[] = NULL)
RETURNS SETOF pipeline.refresh_result LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_create_materialized_view';

CREATE FUNCTION pipeline.append_flow(
    target regclass, query text, name text = NULL, once bool = false,
    comment text = NULL, refresh bool = true, settings jsonb = NULL,
    allow_full_refresh bool = false, allow_data_loss bool = false)
RETURNS SETOF pipeline.refresh_result LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_append_flow';

CREATE FUNCTION pipeline.replace_where_flow(
    target regclass, predicate text, query text, name text = NULL,
    comment text = NULL, refresh bool = true, settings jsonb = NULL,
    allow_full_refresh bool = false, allow_data_loss bool = false)
RETURNS SETOF pipeline.refresh_result LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_replace_where_flow';

CREATE FUNCTION pipeline.replace_flow(
    target regclass, replace_using text[], sequence_by text, query text, name text = NULL,
    comment text = NULL, refresh bool = true, settings jsonb = NULL,
    allow_full_refresh bool = false, allow_data_loss bool = false)
RETURNS SETOF pipeline.refresh_result LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_replace_flow';

CREATE FUNCTION pipeline.auto_cdc_flow(
    target regclass, source text, keys text[], sequence_by text, name text = NULL,
    comment text = NULL, refresh bool = true, settings jsonb = NULL,
    allow_full_refresh bool = false, allow_data_loss bool = false,
    once bool = false, ignore_null_updates bool = false,
    apply_as_delete_when text = NULL, apply_as_truncate_when text = NULL,
    columns text = NULL, stored_as_scd_type int = 1, track_history_on text = NULL)
RETURNS SETOF pipeline.refresh_result LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_auto_cdc_flow';

CREATE FUNCTION pipeline.reset_checkpoint(dataset regclass, flow text, skip_existing bool = false)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_reset_checkpoint';

--
-- Pipelines
--

CREATE FUNCTION pipeline.deploy(
    name text, source text, parameters jsonb = '{}', target_schema name = current_schema,
    dry_run bool = false, allow_full_refresh bool = false, allow_data_loss bool = false)
RETURNS TABLE (dataset text, action text, detail text) LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_deploy';

CREATE FUNCTION pipeline.drop_pipeline(name text, drop_tables bool = false)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_drop_pipeline';

CREATE PROCEDURE pipeline.run(
    name text, full_refresh bool = false, datasets text[] = NULL, allow_data_loss bool = false)
LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_run';

CREATE PROCEDURE pipeline.run_schedule(id int)
LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_run_schedule';

CREATE FUNCTION pipeline.configure(
    name text, schedule text = NULL, continuous bool = NULL, development bool = NULL, paused bool = NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_configure';

CREATE FUNCTION pipeline.add_event_hook(name text, hook regproc, max_failures int = NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_add_event_hook';

CREATE FUNCTION pipeline.remove_event_hook(name text, hook regproc)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_remove_event_hook';

--
-- Observing.  Definitions, errors and events can quote rows, so they are for the owner's members.
--

CREATE FUNCTION pipeline.explain(query_or_dataset text) RETURNS SETOF text
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_explain';

CREATE FUNCTION pipeline.verify(dataset regclass) RETURNS TABLE (missing bigint, extra bigint)
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_verify';

CREATE FUNCTION pipeline.graph(name text) RETURNS text
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'pipeline_graph';

CREATE VIEW pipeline_internal.schedules AS
SELECT subject,
       CASE kind WHEN 'every' THEN format('EVERY %s SECONDS', seconds)
                 WHEN 'on_update' THEN 'TRIGGER ON UPDATE' || coalesce(' AT MOST EVERY INTERVAL ' || nullif(seconds, 0) || ' SECONDS', '')
                 WHEN 'cron' THEN format('CRON %L', cron) || coalesce(' AT TIME ZONE ' || quote_literal(zone), '')
       END AS schedule,
       CASE kind WHEN 'every' THEN seconds * interval '1 second' END AS refresh_every,
       continuous,
       development,
       paused OR installation <> (SELECT id FROM pipeline_internal.installation) AS paused,
       failures
FROM pipeline_internal.schedule;

CREATE VIEW pipeline.pipelines WITH (security_barrier) AS
SELECT p.name AS pipeline,
       c.relowner::regrole AS owner,
       p.target_schema,
       (SELECT count(*) FROM pipeline_internal.dataset WHERE pipeline = p.anchor AND NOT retired) AS datasets,
       s.schedule,
       s.continuous IS TRUE AS continuous,
       s.development IS TRUE AS development,
       s.paused IS TRUE AS paused,
       coalesce(s.failures, 0) AS failures
FROM pipeline_internal.pipeline p
JOIN pg_class c ON c.oid = p.anchor
LEFT JOIN pipeline_internal.schedules s ON s.subject = p.anchor
WHERE pg_has_role(c.relowner, 'USAGE');

CREATE VIEW pipeline.datasets WITH (security_barrier) AS
SELECT pipeline_support.qualified_name(d.relation) AS dataset,
       d.kind,
       p.name AS pipeline,
       (SELECT last_refresh FROM pipeline_internal.revision r WHERE r.dataset = d.relation
        ORDER BY version DESC LIMIT 1) AS last_refresh,
       CASE WHEN pg_has_role(c.relowner, 'USAGE') THEN d.last_error END AS last_error,
       pipeline_support.pending_changes(d.relation) AS pending_changes,
       c.relowner::regrole AS owner,
       d.policy AS refresh_policy,
       s.refresh_every,
       s.paused IS TRUE AS paused,
       jsonb_object(d.properties) AS properties,
       obj_description(d.relation, 'pg_class') AS comment,
       s.schedule,
       s.continuous IS TRUE AS continuous,
       EXISTS (SELECT FROM pipeline_internal.flow f,
                    LATERAL (SELECT load_reason FROM pipeline_internal.progress WHERE flow = f.id ORDER BY version DESC LIMIT 1) latest
               WHERE f.dataset = d.relation AND latest.load_reason IS NOT NULL) AS awaits_load
FROM pipeline_internal.dataset d
JOIN pg_class c ON c.oid = d.relation
LEFT JOIN pipeline_internal.pipeline p ON p.anchor = d.pipeline
LEFT JOIN LATERAL (SELECT * FROM pipeline_internal.schedules WHERE subject IN (d.relation, d.pipeline)
                   ORDER BY schedule IS NULL AND NOT continuous, subject = d.pipeline LIMIT 1) s ON true
WHERE NOT d.retired AND (pg_has_role(c.relowner, 'USAGE') OR has_any_column_privilege(c.oid, 'SELECT'));

CREATE VIEW pipeline.flows WITH (security_barrier) AS
SELECT pipeline_support.qualified_name(f.dataset) AS dataset,
       coalesce(nullif(f.name, ''), c.relname::text) AS flow,
       f.kind,
       f.definition,
       f.once,
       f.comment,
       jsonb_object(f.settings) AS settings,
       (SELECT nullif(watermark, '-infinity') FROM pipeline_internal.progress p WHERE p.flow = f.id
        ORDER BY version DESC LIMIT 1) AS watermark,
       (SELECT coalesce(sum(pg_total_relation_size(state)), 0)::bigint
        FROM unnest(f.states || ARRAY(SELECT relation FROM pipeline_internal.mirror m WHERE m.dataset = f.dataset)) state) AS state_bytes
FROM pipeline_internal.flow f
JOIN pg_class c ON c.oid = f.dataset
WHERE pg_has_role(c.relowner, 'USAGE');

CREATE VIEW pipeline.files WITH (security_barrier) AS
SELECT pipeline_support.qualified_name(f.dataset) AS dataset,
       coalesce(nullif(f.name, ''), c.relname::text) AS flow,
       r.path,
       r.bytes,
       r.rows,
       r.read_at
FROM pipeline_internal.read_file r
JOIN pipeline_internal.flow f ON f.id = r.flow
JOIN pg_class c ON c.oid = f.dataset
WHERE pg_has_role(c.relowner, 'USAGE');

CREATE VIEW pipeline.change_logs WITH (security_barrier) AS
SELECT pipeline_support.qualified_name(l.source) AS source,
       b.retained_changes,
       pg_total_relation_size(l.log) AS bytes,
       pipeline_support.qualified_name(b.slowest_reader) AS slowest_reader
FROM pipeline_internal.change_log l, pipeline_support.change_log_backlog(l.source) b
WHERE b.retained_changes IS NOT NULL;

CREATE VIEW pipeline.lineage WITH (security_barrier) AS
SELECT pipeline_support.qualified_name(i.source) AS source,
       pipeline_support.qualified_name(f.dataset) AS dataset,
       coalesce(nullif(f.name, ''), c.relname::text) AS flow,
       i.stream
FROM pipeline_internal.input i
JOIN pipeline_internal.flow f ON f.id = i.flow
JOIN pg_class c ON c.oid = f.dataset
WHERE pg_has_role(c.relowner, 'USAGE');

CREATE VIEW pipeline.progress AS
SELECT dataset, flow, phase, rows, started, pid
FROM pipeline_support.running_refreshes();

-- Events as users and hooks are given them, with what to look them up by.
CREATE VIEW pipeline_internal.events AS
SELECT e.pipeline, d.relation AS dataset, e.id, e."timestamp", e.level, e.event_type, e.message,
       jsonb_build_object('pipeline_name', coalesce(p.name, pipeline_support.qualified_name(e.pipeline)),
                          'update_id', e.update_id,
                          'dataset_name', coalesce(pipeline_support.qualified_name(d.relation), e.dataset_name),
                          'flow_name', e.flow) AS origin,
       jsonb_build_object(e.event_type, e.details) AS details,
       e.error
FROM pipeline_internal.event e
LEFT JOIN pipeline_internal.pipeline p ON p.anchor = e.pipeline
LEFT JOIN pipeline_internal.dataset d ON (d.relation, d.pipeline) = (e.dataset, e.pipeline);

-- The conditions on "subject" reach the index, since comparing OIDs is leakproof.
CREATE VIEW pipeline.events WITH (security_barrier) AS
SELECT e.dataset, e.id, e."timestamp", e.level, e.event_type, e.message, e.origin, e.details, e.error,
       e.pipeline::oid AS subject
FROM pipeline_internal.events e
JOIN pg_class c ON c.oid = e.pipeline
LEFT JOIN pg_class d ON d.oid = e.dataset
WHERE pg_has_role(coalesce(d.relowner, c.relowner), 'USAGE');

CREATE VIEW pipeline.data_quality AS
SELECT e.origin ->> 'dataset_name' AS dataset, x.name AS expectation, e."timestamp",
       x.passed_records, x.failed_records, e.origin ->> 'flow_name' AS flow
FROM pipeline.events e,
     jsonb_to_recordset(e.details #> '{flow_progress,data_quality,expectations}')
         AS x (name text, passed_records bigint, failed_records bigint)
WHERE e.event_type = 'flow_progress';

CREATE FUNCTION pipeline.event_log(name text)
RETURNS TABLE (id bigint, "timestamp" timestamptz, level text, event_type text, message text,
               origin jsonb, details jsonb, error jsonb)
STABLE STRICT LANGUAGE sql
BEGIN ATOMIC
    SELECT e.id, e."timestamp", e.level, e.event_type, e.message, e.origin, e.details, e.error
    FROM pipeline.events e
    WHERE e.subject = (SELECT home FROM pipeline_support.owned_pipeline(name))
      AND (SELECT relation FROM pipeline_support.owned_pipeline(name)) IN (e.subject, e.dataset)
    ORDER BY e.id;
END;

--
-- Comments
--

COMMENT ON TABLE pipeline_internal.era IS 'A row for the first installation, and one for each restore since';
COMMENT ON TABLE pipeline_internal.installation IS 'Tells this installation from the one that a dump came from';
COMMENT ON TABLE pipeline_internal.pipeline IS 'Pipelines';
COMMENT ON TABLE pipeline_internal.part IS 'The views, indexes and grants that pipelines define';
COMMENT ON TABLE pipeline_internal.schedule IS 'Schedules, and their failures in a row';
COMMENT ON TABLE pipeline_internal.dataset IS 'Streaming tables and materialized views';
COMMENT ON TABLE pipeline_internal.revision IS 'When each dataset was last refreshed';
COMMENT ON TABLE pipeline_internal.flow IS 'The definitions of flows';
COMMENT ON TABLE pipeline_internal.progress IS 'The checkpoint of each flow';
COMMENT ON TABLE pipeline_internal.canary IS 'Emptied by a crash, as unlogged sources are';
COMMENT ON TABLE pipeline_internal.read_file IS 'How much of each file a flow has read';
COMMENT ON TABLE pipeline_internal.read_partition IS 'The Kafka offsets that a flow has read';
COMMENT ON TABLE pipeline_internal.input IS 'The tables that each flow reads, and how';
COMMENT ON TABLE pipeline_internal.change_log IS 'The change log of each captured table';
COMMENT ON TABLE pipeline_internal.sequenced_log IS 'The change logs that a change feed reads';
COMMENT ON TABLE pipeline_internal.mirror IS 'The state tables that the AUTO CDC flows of a dataset share';
COMMENT ON TABLE pipeline_internal.expectation IS 'The expectations of each dataset';
COMMENT ON TABLE pipeline_internal.note IS 'What the next refresh of a dataset has to know';
COMMENT ON TABLE pipeline_internal.event IS 'The event log';
COMMENT ON TABLE pipeline_internal.hook IS 'Event hooks';
COMMENT ON TABLE pipeline_internal.hook_queue IS 'The events that each hook is owed';

COMMENT ON SEQUENCE pipeline_internal.object_number IS 'Numbers flows, schedules, hooks and internal objects';
COMMENT ON SEQUENCE pipeline_internal.event_number IS 'Numbers events and notes';
COMMENT ON SEQUENCE pipeline_internal.version_number IS 'Numbers the versions of revisions and checkpoints';

COMMENT ON VIEW pipeline_internal.schedules IS 'Schedules as users are shown them';
COMMENT ON VIEW pipeline_internal.events IS 'Events as users and hooks are given them';

COMMENT ON FUNCTION pipeline_internal.capture IS 'Writes the changes of a source to its log';
COMMENT ON FUNCTION pipeline_internal.guard IS 'Refuses writes to a materialized view, and notes those to a streaming table';
COMMENT ON FUNCTION pipeline_internal.follow_ddl IS 'Keeps datasets and capture in step with DDL';
COMMENT ON FUNCTION pipeline_internal.zones IS 'Handler of the access method pipeline_zones';

COMMENT ON ACCESS METHOD pipeline_zones IS 'Finds the pages of a change log that hold recent transactions';
COMMENT ON OPERATOR FAMILY pipeline_internal.stamp_ops USING pipeline_zones IS 'Transaction stamps';
COMMENT ON OPERATOR CLASS pipeline_internal.stamp_ops USING pipeline_zones IS 'Transaction stamps';

COMMENT ON FOREIGN DATA WRAPPER pipeline_s3 IS 'Addresses and credentials for read_files() on S3';
COMMENT ON FOREIGN DATA WRAPPER pipeline_kafka IS 'Addresses and credentials for read_kafka()';

COMMENT ON TYPE pipeline_support.file_metadata IS 'The column _metadata of read_files()';
COMMENT ON TYPE pipeline_support.timestamptz_window IS 'A window or session, from start up to but not including end';
COMMENT ON TYPE pipeline_support.timestamp_window IS 'A window or session, from start up to but not including end';

COMMENT ON FUNCTION pipeline_support.stream IS 'Stands for STREAM in a stored query';
COMMENT ON FUNCTION pipeline_support.watermark IS 'Stands for WATERMARK in a stored query';
COMMENT ON FUNCTION pipeline_support.read_files IS 'Stands for read_files() in a stored query';
COMMENT ON FUNCTION pipeline_support.read_kafka IS 'Stands for read_kafka() in a stored query';
COMMENT ON FUNCTION pipeline_support.validate_s3 IS 'Checks the options of pipeline_s3';
COMMENT ON FUNCTION pipeline_support.validate_kafka IS 'Checks the options of pipeline_kafka';
COMMENT ON FUNCTION pipeline_support.date_add IS 'The date so many days later';
COMMENT ON FUNCTION pipeline_support.date_sub IS 'The date so many days earlier';
COMMENT ON FUNCTION pipeline_support."window"(timestamptz, interval) IS 'The tumbling window that a time is in';
COMMENT ON FUNCTION pipeline_support."window"(timestamp, interval) IS 'The tumbling window that a time is in';
COMMENT ON FUNCTION pipeline_support."window"(timestamptz, interval, interval) IS 'The sliding windows that a time is in';
COMMENT ON FUNCTION pipeline_support."window"(timestamp, interval, interval) IS 'The sliding windows that a time is in';
COMMENT ON FUNCTION pipeline_support.session_window(timestamptz, interval) IS 'Groups a watermarked stream into sessions';
COMMENT ON FUNCTION pipeline_support.session_window(timestamp, interval) IS 'Groups a watermarked stream into sessions';
COMMENT ON FUNCTION pipeline_support.image_hash IS 'Hashes values as stored, to find a row of a dataset';
COMMENT ON FUNCTION pipeline_support.key_hash IS 'Hashes values so that equal keys agree';
COMMENT ON FUNCTION pipeline_support.scales_step IS 'Transition function of count_scales';
COMMENT ON FUNCTION pipeline_support.scales_add IS 'Adds two results of count_scales';
COMMENT ON FUNCTION pipeline_support.qualified_name IS 'The name of a relation, with its schema';
COMMENT ON FUNCTION pipeline_support.owned_pipeline IS 'Looks up a pipeline or dataset that the caller owns';
COMMENT ON FUNCTION pipeline_support.pending_changes IS 'How many captured changes a dataset has yet to read';
COMMENT ON FUNCTION pipeline_support.change_log_backlog IS 'How many changes a log retains, and for which dataset';
COMMENT ON FUNCTION pipeline_support.running_refreshes IS 'The rows of pipeline.progress';
COMMENT ON AGGREGATE pipeline_support.count_scales(numeric) IS 'Counts values by scale, so that a maintained sum has the right one';

COMMENT ON TYPE pipeline.refresh_result IS 'What a refresh did for one flow';

COMMENT ON FUNCTION pipeline.execute IS 'Runs statements, and refreshes the datasets that they name';
COMMENT ON FUNCTION pipeline.refresh IS 'Refreshes one dataset';
COMMENT ON FUNCTION pipeline.create_streaming_table IS 'Defines or restates a streaming table';
COMMENT ON FUNCTION pipeline.create_materialized_view IS 'Defines or restates a materialized view';
COMMENT ON FUNCTION pipeline.append_flow IS 'Defines or restates a flow that appends to a streaming table';
COMMENT ON FUNCTION pipeline.replace_where_flow IS 'Defines or restates a flow that keeps a range equal to a query';
COMMENT ON FUNCTION pipeline.replace_flow IS 'Defines or restates a flow that keeps the latest rows of each key';
COMMENT ON FUNCTION pipeline.auto_cdc_flow IS 'Defines or restates a flow that applies change events or snapshots';
COMMENT ON FUNCTION pipeline.reset_checkpoint IS 'Has a flow start again, or from now, and keeps the rows';
COMMENT ON FUNCTION pipeline.deploy IS 'Makes a pipeline match its source text';
COMMENT ON FUNCTION pipeline.drop_pipeline IS 'Removes a pipeline, and with drop_tables its tables too';
COMMENT ON FUNCTION pipeline.configure IS 'Schedules, pauses or resumes a pipeline or dataset';
COMMENT ON FUNCTION pipeline.add_event_hook IS 'Has a worker call a function for each later event';
COMMENT ON FUNCTION pipeline.remove_event_hook IS 'Removes an event hook';
COMMENT ON FUNCTION pipeline.explain IS 'Says how a query or dataset is maintained, or why it is recomputed';
COMMENT ON FUNCTION pipeline.verify IS 'Counts the rows by which a dataset differs from its query';
COMMENT ON FUNCTION pipeline.graph IS 'The lineage of a pipeline or dataset, as Mermaid text';
COMMENT ON FUNCTION pipeline.event_log IS 'The events of a pipeline or dataset, oldest first';
COMMENT ON PROCEDURE pipeline.run IS 'Updates a pipeline or standalone dataset, upstream first';
COMMENT ON PROCEDURE pipeline.run_schedule IS 'What the pg_cron job of a CRON schedule calls';

COMMENT ON VIEW pipeline.pipelines IS 'Your pipelines and their schedules';
COMMENT ON VIEW pipeline.datasets IS 'The datasets that you can read, with freshness, backlog and last error';
COMMENT ON VIEW pipeline.flows IS 'Your flows, with their definitions, watermarks and state sizes';
COMMENT ON VIEW pipeline.files IS 'The files that your flows have read';
COMMENT ON VIEW pipeline.change_logs IS 'The size of the change log of each source, and its slowest reader';
COMMENT ON VIEW pipeline.lineage IS 'The tables that each of your flows reads';
COMMENT ON VIEW pipeline.progress IS 'The refreshes that are running now';
COMMENT ON VIEW pipeline.events IS 'The events of your pipelines and datasets';
COMMENT ON VIEW pipeline.data_quality IS 'The rows that passed and failed each expectation in each refresh';

-- Dump the catalog, and take back whatever ALTER DEFAULT PRIVILEGES has granted on it.
DO $$
DECLARE
    relation regclass;
    grantee text;
BEGIN
    FOR relation IN SELECT oid FROM pg_class
                    WHERE relnamespace = 'pipeline_internal'::regnamespace AND relkind IN ('r', 'S', 'v') ORDER BY oid
    LOOP
        IF relation <> 'pipeline_internal.installation'::regclass AND pg_get_viewdef(relation) IS NULL THEN
            PERFORM pg_extension_config_dump(relation, '');
        END IF;
        FOR grantee IN SELECT DISTINCT coalesce(nullif(a.grantee, 0)::regrole::text, 'PUBLIC')
                       FROM pg_class, aclexplode(relacl) a WHERE oid = relation AND a.grantee <> relowner
        LOOP
            EXECUTE format('REVOKE ALL ON %s FROM %s', relation, grantee);
        END LOOP;
    END LOOP;
END
$$;

GRANT USAGE ON SCHEMA pipeline, pipeline_support TO PUBLIC;
GRANT SELECT ON ALL TABLES IN SCHEMA pipeline TO PUBLIC;
GRANT EXECUTE ON ALL ROUTINES IN SCHEMA pipeline, pipeline_support TO PUBLIC;

-- Last, so that they do not see this script's own commands.
CREATE EVENT TRIGGER pipeline_ddl_start ON ddl_command_start EXECUTE FUNCTION pipeline_internal.follow_ddl();
CREATE EVENT TRIGGER pipeline_ddl_end ON ddl_command_end EXECUTE FUNCTION pipeline_internal.follow_ddl();
CREATE EVENT TRIGGER pipeline_ddl_drop ON sql_drop EXECUTE FUNCTION pipeline_internal.follow_ddl();
ALTER EVENT TRIGGER pipeline_ddl_start ENABLE ALWAYS;
ALTER EVENT TRIGGER pipeline_ddl_end ENABLE ALWAYS;
ALTER EVENT TRIGGER pipeline_ddl_drop ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER pipeline_ddl_start IS 'pipeline_ext: prepares datasets and capture for a DDL command';
COMMENT ON EVENT TRIGGER pipeline_ddl_end IS 'pipeline_ext: brings datasets and capture in step with a DDL command';
COMMENT ON EVENT TRIGGER pipeline_ddl_drop IS 'pipeline_ext: removes what belonged to dropped objects';
