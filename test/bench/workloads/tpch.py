"""Refreshing the 22 TPC-H queries after 0.1% and 1% of the rows changed, against REFRESH MATERIALIZED VIEW."""

import collections
import statistics

import tpch
from figure import Figure

FRACTIONS = {"0.1%": 0.001, "1%": 0.01}
MEAN_SPEEDUPS = {"0.1%": 25, "1%": 7}
# With less data, some queries return no rows.
SMALLEST_SCALE = 0.1


def run(bench):
    scale = 0.3 * bench.scale
    queries = tpch.queries(scale)
    tpch.load(bench.db, scale)
    for name, query in queries.items():
        bench.sql(f"CREATE MATERIALIZED VIEW {name}_by_hand AS {query}")
        bench.define(f"CREATE MATERIALIZED VIEW {name} AS {query}")
    techniques = collections.defaultdict(set)
    for turn, share in enumerate(list(FRACTIONS) * 3):
        tpch.change(bench.db, FRACTIONS[share], turn)
        bench.settle()
        for name in queries:
            bench.race(
                lambda: techniques[name, share].add(bench.refresh(name).technique),
                lambda: bench.sql(f"REFRESH MATERIALIZED VIEW {name}_by_hand"),
                (name, share),
            )
            bench.check(name, f"{name}_by_hand", may_be_empty=scale < SMALLEST_SCALE)

    medians = {(name, share): bench.medians((name, share)) for share in FRACTIONS for name in queries}
    for (name, share), times in medians.items():
        yield Figure(f"tpch {name} {share}", *times, speedup=True, note="/".join(sorted(techniques[name, share])))
    for share, target in MEAN_SPEEDUPS.items():
        sides = zip(*(medians[name, share] for name in queries))
        yield Figure(f"tpch {share}", *map(statistics.geometric_mean, sides), at_least=target)
    yield Figure("tpch worst", *max(medians.values(), key=lambda times: times[0] / times[1]), at_most=1.5)
