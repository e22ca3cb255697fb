"""Flows with state: a batch against the same with a tenth of the state and table, and state over 1,000 batches."""

from figure import Figure

BATCH = 1000
LEVEL_BATCH = 100


def queries(source, delay):
    marked = f"STREAM({source}) WATERMARK at DELAY OF INTERVAL {delay} SECONDS"
    return {
        "windows": f"SELECT id % 50 AS k, window.start, count(*) FROM {marked} GROUP BY 1, window(at, '100 s')",
        "sessions": f"SELECT id / 4 AS k, count(*) FROM {marked} GROUP BY 1, session_window(at, '10 s')",
        "distinct": f"SELECT DISTINCT id, at FROM {marked}",
        "join": f"""SELECT a.id, b.id AS other FROM {marked} a LEFT JOIN {marked} b
                    ON b.id = a.partner AND b.at BETWEEN a.at AND a.at + '10 s'""",
        "totals": f"SELECT id / 2 AS k, count(*), max(at) FROM STREAM({source}) GROUP BY 1",
    }


class Events:
    """A row a second. The delay keeps the newest rows in state, and each batch frees as many as it adds."""

    def __init__(self, bench, name, rows, delay):
        self.bench, self.name, self.delay, self.rows = bench, name, delay, 0
        bench.sql(f"CREATE TABLE {name} (id int, partner int, at timestamptz)")
        self.add(rows)
        self.tables = {kind: f"{name}_{kind}" for kind in queries(name, delay)}
        for kind, query in queries(name, delay).items():
            bench.define(f"CREATE STREAMING TABLE {self.tables[kind]} AS {query}")

    def add(self, rows):
        self.bench.sql(
            f"""INSERT INTO {self.name} SELECT i, i + 5 + i % 2 * 10, to_timestamp(i)
                FROM generate_series({self.rows}, {self.rows + rows - 1}) i"""
        )
        self.rows += rows

    def check(self):
        watermark = self.rows - 1 - self.delay
        references = {
            "windows": f"""SELECT id % 50, to_timestamp(id / 100 * 100), count(*) FROM {self.name}
                           WHERE id / 100 * 100 + 100 <= {watermark} GROUP BY 1, 2""",
            "sessions": f"SELECT id / 4, count(*) FROM {self.name} GROUP BY 1 HAVING max(id) + 10 <= {watermark}",
            "distinct": f"SELECT id, at FROM {self.name}",
            "join": f"""SELECT a.id, b.id AS other FROM {self.name} a
                        LEFT JOIN {self.name} b ON b.id = a.partner AND b.id <= a.id + 10
                        WHERE b.id IS NOT NULL OR a.id + 10 < {watermark}""",
            "totals": f"SELECT id / 2, count(*), max(at) FROM {self.name} GROUP BY 1",
        }
        for kind, reference in references.items():
            self.bench.check(self.tables[kind], f"({reference})")


def growth(bench):
    sizes = {"large": bench.size(1_000_000), "small": bench.size(100_000)}
    large, small = (Events(bench, name, rows, rows // 2) for name, rows in sizes.items())
    bench.settle()
    for _ in range(21):
        large.add(BATCH)
        small.add(BATCH)
        for kind in large.tables:
            bench.race(
                lambda: bench.db.refresh_incrementally(large.tables[kind]),
                lambda: bench.db.refresh_incrementally(small.tables[kind]),
                kind,
            )
    large.check()
    small.check()
    for kind in large.tables:
        yield Figure(f"watermarks, {kind}", *bench.medians(kind), at_most=1.5)


def level(bench):
    """The server has no autovacuum, so this vacuums in its place. Totals have no watermark to free them."""
    events = Events(bench, "level", 2000, 1000)
    freed = [kind for kind in events.tables if kind != "totals"]
    tenth = bench.size(100)
    sizes = []
    for _ in range(10):
        for batch in range(tenth):
            events.add(LEVEL_BATCH)
            for table in events.tables.values():
                bench.refresh(table)
            if batch % 20 == 0:
                bench.sql("VACUUM (TRUNCATE false)")
        sizes.append(dict(bench.sql("SELECT flow, state_bytes / 1024.0::float8 FROM pipeline.flows")))
    events.check()
    for kind in freed:
        table = events.tables[kind]
        yield Figure(f"watermarks, {kind} state", sizes[-1][table], sizes[1][table], unit="kB", at_most=1.5)


def run(bench):
    yield from level(bench)
    yield from growth(bench)
