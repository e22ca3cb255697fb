"""A TPC-H-shaped database, its 22 queries, and changes to it. It is not the audited benchmark."""

import math
import pathlib
import re

FOLDER = pathlib.Path(__file__).parent


def load(db, scale):
    """Scale 1 is six million lines. From 0.1 up, every query returns rows."""
    db.sql(f"SET tpch.scale = {scale}")
    db.sql((FOLDER / "load.sql").read_text())
    db.sql("VACUUM ANALYZE")


def queries(scale):
    # Among more parts, each has a smaller share.
    text = (FOLDER / "queries.sql").read_text().replace(":share", f"{0.00003 / scale:.10f}")
    return dict(re.findall(r"^-- (q\d\d):.*?\n(.*?);$", text, re.M | re.S))


def change(db, fraction, round):
    """One transaction that changes `fraction` of each of the five large tables. `round` picks the rows and values.

    Of the orders, with their lines, a third are new, a third are the oldest and go, and a third are updated.
    """
    salt = 100 + 10 * round

    def some(table, key, share):
        count = math.ceil(db.value(f"SELECT count(*) FROM {table}") * share)
        return f"(SELECT {key} FROM {table} ORDER BY hash_record_extended(ROW({key}), {salt}) LIMIT {count})"

    first, last = db.sql("SELECT min(o_orderkey), max(o_orderkey) FROM orders")[0]
    third = math.ceil((last - first + 1) * fraction / 3)
    db.sql(f"""
        DELETE FROM orders WHERE o_orderkey < {first + third};

        WITH revised AS (
            UPDATE lineitem
            SET l_quantity = l_quantity % 50 + 1, l_extendedprice = (l_quantity % 50 + 1) * generate.price(l_partkey),
                l_discount = generate.draw(l_orderkey * 8 + l_linenumber, {salt + 1}, 0, 10) * 0.01
            WHERE l_orderkey IN {some("orders", "o_orderkey", fraction / 3)}
            RETURNING l_orderkey, l_extendedprice * (1 - l_discount) * (1 + l_tax) AS charge)
        UPDATE orders SET o_totalprice = total, o_orderpriority = generate.priority(o_orderkey, {salt + 2})
        FROM (SELECT l_orderkey, sum(charge) AS total FROM revised GROUP BY l_orderkey) totals
        WHERE o_orderkey = l_orderkey;

        CALL generate.add_orders({last + 1}, {last + third});

        UPDATE customer
        SET c_acctbal = generate.draw(c_custkey, {salt + 3}, -99999, 999999) * 0.01,
            c_mktsegment = generate.segment(c_custkey, {salt + 4}),
            c_nationkey = (c_nationkey + 1) % 25, c_phone = generate.phone(c_custkey, (c_nationkey + 1) % 25)
        WHERE c_custkey IN {some("customer", "c_custkey", fraction)};

        UPDATE part
        SET p_size = p_size % 50 + 1, p_brand = left(p_brand, -1) || generate.draw(p_partkey, {salt + 5}, 1, 5)
        WHERE p_partkey IN {some("part", "p_partkey", fraction)};

        UPDATE partsupp
        SET ps_availqty = generate.draw(ps_partkey # ps_suppkey, {salt + 6}, 1, 9999),
            ps_supplycost = generate.draw(ps_partkey # ps_suppkey, {salt + 7}, 100, 100000) * 0.01
        WHERE (ps_partkey, ps_suppkey) IN {some("partsupp", "ps_partkey, ps_suppkey", fraction)}""")
