/*
 * normalize.c
 *	  Cutting a query into stages and a linear query over them, or finding what prevents it.
 *
 * Whatever reads no table is a function of the row at hand, and is left as it is.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/typcache.h"

#include "delta/group.h"
#include "delta/inspect.h"
#include "delta/partial.h"
#include "util/compat.h"
#include "util/query.h"
#include "util/relation.h"

typedef struct RowExpansion
{
	Query *query;
	int depth;
} RowExpansion;

static Query *normalize(DeltaPlan *plan, Query *query);

static bool
jointree_reads_tables(Query *query, Node *jointree)
{
	ListCell *lc;

	foreach (lc, jointree_items(jointree))
	{
		if (reads_tables((Node *) rt_fetch(lfirst_int(lc), query->rtable)))
			return true;
	}
	return false;
}

/* An outer join is linear in the side that it preserves. */
static bool
has_nullable_table(Node *node, Query *query)
{
	if (node == NULL || IsA(node, Query))
		return false;
	if (IsA(node, JoinExpr) && ((JoinExpr *) node)->jointype != JOIN_INNER)
	{
		JoinExpr *join = (JoinExpr *) node;

		if (jointree_reads_tables(query, join->jointype == JOIN_LEFT	? join->rarg
										 : join->jointype == JOIN_RIGHT ? join->larg
																		: node))
			return true;
	}
	return expression_tree_walker(node, has_nullable_table, query);
}

static bool
sublinks_read_tables(Node *node, void *context)
{
	if (node && IsA(node, Query))
		return reads_tables(node);
	return expression_tree_walker(node, sublinks_read_tables, context);
}

static bool
uses_own_equality(Query *query)
{
	ListCell *lc;

	foreach (lc, list_concat_copy(query->groupClause, query->distinctClause))
	{
		SortGroupClause *clause = lfirst(lc);

		if (clause->eqop !=
			lookup_type_cache(exprType(get_sortgroupclause_expr(clause, query->targetList)),
							  TYPECACHE_EQ_OPR)
				->eq_opr)
			return false;
	}
	return true;
}

static char *
level_obstacle(Query *query)
{
	if (query->cteList != NIL)
		return "the query is recursive";
	if (query->hasWindowFuncs)
		return "the query has a window function";
	if (query_is_limited(query))
		return "the query has LIMIT or OFFSET";
	if (query->hasDistinctOn)
		return "the query has DISTINCT ON";
	if (query->groupingSets != NIL)
		return "the query has grouping sets";
	if (query_tree_walker(query, sublinks_read_tables, NULL, QTW_IGNORE_RT_SUBQUERIES))
		return "the query has a subquery in an expression";
	if (has_nullable_table((Node *) query->jointree, query))
		return "the query has an outer join";
	if (!uses_own_equality(query))
		return "the query groups by an operator that is not its type's own";
	return NULL;
}

static Node *
row_of_columns(Var *whole_row, RangeTblEntry *rte)
{
	TupleDesc desc =
		rte->rtekind == RTE_RELATION ? relation_desc(rte->relid) : query_result_desc(rte->subquery);
	RowExpr *row = makeNode(RowExpr);

	row->row_typeid = whole_row->vartype;
	row->row_format = COERCE_IMPLICIT_CAST;
	row->colnames = whole_row->vartype == RECORDOID ? copyObject(rte->eref->colnames) : NIL;
	row->location = -1;
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);

		if (column->attisdropped)
			row->args = lappend(row->args, makeNullConst(INT4OID, -1, InvalidOid));
		else
			row->args = lappend(row->args, makeVar(whole_row->varno, column->attnum,
												   column->atttypid, column->atttypmod,
												   column->attcollation, whole_row->varlevelsup));
	}
	return (Node *) row;
}

/* A reference to a whole row would take in the weight that is added to it. */
static Node *
expand_whole_rows(Node *node, RowExpansion *expansion)
{
	if (node && IsA(node, Var) && ((Var *) node)->varattno == 0 &&
		(int) ((Var *) node)->varlevelsup == expansion->depth)
	{
		RangeTblEntry *rte = rt_fetch(((Var *) node)->varno, expansion->query->rtable);

		if (reads_tables((Node *) rte))
			return row_of_columns((Var *) node, rte);
	}
	if (node && IsA(node, Query))
	{
		expansion->depth++;
		node = (Node *) query_tree_mutator((Query *) node, expand_whole_rows, expansion, 0);
		expansion->depth--;
		return node;
	}
	return expression_tree_mutator(node, expand_whole_rows, expansion);
}

static Query *
make_distinct(DeltaPlan *plan, Query *query)
{
	Query *grouped = query_new();
	ListCell *lc;

	if (plan->obstacle)
		return query;
	foreach (lc, query_from_subquery(grouped, query))
		query_group_by(grouped, lfirst(lc));
	if (grouped->groupClause == NIL)
	{
		plan->obstacle = "the query has a UNION of no columns";
		return query;
	}
	return group_split(plan, grouped);
}

