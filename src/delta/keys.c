/*
 * keys.c
 *	  Computing a stage's rows for some of its keys.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/typcache.h"

#include "delta/reach.h"
#include "util/match.h"
#include "util/query.h"

static void
put_key(RowSink *sink, Row row, int64 weight)
{
	KeySet *keys = (KeySet *) sink;

	sink_put(&keys->stores[memchr(row.isnull, true, keys->stores[0]->desc->natts) != NULL]->sink,
			 row, 1);
}

/* It takes rows that start with keys, each key once. */
KeySet *
key_set_begin(const Stage *stage)
{
	KeySet *keys = palloc(sizeof(KeySet));

	keys->sink.put = put_key;
	for (size_t i = 0; i < lengthof(keys->stores); i++)
		keys->stores[i] =
			store_begin(STORE_PREFIX "keys", desc_resize(stage->desc, stage->key_count), false);
	return keys;
}

static Expr *
equals(Expr *left, Expr *right)
{
	return expr_operator(lookup_type_cache(exprType((Node *) left), TYPECACHE_EQ_OPR)->eq_opr, left,
						 right);
}

/*
 * Only plain equality can use an index or a hash join, so keys with a NULL in them get a query of
 * their own, which joins on their hash.
 */
static void
restrict_to_keys(Query *query, List *own, RowStore *keys, bool with_nulls)
{
	List *wanted = query_from_store(query, keys->name, keys->desc, (double) keys->count);
	List *null_tests = NIL;
	ListCell *left;
	ListCell *right;

	forboth (left, own, right, wanted)
	{
		Expr *same = equals(lfirst(left), lfirst(right));
		Expr *is_null = expr_null_test(lfirst(left), IS_NULL);

		null_tests = lappend(null_tests, is_null);
		query_filter(query, with_nulls
								? make_orclause(list_make2(
									  same, make_andclause(list_make2(
												is_null, expr_null_test(lfirst(right), IS_NULL)))))
								: same);
	}
	if (with_nulls)
	{
		query_filter(query, make_orclause(null_tests));
		query_filter(query,
					 equals(match_hash_call(own, MATCH_KEY), match_hash_call(wanted, MATCH_KEY)));
	}
}

/*
 * Restricts a copy of the stage's body to the keys in the store.
 *
 * If the keys are those of a table in a join, the planner is made to look those rows up before it
 * joins any.
 */
Query *
body_for_keys(Stage *stage, Query *query, RowStore *keys, bool with_nulls)
{
	List *own = list_truncate(query_outputs(query), stage->key_count);
	int item =
		own && stage->reach && stage->reach->root_is_joined ? linitial_node(Var, own)->varno : 0;
	RangeTblEntry *rte = item > 0 ? rt_fetch(item, query->rtable) : NULL;

	if (rte && rte_is_table(rte))
	{
		Query *rows = query_of_item(rte);
		Alias *alias = makeAlias(psprintf(CHANGES_PREFIX "%u", rte->relid), NIL);

		restrict_to_keys(rows, (List *) expr_move_item((Node *) own, item, 1), keys, with_nulls);
		query_fence(rows);
		rte_become_subquery(query, rte, rows);
		rte->alias = alias;
	}
	else if (own != NIL)
		restrict_to_keys(query, own, keys, with_nulls);
	return query;
}

/* Gives the rows that the stage's table should have for those keys, and ends the set. */
void
key_set_compute(KeySet *keys, Stage *stage, PlanCache *cache, RowSink *sink)
{
	for (int with_nulls = 0; with_nulls < 2; with_nulls++)
	{
		RowStore *store = keys->stores[with_nulls];
		char *name = psprintf("%s body %d", stage->name, with_nulls);
		PlannedStmt *plan =
			store->count > 0 ? plan_cache_find(cache, name, list_make1(store)) : NULL;

		if (store->count > 0 && plan == NULL)
			plan = plan_cache_add(cache, name, list_make1(store),
								  body_for_keys(stage, copyObject(stage->body), store, with_nulls));
		if (plan && (with_nulls || !compute_in_slices(stage, store, plan, sink)))
			plan_run(plan, list_make1(store), sink, false);
		store_end(store);
	}
}
