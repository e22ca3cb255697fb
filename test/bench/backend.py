"""What an action costs a backend that has done nothing before it. Needs Linux's /proc."""

import collections
import concurrent.futures
import pathlib
import re

from bench import milliseconds
from database import Connection

Cost = collections.namedtuple("Cost", "milliseconds megabytes")
SAMPLE_SECONDS = 0.002


def private_megabytes(pid):
    status = pathlib.Path(f"/proc/{pid}/status").read_text()
    return int(re.search(r"^RssAnon:\s*(\d+) kB", status, re.M)[1]) / 1024


def cost(action, **settings):
    """Calls action with a new connection. The memory is the highest sample, so a very brief peak can be missed."""
    with Connection() as db, concurrent.futures.ThreadPoolExecutor(1) as pool:
        for name, value in settings.items():
            db.sql(f"SET {name} = %s", value)
        pid = db.value("SELECT pg_backend_pid()")
        peak = private_megabytes(pid)
        timing = pool.submit(milliseconds, lambda: action(db))
        while concurrent.futures.wait([timing], SAMPLE_SECONDS).not_done:
            peak = max(peak, private_megabytes(pid))
        return Cost(timing.result(), max(peak, private_megabytes(pid)))
