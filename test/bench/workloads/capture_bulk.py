"""A bulk insert into a table that a stream reads, against one that nothing reads."""

from data import EVENT, make_events
from figure import Figure


def run(bench):
    make_events(bench)
    for _ in range(5):
        bench.sql(f"""
            DROP TABLE IF EXISTS copied; DROP TABLE IF EXISTS watched, unwatched;
            CREATE TABLE watched ({EVENT}, PRIMARY KEY (id));
            CREATE TABLE unwatched ({EVENT}, PRIMARY KEY (id))""")
        bench.define("CREATE STREAMING TABLE copied AS SELECT * FROM STREAM(watched)")
        bench.settle()
        bench.race(
            lambda: bench.sql("INSERT INTO watched SELECT * FROM batch"),
            lambda: bench.sql("INSERT INTO unwatched SELECT * FROM batch"),
        )
        bench.refresh("copied")
        bench.check("copied", "unwatched")
    yield Figure("capture_bulk", *bench.medians(), at_most=1.45)
