-- What PostgreSQL's types do not tell of Spark's goes from one definition to the next.
\pset format unaligned
\pset tuples_only on
\set VERBOSITY terse
SET client_min_messages = warning;
CREATE SCHEMA spark_shapes;
SET search_path = spark_shapes;
CREATE TABLE sale (id int, shop text, n int, price numeric(5, 2), doc jsonb);
INSERT INTO sale VALUES (1, 'a', 100, 1.25, '{"who": "ann", "n": 2}');

CREATE FUNCTION define(statements text) RETURNS bigint LANGUAGE sql
  RETURN (SELECT count(*) FROM pipeline.execute('SET pipelines.dialect = ''spark''; ' || statements));
CREATE FUNCTION show(dataset regclass) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
  PERFORM pipeline.refresh(dataset::text);
  RETURN QUERY SELECT string_agg(attname || ' ' || format_type(atttypid, atttypmod), ', ' ORDER BY attnum)
    FROM pg_attribute WHERE attrelid = dataset AND attnum > 0 AND NOT attisdropped;
  RETURN QUERY EXECUTE format('SELECT t::text FROM %s t ORDER BY 1', dataset);
END $$;

-- Fields keep their types through datasets, temporary views and AUTO CDC.  Other jsonb is a variant.
SELECT define($$
  CREATE STREAMING TABLE packed (CONSTRAINT odd EXPECT (s.price <> 1.23) ON VIOLATION DROP ROW) AS SELECT id, struct(shop, n, price) AS s, array(struct(shop)) AS a, tinyint(n) AS tiny, doc FROM STREAM(sale);
  CREATE TEMPORARY VIEW fresh AS SELECT * FROM STREAM(packed);
  CREATE STREAMING TABLE current FLOW AUTO CDC FROM STREAM(fresh) KEYS (id) SEQUENCE BY id;
  CREATE MATERIALIZED VIEW unpacked AS SELECT s.*, s.price / 7 AS share, a[0].shop AS first, try_add(tiny, tiny) AS twice, doc:who FROM current;
  CREATE MATERIALIZED VIEW listed AS SELECT collect_list(s) AS sales FROM packed;
  CREATE MATERIALIZED VIEW exploded AS SELECT e.shop, to_json(e) AS text FROM listed LATERAL VIEW explode(sales) AS e$$);
SELECT show('unpacked');
SELECT show('exploded');

-- A field's new type reaches the queries that read it, whether a source or a definition brings it.
ALTER TABLE sale ALTER price TYPE numeric(8, 4);
INSERT INTO sale VALUES (2, 'b', 1, 1.2345);
SELECT FROM pipeline.execute('REFRESH STREAMING TABLE packed; REFRESH STREAMING TABLE current');
SELECT show('unpacked');
SELECT define($$CREATE MATERIALIZED VIEW one AS SELECT struct(n) AS s FROM sale; CREATE MATERIALIZED VIEW two AS SELECT s.n FROM one$$);
SELECT define($$CREATE OR REPLACE MATERIALIZED VIEW one AS SELECT struct(n / 8 AS n) AS s FROM sale$$);
SELECT show('two');

-- Rows are not read as a type that they cannot have: a view's are replaced first, and a stream's need a rebuild.
SELECT define($$CREATE MATERIALIZED VIEW inner_view AS SELECT struct(shop AS f) AS s FROM sale;
  CREATE MATERIALIZED VIEW outer_view AS SELECT s.f FROM inner_view;
  CREATE STREAMING TABLE inner_stream AS SELECT struct(price AS f) AS s FROM STREAM(sale)$$);
SELECT FROM pipeline.execute($$SET pipelines.dialect = 'spark';
  CREATE OR REPLACE MATERIALIZED VIEW inner_view AS SELECT struct(id AS f) AS s FROM sale$$, refresh => false);
SELECT show('outer_view');
SELECT define($$CREATE OR REFRESH STREAMING TABLE inner_stream AS SELECT struct(id AS f) AS s FROM STREAM(sale)$$);
SELECT FROM pipeline.execute($$SET pipelines.dialect = 'spark';
  CREATE OR REFRESH STREAMING TABLE inner_stream AS SELECT struct(id AS f) AS s FROM STREAM(sale)$$, allow_full_refresh => true);
SELECT show('inner_stream');

-- A plain view passes the change on, unless it was itself translated for the old type.
CREATE TABLE fee AS SELECT 1.5::numeric(2, 1) AS fee;
SELECT count(*) FROM pipeline.deploy('spark_shapes', $$SET pipelines.dialect = 'spark';
  CREATE MATERIALIZED VIEW fees AS SELECT struct(fee) AS s FROM fee;
  CREATE VIEW passed AS SELECT * FROM fees;
  CREATE MATERIALIZED VIEW taken AS SELECT s.fee FROM passed$$);
ALTER TABLE fee ALTER fee TYPE numeric(3, 2);
UPDATE fee SET fee = 1.25;
CALL pipeline.run('spark_shapes');
SELECT show('taken');
SELECT count(*) FROM pipeline.deploy('spark_parts', $$SET pipelines.dialect = 'spark'; CREATE VIEW part AS SELECT s.fee FROM passed$$);
ALTER TABLE fee ALTER fee TYPE numeric(4, 3);
SELECT FROM pipeline.drop_pipeline('spark_parts');
SELECT FROM pipeline.drop_pipeline('spark_shapes');

