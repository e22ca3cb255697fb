/*
 * careful.c
 *	  The changes of a linear query, without evaluating anything on rows that never were.
 *
 * The terms of a join pair old rows with new ones, and those pairs cancel.  But an expression may
 * fail on one before they do.  So here the join gives only columns, its rows are netted, and all
 * that can fail comes after.  That costs a sort, so it is done only once the plain way has failed.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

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

/* An equality of expressions on two items stays too, or the join would be a product. */
static bool
stays_in_join(Node *condition)
{
	Node *left;
	Node *right;

	if (!is_comparison(condition))
		return false;
	left = linitial(((OpExpr *) condition)->args);
	right = lsecond(((OpExpr *) condition)->args);
	return (is_plain(left) && is_plain(right)) ||
		   (is_equality(condition) && bms_num_members(expr_items(left)) == 1 &&
			bms_num_members(expr_items(right)) == 1 && bms_num_members(expr_items(condition)) == 2);
}

static RowStore *
net_rows(Query *join, DeltaRun *run)
{
	TupleDesc desc = query_result_desc(join);
	PlannedStmt *plan = plan_query(linear_terms(join, run));
	RowStore *store = store_begin(psprintf("netted_%d", list_length(run->netted)), desc, true);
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
	RowStore *store;
	ListCell *lc;

	flatten_inner_joins(join);
	conditions = expr_conjuncts(join->jointree->quals);
	join->jointree->quals = NULL;
	foreach (lc, conditions)
	{
		if (stays_in_join(lfirst(lc)))
			query_filter(join, lfirst(lc));
		else
			query_filter(result, (Expr *) lift_columns(lfirst(lc), join));
	}
	query_output_all(result, (List *) lift_columns((Node *) query_outputs(query), join));
	store = net_rows(join, run);
	columns = query_from_store(result, store->name, store->desc, (double) store->count);
	query_output(result, llast(columns), WEIGHT_COLUMN);
	return result;
}
