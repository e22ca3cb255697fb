-- Views whose result rests on an order of rows, or of evaluation.
CREATE SCHEMA delta_order;
SET search_path = delta_order;
\set VERBOSITY terse
\set ECHO none
\i test/psql/views.sql
\set ECHO all
CREATE TABLE t (id int PRIMARY KEY, k int, a int);
CREATE TABLE u (id int PRIMARY KEY, k int, b int);
INSERT INTO t VALUES (1, 1, 5), (2, 1, 3), (3, 2, 2), (4, NULL, 9), (5, 3, 1);
INSERT INTO u VALUES (1, 1, 7), (2, 2, 2), (3, 2, 9), (4, 9, 1);
CREATE VIEW sorted AS SELECT * FROM t ORDER BY a DESC;

-- These are incremental.
CALL define('array_sorted', 'SELECT ARRAY(SELECT b FROM u ORDER BY b DESC) AS x');
CALL define('array_hidden', 'SELECT id, ARRAY(SELECT b FROM u ORDER BY k DESC, id LIMIT 3) AS x FROM t');
CALL define('array_union', 'SELECT ARRAY(SELECT b FROM u UNION SELECT a FROM t ORDER BY 1 DESC) AS x');
CALL define('correlated', 'SELECT id, (SELECT array_agg(b) FROM (SELECT b FROM u WHERE u.k = t.k ORDER BY b DESC) s) FROM t');
CALL define('exists_one', 'SELECT id FROM u WHERE EXISTS (SELECT FROM sorted WHERE a = b LIMIT 1)');
CALL define('labelled', 'SELECT 1 AS label, k, count(*) FROM t GROUP BY 1, ROLLUP (k) HAVING count(*) > 1');
CALL define('order_unused', 'SELECT id, sum(a) OVER (PARTITION BY k) FROM sorted');
CALL define('only_keys', 'SELECT DISTINCT ON (a % 2) a % 2 * 10 AS x FROM sorted');
CALL define('nested_window', 'SELECT id, row_number() OVER (PARTITION BY k ORDER BY id) IN (SELECT rank() OVER (ORDER BY b) FROM u WHERE u.k = t.a) AS x FROM t');
CALL define('frame', 'SELECT k, sum(count(*)) OVER (PARTITION BY k ORDER BY a ROWS (SELECT 1) PRECEDING) FROM t GROUP BY k, a');
:refresh_all;
UPDATE u SET k = 5 WHERE id = 1;
:refresh_all;
INSERT INTO u VALUES (5, 2, 8);
INSERT INTO t VALUES (6, 1, 2);
:refresh_all;

-- These say why they are not.
SELECT (SELECT line FROM pipeline.explain(query) line LIMIT 1) FROM unnest(ARRAY[
  'SELECT * FROM sorted LIMIT 2',
  'SELECT DISTINCT ON (k) k, a FROM sorted',
  'SELECT array_agg(a) FROM (SELECT a FROM sorted WHERE a > 0) s',
  'SELECT (SELECT id FROM sorted WHERE a < b LIMIT 1) FROM u',
  'SELECT array_agg(b) FROM t, LATERAL (SELECT b FROM u WHERE u.k = t.k ORDER BY b) s GROUP BY t.id',
  'SELECT ARRAY(SELECT a FROM sorted)',
  'SELECT row_number() OVER (PARTITION BY k) FROM sorted',
  'SELECT DISTINCT ON (k) k, generate_series(1, 3) FROM t ORDER BY k, a',
  'SELECT 1 AS one, k FROM t GROUP BY ROLLUP (one, k) HAVING count(*) > 1',
  'SELECT k AS x, k AS y FROM t GROUP BY GROUPING SETS ((x), (y))'
]) query;

SET client_min_messages = warning;
DROP SCHEMA delta_order CASCADE;