-- A column keeps its shape under another name.  A text that has the old name cannot follow.
ALTER TABLE one RENAME s TO r;
SELECT define($$CREATE MATERIALIZED VIEW three AS SELECT r.* FROM one$$);
SELECT show('three');
SELECT define($$CREATE OR REPLACE MATERIALIZED VIEW one AS SELECT struct(shop AS n) AS r FROM sale$$);

-- A declared type counts, and where flows differ only what they agree on does.
SELECT define($$
  CREATE STREAMING TABLE declared (doc STRUCT<who: STRING, n: INT> COMMENT "What was said", tiny TINYINT);
  CREATE FLOW sales AS INSERT INTO declared BY NAME SELECT doc, n AS tiny FROM STREAM(sale) WHERE id = 1;
  CREATE MATERIALIZED VIEW said AS SELECT doc.*, try_add(tiny, tiny) AS twice FROM declared;
  CREATE STREAMING TABLE mixed AS SELECT struct(shop, n) AS s FROM STREAM(sale) WHERE id = 1;
  CREATE FLOW prices AS INSERT INTO mixed BY NAME SELECT struct(shop, price AS n) AS s FROM STREAM(sale) WHERE id = 2;
  CREATE MATERIALIZED VIEW agreed AS SELECT s.* FROM mixed$$);
SELECT show('said');
SELECT show('agreed');

-- A file's nested strings are found in its first rows, or are declared.
SELECT current_setting('data_directory') || '/spark_shapes.json' AS file \gset
COPY (VALUES ('{"id": 1, "who": {"Name": "ann", "tags": [], "zip": 7}, "items": [{"sku": "x", "n": 1}], "words": ["p", "q"]}'),
  ('{"id": 2, "who": {"Name": "bo", "age": 7, "tags": ["t"], "zip": "N1"}, "items": [], "words": null}')) TO :'file';
SELECT define(format($$
  CREATE MATERIALIZED VIEW landed AS SELECT * FROM read_files(%1$L);
  CREATE MATERIALIZED VIEW people AS SELECT who.*, who.unseen::variant, get(items, 0).sku, items.n, array_join(words, "+") AS words FROM landed;
  CREATE MATERIALIZED VIEW words AS SELECT explode(words) AS word FROM landed;
  CREATE MATERIALIZED VIEW ages AS SELECT who.age * n AS n FROM read_files(%1$L, schema => 'id INT, who STRUCT<age: INT>') JOIN sale USING (id);
  CREATE MATERIALIZED VIEW joined AS SELECT who.name, int(n) AS n FROM read_files(%1$L) JOIN sale USING (id)$$, :'file'));
SELECT show('people');
SELECT show('words');

-- The elements of its arrays of numbers need no cast, but may have one.
SELECT current_setting('data_directory') || '/spark_numbers.json' AS numbers \gset
COPY (VALUES ('{"ns": [1, 2], "grid": [[3]], "items": [{"n": 4}]}')) TO :'numbers';
SELECT define(format($$
  CREATE MATERIALIZED VIEW series AS SELECT * FROM read_files(%L);
  CREATE MATERIALIZED VIEW points AS SELECT explode(ns) AS n, ns[0] AS head, grid[0][0] AS cell, items.n[0] AS item,
    filter(ns, x -> x > 1) AS high, ns::array<int> AS ints FROM series$$, :'numbers'));
SELECT show('points');
SELECT show('ages');
SELECT define(format($$CREATE MATERIALIZED VIEW rescued (id INT, _rescued_data STRING) AS SELECT id, _rescued_data FROM read_files(%L)$$, :'file'));
SELECT show('rescued');

-- Queries follow a new type through readers, temporary views and predicates.  Spark's cast cuts a fraction off.
SELECT define($$
  CREATE TEMPORARY VIEW whole AS SELECT id, int(n) AS n FROM sale;
  CREATE TEMPORARY VIEW whole_again AS SELECT * FROM whole;
  CREATE MATERIALIZED VIEW viewed AS SELECT n FROM whole_again;
  CREATE STREAMING TABLE ranged FLOW REPLACE WHERE int(n) < 2 BY NAME SELECT id, n FROM sale;
  SET pipelines.dialect = 'postgres';
  CREATE MATERIALIZED VIEW viewed_natively AS SELECT n FROM whole$$);
DROP TABLE two, three, one, mixed, agreed, declared, said, packed, current, unpacked, listed, exploded;
COPY (SELECT 'no longer JSON') TO :'file';
ALTER TABLE sale ALTER n TYPE numeric;
COPY (SELECT '{"id": 2, "who": {"Name": "bo"}}') TO :'file';
UPDATE sale SET n = 1.9 WHERE id = 2;
SELECT show('joined');
SELECT show('viewed');
SELECT show('viewed_natively');
SELECT show('ranged');

DROP SCHEMA spark_shapes CASCADE;
