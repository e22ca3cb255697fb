-- Spark's dialect in each place where a definition has a query or an expression.  The values of
-- expressions are compared with Spark's in test/t/dialect.
\pset format unaligned
\pset tuples_only on
\set VERBOSITY terse
SET TimeZone = 'UTC';
SET DateStyle = ISO;
CREATE SCHEMA spark_statements;
SET search_path = spark_statements;
CREATE TABLE sale (id int PRIMARY KEY, "Shop" text COLLATE "POSIX", at timestamptz, n int, doc jsonb, raw text);
INSERT INTO sale VALUES
  (1, 'a', '2026-03-15 10:00Z', 1, '{"Tags": [{"w": 2}, {"w": 3}], "who": {"name": "ann"}}', '{"A": {"b": 7}}'),
  (2, 'a', '2026-03-15 10:20Z', 2, '{"Tags": [], "who": null}', 'broken'),
  (3, 'B', NULL, 4, NULL, NULL);

-- The setting lasts for the rest of the text, and a parameter stays a string.
SELECT FROM pipeline.execute($$
  SET pipelines.dialect = 'spark'; SET pipelines.trigger.interval = "1 hour";
  CREATE MATERIALIZED VIEW halves AS SELECT 1 / 2 AS `The Half`, "a;\"${p}" AS s /* a /* nested */ comment */;
  SET pipelines.dialect = postgres;
  CREATE MATERIALIZED VIEW wholes AS SELECT 1 / 2 AS "Whole"$$, parameters => '{"p": "it''s\\n"}');
SELECT to_json(halves), to_json(wholes) FROM halves, wholes;
SELECT definition FROM pipeline.flows WHERE flow = 'halves';
SELECT FROM pipeline.execute($$SET pipelines.dialekt = 'spark'$$);
SELECT FROM pipeline.execute($$SET pipelines.dialect = 'hive';$$);
SELECT FROM pipeline.execute($$SET pipelines.dialect = 'spark'; SET spark.sql.ansi.enabled = false$$);

CREATE FUNCTION rows_of(query text) RETURNS SETOF json LANGUAGE plpgsql AS $$
BEGIN
  PERFORM pipeline.execute('SET pipelines.dialect = ''spark''; CREATE MATERIALIZED VIEW answer REFRESH POLICY INCREMENTAL STRICT AS ' || query);
  RETURN QUERY SELECT to_json(a) FROM answer a ORDER BY a::text COLLATE "C";
  DROP TABLE answer;
END $$;
SELECT rows_of('SELECT shop, count(*), sum(n), cast(max(at) AS date) FROM sale GROUP BY ALL');
SELECT rows_of('SELECT * EXCEPT (doc, raw) FROM sale QUALIFY row_number() OVER (PARTITION BY shop ORDER BY at DESC) = 1');
SELECT rows_of('SELECT id, rank() OVER (ORDER BY shop) AS r FROM sale QUALIFY r <= 1 AND n > 0');
SELECT rows_of('SELECT id, doc.who.name::string, doc.tags[0].w * 2 AS w, raw:a.b FROM sale WHERE size(doc.tags) > 0');
SELECT rows_of('SELECT id, sum(tag.w) AS w FROM sale LATERAL VIEW OUTER explode(doc.tags) AS tag GROUP BY 1');
SELECT rows_of('SELECT id FROM sale WHERE at < current_date() + INTERVAL 99 YEARS AND at > "2026-03-15 10:10"');

SELECT rows_of('SELECT id FROM sale WHERE array_contains(doc.tags.w, 3) UNION ALL SELECT 0.5');

