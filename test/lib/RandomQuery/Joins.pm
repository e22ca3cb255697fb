# The part of RandomQuery that makes joins and set operations.
package RandomQuery;    ## no critic (RequireFilenameMatchesPackage)

use strict;
use warnings;

our ($names, $budget, $exact, @types);

# A condition between two scopes.  PostgreSQL needs an equality for a FULL JOIN.
sub link_between
{
	my ($left, $right, $equality) = @_;
	my @pairs = map { my $l = $_; map { [ $l, $_ ] } grep { $_->{type} eq $l->{type} } @$right } @$left;
	my ($l, $r) = @pairs ? @{ pick(@pairs) } : map { column('(' . pick(@$_)->{sql} . ' IS NULL)', 'bool') } $left, $right;
	my $default = constant($l->{type});

	return "coalesce($l->{sql}, $default) = " . pick($r->{sql}, "coalesce($r->{sql}, $default)") if chance(0.12);
	return "$l->{sql} = $r->{sql} + 1" if $l->{type} eq 'int' && chance(0.1);
	return "$l->{sql} = $r->{sql}" if $equality || chance(0.7);
	return "($l->{sql} = $r->{sql} OR " . pick($l, $r)->{sql} . ' IS NULL)' if chance(0.2);
	return "$l->{sql} " . pick(qw(< <= > <>), 'IS NOT DISTINCT FROM') . " $r->{sql}";
}

sub lateral_join
{
	my ($outer, $left, $columns) = @_;
	my $alias = 't' . ++$names;
	my $types = random_types();
	my $item;

	if (chance(0.25))
	{
		$types = [ pick(@types) ];
		$item = $types->[0] eq 'int'
		  ? 'generate_series(1, ' . leaf($columns, 'int') . ' % 3)'
		  : 'unnest(ARRAY[' . list(map { leaf($columns, $types->[0]) } 1, 2) . '])';
		$item .= " $alias (c0)";
	}
	else
	{
		$item = '(' . query([ @$outer, @{ enclosing($columns) } ], $types) . ") $alias";
	}
	my $added = output_columns($alias, $types);
	my $on = chance(0.8) ? 'true' : link_between($columns, $added);

	return ("($left " . pick('', 'LEFT ') . "JOIN LATERAL $item ON $on)", [ @$columns, @$added ]);
}

sub joined
{
	my $outer = shift;

	return relation($outer) if $budget < 2 || chance(0.45);

	$budget--;
	my ($left, $left_columns) = joined($outer);
	$budget++;
	return lateral_join($outer, $left, $left_columns) if chance(0.2);

	my ($right, $right_columns) = joined($outer);
	my $kind = pick('', '', 'LEFT ', 'LEFT ', 'RIGHT ', 'FULL ');
	my @columns = (@$left_columns, @$right_columns);

	if ("$left $right" !~ /JOIN/ && chance(0.3))
	{
		my %on_left = map { $_->{sql} =~ /^\w+\.(\w+)$/ ? ($1 => $_->{type}) : () } @$left_columns;
		my @shared = grep { $_->[1] eq ($on_left{ $_->[0] } // '') } map { $_->{sql} =~ /^\w+\.(\w+)$/ ? [ $1, $_->{type} ] : () } @$right_columns;
		my @using = some(2, @shared);
		my $alias = 't' . ++$names;

		return ("($left ${kind}JOIN $right USING (" . list(map { $_->[0] } @using) . ") AS $alias)",
			[ @columns, map { column("$alias.$_->[0]", $_->[1]) } @using ])
		  if @using;
	}
	my $on = link_between($left_columns, $right_columns, $kind eq 'FULL ' || @columns > 14);

	$on .= ' AND ' . (chance(0.4) ? link_between($left_columns, $right_columns) : condition([ @columns, @$outer ], 1)) if chance(0.25);
	return ("($left ${kind}JOIN $right ON $on)", \@columns);
}

sub set_operation
{
	my ($outer, $types) = @_;
	my $operator = pick('UNION ALL', 'UNION ALL', 'UNION', map { ($_, "$_ ALL") } qw(INTERSECT EXCEPT));

	$budget--;
	my @sides = query($outer, $types);
	$budget++;
	push @sides, query($outer, $types);

	if ($exact && $operator ne 'UNION ALL' && grep { $_ eq 'numeric' } @$types)
	{
		$_ = 'SELECT ' . select_list(map { trimmed("c$_", $types->[$_]) } 0 .. $#$types) . " FROM ($_) t" . ++$names for @sides;
	}
	return "($sides[0]) $operator ($sides[1])";
}

1;
