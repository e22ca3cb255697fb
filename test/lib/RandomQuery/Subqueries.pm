# The part of RandomQuery that makes subqueries, WITH queries and uses of the clock.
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

sub subquery_condition
{
	my $scope = shift;
	my @left = some(pick(1, 1, 1, 2), @{ own($scope) });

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
	if (chance(0.15))
	{
		my $alias = 't' . ++$names;

		$budget--;
		return '(SELECT ' . leaf(table_columns('keyed', $alias), $type) . " FROM keyed $alias WHERE $alias.id = " . leaf($outer, 'int') . ')';
	}
	my ($from, $inner) = from_where($outer);
	return '(SELECT ' . aggregate($inner, $type) . " $from)";
}

sub with_cte
{
	my ($outer, $types) = @_;
	my $cte = { name => 'w' . ++$names, types => random_types() };

	$budget -= 2;
	my $definition = pick('', '', 'MATERIALIZED ', 'NOT MATERIALIZED ') . '(' . query($outer, $cte->{types}) . ')';
	$budget += 2;

	push @ctes, $cte;
	my $body = pick(\&plain, \&grouped, \&set_operation)->($outer, $types);
	pop @ctes;
	return "WITH $cte->{name} AS $definition $body";
}

1;
