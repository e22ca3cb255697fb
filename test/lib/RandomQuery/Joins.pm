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
	return "($l->{sql} = $r->{sql} AND " . condition($left, 0) . ' OR ' . pick("$l->{sql} = $r->{sql}", "$r->{sql} = $l->{sql}") . ' AND ' . condition([ @$left, @$right ], 0) . ')'
	  if !$equality && chance(0.1);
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

# A join of more tables than the planner orders at once, and than may change in one term.  Most are
# joined by their key, or it would have too many rows.
sub long_join
{
	my $outer = shift;
	my ($from, $columns) = relation($outer);
	my @kinds = @{ pick([''], [''], [ '', '', 'LEFT ' ], ['LEFT ']) };

	$budget -= 2;
	for (1 .. pick(4, 5, 8))
	{
		my $alias = 't' . ++$names;
		my $table = pick(qw(keyed keyed paired parted));
		my $added = table_columns($table, $alias);
		my $int = leaf($columns, 'int');
		my $on = $table eq 'paired' ? "$alias.a = $int AND $alias.s = " . leaf($columns, 'text') : "$alias.id = $int";

		$on = "int4range($alias.id, $alias.id + 1) @> $int AND $alias.id >= 0" if $table ne 'paired' && chance(0.1);
		$on .= ' AND ' . condition([ @$added, @$columns ], 0) if chance(0.1);
		$on .= " AND (SELECT $alias.a IS DISTINCT FROM " . leaf($columns, 'int') . ')' if chance(0.05);
		$from = "($from " . pick(@kinds) . "JOIN $table $alias ON $on)";
		$columns = [ @$columns, @$added ];
	}
	return ($from, $columns);
}

# A set operation as an item, so that the changes of others are joined to each of its arms.
sub union_item
{
	my $outer = shift;
	my $alias = 't' . ++$names;
	my $types = random_types();

	return ('(' . set_operation($outer, $types) . ") $alias", output_columns($alias, $types));
}

sub joined
{
	my $outer = shift;

	return relation($outer) if $budget < 2 || chance(0.45);
	return long_join($outer) if $budget >= 3 && chance(0.1);

	$budget--;
	my ($left, $left_columns) = joined($outer);
	$budget++;
	return lateral_join($outer, $left, $left_columns) if chance(0.2);

	my ($right, $right_columns) = chance(0.1) ? union_item($outer) : joined($outer);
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
	push @sides, query($outer, $types) if chance(0.25);

	if ($exact && $operator ne 'UNION ALL' && grep { $_ eq 'numeric' } @$types)
	{
		$_ = 'SELECT ' . select_list(map { trimmed("c$_", $types->[$_]) } 0 .. $#$types) . " FROM ($_) t" . ++$names for @sides;
	}
	return "($sides[0]) " . pick('UNION ALL', $operator) . " ($sides[1]) $operator ($sides[2])" if @sides > 2;
	return "($sides[0]) $operator ($sides[1])";
}

1;
