/*
 * report_layout.c
 *	  Where the graph's nodes go.
 *
 * A node stands in a column to the right of all that it reads.  An edge that skips a column gets a
 * gap in it, so that it never runs behind a box.  Then each column is in turn lined up with its
 * neighbours.  Parts of the graph that have no edge in common go one below the other.
 */
#include <float.h>

#include "report.h"

#define SWEEPS 5 /* odd, to end from left to right */

static Place *
end_of(const Report *report, List places, int edge, const char *end)
{
	return places.items[(int) number_of(report->edges, edge, end)];
}

/* No path is longer than the number of nodes, which ends the work if there is a cycle. */
static void
assign_columns_and_groups(const Report *report, List places)
{
	bool changed = true;

	for (int pass = 0; changed && pass < places.count; pass++)
	{
		changed = false;
		for (int edge = 0; edge < PQntuples(report->edges); edge++)
		{
			Place *source = end_of(report, places, edge, "source");
			Place *target = end_of(report, places, edge, "target");

			changed |= target->column <= source->column || source->group != target->group;
			if (target->column <= source->column)
				target->column = source->column + 1;
			source->group = target->group =
				source->group < target->group ? source->group : target->group;
		}
	}
}

static void
connect_places(Place *left, Place *right)
{
	list_add(&left->after, right);
	list_add(&right->before, left);
}

/* All edges of a node share one gap in a column. */
static Place *
gap_after(List *places, Place *place)
{
	Place *gap;

	for (int i = 0; i < place->after.count; i++)
	{
		gap = place->after.items[i];
		if (gap->is_gap)
			return gap;
	}
	gap = allocate(sizeof(Place));
	*gap = (Place){
		.node = place->node, .is_gap = true, .column = place->column + 1, .group = place->group};
	list_add(places, gap);
	connect_places(place, gap);
	return gap;
}

static void
route_edges(const Report *report, List *places)
{
	for (int edge = 0; edge < PQntuples(report->edges); edge++)
	{
		Place *from = end_of(report, *places, edge, "source");
		Place *target = end_of(report, *places, edge, "target");

		while (from->column + 1 < target->column)
			from = gap_after(places, from);
		connect_places(from, target);
	}
}

static double
room_of(const Place *place)
{
	return place->is_gap ? 12 : NODE_HEIGHT + 12;
}

static int
compare_middles(const void *a, const void *b)
{
	const Place *one = *(Place *const *) a;
	const Place *other = *(Place *const *) b;

	if (one->middle == other->middle)
		return one->node - other->node;
	return one->middle < other->middle ? -1 : 1;
}

/*
 * Stacks places from "first" on, as many as would collide, and returns where the next stack starts.
 */
static int
stack_places(List column, int first)
{
	double height = 0;
	double sum = 0;
	double top = DBL_MAX;
	int end = first;

	/*
	 * Of all the stacks that could start here, the one that wants to be highest is the right one.
	 */
	for (int i = first; i < column.count; i++)
	{
		Place *place = column.items[i];

		sum += place->middle - room_of(place) / 2 - height;
		height += room_of(place);
		if (sum / (i - first + 1) <= top)
		{
			top = sum / (i - first + 1);
			end = i;
		}
	}
	for (int i = first; i <= end; i++)
	{
		Place *place = column.items[i];

		place->middle = top + room_of(place) / 2;
		top += room_of(place);
	}
	return end + 1;
}

static void
line_up(List column, bool with_left)
{
	for (int i = 0; i < column.count; i++)
	{
		Place *place = column.items[i];
		List neighbours = with_left ? place->before : place->after;

		if (neighbours.count > 0)
			place->middle = 0;
		for (int j = 0; j < neighbours.count; j++)
			place->middle += ((Place *) neighbours.items[j])->middle / neighbours.count;
	}
	if (column.count > 1)
		qsort(column.items, column.count, sizeof(Place *), compare_middles);
	for (int first = 0; first < column.count;)
		first = stack_places(column, first);
}

static void
arrange_group(List group)
{
	List *columns;
	int count = 1;

	for (int i = 0; i < group.count; i++)
	{
		if (((Place *) group.items[i])->column >= count)
			count = ((Place *) group.items[i])->column + 1;
	}
	columns = allocate(count * sizeof(List));
	for (int i = 0; i < group.count; i++)
		list_add(&columns[((Place *) group.items[i])->column], group.items[i]);
	for (int sweep = 0; sweep < SWEEPS; sweep++)
	{
		for (int i = 0; i < count; i++)
			line_up(columns[sweep % 2 == 0 ? i : count - 1 - i], sweep % 2 == 0);
	}
	free(columns);
}

/* Returns the group's new bottom. */
static double
move_group(List group, double top)
{
	double highest = DBL_MAX;
	double bottom = top;

	for (int i = 0; i < group.count; i++)
	{
		Place *place = group.items[i];

		if (place->middle - room_of(place) / 2 < highest)
			highest = place->middle - room_of(place) / 2;
	}
	for (int i = 0; i < group.count; i++)
	{
		Place *place = group.items[i];

		place->middle += top - highest;
		if (place->middle + room_of(place) / 2 > bottom)
			bottom = place->middle + room_of(place) / 2;
	}
	return bottom;
}

/* Returns a Place for each node, in their order, and after them the gaps. */
List
layout_graph(const Report *report)
{
	int count = PQntuples(report->nodes);
	List *groups = allocate(count * sizeof(List));
	List places = {0};
	double bottom = 0;

	for (int node = 0; node < count; node++)
	{
		Place *place = allocate(sizeof(Place));

		place->node = place->group = node;
		list_add(&places, place);
	}
	assign_columns_and_groups(report, places);
	route_edges(report, &places);
	for (int i = 0; i < places.count; i++)
		list_add(&groups[((Place *) places.items[i])->group], places.items[i]);
	for (int group = 0; group < count; group++)
	{
		arrange_group(groups[group]);
		bottom = move_group(groups[group], bottom);
	}
	free(groups);
	return places;
}
