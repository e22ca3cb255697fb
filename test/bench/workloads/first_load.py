"""Creating a materialized view, against CREATE TABLE AS."""

from data import Shop
from figure import Figure


def run(bench):
    shop = Shop(bench, bench.size(2_000_000))
    bench.settle()
    for _ in range(5):
        bench.sql("DROP TABLE IF EXISTS totals, by_hand")
        bench.race(
            lambda: bench.define(f"CREATE MATERIALIZED VIEW totals AS {shop.totals}"),
            lambda: bench.sql(f"CREATE TABLE by_hand AS {shop.totals}"),
        )
        bench.check("totals", "by_hand")
    yield Figure("first_load", *bench.medians(), at_most=1.25)
