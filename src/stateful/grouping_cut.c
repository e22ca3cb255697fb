/*
 * grouping_cut.c
 *	  Taking GROUP BY off a query over a stream, and choosing the operator for it.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"

#include "catalog/states.h"
#include "delta/lift.h"
#include "query/expr.h"
#include "query/query.h"
#include "rows/types.h"
#include "source/window.h"
#include "stateful/operator.h"

/*
 * Sets the grouping's keys, and returns the query's aggregates.  A column that depends on a grouped
 * primary key is a key too.
 */
static List *
find_aggregates(Grouping *grouping, Query *query)
{
	List *aggregates = NIL;
	List *atoms = NIL;
	ListCell *lc;

	grouping->keys =
		list_union(NIL, get_sortgrouplist_exprs(query->groupClause, query->targetList));
	lift_atoms((Node *) list_make2(query->targetList, query->havingQual), grouping->keys, &atoms);
	foreach (lc, atoms)
	{
		if (IsA(lfirst(lc), GroupingFunc))
			refuse_over_stream("GROUPING() over a stream", NULL);
		if (IsA(lfirst(lc), Aggref))
			aggregates = lappend(aggregates, lfirst(lc));
		else
			grouping->keys = list_append_unique(grouping->keys, lfirst(lc));
	}
	foreach (lc, grouping->keys)
	{
		if (!type_can_be_key(exprType(lfirst(lc))))
			refuse_over_stream(psprintf("grouping a stream by a value of type %s",
										format_type_be(exprType(lfirst(lc)))),
							   "Cast it to another type.");
	}
	return aggregates;
}

/* Every argument is computed as its row arrives, so it sees other tables as they are then. */
static Node *
lift_argument(Node *argument, Query *rows)
{
	ListCell *lc;

	if (argument == NULL || IsA(argument, Const))
		return argument;
	if (!IsA(argument, RowExpr) || exprType(argument) != RECORDOID)
		return (Node *) column_for(rows, argument);

	/* A record cannot be stored, but its fields can. */
	foreach (lc, ((RowExpr *) argument)->args)
		lfirst(lc) = lift_argument(lfirst(lc), rows);
	return argument;
}

/* A column that several aggregates take is labelled for the first of them. */
static void
lift_aggregates(Grouping *grouping, List *aggregates)
{
	ListCell *lc;

	foreach (lc, aggregates)
	{
		Node *owner = state_label("aggregate", foreach_current_index(lc), list_length(aggregates));
		int width = list_length(grouping->rows->targetList);

		grouping->lifted =
			lappend(grouping->lifted, lift_aggregate(lfirst(lc), grouping->rows, lift_argument));
		grouping->labels = list_concat(
			grouping->labels, state_labels(psprintf("%s, input", strVal(owner)),
										   list_length(grouping->rows->targetList) - width));
	}
}

/* Returns the operator for the first key that is a window of an event time, or NULL. */
static Operator *
choose_operator(StreamPlan *plan, Grouping *grouping, Query *query)
{
	ListCell *lc;

	foreach (lc, grouping->keys)
	{
		bool is_session = is_support_call(lfirst(lc), "session_window");
		int64 lag;

		if (!is_session && !is_support_call(lfirst(lc), "window"))
			continue;
		lag = event_time_lag(plan, query, linitial(lfirst_node(FuncExpr, lc)->args));
		if (is_session && lag == UNTIMED)
			refuse_over_stream("session_window() on a time without a watermark",
							   "Write WATERMARK column DELAY OF INTERVAL ... after the stream.");
		if (is_session)
			return sessions_operator(grouping, query, foreach_current_index(lc), lag);
		if (lag != UNTIMED)
			return windows_operator(grouping, query, foreach_current_index(lc), lag);
	}
	return NULL;
}

/*
 * Removes has_time() from the WHERE clause if the query is grouped by a window of that time, and by
 * no other.  The operator then leaves those rows out itself, and counts them as late.
 */
void
grouping_take_time_filter(Query *query)
{
	List *conditions = expr_conjuncts(query->jointree->quals);
	List *windows = NIL;
	Node *time;
	ListCell *lc;

	foreach (lc, get_sortgrouplist_exprs(query->groupClause, query->targetList))
	{
		if (is_support_call(lfirst(lc), "window") || is_support_call(lfirst(lc), "session_window"))
			windows = list_append_unique(windows, lfirst(lc));
	}
	if (list_length(windows) != 1)
		return;
	time = expr_without_relabel(linitial(linitial_node(FuncExpr, windows)->args));
	foreach (lc, conditions)
	{
		if (!is_support_call(lfirst(lc), "has_time") ||
			!equal(expr_without_relabel(linitial(lfirst_node(FuncExpr, lc)->args)), time))
			continue;
		conditions = foreach_delete_current(conditions, lc);
		query->jointree->quals = conditions != NIL ? (Node *) make_ands_explicit(conditions) : NULL;
		return;
	}
}

/*
 * Adds an operator for the query's GROUP BY to the plan, and returns the rest of the query over its
 * output.
 */
Query *
cut_grouping(StreamPlan *plan, Query *query)
{
	Grouping *grouping = palloc0(sizeof(Grouping));
	List *aggregates = find_aggregates(grouping, query);
	List *atoms = list_concat_copy(grouping->keys, aggregates);
	Operator *windowed;
	Operator *op;
	Query *above;

	grouping->rows = from_and_where(query);
	query_output(grouping->rows, (Expr *) makeNullConst(INT8OID, -1, InvalidOid), NULL);
	query_output_all(grouping->rows, grouping->keys);
	grouping->labels = state_labels("key", list_length(grouping->keys));
	lift_aggregates(grouping, aggregates);
	if (grouping->keys == NIL && aggregates_need_first_row(grouping->lifted))
		refuse_over_stream(
			"an argument before WITHIN GROUP that reads a table, over a stream without GROUP BY,",
			NULL);
	windowed = choose_operator(plan, grouping, query);
	check_sliding_alone(query_outputs(grouping->rows));
	op = windowed;
	if (op == NULL)
		op = totals_operator(grouping, query);
	op->shape = (List *) expr_label(query, (Node *) atoms);
	above =
		query_over(query, (List *) lift_atoms((Node *) query->targetList, grouping->keys, &atoms),
				   operator_add(plan, op, atoms));
	if (query->havingQual)
		query_filter(above, (Expr *) lift_atoms(query->havingQual, grouping->keys, &atoms));
	plan->totals = windowed ? NULL : op;
	return above;
}
