# Random queries are maintained incrementally through random changes, and give what the plain query does.
#
#   SEED      chooses the queries and the changes
#   QUERIES   how many
#   BATCH     runs only this batch, and shows its tables and changes if it fails
#
# Before PostgreSQL 18, the plain query is itself wrong if two keys of its grouping sets are one column
# under two names.  So run a failing batch on 18 too.
use strict;
use warnings;

use PipelineTest;
use RandomQuery;
use Test::More;
use Time::HiRes 'time';

my $batch_size = 50;
my $rounds = 4;
my $queries = $ENV{QUERIES} || 800;
my $seed = seed();
my $node = new_node('main', conf => [ 'jit = off', 'autovacuum = off', 'client_min_messages = error', 'log_min_messages = log' ]);
my %count = (checked => 0, skipped => 0, failed => 0);

# Each function returns NULL if all is well, "skipped", or what is wrong.  A query takes no further part after either.
sql($node, q{
	CREATE TABLE live (name text PRIMARY KEY, expected text, actual text);

	-- Before PostgreSQL 18, Memoize can give a LATERAL item the values of another row.
	CREATE FUNCTION rows_of(query text) RETURNS text[] LANGUAGE plpgsql SET enable_memoize = off AS $$
	DECLARE
		result text[];
	BEGIN
		EXECUTE format('SELECT ARRAY(SELECT q::text FROM (%s) q ORDER BY 1)', query) INTO result;
		RETURN result;
	END $$;

	CREATE FUNCTION surplus(a text[], b text[]) RETURNS text
		RETURN ARRAY(SELECT unnest(a) EXCEPT ALL SELECT unnest(b) LIMIT 5)::text;

	CREATE FUNCTION attempt(dataset text, definition text = NULL) RETURNS text LANGUAGE plpgsql AS $$
	DECLARE
		queries live;
		expected text[];
		actual text[];
		result pipeline.refresh_result;
		problem text;
	BEGIN
		SELECT * INTO queries FROM live WHERE name = dataset;
		IF NOT FOUND THEN
			RETURN NULL;
		END IF;
		BEGIN
			expected := rows_of(queries.expected);
			IF cardinality(expected) > 2000 THEN
				problem := 'skipped';
			ELSIF definition IS NOT NULL THEN
				PERFORM pipeline.execute(definition);
			ELSE
				IF dataset LIKE '%7' THEN
					PERFORM pipeline.explain_analyze(dataset::regclass);
				END IF;
				SELECT * INTO STRICT result FROM pipeline.refresh(dataset::regclass);
				IF result.technique NOT IN ('incremental', 'no_op') THEN
					problem := format('%s: %s', result.technique, result.reason);
				END IF;
			END IF;
			IF problem IS NULL THEN
				actual := rows_of(queries.actual);
				IF actual <> expected THEN
					problem := format('missing %s, extra %s', surplus(expected, actual), surplus(actual, expected));
				END IF;
			END IF;
		EXCEPTION WHEN OTHERS OR query_canceled THEN
			problem := CASE WHEN expected IS NULL THEN 'skipped' ELSE format('%s %s', SQLSTATE, SQLERRM) END;
		END;
		IF problem IS NOT NULL THEN
			DELETE FROM live WHERE name = dataset;
		END IF;
		RETURN replace(problem, E'\n', ' ');
	END $$;
});

# The statements that register a query and define its dataset.
sub define
{
	my ($name, $query) = @_;
	my $ranged = rand() < 0.2;
	my $range = $ranged ? " WHERE $query->{predicate}" : '';
	my $policy = 'REFRESH POLICY INCREMENTAL STRICT';

	$query->{definition} = $ranged
	  ? "CREATE STREAMING TABLE $name $policy FLOW REPLACE$range BY NAME $query->{sql}"
	  : "CREATE MATERIALIZED VIEW $name $policy AS $query->{sql}";

	# OFFSET keeps the range out of the query that the dataset is compared with.
	return "DO \$do\$ BEGIN $query->{views} INSERT INTO live VALUES ('$name', "
	  . "\$\$SELECT $query->{compared} FROM (SELECT * FROM ($query->{sql}) q OFFSET 0) q$range\$\$, \$\$SELECT $query->{compared} FROM $name$range\$\$); "
	  . "EXCEPTION WHEN OTHERS THEN END \$do\$;\n"
	  . "SELECT '$name', 0, CASE WHEN EXISTS (SELECT FROM live WHERE name = '$name') THEN attempt('$name', \$\$$query->{definition}\$\$) ELSE 'skipped' END;";
}

sub run_batch
{
	my $batch = shift;

	srand $seed * 100_003 + $batch;

	# Some batches have more rows than ORDER BY ... LIMIT keeps in reserve, and simpler queries.
	my ($rows, @relations) = $batch % 8 ? (7, 1, 2, 2, 3, 3, 4, 4, 5, 6, 8) : (120, 1, 1, 1, 2);
	my @data = (random_tables($rows), map { random_changes() } 1 .. $rounds);
	my @names = map { "q$_" } 1 .. $batch_size;
	my %query = map { $_ => random_query($_, pick(@relations)) } @names;
	my @steps = map { [ $_, 0, define($_, $query{$_}) ] } @names;

	# A dataset that sits a round out gets the changes of two.
	for my $round (1 .. $rounds)
	{
		my @due = grep { $round == $rounds || rand() < 0.85 } @names;

		push @steps, map { [ $due[$_], $round, ($_ ? '' : "$data[$round]\n") . "SELECT '$due[$_]', $round, attempt('$due[$_]');" ] } 0 .. $#due;
	}

	# Tables as small as these get no subtotals by default.
	my $settings = $batch % 2 ? '' : 'SET pipeline_ext.min_rows_per_subtotal = 0;';

	# Dropping a database is much faster than dropping what is in it.
	sql($node, 'DROP DATABASE IF EXISTS batch; CREATE DATABASE batch TEMPLATE postgres STRATEGY file_copy', 'template1');

	my ($status, $stdout, $stderr) = $node->psql('batch', join "\n", "SET statement_timeout = '10s';", $settings, $data[0], map { $_->[2] } @steps);
	my @results = map { [ split /\|/, $_, 3 ] } split /\n/, $stdout;

	push @results, [ @{ $steps[@results] // $steps[-1] }[ 0, 1 ], $stderr ] if $status != 0;

	my @skipped = grep { $_->[2] eq 'skipped' } @results;
	my @failed = grep { $_->[2] ne '' && $_->[2] ne 'skipped' } @results;

	$count{skipped} += @skipped;
	$count{failed} += @failed;
	$count{checked} += $batch_size - @skipped;
	is(scalar @failed, 0, "batch $batch");
	diag "SEED=$seed BATCH=$batch, round $_->[1]: $_->[2]\n    $query{$_->[0]}{views} $query{$_->[0]}{definition}" for @failed;
	diag map { "-- round $_\n$data[$_]\n" } 0 .. $rounds if @failed && $ENV{BATCH};

	if ($status != 0)
	{
		$node->stop('immediate', fail_ok => 1);
		$node->start;
	}
	return;
}

my $start = time;

run_batch($_) for $ENV{BATCH} ? $ENV{BATCH} : 1 .. ($queries + $batch_size - 1) / $batch_size;
cmp_ok($count{skipped}, '<', $count{checked} / 5, 'PostgreSQL accepts most of the queries');
diag sprintf 'SEED=%d: %d queries checked, %d failed, %d skipped, %.0f a second', $seed, @count{qw(checked failed skipped)},
  $count{checked} / (time - $start);

done_testing();
