"""A backend's peak private memory in a first load and in as large a change, against a hundredth of the rows."""

import backend
from figure import Figure

SETTINGS = {"work_mem": "4MB", "max_parallel_workers_per_gather": 0, "max_parallel_maintenance_workers": 0}
TOTALS = "SELECT basket, count(*) AS lines, sum(amount) AS amount FROM source GROUP BY basket"
# The definition, and the rows that it should hold in the end.
DATASETS = {
    "append": ("CREATE STREAMING TABLE target AS SELECT * FROM STREAM(source)", "source"),
    "replace_using": (
        """CREATE STREAMING TABLE target
        FLOW REPLACE USING (basket) SEQUENCE BY seq BY NAME SELECT * FROM STREAM(source)""",
        "(SELECT * FROM source WHERE seq = 2)",
    ),
    "view": (f"CREATE MATERIALIZED VIEW target REFRESH POLICY INCREMENTAL AS {TOTALS}", f"({TOTALS})"),
}


def peaks(bench, definition, reference, rows):
    def write(seq):
        """Four rows to a basket. The second write changes every basket of the first."""
        bench.sql(f"INSERT INTO source SELECT n / 4, {seq}, n % 100 FROM generate_series(0, {rows - 1}) n")
        bench.sql("ANALYZE source")

    bench.sql("CREATE TABLE source (basket int, seq int, amount int)")
    write(1)
    load = backend.cost(lambda db: db.define(definition), **SETTINGS)
    write(2)
    change = backend.cost(lambda db: db.refresh_incrementally("target"), **SETTINGS)
    bench.check("target", reference)
    bench.sql("DROP TABLE target; DROP TABLE source")
    return load.megabytes, change.megabytes


def run(bench):
    for name, dataset in DATASETS.items():
        large, small = (peaks(bench, *dataset, bench.size(rows)) for rows in (10_000_000, 100_000))
        for step, value, baseline in zip(("first load", "change"), large, small):
            yield Figure(f"memory {name} {step}", value, baseline, unit="MB")
