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

# An order by just these columns.
sub order_by
{
	return list(map { $_->{sql} . direction() } shuffle @_);
}

sub partition_by { return 'PARTITION BY ' . list(sql_of(some(pick(1, 2), @_))); }

sub rows_frame
{
	return 'ROWS ' . pick(
		('UNBOUNDED PRECEDING') x 3, '1 PRECEDING', 'CURRENT ROW',
		'BETWEEN 2 PRECEDING AND 1 FOLLOWING', 'BETWEEN 1 FOLLOWING AND 2 FOLLOWING',
		'BETWEEN 3 PRECEDING AND 1 PRECEDING', 'BETWEEN 1 PRECEDING AND 1 FOLLOWING EXCLUDE CURRENT ROW');
}

# A function that gives peers the same value.
sub peer_function
{
	my ($scope, $type, $partition, $order) = @_;

	return pick('rank', 'dense_rank') . "() OVER ($partition ORDER BY $order)::int" if $type eq 'int' && chance(0.4);
	return aggregate($scope, $type, $partition . pick(' ', (" ORDER BY $order") x 3, " ORDER BY $order GROUPS 1 PRECEDING"));
}

# A function that counts rows.  The window's order must be total on the scope's columns.
sub row_function
{
	my ($scope, $type, $window) = @_;
	my $value = leaf(own($scope), $type);

	return pick('row_number()', 'row_number()', 'ntile(2)') . " OVER ($window)::int" if $type eq 'int' && chance(0.3);
	return pick(qw(lag lead)) . "($value" . pick('', '', ', 2', ', 0', ', 3, ' . constant($type)) . ") OVER ($window)" if chance(0.4);
	return pick(qw(first_value last_value)) . "($value) OVER ($window " . rows_frame() . ')' if chance(0.2);
	return aggregate($scope, $type, "$window " . rows_frame());
}

# Two functions that count rows could pair their results in either way among equal rows, so a query has one.
sub window_function
{
	my ($scope, $type, $counts_rows) = @_;
	my @own = @{ own($scope) };

	return peer_function($scope, $type, partition_by(@own), order_by(some(2, @own))) if !$counts_rows;
	return row_function($scope, $type, partition_by(@own) . ' ORDER BY ' . total_order(@own));
}

# Several functions in one order, which an index can hold.  They read only the columns of that order.
sub running
{
	my ($types, $from, $scope) = @_;
	my @columns = some(4, grep { $_->{type} =~ /int|bool|date/ } @{ own($scope) }) or return;
	my ($partition, $order) = (partition_by(@{ own($scope) }), order_by(@columns));
	my @outputs = map {
		    chance(0.3) ? leaf(\@columns, $_)
		  : chance(0.3) ? peer_function($scope, $_, $partition, $order)
		  : row_function(\@columns, $_, "$partition ORDER BY $order")
	} @$types;

	return 'SELECT ' . select_list(@outputs) . " $from";
}

# The first rows of each partition, or of all.
sub ranked
{
	my ($types, $from, $scope) = @_;
	my @own = @{ own($scope) };
	my $partition = chance(0.85) ? partition_by(@own) : '';
	my $place = chance(0.6)
	  ? "row_number() OVER ($partition ORDER BY " . total_order(@own) . ')'
	  : "rank() OVER ($partition ORDER BY " . order_by(some(2, @own)) . ')';
	my $alias = 't' . ++$names;
	my @outputs = map { $types->[$_] eq 'int' && chance(0.3) ? 'place::int' : "c$_" } 0 .. $#$types;

	return 'SELECT ' . select_list(@outputs) . ' FROM (SELECT ' . select_list(map { expression($scope, $_, 1) } @$types)
	  . ", $place AS place $from) $alias WHERE " . pick('place = 1', 'place = 2', 'place <= 2', 'place < 4', '3 >= place');
}

# A window without PARTITION BY, over groups.
sub over_groups
{
	my ($types, $from, $scope) = @_;
	my @keys = map { grouping_key($_) } some(2, @{ own($scope) });
	my @columns = (@keys, column(aggregate($scope, 'int'), 'int', 'private'));
	my @outputs = map { chance(0.6) ? peer_function(\@columns, $_, '', order_by(some(2, @columns))) : leaf(\@columns, $_) } @$types;

	return 'SELECT ' . select_list(@outputs) . " $from GROUP BY " . list(sql_of(@keys));
}

sub windowed
{
	my ($outer, $types) = @_;
	my ($from, $scope) = from_where($outer);
	my $special = chance(0.7) && pick(\&running, \&running, \&ranked, \&ranked, \&over_groups)->($types, $from, $scope);

	return $special if $special;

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
