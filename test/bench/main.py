"""Usage: main.py WORKLOAD SCALE

Runs a module of workloads/ on the server that test/scripts/bench has started, and prints its figures.
"""

import importlib
import sys

from bench import Bench
from database import Connection


def main(workload, scale):
    with Connection() as db:
        db.sql("CREATE EXTENSION pipeline_ext")
        missed = False
        for figure in importlib.import_module(f"workloads.{workload}").run(Bench(db, scale)):
            # The targets hold for the full sizes.
            verdict = figure.verdict() if scale == 1 else ""
            print(f"{figure}  {verdict}".rstrip(), flush=True)
            missed |= verdict == "MISSED"
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], float(sys.argv[2])))
