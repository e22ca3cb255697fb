"""A carrier's data, and each feature of the extension beside the SQL that one would write for it by hand."""

import collections
import pathlib

# "source" is a pipeline that makes the table {t}.  "job" keeps the table {h} equal to it, from the
# scans {new} that it has not seen.  "setup" creates {h} once {t} is loaded.
Feature = collections.namedtuple("Feature", "source job setup")

SCAN = "id bigint, parcel uuid, at timestamptz, depot text, status text, grams int, fee numeric(8,2), detail jsonb"
COPY = "CREATE TABLE {h} AS TABLE {t};"
BY_PARCEL = COPY + "CREATE INDEX ON {h} (parcel)"
APPEND = "INSERT INTO {h} SELECT * FROM {new}"
LOADS = """SELECT region, status, count(*) AS parcels, sum(grams) AS grams, max(grams) AS heaviest
    FROM parcels JOIN depots USING (depot) GROUP BY region, status"""
DAILY = "SELECT at::date AS day, depot, count(*) AS scans, sum(fee) AS fees FROM scans {} GROUP BY 1, 2"
CDC = """CREATE STREAMING TABLE {{t}} FLOW AUTO CDC FROM STREAM(scans) KEYS (parcel) APPLY AS DELETE WHEN status = 'lost'
    SEQUENCE BY id COLUMNS (parcel, id, depot, status) STORED AS SCD TYPE {}"""
REPEATS = "SELECT id FROM {} GROUP BY id HAVING count(*) > 1"

