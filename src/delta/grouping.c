/*
 * grouping.c
 *	  Taking GROUP BY off a query, into a group stage for each grouping set.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_agg.h"

#include "delta/partial.h"
#include "util/compat.h"
#include "util/query.h"

#define MAX_GROUPING_SETS 64

typedef struct Grouping
{
	Query *query;
	Query *rows; /* what is grouped */
	List *keys;	 /* the expressions of GROUP BY */
	List *atoms; /* the keys, aggregates and GROUPING() calls that the query uses */
} Grouping;

static Expr *
grouping_value(Grouping *grouping, const GroupingFunc *call, List *set)
{
	int32 bits = 0;
	ListCell *lc;

	foreach (lc, call->refs)
		bits = (bits << 1) | !list_member(set, expression_of_ref(grouping->query, lfirst_int(lc)));
	return expr_int(bits);
}

/* The atoms' values for one grouping set.  "aggregates" are those among them, over the input. */
static Query *
group_by_set(DeltaPlan *plan, Grouping *grouping, Query *input, List *set, List *aggregates)
{
	Query *arm = query_new();
	List *keys = NIL;
	List *columns;
	int next_aggregate;
	ListCell *lc;

	/* A column that is not grouped by depends on a primary key that is, so it splits no group. */
	foreach (lc, grouping->atoms)
	{
		if (IsA(lfirst(lc), Var) && !list_member(grouping->keys, lfirst(lc)))
			set = lappend(set, lfirst(lc));
	}
	foreach (lc, set)
		keys = lappend(keys, column_for(grouping->rows, lfirst(lc)));
	columns = query_from_subquery(arm, group_distinct_first(plan, input, keys, aggregates));
	next_aggregate = list_length(keys);
	foreach (lc, plan->obstacle ? NIL : grouping->atoms)
	{
		Node *atom = lfirst(lc);
		int position = list_position(set, atom);

		if (IsA(atom, Aggref))
			query_output(arm, list_nth(columns, next_aggregate++), NULL);
		else if (IsA(atom, GroupingFunc))
			query_output(arm, grouping_value(grouping, (GroupingFunc *) atom, set), NULL);
		else
			query_output(
				arm, position >= 0 ? list_nth(columns, position) : expr_null_like((Expr *) atom),
				NULL);
	}
	return arm;
}

/* Keys are matched by what they compute, so a set would make a key's likes NULL along with it. */
static bool
leaves_out_ambiguous_key(List *keys, List *set)
{
	ListCell *lc;

	foreach (lc, list_difference(keys, set))
	{
		if (!contain_vars_of_level(lfirst(lc), 0))
			return true;
	}
	return list_length(list_concat_unique(NIL, keys)) < list_length(keys);
}

/* A list of lists of expressions. */
static List *
grouping_sets(DeltaPlan *plan, Grouping *grouping)
{
	Query *query = grouping->query;
	List *sets = query->groupingSets ? expand_grouping_sets(query->groupingSets,
															query->groupDistinct, MAX_GROUPING_SETS)
									 : NIL;
	ListCell *set;
	ListCell *lc;

	if (query->groupingSets == NIL)
		return list_make1(list_union(NIL, grouping->keys));
	if (sets == NIL)
		plan->obstacle = psprintf("the query has more than %d grouping sets", MAX_GROUPING_SETS);
	foreach (set, sets)
	{
		List *keys = NIL;

		foreach (lc, (List *) lfirst(set))
			keys = list_append_unique(keys, expression_of_ref(query, lfirst_int(lc)));
		lfirst(set) = keys;
		if (leaves_out_ambiguous_key(grouping->keys, keys))
			plan->obstacle = "a key of the grouping sets is a constant, or the same as another";
	}
	return sets;
}

/* Gives the rows all the columns that grouping takes, and returns the aggregates over those. */
static List *
lift_grouping(Grouping *grouping)
{
	List *aggregates = NIL;
	ListCell *lc;

	foreach (lc, grouping->keys)
		column_for(grouping->rows, lfirst(lc));
	foreach (lc, grouping->atoms)
	{
		if (IsA(lfirst(lc), Aggref))
			aggregates =
				lappend(aggregates, lift_aggregate(lfirst(lc), grouping->rows, lift_operand));
		else if (IsA(lfirst(lc), Var))
			column_for(grouping->rows, lfirst(lc));
	}
	return aggregates;
}

Query *
split_groups(DeltaPlan *plan, Query *query)
{
	Grouping grouping = {0};
	List *target_list;
	Node *having;
	List *aggregates;
	List *arms = NIL;
	Query *input;
	Query *above;
	ListCell *lc;

	query = grouping.query = pregroup(plan, query);
	query->targetList = (List *) compat_flatten_join_vars(query, (Node *) query->targetList);
	grouping.rows = from_and_where(query);
	grouping.keys = get_sortgrouplist_exprs(query->groupClause, query->targetList);
	target_list = (List *) lift_atoms((Node *) query->targetList, grouping.keys, &grouping.atoms);
	having = lift_atoms(compat_flatten_join_vars(query, query->havingQual), grouping.keys,
						&grouping.atoms);
	aggregates = lift_grouping(&grouping);
	if ((grouping.keys == NIL || query->groupingSets) && aggregates_need_first_row(aggregates))
		plan->obstacle =
			"an argument before WITHIN GROUP reads a table, and there is no plain GROUP BY";
	input = normalize(plan, copyObject(grouping.rows));
	foreach (lc, plan->obstacle ? NIL : grouping_sets(plan, &grouping))
		arms = lappend(arms, group_by_set(plan, &grouping, input, lfirst(lc), aggregates));
	if (plan->obstacle)
		return query;
	above = query_over(query, target_list, query_union_all(arms));
	above->windowClause = query->windowClause;
	above->hasWindowFuncs = query->hasWindowFuncs;
	if (having)
		query_filter(above, (Expr *) having);
	return above;
}
