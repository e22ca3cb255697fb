-- Stream state in Spark's dialect, as an ordinary role.  Each table has a twin in PostgreSQL's words
-- that is never stated again, and the two have to hold the same rows after every step.
\pset format unaligned
\pset tuples_only on
\set VERBOSITY terse
SET TimeZone = 'Europe/Oslo';
SET DateStyle = ISO;
SET client_min_messages = warning;
CREATE ROLE regress_spark_streams;
CREATE SCHEMA spark_streams AUTHORIZATION regress_spark_streams;
SET ROLE regress_spark_streams;
SET search_path = spark_streams;
CREATE TABLE sale (id int, shop text, at timestamptz, n int, price numeric(6, 2), op text);
CREATE TABLE click (shop text, at timestamptz);

CREATE TABLE wording (name text, postgres text, spark text);
INSERT INTO wording VALUES
  ('totals', $$AS SELECT shop, count(*) AS sales, sum(n)::bigint AS n, max(at) AS last FROM STREAM(sale) GROUP BY 1$$,
    $$AS SELECT shop, count(*) AS sales, sum(n) AS n, max(at) AS last FROM STREAM(sale) GROUP BY ALL$$),
  ('means', $$AS SELECT shop, sum(n)::float8 / count(n) AS n, avg(price)::numeric(10, 6) AS price, count(DISTINCT op) AS ops FROM STREAM(sale) GROUP BY 1$$,
    $$AS SELECT shop, avg(n) AS n, avg(price) AS price, count(DISTINCT op) AS ops FROM STREAM(sale) GROUP BY shop$$),
  ('names', $$AS SELECT op, min(shop COLLATE "C") AS shop FROM STREAM(sale) GROUP BY 1$$,
    $$AS SELECT op, min(shop) AS shop FROM STREAM(sale) GROUP BY 1$$),
  ('windows', $$AS SELECT window(at, '1 day') AS w, sum(n)::bigint AS n FROM STREAM(sale) WATERMARK at DELAY OF INTERVAL 1 HOUR GROUP BY 1$$,
    $$AS SELECT window AS w, sum(n) AS n FROM STREAM(sale) WATERMARK at DELAY OF INTERVAL 1 HOUR GROUP BY window(at, "1 day")$$),
  ('sessions', $$AS SELECT session_window(at, '7 hours') AS w, shop, count(*) AS n FROM STREAM(click) WATERMARK at DELAY OF INTERVAL 1 HOUR GROUP BY 1, 2$$,
    $$AS SELECT session_window AS w, shop, count(*) AS n FROM STREAM(click) WATERMARK at DELAY OF INTERVAL 1 HOUR GROUP BY session_window(at, "7 hours"), shop$$),
  ('seen', $$AS SELECT DISTINCT shop, n FROM STREAM(sale) WHERE op <> 'del'$$, $$AS SELECT DISTINCT shop, n FROM STREAM(sale) WHERE op != "del"$$),
  ('near', $$AS SELECT s.id, s.n, c.at FROM STREAM(sale) WATERMARK at DELAY OF INTERVAL 1 HOUR s LEFT JOIN STREAM(click) WATERMARK at DELAY OF INTERVAL 1 HOUR c
      ON c.shop = s.shop AND c.at BETWEEN s.at AND s.at + INTERVAL 5 HOURS$$, NULL),
  ('within_day', $$AS SELECT s.id, c.at FROM STREAM(sale) WATERMARK at DELAY OF INTERVAL 1 HOUR s LEFT JOIN STREAM(click) WATERMARK at DELAY OF INTERVAL 1 HOUR c
      ON c.shop = s.shop AND c.at <= s.at AND c.at >= s.at - INTERVAL 1 DAY$$, NULL),
  ('current', $$FLOW AUTO CDC FROM STREAM(sale) KEYS (shop) APPLY AS DELETE WHEN op = 'del' SEQUENCE BY id COLUMNS * EXCEPT (op)$$,
    $$FLOW AUTO CDC FROM STREAM(sale) KEYS (`Shop`) APPLY AS DELETE WHEN op == "del" SEQUENCE BY id COLUMNS * EXCEPT (op)$$),
  ('history', $$FLOW AUTO CDC FROM STREAM(sale) KEYS (shop) SEQUENCE BY STRUCT(at, id) STORED AS SCD TYPE 2 TRACK HISTORY ON n$$, NULL),
  ('by_name', $$FLOW AUTO CDC FROM STREAM(sale) KEYS (id) SEQUENCE BY shop COLLATE "C" STORED AS SCD TYPE 2$$,
    $$FLOW AUTO CDC FROM STREAM(sale) KEYS (id) SEQUENCE BY shop STORED AS SCD TYPE 2$$),
  ('newest', $$FLOW REPLACE USING (shop) SEQUENCE BY id BY NAME SELECT shop, id, n FROM STREAM(sale)$$, NULL);

-- Returns the tables that cannot be stated so without a rebuild.  Those are then rebuilt.
CREATE FUNCTION restate(dialect text) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
  one record;
