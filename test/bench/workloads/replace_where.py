"""Refreshing a REPLACE WHERE flow after 1% of its range changed, against deleting and inserting the range."""

from data import Shop
from figure import Figure


def run(bench):
    shop = Shop(bench, bench.size(2_000_000))
    recent = "day > current_date - 7"
    bench.sql(f"CREATE TABLE by_hand AS {shop.details} ORDER BY day; CREATE INDEX ON by_hand (day)")
    bench.settle()
    bench.define(f"CREATE STREAMING TABLE details CLUSTER BY (day) FLOW REPLACE WHERE {recent} BY NAME {shop.details}")
    bench.refresh("details", replace_where="day <= current_date - 7")
    bench.refresh("details")
    for _ in range(5):
        shop.change(bench.size(2_000_000 * 7 / 60 / 100), days=7)
        bench.settle()
        bench.race(
            lambda: bench.refresh("details"),
            lambda: bench.sql(f"DELETE FROM by_hand WHERE {recent}; INSERT INTO by_hand {shop.details} WHERE {recent}"),
        )
        bench.check("details", "by_hand")
    yield Figure("replace_where", *bench.medians(), at_least=10)
