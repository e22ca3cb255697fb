"""Each feature of parcels.py as a job of pg_cron, against its hand-written job.  Each turn waits for a new minute."""

import time

from figure import Figure
from parcels import FEATURES, Carrier

PRELOAD = "pipeline_ext,pg_cron"
TURNS = 3


def run_jobs(bench, commands):
    """Has pg_cron run each command once, one at a time, and returns the milliseconds that it recorded for each."""
    schedule = bench.db.value("SELECT to_char(now() + INTERVAL '62 seconds', 'MI HH24 * * *')")
    jobs = {key: bench.db.value("SELECT cron.schedule(%s, %s)", schedule, command) for key, command in commands.items()}
    ended = """SELECT jobid, status, return_message, extract(epoch FROM end_time - start_time)::float8 * 1000 AS time
               FROM cron.job_run_details JOIN cron.job USING (jobid) WHERE end_time IS NOT NULL"""
    give_up = time.monotonic() + 900
    while len(runs := {run.jobid: run for run in bench.sql(ended)}) < len(jobs):
        assert time.monotonic() < give_up, "pg_cron has not run all the jobs"
        time.sleep(1)
    for run in runs.values():
        assert run.status == "succeeded", run.return_message
    bench.sql("SELECT cron.unschedule(jobid) FROM cron.job")
    return {key: runs[job].time for key, job in jobs.items()}


def run(bench):
    bench.sql("CREATE EXTENSION pg_cron")
    carrier = Carrier(bench)
    for name in FEATURES:
        carrier.deploy(name)
    commands = {(name, "run"): f"CALL pipeline.run('{name}')" for name in FEATURES}
    commands |= {(name, "by hand"): carrier.job(name) for name in FEATURES}
    for _ in range(TURNS):
        bench.settle()
        carrier.change()
        times = run_jobs(bench, commands)
        for name in FEATURES:
            bench.timings[name].append((times[name, "run"], times[name, "by hand"]))
    carrier.check()
    for name in FEATURES:
        yield Figure(f"{name}, pg_cron", *bench.medians(name))
