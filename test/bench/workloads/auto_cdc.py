"""Refreshing AUTO CDC flows, against hand-written SQL, and against the same batch on a tenth of the table."""

from data import between
from figure import Figure

FLOW = """CREATE STREAMING TABLE {name} FLOW AUTO CDC FROM STREAM({source}) KEYS (id)
    APPLY AS DELETE WHEN gone SEQUENCE BY seq COLUMNS * EXCEPT (gone) STORED AS SCD TYPE {type}"""

# Both baselines rely on events arriving in order, and so remember no deletes. The flows cannot.
BY_HAND = {
    1: """
    MERGE INTO by_hand_1 t USING (SELECT DISTINCT ON (id) * FROM batch ORDER BY id, seq DESC) e ON t.id = e.id
    WHEN MATCHED AND e.gone THEN DELETE
    WHEN MATCHED THEN UPDATE SET seq = e.seq, balance = e.balance
    WHEN NOT MATCHED AND NOT e.gone THEN INSERT VALUES (e.id, e.seq, e.balance)""",
    2: """
    MERGE INTO by_hand_2 t USING (SELECT id, min(seq) AS seq FROM batch GROUP BY id) e ON t.id = e.id AND t.__end_at IS NULL
    WHEN MATCHED THEN UPDATE SET __end_at = e.seq;
    INSERT INTO by_hand_2 SELECT id, seq, balance, seq, next
    FROM (SELECT *, lead(seq) OVER (PARTITION BY id ORDER BY seq) AS next FROM batch) e WHERE NOT gone""",
}


def create(bench, source, keys):
    bench.sql(f"""
        CREATE TABLE {source} (LIKE batch);
        INSERT INTO {source} SELECT n, n, false, random() * 1000 FROM generate_series(1, {keys}) n""")
    for scd in BY_HAND:
        bench.define(FLOW.format(name=f"{source}_{scd}", source=source, type=scd))


def send(bench, turn, count, keys, sources):
    bench.sql(f"""
        TRUNCATE batch;
        INSERT INTO batch SELECT {between(1, keys)}, {turn} * 1000000000::bigint + n, random() < 0.1, random() * 1000
        FROM generate_series(1, {count}) n""")
    for source in sources:
        bench.sql(f"INSERT INTO {source} TABLE batch")


def run(bench):
    keys = bench.size(100_000)
    bench.sql("CREATE TABLE batch (id int, seq bigint, gone bool, balance numeric(10,2))")
    create(bench, "small", keys)
    create(bench, "large", keys * 10)
    for scd in BY_HAND:
        bench.sql(f"CREATE TABLE by_hand_{scd} AS TABLE large_{scd}; CREATE INDEX ON by_hand_{scd} (id)")
    for turn in range(1, 6):
        send(bench, turn, keys, keys * 11, ["large"])
        bench.settle()
        for scd, statement in BY_HAND.items():
            bench.race(lambda: bench.refresh(f"large_{scd}"), lambda: bench.sql(statement), scd)
            bench.check(f"large_{scd}", f"by_hand_{scd}")
    yield Figure("auto_cdc", *bench.medians(1), at_most=1.2)
    yield Figure("auto_cdc_history", *bench.medians(2))

    bench.settle()
    for turn in range(6, 21):
        send(bench, turn, bench.size(1000), keys, ["small", "large"])
        for scd, statement in BY_HAND.items():
            bench.race(lambda: bench.refresh(f"large_{scd}"), lambda: bench.refresh(f"small_{scd}"), ("growth", scd))
            bench.sql(statement)
    for scd in BY_HAND:
        bench.check(f"large_{scd}", f"by_hand_{scd}")
        yield Figure(f"auto_cdc_growth_type_{scd}", *bench.medians(("growth", scd)), at_most=1.5)
