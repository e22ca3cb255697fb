-- Changing a definition by stating it again.
CREATE SCHEMA restating;
SET search_path = restating;
\set VERBOSITY terse
\set outcome 'flow, technique, rows_inserted, rows_deleted'

CREATE FUNCTION columns_of(t regclass) RETURNS text LANGUAGE sql RETURN (
  SELECT string_agg(attname || ' ' || format_type(atttypid, atttypmod), ', ' ORDER BY attnum)
  FROM pg_attribute WHERE attrelid = t AND attnum > 0 AND NOT attisdropped);
CREATE TABLE src (id int, v text, n int);
CREATE TABLE other (LIKE src);
INSERT INTO src VALUES (1, 'a', 10);
INSERT INTO other VALUES (9, 'z', 90);
\set restate 'CREATE OR REFRESH STREAMING TABLE t '
SELECT :outcome FROM pipeline.execute(:'restate' || 'AS SELECT id, v FROM STREAM(src)');
CREATE INDEX users_index ON t (id);
GRANT SELECT ON t TO PUBLIC;

-- In place: another filter and expression, a wider type and a new column.
INSERT INTO src VALUES (2, 'b', 20), (3, 'c', 30);
SELECT :outcome FROM pipeline.execute(:'restate' || 'AS SELECT id::bigint, upper(v) AS v, n FROM STREAM(src) WHERE id <> 2');

-- A column that is no longer defined stays, unfilled.
INSERT INTO src VALUES (4, 'd', 40);
SELECT :outcome FROM pipeline.execute(:'restate' || 'AS SELECT id::bigint, v FROM STREAM(src)');
SELECT columns_of('t');
SELECT * FROM t ORDER BY id;

-- Refused, naming the change.
SELECT FROM pipeline.execute(:'restate' || 'AS SELECT id::bigint, v AS w FROM STREAM(src)');
SELECT FROM pipeline.execute(:'restate' || 'AS SELECT id::smallint, v FROM STREAM(src)');
SELECT FROM pipeline.execute(:'restate' || 'AS SELECT id::bigint, v FROM STREAM(other)');
SELECT FROM pipeline.execute(:'restate' || 'AS SELECT id::bigint, s.v FROM STREAM(src) s JOIN other USING (id)');
SELECT FROM pipeline.execute(:'restate' || 'FLOW REPLACE WHERE id > 0 BY NAME SELECT id::bigint, v FROM src');
\echo :SQLSTATE

-- allow_full_refresh applies it, under the guard of a full refresh.  Indexes and grants stay.
INSERT INTO t VALUES (100);
SELECT FROM pipeline.execute(:'restate' || 'AS SELECT id::bigint, v FROM STREAM(other)', allow_full_refresh => true);
SELECT :outcome FROM pipeline.execute(:'restate' || 'AS SELECT id::bigint, v FROM STREAM(other)',
  allow_full_refresh => true, allow_data_loss => true);
SELECT technique FROM pipeline.execute(:'restate' || 'AS SELECT id::smallint, v AS w FROM STREAM(other)', allow_full_refresh => true);
SELECT pg_typeof(id), id, w FROM t;
SELECT to_regclass('users_index') AS index, has_table_privilege('public', 't', 'SELECT') AS granted;
DROP TABLE t;

-- Other keys or another sequence.
SELECT :outcome FROM pipeline.execute(:'restate' || 'FLOW REPLACE USING (id) SEQUENCE BY n BY NAME SELECT * FROM STREAM(src)');
SELECT FROM pipeline.execute(:'restate' || 'FLOW REPLACE USING (v) SEQUENCE BY n BY NAME SELECT * FROM STREAM(src)');
SELECT FROM pipeline.execute(:'restate' || 'FLOW REPLACE USING (id) SEQUENCE BY v BY NAME SELECT * FROM STREAM(src)');
DROP TABLE t;

-- Declared columns: defaults and constraints follow the definition, and old rows have NULL in a new column.
SELECT :outcome FROM pipeline.execute(:'restate' ||
  $$(id int CHECK (id < 10), tag varchar(3) DEFAULT 'old') AS SELECT id FROM STREAM(other)$$);
INSERT INTO other VALUES (10);
SELECT :outcome FROM pipeline.execute(:'restate' ||
  $$(id int NOT NULL UNIQUE, tag text DEFAULT 'newer', added int DEFAULT 7) AS SELECT id FROM STREAM(other)$$);
SELECT columns_of('t');
SELECT * FROM t ORDER BY id;
\set VERBOSITY sqlstate
INSERT INTO t VALUES (10);
INSERT INTO t VALUES (NULL);
-- The rows that are there must meet a new constraint.
SELECT FROM pipeline.execute(:'restate' || '(id int CHECK (id > 9), tag text, added int) AS SELECT id FROM STREAM(other)');
\set VERBOSITY terse

-- A materialized view is compared by meaning, and takes any change.
SELECT :outcome FROM pipeline.execute('CREATE MATERIALIZED VIEW m AS SELECT id, v FROM src WHERE id > 2');
SELECT :outcome FROM pipeline.execute($$
  create or replace materialized view m as select src.id, "v" /* the same */ from restating.src where (id > 2)
$$);
SELECT :outcome FROM pipeline.execute('CREATE OR REPLACE MATERIALIZED VIEW m AS SELECT id, v FROM src WHERE id > 1');
SELECT technique FROM pipeline.execute('CREATE OR REPLACE MATERIALIZED VIEW m AS SELECT id::text, n FROM src WHERE id = 1');
SELECT columns_of('m'), * FROM m;

-- A user's view blocks the change of a column that it reads.
CREATE VIEW report AS SELECT n FROM m;
\set VERBOSITY sqlstate
SELECT FROM pipeline.execute('CREATE OR REPLACE MATERIALIZED VIEW m AS SELECT id::text FROM src');
TABLE report;

SET client_min_messages = warning;
DROP SCHEMA restating CASCADE;
