-- No role's code runs as the extension's owner, and no copy of a row shows more than its source.
CREATE SCHEMA rights;
CREATE ROLE regress_rights_ann;
CREATE ROLE regress_rights_support IN ROLE pg_read_all_data;
GRANT ALL ON SCHEMA rights TO regress_rights_ann;
SET search_path = rights;
\set VERBOSITY terse

-- Records each role that it has run as.
CREATE TABLE witness (role name);
GRANT INSERT ON witness TO PUBLIC;
CREATE FUNCTION testify() RETURNS bool LANGUAGE sql AS 'INSERT INTO rights.witness VALUES (current_user) RETURNING true';

-- The tables in the internal schema that the current user can read the word from.
CREATE FUNCTION copies_of(word text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    copy regclass;
    found_in bigint := 0;
    matches bigint;
BEGIN
    FOR copy IN SELECT oid FROM pg_class WHERE relnamespace = 'pipeline_internal'::regnamespace AND relkind = 'r'
                AND has_schema_privilege(relnamespace, 'USAGE') AND has_table_privilege(oid, 'SELECT')
    LOOP
        EXECUTE format('SELECT count(*) FROM %s t WHERE t::text ~ $1', copy) INTO matches USING word;
        found_in := found_in + sign(matches);
    END LOOP;
    RETURN found_in;
END $$;

-- A cast in a log and in AUTO CDC's state, and a domain's check on a default that is copied there.
SET ROLE regress_rights_ann;
CREATE DOMAIN tag AS int CHECK (testify());
CREATE FUNCTION widen(tag[]) RETURNS bigint[] LANGUAGE sql RETURN CASE WHEN testify() THEN $1::int[]::bigint[] END;
CREATE CAST (tag[] AS bigint[]) WITH FUNCTION widen AS ASSIGNMENT;
CREATE TABLE events (id int, seq int, tags tag[]);
INSERT INTO events VALUES (1, 1, '{1}');
\set history 'CREATE OR REFRESH STREAMING TABLE history FLOW AUTO CDC FROM STREAM(events) KEYS (id) SEQUENCE BY seq STORED AS SCD TYPE 2'
SELECT technique FROM pipeline.execute(:'history');
INSERT INTO events VALUES (1, 2, '{2}');
ALTER TABLE events ALTER tags TYPE bigint[];
ALTER TABLE history ADD more tag[] DEFAULT '{7}';
ALTER TABLE events ADD more tag[] DEFAULT '{7}';
SELECT technique FROM pipeline.execute(:'history');
SELECT seq, tags, more FROM history ORDER BY seq;
RESET ROLE;
SELECT DISTINCT role FROM witness;
TRUNCATE witness;

-- An event trigger would run as whoever issues the DDL, so it does not see the internal kind.
CREATE FUNCTION watch() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN PERFORM rights.testify(); END';
CREATE EVENT TRIGGER regress_rights_watch ON ddl_command_start EXECUTE FUNCTION watch();
SET ROLE regress_rights_ann;
CREATE TABLE visits (page text);
SELECT technique FROM pipeline.execute('CREATE MATERIALIZED VIEW pages AS SELECT page, count(*) FROM visits GROUP BY page');
RESET ROLE;
SELECT DISTINCT role FROM witness;
DROP EVENT TRIGGER regress_rights_watch;

-- A role's function is refused even where a superuser has put it in the catalog's way.
SET ROLE regress_rights_ann;
CREATE FUNCTION fine(text) RETURNS bool IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN true; END';
RESET ROLE;
BEGIN;
ALTER TABLE pipeline_internal.event ADD CHECK (fine(level)) NOT VALID;
SELECT FROM pipeline.refresh('pages');
ROLLBACK;

-- Behind a security barrier, a table that the owner may not read is neither followed nor staged.
CREATE TABLE notes AS SELECT i AS id, 'note ' || i AS body FROM generate_series(1, 20) i;
CREATE VIEW common WITH (security_barrier) AS SELECT body, count(*) FROM notes GROUP BY body HAVING count(*) > 1;
GRANT SELECT ON common TO PUBLIC;
SELECT technique FROM pipeline.execute('CREATE MATERIALIZED VIEW handed AS SELECT * FROM common');
INSERT INTO notes VALUES (21, 'note 1');
SELECT technique FROM pipeline.refresh('handed');
ALTER TABLE handed OWNER TO regress_rights_ann;
SELECT state_bytes FROM pipeline.flows WHERE dataset = 'rights.handed';
INSERT INTO notes VALUES (22, 'note 2');
SELECT technique, reason FROM pipeline.refresh('handed');
SELECT * FROM handed ORDER BY body;

-- The statistics of state are for those who may read all of its sources.
CREATE TABLE cards (number text PRIMARY KEY, holder int);
INSERT INTO cards SELECT 'card ' || i, i FROM generate_series(1, 20) i;
CREATE VIEW holders AS SELECT max(holder) AS holder FROM cards GROUP BY number;
GRANT SELECT ON holders TO regress_rights_ann;
GRANT TRIGGER ON cards TO regress_rights_ann;
SET ROLE regress_rights_ann;
SELECT technique FROM pipeline.execute($$
  CREATE MATERIALIZED VIEW idle AS TABLE holders
$$);
RESET ROLE;
SELECT format('ANALYZE %s', unnest(states)) AS analyze FROM pipeline_internal.flow WHERE dataset = 'idle'::regclass \gset
:analyze;
\set seen 'SELECT count(*) > 0 AS seen FROM pg_stats WHERE schemaname = ''pipeline_internal'' AND histogram_bounds::text LIKE ''%card 7%'''
:seen;
SET ROLE regress_rights_ann;
:seen;
RESET ROLE;

-- Row security carries over to logs, state and stored errors, also when it comes later.
CREATE TABLE chart (ward int, illness text);
SELECT technique FROM pipeline.execute($$
  CREATE MATERIALIZED VIEW rare AS SELECT 1 AS one FROM chart GROUP BY illness;
  CREATE STREAMING TABLE wards AS SELECT ward, illness::int AS code FROM STREAM(chart)
$$);
INSERT INTO chart VALUES (1, 'not-for-support');
SELECT technique FROM pipeline.refresh('rare');
SET ROLE regress_rights_support;
SELECT copies_of('not-for-support');
RESET ROLE;
ALTER TABLE chart ENABLE ROW LEVEL SECURITY;
CALL pipeline.run('wards');
SELECT last_error FROM pipeline.datasets WHERE dataset = 'rights.wards';
SET ROLE regress_rights_support;
SELECT copies_of('not-for-support');
RESET ROLE;
ALTER TABLE chart DISABLE ROW LEVEL SECURITY;
SET ROLE regress_rights_support;
SELECT copies_of('not-for-support');
RESET ROLE;

-- So does a dataset's row security to its quarantine.
SELECT technique FROM pipeline.execute($$
  CREATE STREAMING TABLE checked (CONSTRAINT known EXPECT (ward > 5) ON VIOLATION QUARANTINE) AS SELECT * FROM STREAM(chart)
$$);
ALTER TABLE checked ENABLE ROW LEVEL SECURITY;
SET ROLE regress_rights_support;
SELECT count(*) FROM checked_quarantine;
RESET ROLE;
SELECT count(*) FROM checked_quarantine;

-- The note of a user's write does not take a number from a sequence.
CREATE SEQUENCE tickets START 70;
INSERT INTO wards VALUES (nextval('tickets'), 0);
SELECT lastval();

SET client_min_messages = warning;
DROP SCHEMA rights CASCADE;
DROP ROLE regress_rights_ann, regress_rights_support;
