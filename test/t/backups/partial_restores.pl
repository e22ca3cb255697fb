# A restore that is done in steps, or lacks a part of the catalog, gives the right rows or stops with a way out.
use strict;
use warnings;

use PipelineTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = new_node('main');
my $folder = PostgreSQL::Test::Utils::tempdir;
my $copies = 0;

my $source = q{
	CREATE STREAMING TABLE archive (CONSTRAINT known EXPECT (id <> 3) ON VIOLATION DROP ROW) AS SELECT * FROM STREAM(sale);
	CREATE STREAMING TABLE early AS SELECT * FROM STREAM(app.visit);
	CREATE STREAMING TABLE refunds AS SELECT * FROM STREAM(refund);
	CREATE STREAMING TABLE latest FLOW AUTO CDC FROM STREAM(sale) KEYS (shop) SEQUENCE BY id;
	CREATE STREAMING TABLE fed AS SELECT id FROM STREAM(app.visit) WITH (READCHANGEFEED);
	CREATE STREAMING TABLE recent FLOW REPLACE WHERE id > 1 BY NAME SELECT * FROM sale;
	CREATE MATERIALIZED VIEW counted AS SELECT shop, count(*) FROM sale GROUP BY shop};
my %queries = (
	archive => 'SELECT * FROM sale WHERE id <> 3',
	early => 'TABLE app.visit',
	refunds => 'TABLE refund',
	latest => 'SELECT DISTINCT ON (shop) * FROM sale ORDER BY shop, id DESC',
	fed => 'TABLE app.visit',
	recent => 'SELECT * FROM sale WHERE id > 1',
	counted => 'SELECT shop, count(*) FROM sale GROUP BY shop');
my $deploy = "SELECT FROM pipeline.deploy('p', \$\$$source\$\$)";
my $all = join ' ', sort keys %queries;

# A dump has the schema "app" before the extension's catalog, and "public" after it.
sql($node, qq{
	CREATE TABLE sale (id int, shop int, note text);
	CREATE TABLE refund (id int);
	CREATE SCHEMA app;
	CREATE TABLE app.visit (id int PRIMARY KEY) PARTITION BY HASH (id);
	CREATE TABLE app.visit_0 PARTITION OF app.visit FOR VALUES WITH (MODULUS 2, REMAINDER 0);
	CREATE TABLE app.visit_1 PARTITION OF app.visit FOR VALUES WITH (MODULUS 2, REMAINDER 1);
	INSERT INTO sale VALUES (1, 1), (2, 2); INSERT INTO app.visit VALUES (1), (2); UPDATE sale SET note = 'seen';
	$deploy; CALL pipeline.run('p');
	INSERT INTO sale VALUES (3, 1), (4, 2); INSERT INTO app.visit VALUES (3), (4)});

sub dump_of
{
	my ($database, @options) = @_;
	my $dump = "$folder/" . ++$copies;

	run_log([ 'pg_dump', '-Fc', @options, '--no-sync', '-f', $dump, $node->connstr($database) ]) or die 'pg_dump failed';
	return $dump;
}

# Each step is the options of a pg_restore, or some SQL.  Returns the new database's name.
sub restore
{
	my ($dump, @steps) = @_;
	my $copy = 'copy' . ++$copies;

	sql($node, "CREATE DATABASE $copy");
	go_on($copy, $dump, @steps);
	return $copy;
}

sub go_on
{
	my ($copy, $dump, @steps) = @_;

	for my $step (@steps)
	{
		if (ref $step)
		{
			run_log([ 'pg_restore', '--exit-on-error', @$step, '-d', $node->connstr($copy), $dump ]) or die "pg_restore @$step failed";
		}
		else
		{
			sql($node, $step, $copy);
		}
	}
	return;
}

# Refreshes each dataset, and names those that stop with 55000.  A wrong row or another error shows too.
sub stopped
{
	my ($database, $options) = @_;
	my $script = '';

	$options //= '';
	for my $name (sort keys %queries)
	{
		my $difference = PipelineTest::difference($name, $queries{$name});

		$script .= qq{
			DO \$\$ BEGIN
				PERFORM pipeline.refresh('$name' $options);
				IF EXISTS ($difference) THEN RAISE 'wrong rows in $name'; END IF;
			EXCEPTION WHEN object_not_in_prerequisite_state THEN RAISE INFO '$name';
			END \$\$;};
	}
	my (undef, undef, $stderr) = $node->psql($database, "SET client_min_messages = error; $script", on_error_stop => 0);
	return join ' ', $stderr =~ /(?:INFO|ERROR):  (.*)/g;
}

