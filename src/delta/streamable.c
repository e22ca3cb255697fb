/*
 * streamable.c
 *	  Deciding whether a query can be run on each batch of a stream by itself.
 *
 * It can if every output row comes from one row of one stream, whatever the other rows are.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"

#include "delta/inspect.h"
#include "source/stream.h"
#include "util/query.h"

static void check_level(Query *query);

static void
refuse(const char *what, const char *hint)
{
	ereport(
		ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("%s is not supported", what),
		errhint(
			"%s",
			hint
				? hint
				: "Copy the stream into a streaming table, and put a materialized view over that."));
}

static bool
sublinks_read_stream(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_reads_stream((Query *) node);
	return expression_tree_walker(node, sublinks_read_stream, context);
}

/* Returns whether a stream is among the items. */
static bool
check_jointree(Query *query, Node *node)
{
	int streams = 0;
	ListCell *lc;

	check_stack_depth();
	if (IsA(node, RangeTblRef))
	{
		RangeTblEntry *rte = rt_fetch(((RangeTblRef *) node)->rtindex, query->rtable);

		if (rte->rtekind != RTE_SUBQUERY || !query_reads_stream(rte->subquery))
			return rte_is_stream(rte);
		check_level(rte->subquery);
		return true;
	}
	if (IsA(node, JoinExpr))
	{
		JoinExpr *join = (JoinExpr *) node;
		bool left = check_jointree(query, join->larg);
		bool right = check_jointree(query, join->rarg);

		streams = left + right;
		if (streams == 1 && join->jointype != JOIN_INNER &&
			join->jointype != (left ? JOIN_LEFT : JOIN_RIGHT))
			refuse("a stream on the nullable side of an outer join",
				   "Put the stream on the left of a LEFT JOIN.");
	}
	else
	{
		foreach (lc, castNode(FromExpr, node)->fromlist)
			streams += check_jointree(query, lfirst(lc));
	}
	if (streams > 1)
		refuse("a join of two streams",
			   "Read one of them without STREAM, or use a materialized view.");
	return streams > 0;
}

static void
check_set_operation(Query *query, Node *node)
{
	SetOperationStmt *operation = (SetOperationStmt *) node;

	check_stack_depth();
	if (IsA(node, RangeTblRef))
	{
		if (!check_jointree(query, node))
			refuse(
				"UNION ALL of a stream and a query without one",
				"Its rows would be added again at each refresh. Load them with a flow of their own, INSERT ONCE.");
		return;
	}
	if (operation->op != SETOP_UNION || !operation->all)
		refuse("UNION without ALL, INTERSECT or EXCEPT over a stream", NULL);
	check_set_operation(query, operation->larg);
	check_set_operation(query, operation->rarg);
}

static void
check_level(Query *query)
{
	if (query_is_limited(query))
		refuse("LIMIT or OFFSET over a stream", NULL);
	if (query->hasWindowFuncs)
		refuse("a window function over a stream", NULL);
	if (query->hasAggs || query->groupClause || query->groupingSets || query->havingQual)
		refuse("an aggregate over a stream", NULL);
	if (query->distinctClause)
		refuse("DISTINCT over a stream", NULL);
	if (query_tree_walker(query, sublinks_read_stream, NULL, QTW_IGNORE_RT_SUBQUERIES))
		refuse("a stream in a subquery of an expression, or in a recursive query,",
			   "Put the stream in the FROM clause.");
	if (query->setOperations)
		check_set_operation(query, query->setOperations);
	else
		check_jointree(query, (Node *) query->jointree);
}

void
check_stream_query(Query *query)
{
	Query *inlined = inline_ctes(query);

	if (inlined == NULL)
		refuse("so many uses of WITH queries over a stream",
			   "Split the query among several streaming tables.");
	if (!query_reads_stream(inlined))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
			errmsg("the query of a streaming flow must read a stream"),
			errhint(
				"Write STREAM(table) in its FROM clause. For a batch query use INSERT ONCE, REPLACE WHERE or a materialized view."));
	check_level(inlined);
}
