-- Restating a dataset with other types and keys, and what stands on it.
CREATE SCHEMA retyping;
SET search_path = retyping;
\set VERBOSITY terse
CREATE PROCEDURE state(text, rebuild bool = false) LANGUAGE plpgsql AS $$
BEGIN
  PERFORM pipeline.execute($1, allow_full_refresh => rebuild);
END $$;
CREATE TABLE s (id int, whole bigint, part float8, zone text, at timestamptz);
INSERT INTO s VALUES (1, 10, 1.4, 'a', '2020-01-01 12:00+00'), (2, 20, 2.6, 'b', NULL);

-- Views downstream take the new type, at any depth, and keep their expectations.
CALL state($$
  CREATE MATERIALIZED VIEW top AS SELECT id, whole AS x FROM s;
  CREATE MATERIALIZED VIEW middle (CONSTRAINT large EXPECT (x > 2) ON VIOLATION DROP ROW) AS SELECT id, x FROM top;
  CREATE MATERIALIZED VIEW bottom AS SELECT max(x) FROM middle$$);
CALL state('CREATE OR REPLACE MATERIALIZED VIEW top AS SELECT id, part AS x FROM s');
SELECT * FROM middle, bottom;

-- Neither a new type for the primary key nor a changed row deletes what refers to a row.
CALL state($$
  CREATE MATERIALIZED VIEW keyed (id int PRIMARY KEY, zone text UNIQUE) AS SELECT id, zone FROM s;
  CREATE MATERIALIZED VIEW unique_only (whole bigint, zone text UNIQUE) AS SELECT whole, zone FROM s$$);
CREATE TABLE child (a text REFERENCES keyed (zone) ON DELETE CASCADE, b text REFERENCES unique_only (zone) ON DELETE CASCADE);
INSERT INTO child VALUES ('a', 'a');
UPDATE s SET whole = whole + 1;
CALL state($$
  CREATE OR REPLACE MATERIALIZED VIEW keyed (id text PRIMARY KEY, zone text UNIQUE) AS SELECT id::text, zone FROM s;
  REFRESH MATERIALIZED VIEW unique_only$$);
SELECT * FROM child JOIN unique_only ON zone = b;

-- A flow cannot give a shared column values that it would round.
CALL state($$
  CREATE STREAMING TABLE shared;
  CREATE FLOW a AS INSERT INTO shared BY NAME SELECT whole AS x FROM STREAM(s);
  CREATE FLOW b AS INSERT INTO shared BY NAME SELECT whole AS x FROM STREAM(s)$$);
CALL state('CREATE OR REFRESH FLOW a AS INSERT INTO shared BY NAME SELECT part AS x FROM STREAM(s)');
CALL state('CREATE OR REFRESH FLOW a AS INSERT INTO shared BY NAME SELECT id AS x FROM STREAM(s)');

-- A column that was the primary key can be left unfilled.
CALL state('CREATE STREAMING TABLE unkeyed (id int PRIMARY KEY, whole bigint) AS SELECT id, whole FROM STREAM(s)');
INSERT INTO s (id, whole) VALUES (3, 30);
CALL state('CREATE OR REFRESH STREAMING TABLE unkeyed (whole bigint) AS SELECT whole FROM STREAM(s)');
SELECT * FROM unkeyed ORDER BY whole;
CALL state('CREATE OR REFRESH STREAMING TABLE unkeyed (whole bigint, whole text) AS SELECT whole FROM STREAM(s)', rebuild => true);

-- A serial or identity column goes on numbering under another type.
\set numbered 'CREATE OR REFRESH STREAMING TABLE numbered (n %s, i %s GENERATED ALWAYS AS IDENTITY, id int) AS SELECT id FROM STREAM(s)'
CALL state(format(:'numbered', 'serial', 'bigint'));
CALL state(format(:'numbered', 'bigserial', 'bigint'));
SELECT data_type FROM pg_sequences WHERE sequencename = 'numbered_n_seq';
INSERT INTO s (id) VALUES (4);
CALL state(format(:'numbered', 'serial', 'int'), rebuild => true);
SELECT count(DISTINCT n) AS n, count(DISTINCT i) AS i FROM numbered;
CALL state(format(:'numbered', 'int', 'int'));

-- A rename leaves alone the keywords that are spelled like the column.
\set dated 'CREATE OR REFRESH STREAMING TABLE dated (%1$s text CHECK (%1$s > ''''), at timestamptz, day date GENERATED ALWAYS AS ((at AT TIME ZONE ''UTC'')::date) STORED, UNIQUE (%1$s)) AS SELECT zone AS %1$s, at FROM STREAM(s)'
CALL state(format(:'dated', 'zone'));
ALTER TABLE dated RENAME zone TO area;
CALL state(format(:'dated', 'area'));
SELECT conname FROM pg_constraint WHERE conrelid = 'dated'::regclass ORDER BY 1;

-- Adoption drops no column unasked.
CREATE TABLE notes AS SELECT 1 AS id, 'kept' AS note;
CALL state($$CREATE MATERIALIZED VIEW notes TBLPROPERTIES ('pipelines.adopt' = 'true') AS SELECT id FROM s$$);

-- A flow that reads through a view is still known under another name.
CREATE VIEW ids AS SELECT id FROM s;
\set once 'CREATE STREAMING TABLE loaded; CREATE FLOW %s AS INSERT ONCE INTO loaded BY NAME SELECT id FROM ids'
SELECT action FROM pipeline.deploy('retyping', format(:'once', 'a'));
CALL pipeline.run('retyping');
SELECT action FROM pipeline.deploy('retyping', format(:'once', 'b'));
SELECT FROM pipeline.drop_pipeline('retyping', drop_tables => true);

SET client_min_messages = warning;
DROP SCHEMA retyping CASCADE;