sub recovers
{
	my ($database, $name, $options) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	is(stopped($database, ', full_refresh => true' . ($options // '')), '', "$name: a full refresh is the way out");
	sql($node, 'INSERT INTO sale VALUES (90, 1); INSERT INTO app.visit VALUES (90); INSERT INTO refund VALUES (90)', $database);
	return is(stopped($database), '', "$name: and all goes on");
}

my $dump = dump_of('postgres');
my @before = ([ '--section=pre-data', '--section=data' ]);
my $after = ['--section=post-data'];
my $copy;

is(stopped(restore($dump, $_)), '', "pg_restore @$_ needs no repair") for [], ['-j4'], ['-1'];
is(stopped(restore(dump_of('postgres', $_), [])), '', "nor does pg_dump $_") for '--inserts', '--load-via-partition-root';
is(stopped(restore($dump, @before, 'VACUUM FULL', $after, 'INSERT INTO sale VALUES (5, 1); INSERT INTO refund VALUES (1)')),
	'', 'nor do sections, with writes after the last');

$copy = restore($dump, []);
my (undef, undef, $error) = $node->psql($copy, 'DELETE FROM counted');
like($error, qr/cannot change materialized view/, 'a restored view refuses writes');
(undef, undef, $error) = $node->psql('postgres', 'SET check_function_bodies = off; DELETE FROM counted');
like($error, qr/cannot change materialized view/, "and a live one refuses a restore's");

for my $data (['-a'], [ '-a', '--disable-triggers' ])
{
	$copy = restore($dump, ['-s'], $data);
	like(stopped($copy), qr/^archive early fed latest( refunds)?$/, "the schema and then @$data: streams stop");

	# The rows of a streaming table that come after its guard count as a user's.
	recovers($copy, "@$data", ', allow_data_loss => true');
}
like(stopped(restore($dump, ['-s'], 'INSERT INTO refund VALUES (1)', ['-a'])), qr/^archive early fed latest refunds$/,
	'a write before the catalog is loaded is missed');
$copy = restore(dump_of('postgres', '--exclude-table-data=sale'), []);
go_on($copy, $dump, [ '-a', '-t', 'sale' ]);
is(stopped($copy), 'archive latest', 'but its rows cannot be loaded afterwards');

for (
	[ 'INSERT INTO sale VALUES (5, 1)', 'archive latest' ],
	[ 'DELETE FROM sale WHERE id = 4', 'archive latest' ],
	[ "UPDATE sale SET note = 'other' WHERE id = 4; VACUUM FULL sale", 'archive latest' ],
	[ 'DELETE FROM sale WHERE id = 4; VACUUM sale; INSERT INTO sale VALUES (5, 1)', 'archive latest' ],
	[ "DELETE FROM sale WHERE id = 4; INSERT INTO sale VALUES (4, 2, 'other')", 'archive latest' ],
	[ 'INSERT INTO refund VALUES (1)', 'refunds' ],
	[ 'INSERT INTO app.visit VALUES (5)', 'early fed' ])
{
	my ($write, $streams) = @$_;

	$copy = restore($dump, @before, $write, $after);
	is(stopped($copy), $streams, "before post-data, $write");
}
is(stopped(restore(dump_of($copy), [])), 'early fed', 'a second dump does not forget that');
recovers($copy, 'a write before post-data');

$copy = restore($dump, @before);
is(stopped($copy), $all, 'nothing is refreshed before post-data');
go_on($copy, $dump, $after);
is(stopped($copy), '', 'and nothing is amiss after it');

# Values of any type are compared, whatever the two databases' encodings and settings.
sql($node, $_) for "CREATE DATABASE latin ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0", "ALTER DATABASE latin SET timezone = 'Asia/Tokyo'",
  "ALTER DATABASE latin SET bytea_output = escape", "CREATE DATABASE unicode ENCODING 'UTF8' LOCALE 'C' TEMPLATE template0";
sql($node, q{
	CREATE EXTENSION pipeline_ext;
	CREATE TYPE mood AS ENUM ('glad');
	CREATE TABLE varied AS SELECT chr(233) AS word, ARRAY[now()] AS times, 'ab'::bytea AS bytes, 0.1::float8 AS share, 1.50 AS price,
		ARRAY['glad'::mood] AS moods, '{"b": 1, "a": [2]}'::jsonb AS document, 'mood'::regtype AS named;
	SELECT pipeline.execute('CREATE STREAMING TABLE words AS SELECT word FROM STREAM(varied)')}, 'latin');
go_on('unicode', dump_of('latin'), []);
is(sql($node, q{SELECT technique FROM pipeline.refresh('words')}, 'unicode'), 'no_op', 'a restore into another encoding needs no repair');

# Streams can do without none of these, and no dataset without those of its definition.
my $streams = 'archive early fed latest refunds';
my %needed = (
	change_log => $streams,
	input => $streams,
	progress => $streams,
	mirror => 'latest',
	sequenced_log => 'fed',
	note => 'fed',
	era => $all,
	dataset => $all,
	flow => $all,
	expectation => 'archive');

sub redeploys
{
	my ($database, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	sql($node, $deploy, $database);
	unlike(stopped($database), qr/wrong/, "$name: the same text deploys, and no row is doubled");
	is(stopped($database, ', full_refresh => true, allow_data_loss => true'), '', "$name: the tables can be rebuilt");
	sql($node, 'INSERT INTO sale VALUES (90, 1); INSERT INTO app.visit VALUES (90)', $database);
	is(stopped($database), '', "$name: and all goes on");
	return is(sql($node, 'SELECT sum(retained_changes) FROM pipeline.change_logs', $database), 0, "$name: logs are pruned");
}

for my $table (split /\n/, sql($node, q{
	SELECT relname FROM pg_class, pg_extension WHERE extname = 'pipeline_ext' AND pg_class.oid = ANY (extconfig) ORDER BY 1}))
{
	$copy = restore(dump_of('postgres', "--exclude-table-data=pipeline_internal.$table"), []);
	sql($node, 'INSERT INTO sale VALUES (5, 1); INSERT INTO app.visit VALUES (5)', $copy);
	execute($node, join(';', map { "CREATE MATERIALIZED VIEW new_$_ AS TABLE refund" } 1 .. 8), $copy) if $table =~ /_number$/;
	is(stopped($copy), $needed{$table} // '', "without the rows of $table");
	if ($table =~ /^(dataset|flow|expectation|input)$/)
	{
		redeploys($copy, "without $table");
	}
	elsif ($needed{$table} && $table ne 'era')
	{
		recovers($copy, "without $table", $table =~ /^(change_log|mirror|progress)$/ ? ', allow_data_loss => true' : '');
	}
}
is(stopped(restore(dump_of(restore(dump_of('postgres', '--exclude-table-data=pipeline_internal.flow'), [])), [])),
	$all, 'a second dump does not forget a lost definition');

# The catalog's rows for an excluded table cannot be loaded, and a COPY fails as a whole.
sub restore_with_errors
{
	my ($dump) = @_;
	my $copy = restore($dump);

	run_log([ 'pg_restore', '-d', $node->connstr($copy), $dump ]);
	return $copy;
}

redeploys(restore_with_errors(dump_of('postgres', '-T', $_)), "-T $_") for qw(archive latest counted);
$copy = restore_with_errors(dump_of('postgres', '-T', 'refund'));
sql($node, 'CREATE TABLE refund (id int)', $copy);
is(stopped($copy), $all, '-T of a source: nothing pretends to be refreshed');
redeploys($copy, '-T of a source');

$copy = restore_with_errors(dump_of('postgres', '-T', 'counted', '--inserts'));
sql($node, $deploy, $copy);
is(stopped($copy), '', 'with --inserts, only the excluded dataset is lost');
is(sql($node, 'SELECT sum(retained_changes) FROM pipeline.change_logs', $copy), 0, 'and it holds no changes back');

done_testing();
