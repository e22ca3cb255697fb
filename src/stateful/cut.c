/*
 * cut.c
 *	  Cutting a query over streams into operators and a query that can be run on each batch alone.
 *
 * It can if every output row comes from one row of one stream, whatever the other rows are.  An
 * operator's output counts as a stream.
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "delta/inspect.h"
#include "pg/compat.h"
#include "query/query.h"
#include "reader/reader.h"
#include "source/stream.h"
#include "source/window.h"
#include "stateful/operator.h"

static Query *cut_level(StreamPlan *plan, Query *query);

static bool
item_streams(const RangeTblEntry *rte)
{
	ListCell *lc;

	check_stack_depth();
	if (rte->rtekind == RTE_SUBQUERY)
	{
		foreach (lc, rte->subquery->rtable)
		{
			if (item_streams(lfirst(lc)))
				return true;
		}
	}
	return rte_is_stream(rte) || rte_is_reader(rte, true) || rte->rtekind == RTE_NAMEDTUPLESTORE;
}

static bool
jointree_streams(Query *query, Node *node)
{
	ListCell *lc;

	foreach (lc, jointree_items(node, false))
	{
		if (item_streams(rt_fetch(lfirst_int(lc), query->rtable)))
			return true;
	}
	return false;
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

/*
 * Returns the link to the lowest join of two streams, or NULL.  Clears *under_where if an outer
 * join is above it.
 */
static Node **
find_join_of_streams(Query *query, Node **link, bool *under_where)
{
	JoinExpr *join = (JoinExpr *) *link;
	Node **found;
	bool left;
	bool right;

	check_stack_depth();
	if (!IsA(*link, JoinExpr))
		return NULL;
	found = find_join_of_streams(query, &join->larg, under_where);
	if (found == NULL)
		found = find_join_of_streams(query, &join->rarg, under_where);
	if (found && join->jointype != JOIN_INNER)
		*under_where = false;
	left = jointree_streams(query, join->larg);
	right = jointree_streams(query, join->rarg);
	if (left != right && join->jointype != JOIN_INNER &&
		join->jointype != (left ? JOIN_LEFT : JOIN_RIGHT))
		refuse_over_stream("a stream on the nullable side of an outer join",
						   "Put the stream on the left of a LEFT JOIN.");
	if (found == NULL && left && right)
		return link;
	return found;
}

/* Joins the first two items of the FROM list that have streams, if there are two. */
static bool
join_listed_streams(Query *query)
{
	ListCell *first = NULL;
	ListCell *lc;

	foreach (lc, query->jointree->fromlist)
	{
		JoinExpr *join;

		if (!jointree_streams(query, lfirst(lc)))
			continue;
		if (first == NULL)
		{
			first = lc;
			continue;
		}
		join = makeNode(JoinExpr);
		join->jointype = JOIN_INNER;
		join->larg = lfirst(first);
		join->rarg = lfirst(lc);
		lfirst(first) = join;
		query->jointree->fromlist = list_delete_cell(query->jointree->fromlist, lc);
		return true;
	}
	return false;
}

/* Takes one step towards removing the joins of streams.  Returns false if none is left. */
static bool
cut_one_join(StreamPlan *plan, Query *query)
{
	ListCell *lc;

	foreach (lc, query->jointree->fromlist)
	{
		bool under_where = true;
		Node **link = find_join_of_streams(query, (Node **) &lfirst(lc), &under_where);

		if (link)
		{
			cut_join(plan, query, link, under_where);
			return true;
		}
	}
	return join_listed_streams(query);
}

static void
check_set_operation(Query *query, Node *node)
{
	SetOperationStmt *operation = (SetOperationStmt *) node;

	check_stack_depth();
	if (IsA(node, RangeTblRef))
	{
		if (!jointree_streams(query, node))
			refuse_over_stream(
				"UNION ALL of a stream and a query without one",
				"Its rows would be added again at each refresh. Load them with a flow of their own, INSERT ONCE.");
		return;
	}
	if (operation->op != SETOP_UNION || !operation->all)
		refuse_over_stream("UNION without ALL, INTERSECT or EXCEPT over a stream",
						   operation->op == SETOP_UNION ? "Use SELECT DISTINCT over UNION ALL."
														: NULL);
	check_set_operation(query, operation->larg);
	check_set_operation(query, operation->rarg);
}

static void
check_level(Query *query)
{
	if (query_is_limited(query))
		refuse_over_stream("LIMIT or OFFSET over a stream", NULL);
	if (query->hasWindowFuncs)
		refuse_over_stream("a window function over a stream", NULL);
	if (query->groupingSets)
		refuse_over_stream("GROUPING SETS, ROLLUP or CUBE over a stream", NULL);
	if (query_tree_walker(query, sublinks_read_stream, NULL, QTW_IGNORE_RT_SUBQUERIES))
		refuse_over_stream("a stream in a subquery of an expression, or in a recursive query,",
						   "Put the stream in the FROM clause.");
	if (query->setOperations)
		check_set_operation(query, query->setOperations);
}

