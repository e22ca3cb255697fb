-- AUTO CDC flows of SCD type 2, and IGNORE NULL UPDATES.
CREATE SCHEMA auto_cdc_history;
SET search_path = auto_cdc_history;
\set SHOW_CONTEXT never
\set outcome 'flow, technique, rows_inserted, rows_deleted'

CREATE TABLE moves (id int, seq int, gone bool, city text, visits int);
INSERT INTO moves VALUES (1, 10, false, 'Oslo', 1), (1, 30, false, 'Oslo', 2), (1, 50, true, NULL, NULL), (2, 10, false, 'Rome', 1);
SELECT :outcome FROM pipeline.execute($$
  CREATE STREAMING TABLE homes FLOW AUTO CDC FROM STREAM(moves) KEYS (id) APPLY AS DELETE WHEN gone SEQUENCE BY seq
    COLUMNS id, city, visits STORED AS SCD TYPE 2 TRACK HISTORY ON * EXCEPT (visits);
  CREATE STREAMING TABLE opened AS SELECT id, city FROM STREAM(homes) WITH (SKIPCHANGECOMMITS)
$$);
SELECT * FROM homes ORDER BY id, __start_at;

-- A late event splits a version, and the event that opened none now does.  Closing a version is an update.
INSERT INTO moves VALUES (1, 20, false, 'Bern', 9), (2, 20, false, 'Riga', 2);
SELECT :outcome FROM pipeline.refresh('homes');
SELECT * FROM homes ORDER BY id, __start_at;
SELECT :outcome FROM pipeline.refresh('opened');
SELECT :outcome FROM pipeline.refresh('homes', full_refresh => true);

-- When a user deletes all of a key's rows, its history starts again after its highest sequence.
DELETE FROM homes WHERE id = 2;
INSERT INTO moves VALUES (2, 15, false, 'Kiev', 1), (2, 30, false, 'Nice', 1);
SELECT :outcome FROM pipeline.refresh('homes');
SELECT * FROM homes WHERE id = 2;

-- The columns for versions can be renamed like any others.
ALTER TABLE homes RENAME __start_at TO valid_from;
ALTER TABLE homes RENAME __end_at TO valid_to;
INSERT INTO moves VALUES (2, 40, false, 'Graz', 1), (1, 40, false, 'Graz', 1);
SELECT :outcome FROM pipeline.refresh('homes');
SELECT * FROM homes WHERE valid_from >= 30 ORDER BY id, valid_from;

-- A NULL keeps the earlier value, whenever that arrives, but not across a delete.
CREATE TABLE patches (LIKE moves);
INSERT INTO patches VALUES (1, 3, false, NULL, 3), (2, 1, false, 'Rome', 1), (2, 3, false, NULL, 3);
SELECT FROM pipeline.execute($$
  CREATE STREAMING TABLE patched FLOW AUTO CDC FROM STREAM(patches) KEYS (id) IGNORE NULL UPDATES
    APPLY AS DELETE WHEN gone SEQUENCE BY seq COLUMNS id, city, visits
$$);
INSERT INTO patches VALUES (1, 1, false, 'Oslo', 1), (2, 2, true, NULL, NULL);
SELECT :outcome FROM pipeline.refresh('patched');
SELECT * FROM patched ORDER BY id;

-- A STRUCT sequence gets a composite type, which goes with the table.
CREATE TABLE log (id int, file text, pos int, city text);
INSERT INTO log VALUES (1, 'a', 9, 'Oslo'), (1, 'b', 1, 'Rome');
\set paired 'CREATE OR REFRESH STREAMING TABLE paired FLOW AUTO CDC FROM STREAM(log) KEYS (id) SEQUENCE BY STRUCT(file, pos) COLUMNS id, city STORED AS SCD TYPE 2'
SELECT :outcome FROM pipeline.execute(:'paired');
INSERT INTO log VALUES (1, 'a', 10, 'Bern');
SELECT :outcome FROM pipeline.execute(:'paired');
SELECT *, (__start_at).pos, pg_typeof(__end_at) FROM paired ORDER BY __start_at;
DROP TABLE paired;
SELECT typname FROM pg_type WHERE typnamespace = 'auto_cdc_history'::regnamespace AND typname LIKE 'paired%';

-- Declared columns: each version has a surrogate key, which it keeps when it is closed.
CREATE DOMAIN serial_number AS int NOT NULL;
CREATE TABLE changes (id int, seq serial_number, city text);
INSERT INTO changes VALUES (1, 10, 'Oslo');
SELECT FROM pipeline.execute($$
  CREATE STREAMING TABLE dimension (
    version int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, id int, city text, __start_at bigint, __end_at bigint,
    is_current bool GENERATED ALWAYS AS (__end_at IS NULL) STORED)
  FLOW AUTO CDC FROM STREAM(changes) KEYS (id) SEQUENCE BY seq COLUMNS id, city STORED AS SCD TYPE 2
$$);
CREATE UNIQUE INDEX ON dimension (id) WHERE is_current;
CREATE TABLE facts (version int REFERENCES dimension);
INSERT INTO facts VALUES (1);
INSERT INTO changes VALUES (1, 30, 'Rome');
SELECT FROM pipeline.refresh('dimension');
INSERT INTO changes VALUES (1, 20, 'Bern');
SELECT FROM pipeline.refresh('dimension');
SELECT * FROM dimension ORDER BY __start_at;

-- An adopted history stays as it is, and goes on from its newest version.
CREATE TABLE legacy (id int, city text, __start_at bigint, __end_at bigint);
INSERT INTO legacy VALUES (1, 'Kiev', 1, 25), (1, 'Nice', 25, NULL);
SELECT FROM pipeline.execute($$
  CREATE OR REFRESH STREAMING TABLE legacy TBLPROPERTIES (pipelines.adopt = true)
  FLOW AUTO CDC FROM STREAM(changes) KEYS (id) SEQUENCE BY seq COLUMNS id, city STORED AS SCD TYPE 2
$$);
SELECT * FROM legacy ORDER BY __start_at;

-- Wrong definitions.
\set flow 'FLOW AUTO CDC FROM STREAM(changes) KEYS (id) SEQUENCE BY seq'
\set VERBOSITY terse
SELECT pipeline.execute('CREATE STREAMING TABLE t ' || :'flow' || ' STORED AS SCD TYPE 3');
SELECT pipeline.execute('CREATE STREAMING TABLE t ' || :'flow' || ' TRACK HISTORY ON city');
SELECT pipeline.execute('CREATE STREAMING TABLE t ' || :'flow' || ' STORED AS SCD TYPE 2 TRACK HISTORY ON nope');
SELECT pipeline.execute('CREATE STREAMING TABLE t ' || :'flow' || ' STORED AS SCD TYPE 2 APPLY AS TRUNCATE WHEN id = 0');
SELECT pipeline.execute('CREATE STREAMING TABLE t (id int, seq int, city text) ' || :'flow' || ' STORED AS SCD TYPE 2');
SELECT pipeline.execute('CREATE STREAMING TABLE t (id int, seq int, city text, __start_at text, __end_at text) ' || :'flow' || ' STORED AS SCD TYPE 2');

SET client_min_messages = warning;
DROP SCHEMA auto_cdc_history CASCADE;
