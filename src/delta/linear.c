/*
 * linear.c
 *	  The changes of a linear query: filters, expressions, inner joins and UNION ALL.
 *
 * The queries made here are weighted: they have the columns of the original, and then 1 or -1.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/fmgroids.h"

#include "delta/delta.h"
#include "delta/inspect.h"
#include "util/query.h"

#define NO_ITEM 0

static Query *linear_old(Query *query, List *changes);

static bool
item_is_changed(RangeTblEntry *rte, List *changes)
{
	if (rte->rtekind == RTE_SUBQUERY)
		return linear_is_changed(rte->subquery, changes);
	return rte_is_table(rte) && changes_find(changes, rte->relid);
}

bool
linear_is_changed(Query *query, List *changes)
{
	ListCell *lc;

	check_stack_depth();
	foreach (lc, query->rtable)
	{
		if (item_is_changed(lfirst(lc), changes))
			return true;
	}
	return false;
}

static Query *
item_delta(RangeTblEntry *rte, List *changes)
{
	if (rte->rtekind == RTE_SUBQUERY)
		return linear_delta(rte->subquery, changes);
	return changes_query(changes_find(changes, rte->relid), false);
}

/* A table as it was: its rows now, and its changes negated. */
static Query *
item_old(RangeTblEntry *rte, List *changes)
{
	Changes *changed;
	Query *undone;

	if (rte->rtekind == RTE_SUBQUERY)
		return linear_old(rte->subquery, changes);
	changed = changes_find(changes, rte->relid);
	undone = changes_query(changed, true);

	/* The planner can probe a union's arms row by row only if this one is a subquery. */
	query_fence(undone);
	return query_union_all(list_make2(changes_table_query(changed, rte->inh), undone));
}

/*
 * The query over one item's changes, with the items before it as they are and those after it as
 * they were.  With NO_ITEM, all are as they were.
 */
static Query *
term(Query *query, int changed_item, List *changes)
{
	Expr *weight = NULL;
	ListCell *lc;

	CHECK_FOR_INTERRUPTS();
	query = copyObject(query);
	foreach (lc, query->rtable)
	{
		RangeTblEntry *rte = lfirst(lc);
		int item = foreach_current_index(lc) + 1;
		Query *replacement;
		Expr *factor;

		if (item < changed_item || !item_is_changed(rte, changes))
			continue;
		replacement = item == changed_item ? item_delta(rte, changes) : item_old(rte, changes);
		rte_become_subquery(query, rte, replacement);
		factor = (Expr *) makeVarFromTargetEntry(item, llast(replacement->targetList));
		weight = weight ? expr_call(F_INT4MUL, list_make2(weight, factor)) : factor;
	}
	query_output(query, weight ? weight : expr_int(1), WEIGHT_COLUMN);
	return query;
}

static Query *
linear_old(Query *query, List *changes)
{
	List *arms = NIL;
	ListCell *lc;

	if (query->setOperations == NULL)
		return term(query, NO_ITEM, changes);
	foreach (lc, query->rtable)
		arms = lappend(arms, linear_old(lfirst_node(RangeTblEntry, lc)->subquery, changes));
	return query_union_all(arms);
}

/* The result now less the result before the changes; NULL if the query reads none of them. */
Query *
linear_delta(Query *query, List *changes)
{
	List *terms = NIL;
	ListCell *lc;

	foreach (lc, query->rtable)
	{
		if (!item_is_changed(lfirst(lc), changes))
			continue;
		terms = lappend(terms, query->setOperations
								   ? item_delta(lfirst(lc), changes)
								   : term(query, foreach_current_index(lc) + 1, changes));
	}
	return query_union_all(terms);
}
