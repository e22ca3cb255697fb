"""A backend's private memory after 100,000 small refreshes of every kind, against that after the first 2,000."""

import backend
from data import between
from database import Connection
from figure import Figure

DATASETS = {
    "totals": "MATERIALIZED VIEW totals AS SELECT name, sum(amount), max(amount) FROM payments JOIN accounts USING (account) GROUP BY name",
    "idle": "MATERIALIZED VIEW idle AS SELECT * FROM accounts a WHERE NOT EXISTS (SELECT FROM payments WHERE account = a.account)",
    "largest": "MATERIALIZED VIEW largest AS SELECT id, amount FROM payments ORDER BY amount DESC, id LIMIT 5",
    "copied": """STREAMING TABLE copied (CONSTRAINT small EXPECT (amount < 90) ON VIOLATION DROP ROW)
        AS SELECT * FROM STREAM(payments)""",
    "recent": "STREAMING TABLE recent FLOW REPLACE WHERE at > now() - INTERVAL '1 day' BY NAME SELECT * FROM payments",
    "newest": "STREAMING TABLE newest FLOW REPLACE USING (account) SEQUENCE BY id BY NAME SELECT * FROM STREAM(payments)",
    "history": """STREAMING TABLE history FLOW AUTO CDC FROM STREAM(payments) KEYS (id) SEQUENCE BY at
        STORED AS SCD TYPE 2""",
    "seconds": """STREAMING TABLE seconds AS SELECT window(at, '1 second'), count(*)
        FROM STREAM(payments) WATERMARK at DELAY OF INTERVAL 1 SECOND GROUP BY 1""",
}
WARM_UP = 2_000
VACUUM_EVERY = 500


def run(bench):
    def refresh(count):
        for turn in range(count // len(DATASETS)):
            bench.sql(f"INSERT INTO payments (account, amount) VALUES ({between(1, 100)}, random() * 100)")
            for dataset in DATASETS:
                bench.refresh(dataset)
            # As autovacuum would. It also makes the backend plan afresh.
            if turn % VACUUM_EVERY == 0:
                with Connection() as other:
                    other.sql("VACUUM ANALYZE")
        return backend.private_megabytes(bench.db.value("SELECT pg_backend_pid()"))

    bench.sql("""
        CREATE TABLE accounts AS SELECT n AS account, 'name ' || n AS name FROM generate_series(1, 200) n;
        CREATE TABLE payments (id bigserial PRIMARY KEY, at timestamptz DEFAULT now(), account int, amount numeric(10,2));
        CREATE INDEX ON payments (account)""")
    for definition in DATASETS.values():
        bench.define(f"CREATE {definition}")
    early = refresh(WARM_UP)
    late = refresh(max(WARM_UP, bench.size(100_000) - WARM_UP))
    bench.check("recent", "payments")
    bench.check("copied", "(SELECT * FROM payments WHERE amount < 90)")
    yield Figure("long_session", late, early, unit="MB", at_most=1.25)
