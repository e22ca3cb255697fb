-- The full history of an ordinary table.  Run it with psql, in a database that has the extension.

CREATE TABLE customers (id int PRIMARY KEY, name text, plan text);
INSERT INTO customers VALUES (1, 'Ann', 'free'), (2, 'Bob', 'free');

-- The sequence orders the versions, and the timestamp beside it dates them.  A history cannot follow
-- TRUNCATE, so the filter leaves that out: empty the table with DELETE.
SELECT FROM pipeline.execute($$
  CREATE TEMPORARY VIEW changes AS
    SELECT * FROM STREAM(customers) WITH (READCHANGEFEED) WHERE _change_type NOT IN ('update_preimage', 'truncate');

  CREATE STREAMING TABLE customers_history FLOW AUTO CDC FROM changes KEYS (id)
    APPLY AS DELETE WHEN _change_type = 'delete'
    SEQUENCE BY STRUCT(_change_sequence, _change_timestamp)
    COLUMNS * EXCEPT (_change_type, _change_sequence, _change_timestamp)
    STORED AS SCD TYPE 2
$$);

UPDATE customers SET plan = 'pro' WHERE id = 1;
UPDATE customers SET plan = 'team' WHERE id = 1;
DELETE FROM customers WHERE id = 2;

-- One refresh records every version, however many there have been since the last.
SELECT FROM pipeline.refresh('customers_history');

SELECT id, name, plan, (__start_at)._change_timestamp AS valid_from, (__end_at)._change_timestamp AS valid_to
FROM customers_history ORDER BY id, __start_at;
