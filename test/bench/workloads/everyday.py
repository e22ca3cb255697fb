"""Refreshing the views that dashboards have, over two months of a shop's orders, against REFRESH MATERIALIZED VIEW."""

import statistics

from bench import milliseconds
from figure import Figure

WEEKS = 9
TABLES = """
    CREATE TABLE categories (id int PRIMARY KEY, parent int);
    INSERT INTO categories SELECT n, nullif(n / 3, 0) FROM generate_series(1, 30) n;
    CREATE TABLE products (id int PRIMARY KEY, category int, name text);
    INSERT INTO products SELECT n, 1 + n % 30, 'product ' || n FROM generate_series(1, 3000) n;
    CREATE TABLE orders (id bigserial, placed timestamptz, customer int, product int, weight float8, price numeric(8,2))
    PARTITION BY RANGE (placed);
    CREATE PROCEDURE take_orders(count int, since timestamptz, span interval) LANGUAGE sql AS $$
        INSERT INTO orders (placed, customer, product, weight, price)
        SELECT since + span * n / count, random() * {rows} / 15, 1 + floor(3000 * random() ^ 2), 40 * random() ^ 3, 200 * random()
        FROM generate_series(1, count) n
    $$"""
DAY = "CREATE TABLE orders_{0} PARTITION OF orders FOR VALUES FROM (DATE '2026-02-02' + {0}) TO (DATE '2026-02-03' + {0})"
LOAD = """
    CALL take_orders({rows}, '2026-02-02', '{days} days - 12 hours');
    ALTER TABLE orders ADD PRIMARY KEY (placed, id);
    CREATE INDEX ON orders (customer);
    CREATE INDEX ON orders (product)"""

ARRIVE = "DO $$ DECLARE since timestamptz := max(placed) FROM orders; BEGIN CALL take_orders({few}, since, '1 hour'); END $$"
CHURN = ARRIVE + """;
    UPDATE orders SET price = price * 0.9, weight = weight + 1 WHERE customer IN (SELECT {turn} + 3 * n FROM generate_series(0, {few} / 150) n);
    DELETE FROM orders WHERE (placed, id) IN (SELECT placed, id FROM orders ORDER BY placed LIMIT {few} / 10)"""
RECATEGORIZE = "UPDATE products SET category = 1 + category % 30 WHERE id % 60 = {turn}"
RELOAD = """
    CREATE TEMPORARY TABLE catalogue ON COMMIT DROP AS SELECT id, category + (id = 1 + {turn})::int, name FROM products;
    TRUNCATE products;
    INSERT INTO products TABLE catalogue"""
EXPIRE = "DROP TABLE orders_{turn}"

SOLD = "orders o JOIN products p ON p.id = o.product"
REVENUE = f"SELECT category, count(*) AS orders, sum(price) AS revenue FROM {SOLD} GROUP BY 1"

# The views that are timed after each change. Floats are rounded, since their sums depend on the order of rows.
VIEWS = {
    CHURN: {
        "active_customers": "SELECT placed::date AS day, count(DISTINCT customer) AS customers FROM orders GROUP BY 1",
        "category_customers": f"SELECT category, count(DISTINCT customer) AS customers, sum(price) AS revenue FROM {SOLD} GROUP BY 1",
        "spread": f"SELECT category, round(stddev(weight)::numeric, 4) AS weight, variance(price) AS price FROM {SOLD} GROUP BY 1",
        "extremes": f"SELECT category, min(placed) AS first, max(price) AS dearest, bool_and(weight < 40) AS light FROM {SOLD} GROUP BY 1",
        "hourly_median": """SELECT date_trunc('hour', placed) AS hour, percentile_disc(0.5) WITHIN GROUP (ORDER BY price) AS price
            FROM orders GROUP BY 1""",
        "last_order": "SELECT DISTINCT ON (product) product, placed, price FROM orders ORDER BY product, placed DESC, id",
        "heaviest_five": f"""SELECT * FROM (
            SELECT category, o.id, row_number() OVER (PARTITION BY category ORDER BY weight DESC, o.id) AS n FROM {SOLD}) ranked WHERE n <= 5""",
        "best_sellers": "SELECT product, count(*) AS orders, dense_rank() OVER (ORDER BY count(*) DESC) AS place FROM orders GROUP BY 1",
        "idle_days": "SELECT product, current_date - max(placed)::date AS days FROM orders GROUP BY 1",
        "category_tree": f"""WITH RECURSIVE within AS (
                SELECT id AS root, id FROM categories UNION ALL SELECT root, c.id FROM within w JOIN categories c ON c.parent = w.id)
            SELECT root, count(*) AS orders FROM {SOLD} JOIN within ON within.id = p.category GROUP BY 1""",
        "never_heavy": "SELECT id, name FROM products WHERE id NOT IN (SELECT product FROM orders WHERE weight > 39.8)",
    },
    ARRIVE: {
        "spent_so_far": "SELECT id, sum(price) OVER (PARTITION BY product ORDER BY placed, id) AS total FROM orders",
        "price_change": "SELECT id, price - lag(price) OVER (PARTITION BY product ORDER BY placed, id) AS change FROM orders",
    },
    RECATEGORIZE: {"recategorized": REVENUE},
    RELOAD: {"reloaded": REVENUE},
    EXPIRE: {"expired": REVENUE},
}


def state_megabytes(bench, name):
    return bench.db.value(f"SELECT coalesce(sum(state_bytes), 0) FROM pipeline.flows WHERE dataset = 'public.{name}'") / 2**20


def run_change(bench, change, views, sizes):
    """A change that is DDL counts on both sides, since some of a refresh's work may be done in it."""
    loads = {}
    bench.settle()
    for name, query in views.items():
        bench.sql(f"CREATE MATERIALIZED VIEW {name}_by_hand AS {query}")
        loads[name] = milliseconds(lambda: bench.define(f"CREATE MATERIALIZED VIEW {name} AS {query}"))
    for turn in range(3):
        changing = milliseconds(lambda: bench.sql(change.format(turn=turn, **sizes)))
        bench.settle()
        for name in views:
            bench.race(lambda: bench.refresh(name), lambda: bench.sql(f"REFRESH MATERIALIZED VIEW {name}_by_hand"), name)
            if change in (RELOAD, EXPIRE):
                bench.timings[name][-1] = tuple(side + changing for side in bench.timings[name][-1])
    for name in views:
        bench.check(name, f"{name}_by_hand")
        ours, baseline = bench.medians(name)
        note = f"load {loads[name] / baseline:.1f}x, state {state_megabytes(bench, name):.1f} MB"
        yield Figure(f"everyday {name}", ours, baseline, speedup=True, note=note)
        bench.sql(f"DROP TABLE {name}; DROP MATERIALIZED VIEW {name}_by_hand")


def run(bench):
    rows, days = bench.size(2_000_000), 7 * WEEKS
    sizes = {"rows": rows, "few": max(10, rows // 2000), "days": days}
    bench.sql(";".join([TABLES.format(**sizes), *map(DAY.format, range(days)), LOAD.format(**sizes)]))
    for change, views in VIEWS.items():
        yield from run_change(bench, change, views, sizes)
    medians = [bench.medians(name) for views in VIEWS.values() for name in views]
    yield Figure("everyday", *map(statistics.geometric_mean, zip(*medians)), at_least=30)
    yield Figure("everyday worst", *max(medians, key=lambda times: times[0] / times[1]), at_least=4)
