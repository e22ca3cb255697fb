"""Times the extension and a baseline in turns, on the same data, and checks that they agree."""

import collections
import statistics
import time


def milliseconds(action):
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1000


class Bench:
    def __init__(self, db, scale):
        self.db, self.scale = db, scale
        self.sql, self.define, self.refresh = db.sql, db.define, db.refresh
        self.timings = collections.defaultdict(list)
        self.sql("SELECT setseed(0)")

    def size(self, rows):
        return max(1, round(rows * self.scale))

    def settle(self):
        """Fresh statistics for the user's tables. The extension looks after its own."""
        tables = self.db.value("SELECT string_agg(tablename, ', ') FROM pg_tables WHERE schemaname = 'public'")
        self.sql(f"VACUUM ANALYZE {tables}")
        self.sql("CHECKPOINT")

    def race(self, extension, baseline, name=None):
        """Times each once. They take turns to go first, since the first warms the caches for the second."""
        timings = self.timings[name]
        if len(timings) % 2:
            first = milliseconds(baseline)
            timings.append((milliseconds(extension), first))
        else:
            timings.append((milliseconds(extension), milliseconds(baseline)))

    def medians(self, name=None):
        """The extension's and the baseline's."""
        return tuple(map(statistics.median, zip(*self.timings[name])))

    def check(self, dataset, reference, may_be_empty=False):
        """Both hold the same rows. Each is a table or a query in parentheses."""
        digest = "SELECT count(*) AS n, sum(hash_record_extended(r, 0)) FROM {} r"
        difference = "SELECT * FROM {} r EXCEPT ALL SELECT * FROM {} r LIMIT 5"
        (wanted,) = self.sql(digest.format(reference))
        assert wanted.n or may_be_empty, f"no rows in {reference}"
        if self.sql(digest.format(dataset)) != [wanted]:
            missing = self.sql(difference.format(reference, dataset))
            extra = self.sql(difference.format(dataset, reference))
            assert not missing and not extra, f"{dataset}: missing {missing}, extra {extra}"
