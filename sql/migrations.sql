-- DDL on sources and datasets, with changes pending.
CREATE SCHEMA migrations;
SET search_path = migrations;
\set VERBOSITY terse
\set outcome 'flow, technique, rows_inserted, rows_deleted'

CREATE SCHEMA migrations_moved;
CREATE TABLE src (id int, v varchar(3), unread int);
INSERT INTO src VALUES (1, 'a', 0);
SELECT :outcome FROM pipeline.execute($$
  CREATE STREAMING TABLE copied AS SELECT id, v FROM STREAM(src);
  CREATE MATERIALIZED VIEW highest AS SELECT v, max(id) AS id FROM copied GROUP BY v
$$);
\set refresh_both 'REFRESH TABLE copied; REFRESH MATERIALIZED VIEW highest'

-- Renaming and moving a source, and changing columns that no query reads.
INSERT INTO src VALUES (2, 'b', 0);
ALTER TABLE src RENAME v TO label;
ALTER TABLE src ALTER unread TYPE text USING 'x';
INSERT INTO src VALUES (3, 'c', 'y');
ALTER TABLE src DROP unread, ADD v date;
ALTER TABLE src RENAME TO origin;
ALTER TABLE origin SET SCHEMA migrations_moved;
INSERT INTO migrations_moved.origin VALUES (4, 'd');
SELECT :outcome FROM pipeline.execute(:'refresh_both');
ALTER TABLE migrations_moved.origin SET SCHEMA migrations;

-- Widening reaches the columns derived from it.
INSERT INTO origin VALUES (5, 'e');
ALTER TABLE origin ALTER id TYPE bigint, ALTER label TYPE text;
INSERT INTO origin VALUES (5000000000, 'longer');
SELECT flow, rows_inserted, rows_deleted FROM pipeline.execute(:'refresh_both');
SELECT *, pg_typeof(v), pg_typeof(id) FROM highest ORDER BY id;

-- Renaming and moving a dataset and its column.  A flow without a name follows its table's.
INSERT INTO origin VALUES (6, 'f');
ALTER TABLE copied RENAME v TO tag;
ALTER TABLE copied RENAME TO silver;
ALTER TABLE silver SET SCHEMA migrations_moved;
SELECT dataset, :outcome FROM pipeline.execute('REFRESH TABLE migrations_moved.silver; REFRESH MATERIALIZED VIEW highest');
ALTER TABLE migrations_moved.silver SET SCHEMA migrations;
SELECT * FROM silver WHERE id = 6;

-- What is read is protected as for a view.
\set VERBOSITY sqlstate
DROP TABLE origin;
ALTER TABLE origin DROP label;
ALTER TABLE origin ALTER id TYPE int;
SELECT FROM pipeline.execute('DROP STREAMING TABLE silver');

-- With CASCADE the rows stay, and refreshes fail until the dataset is defined again.
SET client_min_messages = warning;
DROP TABLE origin CASCADE;
SELECT count(*) FROM silver;
SELECT FROM pipeline.refresh('silver');
CREATE TABLE origin AS SELECT 7::bigint AS id, 'g' AS tag;
\set definition 'CREATE OR REFRESH STREAMING TABLE silver AS SELECT * FROM STREAM(origin)'
SELECT FROM pipeline.execute(:'definition');
SELECT :outcome FROM pipeline.execute(:'definition', allow_full_refresh => true, allow_data_loss => true);
SELECT :outcome FROM pipeline.refresh('highest');

-- Changes missed under a disabled trigger are noticed.
SELECT :outcome FROM pipeline.create_materialized_view('mirror', 'TABLE origin');
ALTER TABLE origin DISABLE TRIGGER ALL;
INSERT INTO origin VALUES (8, 'h');
ALTER TABLE origin ENABLE TRIGGER ALL;
SELECT :outcome FROM pipeline.refresh('mirror');
SELECT FROM pipeline.refresh('silver');
SELECT :outcome FROM pipeline.refresh('silver', full_refresh => true);

-- Capture leaves a source with its last reader.
SELECT FROM pipeline.execute('DROP STREAMING TABLE silver CASCADE');
TABLE highest;
SELECT FROM pipeline.refresh('highest');
SELECT count(*) > 0 AS captured FROM pg_trigger WHERE tgrelid = 'origin'::regclass;
DROP TABLE mirror;
SELECT count(*) > 0 AS captured FROM pg_trigger WHERE tgrelid = 'origin'::regclass;
SELECT source FROM pipeline.change_logs WHERE source LIKE 'migrations%';

SET client_min_messages = warning;
DROP SCHEMA migrations CASCADE;
DROP SCHEMA migrations_moved CASCADE;
