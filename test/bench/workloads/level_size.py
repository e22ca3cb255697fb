"""The database's size in the last third of a run with retention, against the middle third.

The pipeline and the rate are those of the workload "continuous". A run of DURATION seconds keeps rows for two minutes, in
partitions of a minute. One of less than 10 minutes keeps them for a fifth of its time, in plain tables, and vacuums sooner.
"""

import os

from figure import Figure
from workloads.continuous import commit_steadily, start, stop

PRELOAD = "pipeline_ext"
SAMPLES = 90
LARGEST = """
    SELECT string_agg(format('%s %s kB', name, bytes / 1024), ', ') FROM (
      SELECT oid::regclass AS name, pg_total_relation_size(oid) AS bytes FROM pg_class
      WHERE relkind = 'r' AND relnamespace = 'pipeline_internal'::regnamespace ORDER BY 2 DESC LIMIT 8) largest"""


def run(bench):
    duration = int(os.environ["DURATION"])
    retention = min(120, max(2, duration // 5))
    clause = f"RETAIN INTERVAL {retention} SECONDS ON at"
    if retention == 120:
        clause = "PARTITION BY RANGE (at) EVERY INTERVAL 1 MINUTE " + clause
    bench.sql("ALTER SYSTEM SET autovacuum = on")
    bench.sql(f"ALTER SYSTEM SET autovacuum_naptime = {retention // 2}")
    bench.sql("SELECT pg_reload_conf()")
    start(bench, clause, "WITH (SKIPCHANGECOMMITS)")

    sizes = []
    for rows, seconds in commit_steadily(bench, duration):
        if seconds < (len(sizes) + 1) * duration / SAMPLES:
            continue
        bench.sql("DELETE FROM source WHERE at < now() - make_interval(secs => %s)", retention)
        sizes.append(bench.db.value("SELECT pg_database_size(current_database())") / 1e6)
        if len(sizes) % (SAMPLES // 3) == 0:
            print(f"  {sizes[-1]:.2f} MB after {seconds:.0f} s: {bench.db.value(LARGEST)}", flush=True)
    stop(bench, rows)
    print(f"  {bench.db.value('SELECT count(*) FROM pipeline.events')} events", flush=True)

    third = SAMPLES // 3
    yield Figure("level_size", max(sizes[2 * third :]), max(sizes[third : 2 * third]), unit="MB", quantity="size", at_most=1.05)
