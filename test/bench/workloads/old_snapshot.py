"""The last of many small refreshes against the first, while an old snapshot keeps dead rows from being removed."""

import statistics

from bench import milliseconds
from data import between
from database import Connection
from figure import Figure

COMPARED = 50
TOTALS = "SELECT account, count(*) AS payments, sum(amount) AS amount FROM payments GROUP BY account"


def run(bench):
    def insert(rows):
        bench.sql(f"""
            INSERT INTO payments (account, amount)
            SELECT {between(1, 100)}, random() * 100 FROM generate_series(1, {rows})""")

    bench.sql("CREATE TABLE payments (id bigserial PRIMARY KEY, account int, amount numeric(10,2))")
    insert(10_000)
    bench.settle()
    bench.define(f"CREATE MATERIALIZED VIEW totals REFRESH POLICY INCREMENTAL AS {TOTALS}")
    bench.define("CREATE STREAMING TABLE copied AS SELECT * FROM STREAM(payments)")
    timings = {"totals": [], "copied": []}
    with Connection() as reader:
        reader.sql("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        for _ in range(max(2 * COMPARED, bench.size(3600))):
            insert(10)
            for dataset, times in timings.items():
                times.append(milliseconds(lambda: bench.db.refresh_incrementally(dataset)))
    bench.check("totals", f"({TOTALS})")
    bench.check("copied", "payments")
    for name, times in (("view", timings["totals"]), ("append", timings["copied"])):
        last, first = statistics.median(times[-COMPARED:]), statistics.median(times[:COMPARED])
        yield Figure(f"old_snapshot {name}", last, first, at_most=2)
