"""Refreshing a view after ten rows changed, against REFRESH MATERIALIZED VIEW."""

from data import Shop
from figure import Figure


def run(bench):
    shop = Shop(bench, bench.size(2_000_000))
    bench.settle()
    bench.sql(f"CREATE MATERIALIZED VIEW by_hand AS {shop.totals}")
    bench.define(f"CREATE MATERIALIZED VIEW totals AS {shop.totals}")
    bench.settle()
    for _ in range(15):
        shop.change(10)
        bench.race(lambda: bench.refresh("totals"), lambda: bench.sql("REFRESH MATERIALIZED VIEW by_hand"))
        bench.check("totals", "by_hand")
    yield Figure("view_small_change", *bench.medians(), at_least=200)
