# The part of RandomQuery that makes window functions, DISTINCT ON and LIMIT.
package RandomQuery;    ## no critic (RequireFilenameMatchesPackage)

use strict;
use warnings;

use List::Util qw(shuffle);

our ($names, $exact);

# An order in which only indistinguishable rows tie.
sub total_order
{
	my @columns = shuffle @_;

	return list((map { $_->{sql} . direction() } @columns), map { "($_->{sql})::text" } grep { $exact && $_->{type} eq 'numeric' } @columns);
}

# Two functions that count rows could pair their results in either way among equal rows, so a query has one.
sub window_function
{
	my ($scope, $type, $counts_rows) = @_;
	my @own = @{ own($scope) };
	my $partition = 'PARTITION BY ' . list(sql_of(some(2, @own)));

	if (!$counts_rows)
	{
		my $order = ' ORDER BY ' . pick(@own)->{sql} . direction();

		return pick('rank', 'dense_rank') . "() OVER ($partition$order)::int" if $type eq 'int' && chance(0.4);
		return aggregate($scope, $type, $partition . pick('', $order, "$order GROUPS 1 PRECEDING"));
	}
	my $window = "$partition ORDER BY " . total_order(@own);

	return pick('row_number()', 'row_number()', 'ntile(2)') . " OVER ($window)::int" if $type eq 'int' && chance(0.5);
	return pick(qw(lag lead first_value)) . '(' . leaf(\@own, $type) . ") OVER ($window)" if chance(0.6);
	return aggregate($scope, $type, "$window ROWS BETWEEN 1 PRECEDING AND " . pick('CURRENT ROW', '1 FOLLOWING'));
}

sub windowed
{
	my ($outer, $types) = @_;
	my ($from, $scope) = from_where($outer);
	my @outputs = map { chance(0.2) ? window_function($scope, $_, 0) : expression($scope, $_, 1) } @$types;
	my $which = int rand @outputs;

	$outputs[$which] = window_function($scope, $types->[$which], chance(0.6));
	return 'SELECT ' . select_list(@outputs) . " $from";
}

sub distinct_on
{
	my ($outer, $types) = @_;
	my ($from, $scope) = from_where($outer);
	my $keys = list(sql_of(some(2, @{ own($scope) })));

	return "SELECT DISTINCT ON ($keys) " . select_list(map { expression($scope, $_, 1) } @$types)
	  . " $from ORDER BY $keys, " . total_order(@{ own($scope) });
}

sub limited
{
	my ($outer, $types, $limit) = @_;
	my $count = pick(1, 2, 3, 5);

	$limit //= pick(("LIMIT $count") x 3, "LIMIT $count OFFSET " . pick(1, 2), "FETCH FIRST $count ROWS WITH TIES");
	if (chance(0.3))
	{
		my $query = pick(\&grouped, \&set_operation, \&plain)->($outer, $types);

		return "$query ORDER BY " . list(map { $_ . direction() } shuffle 1 .. @$types) . " $limit" if !$exact || !grep { $_ eq 'numeric' } @$types;

		my $alias = 't' . ++$names;
		return "SELECT * FROM ($query) $alias ORDER BY " . total_order(@{ output_columns($alias, $types) }) . " $limit";
	}
	my ($from, $scope) = from_where($outer);

	return 'SELECT ' . select_list(map { expression($scope, $_, 1) } @$types) . " $from ORDER BY " . total_order(@{ own($scope) }) . " $limit";
}

1;
