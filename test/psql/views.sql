-- define() makes an incremental view, and :refresh_all compares each with its query.
CREATE TABLE views (name text COLLATE "C", query text);
CREATE PROCEDURE define(name text, query text) LANGUAGE plpgsql AS $$
BEGIN
  PERFORM pipeline.execute(format('CREATE MATERIALIZED VIEW %I REFRESH POLICY INCREMENTAL STRICT AS %s', name, query));
  INSERT INTO views VALUES (name, query);
END $$;

-- Refreshes a view, and counts the rows in which it differs from its query.
CREATE FUNCTION outcome(v views, OUT technique text, OUT rows bigint, OUT wrong bigint) LANGUAGE plpgsql AS $$
BEGIN
  SELECT r.technique INTO technique FROM pipeline.refresh(v.name::regclass) r;
  EXECUTE format('SELECT (SELECT count(*) FROM %1$I), count(*)
                  FROM ((TABLE %1$I EXCEPT ALL (%2$s)) UNION ALL ((%2$s) EXCEPT ALL TABLE %1$I)) d', v.name, v.query)
  INTO rows, wrong;
EXCEPTION WHEN data_exception OR cardinality_violation THEN
  technique := coalesce(technique || ', but the query: ', '') || SQLSTATE;
END $$;
\set refresh_all 'SELECT name, o.* FROM views v, outcome(v) o ORDER BY name'
