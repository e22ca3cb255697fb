"""Made-up rows that several workloads use."""

EVENT = "id bigint, at timestamptz, account int, amount numeric(10,2), note text"


def between(low, high):
    return f"({low} + floor(random() * {high - low + 1})::int)"


def make_events(bench):
    bench.sql(f"""
        CREATE TABLE batch ({EVENT});
        INSERT INTO batch
        SELECT n, TIMESTAMPTZ '2026-01-01' + n * INTERVAL '1 second', {between(1, 50_000)}, random() * 1000,
               'note ' || left(md5(n::text), 16)
        FROM generate_series(1, {bench.size(1_000_000)}) n""")


class Shop:
    """Sixty days of sales up to today, and their products. More sales bring more products and categories."""

    def __init__(self, bench, rows, name="shop"):
        self.sql, self.sales, products = bench.sql, f"{name}_sales", f"{name}_products"
        count = max(100, rows // 200)
        self.drawn = f"{between(1, count)}, {between(1, 9)}, random() * 100"
        self.sql(f"""
            CREATE TABLE {products} (id int PRIMARY KEY, name text, category text);
            INSERT INTO {products} SELECT n, 'product ' || n, 'category ' || n / 100 FROM generate_series(1, {count}) n;
            CREATE TABLE {self.sales} (id bigserial, day date, product int, quantity int, amount numeric(10,2));
            INSERT INTO {self.sales} (day, product, quantity, amount)
            SELECT current_date - 59 + (n * 60::bigint / {rows})::int, {self.drawn} FROM generate_series(0, {rows - 1}) n;
            ALTER TABLE {self.sales} ADD PRIMARY KEY (id);
            CREATE INDEX ON {self.sales} (day);
            CREATE INDEX ON {self.sales} (product)""")
        self.rows = rows
        joined = f"{self.sales} s JOIN {products} p ON p.id = s.product"
        self.details = f"SELECT s.id, s.day, p.name, p.category, s.quantity, s.amount FROM {joined}"
        self.totals = f"SELECT s.day, p.category, count(*) AS sales, sum(s.amount) AS amount FROM {joined} GROUP BY 1, 2"

    def change(self, rows, days=60):
        """Of that many sales in the last days, a third are deleted, a third updated and the rest new."""
        third = rows // 3
        first = self.rows - self.rows * days // 60 + 1
        some = f"id = ANY (ARRAY(SELECT {between(first, self.rows)} FROM generate_series(1, {third})))"
        self.sql(f"""
            DELETE FROM {self.sales} WHERE {some};
            UPDATE {self.sales} SET quantity = quantity + 1, amount = amount + 1 WHERE {some};
            INSERT INTO {self.sales} (day, product, quantity, amount)
            SELECT current_date - {between(0, days - 1)}, {self.drawn} FROM generate_series(1, {rows - 2 * third})""")