static void
cut_subqueries(StreamPlan *plan, Query *query)
{
	ListCell *lc;

	foreach (lc, query->rtable)
	{
		RangeTblEntry *rte = lfirst(lc);
		int operators = list_length(plan->operators) + list_length(plan->watermarks);
		bool correlated;

		if (rte->rtekind != RTE_SUBQUERY || !query_reads_stream(rte->subquery))
			continue;
		correlated = is_correlated((Node *) rte->subquery);
		rte->subquery = cut_level(plan, rte->subquery);
		if (correlated && list_length(plan->operators) + list_length(plan->watermarks) > operators)
			refuse_over_stream(
				"a watermark, aggregate, DISTINCT or join of streams in a LATERAL subquery", NULL);
	}
}

/* Returns an equivalent query that keeps no state.  The given one may be changed. */
static Query *
cut_level(StreamPlan *plan, Query *query)
{
	check_stack_depth();
	check_level(query);
	compat_flatten_groups(query);
	query_flatten_joins(query);
	cut_subqueries(plan, query);
	watermarks_find(plan, query);
	grouping_take_time_filter(query);
	while (cut_one_join(plan, query))
		CHECK_FOR_INTERRUPTS();
	if (query_is_grouped(query))
		query = cut_grouping(plan, query);
	if (query->distinctClause)
		query = cut_distinct(plan, query);
	return query;
}

static int
count_streams(Query *query)
{
	int count = 0;
	ListCell *lc;

	foreach (lc, query_all_rtes(query))
	{
		if (lfirst_node(RangeTblEntry, lc)->rtekind != RTE_SUBQUERY && item_streams(lfirst(lc)))
			count++;
	}
	return count;
}

/* A call that no operator has taken would fail only once there were rows. */
static void
check_sessions_taken(const StreamPlan *plan)
{
	List *queries = list_make1(plan->root);
	ListCell *op;
	ListCell *lc;

	foreach (op, plan->operators)
	{
		foreach (lc, ((Operator *) lfirst(op))->states)
			queries = lappend(queries, ((State *) lfirst(lc))->input);
	}
	if (calls_session_window((Node *) queries, NULL))
		refuse_stray_session();
}

static bool
count_if_volatile(Oid function, void *count)
{
	if (func_volatile(function) == PROVOLATILE_VOLATILE &&
		reader_kind_named(get_func_name(function)) == NULL)
		(*(int *) count)++;
	return false;
}

static bool
count_volatile_calls(Node *node, int *count)
{
	if (node && IsA(node, Query))
		return query_tree_walker((Query *) node, count_volatile_calls, count, 0);
	return node && (check_functions_in_node(node, count_if_volatile, count) ||
					expression_tree_walker(node, count_volatile_calls, count));
}

static int
volatile_calls(Query *query)
{
	int count = 0;

	count_volatile_calls((Node *) query, &count);
	return count;
}

/* Returns the plan for a rewritten query, or raises an error if no flow can run it. */
StreamPlan *
stream_plan(Query *query)
{
	StreamPlan *plan = palloc0(sizeof(StreamPlan));
	Query *inlined = inline_ctes(query);
	int calls;

	if (inlined == NULL)
		refuse_over_stream("so many uses of WITH queries over a stream",
						   "Split the query among several streaming tables.");
	if (!query_reads_stream(inlined))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
			errmsg("the query of a streaming flow must read a stream"),
			errhint(
				"Write STREAM(table) in its FROM clause. For a batch query use INSERT ONCE, REPLACE WHERE or a materialized view."));
	calls = volatile_calls(inlined);
	plan->root = cut_level(plan, inlined);

	/* PostgreSQL runs a volatile WITH query once, and would run each inlined copy. */
	if (plan->operators == NIL && calls > 0)
		plan->root = copyObject(query);
	else if (calls > volatile_calls(query))
		refuse_over_stream(
			"using a volatile WITH query twice, with an aggregate, DISTINCT or join of streams,",
			"Put the WITH query's rows in a streaming table of their own.");
	check_sessions_taken(plan);
	if (plan->totals && count_streams(plan->root) > 1)
		refuse_over_stream("UNION ALL of a stream and an aggregate that is kept in place",
						   "Put the UNION ALL under the aggregate.");
	return plan;
}

/* Raises a warning for each operator whose state only grows. */
void
stream_plan_warn(const StreamPlan *plan)
{
	ListCell *lc;

	foreach (lc, plan->operators)
	{
		Operator *op = lfirst(lc);

		if (op->warning)
			ereport(WARNING, errmsg("the state of this flow only grows, because %s", op->warning),
					errhint("pipeline.flows shows its size."));
	}
}

/* Returns a line of text for each operator, for pipeline.explain(). */
List *
stream_plan_describe(const StreamPlan *plan)
{
	List *lines = NIL;
	ListCell *lc;

	foreach (lc, plan->operators)
	{
		Operator *op = lfirst(lc);

		lines = lappend(lines, psprintf("  step %d, %s%s%s", foreach_current_index(lc) + 1,
										op->description,
										op->warning ? "; its state only grows, because " : "",
										op->warning ? op->warning : ""));
	}
	return lines;
}
