"""Loading CSV and JSON files, against COPY; a large file's memory; and one new file among many."""

import pathlib
import re

import backend
from data import EVENT, make_events
from figure import Figure

COPY_JSON = """
    CREATE TEMPORARY TABLE lines (doc jsonb) ON COMMIT DROP;
    COPY lines FROM %s;
    INSERT INTO by_hand SELECT r.* FROM lines, jsonb_populate_record(NULL::by_hand, doc) r"""


def definition(path):
    return f"CREATE STREAMING TABLE loaded AS SELECT * FROM STREAM read_files('{path}', schema => '{EVENT}')"


def load(bench, name, export, by_hand, at_most):
    path = pathlib.Path.cwd() / f"events.{name}"
    bench.sql(export, str(path))
    for _ in range(5):
        bench.settle()
        bench.race(
            lambda: bench.define(definition(path)),
            lambda: bench.sql(f"CREATE TABLE by_hand ({EVENT}); {by_hand}", str(path)),
            name,
        )
        bench.check("loaded", "by_hand")
        bench.sql("DROP TABLE loaded, by_hand")
    return Figure(f"files {name}", *bench.medians(name), at_most=at_most)


def peak(bench, size):
    path = pathlib.Path.cwd() / "large.csv"
    block = f"1,2026-01-01 00:00:00+00,2,3.50,{'x' * 300}\n" * 1000
    blocks = size // len(block) + 1
    with path.open("w") as file:
        file.write("id,at,account,amount,note\n")
        file.writelines(block for _ in range(blocks))
    cost = backend.cost(lambda db: db.define(definition(path)), work_mem="4MB")
    assert bench.db.value("SELECT count(*) FROM loaded") == blocks * 1000
    bench.sql("DROP TABLE loaded")
    path.unlink()
    return cost.megabytes


def reads(bench):
    """The read() calls that the backend has made."""
    counters = bench.db.value("SELECT pg_read_file('/proc/self/io')")
    return int(re.search(r"^syscr: (\d+)", counters, re.M)[1])


def one_among_many(bench):
    folder = pathlib.Path.cwd() / "landing"
    count = bench.size(100_000)

    def land(number):
        (folder / f"{number:06}.csv").write_text(f"id,note\n{number},x\n")

    folder.mkdir()
    for number in range(count):
        land(number)
    bench.define(definition(folder))
    reads_before = reads(bench)
    listing = "SELECT sum(size) FROM pg_ls_dir(%s) name, pg_stat_file(%s || '/' || name)"
    for number in range(count, count + 7):
        land(number)
        bench.race(
            lambda: bench.db.refresh_incrementally("loaded"), lambda: bench.sql(listing, str(folder), str(folder)), "new"
        )
    assert reads(bench) - reads_before < max(count // 10, 1000), "old files were read again"
    bench.check("(SELECT id FROM loaded)", f"(SELECT generate_series(0, {count + 6}::bigint))")
    return Figure("files one new among many", *bench.medians("new"), at_most=3)


def run(bench):
    make_events(bench)
    yield load(bench, "csv", "COPY batch TO %s (FORMAT csv, HEADER)", "COPY by_hand FROM %s (FORMAT csv, HEADER)", 1.2)
    yield load(bench, "json", "COPY (SELECT to_json(batch) FROM batch) TO %s", COPY_JSON, 0.5)
    yield Figure("files memory", peak(bench, bench.size(2**31)), peak(bench, bench.size(2**31 // 100)), unit="MB")
    yield one_among_many(bench)
