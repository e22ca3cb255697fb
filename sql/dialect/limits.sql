-- What the dialect refuses because it would not have Spark's value, and input that is hard on it.
\pset format unaligned
\pset tuples_only on
\set VERBOSITY terse
SET TimeZone = 'Europe/Oslo';
SET DateStyle = ISO;
CREATE SCHEMA spark_limits;
SET search_path = spark_limits;
CREATE TABLE t (k varchar(5) COLLATE "POSIX", n int, d numeric(3, 2), doc jsonb, months interval);
INSERT INTO t VALUES ('a', 1, 2.75, '{}', '3 months'), ('B', 2, 1.25, '{}', '2 months');

CREATE FUNCTION outcome(definition text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  rows text;
BEGIN
  PERFORM pipeline.execute('SET pipelines.dialect = ''spark''; CREATE MATERIALIZED VIEW answer ' || definition);
  SELECT string_agg(answer::text, ' ' ORDER BY answer::text) INTO rows FROM answer;
  DROP TABLE answer;
  RETURN rows;
EXCEPTION WHEN OTHERS THEN
  RETURN SQLSTATE || ' ' || SQLERRM;
END $$;

-- A declared column's type is not reached by PostgreSQL's rounding or printing.
SELECT outcome('(d INT) AS SELECT d FROM t');
SELECT outcome('(f STRING) AS SELECT 1e10 AS f');
SELECT outcome('(n BIGINT, d STRING) AS SELECT n, d FROM t');

-- Strings have Spark's order, and structs, whose fields jsonb sorts, have none.
SELECT outcome('AS SELECT array_min(collect_list(k)) AS least, sort_array(collect_list(k), false) AS sorted FROM t');
SELECT outcome('AS SELECT sort_array(collect_list(struct(n, k))) AS sorted FROM t');

-- A struct keeps the types of its fields through a choice or an aggregate.
SELECT outcome('AS SELECT max_by(struct(d), n).d / 7 AS x, collect_list(struct(n))[0].n * 0 AS y FROM t');
SELECT outcome('AS SELECT if(n > 1, struct(d), NULL).d / 7 AS x FROM t');

-- It also keeps them through a view, in either dialect, but a part that PostgreSQL takes has none.
CREATE VIEW made AS SELECT pipeline_spark._shaped('{"k": "x", "in": {"k": 1}}', 'struct<k:string,in:variant>') AS s;
CREATE VIEW twice AS SELECT s, s['in'] AS part FROM made UNION ALL SELECT s, s['in'] FROM made;
SELECT outcome('AS SELECT s.k || part.k AS x, s.k, part.other::string FROM twice');

-- A part of untyped jsonb may be a string, which would be stored with quotes, or a number, which compares otherwise.
CREATE TABLE said AS SELECT jsonb '{"who": "ann", "n": 2, "two": "2", "tags": ["x"]}' AS doc, jsonb '{"n": "x"}' AS _rescued_data, 'ann' AS who;
SELECT value, outcome(format('AS SELECT %s AS x FROM said', value)) FROM unnest(ARRAY[
  'doc.who', 'doc[who]', 'doc.tags[0]', 'explode(doc.tags)', 'coalesce(doc.who, doc.two)', 'first(doc.who)',
  'array_distinct(collect_list(doc.who))', 'filter(doc.tags, x -> x = "x")', 'struct(doc.who).who', 'array(doc.who)[0]',
  'doc.n = doc.two', 'doc.n IN (doc.two)', 'doc.n IN (SELECT doc.two FROM said)', 'doc.n < "10"', 'doc.n IN ("2.0")', 'doc.n < who',
  'doc.who::string', 'doc.who::variant', 'doc:who', 'struct(who):who', '_rescued_data:n', 'struct(doc.who)', 'doc.who || "!"',
  'coalesce(doc.who, "")', 'doc.who = who', 'doc.who < "b"', 'doc.n < 10', 'doc.who <=> NULL']) value;
SELECT outcome('AS SELECT * FROM (SELECT doc.who AS x FROM said UNION ALL SELECT doc FROM said)');
SELECT outcome('AS SELECT upper(x) AS x, count(*) FROM (SELECT doc.who AS x FROM said) GROUP BY x');
SELECT FROM pipeline.deploy('spark_said', $$SET pipelines.dialect = 'spark'; CREATE VIEW sayer AS SELECT doc.who FROM said$$);
SELECT FROM pipeline.execute($$SET pipelines.dialect = 'spark'; CREATE TEMPORARY VIEW sayer AS SELECT doc.who, 1 AS n FROM STREAM(said);
  CREATE STREAMING TABLE sayers FLOW AUTO CDC FROM STREAM(sayer) KEYS (who) SEQUENCE BY n$$);

-- Spark matches structs' fields by position, and jsonb by name.
SELECT outcome('AS SELECT struct(n) = struct(d) AS x FROM t');
SELECT outcome('AS SELECT struct(n) IN (SELECT struct(n AS m) FROM t) AS x FROM t');
SELECT outcome('AS SELECT struct(n) AS s FROM t UNION ALL SELECT struct(n AS m) FROM t');
SELECT outcome('AS SELECT transform(array(n), x -> array(x, x)) AS x FROM t');

-- The names of the parser's own constructs are not functions.
SELECT outcome(format('AS SELECT %s FROM t', call))
FROM unnest(ARRAY['`select item`()', '`.`(doc, k)', '`cast`(n, k)', 'spark_limits.`values item`()']) call;
SELECT outcome('AS SELECT ' || repeat('(', 200) || '1' || repeat(')', 200) || ' AS x');

SELECT outcome('AS SELECT timestamp "2020-01-01" + months / 2 AS x FROM t');
SELECT outcome('AS SELECT timestamp "2020-01-01" + avg(months) AS x FROM t');
SELECT outcome('AS SELECT timestamp(timestamp_ntz "2024-10-27 02:30:00") AS x, make_timestamp(2024, 10, 27, 2, 30, 0) AS y');
SELECT outcome('AS SELECT pipeline_spark._shaped(doc, k).a FROM t');

-- A day or a month that ends in an hour which occurs twice keeps the offset that it started with.
SELECT value, outcome(format('AS SELECT %s AS x', value)) FROM unnest(ARRAY[
  'timestamp "2024-10-26 02:30:00" + INTERVAL 1 DAY', 'timestamp "2024-10-28 02:30:00" - INTERVAL 1 DAY',
  'timestamp "2024-09-27 02:30:00" + INTERVAL 1 MONTH', 'timestamp "2024-01-27 02:30:00" + INTERVAL 9 MONTHS',
  'timestamp "2024-10-26 02:30:00" + INTERVAL 25 HOURS', 'timestamp "2024-03-30 02:30:00" + INTERVAL 1 DAY',
  'timestampadd(HOUR, 24, timestamp "2024-10-26 02:30:00")', 'timestamp "2024-10-26 02:30:00" + make_dt_interval(1)',
  'sequence(timestamp "2024-10-26 02:30:00", timestamp "2024-10-28 02:30:00", INTERVAL 24 HOURS)',
  'sequence(timestamp "2024-10-26 02:30:00", timestamp "2024-10-28 02:30:00", INTERVAL 12 HOURS)[3]']) value;
SET TimeZone = 'America/Havana';
SELECT outcome('AS SELECT timestamp(date "2024-11-03") AS x');
SET TimeZone = 'Europe/Oslo';

-- A function's decimals are rounded as they are declared, and a tinyint has a range of its own.
SELECT count(*) FROM pipeline.deploy('spark_limits', $$SET pipelines.dialect = 'spark';
  CREATE FUNCTION third(x DECIMAL(5, 1)) RETURNS DECIMAL(6, 2) RETURN x / 3;
  CREATE FUNCTION twice(x TINYINT) RETURNS INT RETURN x + x;
  CREATE FUNCTION tiny(x INT) RETURNS TINYINT RETURN x$$);
SELECT outcome('AS SELECT third(1.26) AS a, third(1.26) / 7 AS b, third(1.26D) AS c, twice(50) AS d');
SELECT outcome(format('AS SELECT %s AS x', value)) FROM unnest(ARRAY['third(123456)', 'twice(100)', 'tiny(100) * 2Y']) value;
SELECT outcome('(n TINYINT) AS SELECT n * 100 AS n FROM t') LIKE '23514 %';
SELECT FROM pipeline.drop_pipeline('spark_limits');

-- These take time in proportion to their input.
SET statement_timeout = '20s';
SELECT jsonb_array_length(pipeline_spark._from_json(json_agg(i)::text, 'array<string>')),
  length(pipeline_spark._variant_text(json_object_agg(i, i)::text)) FROM generate_series(1, 50000) i;
RESET statement_timeout;
SELECT pipeline_spark.try_parse_json('{"a": 1, "b": 2, "a": 3}') IS NULL,
  pipeline_spark._from_json('{"a": 1, "a": {"z": 1, "b": [2.50]}}', 'a string');

-- The functions of the support schema that are not Spark's may read tables.
SELECT * FROM pipeline.explain($$SELECT n, pipeline_support.dataset_bytes(n) FROM t$$);

SET client_min_messages = warning;
DROP SCHEMA spark_limits CASCADE;
