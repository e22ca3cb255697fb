/*
 * ctes.c
 *	  Putting WITH queries in the place of their references.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "rewrite/rewriteManip.h"

#include "delta/inspect.h"
#include "util/query.h"

/* Inlining CTEs that each use the last one twice would double the query each time. */
#define MAX_INLINED_CTES 500

typedef struct Inlining
{
	CommonTableExpr *cte;
	int depth;
	int *budget;
} Inlining;

/* OFFSET 0 keeps conditions from outside away from its rows, as MATERIALIZED did. */
static void
inline_reference(RangeTblEntry *rte, Inlining *inlining)
{
	Query *query = copyObject(castNode(Query, inlining->cte->ctequery));

	IncrementVarSublevelsUp((Node *) query, inlining->depth, 1);
	if (inlining->cte->ctematerialized == CTEMaterializeAlways && query->limitOffset == NULL)
		query_fence(query);
	*rte = (RangeTblEntry){.type = T_RangeTblEntry,
						   .rtekind = RTE_SUBQUERY,
						   .subquery = query,
						   .eref = rte->eref,
						   .inFromCl = true};
	*inlining->budget -= list_length(query_levels(query));
}

static bool
inline_references(Node *node, Inlining *inlining)
{
	if (node == NULL)
		return false;
	if (IsA(node, RangeTblEntry))
	{
		RangeTblEntry *rte = (RangeTblEntry *) node;

		if (rte->rtekind == RTE_CTE && (int) rte->ctelevelsup == inlining->depth &&
			strcmp(rte->ctename, inlining->cte->ctename) == 0)
			inline_reference(rte, inlining);
		return *inlining->budget < 0;
	}
	if (IsA(node, Query))
	{
		bool too_large;

		inlining->depth++;
		too_large =
			query_tree_walker((Query *) node, inline_references, inlining, QTW_EXAMINE_RTES_AFTER);
		inlining->depth--;
		return too_large;
	}
	return expression_tree_walker(node, inline_references, inlining);
}

static bool
inline_all(Node *node, int *budget)
{
	Query *query = (Query *) node;

	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, inline_all, budget);
	for (int i = list_length(query->cteList) - 1; i >= 0; i--)
	{
		Inlining inlining = {list_nth(query->cteList, i), -1, budget};

		if (inlining.cte->cterecursive)
			continue;
		query->cteList = list_delete_nth_cell(query->cteList, i);
		if (inline_references(node, &inlining))
			return true;
	}
	return query_tree_walker(query, inline_all, budget, 0);
}

/* A copy with each CTE but the recursive ones in the place of its references; NULL if too large. */
Query *
inline_ctes(Query *query)
{
	int budget = MAX_INLINED_CTES;

	query = copyObject(query);
	return inline_all((Node *) query, &budget) ? NULL : query;
}
