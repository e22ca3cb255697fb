# Random batches with late, missing and far-future times, against a model of the watermark rules.
# Times are whole minutes, so that many rows fall exactly on a boundary.
# Neither maxRowsPerTrigger, nor Spark's dialect, nor a restore in the middle of a batch may make a difference.
use strict;
use warnings;

use List::Util qw(max min sum0);
use PipelineTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = new_node('main', conf => ['client_min_messages = error']);
my ($NEVER, $FAR_FUTURE) = (-1e9, 1e9);
my $database = 'postgres';
my ($id, $clock, %delay) = (0, 0);

# Calls back with the rows of each batch, and the watermark before and after it.  Returns the last one.
sub replay
{
	my ($batches, $streams, $step) = @_;
	my %highest = map { $_ => $NEVER } @$streams;
	my $watermark = $NEVER;

	for my $batch (@$batches)
	{
		my @rows = grep { exists $highest{ $_->{stream} } } @$batch;
		my $before = $watermark;

		$highest{ $_->{stream} } = max($highest{ $_->{stream} }, $_->{t}) for grep { ($_->{t} // $FAR_FUTURE) < $FAR_FUTURE } @rows;
		$watermark = min(map { $highest{$_} - $delay{$_} } @$streams);
		$step->(\@rows, $before, $watermark);
	}
	return $watermark;
}

sub row { return join '|', map { $_ // '' } @_; }
sub summary { return (scalar @_, sum0(map { $_->{id} } @_)); }

sub window_ends
{
	my ($t, $size, $slide) = @_;
	return defined $t ? grep { ($_ - $size) % $slide == 0 } $t + 1 .. $t + $size : ();
}

# Each model returns the number of late rows, and then the table's rows.
sub windows
{
	my ($batches, $size, $slide) = @_;
	my ($late, %groups) = (0);
	my $watermark = replay($batches, ['a'], sub {
		my ($rows, $before) = @_;
		for my $row (@$rows)
		{
			my @open = grep { $_ > $before } window_ends($row->{t}, $size, $slide);

			$late++ unless @open;
			push @{ $groups{$_}{ $row->{k} // '' } }, $row for @open;
		}
	});
	return $late, map { my $end = $_; map { row($end, $_, summary(@{ $groups{$end}{$_} })) } keys %{ $groups{$end} } }
	  grep { $_ <= $watermark } keys %groups;
}

sub sessions
{
	my ($batches, $gap) = @_;
	my ($late, %open, @output) = (0);

	replay($batches, ['a'], sub {
		my ($rows, $before, $after) = @_;

		defined $_->{t} && $_->{t} + $gap > $before ? push @{ $open{ $_->{k} // '' } }, $_ : $late++ for @$rows;
		for my $key (keys %open)
		{
			my @waiting = sort { $a->{t} <=> $b->{t} } splice @{ $open{$key} };

			while (my @session = splice @waiting, 0, 1)
			{
				push @session, shift @waiting while @waiting && $waiting[0]{t} <= $session[-1]{t} + $gap;
				my $end = $session[-1]{t} + $gap;

				$end <= $after ? push @output, row($session[0]{t}, $end, $key, summary(@session)) : push @{ $open{$key} }, @session;
			}
		}
	});
	return $late, @output;
}

sub first_seen
{
	my $batches = shift;
	my ($late, %first) = (0);

	replay($batches, ['a'], sub {
		my ($rows, $before) = @_;
		defined $_->{t} && $_->{t} <= $before ? $late++ : ($first{ row(@$_{qw(k t)}) } //= $_->{id}) for @$rows;
	});
	return $late, values %first;
}

# It forgets no row, so it shows a state that is freed too early.
sub pairs
{
	my ($batches, $low, $high) = @_;
	my ($late, %timely, @pairs) = (0, a => [], b => []);
	my $watermark = replay($batches, [qw(a b)], sub {
		my ($rows, $before) = @_;
		defined $_->{t} && $_->{t} > $before ? push @{ $timely{ $_->{stream} } }, $_ : $late++ for @$rows;
	});

	for my $x (@{ $timely{a} })
	{
		push @pairs, map { [ $x, $_ ] }
		  grep { $x->{k} && ($_->{k} // 0) == $x->{k} && $_->{t} >= $x->{t} + $low && $_->{t} <= $x->{t} + $high } @{ $timely{b} };
	}
	return $late, $watermark, \@pairs, \%timely;
}

sub joined
{
	my ($batches, $type, $low, $high) = @_;
	my ($late, $watermark, $pairs, $timely) = pairs($batches, $low, $high);
	my %matched = map { $_->{id} => 1 } map { @$_ } @$pairs;
	my @lone_a = grep { !$matched{ $_->{id} } && $_->{t} + $high < $watermark } @{ $timely->{a} };
	my @lone_b = grep { !$matched{ $_->{id} } && $_->{t} - $low < $watermark } @{ $timely->{b} };

	return $late, (map { row($_->[0]{id}, $_->[1]{id}) } @$pairs),
	  (map { row($_->{id}, undef) } $type =~ /LEFT|FULL/ ? @lone_a : ()),
	  (map { row(undef, $_->{id}) } $type =~ /RIGHT|FULL/ ? @lone_b : ());
}

# A window over a join waits for as long as its rows can find a match.
sub joined_windows
{
	my ($batches, $size, $low, $high) = @_;
	my ($late, $watermark, $pairs) = pairs($batches, $low, $high);
	my %groups;

	push @{ $groups{ (window_ends($_->[0]{t}, $size, $size))[0] } }, $_->[1] for @$pairs;
	return $late, map { row($_, summary(@{ $groups{$_} })) } grep { $_ + max($high, 0) < $watermark } keys %groups;
}

sub totals
{
	my %groups;

	push @{ $groups{ $_->{k} // '' } }, $_ for grep { $_->{stream} eq 'a' } map { @$_ } @{ +shift };
	return 0, map { row($_, summary(@{ $groups{$_} })) } grep { @{ $groups{$_} } % 3 } keys %groups;
}

# For each table, its query and its model.  Those named "spark" are in that dialect.
sub random_flows
{
	my $options = shift;
	my ($size, $gap, $low) = (2 + int rand 5, 1 + int rand 3, -3 + int rand 6);
	my ($slide, $high) = (1 + int rand $size, $low + int rand 4);
	my ($x, $y) = map { "STREAM($_) $options WATERMARK t DELAY OF INTERVAL $delay{$_} MINUTES" } qw(a b);
	my $on = "a.k = b.k AND b.t BETWEEN a.t + '$low min' AND a.t + '$high min'";
	my $summary = 'count(*), sum(id)';

	note "size $size, slide $slide, gap $gap, bounds $low to $high, delays $delay{a} and $delay{b}";
	return (
		tumbling => [ "SELECT minute(window.end), k, $summary FROM $x GROUP BY window(t, '$size min'), k", \&windows, $size, $size ],
		sliding  => [ "SELECT minute(window.end), k, $summary FROM $x GROUP BY k, window(t, '$size min', '$slide min')", \&windows, $size, $slide ],
		sessions => [
			"SELECT minute((w).start) AS start, minute((w).end), k, count, sum "
			  . "FROM (SELECT session_window(t, '$gap min') AS w, k, $summary FROM $x GROUP BY w, k) s",
			\&sessions, $gap
		],
		firsts => [ "SELECT DISTINCT ON (k, t) id FROM $x ORDER BY k, t, id", \&first_seen ],
		totals => [ "SELECT k, $summary FROM STREAM(a) GROUP BY k HAVING count(*) % 3 > 0", \&totals ],
		joined_windows => [
			"SELECT minute(window.end), count(*), sum(b.id) FROM $x, $y WHERE $on GROUP BY window(a.t, '$size min')",
			\&joined_windows, $size, $low, $high
		],
		spark_windows => [
			qq{SELECT unix_timestamp(window.end) div 60 AS `end`, k, count_if(id > 0) AS n, sum(id) AS total FROM $x GROUP BY window(t, "$size minutes"), k},
			\&windows, $size, $size
		],
		spark_totals => [ "SELECT k, count(*) AS n, sum(id) AS total FROM STREAM(a) $options GROUP BY ALL HAVING n % 3 > 0", \&totals ],
		spark_join   => [
			"SELECT a.id, b.id AS other FROM $x a LEFT JOIN $y b ON a.k = b.k AND b.t BETWEEN a.t + INTERVAL $low MINUTES AND a.t + INTERVAL $high MINUTES",
			\&joined, 'LEFT', $low, $high
		],
		map { lc "${_}_join" => [ "SELECT a.id, b.id AS other FROM $x $_ JOIN $y ON $on", \&joined, $_, $low, $high ] } qw(INNER LEFT RIGHT FULL));
}

sub random_batch
{
	my @streams = @{ pick(['a'], ['b'], ([qw(a b)]) x 3) };

	$clock += pick(0, 1, 2, 3, 8);
	return map { +{ id => ++$id, stream => pick(@streams), k => pick(undef, 1, 1, 2, 3), t => pick(undef, $FAR_FUTURE, ($clock - int rand 8) x 20) } }
	  0 .. rand 12;
}

sub insert
{
	return join '', map { sprintf 'INSERT INTO %s VALUES (%d, %s, at(%s));', $_->{stream}, $_->{id}, $_->{k} // 'NULL', $_->{t} // 'NULL' } @_;
}

# The table's name, its late rows since it was loaded, and its rows.
sub report
{
	my $name = shift;
	return qq{
		SELECT '$name', (SELECT coalesce(sum((details #>> '{flow_progress,metrics,num_late_rows}')::int), 0)
			FROM pipeline.event_log('$name') WHERE id > (TABLE loaded)),
			string_agg(r, ' ' ORDER BY r COLLATE "C") FROM (SELECT translate(t::text, ',()', '|') AS r FROM $name t) rows;};
}

sub expected
{
	my ($name, $flow, $batches) = @_;
	my (undef, $model, @arguments) = @$flow;
	my ($late, @rows) = $model->($batches, @arguments);

	return row($name, $late, join ' ', sort @rows);
}

sub define
{
	my ($name, $query) = @_;
	my $dialect = $name =~ /^spark/ ? 'spark' : 'postgres';

	return "SET pipelines.dialect = '$dialect'; CREATE STREAMING TABLE $name AS $query";
}

sub move_to_restored_copy
{
	my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump.sql';

	$node->command_ok([ 'pg_dump', '--no-sync', '-f', $dump, $database ], 'dumped');
	$database .= '_copy';
	sql($node, "CREATE DATABASE $database");
	sql($node, "\\i $dump", $database);
	return;
}

seed();
sql($node, q{
	CREATE FUNCTION at(minute int) RETURNS timestamptz RETURN to_timestamp(minute * 60.0);
	CREATE FUNCTION minute(t timestamptz) RETURNS int IMMUTABLE RETURN extract(epoch FROM t) / 60;
	CREATE TABLE loaded AS SELECT 0::bigint AS event;
});
for my $round (1 .. 4)
{
	($clock, %delay) = (-20, map { $_ => int rand 5 } qw(a b));
	my %flows = random_flows($round % 2 ? '' : 'WITH (maxRowsPerTrigger = ' . pick(3, 4, 5) . ')');
	my @names = sort keys %flows;
	my $mark = 'UPDATE loaded SET event = (SELECT coalesce(max(id), 0) FROM pipeline.events);';
	my ($script, $output, @batches, @expected) = ($mark, '');

	sql($node, 'CREATE TABLE a (id int PRIMARY KEY, k int, t timestamptz); CREATE TABLE b (LIKE a INCLUDING ALL)', $database);
	execute($node, join(';', map { define($_, $flows{$_}[0]) } @names), $database);
	for my $step (1 .. 25)
	{
		my @batch = random_batch();
		my $full = rand() < 0.05 ? 'true' : 'false';
		my $refresh = join '', map { "SELECT FROM pipeline.refresh('$_');" } @names;

		@batches = $full eq 'true' ? [ (map { @$_ } @batches), @batch ] : (@batches, \@batch);
		$script .= insert(@batch) . pick('', '', "BEGIN; $refresh ROLLBACK;");
		if ($round % 4 == 2 && $step == 12)
		{
			$output = sql($node, $script . $refresh, $database);
			$script = '';
			move_to_restored_copy();
		}
		$script .= $mark if $full eq 'true';
		$script .= "CALL pipeline.run('$_', full_refresh => $full);" . report($_) for @names;
		push @expected, map { expected($_, $flows{$_}, \@batches) } @names;
	}
	$output .= "\n" . sql($node, $script, $database);
	is_deeply([ grep { $_ ne '' } split /\n/, $output ], \@expected, "round $round");
	sql($node, 'DROP TABLE ' . join(', ', @names, 'a', 'b'), $database);
}

done_testing();
