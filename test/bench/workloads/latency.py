"""From a row's commit to the end of a continuous pipeline, against refreshing the same chain by hand."""

import time

from figure import Figure

PRELOAD = "pipeline_ext"
CHAIN = """
    CREATE STREAMING TABLE {0}_clicks AS SELECT * FROM STREAM({0}_source);
    CREATE STREAMING TABLE {0}_human AS SELECT id, page FROM STREAM({0}_clicks) WHERE NOT robot;
    CREATE MATERIALIZED VIEW {0}_pages AS SELECT page, count(*) AS clicks FROM {0}_human GROUP BY page"""


def run(bench):
    def click(chain, number, refreshed=()):
        bench.sql(f"INSERT INTO {chain}_source VALUES (%s, %s, false)", number, number % 10)
        for dataset in refreshed:
            bench.refresh(f"{chain}_{dataset}")
        give_up = time.monotonic() + 30
        while bench.db.value(f"SELECT sum(clicks) FROM {chain}_pages") != number:
            assert time.monotonic() < give_up, f"click {number} has not reached {chain}_pages"
            time.sleep(0.0002)

    for chain in ("live", "manual"):
        bench.sql(f"CREATE TABLE {chain}_source (id int PRIMARY KEY, page int, robot bool)")
    bench.define(CHAIN.format("manual"))
    bench.sql("SELECT pipeline.deploy('live', %s)", CHAIN.format("live"))
    bench.sql("SELECT pipeline.configure('live', continuous => true)")
    for number in range(1, bench.size(200) + 1):
        time.sleep(0.05)
        bench.race(lambda: click("live", number), lambda: click("manual", number, ("clicks", "human", "pages")))
    bench.check("live_pages", "manual_pages")
    yield Figure("latency", *bench.medians(), at_most=3)
