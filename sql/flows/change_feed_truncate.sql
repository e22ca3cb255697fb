-- AUTO CDC stops at the events that a change feed's TRUNCATE gives, and at no others.
SET client_min_messages = warning;
CREATE SCHEMA change_feed_truncate;
SET search_path = change_feed_truncate;
\set VERBOSITY terse

CREATE TABLE item (id int PRIMARY KEY, code int, v text);
CREATE TABLE label AS SELECT 'b' AS v;
INSERT INTO item VALUES (1, 1, 'a'), (2, 2, 'a'), (3, 3, 'a');
CREATE PROCEDURE define(target text, query text, clause text = '') LANGUAGE sql AS $$
    SELECT FROM pipeline.execute(format(
        'CREATE TEMPORARY VIEW events AS %s;
         CREATE STREAMING TABLE %s FLOW AUTO CDC FROM events KEYS (code) %s SEQUENCE BY _change_sequence COLUMNS code, v',
        query, target, clause))
$$;
\set handles 'APPLY AS TRUNCATE WHEN _change_type = ''truncate'''
CALL define('handled', 'SELECT * FROM STREAM(item) WITH (READCHANGEFEED)', :'handles');
CALL define('batched', 'SELECT * FROM STREAM(item) WITH (READCHANGEFEED, maxRowsPerTrigger = 1)', :'handles');
CALL define('filtered', $$SELECT * FROM STREAM(item) WITH (READCHANGEFEED) WHERE _change_type <> 'truncate'$$);
CALL define('joined', 'SELECT * FROM STREAM(item) WITH (READCHANGEFEED) JOIN label USING (v)');
CALL define('computed', 'SELECT coalesce(code, 0) AS code, v, _change_sequence FROM STREAM(item) WITH (READCHANGEFEED)');
CALL define('loading', 'SELECT * FROM STREAM(item) WITH (READCHANGEFEED, maxRowsPerTrigger = 1)');
CALL define('deduplicated', 'SELECT DISTINCT code, v, _change_sequence FROM STREAM(item) WITH (READCHANGEFEED)');
INSERT INTO item VALUES (5, 5, 'a'), (6, 6, 'a'), (7, 7, 'a');
TRUNCATE item;
INSERT INTO item VALUES (4, NULL, 'b');

-- A real event can have a null key.
SELECT count(*) FROM generate_series(1, 9) n, unnest('{handled,batched,filtered,joined}'::regclass[]) name, pipeline.refresh(name, n < 0);
TABLE handled;
TABLE batched;
TABLE filtered ORDER BY code;
TABLE joined;

-- A TRUNCATE's event can have a key, and can be read some refreshes after it was first seen.
SELECT FROM pipeline.refresh('computed');
SELECT FROM pipeline.refresh('deduplicated');
SELECT count(*) FROM generate_series(1, 9) n, pipeline.refresh('loading', n < 0);

DROP SCHEMA change_feed_truncate CASCADE;