/* Gives an arm exactly the column types of its set operation. */
static Query *
coerce_arm(Query *arm, SetOperationStmt *operation)
{
	Query *coerced = query_new();
	ListCell *lc;

	foreach (lc, query_from_subquery(coerced, arm))
	{
		int i = foreach_current_index(lc);
		Oid type = list_nth_oid(operation->colTypes, i);
		int32 typmod = list_nth_int(operation->colTypmods, i);

		query_output(coerced,
					 (Expr *) applyRelabelType((Node *) expr_cast(lfirst(lc), type, -1), type,
											   typmod, list_nth_oid(operation->colCollations, i),
											   COERCE_IMPLICIT_CAST, -1, false),
					 NULL);
	}
	return coerced;
}

static Query *
normalize_set_operation(DeltaPlan *plan, Query *query, Node *node)
{
	SetOperationStmt *operation = (SetOperationStmt *) node;
	Query *left;
	Query *right;
	Query *both;

	check_stack_depth();
	if (IsA(node, RangeTblRef))
		return normalize(plan, rt_fetch(((RangeTblRef *) node)->rtindex, query->rtable)->subquery);
	left = normalize_set_operation(plan, query, operation->larg);
	right = normalize_set_operation(plan, query, operation->rarg);
	if (plan->obstacle == NULL && operation->op != SETOP_UNION)
		plan->obstacle = "the query has INTERSECT or EXCEPT";
	if (plan->obstacle)
		return query;
	both = query_union_all(list_make2(coerce_arm(left, operation), coerce_arm(right, operation)));
	return operation->all ? both : make_distinct(plan, both);
}

static void
normalize_from_clause(DeltaPlan *plan, Query *query)
{
	ListCell *lc;

	foreach (lc, query->rtable)
	{
		RangeTblEntry *rte = lfirst(lc);

		if (rte->rtekind != RTE_SUBQUERY || !reads_tables((Node *) rte))
			continue;
		if (plan->obstacle == NULL && contain_vars_of_level((Node *) rte->subquery, 1))
			plan->obstacle = "the query has a LATERAL subquery";
		rte->subquery = normalize(plan, rte->subquery);
	}
}

static bool
has_ordered_subquery(Query *query)
{
	ListCell *lc;

	for_each_from (lc, query_levels(query), 1)
	{
		if (lfirst_node(Query, lc)->sortClause != NIL)
			return true;
	}
	return false;
}

/* People order a subquery for the sake of an aggregate like array_agg(), and a stage would not. */
static Query *
split_groups(DeltaPlan *plan, Query *query, bool input_is_ordered)
{
	int stages = list_length(plan->stages);
	ListCell *lc;

	query = group_split(plan, query);
	if (!input_is_ordered || list_length(plan->stages) == stages)
		return query;
	foreach (lc, ((Stage *) llast(plan->stages))->partials)
	{
		Partial *partial = lfirst(lc);

		if (partial->rule == MERGE_NEVER && partial->aggregate->aggorder == NIL &&
			partial->aggregate->aggdistinct == NIL)
			plan->obstacle =
				"an aggregate relies on a subquery's order; put the ORDER BY inside the aggregate";
	}
	return query;
}

/* An equivalent linear query.  Once the plan has an obstacle, the result means nothing. */
static Query *
normalize(DeltaPlan *plan, Query *query)
{
	RowExpansion expansion = {query, -1};
	bool distinct = query->distinctClause != NIL;
	bool input_is_ordered;

	check_stack_depth();
	if (plan->obstacle || !reads_tables((Node *) query))
		return query;
	compat_flatten_groups(query);
	if ((plan->obstacle = level_obstacle(query)) != NULL)
		return query;
	if (query->setOperations)
		return normalize_set_operation(plan, query, query->setOperations);

	input_is_ordered = has_ordered_subquery(query);
	query = (Query *) expand_whole_rows((Node *) query, &expansion);
	query->sortClause = query->distinctClause = query->windowClause = NIL;
	normalize_from_clause(plan, query);
	if (plan->obstacle)
		return query;
	if (query->hasAggs || query->groupClause || query->havingQual)
		query = split_groups(plan, query, input_is_ordered);
	else
	{
		int width = ExecCleanTargetListLength(query->targetList);

		if (expression_returns_set((Node *) list_copy_tail(query->targetList, width)))
			plan->obstacle = "the query is ordered by a set-returning function";
		query->targetList = list_truncate(query->targetList, width);
	}
	return distinct ? make_distinct(plan, query) : query;
}

/* The query must be rewritten, and depend on nothing but its tables. */
DeltaPlan *
delta_plan(Query *query)
{
	DeltaPlan *plan = palloc0(sizeof(DeltaPlan));

	query = inline_ctes(query);
	if (query)
		plan->root = normalize(plan, query);
	else
		plan->obstacle = "the query uses its WITH queries too many times";
	if (plan->obstacle)
		plan->stages = NIL;
	return plan;
}
