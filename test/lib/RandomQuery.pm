# Random tables, changes to them, and well-typed queries that have only one right result.
#
# A column is { sql, type }, and a scope is a list of columns.  Those marked "outer" belong to an
# enclosing query; those marked "private" cannot be spelled in a subquery.
#
# 1.0 equals 1.00, and where a query keeps one of equal values it may keep either.  So an exact query
# trims the scale before each such choice, and is compared digit for digit; any other chooses freely,
# and is compared by value.
package RandomQuery;

use strict;
use warnings;

use Exporter 'import';
use List::Util qw(shuffle);
use PipelineTest qw(pick);
use RandomQuery::Joins ();
use RandomQuery::Subqueries ();
use RandomQuery::Windows ();

our @EXPORT = qw(random_tables random_changes random_query);

our @types = qw(int int int numeric text bool date);
my %values = (
	int     => [ 0 .. 4 ],
	numeric => [qw(0.0 1::numeric 1.0 1.00 1.5 2.0 2.50 2.5)],
	text    => [ map { "'$_'::text" } '', qw(a b ab B) ],
	bool    => [qw(true false)],
	date    => [ map { "day($_)" } -2 .. 2 ]);
my %to_int = (int => '%s', numeric => '(%s)::int', text => 'length(%s)', bool => '(%s)::int', date => '(%s - day(-2))');
my %from_int = (int => '%s', numeric => '(%s * 0.5)', text => q{left('aba', %s)}, bool => '(%s %% 2 = 1)', date => '(day(-2) + %s %% 5)');
my %type_of = (id => 'int', a => 'int', b => 'int', n => 'numeric', s => 'text', f => 'bool', d => 'date');
my %tables = (
	keyed  => { columns => [qw(id a b n s f d)], key => 'id' },
	paired => { columns => [qw(a s b n d)],      key => 'a, s' },
	bag    => { columns => [qw(a b n s f)] },
	narrow => { columns => [qw(a b)] },
	parted => { columns => [qw(id a n s d)] });
my @tables = sort keys %tables;

# Of the query being made.  $budget is how many more relations it may read.
our ($names, $budget, $exact, $prefix, @views, @ctes);

sub chance { return rand() < shift; }
sub list { return join ', ', @_; }
sub some { my ($most, @all) = @_; return grep { defined } (shuffle @all)[ 0 .. rand $most ]; }
sub sql_of { return map { $_->{sql} } @_; }
sub column { my ($sql, $type, @marks) = @_; return { sql => $sql, type => $type, map { $_ => 1 } @marks }; }
sub own { return [ grep { !$_->{outer} } @{ +shift } ]; }
sub enclosing { return [ map { +{ %$_, outer => 1 } } grep { !$_->{private} } @{ +shift } ]; }
sub random_types { return [ map { pick(@types) } 0 .. rand 4 ]; }
sub constant { return pick(@{ $values{ +shift } }); }
sub comparison { return pick(qw(= = = <> < <= > >=)); }
sub direction { return pick('', '', ' DESC', ' NULLS FIRST', ' DESC NULLS LAST'); }
sub trimmed { my ($sql, $type) = @_; return $type eq 'numeric' ? "trim_scale($sql)" : $sql; }
sub settled { my ($sql, $type) = @_; return $exact ? trimmed($sql, $type) : $sql; }

# ---- Tables and changes