BEGIN
  FOR one IN SELECT name, format('SET pipelines.dialect = %L; CREATE OR REFRESH STREAMING TABLE %I %s', dialect, name,
      CASE dialect WHEN 'spark' THEN coalesce(spark, postgres) ELSE postgres END) AS text FROM wording
  LOOP
    BEGIN
      PERFORM pipeline.execute(one.text, refresh => false);
    EXCEPTION WHEN object_not_in_prerequisite_state THEN
      RETURN NEXT SQLERRM;
      PERFORM pipeline.execute(one.text, allow_full_refresh => true);
    END;
  END LOOP;
END $$;

CREATE SEQUENCE turn;
CREATE FUNCTION write() RETURNS void LANGUAGE sql AS $$
  WITH events AS (
    SELECT i::int, (ARRAY['a', 'B', 'c'])[i % 3 + 1] AS shop, timestamptz '2024-10-22 00:10Z' + i * interval '3 hours' AS at
    FROM nextval('turn') turn, generate_series(10 * turn, 10 * turn + 9) i),
  sales AS (INSERT INTO sale SELECT i, shop, at, nullif(i % 5, 0), i / 7.0, CASE i % 4 WHEN 0 THEN 'del' ELSE 'put' END FROM events)
  INSERT INTO click SELECT shop, at + interval '1 hour' FROM events WHERE i % 7 < 3$$;

-- Refreshes all the tables, and returns those that are empty or differ from their twins.
CREATE FUNCTION differing() RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
  one text;
  is_same bool;
BEGIN
  FOR one IN SELECT name FROM wording LOOP
    PERFORM pipeline.refresh(one), pipeline.refresh(one || '_twin');
    EXECUTE format('SELECT (SELECT array_agg(t::text ORDER BY t::text) FROM %I t) = (SELECT array_agg(t::text ORDER BY t::text) FROM %I t)',
      one, one || '_twin') INTO is_same;
    IF is_same IS NOT TRUE THEN
      RETURN NEXT one;
    END IF;
  END LOOP;
END $$;

SELECT write(), write();
SELECT count(*) FROM wording, pipeline.execute(format('CREATE STREAMING TABLE %I %s', name || '_twin', postgres));
SELECT restate('postgres');
SELECT differing();

-- Each step has rows pending.  The state stays where both wordings compute the same.
SELECT write();
SELECT restate('spark');
SELECT differing();
SELECT write();
SELECT restate('spark');
SELECT differing();
SELECT write();
ALTER TABLE sale ALTER n TYPE bigint;
SELECT differing();
SELECT write();
SELECT restate('spark');
SELECT differing();
SELECT write();
SELECT restate('postgres');
SELECT differing();
SELECT restate('spark');

-- A new output needs no new state, but another key does.
SELECT write();
SELECT FROM pipeline.execute($$SET pipelines.dialect = 'spark'; CREATE OR REFRESH STREAMING TABLE totals AS
  SELECT shop, count(*) AS sales, sum(n) AS n, max(at) AS last, sum(n) / count(*) AS mean FROM STREAM(sale) GROUP BY ALL$$);
SELECT shop, sales, n, mean FROM totals ORDER BY shop COLLATE "C";
SELECT FROM pipeline.execute($$SET pipelines.dialect = 'spark'; CREATE OR REFRESH STREAMING TABLE seen AS
  SELECT DISTINCT upper(shop) AS shop, n FROM STREAM(sale)$$);

-- A row without a time is in no window, and over a stream it is late unless the query filters it out.
CREATE TABLE ping AS SELECT timestamptz '2024-10-22 00:10Z' + i * interval '1 day' AS at FROM unnest('{0, NULL, NULL, 5}'::int[]) i;
CREATE FUNCTION pings(kind text, query text, OUT counted numeric, OUT late text) LANGUAGE plpgsql SET client_min_messages = error AS $$
BEGIN
  PERFORM pipeline.execute(format('SET pipelines.dialect = ''spark''; CREATE %s pings AS SELECT window, count(*) AS n %s', kind, query));
  SELECT sum(n) INTO counted FROM pings;
  SELECT max(details #>> '{flow_progress, metrics, num_late_rows}') INTO late FROM pipeline.event_log('pings');
  DROP TABLE pings;
END $$;
SELECT pings('STREAMING TABLE', 'FROM STREAM(ping) ' || rest) FROM unnest(ARRAY[
  'WATERMARK at DELAY OF INTERVAL 1 HOUR GROUP BY window(at, "1 day")',
  'WATERMARK at DELAY OF INTERVAL 1 HOUR GROUP BY window(at, "2 days", "1 day")',
  'WATERMARK at DELAY OF INTERVAL 1 HOUR WHERE at IS NOT NULL GROUP BY window(at, "1 day")',
  'WATERMARK at DELAY OF INTERVAL 1 HOUR a JOIN STREAM(ping) WATERMARK at DELAY OF INTERVAL 1 HOUR b ON a.at = b.at GROUP BY window(a.at, "1 day")',
  'GROUP BY window(at, "1 day")', 'GROUP BY window(string(at), "1 day")']) rest;
SELECT pings('MATERIALIZED VIEW', 'FROM ping GROUP BY window(at, "1 day")');

RESET ROLE;
DROP SCHEMA spark_streams CASCADE;
DROP ROLE regress_spark_streams;
