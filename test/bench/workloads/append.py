"""Refreshing an append streaming table, against INSERT ... SELECT."""

from data import EVENT, make_events
from figure import Figure


def run(bench):
    make_events(bench)
    for _ in range(5):
        bench.sql(f"""
            DROP TABLE IF EXISTS copied; DROP TABLE IF EXISTS events, by_hand;
            CREATE TABLE events ({EVENT});
            CREATE TABLE by_hand ({EVENT})""")
        bench.define("CREATE STREAMING TABLE copied AS SELECT * FROM STREAM(events)")
        bench.sql("INSERT INTO events SELECT * FROM batch")
        bench.settle()
        bench.race(lambda: bench.refresh("copied"), lambda: bench.sql("INSERT INTO by_hand SELECT * FROM events"))
        bench.check("copied", "by_hand")
    yield Figure("append", *bench.medians(), at_most=1.25)
