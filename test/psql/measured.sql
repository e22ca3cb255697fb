-- Runs a statement that refreshes one flow, and tells whether it read few rows of this schema's tables.
CREATE FUNCTION rows_read() RETURNS numeric LANGUAGE sql AS $$
  SELECT sum(seq_tup_read + coalesce(idx_tup_fetch, 0)) FROM pg_stat_xact_user_tables WHERE schemaname = current_schema
$$;
CREATE FUNCTION measured(statement text, most int, OUT technique text, OUT rows_inserted bigint, OUT rows_deleted bigint, OUT reads text)
LANGUAGE plpgsql AS $$
DECLARE
  n numeric := rows_read();
BEGIN
  SELECT r.technique, r.rows_inserted, r.rows_deleted INTO technique, rows_inserted, rows_deleted FROM pipeline.execute(statement) r;
  n := rows_read() - n;
  reads := CASE WHEN n <= most THEN 'few' ELSE n::text END;
END $$;
