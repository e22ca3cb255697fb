"""Refreshing a REPLACE USING flow, against the best hand-written SQL."""

from data import between
from figure import Figure


# Probes the index in key order and deletes in page order, which beats the plain joins.
REPLACE_GROUPS = """
    WITH newest AS (
        SELECT basket, max(seq) AS seq FROM batch GROUP BY basket ORDER BY basket
    ), winner AS MATERIALIZED (
        SELECT * FROM newest WHERE (SELECT seq FROM by_hand WHERE basket = newest.basket LIMIT 1) > seq IS NOT TRUE
    ), replaced AS (
        DELETE FROM by_hand WHERE ctid = ANY (ARRAY(
            SELECT old.ctid
            FROM winner, LATERAL (SELECT ctid FROM by_hand WHERE basket = winner.basket AND seq < winner.seq OFFSET 0) old))
    )
    INSERT INTO by_hand SELECT batch.* FROM winner JOIN batch USING (basket, seq) ORDER BY basket"""


def sequence_number(turn):
    """Unique, and higher than those of earlier turns; but one in ten is late, and lower than all of them."""
    return f"CASE WHEN random() < 0.1 THEN -{turn} ELSE {turn} END * 1000000000::bigint + n"


def run(bench):
    def snapshots(count, basket, seq):
        return f"""
            SELECT basket, seq, line, {between(1, 10_000)}, random() * 100
            FROM (SELECT {basket} AS basket, {seq} AS seq, {between(1, 7)} AS lines FROM generate_series(1, {count}) n) s,
                 generate_series(1, lines) line"""

    baskets = bench.size(250_000)
    bench.sql(f"""
        CREATE TABLE snapshots (basket int, seq bigint, line int, product int, amount numeric(10,2));
        CREATE TABLE batch (LIKE snapshots);
        INSERT INTO snapshots {snapshots(baskets, "n", "n")};
        CREATE TABLE by_hand AS TABLE snapshots;
        CREATE INDEX ON by_hand (basket, seq)""")
    bench.define("""CREATE STREAMING TABLE baskets
        FLOW REPLACE USING (basket) SEQUENCE BY seq BY NAME SELECT * FROM STREAM(snapshots)""")
    for turn in range(1, 6):
        bench.sql(f"""
            TRUNCATE batch;
            INSERT INTO batch {snapshots(baskets // 10, between(1, baskets * 11 // 10), sequence_number(turn))};
            INSERT INTO snapshots TABLE batch""")
        bench.settle()
        bench.race(lambda: bench.refresh("baskets"), lambda: bench.sql(REPLACE_GROUPS))
        bench.check("baskets", "by_hand")
    yield Figure("replace_using", *bench.medians(), at_most=1.2)