# The jobs rely on scans being committed in the order of their ids, which the flows do not.
FEATURES = {
    "view": Feature(
        "CREATE MATERIALIZED VIEW {t} AS " + LOADS,
        "REFRESH MATERIALIZED VIEW {h}",
        "CREATE MATERIALIZED VIEW {h} AS " + LOADS,
    ),
    "append": Feature("CREATE STREAMING TABLE {t} AS SELECT * FROM STREAM(scans)", APPEND, COPY),
    "replace_where": Feature(
        "CREATE STREAMING TABLE {t} FLOW REPLACE WHERE day >= DATE '{recent}' BY NAME " + DAILY.format(""),
        "DELETE FROM {h} WHERE day >= '{recent}'; INSERT INTO {h} " + DAILY.format("WHERE at >= '{recent}'"),
        COPY,
    ),
    "replace_using": Feature(
        """CREATE STREAMING TABLE {t} FLOW REPLACE USING (parcel) SEQUENCE BY id BY NAME
           SELECT parcel, id, depot, detail FROM STREAM(scans)""",
        """DELETE FROM {h} WHERE parcel IN (SELECT parcel FROM {new});
           INSERT INTO {h} SELECT DISTINCT ON (parcel) parcel, id, depot, detail FROM {new} ORDER BY parcel, id DESC""",
        BY_PARCEL,
    ),
    "scd_1": Feature(
        CDC.format(1),
        """MERGE INTO {h} h USING (SELECT DISTINCT ON (parcel) * FROM {new} ORDER BY parcel, id DESC) e ON h.parcel = e.parcel
           WHEN MATCHED AND e.status = 'lost' THEN DELETE
           WHEN MATCHED THEN UPDATE SET id = e.id, depot = e.depot, status = e.status
           WHEN NOT MATCHED AND e.status <> 'lost' THEN INSERT VALUES (e.parcel, e.id, e.depot, e.status)""",
        BY_PARCEL,
    ),
    "scd_2": Feature(
        CDC.format(2),
        """UPDATE {h} h SET __end_at = e.id FROM (SELECT parcel, min(id) AS id FROM {new} GROUP BY parcel) e
           WHERE h.parcel = e.parcel AND __end_at IS NULL;
           INSERT INTO {h} SELECT parcel, id, depot, status, id, next
           FROM (SELECT *, lead(id) OVER (PARTITION BY parcel ORDER BY id) AS next FROM {new}) e WHERE status <> 'lost'""",
        BY_PARCEL,
    ),
    "snapshot": Feature(
        "CREATE STREAMING TABLE {t} FLOW AUTO CDC FROM SNAPSHOT (SELECT * FROM parcels) KEYS (parcel)",
        """DELETE FROM {h} h WHERE NOT EXISTS (SELECT FROM parcels p WHERE p.parcel = h.parcel);
           MERGE INTO {h} h USING parcels e ON h.parcel = e.parcel
           WHEN MATCHED AND (h.depot, h.status, h.grams) IS DISTINCT FROM (e.depot, e.status, e.grams)
               THEN UPDATE SET depot = e.depot, status = e.status, grams = e.grams
           WHEN NOT MATCHED THEN INSERT VALUES (e.parcel, e.depot, e.status, e.grams)""",
        BY_PARCEL,
    ),
    "change_feed": Feature(
        """CREATE STREAMING TABLE {t} AS
           SELECT parcel, depot, status, grams, _change_type AS change FROM STREAM(parcels) WITH (READCHANGEFEED)""",
        "WITH taken AS (DELETE FROM queue RETURNING *) INSERT INTO {h} TABLE taken",
        COPY
        + """CREATE TABLE queue (LIKE {t});
           CREATE FUNCTION enqueue() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
               IF TG_OP = 'UPDATE' THEN
                   INSERT INTO queue VALUES (OLD.*, 'update_preimage'), (NEW.*, 'update_postimage');
               ELSE
                   INSERT INTO queue SELECT (coalesce(NEW, OLD)).*, lower(TG_OP);
               END IF;
               RETURN NULL;
           END $$;
           CREATE TRIGGER enqueue AFTER INSERT OR UPDATE OR DELETE ON parcels FOR EACH ROW EXECUTE FUNCTION enqueue()""",
    ),
    "window": Feature(
        """CREATE STREAMING TABLE {t} AS SELECT window.start AS hour, depot, count(*) AS scans, sum(fee) AS fees
           FROM STREAM(scans) WATERMARK at DELAY OF INTERVAL 30 MINUTES GROUP BY window(at, '1 hour'), depot""",
        """INSERT INTO {h} SELECT date_trunc('hour', at), depot, count(*), sum(fee) FROM scans
           WHERE at >= (SELECT max(hour) + '1 hour' FROM {h})
             AND at < (SELECT date_trunc('hour', max(at) - INTERVAL '30 minutes') FROM scans) GROUP BY 1, 2""",
        COPY + "CREATE INDEX ON {h} (hour)",
    ),
    "quarantine": Feature(
        """CREATE STREAMING TABLE {t} (CONSTRAINT weighed EXPECT (grams > 500) ON VIOLATION QUARANTINE,
               CONSTRAINT paid EXPECT (fee > 0.1) ON VIOLATION QUARANTINE) AS SELECT * FROM STREAM(scans)""",
        APPEND
        + """ WHERE grams > 500 AND fee > 0.1;
           INSERT INTO rejects SELECT *, now() FROM {new} WHERE (grams > 500 AND fee > 0.1) IS NOT TRUE""",
        COPY + "CREATE TABLE rejects AS SELECT scans.*, now() FROM scans JOIN {t}_quarantine USING (id)",
    ),
    "test": Feature(
        "CREATE STREAMING TABLE {t} AS SELECT * FROM STREAM(scans); CREATE TEST once AS " + REPEATS.format("{t}"),
        APPEND + ";" + REPEATS.format("{h}"),
        COPY,
    ),
    "retention": Feature(
        """CREATE STREAMING TABLE {t} PARTITION BY RANGE (at) EVERY INTERVAL 1 DAY RETAIN INTERVAL 60 DAYS
           AS SELECT * FROM STREAM(scans)""",
        "DROP TABLE IF EXISTS {h}_61;" + APPEND,
        "CREATE TABLE {h} (LIKE scans) PARTITION BY RANGE (at);"
        + "".join(
            f"CREATE TABLE {{h}}_{age} PARTITION OF {{h}} FOR VALUES FROM (current_date - {age}) TO (current_date - {age - 1});"
            for age in range(45)
        )
        + "INSERT INTO {h} TABLE {t}",
    ),
    "batches": Feature(
        "CREATE STREAMING TABLE {t} AS SELECT * FROM STREAM(scans) WITH (maxRowsPerTrigger = {batch})", APPEND, COPY
    ),
    "dialect": Feature(
        """SET pipelines.dialect = 'spark';
           CREATE STREAMING TABLE {t} AS SELECT id, date_format(at, "yyyy-MM-dd HH") AS hour, grams / 1000 AS kilos,
               regexp_extract(depot, "([0-9]+)", 1) AS number, nvl(upper(status), "?") AS status FROM STREAM(scans)""",
        """INSERT INTO {h} SELECT id, to_char(at, 'YYYY-MM-DD HH24'), grams / 1000::float8,
               substring(depot FROM '[0-9]+'), coalesce(upper(status), '?') FROM {new}""",
        COPY,
    ),
    "files": Feature(
        "CREATE STREAMING TABLE {t} AS SELECT * FROM STREAM read_files('{folder}/landing', schema => '" + SCAN + "')",
        "COPY {h} FROM '{folder}/newest.csv' (FORMAT csv, HEADER)",
        COPY,
    ),
}


