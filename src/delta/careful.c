/*
 * careful.c
 *	  The changes of a linear query, without evaluating anything on rows that never were.
 *
 * The terms of a join pair old rows with new ones, and those pairs cancel.  But an expression may
 * fail on one before they do.  So here the join gives only columns, its rows are netted, and all
 * that can fail comes after.  That costs a sort, so it is done only once the plain way has failed.
 *
 * Netting also keeps the pairs from multiplying.  Each table as it was has up to three rows for one
 * that has changed, so a join in which many have changed is done one table at a time.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"

#include "delta/inspect.h"
#include "delta/stage.h"
#include "util/compat.h"
#include "util/net.h"
#include "util/query.h"

static bool
is_plain(Node *expr)
{
	expr = strip_implicit_coercions(expr);
	return IsA(expr, Var) || IsA(expr, Const);
}

static bool
compares_plainly(Node *condition)
{
	return is_comparison(condition) && is_plain(linitial(((OpExpr *) condition)->args)) &&
		   is_plain(lsecond(((OpExpr *) condition)->args));
}

/* An equality of expressions on two items has to stay, or the join would be a product. */
static bool
joins_by_expressions(Node *condition)
{
	return is_equality(condition) && !compares_plainly(condition) &&
		   bms_num_members(expr_items(condition)) == 2 &&
		   bms_num_members(expr_items(linitial(((OpExpr *) condition)->args))) == 1 &&
		   bms_num_members(expr_items(lsecond(((OpExpr *) condition)->args))) == 1;
}

/* So do the filters on those items, which may be guarding the expressions. */
static bool
stays_in_join(Node *condition, List *conditions)
{
	ListCell *lc;

	foreach (lc, bms_num_members(expr_items(condition)) == 1 ? conditions : NIL)
	{
		if (joins_by_expressions(lfirst(lc)) &&
			bms_overlap(expr_items(lfirst(lc)), expr_items(condition)))
			return true;
	}
	return compares_plainly(condition) || joins_by_expressions(condition);
}

typedef struct Nesting
{
	Query *rest;
	int rest_item;
	int last_item;
} Nesting;

static Node *
over_two_items(Node *node, Nesting *nesting)
{
	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, over_two_items, nesting);
	if (((Var *) node)->varno == nesting->last_item)
		return node;
	return expr_move_item((Node *) column_for(nesting->rest, node), 1, nesting->rest_item);
}

/* The same flat join of plain columns, as the join of one item to a subquery of all others. */
static Query *
nest_join(Query *join, int last)
{
	Nesting nesting = {from_and_where(join), list_length(join->rtable) + 1, last};
	Query *nested = from_and_where(join);
	List *conditions = expr_conjuncts(compat_flatten_join_vars(join, join->jointree->quals));
	ListCell *lc;

	nesting.rest->jointree->quals = nested->jointree->quals = NULL;
	foreach (lc, conditions)
	{
		if (bms_is_member(last, expr_items(lfirst(lc))))
			query_filter(nested, (Expr *) over_two_items(lfirst(lc), &nesting));
		else
			query_filter(nesting.rest, lfirst(lc));
	}
	query_output_all(nested,
					 (List *) over_two_items(
						 compat_flatten_join_vars(join, (Node *) query_outputs(join)), &nesting));
	foreach (lc, jointree_items((Node *) join->jointree, false))
		query_remove_item(lfirst_int(lc) == last ? nesting.rest : nested, lfirst_int(lc));
	query_from_subquery(nested, nesting.rest);
	return nested;
}

/* The netted changes of the others with the last item as it was, and its changes with them now. */
static Query *
nested_terms(Query *join, int last, DeltaRun *run)
{
	Query *nested = nest_join(join, last);
	List *terms = NIL;

	if (item_is_changed(llast(nested->rtable), run->changes))
		terms = lappend(terms, linear_term(nested, list_length(nested->rtable),
										   changed_items(nested, run->changes), run));
	if (item_is_changed(rt_fetch(last, join->rtable), run->changes))
		terms = lappend(terms, linear_term(join, last, NIL, run));
	return query_union_all(terms);
}

static RowStore *
net_rows(Query *join, Query *terms, DeltaRun *run)
{
	TupleDesc desc = query_result_desc(join);
	PlannedStmt *plan = plan_query(terms);
	RowStore *store =
		store_begin(psprintf(STORE_PREFIX "netted %d", list_length(run->netted)), desc, true);
	Netter *netter = net_begin_whole_rows(desc);

	delta_execute(run, plan, net_sink(netter), true);
	net_finish(netter, &store->sink, false);
	run->netted = lappend(run->netted, store);
	return store;
}

/* As linear_delta(), for a query that is changed and is not a union. */
Query *
careful_delta(Query *query, DeltaRun *run)
{
	Query *join = from_and_where(query);
	Query *result = query_new();
	List *conditions;
	List *columns;
	List *order;
	RowStore *store;
	ListCell *lc;

	flatten_inner_joins(join);
	conditions = expr_conjuncts(join->jointree->quals);
	join->jointree->quals = NULL;
	foreach (lc, conditions)
	{
		if (stays_in_join(lfirst(lc), conditions))
			query_filter(join, lfirst(lc));
		else
			query_filter(result, (Expr *) lift_columns(lfirst(lc), join));
	}
	query_output_all(result, (List *) lift_columns((Node *) query_outputs(query), join));
	order = linear_multiplies(join, run->changes) && !join->hasSubLinks ? join_order(join, 0) : NIL;
	store = net_rows(join,
					 list_length(order) > 2 ? nested_terms(join, llast_int(order), run)
											: linear_terms(join, run),
					 run);
	columns = query_from_store(result, store->name, store->desc, (double) store->count);
	query_output(result, llast(columns), WEIGHT_COLUMN);
	return result;
}
