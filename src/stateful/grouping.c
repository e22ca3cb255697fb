/*
 * grouping.c
 *	  What the operators for GROUP BY share: the state for their rows, and aggregating those.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "query/query.h"
#include "stateful/operator.h"

/* Returns a query for the keys and then the aggregates of rows that have the grouping's shape. */
Query *
grouping_over(const Grouping *grouping, Query *rows)
{
	Query *query = query_new();
	List *columns = query_from_subquery(query, rows);

	for (int i = 1; i <= list_length(grouping->keys); i++)
	{
		if (i == grouping->window)
			query_output(query, list_nth(columns, i), NULL);
		else
			query_group_by(query, list_nth(columns, i));
	}
	query_output_all(query, grouping->lifted);

	/* A row expires at its window's end, which is much cheaper to compare than the composite. */
	if (grouping->window > 0)
	{
		query_group_by(query, list_nth(columns, EXPIRY));
		llast_node(TargetEntry, query->targetList)->resjunk = true;
	}
	return query;
}

/* Gives the operator a state for the grouping's rows, and returns it. */
State *
grouping_state(Operator *op, Grouping *grouping, Query *query)
{
	List *exprs = NIL;
	State *state;
	ListCell *lc;

	for_each_from (lc, query_outputs(grouping->rows), 1)
		exprs = lappend(exprs, expr_label(query, lfirst(lc)));
	op->what = "grouping or other aggregates";
	state = state_add(op, "grouped rows", grouping->rows, grouping->labels, exprs);
	state->outputs = list_delete_first(first_columns(list_length(grouping->keys) + 1));
	for (int i = 0; i < list_length(grouping->lifted); i++)
		state->outputs = lappend_int(state->outputs, -1);
	return state;
}

/*
 * Makes the rows give the time of that key's window as their first column, and NULL for the window,
 * which the operator works out itself.
 */
void
grouping_give_time(Grouping *grouping, int key)
{
	TargetEntry *window = list_nth(grouping->rows->targetList, key + 1);

	linitial_node(TargetEntry, grouping->rows->targetList)->expr =
		linitial(castNode(FuncExpr, window->expr)->args);
	window->expr = (Expr *) makeNullConst(exprType((Node *) window->expr), -1, InvalidOid);
	grouping->rows->hasTargetSRFs = expression_returns_set((Node *) grouping->rows->targetList);
}

/* Gives the groups of the rows whose windows have closed, and ends their store. */
void
grouping_aggregate(const Grouping *grouping, Operator *op, StreamRun *run, RowStore *closed,
				   RowSink *output)
{
	if (closed->count > 0)
		stream_execute(run, psprintf("%s groups", op->name),
					   grouping_over(grouping, store_query(closed->name, closed->desc)),
					   list_make1(closed), output);
	store_end(closed);
}
