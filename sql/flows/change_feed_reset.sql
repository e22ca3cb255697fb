-- The rows that a change feed gives again outrank what it gave before, and later changes outrank them.
SET client_min_messages = warning;
CREATE SCHEMA change_feed_reset;
SET search_path = change_feed_reset;

CREATE TABLE item (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF item FOR VALUES FROM (0) TO (10);
CREATE TABLE high PARTITION OF item FOR VALUES FROM (10) TO (20);
INSERT INTO item VALUES (1, 'a'), (2, 'a'), (3, 'a'), (11, 'a');
CREATE FUNCTION copying(target text, options text = '', type int = 1) RETURNS text LANGUAGE sql RETURN format($$
    CREATE OR REFRESH STREAMING TABLE %1$s;
    CREATE FLOW %1$s AS AUTO CDC INTO %1$s FROM STREAM(item) WITH (READCHANGEFEED %2$s) KEYS (id)
        APPLY AS DELETE WHEN _change_type IN ('delete', 'update_preimage') SEQUENCE BY _change_sequence
        COLUMNS id, v STORED AS SCD TYPE %3$s;
$$, target, options, type);
SELECT count(*) FROM pipeline.execute(copying('whole') || copying('batched', ', maxRowsPerTrigger = 2') || copying('history', '', 2));

CREATE PROCEDURE reset_all() LANGUAGE sql AS $$
    SELECT pipeline.reset_checkpoint(name::regclass, name) FROM unnest('{whole,batched,history}'::text[]) name
$$;
-- Catches up, and shows the current rows.
CREATE FUNCTION copies(OUT whole text, OUT batched text, OUT history text) LANGUAGE sql AS $$
    SELECT count(*) FROM generate_series(1, 6) n, unnest('{whole,batched,history}'::regclass[]) name, pipeline.refresh(name, n < 0);
    SELECT (SELECT string_agg(id || v, ' ' ORDER BY id) FROM whole), (SELECT string_agg(id || v, ' ' ORDER BY id) FROM batched),
           (SELECT string_agg(id || v, ' ' ORDER BY id) FROM history WHERE __end_at IS NULL)
$$;
UPDATE item SET v = 'b';
DELETE FROM item WHERE id = 2;
SELECT * FROM copies();

-- The reset passes over these changes.  Another comes while the batches are being loaded.
UPDATE item SET v = 'c' WHERE id <> 3;
INSERT INTO item VALUES (2, 'c');
CALL reset_all();
SELECT count(*) FROM pipeline.refresh('batched');
UPDATE item SET v = 'd' WHERE id = 1;
SELECT * FROM copies();

-- A gap, and then a second reset.
ALTER TABLE low DISABLE TRIGGER USER;
UPDATE item SET v = 'e' WHERE id = 2;
ALTER TABLE low ENABLE TRIGGER USER;
CALL reset_all();
SELECT * FROM copies();

-- A partition leaves, and comes back with another value.
ALTER TABLE item DETACH PARTITION high;
CALL reset_all();
SELECT * FROM copies();
UPDATE high SET v = 'f';
ALTER TABLE item ATTACH PARTITION high FOR VALUES FROM (10) TO (20);
SELECT * FROM copies();

-- A flow that is made again goes on from the numbers of the one before it.
SELECT count(*) FROM pipeline.execute('DROP FLOW whole ON whole');
UPDATE item SET v = 'g' WHERE id = 1;
SELECT count(*) FROM pipeline.execute(copying('whole'));
SELECT * FROM copies();

-- So does a new source, with the old one's pending changes.
UPDATE item SET v = 'h' WHERE id = 1;
CREATE TABLE successor (LIKE item INCLUDING ALL);
INSERT INTO successor SELECT id, CASE id WHEN 11 THEN 'j' ELSE v END FROM item;
SELECT FROM pipeline.replace_source('item', 'successor');
UPDATE successor SET v = 'i' WHERE id = 2;
SELECT * FROM copies();
CALL reset_all();
SELECT * FROM copies();

-- A row that never changed has one version for each value, however often it was read.
SELECT v FROM history WHERE id = 3 ORDER BY __start_at;

-- The flows of one table stay in order with each other, when only one is reset.
CREATE TABLE live (id int PRIMARY KEY, v text);
CREATE TABLE archive (LIKE live);
INSERT INTO live VALUES (1, 'live');
SELECT count(*) FROM pipeline.execute('CREATE STREAMING TABLE merged;' || (SELECT string_agg(format($$
    CREATE FLOW %1$s AS AUTO CDC INTO merged FROM STREAM(%1$s) WITH (READCHANGEFEED) KEYS (id)
        APPLY AS DELETE WHEN _change_type = 'delete' SEQUENCE BY _change_sequence COLUMNS id, v
$$, name), ';') FROM unnest('{live,archive}'::text[]) name));
SELECT FROM pipeline.reset_checkpoint('merged', 'live');
SELECT count(*) FROM pipeline.refresh('merged');
DELETE FROM live;
INSERT INTO archive VALUES (1, 'archived');
SELECT count(*) FROM pipeline.refresh('merged');
TABLE merged;

-- The rows of a retired table keep their numbers, so it has to go on from those.
\set source 'CREATE STREAMING TABLE kept FLOW AUTO CDC FROM STREAM(archive) WITH (READCHANGEFEED) KEYS (id) SEQUENCE BY _change_sequence'
SELECT count(*) FROM pipeline.deploy('kept_rows', :'source', run => true);
SELECT FROM pipeline.reset_checkpoint('kept', 'kept');
SELECT count(*) FROM pipeline.refresh('kept');
UPDATE archive SET v = 'changed';
SELECT count(*) FROM pipeline.refresh('kept');
SELECT action FROM pipeline.deploy('kept_rows', 'CREATE MATERIALIZED VIEW other AS SELECT 1 AS one') ORDER BY 1;
UPDATE archive SET v = 'missed';
SELECT count(*) FROM pipeline.deploy('kept_rows', :'source');
SELECT FROM pipeline.reset_checkpoint('kept', 'kept');
SELECT count(*) FROM pipeline.refresh('kept');
SELECT v FROM kept;
SELECT FROM pipeline.drop_pipeline('kept_rows');

DROP SCHEMA change_feed_reset CASCADE;
SELECT count(*) FROM pipeline_internal.note WHERE dataset NOT IN (SELECT relation FROM pipeline_internal.dataset);
