"""pgbench on tables that three views read, against tables that nothing reads."""

import subprocess

from figure import Figure

SCHEMAS = ("watched", "unwatched")
BANK_VIEWS = {
    "branch_deposits": "SELECT bid, count(*) AS accounts, sum(abalance) AS balance FROM {0}.pgbench_accounts GROUP BY bid",
    "teller_turnover": "SELECT tid, count(*) AS payments, sum(delta) AS turnover FROM {0}.pgbench_history GROUP BY tid",
    "branch_tills": """SELECT b.bid, sum(t.tbalance) AS in_tills, max(b.bbalance) AS booked
        FROM {0}.pgbench_tellers t JOIN {0}.pgbench_branches b ON b.bid = t.bid GROUP BY b.bid""",
}


def run(bench):
    def pgbench(schema, *options):
        command = ["pgbench", *options, f"options=-csearch_path={schema}"]
        done = subprocess.run(command, text=True, capture_output=True)
        assert done.returncode == 0, f"pgbench failed: {done.stderr}"

    for schema in SCHEMAS:
        bench.sql(f"CREATE SCHEMA {schema}")
        pgbench(schema, "--initialize", f"--scale={bench.size(10)}")
    for name, query in BANK_VIEWS.items():
        bench.define(f"CREATE MATERIALIZED VIEW {name} AS {query.format('watched')}")
    for turn in range(1, 22):
        # One seed and a fixed count make both sides run the very same transactions.
        options = ["-n", "-Mprepared", "-c2", "-j2", f"-t{bench.size(2500)}", f"--random-seed={turn}"]
        bench.race(lambda: pgbench("watched", *options), lambda: pgbench("unwatched", *options))
        for name, query in BANK_VIEWS.items():
            bench.refresh(name)
            # A scan prunes pages, which spares the next turn that work, so both sides get one.
            for schema in SCHEMAS:
                bench.check(name, f"({query.format(schema)})")
    yield Figure("capture_oltp", *bench.medians(), at_least=0.85)
