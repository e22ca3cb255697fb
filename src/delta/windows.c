/*
 * windows.c
 *	  Taking window functions off a query, into a keyed stage for each set of partitions.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "rewrite/rewriteManip.h"

#include "delta/inspect.h"
#include "delta/reach.h"
#include "util/query.h"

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
			lfirst(lc) = lift_operand(lfirst(lc), rows);
		lifted->aggfilter = (Expr *) lift_operand((Node *) lifted->aggfilter, rows);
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
	query->hasSubLinks |= checkExprHasSubLink(window->clause->startOffset) ||
						  checkExprHasSubLink(window->clause->endOffset);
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
	if (!IsA(node, Query) && contain_windowfuncs(node))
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
