"""Refreshing a view after ten rows changed, against the same with a tenth of the rows in its sources."""

from data import Shop
from figure import Figure


def run(bench):
    shops = {name: Shop(bench, bench.size(rows), name) for name, rows in [("large", 2_000_000), ("small", 200_000)]}
    bench.settle()
    for name, shop in shops.items():
        bench.define(f"CREATE MATERIALIZED VIEW {name} AS {shop.totals}")
    bench.settle()
    for _ in range(31):
        for shop in shops.values():
            shop.change(10)
        bench.race(lambda: bench.refresh("large"), lambda: bench.refresh("small"))
    for name, shop in shops.items():
        bench.check(name, f"({shop.totals})")
    yield Figure("growth", *bench.medians(), at_most=1.5)
