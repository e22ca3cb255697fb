"""The WAL and the events that a continuous pipeline of three datasets writes at 50 one-row commits a second."""

import time

from figure import Figure

PRELOAD = "pipeline_ext"
SECONDS = 125
SOURCE = "CREATE TABLE {} (id int PRIMARY KEY, page int, robot bool, at timestamptz DEFAULT now())"
CHAIN = """
    CREATE STREAMING TABLE clicks (CONSTRAINT known EXPECT (page >= 0)) {clause} AS SELECT * FROM STREAM(source) {options};
    CREATE STREAMING TABLE human {clause} AS SELECT id, page, at FROM STREAM(clicks) WHERE NOT robot;
    CREATE MATERIALIZED VIEW pages AS SELECT page, count(*) AS clicks FROM human GROUP BY page"""
PAGES = "(SELECT page, count(*) FROM human GROUP BY page)"


def start(bench, clause="", options=""):
    bench.sql(SOURCE.format("source"))
    bench.sql("SELECT pipeline.deploy('live', %s)", CHAIN.format(clause=clause, options=options))
    bench.sql("CALL pipeline.run('live')")
    bench.sql("SELECT pipeline.configure('live', continuous => true)")


def insert(bench, table, number):
    bench.sql(f"INSERT INTO {table} VALUES (%s, %s, false)", number, number % 10)


def commit_steadily(bench, seconds):
    """Inserts rows one by one at the rate, and yields each one's number and the seconds since the start."""
    rate, started = bench.size(50), time.monotonic()
    for number in range(1, round(rate * seconds) + 1):
        insert(bench, "source", number)
        time.sleep(max(0, started + number / rate - time.monotonic()))
        yield number, number / rate


def stop(bench, rows):
    """Checks the datasets and the log's counts, once the last row has come through."""
    give_up = time.monotonic() + 60
    while bench.db.value("SELECT max(id) FROM human") != rows:
        assert time.monotonic() < give_up, f"row {rows} has not come through"
        time.sleep(0.05)
    bench.sql("SELECT pipeline.configure('live', paused => true)")
    bench.check("pages", PAGES)
    assert bench.db.value("SELECT sum(passed_records) FROM pipeline.data_quality") == rows


def wal_position(bench):
    return float(bench.db.value("SELECT pg_current_wal_insert_lsn() - '0/0'"))


def megabytes_of_events_a_day(bench, after_id, through_id):
    """Repeats two minutes' events for a day, in a table that has the log's indexes."""
    bench.sql("CREATE TABLE day (LIKE pipeline_internal.event INCLUDING INDEXES)")
    bench.sql(
        """INSERT INTO day
           SELECT pipeline, row_number() OVER (ORDER BY turn, id), "timestamp" + turn * interval '2 minutes', level,
                  event_type, message, update_id, dataset, dataset_name, flow, details, error
           FROM pipeline_internal.event, generate_series(1, 720) turn WHERE id > %s AND id <= %s""",
        after_id,
        through_id,
    )
    return bench.db.value("SELECT pg_total_relation_size('day')") / 1e6


def run(bench):
    bench.sql(SOURCE.format("uncaptured"))
    before = wal_position(bench)
    for number in range(1000):
        insert(bench, "uncaptured", number)
    insert_alone = (wal_position(bench) - before) / 1000

    start(bench)
    newest = "SELECT max(id) FROM pipeline.events"
    before, first_id = wal_position(bench), None
    for rows, seconds in commit_steadily(bench, SECONDS):
        if first_id is None and seconds >= SECONDS - 120:
            first_id = bench.db.value(newest)
    last_id = bench.db.value(newest)
    stop(bench, rows)
    wal = (wal_position(bench) - before) / rows
    bench.check("clicks", "source")

    events = megabytes_of_events_a_day(bench, first_id, last_id)
    yield Figure("continuous WAL a row", wal, 1500, unit="B ", quantity="limit", at_most=1)
    yield Figure("continuous WAL, to the insert", wal, insert_alone, unit="B ", quantity="WAL")
    yield Figure("continuous events a day", events, 50, unit="MB", quantity="limit", at_most=1)