class Carrier:
    """Thirty days of scans, most of them at a few depots and of recent parcels.  Each change brings 1% more."""

    def __init__(self, bench):
        self.bench, self.sql = bench, bench.sql
        self.rows, self.scans = max(bench.size(500_000), 2000), 0
        self.folder = pathlib.Path.cwd() / "carrier"
        (self.folder / "landing").mkdir(parents=True)
        self.origin, self.recent = self.sql("SELECT current_date - 42 AS origin, current_date - 15 AS recent")[0]
        self.sql(f"""
            CREATE TABLE depots AS SELECT 'depot-' || n AS depot, 'region ' || n % 12 AS region FROM generate_series(0, 300) n;
            ALTER TABLE depots ADD PRIMARY KEY (depot);
            CREATE TABLE parcels (parcel uuid PRIMARY KEY, depot text, status text, grams int);
            CREATE TABLE scans ({SCAN}, PRIMARY KEY (id));
            CREATE INDEX ON parcels (depot);
            CREATE INDEX ON scans (at);
            CREATE TABLE marks (job text PRIMARY KEY, id bigint);
            CREATE FUNCTION mark(text) RETURNS bigint STABLE LANGUAGE sql AS 'SELECT id FROM marks WHERE job = $1'""")
        self.add(self.rows)

    def add(self, rows):
        new = f"SELECT * FROM scans WHERE id > {self.scans}"
        self.sql(f"""
            INSERT INTO scans
            SELECT n, md5((n / 4 - floor(random() ^ 3 * {self.rows // 20}))::text)::uuid,
                   TIMESTAMPTZ '{self.origin}' + INTERVAL '30 days' * n / {self.rows} - random() * INTERVAL '20 minutes',
                   'depot-' || floor(random() ^ 3 * 300),
                   (ARRAY['sorted', 'loaded', 'delivered', 'lost'])[1 + floor(random() * 3.05)],
                   random() * 30000, random() * 20, jsonb_build_object('belt', n % 17, 'scanner', left(md5(n::text), 8))
            FROM generate_series({self.scans + 1}, {self.scans + rows}) n;
            INSERT INTO parcels SELECT DISTINCT ON (parcel) parcel, depot, status, grams FROM ({new}) s ORDER BY parcel, id DESC
            ON CONFLICT (parcel) DO UPDATE SET depot = excluded.depot, status = excluded.status
                WHERE (parcels.depot, parcels.status) <> (excluded.depot, excluded.status);
            DELETE FROM parcels WHERE status = 'lost';
            COPY ({new}) TO '{self.folder}/landing/{self.scans}.csv' (FORMAT csv, HEADER)""")
        newest = self.folder / "newest.csv"
        newest.unlink(missing_ok=True)
        newest.symlink_to(f"landing/{self.scans}.csv")
        self.scans += rows

    def change(self):
        self.add(self.rows // 100)

    def fill_in(self, text, name):
        return text.format(
            t=f"{name}_flow",
            h=f"{name}_by_hand",
            new=f"(SELECT * FROM scans WHERE id > mark('{name}')) new",
            recent=self.recent,
            batch=self.rows // 400,
            folder=self.folder,
        )

    def deploy(self, name):
        """Makes and loads the feature's pipeline and the tables of its job."""
        self.sql("SELECT FROM pipeline.deploy(%s, %s)", name, self.fill_in(FEATURES[name].source, name))
        self.sql("CALL pipeline.run(%s)", name)
        self.sql(self.fill_in(FEATURES[name].setup, name))
        self.sql("INSERT INTO marks VALUES (%s, %s)", name, self.scans)

    def job(self, name):
        text = FEATURES[name].job
        if "{new}" in text:
            text += f"; UPDATE marks SET id = (SELECT max(id) FROM scans) WHERE job = '{name}'"
        return self.fill_in(text, name)

    def check(self):
        """Each pipeline has made the same rows as its job."""
        for name in FEATURES:
            self.bench.check(f"{name}_flow", f"{name}_by_hand")
        self.bench.check("(SELECT id FROM quarantine_flow_quarantine)", "(SELECT id FROM rejects)")