SELECT rows_of('SELECT * EXCEPT (a.n, doc, raw, at, b.id) FROM sale a JOIN (SELECT id, -n AS n FROM sale) b ON a.id = b.id');
SELECT rows_of('SELECT concat_ws("|", * EXCEPT (doc, raw, at)) AS line, decode(shop, "a", 1, 0) AS is_a FROM sale');
SELECT rows_of('SELECT exists(array(n, 2), x -> x > 3) AS big, forall(array(n, 2), x -> x > 1) AS all_big FROM sale');
SELECT rows_of('SELECT * EXCEPT (doc.who) FROM sale');
SELECT rows_of('SELECT b.* FROM sale JOIN (SELECT n, id FROM sale) b USING (id)');
SELECT rows_of('SELECT * FROM (SELECT shop, id, n FROM sale) PIVOT (sum(n) AS total, count(*) AS sales FOR id IN (1, 3 AS last))');
SELECT rows_of('SELECT * FROM (SELECT shop, n FROM sale) PIVOT (first(n) FOR shop IN ("a"))');
SELECT rows_of('SELECT transform(array(n), x -> hash(*)) FROM sale');

-- A column's expressions are cast to its type as Spark casts, and end where its next clause starts.
SELECT FROM pipeline.execute($$SET pipelines.dialect = 'spark'; SET some.parameter;
  CREATE STREAMING TABLE declared (
    n INT CHECK (n / 2 > 0), d INT DEFAULT 7 / 2 NOT NULL, s STRING DEFAULT "a" REFERENCES sale,
    a ARRAY<INT> DEFAULT array(1), g INT GENERATED ALWAYS AS (n * 0.9))
  AS SELECT n FROM STREAM(sale)$$);
SELECT * FROM declared ORDER BY n;
SELECT FROM pipeline.execute($$SET pipelines.dialect = 'spark';
  CREATE STREAMING TABLE dated (at TIMESTAMP, day DATE GENERATED ALWAYS AS (date(at)))$$);
SELECT pipeline.execute($$SET pipelines.dialect = spark; CREATE STREAMING TABLE stray (n INT DEFAULT 1, 5)$$);

-- What would not have Spark's value is refused, at its place in the text.
\set VERBOSITY default
\set SHOW_CONTEXT never
SELECT FROM pipeline.execute($$SET pipelines.dialect = 'spark';
CREATE MATERIALIZED VIEW m AS SELECT age(at) FROM sale$$);
SELECT FROM pipeline.execute($$SET pipelines.dialect = 'spark';
CREATE MATERIALIZED VIEW m AS SELECT id FROM sale ORDER BY doc.who LIMIT 1$$);
SELECT FROM pipeline.execute($$SET pipelines.dialect = 'spark';
CREATE MATERIALIZED VIEW m AS SELECT 'é' || nothing FROM sale$$);
SELECT FROM pipeline.execute($$SET pipelines.dialect = 'spark';
CREATE MATERIALIZED VIEW m AS SELECT * FROM sale PIVOT (sum(n) FOR id IN (1))$$);

-- Outside the dialect, its spellings are named.
SELECT FROM pipeline.execute($$CREATE MATERIALIZED VIEW m AS SELECT nvl(n, 0) FROM sale$$);
SELECT FROM pipeline.execute($$CREATE MATERIALIZED VIEW clock AS SELECT to_char(at, 'HH:mm'), date_add(at, id::bigint) FROM sale$$);
\set VERBOSITY terse

-- A pipeline, in an order that has to be sorted, is unchanged when it is deployed again.
CREATE TABLE source AS SELECT $$SET pipelines.dialect = 'spark';
  CREATE TEST few AS SELECT * FROM means WHERE mean / 2 > 9;
  CREATE MATERIALIZED VIEW means AS SELECT (SELECT avg(h) FROM halved) AS mean;
  CREATE VIEW halved AS SELECT half(n) AS h FROM kept WHERE `user` <> "nobody";
  CREATE FUNCTION half(x INT) RETURNS DOUBLE COMMENT "Half of it" RETURN x / 2;
  CREATE STREAMING TABLE kept (
    user STRING, n INT, at TIMESTAMP, f FLOAT DEFAULT 1 / 4, third DECIMAL GENERATED ALWAYS AS (n div 3),
    CONSTRAINT big EXPECT (n / 2 >= 1 AND user RLIKE "^\\w$") ON VIOLATION DROP ROW)
  AS SELECT shop AS user, n, at FROM STREAM(sale);
  CREATE STREAMING TABLE latest;
  CREATE FLOW apply AS AUTO CDC INTO latest FROM STREAM(sale) KEYS (id)
    APPLY AS DELETE WHEN shop == "B" SEQUENCE BY n / 2 COLUMNS id, n;
  CREATE STREAMING TABLE recent FLOW REPLACE WHERE n / 4 > 0.3 BY NAME SELECT id, n FROM sale;
  CREATE STREAMING TABLE counted AS SELECT window.start, count(*) AS sales
    FROM STREAM(sale) WATERMARK at DELAY OF INTERVAL 1 MINUTE GROUP BY window(at, "10 minutes")$$ AS text;
