/*
 * layers.c
 *	  Taking GROUP BY, windows, DISTINCT and LIMIT off a query, in that order.
 *
 * Each function puts one clause into stages, and returns an equivalent query that lacks it.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_agg.h"
#include "rewrite/rewriteManip.h"

#include "delta/inspect.h"
#include "delta/partial.h"
#include "delta/reach.h"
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

/* A subquery that reads tables is computed below, where its changes can be followed. */
static Node *
lift_argument(Node *argument, Query *rows)
{
	return reads_tables(argument) ? (Node *) column_for(rows, argument)
								  : lift_columns(argument, rows);
}

static Aggref *
lift_aggregate(Aggref *aggregate, Query *rows)
{
	ListCell *lc;

	aggregate = copyObject(aggregate);
	foreach (lc, aggregate->args)
		lfirst_node(TargetEntry, lc)->expr =
			(Expr *) lift_argument((Node *) lfirst_node(TargetEntry, lc)->expr, rows);
	foreach (lc, aggregate->aggdirectargs)
		lfirst(lc) = lift_argument(lfirst(lc), rows);
	aggregate->aggfilter = (Expr *) lift_argument((Node *) aggregate->aggfilter, rows);
	return aggregate;
}

static Node *
expression_of_ref(Query *query, Index ref)
{
	return (Node *) get_sortgroupref_tle(ref, query->targetList)->expr;
}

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
	columns = query_from_subquery(arm, group_stage(plan, input, keys, aggregates));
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
			query_output(arm,
						 position >= 0 ? list_nth(columns, position)
									   : (Expr *) makeNullConst(exprType(atom), exprTypmod(atom),
																exprCollation(atom)),
						 NULL);
	}
	return arm;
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
	}
	return sets;
}

/* People order a subquery for the sake of an aggregate like array_agg(), and a stage would not. */
static void
check_order_is_not_needed(DeltaPlan *plan, Query *rows, List *aggregates)
{
	bool ordered = false;
	ListCell *lc;

	foreach (lc, rows->rtable)
		ordered |= lfirst_node(RangeTblEntry, lc)->rtekind == RTE_SUBQUERY &&
				   lfirst_node(RangeTblEntry, lc)->subquery->sortClause != NIL;
	foreach (lc, ordered ? aggregates : NIL)
	{
		if (aggregate_collects(lfirst(lc)))
			plan->obstacle =
				"an aggregate relies on a subquery's order; put the ORDER BY inside the aggregate";
	}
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
			aggregates = lappend(aggregates, lift_aggregate(lfirst(lc), grouping->rows));
		else if (IsA(lfirst(lc), Var))
			column_for(grouping->rows, lfirst(lc));
	}
	return aggregates;
}

