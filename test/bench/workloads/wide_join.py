"""A new backend's first refresh of a wide join whose tables have all changed, against REFRESH MATERIALIZED VIEW."""

import backend
from data import between
from figure import Figure

WIDTHS = (4, 8, 12)
# Which earlier table each one is joined to.
SHAPES = {"star": lambda number: 0, "chain": lambda number: number - 1}


def costs(bench, parent_of, width):
    rows = max(10, bench.size(10_000))
    tables = [f"t{number}" for number in range(width)]
    for number, table in enumerate(tables):
        children = [child for child in range(1, width) if parent_of(child) == number]
        keys = "".join(f", {between(1, rows)} AS t{child}_id" for child in children)
        bench.sql(f"""
            CREATE TABLE {table} AS SELECT id, {between(1, 100)} AS amount{keys} FROM generate_series(1, {rows}) id;
            ALTER TABLE {table} ADD PRIMARY KEY (id)""")
        for child in children:
            bench.sql(f"CREATE INDEX ON {table} (t{child}_id)")
    amounts = ", ".join(f"{table}.amount AS {table}_amount" for table in tables)
    joins = " ".join(f"JOIN t{n} ON t{n}.id = t{parent_of(n)}.t{n}_id" for n in range(1, width))
    query = f"SELECT t0.id, {amounts} FROM t0 {joins}"
    bench.settle()
    bench.sql(f"CREATE MATERIALIZED VIEW by_hand AS {query}")
    bench.define(f"CREATE MATERIALIZED VIEW joined REFRESH POLICY INCREMENTAL AS {query}")
    for table in tables:
        bench.sql(f"UPDATE {table} SET amount = amount + 1 WHERE id <= 10")
    bench.settle()
    extension = backend.cost(lambda db: db.refresh_incrementally("joined"))
    baseline = backend.cost(lambda db: db.sql("REFRESH MATERIALIZED VIEW by_hand"))
    bench.check("joined", "by_hand")
    bench.sql(f"DROP TABLE joined; DROP MATERIALIZED VIEW by_hand; DROP TABLE {', '.join(tables)}")
    return extension, baseline


def run(bench):
    for shape, parent_of in SHAPES.items():
        for width in WIDTHS:
            extension, baseline = costs(bench, parent_of, width)
            yield Figure(f"wide_join {shape} {width} time", extension.milliseconds, baseline.milliseconds)
            yield Figure(f"wide_join {shape} {width} memory", extension.megabytes, baseline.megabytes, unit="MB")
