/*
 * group_split.c
 *	  Splitting an aggregate query into a stage and a linear query over that stage's table.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "rewrite/rewriteManip.h"
#include "utils/builtins.h"
#include "utils/typcache.h"

#include "delta/group.h"
#include "delta/partial.h"
#include "util/compat.h"
#include "util/query.h"
#include "util/types.h"

/* The input's column for an expression, among the first "limit" ones; or NULL. */
static Var *
find_input_column(Stage *stage, Node *expr, int limit)
{
	for (int i = 0; i < limit; i++)
	{
		TargetEntry *entry = list_nth(stage->input->targetList, i);

		if (equal(entry->expr, expr))
			return makeVarFromTargetEntry(1, entry);
	}
	return NULL;
}

static void
add_key(Stage *stage, Node *expr)
{
	if (find_input_column(stage, expr, stage->key_count) == NULL)
	{
		query_output(stage->input, (Expr *) expr, NULL);
		stage->key_count++;
	}
}

/* A column that is not grouped by depends on a primary key that is, so it splits no group. */
static bool
add_dependent_keys(Node *node, Stage *stage)
{
	if (node == NULL || IsA(node, Aggref) || find_input_column(stage, node, stage->key_count))
		return false;
	if (!IsA(node, Var))
		return expression_tree_walker(node, add_dependent_keys, stage);
	add_key(stage, node);
	return false;
}

static Node *
over_input(Node *node, Stage *stage)
{
	Var *column;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, over_input, stage);
	column = find_input_column(stage, node, list_length(stage->input->targetList));
	return (Node *) (column ? column
							: makeVarFromTargetEntry(
								  1, query_output(stage->input, (Expr *) node, NULL)));
}

/* The keys are the first columns of the input and of the table alike. */
static Node *
over_table(Node *node, Stage *stage)
{
	Var *key;

	if (node == NULL)
		return NULL;
	if (IsA(node, Aggref))
		return (Node *) partials_add_aggregate(stage, (Aggref *) over_input(node, stage));
	key = find_input_column(stage, node, stage->key_count);
	return key ? (Node *) key : expression_tree_mutator(node, over_table, stage);
}

/* SELECT keys, partials FROM input GROUP BY keys */
Query *
group_query(Stage *stage)
{
	Query *query = query_new();
	List *columns = query_from_subquery(query, copyObject(stage->input));
	ListCell *lc;

	for (int i = 0; i < stage->key_count; i++)
		query_group_by(query, list_nth(columns, i));
	foreach (lc, stage->partials)
		query_output(query, (Expr *) ((Partial *) lfirst(lc))->aggregate, NULL);
	return query;
}

List *
group_key_columns(Stage *stage)
{
	List *columns = NIL;

	for (int i = 0; i < stage->key_count; i++)
		columns = lappend_int(columns, i);
	return columns;
}

static char *
key_obstacle(Stage *stage)
{
	for (int i = 0; i < stage->key_count; i++)
	{
		Oid type = exprType((Node *) list_nth_node(TargetEntry, stage->input->targetList, i)->expr);

		if (!type_can_be_stored(type) ||
			!OidIsValid(lookup_type_cache(type, TYPECACHE_EQ_OPR)->eq_opr))
			return psprintf("groups cannot be kept by a value of type %s", format_type_be(type));
	}
	return NULL;
}

static char *
partial_obstacle(Stage *stage)
{
	ListCell *lc;

	if (stage->key_count + 2 * list_length(stage->partials) > MaxHeapAttributeNumber)
		return "the query has too many aggregates";
	foreach (lc, stage->partials)
	{
		Oid type = ((Partial *) lfirst(lc))->aggregate->aggtype;

		if (!type_can_be_stored(type))
			return psprintf("an aggregate of type %s cannot be kept", format_type_be(type));
	}
	return NULL;
}

/* A CTE that is used twice is kept once. */
static Stage *
add_stage(DeltaPlan *plan, Stage *stage)
{
	Query *query = group_query(stage);
	ListCell *lc;

	foreach (lc, plan->stages)
	{
		if (equal(group_query(lfirst(lc)), query))
			return lfirst(lc);
	}
	stage->name = psprintf("stage_%d", list_length(plan->stages) + 1);
	stage->desc = query_result_desc(query);
	plan->stages = lappend(plan->stages, stage);
	return stage;
}

static Stage *
stage_with_keys(Query *query, List *keys)
{
	Stage *stage = palloc0(sizeof(Stage));
	ListCell *lc;

	stage->input = copyObject(query);
	stage->input->targetList = stage->input->groupClause = NIL;
	stage->input->havingQual = NULL;
	stage->input->hasAggs = stage->input->hasTargetSRFs = false;
	foreach (lc, keys)
		add_key(stage, lfirst(lc));
	return stage;
}

/* The query's FROM clause is linear.  Sets the plan's obstacle if it cannot be split. */
Query *
group_split(DeltaPlan *plan, Query *query)
{
	List *keys = (List *) compat_flatten_join_vars(
		query, (Node *) get_sortgrouplist_exprs(query->groupClause, query->targetList));
	List *outputs = (List *) compat_flatten_join_vars(query, (Node *) query_outputs(query));
	Node *having = compat_flatten_join_vars(query, query->havingQual);
	Stage *stage = stage_with_keys(query, keys);
	Query *result = query_new();

	if (checkExprHasSubLink((Node *) outputs) || checkExprHasSubLink(having))
	{
		plan->obstacle = "the query has a subquery beside an aggregate";
		return query;
	}
	add_dependent_keys((Node *) outputs, stage);
	add_dependent_keys(having, stage);
	if ((plan->obstacle = key_obstacle(stage)) != NULL)
		return query;
	partials_begin(stage);
	query_output_all(result, (List *) over_table((Node *) outputs, stage));
	if (having)
		query_filter(result, (Expr *) over_table(having, stage));
	if ((plan->obstacle = partial_obstacle(stage)) != NULL)
		return query;
	stage = add_stage(plan, stage);
	query_from_store(result, stage->name, stage->desc, 0);
	return result;
}