Query *
split_groups(DeltaPlan *plan, Query *query)
{
	Grouping grouping = {query};
	List *target_list;
	Node *having;
	List *aggregates;
	List *arms = NIL;
	Query *input;
	Query *above;
	ListCell *lc;

	query->targetList = (List *) compat_flatten_join_vars(query, (Node *) query->targetList);
	grouping.rows = from_and_where(query);
	grouping.keys = get_sortgrouplist_exprs(query->groupClause, query->targetList);
	target_list = (List *) lift_atoms((Node *) query->targetList, grouping.keys, &grouping.atoms);
	having = lift_atoms(compat_flatten_join_vars(query, query->havingQual), grouping.keys,
						&grouping.atoms);
	aggregates = lift_grouping(&grouping);
	check_order_is_not_needed(plan, grouping.rows, aggregates);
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

/* A window's clause and calls, over the rows. */
typedef struct Window
{
	WindowClause *clause; /* its sort references are the rows' column numbers */
	List *calls;		  /* as the query has them */
	List *lifted;
} Window;

static bool
collect_window_calls(Node *node, List **calls)
{
	if (node && IsA(node, WindowFunc))
		*calls = list_append_unique(*calls, node);
	return expression_tree_walker(node, collect_window_calls, calls);
}

static void
lift_sort_references(List *clauses, Query *query, Query *rows)
{
	ListCell *lc;

	foreach (lc, clauses)
	{
		SortGroupClause *clause = lfirst(lc);

		clause->tleSortGroupRef =
			column_for(rows, expression_of_ref(query, clause->tleSortGroupRef))->varattno;
	}
}

static Window *
lift_window(WindowClause *clause, List *calls, Query *query, Query *rows)
{
	Window *window = palloc0(sizeof(Window));
	ListCell *call;
	ListCell *lc;

	window->clause = copyObject(clause);
	lift_sort_references(window->clause->partitionClause, query, rows);
	lift_sort_references(window->clause->orderClause, query, rows);
	foreach (call, calls)
	{
		WindowFunc *lifted = copyObject(lfirst_node(WindowFunc, call));

		if (lifted->winref != clause->winref)
			continue;
		foreach (lc, lifted->args)
			lfirst(lc) = lift_argument(lfirst(lc), rows);
		lifted->aggfilter = (Expr *) lift_argument((Node *) lifted->aggfilter, rows);
		window->calls = lappend(window->calls, lfirst(call));
		window->lifted = lappend(window->lifted, lifted);
	}
	return window;
}

static List *
partition_columns(const Window *window)
{
	List *columns = NIL;
	ListCell *lc;

	foreach (lc, window->clause->partitionClause)
		columns = list_append_unique_int(
			columns, (int) lfirst_node(SortGroupClause, lc)->tleSortGroupRef - 1);
	return columns;
}

/* The planner wants a query's windows numbered from one. */
static void
add_window(Query *query, Window *window)
{
	ListCell *lc;

	query->windowClause = lappend(query->windowClause, window->clause);
	window->clause->winref = list_length(query->windowClause);
	foreach (lc, window->lifted)
		lfirst_node(WindowFunc, lc)->winref = window->clause->winref;
	query_output_all(query, window->lifted);
}

/*
 * Computes the first of the windows, and the others whose partitions lie within its own.  They
 * leave the list, and their calls become the last of the atoms, as they do of the result's columns.
 */
static Query *
add_window_stage(DeltaPlan *plan, Query *input, List **windows, List **atoms)
{
	List *keys = partition_columns(linitial(*windows));
	Query *body = query_new();
	ListCell *lc;

	foreach (lc, query_from_subquery(body, input))
		query_output(body, lfirst(lc), NULL)->ressortgroupref = foreach_current_index(lc) + 1;
	foreach (lc, *windows)
	{
		Window *window = lfirst(lc);

		if (list_difference_int(keys, partition_columns(window)) != NIL)
			continue;
		add_window(body, window);
		*atoms = list_concat(*atoms, window->calls);
		*windows = foreach_delete_current(*windows, lc);
	}
	body->hasWindowFuncs = true;
	return keyed_stage(plan, body, list_select(query_outputs(body), keys),
					   reach_of_input(input, keys), "window partitions");
}

static bool
lift_outside_windows(Node *node, Query *rows)
{
	if (node == NULL || IsA(node, WindowFunc))
		return false;
	if (contain_windowfuncs(node))
		return expression_tree_walker(node, lift_outside_windows, rows);
	lift_columns(node, rows);
	return false;
}

Query *
split_windows(DeltaPlan *plan, Query *query)
{
	Query *rows = from_and_where(query);
	List *calls = NIL;
	List *windows = NIL;
	List *atoms;
	Query *input;
	ListCell *lc;

	collect_window_calls((Node *) query->targetList, &calls);
	lift_outside_windows((Node *) query->targetList, rows);
	foreach (lc, query->windowClause)
	{
		Window *window = lift_window(lfirst(lc), calls, query, rows);

		if (window->calls != NIL && window->clause->partitionClause == NIL)
			plan->obstacle = "the query has a window function without PARTITION BY";
		if (reads_tables(window->clause->startOffset) || reads_tables(window->clause->endOffset))
			plan->obstacle = "a window's frame has a subquery";
		if (window->calls != NIL)
			windows = lappend(windows, window);
	}
	if (rows->hasTargetSRFs)
		plan->obstacle = "a window is partitioned or ordered by a set-returning function";
	atoms = query_outputs(rows);
	input = normalize(plan, copyObject(rows));
	while (windows != NIL && plan->obstacle == NULL)
		input = add_window_stage(plan, input, &windows, &atoms);
	return query_over(query, (List *) lift_atoms((Node *) query->targetList, calls, &atoms), input);
}

static void
clear_limit(Query *query)
{
	query->limitCount = query->limitOffset = NULL;
	query->limitOption = LIMIT_OPTION_COUNT;
}

/* The query over its own input, with its hidden columns shown. */
static Query *
body_over(Query *query, Query *input)
{
	Query *body = same_shape_over(query, input);
	ListCell *lc;

	foreach (lc, body->targetList)
		lfirst_node(TargetEntry, lc)->resjunk = false;
	return body;
}

Query *
split_distinct(DeltaPlan *plan, Query *query)
{
	Query *input = unordered_input(query);
	Query *body = body_over(query, input);
	List *keys = NIL;
	Query *result;
	ListCell *lc;

	foreach (lc, query->distinctClause)
		keys = lappend_int(keys, get_sortgroupclause_tle(lfirst(lc), query->targetList)->resno - 1);
	clear_limit(body);
	if (query->hasDistinctOn)
		result = keyed_stage(plan, body, list_select(query_outputs(body), keys),
							 reach_of_input(input, keys), "DISTINCT ON groups");
	else
		result = group_stage(plan, input, query_outputs(body), NIL);
	result = same_shape_over(query, result);
	result->distinctClause = NIL;
	result->hasDistinctOn = false;
	return result;
}

/* -1 if it is not a constant. */
static int64
limit_value(Node *expr, int64 absent)
{
	Const *value = (Const *) eval_const_expressions(NULL, expr);

	if (value == NULL || (IsA(value, Const) && value->constisnull))
		return absent;
	return IsA(value, Const) && DatumGetInt64(value->constvalue) < PG_INT32_MAX
			   ? DatumGetInt64(value->constvalue)
			   : -1;
}

/* The leading rows are kept with some to spare, and the limit is applied to those afresh. */
Query *
split_limit(DeltaPlan *plan, Query *query)
{
	int64 count = limit_value(query->limitCount, -1);
	int64 offset = limit_value(query->limitOffset, 0);
	Query *input = unordered_input(query);
	Query *result;

	if (count < 0 || offset < 0)
	{
		plan->obstacle = "the query has OFFSET without LIMIT, or a LIMIT that is not a constant";
		return query;
	}
	if (query->sortClause != NIL)
		input = top_stage(plan, body_over(query, input), offset + count);
	result = same_shape_over(query, keyed_stage(plan, body_over(query, input), NIL,
												reach_of_input(input, NIL), "LIMIT"));
	clear_limit(result);
	return result;
}
