-- Bronze, silver and gold over the tables of shop.sql.
-- The schedules need pipeline_ext in shared_preload_libraries.

CREATE SCHEMA bronze;
CREATE SCHEMA silver;
CREATE SCHEMA gold;

SELECT dataset, technique, reason, rows_inserted FROM pipeline.execute($$

    CREATE OR REFRESH STREAMING TABLE bronze.messages
    COMMENT 'Every till message, as it arrived'
    SCHEDULE EVERY 1 SECOND
    AS SELECT id, body, now() AS received_at FROM STREAM(shop.till_messages);

    CREATE OR REFRESH STREAMING TABLE silver.orders (
        CONSTRAINT positive_amount EXPECT (amount > 0) ON VIOLATION QUARANTINE
    )
    COMMENT 'Typed and checked orders'
    SCHEDULE EVERY 1 SECOND
    AS SELECT id,
              (body->>'store')::int AS store,
              (body->>'at')::timestamp AS ordered_at,
              (body->>'amount')::numeric(8, 2) AS amount
       FROM STREAM(bronze.messages);

    CREATE OR REFRESH MATERIALIZED VIEW gold.daily_sales
    COMMENT 'Sales by day and region'
    SCHEDULE EVERY 1 SECOND
    AS SELECT ordered_at::date AS day, region, count(*) AS orders, sum(amount) AS revenue
       FROM silver.orders JOIN shop.stores USING (store)
       GROUP BY 1, 2;

$$);
