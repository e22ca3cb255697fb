-- A made-up shop: the application's own tables, and a procedure that plays its tills.

CREATE SCHEMA shop;

CREATE TABLE shop.stores (store int PRIMARY KEY, city text NOT NULL, region text NOT NULL);
INSERT INTO shop.stores VALUES
    (1, 'Oslo', 'north'), (2, 'Tallinn', 'north'), (3, 'Lisbon', 'south'), (4, 'Naples', 'south');

CREATE TABLE shop.till_messages (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    body jsonb NOT NULL
);

-- One order in 250 has a negative amount, for the expectation in medallion.sql to catch.
CREATE PROCEDURE shop.take_orders(orders int, day date, store int = NULL)
LANGUAGE sql
BEGIN ATOMIC
    INSERT INTO shop.till_messages (body)
    SELECT jsonb_build_object(
               'store', coalesce(store, 1 + floor(random() * 4)::int),
               'at', day + random() * interval '23 hours',
               'amount', CASE WHEN n % 250 = 0 THEN -1 ELSE round(5 + random()::numeric * 95, 2) END)
    FROM generate_series(1, orders) n;
END;
