/*
 * order.c
 *	  Whether a query's result rests on an order of rows that its stages would not keep.
 *
 * SQL does not promise that a subquery's ORDER BY outlasts it, but PostgreSQL keeps it, and people
 * write array_agg(), LIMIT and DISTINCT ON over one.
 */
#include "postgres.h"

#include "access/transam.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

#include "delta/inspect.h"
#include "delta/stage.h"
#include "query/query.h"

/* Returns whether the query is run as it is written, with no stage for it or for its joins. */
static bool
runs_as_it_stands(Query *query)
{
	return is_correlated((Node *) query) || !reads_tables((Node *) query);
}

/*
 * Returns whether the order of a subquery would be lost on the way up, as it is if any level
 * between becomes a stage.
 */
static bool
loses_order(Query *query, bool lost_above)
{
	bool lost = lost_above || !runs_as_it_stands(query);
	ListCell *lc;

	check_stack_depth();
	foreach (lc, query->rtable)
	{
		Query *below = lfirst_node(RangeTblEntry, lc)->subquery;

		if (lfirst_node(RangeTblEntry, lc)->rtekind != RTE_SUBQUERY)
			continue;
		if (below->sortClause != NIL)
		{
			if (lost || !runs_as_it_stands(below))
				return true;
		}
		else if (!below->hasAggs && loses_order(below, lost))
			return true;
	}
	return false;
}

/* Returns whether the aggregate may gather its inputs in their order, as array_agg() does. */
static bool
collects(Oid aggregate)
{
	return aggregate >= FirstUnpinnedObjectId || strstr(get_func_name(aggregate), "agg") != NULL;
}

static bool
window_takes_order(WindowFunc *call, Query *query)
{
	WindowClause *window = list_nth(query->windowClause, (int) call->winref - 1);

	return window->orderClause == NIL &&
		   (!call->winagg || collects(call->winfnoid) || (window->frameOptions & FRAMEOPTION_ROWS));
}

static bool
calls_take_order(Node *node, Query *query)
{
	Aggref *aggregate = (Aggref *) node;

	if (node && IsA(node, Aggref))
		return aggregate->aggorder == NIL && aggregate->aggdistinct == NIL &&
			   collects(aggregate->aggfnoid);
	if (node && IsA(node, WindowFunc) && window_takes_order((WindowFunc *) node, query))
		return true;
	return expression_tree_walker(node, calls_take_order, query);
}

/* Returns whether the expression reads a column of its level other than within one of the keys. */
static bool
reads_beyond_keys(Node *node, List *keys)
{
	if (node == NULL || list_member(keys, node))
		return false;
	if (IsA(node, Var) || IsA(node, SubLink))
		return list_difference(pull_vars_of_level(node, 0), keys) != NIL;
	return expression_tree_walker(node, reads_beyond_keys, keys);
}

/* Returns whether DISTINCT ON may have to choose between rows that no ORDER BY tells apart. */
static bool
distinct_takes_order(Query *query)
{
	List *keys = get_sortgrouplist_exprs(query->distinctClause, query->targetList);

	return query->hasDistinctOn && list_length(query->sortClause) <= list_length(keys) &&
		   reads_beyond_keys((Node *) query->targetList, keys);
}

static bool
takes_order(Query *query)
{
	if (calls_take_order((Node *) list_make2(query->targetList, query->havingQual), query))
		return true;
	return !query->hasAggs && query->groupClause == NIL &&
		   ((query_is_limited(query) && query->sortClause == NIL) || distinct_takes_order(query));
}

/*
 * Returns whether PostgreSQL calls the query's set-returning functions last, for the rows that
 * DISTINCT ON has chosen.
 */
static bool
postpones_sets(Query *query)
{
	ListCell *lc;

	foreach (lc, query->targetList)
	{
		TargetEntry *entry = lfirst(lc);

		if (entry->ressortgroupref != 0 && expression_returns_set((Node *) entry->expr))
			return false;
	}
	return query->hasTargetSRFs && query->hasDistinctOn && query->sortClause != NIL;
}

static bool
relies_on_subquery(Node *node)
{
	if (IsA(node, SubLink) && ((SubLink *) node)->subLinkType == ARRAY_SUBLINK)
	{
		Query *array = castNode(Query, ((SubLink *) node)->subselect);

		return array->sortClause == NIL && loses_order(array, false);
	}
	return IsA(node, Query) && takes_order((Query *) node) && loses_order((Query *) node, false);
}

static bool
find_obstacle(Node *node, DeltaPlan *plan)
{
	if (node == NULL)
		return false;
	if (IsA(node, SubLink) && ((SubLink *) node)->subLinkType == EXISTS_SUBLINK &&
		((Query *) ((SubLink *) node)->subselect)->havingQual == NULL)
		return query_tree_walker((Query *) ((SubLink *) node)->subselect, find_obstacle, plan, 0);
	if (relies_on_subquery(node))
		plan->obstacle =
			"the query relies on a subquery's order; put the ORDER BY in the aggregate, window, ARRAY(), DISTINCT ON or LIMIT that needs it";
	else if (!IsA(node, Query))
		return expression_tree_walker(node, find_obstacle, plan);
	else if (postpones_sets((Query *) node) && reads_tables(node) && !is_correlated(node))
		plan->obstacle =
			"a set-returning function stands beside DISTINCT ON; call it in an outer query";
	else
		return query_tree_walker((Query *) node, find_obstacle, plan, 0);
	return true;
}

/* Sets the plan's obstacle if any level of the query relies on an order that stages would lose. */
void
check_order_is_kept(DeltaPlan *plan, Query *query)
{
	find_obstacle((Node *) query, plan);
}
