"""The whole server's processor time under 1,000 schedules with nothing to do, against the clock. Needs Linux's /proc."""

import itertools
import os
import pathlib
import time

from figure import Figure

PRELOAD = "pipeline_ext"
SCHEDULES = ("SCHEDULE EVERY 1 SECOND", "SCHEDULE EVERY 1 MINUTE", "TRIGGER ON UPDATE")
WATCHED_SECONDS = 30


def status(pid):
    """The fields of /proc/PID/stat that follow the command."""
    return pathlib.Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def server_milliseconds(db):
    """Processes that have ended count too: the postmaster has their time."""
    pids = [row.pid for row in db.sql("SELECT pid FROM pg_stat_activity")]
    postmaster = status(db.value("SELECT pg_backend_pid()"))[1]
    ticks = sum(int(field) for pid in (postmaster, *pids) for field in status(pid)[11:15])
    return ticks * 1000 / os.sysconf("SC_CLK_TCK")


def wait_for(db, condition):
    give_up = time.monotonic() + 300
    while not db.value(f"SELECT {condition}"):
        assert time.monotonic() < give_up, f"still not {condition}"
        time.sleep(0.1)


def run(bench):
    for number, schedule in zip(range(bench.size(1000)), itertools.cycle(SCHEDULES)):
        bench.sql(f"CREATE TABLE source_{number} AS SELECT 1 AS id")
        bench.define(f"CREATE STREAMING TABLE copy_{number} {schedule} AS SELECT id FROM STREAM(source_{number})")
    time.sleep(5)
    wait_for(bench.db, "count(*) = 0 FROM pg_stat_activity WHERE backend_type = 'pipeline_ext worker'")

    next_id = "SELECT pg_snapshot_xmax(pg_current_snapshot())::text"
    first_id, before = bench.db.value(next_id), server_milliseconds(bench.db)
    time.sleep(WATCHED_SECONDS)
    spent = server_milliseconds(bench.db) - before
    assert bench.db.value(next_id) == first_id, "idle schedules have used transaction ids"

    bench.sql("INSERT INTO source_0 VALUES (2)")
    wait_for(bench.db, "count(*) = 2 FROM copy_0")
    yield Figure("idle_schedules", spent, WATCHED_SECONDS * 1000, at_most=0.01)
