"""Deploying and running a pipeline of 500 datasets, against one of 50. Linear is 10 times the time."""

import collections
import statistics

from bench import milliseconds
from database import Connection
from figure import Figure

BRANCH = """
    CREATE STREAMING TABLE bronze_{n} AS SELECT * FROM STREAM(raw_{n});
    CREATE STREAMING TABLE silver_{n} (CONSTRAINT paid EXPECT (amount > 0) ON VIOLATION DROP ROW)
    AS SELECT id, account, amount FROM STREAM(bronze_{n});
    CREATE MATERIALIZED VIEW totals_{n} AS SELECT account, sum(amount) AS total FROM silver_{n} GROUP BY account;
    CREATE MATERIALIZED VIEW large_{n} AS SELECT * FROM silver_{n} WHERE amount > 90;
    CREATE MATERIALIZED VIEW shares_{n} AS SELECT id, amount / total AS share FROM large_{n} JOIN totals_{n} USING (account);"""
DATASETS_IN_BRANCH = BRANCH.count("CREATE")
ROUNDS = 3


def make_sources(db, branches):
    for n in range(branches):
        db.sql(f"CREATE TABLE raw_{n} AS SELECT id, id % 10 AS account, id - 5.0 AS amount FROM generate_series(1, 100) id")


def deploy(db, branches, action):
    source = "".join(BRANCH.format(n=n) for n in range(branches))
    actions = [row.action for row in db.sql("SELECT * FROM pipeline.deploy('large', %s)", source)]
    assert actions == [action] * branches * DATASETS_IN_BRANCH, collections.Counter(actions)


def run_pipeline(db):
    db.sql("CALL pipeline.run('large')")


def remove(db, branches):
    """In pieces, since all at once takes more locks than a default server has."""
    for n in range(branches):
        db.sql(f"DROP TABLE shares_{n}, large_{n}, totals_{n}, silver_{n}, bronze_{n}")
    db.sql("SELECT pipeline.drop_pipeline('large')")
    db.sql("VACUUM")


def measure(bench, branches):
    """Each step's time, on a new backend, in a database that has no other pipeline."""
    steps = {
        "deploy": lambda db: deploy(db, branches, "create"),
        "first run": run_pipeline,
        "redeploy": lambda db: deploy(db, branches, "unchanged"),
        "idle run": run_pipeline,
    }
    timings = {}
    for name, step in steps.items():
        with Connection() as db:
            timings[name] = milliseconds(lambda: step(db))
    last = branches - 1
    bench.check(f"totals_{last}", f"(SELECT account, sum(amount) FROM raw_{last} WHERE amount > 0 GROUP BY account)")
    remove(bench.db, branches)
    return timings


def run(bench):
    small = bench.size(50 // DATASETS_IN_BRANCH)
    make_sources(bench.db, small * 10)
    rounds = [(measure(bench, small * 10), measure(bench, small)) for _ in range(ROUNDS)]
    for step in rounds[0][0]:
        medians = (statistics.median(timings[step] for timings in size) for size in zip(*rounds))
        yield Figure(f"large_pipeline {step}", *medians, at_most=15)
