/*
 * clock.c
 *	  Comparisons with the clock.
 *
 * A bound like "now() - interval '1 day'" becomes a subquery on a stage of one row, which each
 * refresh computes again.  From there on, time passing is a change to a table like any other.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"

#include "delta/inspect.h"
#include "delta/reach.h"
#include "util/query.h"

typedef struct Replacement
{
	DeltaPlan *plan; /* NULL just to blank the bounds out */
	Query *level;
	bool found;
} Replacement;

static bool
uses_rows(Node *node, void *context)
{
	if (node && IsA(node, Query))
		return ((Query *) node)->rtable != NIL || is_correlated(node) ||
			   ((Query *) node)->hasSubLinks;
	if (node && (IsA(node, Var) || IsA(node, Aggref) || IsA(node, GroupingFunc) ||
				 IsA(node, Param) || IsA(node, CaseTestExpr)))
		return true;
	return expression_tree_walker(node, uses_rows, context);
}

static bool
is_clock_bound(Node *node)
{
	return !uses_rows(node, NULL) && inspect_reads_only_clock(node);
}

static Node *
replace_bound(Node *bound, Replacement *replacement)
{
	Query *body;

	replacement->found = true;
	if (replacement->plan == NULL)
		return (Node *) makeNullConst(exprType(bound), exprTypmod(bound), exprCollation(bound));
	body = query_new();
	query_output(body, (Expr *) bound, NULL);
	replacement->level->hasSubLinks = true;
	return (Node *) expr_subquery(
		keyed_stage(replacement->plan, body, NIL, NULL, "a comparison with the clock"));
}

/* Subqueries are levels of their own, and stay where they are. */
static Node *
replace_bounds(Node *node, Replacement *replacement)
{
	ListCell *lc;

	/* A date may stand anywhere: it changes once a day, and then reaches every row. */
	if (node &&
		(is_comparison(node) || (IsA(node, SQLValueFunction) && exprType(node) == DATEOID)) &&
		is_clock_bound(node))
		return replace_bound(node, replacement);
	foreach (lc, node && is_comparison(node) ? ((OpExpr *) node)->args : NIL)
	{
		if (is_clock_bound(lfirst(lc)))
			lfirst(lc) = replace_bound(lfirst(lc), replacement);
	}
	return expression_tree_mutator(node, replace_bounds, replacement);
}

static bool
replace_in_levels(DeltaPlan *plan, Query *query)
{
	Replacement replacement = {plan};
	ListCell *lc;

	foreach (lc, query_levels(query))
	{
		Query *level = replacement.level = lfirst(lc);

		level->jointree = (FromExpr *) replace_bounds((Node *) level->jointree, &replacement);
		level->havingQual = replace_bounds(level->havingQual, &replacement);
	}
	return replacement.found;
}

void
replace_clock(DeltaPlan *plan, Query *query)
{
	replace_in_levels(plan, query);
}

/*
 * As inspect_hidden_inputs(), but for comparisons with the clock, which set *reads_clock instead.
 */
char *
delta_hidden_inputs(Query *query, bool *reads_clock)
{
	*reads_clock = false;
	if (inspect_hidden_inputs((Node *) query) == NULL)
		return NULL;
	query = copyObject(query);
	*reads_clock = replace_in_levels(NULL, query);
	return inspect_hidden_inputs((Node *) query);
}
