# A small schema with a dataset of each kind, for the tests that move a database or interrupt it.
package Shop;

use strict;
use warnings;

use PipelineTest;
use Test::More;

# A sale's id is its time in minutes.  The delay outlasts any writer that a test holds back.
my $watermark = '(SELECT max(id) - 150 FROM sales)';
my $sessions = q{
	SELECT shelf, min(id) AS first, max(id) AS last FROM (
		SELECT *, count(*) FILTER (WHERE pause > 5) OVER (PARTITION BY shelf ORDER BY id) AS number FROM (
			SELECT id, shelf(item), id - lag(id) OVER (PARTITION BY shelf(item) ORDER BY id) AS pause FROM sales WHERE id % 40 < 30) p) n
	GROUP BY shelf, number};

# Upstream first.
my @datasets = (
	[ sales_copy => 'SELECT id, item, amount FROM sales' ],
	[ checked    => 'SELECT id, amount FROM sales WHERE amount > 0' ],
	[ latest     => 'SELECT item, id FROM sales s WHERE id = (SELECT max(id) FROM sales WHERE item = s.item)' ],
	[ merged     => 'SELECT item, max(id) FROM sales GROUP BY item' ],
	[ versions   => 'SELECT item, id, id, lead(id) OVER (PARTITION BY item ORDER BY id) FROM sales' ],
	[ recent     => 'SELECT id, amount FROM sales WHERE id > 50' ],
	[ by_name    => 'SELECT name, count(*), sum(amount), max(amount) FROM sales JOIN items ON item = items.id GROUP BY name' ],
	[ total      => 'SELECT count(*), avg(amount) FROM sales' ],
	[ hourly     => "SELECT item, count(*), sum(amount) FROM sales WHERE (id / 60 + 1) * 60 <= $watermark GROUP BY id / 60, item" ],
	[ rushes     => "$sessions HAVING max(id) + 5 <= $watermark" ],
	[ sold_items => 'SELECT DISTINCT item FROM sales' ],
	[ running    => 'SELECT item, count(*), sum(amount), count(DISTINCT amount) FROM sales GROUP BY item' ],
	[ repeats    => "SELECT a.id, b.id FROM sales a LEFT JOIN sales b ON a.item = b.item AND b.id - a.id BETWEEN 1 AND 10 AND b.amount > 3
					 WHERE b.id IS NOT NULL OR a.id + 10 < $watermark" ]);

# The dropped columns make a dump number the others anew, as it does the enum's values.
sub create_sources
{
	my ($node, $database) = @_;
	sql($node, q{
		CREATE TABLE items (gone int, id int PRIMARY KEY, name text);
		CREATE TABLE sales (gone int, id serial PRIMARY KEY, item int, amount numeric) PARTITION BY HASH (id);
		CREATE TABLE sales_0 PARTITION OF sales FOR VALUES WITH (MODULUS 2, REMAINDER 0);
		CREATE TABLE sales_1 PARTITION OF sales FOR VALUES WITH (MODULUS 2, REMAINDER 1);
		ALTER TABLE items DROP gone;
		ALTER TABLE sales DROP gone;
		CREATE TYPE shelf AS ENUM ('low', 'high');
		CREATE FUNCTION shelf(item int) RETURNS shelf RETURN CASE WHEN item % 2 = 0 THEN shelf 'low' ELSE 'high' END;
	}, $database);
	return;
}

sub create_datasets
{
	my ($node, $database) = @_;
	execute($node, q{
		CREATE STREAMING TABLE sales_copy AS SELECT id, item, amount FROM STREAM(sales);
		CREATE STREAMING TABLE checked (CONSTRAINT positive EXPECT (amount > 0) ON VIOLATION QUARANTINE)
			AS SELECT id, amount FROM STREAM(sales);
		CREATE STREAMING TABLE latest FLOW REPLACE USING (item) SEQUENCE BY id BY NAME SELECT item, id FROM STREAM(sales);
		CREATE STREAMING TABLE merged FLOW AUTO CDC FROM STREAM(sales) KEYS (item) SEQUENCE BY id COLUMNS item, id;
		CREATE STREAMING TABLE versions FLOW AUTO CDC FROM STREAM(sales) KEYS (item) SEQUENCE BY id COLUMNS item, id STORED AS SCD TYPE 2;
		CREATE STREAMING TABLE recent FLOW REPLACE WHERE id > 50 BY NAME SELECT id, amount FROM sales;
		CREATE MATERIALIZED VIEW by_name REFRESH POLICY INCREMENTAL STRICT AS
			SELECT name, count(*), sum(amount), max(amount) FROM sales JOIN items ON item = items.id GROUP BY name;
		CREATE MATERIALIZED VIEW total REFRESH POLICY INCREMENTAL STRICT AS SELECT count(*), avg(amount) FROM sales_copy;
		CREATE TEMPORARY VIEW dated AS SELECT id, item, amount, to_timestamp(id * 60) AS at FROM STREAM(sales);
		CREATE TEMPORARY VIEW timed AS SELECT * FROM STREAM(dated) WATERMARK at DELAY OF INTERVAL 150 MINUTES;
		CREATE STREAMING TABLE hourly AS SELECT item, count(*), sum(amount) FROM STREAM(timed) GROUP BY window(at, '1 hour'), item;
		CREATE STREAMING TABLE rushes AS SELECT shelf(item), min(id), max(id) FROM STREAM(timed)
			WHERE id % 40 < 30 GROUP BY 1, session_window(at, '5 minutes');
		CREATE STREAMING TABLE sold_items AS SELECT DISTINCT item FROM STREAM(sales);
		CREATE STREAMING TABLE running AS SELECT item, count(*), sum(amount), count(DISTINCT amount) AS prices FROM STREAM(sales) GROUP BY item;
		CREATE STREAMING TABLE repeats AS SELECT a.id, b.id AS next FROM STREAM(timed) a LEFT JOIN STREAM(timed) b
			ON a.item = b.item AND b.at - a.at BETWEEN '1 minute' AND '10 minutes' AND b.amount > 3
	}, $database);
	return;
}

sub create
{
	create_sources(@_);
	change(@_);
	create_datasets(@_);
	return;
}

our $change = q{
	INSERT INTO items SELECT i, 'item ' || i % 3 FROM generate_series(0, 6) i ON CONFLICT DO NOTHING;
	INSERT INTO sales (item, amount) SELECT i % 7, i % 11 - 1.5 FROM generate_series(1, 100) i;
	UPDATE items SET name = name || '+' WHERE id = 1;
};
our $refresh = join '', map { "SELECT FROM pipeline.refresh('$_->[0]');" } @datasets;

sub change
{
	my ($node, $database) = @_;
	return sql($node, $change, $database);
}

# Every dataset equals its query as it stands.
sub compare
{
	my ($node, $name, $database) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my @checks = map { "SELECT '$_->[0]', * FROM (" . difference(@$_) . ') d;' } @datasets,
	  [ '(SELECT id FROM checked_quarantine)' => 'SELECT id FROM sales WHERE amount <= 0' ];

	return is(sql($node, join('', @checks), $database), '', $name);
}

# And does after a refresh, which STRICT keeps from hiding lost changes behind a recompute.
sub check
{
	my ($node, $name, $database) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	sql($node, $refresh, $database);
	return compare($node, $name, $database);
}

sub drop_datasets
{
	my ($node, $name, $database) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	sql($node, "DROP TABLE $_->[0]", $database) for reverse @datasets;
	return is(sql($node, q{
		SELECT oid::regclass FROM pg_class c
		WHERE (relnamespace = 'pipeline_internal'::regnamespace AND relkind IN ('r', 'v', 'c') OR relname LIKE '%quarantine')
			AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = c.tableoid AND objid = c.oid AND deptype = 'e');
		SELECT tgname FROM pg_trigger WHERE tgname LIKE 'pipeline%';
		SELECT dataset FROM pipeline.flows;
	}, $database), '', $name);
}

1;