sub stored_value
{
	my ($table, $name) = @_;
	my $in_key = ($tables{$table}{key} // '') =~ /\b$name\b/;

	return int rand 12 if $name eq 'id';
	return !$in_key && chance(0.15) ? 'NULL' : constant($type_of{$name});
}

sub insert
{
	my ($table, $count) = @_;
	my @rows = map { ('(' . list(map { stored_value($table, $_) } @{ $tables{$table}{columns} }) . ')') x pick(1, 1, 1, 2) } 1 .. $count;

	return "INSERT INTO $table VALUES " . list(@rows) . ' ON CONFLICT DO NOTHING;';
}

sub change
{
	my $table = shift;
	my @columns = @{ $tables{$table}{columns} };
	my ($by, $set) = (pick(grep { $_ ne 'f' } @columns), pick(@columns));
	my $where = "$by IS NOT DISTINCT FROM " . stored_value($table, $by);
	my $update = "UPDATE $table SET $set = " . stored_value($table, $set) . " WHERE $where;";

	return "DELETE FROM $table; " . pick('', insert($table, 6)) if chance(0.03);
	return pick(
		(insert($table, pick(1, 1, 2, 3))) x 3,
		("DELETE FROM $table WHERE $where;") x 2,
		("DO \$\$ BEGIN $update EXCEPTION WHEN unique_violation THEN END \$\$;") x 3,
		"UPDATE $table SET a = a WHERE $where;");
}

# Takes about how many rows a table starts with.  day() counts from the day of the test, and moment()
# from its start, so that now() passes some of them.
sub random_tables
{
	my $rows = shift;
	my @statements = (
		q{DO $$ BEGIN EXECUTE format('CREATE FUNCTION day(int) RETURNS date IMMUTABLE RETURN date %L + $1', current_date); END $$;},
		q{DO $$ BEGIN EXECUTE format('CREATE FUNCTION moment(int) RETURNS timestamptz IMMUTABLE RETURN to_timestamp(%s + $1 * 0.4)', extract(epoch FROM now())); END $$;}
	);

	for my $table (@tables)
	{
		my ($columns, $key) = @{ $tables{$table} }{qw(columns key)};
		my $elements = list((map { "$_ $type_of{$_}" } @$columns), $key ? "PRIMARY KEY ($key)" : ());

		push @statements, $table ne 'parted' ? "CREATE TABLE $table ($elements);"
		  : ("CREATE TABLE parted ($elements) PARTITION BY LIST (a);",
			'CREATE TABLE parted_low PARTITION OF parted FOR VALUES IN (0, 1);',
			'CREATE TABLE parted_rest PARTITION OF parted DEFAULT;');
		push @statements, "CREATE INDEX ON $table (" . pick(@$columns) . ');' if chance(0.4);
		push @statements, insert($table, $rows);
		push @statements, "ANALYZE $table;" if chance(0.7);
	}
	return join "\n", @statements;
}

sub random_changes
{
	my @changed = chance(0.5) ? @tables : some(3, @tables);

	return join "\n", shuffle map { my $table = $_; map { change($table) } 0 .. rand 3 } @changed;
}

# ---- Expressions

sub converted
{
	my ($column, $type) = @_;
	my $number = sprintf $to_int{ $column->{type} }, $column->{sql};

	return sprintf $from_int{$type}, $number;
}

sub leaf
{
	my ($scope, $type) = @_;
	my @fitting = grep { $_->{type} eq $type } @$scope;
	my @own = @{ own(\@fitting) };

	return pick(@own)->{sql} if @own && chance(0.8);
	return pick(@fitting)->{sql} if @fitting && chance(0.8);
	return converted(pick(@$scope), $type) if !@fitting && @$scope && chance(0.9);
	return chance(0.1) ? "NULL::$type" : constant($type);
}

sub expression
{
	my ($scope, $type, $depth) = @_;
	my $of = sub { expression($scope, shift // $type, $depth - 1) };

	return leaf($scope, $type) if $depth <= 0 || chance(0.55);
	return scalar_subquery($scope, $type) if $budget > 0 && chance(0.25);
	return '(' . condition($scope, $depth - 1) . ')' if $type eq 'bool';

	my %forms = (
		int => [
			sub { '(' . $of->() . pick(' + ', ' - ', ' * ') . $of->() . ')' },
			sub { '(' . $of->() . ' % ' . pick(2, 3) . ')' },
			sub { '(' . $of->() . ' / nullif(' . $of->() . ', 0))' },
			sub { 'length(' . $of->('text') . ')' },
			sub { '(' . $of->(pick('bool', 'numeric')) . ')::int' }
		],
		numeric => [ sub { '(' . $of->() . pick(' + ', ' - ', ' * ') . $of->(pick('int', 'numeric')) . ')' } ],
		text    => [
			sub { '(' . $of->() . ' || ' . $of->() . ')' },
			sub { 'upper(' . $of->() . ')' },
			sub { '(' . $of->($exact ? 'numeric' : 'int') . ')::text' }
		],
		date => [ sub { '(' . $of->() . ' + ' . $of->('int') . ' % 3)' } ]);

	return pick(
		@{ $forms{$type} },
		sub { pick(qw(coalesce coalesce nullif greatest)) . '(' . list($of->(), $of->()) . ')' },
		sub { 'CASE WHEN ' . condition($scope, $depth - 1) . ' THEN ' . $of->() . pick('', ' ELSE ' . constant($type)) . ' END' })->();
}

sub condition
{
	my ($scope, $depth) = @_;
	my ($sql, $type) = @{ pick(@{ own($scope) }) }{qw(sql type)};

	return subquery_condition($scope) if $budget > 0 && chance(0.35);
	return '(' . condition($scope, $depth - 1) . pick(' AND ', ' OR ', ' OR ') . condition($scope, $depth - 1) . ')'
	  if $depth > 0 && chance(0.3);
	return '(' . condition($scope, $depth - 1) . ') IS ' . pick('NOT TRUE', 'NOT FALSE', 'FALSE') if $depth > 0 && chance(0.1);
	return "$sql IS " . pick('', 'NOT ', 'NOT ') . 'NULL' if chance(0.15);
	return "$sql " . pick('', 'NOT ') . 'IN (' . list(map { constant($type) } 1 .. 3) . ')' if chance(0.15);

	my $other = expression($scope, $type, $depth);
	return "$sql " . pick(qw(<> <> < <= > >= =), 'IS DISTINCT FROM') . ' ' . ($other eq $sql ? constant($type) : $other);
}

# With $windowed, only what a window allows.
sub aggregate
{
	my ($scope, $type, $windowed) = @_;
	my $of = sub { expression(own($scope), shift // $type, 1) };
	my $settled = sub { settled($of->(), $type) };
	my $distinct = !$windowed && chance(0.2) ? 'DISTINCT ' : '';
	my $any = pick(@{ own($scope) });
	my $extreme = sub { pick('min', 'max') . '(' . $settled->() . ')' };
	my %forms = (
		int => [
			(sub { 'count(*)' }) x 2,
			sub { "count($distinct$any->{sql})" },
			(sub { "sum($distinct" . $of->() . ')' }) x 2,
			sub { pick(qw(bit_or bit_and bit_xor)) . '(' . $of->() . ')' },
			$extreme
		],
		numeric => [
			(sub { "sum($distinct" . ($distinct ? $settled->() : $of->()) . ')' }) x 2,
			sub { pick(qw(avg avg var_pop variance stddev stddev_pop)) . "($distinct" . $of->(pick('int', 'numeric')) . ')' },
			sub { pick(qw(sum avg var_samp stddev_pop)) . "($distinct(" . $of->('int') . ')::float8)' },
			sub { pick(qw(covar_pop regr_sxx regr_avgy)) . '(' . list($of->('int'), $of->('int')) . ')' },
			$extreme
		],
		text => [$extreme],
		bool => [ sub { pick(qw(bool_and bool_or every)) . '(' . $of->() . ')' } ],
		date => [$extreme]);
	my @ordered = (sub { pick('mode()', 'percentile_disc(0.5)') . ' WITHIN GROUP (ORDER BY ' . $settled->() . ')' });

	push @ordered,
	  sub { my $value = $of->(); "string_agg($distinct$value, ',' ORDER BY $value" . direction() . ')' },
	  sub { my $value = trimmed(@$any{qw(sql type)}); pick(qw(array_agg jsonb_agg)) . "($distinct$value ORDER BY $value)" }
	  if $type eq 'text';

	my $call = pick(!$windowed && chance($type eq 'text' ? 0.5 : 0.1) ? @ordered : @{ $forms{$type} })->();

	$call .= ' FILTER (WHERE ' . condition(own($scope), 0) . ')' if chance(0.15);
	$call .= " OVER ($windowed)" if $windowed;

	# The last digits of a float depend on the order of rows, so a tie in rounding them is moved aside.
	return "round(($call)::numeric + 0.000000123, 4)" if $type eq 'numeric' && $call =~ /^(avg|var|stddev|covar|regr|sum\(.*float8)/;
	return $call =~ /^(count|sum|array_agg|jsonb_agg)/ && $type ne 'numeric' ? "($call)::$type" : $call;
}

# ---- FROM.  Each function returns the text and the columns.

sub table_columns
{
	my ($table, $alias) = @_;

	return [ map { column("$alias.$_", $type_of{$_}) } @{ $tables{$table}{columns} } ];
}

sub output_columns
{
	my ($alias, $types) = @_;

	return [ map { column("$alias.c$_", $types->[$_]) } 0 .. $#$types ];
}

sub view
{
	my $types = shift;
	my @hidden = splice @ctes;
	my $query = query([], $types);
	my $name = "${prefix}_view" . ++$names;

	@ctes = @hidden;
	push @views, "CREATE VIEW $name AS $query;";
	return $name;
}

sub relation
{
	my $outer = shift;
	my $alias = 't' . ++$names;
	my $types = random_types();
	my ($sql, $columns, $is_table);

	if (@ctes && chance(0.6))
	{
		my $cte = pick(@ctes);

		$budget--;
		($sql, $columns) = ($cte->{name}, output_columns($alias, $cte->{types}));
	}
	elsif ($budget > 0 && chance(0.45))
	{
		$budget -= 0.5;
		($sql, $columns) = (chance(0.15) ? view($types) : '(' . query($outer, $types) . ')', output_columns($alias, $types));
	}
	else
	{
		$budget--;
		$sql = pick(@tables);
		($columns, $is_table) = (table_columns($sql, $alias), 1);
	}
	push @$columns, $exact || $is_table ? column("($alias.*)::text", 'text') : column("($alias.* IS NULL)", 'bool') if chance(0.05);
	$_->{private} = 1 for grep { $_->{sql} =~ /\*/ } @$columns;
	return ("$sql $alias", $columns);
}

sub from_where
{
	my $outer = shift;
	my ($from, $columns) = joined($outer);
	my $scope = [ @$columns, @$outer ];
	my @where;

	push @where, link_between($columns, $outer) if @$outer && chance(0.75);
	push @where, condition($scope, 2) if chance($budget > 0 ? 0.5 : 0.2);
	push @where, clock_condition($scope) if chance(0.03);
	return ("FROM $from" . (@where ? ' WHERE ' . join ' AND ', @where : ''), $scope);
}

# ---- Queries.  Each function takes the enclosing scope and the types of the columns c0, c1, ...

sub select_list
{
	my @expressions = @_;

	return list(map { "$expressions[$_] AS c$_" } 0 .. $#expressions);
}

sub plain
{
	my ($outer, $types) = @_;
	my ($from, $scope) = from_where($outer);
	my @outputs = map { expression($scope, $_, 2) } @$types;

	return 'SELECT DISTINCT ' . select_list(map { settled($outputs[$_], $types->[$_]) } 0 .. $#outputs) . " $from" if chance(0.15);
	$outputs[0] = 'unnest(ARRAY[' . list($outputs[0], leaf($scope, $types->[0])) . '])' if chance(0.06);
	return 'SELECT ' . select_list(@outputs) . " $from";
}

sub grouping_key
{
	my ($sql, $type) = @{ +shift }{qw(sql type)};

	return column("date_trunc('" . pick(qw(day week)) . "', ($sql)::timestamp)::date", $type, 'private') if $type eq 'date' && chance(0.3);
	$sql = settled(chance(0.15) ? "coalesce($sql, " . constant($type) . ')' : $sql, $type);
	return column($sql, $type, $sql =~ /\(/ ? 'private' : ());
}

# The columns of one of the relations, so that a join can be grouped by subtotals of that one.
sub one_relation
{
	my $scope = shift;
	my ($alias) = pick(@{ own($scope) })->{sql} =~ /(t\d+)\./;

	return $alias ? [ grep { $_->{sql} =~ /\b$alias\./ } @$scope ] : $scope;
}

sub grouped
{
	my ($outer, $types) = @_;
	my ($from, $scope) = from_where($outer);
	my $measured = chance(0.4) ? one_relation($scope) : $scope;
	my @keys = chance(0.15) ? () : map { grouping_key($_) } some(pick(1, 2, 3), @{ own($scope) });
	my @results = map { column(aggregate($measured, $_), $_, 'private') } @$types, 'int';
	my $keys = list(sql_of(@keys));

	if (@keys && chance(0.2))
	{
		push @results, column("grouping($keys)", 'int', 'private');
		$keys = pick("ROLLUP ($keys)", "CUBE ($keys)", 'GROUPING SETS (' . list(map { '(' . list(sql_of(grep { chance(0.6) } @keys)) . ')' } 1, 2) . ", ($keys))");
	}
	my $groups = [ @keys, @keys, @results, @$outer ];
	my @outputs = map { expression($groups, $_, 1) } @$types;

	$outputs[-1] = window_function([ @keys, $results[-1] ], $types->[-1], 0) if @keys && chance(0.05);
	return 'SELECT ' . select_list(@outputs) . " $from GROUP BY " . ($keys || '()') . (chance(0.3) ? ' HAVING ' . condition($groups, 1) : '');
}

sub query
{
	my ($outer, $types) = @_;

	return pick((\&plain) x 7, (\&grouped) x 5, (\&windowed) x 2, \&distinct_on, \&limited,
		$budget >= 2 ? (\&set_operation) x 3 : (), $budget >= 3 ? (\&with_cte) x 2 : ())->($outer, $types);
}

# Takes a prefix for the names of views, and about how many relations to read.  Returns the query, the
# statements that create its views, a select list by which to compare its rows, and a predicate on its output.
sub random_query
{
	($prefix, $names, $budget, $exact, @views) = (shift, 0, shift, chance(0.5));

	my $types = random_types();
	my $sql = query([], $types);
	my $ranged = int rand @$types;
	my %moving = (date => 'current_date - 1', int => 'extract(epoch FROM now() - moment(0))::int');
	my $moving = $moving{ $types->[$ranged] };

	# Only a lower bound follows the clock, since a range that gains ground is recomputed.
	my $bound = $moving && chance(0.4) ? pick('>=', '>') . " $moving" : pick(qw(>= >= > <= <>)) . ' ' . constant($types->[$ranged]);

	return {
		sql       => $sql,
		views     => join(' ', @views),
		compared  => list(map { $exact ? "c$_" : trimmed("c$_", $types->[$_]) } 0 .. $#$types),
		predicate => "c$ranged $bound"
	};
}

1;