SELECT count(*) FROM source, pipeline.deploy('spark_statements', text);
SET client_min_messages = warning;
CALL pipeline.run('spark_statements');
SELECT DISTINCT action FROM source, pipeline.deploy('spark_statements', text);
SELECT * FROM kept ORDER BY n;
SELECT string_agg(format_type(atttypid, atttypmod), ', ' ORDER BY attnum) FROM pg_attribute WHERE attrelid = 'kept'::regclass AND attnum > 0;
TABLE means;
SELECT id FROM latest ORDER BY id;
SELECT id FROM recent ORDER BY id;
TABLE counted;
SELECT FROM pipeline.refresh('recent', replace_where => $$SET pipelines.dialect = 'spark'; n / 4 == 0.25$$);
SELECT id FROM recent ORDER BY id;

-- Each of two streams has its watermark, and the engine finds the bounds of their join.
SELECT pipeline.explain($$SET pipelines.dialect = 'spark';
  SELECT a.id FROM STREAM(sale) WATERMARK at DELAY OF INTERVAL 1 HOUR a JOIN STREAM(sale) WATERMARK at DELAY OF INTERVAL 1 HOUR b
    ON a.n = b.n AND b.at BETWEEN a.at AND a.at + INTERVAL 30 MINUTES$$);

-- A text is translated again when a column changes its type.  Spark's cast cuts a fraction off.
CREATE TABLE sizes AS SELECT 7 AS n;
SELECT FROM pipeline.execute($$SET pipelines.dialect = 'spark';
  CREATE MATERIALIZED VIEW whole (CONSTRAINT odd EXPECT (int(size) % 2 == 1) ON VIOLATION DROP ROW)
  AS SELECT int(n) AS n, n AS size FROM sizes;
  CREATE STREAMING TABLE cuts AS SELECT int(n) AS n FROM STREAM(sizes)$$);
ALTER TABLE sizes ALTER n TYPE numeric;
INSERT INTO sizes VALUES (3.9), (4.9);
SELECT FROM pipeline.execute('REFRESH MATERIALIZED VIEW whole; REFRESH STREAMING TABLE cuts');
SELECT * FROM whole ORDER BY n;
SELECT * FROM cuts ORDER BY n;
DELETE FROM sizes WHERE n < 7;

-- The text of this one names a column that has been renamed.
CREATE TABLE weights AS SELECT 7 AS n;
SELECT FROM pipeline.execute($$SET pipelines.dialect = 'spark'; CREATE MATERIALIZED VIEW heavy AS SELECT int(n) AS n FROM weights$$);
ALTER TABLE weights RENAME n TO kilos;
ALTER TABLE weights ALTER kilos TYPE numeric;
SELECT FROM pipeline.execute($$SET pipelines.dialect = 'spark';
  CREATE MATERIALIZED VIEW base AS SELECT n FROM sizes; CREATE MATERIALIZED VIEW cut AS SELECT int(n) AS n FROM base$$);
SELECT FROM pipeline.execute($$SET pipelines.dialect = 'spark';
  CREATE OR REPLACE MATERIALIZED VIEW base AS SELECT n + 0.9 AS n FROM sizes;
  CREATE OR REPLACE MATERIALIZED VIEW cut AS SELECT int(n) AS n FROM base$$);
TABLE cut;

SELECT FROM pipeline.drop_pipeline('spark_statements');
DROP SCHEMA spark_statements CASCADE;
