"""Each feature of parcels.py through each interface, against its hand-written job through the like interface."""

import subprocess
import time

from database import Connection
from figure import Figure
from parcels import FEATURES, Carrier

PRELOAD = "pipeline_ext"
TURNS = 7


def in_session(bench, statement):
    bench.sql(statement)


def in_new_session(_, statement):
    with Connection() as db:
        db.sql(statement)


def in_psql(_, statement):
    subprocess.run(["psql", "-Xq", "-c", statement], check=True, capture_output=True)


def by_worker(bench, name):
    """The time includes what the launcher takes to learn of the schedule, which is due at once."""
    ((start, _),) = bench.sql("SELECT now(), pipeline.configure(%s, schedule => 'EVERY 1 SECOND')", name)
    give_up = time.monotonic() + 300

    # If the update had begun first, pipeline.wait_for() would wait for the next poll of files or a snapshot.
    while not bench.db.value("SELECT fresh_as_of >= %s FROM pipeline.datasets WHERE dataset = %s", start, f"public.{name}_flow"):
        assert time.monotonic() < give_up, f"no worker has updated {name}"
        time.sleep(0.0005)


def by_program(_, name):
    subprocess.run(["pg_pipeline", "run", name], cwd="carrier", check=True, capture_output=True)


# Each is a way to update a pipeline, and a way to run a job.
INTERFACES = {
    "worker": (by_worker, in_session),
    "session": (lambda bench, name: in_session(bench, f"CALL pipeline.run('{name}')"), in_session),
    "connection": (lambda bench, name: in_new_session(bench, f"CALL pipeline.run('{name}')"), in_new_session),
    "program": (by_program, in_psql),
}


def write_project(carrier):
    for name, feature in FEATURES.items():
        (carrier.folder / f"{name}.sql").write_text(carrier.fill_in(feature.source, name))
    pipelines = "".join(f"  {name}: {{files: [{name}.sql]}}\n" for name in FEATURES)
    (carrier.folder / "pipeline.yml").write_text(f"pipelines:\n{pipelines}targets:\n  bench: {{schema: public}}\n")


def run(bench):
    carrier = Carrier(bench)
    write_project(carrier)
    for name in FEATURES:
        carrier.deploy(name)
    for _ in range(TURNS):
        bench.settle()
        time.sleep(1)  # the schedule's period
        for interface, (update, execute) in INTERFACES.items():
            carrier.change()
            for name in FEATURES:
                bench.race(lambda: update(bench, name), lambda: execute(bench, carrier.job(name)), (name, interface))
                if update is by_worker:
                    bench.sql("SELECT pipeline.configure(%s, schedule => 'NONE')", name)
                    time.sleep(0.1)  # the launcher spaces out its looks at the schedules
    carrier.check()

    figures = [Figure(f"{name}, {way}", *bench.medians((name, way))) for name in FEATURES for way in INTERFACES]
    yield from figures
    print("\nThe ten worst:")
    yield from sorted(figures, key=lambda figure: figure.baseline / figure.value)[:10]
