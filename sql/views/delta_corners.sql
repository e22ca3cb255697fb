-- Queries at the edges of the delta rules stay equal to their views.
CREATE SCHEMA delta_corners;
SET search_path = delta_corners;
\set VERBOSITY terse
CREATE DOMAIN required AS int NOT NULL;
CREATE TABLE a (id int PRIMARY KEY, g int, x int, s text COLLATE "C");
CREATE TABLE b (id int PRIMARY KEY, r required, p text COLLATE "POSIX", ts timestamptz);
INSERT INTO a VALUES (1, 1, 1, '1'), (2, 1, 2, 'two'), (3, 2, 5, '3'), (4, 0, 0, 'four');
INSERT INTO b VALUES (1, 1, '1%', 'infinity'), (3, 3, 't%', '-infinity');

CREATE TABLE views (name text COLLATE "C", query text);
INSERT INTO views VALUES
  ('clock_in_exists', 'SELECT id FROM a WHERE EXISTS (SELECT FROM b WHERE a.s LIKE b.p COLLATE "C" AND b.ts > now())'),
  ('domain_made_null', 'SELECT b.r, count(*) FROM a LEFT JOIN b USING (id) GROUP BY b.r'),
  ('filtered_group', 'SELECT * FROM (SELECT g, sum(10 / x) FROM a GROUP BY g) s WHERE g <> 0'),
  ('guarded_cast', 'SELECT a.id, b.r FROM a JOIN b ON a.s::int = b.id WHERE a.s ~ ''^[0-9]+$'''),
  ('limit_zero', 'SELECT id FROM a ORDER BY x LIMIT 0'),
  ('mixed_collations', 'SELECT a.id, length(a.s || b.p) FROM a LEFT JOIN b USING (id)'),
  ('unmatched', 'SELECT id FROM a WHERE NOT EXISTS (SELECT FROM b WHERE b.id = a.id)'),
  ('unused_column', 'SELECT g, n FROM (SELECT g, count(*) AS n, sum(10 / x) FROM a GROUP BY g) s');
SELECT count(*) FROM views, pipeline.execute(format('CREATE MATERIALIZED VIEW %I REFRESH POLICY INCREMENTAL AS %s', name, query));
\set ECHO none
\i test/psql/differences.sql
\set ECHO all

INSERT INTO a VALUES (5, 0, 0, 'five'), (6, 2, 10, '2');
UPDATE a SET s = 'one', x = 7 WHERE id = 1;
INSERT INTO b VALUES (2, 2, 'f%', 'infinity');
DELETE FROM b WHERE id = 3;
SELECT name, technique FROM views, pipeline.refresh(name::regclass) ORDER BY name;
SELECT sum(differences('TABLE ' || name, query)) FROM views;

-- A rewrite changes the key by which rows were matched, which the query does not read.
CREATE TABLE keyed (id int PRIMARY KEY, v int);
INSERT INTO keyed VALUES (1, 7), (2, 8);
SELECT rows_inserted FROM pipeline.create_materialized_view('lonely', 'SELECT v FROM keyed WHERE NOT EXISTS (SELECT FROM b WHERE b.id = v)');
ALTER TABLE keyed ALTER id TYPE int USING id + 100;
INSERT INTO b VALUES (7, 7, 'o%', 'infinity');
SELECT rows_inserted, rows_deleted FROM pipeline.refresh('lonely');
TABLE lonely;

-- Rows that tie under LIMIT come and go without any being lost or doubled.
CREATE TABLE tied AS SELECT i AS id, 1 AS score FROM generate_series(1, 10) i;
SELECT rows_inserted FROM pipeline.execute('CREATE MATERIALIZED VIEW best REFRESH POLICY INCREMENTAL STRICT AS SELECT id FROM tied ORDER BY score LIMIT 3');
DELETE FROM tied WHERE id IN (TABLE best);
SELECT technique, rows_inserted, rows_deleted FROM pipeline.refresh('best');
SELECT count(DISTINCT id) FROM best JOIN tied USING (id);

-- A row outside the range is never evaluated, even as it goes.
CREATE TABLE readings (day int, x int);
INSERT INTO readings VALUES (1, 0), (5, 2);
SELECT rows_inserted FROM pipeline.execute($$
  CREATE STREAMING TABLE ratios REFRESH POLICY INCREMENTAL STRICT FLOW REPLACE WHERE day >= 5 BY NAME SELECT day, 10 / x AS ratio FROM readings
$$);
DELETE FROM readings WHERE day = 1;
INSERT INTO readings VALUES (6, 5);
SELECT technique, rows_inserted, rows_deleted FROM pipeline.refresh('ratios');
SELECT * FROM ratios ORDER BY day;

-- What stands before WITHIN GROUP is not read from a row that an empty input lacks.
CREATE TABLE marks (subject int, mark int);
CREATE TABLE shares AS SELECT 1 AS subject, 0.5::float8 AS share;
SELECT dataset FROM pipeline.execute($$
  CREATE MATERIALIZED VIEW overall AS SELECT percentile_cont((SELECT share FROM shares)) WITHIN GROUP (ORDER BY mark) FROM marks;
  CREATE MATERIALIZED VIEW rolled AS SELECT subject, rank(subject) WITHIN GROUP (ORDER BY mark) FROM marks GROUP BY ROLLUP (subject);
  CREATE MATERIALIZED VIEW correlated AS
  SELECT (SELECT percentile_cont(s.share) WITHIN GROUP (ORDER BY mark) FROM marks m WHERE m.subject = s.subject) FROM shares s
$$);
INSERT INTO marks VALUES (1, 1), (1, 2);
SELECT v, (pipeline.refresh(v)).technique FROM unnest('{overall,rolled,correlated}'::regclass[]) v;
SELECT * FROM overall, correlated, rolled ORDER BY subject;

-- A LATERAL item gives each outer row its own values, even where PostgreSQL's Memoize would mix them up.
CREATE TABLE callers AS SELECT generate_series(1, 20) AS id;
CREATE TABLE lines AS SELECT n % 2 AS line FROM generate_series(1, 4) n;
ANALYZE callers, lines;
SELECT dataset FROM pipeline.execute(format($$
  CREATE MATERIALIZED VIEW echoes_kept REFRESH POLICY INCREMENTAL STRICT AS %1$s;
  CREATE MATERIALIZED VIEW echoes_full REFRESH POLICY FULL AS %1$s
$$, $$
  SELECT id, echo FROM callers
  LEFT JOIN LATERAL (SELECT coalesce(id, 0) AS echo FROM lines WHERE (line IS NULL) = (id IS NULL)) l ON true
$$));
INSERT INTO lines VALUES (2);
SELECT v, (pipeline.refresh(v)).technique FROM unnest('{echoes_kept,echoes_full}'::regclass[]) v;
SELECT count(*), bool_and(echo = id) FROM (TABLE echoes_kept UNION ALL TABLE echoes_full) echoes;

SET client_min_messages = warning;
DROP SCHEMA delta_corners CASCADE;
