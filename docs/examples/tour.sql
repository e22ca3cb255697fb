-- What "make demo" shows.  Run it with psql in an empty database, on a server that has
-- pipeline_ext in shared_preload_libraries.

\set ON_ERROR_STOP on
\pset footer off

CREATE EXTENSION pipeline_ext;
SELECT current_date AS today, setseed(0.5) \gset
\ir shop.sql

-- Only the tour needs this: it has to see the workers finish before it prints their results.
CREATE PROCEDURE pg_temp.wait_for_workers() LANGUAGE plpgsql AS $$
BEGIN
    FOR attempt IN 1..600 LOOP
        IF (SELECT sum(orders) FROM gold.daily_sales) =
           (SELECT count(*) FROM shop.till_messages WHERE (body->>'amount')::numeric > 0) THEN
            RETURN;
        END IF;
        COMMIT;
        PERFORM pg_sleep(0.1);
    END LOOP;
    RAISE 'the workers have not refreshed gold.daily_sales within a minute';
END
$$;

\echo
\echo '1. A shop has taken 30,000 orders in three days. Its tills send them as JSON.'
\echo
CALL shop.take_orders(10000, date :'today' - 2);
CALL shop.take_orders(10000, date :'today' - 1);
CALL shop.take_orders(10000, date :'today');
SELECT * FROM shop.till_messages ORDER BY id LIMIT 3;

\echo '2. docs/examples/medallion.sql defines three datasets, each on a schedule, and loads them.'
\echo
\echo '   shop.till_messages -> bronze.messages -> silver.orders -> gold.daily_sales'
\echo '                         kept as sent       typed, checked   summed by day and region'
\echo
\ir medallion.sql
SELECT * FROM gold.daily_sales ORDER BY day, region;

\echo '3. A till in Lisbon was offline two days ago, and sends its 500 orders only now.'
\echo '   Nobody calls refresh: background workers carry the late rows through.'
\echo
CREATE TEMP TABLE earlier AS TABLE gold.daily_sales;
SELECT max(id) AS last_event FROM pipeline.events \gset
CALL shop.take_orders(500, date :'today' - 2, store => 3);
CALL pg_temp.wait_for_workers();

SELECT day, region, s.orders, s.revenue, nullif(s.orders - e.orders, 0) AS late_orders
FROM gold.daily_sales s LEFT JOIN earlier e USING (day, region)
ORDER BY day, region;

\echo '4. pipeline.event_log() says what each refresh did. Gold rewrote one row.'
\echo
SELECT to_char(min("timestamp"), 'HH24:MI:SS.MS') AS at,
       dataset,
       max(details #>> '{planning_information,technique}') AS technique,
       max(details #>> '{flow_progress,metrics,num_output_rows}') AS inserted,
       max(details #>> '{flow_progress,metrics,num_deleted_rows}') AS deleted
FROM pipeline.datasets, pipeline.event_log(dataset)
WHERE id > :last_event AND event_type IN ('planning_information', 'flow_progress')
GROUP BY dataset, origin->>'update_id'
ORDER BY min(id);

\echo '5. Orders that failed the expectation are in silver.orders_quarantine. The latest:'
\echo
SELECT id, store, amount, _violations FROM silver.orders_quarantine ORDER BY id DESC LIMIT 3;
