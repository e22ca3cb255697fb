# The part of RandomQuery that makes subqueries, WITH queries, uses of the clock and parts that are evaluated again.
package RandomQuery;    ## no critic (RequireFilenameMatchesPackage)

use strict;
use warnings;

our ($names, $budget, @ctes);

sub clock_condition
{
	my $scope = own(shift);

	return 'moment(' . leaf($scope, 'int') . ') ' . pick('<', '>=') . ' now()' if chance(0.5);
	return leaf($scope, 'date') . ' ' . comparison() . ' current_date' . pick('', ' - 1');
}

sub visible_from_subquery
{
	my $scope = shift;

	return chance(0.7) ? enclosing($scope) : [];
}

# IN or EXISTS over one table, to which nothing but equalities tie the outer query.
sub lookup_condition
{
	my $scope = shift;
	my $outer = own($scope);
	my ($table, $alias) = (pick(qw(keyed paired bag narrow parted)), 't' . ++$names);
	my $inner = table_columns($table, $alias);
	my $left = pick(@$outer);
	my @where = map { leaf($inner, $_->{type}) . " = $_->{sql}" } chance(0.2) ? () : some(2, @{ enclosing($outer) });

	$budget--;
	push @where, leaf($inner, 'int') . ' ' . comparison() . ' ' . constant('int') if chance(0.5);
	push @where, leaf(enclosing($outer), 'int') . ' > 0' if chance(0.1);

	my $from = "FROM $table $alias" . (@where ? ' WHERE ' . join ' AND ', @where : '');

	return pick('', 'NOT ') . "EXISTS (SELECT $from" . pick('', '', ' LIMIT 1') . ')' if chance(0.5);
	return "$left->{sql} " . pick('IN', 'NOT IN', comparison() . pick(' ANY', ' ALL')) . ' (SELECT ' . leaf($inner, $left->{type}) . " $from)";
}

sub subquery_condition
{
	my $scope = shift;
	my @left = some(pick(1, 1, 1, 2), @{ own($scope) });

	return lookup_condition($scope) if chance(0.3);
	return pick('', 'NOT ') . 'EXISTS (' . query(enclosing($scope), ['int']) . ')' if chance(0.4);
	return $left[0]{sql} . ' ' . comparison() . ' ' . scalar_subquery($scope, $left[0]{type}) if chance(0.25);
	return '(' . list(sql_of(@left)) . ') ' . pick('IN', 'IN', 'NOT IN', comparison() . pick(' ANY', ' ALL'))
	  . ' (' . query(visible_from_subquery($scope), [ map { $_->{type} } @left ]) . ')';
}

sub scalar_subquery
{
	my ($scope, $type) = @_;
	my $outer = visible_from_subquery($scope);

	return '(' . limited($outer, [$type], 'LIMIT 1') . ')' if chance(0.25);
	if (@$outer && chance(0.3))
	{
		my ($table, $alias, $key) = (pick(qw(keyed paired bag narrow parted)), 't' . ++$names, pick(@$outer));
		my $inner = table_columns($table, $alias);

		$budget--;
		return '(SELECT ' . aggregate($inner, $type) . " FROM $table $alias WHERE " . leaf($inner, $key->{type}) . " = $key->{sql})";
	}
	if (chance(0.15))
	{
		my $alias = 't' . ++$names;

		$budget--;
		return '(SELECT ' . leaf(table_columns('keyed', $alias), $type) . " FROM keyed $alias WHERE $alias.id = " . leaf($outer, 'int') . ')';
	}
	my ($from, $inner) = from_where($outer);
	return '(SELECT ' . aggregate($inner, $type) . " $from)";
}

# The parts below are evaluated again, so each is joined to a table that it does not read.
sub joined_to_part
{
	my ($types, $part, $columns) = @_;
	my $alias = 't' . ++$names;
	my $table = pick(qw(keyed paired bag));
	my $own = table_columns($table, $alias);
	my $link = link_between($own, $columns, 1);
	my $scope = [ @$own, @$columns ];
	my $from = "FROM $table $alias " . pick('', '', 'LEFT ', 'FULL ') . "JOIN $part ON $link";

	($from, $scope) = ("FROM $table $alias WHERE " . pick('', 'NOT ') . "EXISTS (SELECT FROM $part WHERE $link)", $own) if chance(0.25);
	return 'SELECT ' . select_list(map { aggregate($scope, $_) } @$types) . " $from GROUP BY " . pick(@$scope)->{sql} if chance(0.4);
	return 'SELECT ' . select_list(map { expression($scope, $_, 1) } @$types) . " $from";
}

sub with_recursion
{
	my $types = shift;
	my ($name, $alias) = ('w' . ++$names, 't' . ++$names);
	my $start = chance(0.2) ? ' WHERE moment(a) < now()' : '';

	return "WITH RECURSIVE $name (c0, c1, c2) AS (SELECT a, b, 0 FROM narrow$start " . pick('UNION', 'UNION ALL')
	  . " SELECT c0, b, c2 + 1 FROM $name JOIN narrow ON a = c1 WHERE c2 < 2 AND c0 < c1) "
	  . joined_to_part($types, "$name $alias", output_columns($alias, [qw(int int int)]));
}

# A partitioned table has no rows of its own, and cannot be captured without its partitions.
sub with_copied_source
{
	my $types = shift;
	my $alias = 't' . ++$names;
	my $columns = table_columns('parted', $alias);

	return joined_to_part($types, "(TABLE ONLY parted UNION ALL TABLE parted) $alias", $columns);
}

# The clock in the columns over some totals.
sub with_clock_column
{
	my $types = shift;
	my ($alias, $totals) = ('t' . ++$names, [ 'int', @{ random_types() } ]);
	my $scope = output_columns($alias, $totals);
	my @clock = (
		column("(extract(epoch FROM now() - moment($alias.c0 % 5)) > 0)", 'bool', 'private'),
		column("(current_date - day($alias.c0 % 5))", 'int', 'private'),
		column("extract(day FROM age(day($alias.c0 % 5)))::int", 'int', 'private'));
	my @outputs = map { expression($scope, $_, 1) } @$types;

	$outputs[0] = converted(pick(@clock), $types->[0]);
	return 'SELECT ' . select_list(@outputs) . ' FROM (' . grouped([], $totals) . ") $alias";
}

sub with_cte
{
	my ($outer, $types) = @_;
	my $cte = { name => 'w' . ++$names, types => random_types() };

	# Before anything else has been named, the query is sure to be uncorrelated.
	return pick(\&with_recursion, \&with_copied_source, \&with_clock_column)->($types) if $names == 1 && chance(0.6);

	$budget -= 2;
	my $definition = pick('', '', 'MATERIALIZED ', 'NOT MATERIALIZED ') . '(' . query($outer, $cte->{types}) . ')';
	$budget += 2;

	push @ctes, $cte;
	my $body = pick(\&plain, \&grouped, \&set_operation)->($outer, $types);
	pop @ctes;
	return "WITH $cte->{name} AS $definition $body";
}

1;
