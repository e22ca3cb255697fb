/*
 * group.c
 *	  Bringing a stage's groups up to date with its input's changes.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "rewrite/rewriteManip.h"
#include "utils/fmgroids.h"
#include "utils/typcache.h"

#include "delta/group.h"
#include "delta/partial.h"
#include "target/locator.h"
#include "target/writer.h"
#include "util/query.h"

typedef struct GroupRun
{
	RowSink sink; /* takes each group's change */
	Stage *stage;
	Merger *merger;
	Locator *locator; /* NULL without keys */
	Row *only_group;  /* without keys, the stored row and then its ctid */
	Writer *writer;
	Changes *changes; /* of the stage's table */
	RowStore
		*to_regroup[2]; /* keys of groups to compute from their rows: without a NULL, and with */
	Row merged;
	bool out_of_step;
} GroupRun;

typedef struct GroupSink
{
	RowSink sink;
	GroupRun *run;
} GroupSink;

static Expr *
partial_over(const Partial *partial, Expr *weight, Oid comparison)
{
	Aggref *aggregate = copyObject(partial->aggregate);

	if (partial->rule == MERGE_NEVER)
		return (Expr *) makeNullConst(aggregate->aggtype, -1, aggregate->aggcollid);
	aggregate->aggfilter =
		(Expr *) make_and_qual((Node *) expr_call(comparison, list_make2(weight, expr_int(0))),
							   (Node *) aggregate->aggfilter);
	return (Expr *) aggregate;
}

/* A row for each group that the changes touch, as merge_group() takes it. */
static Query *
change_query(Stage *stage, List *changes)
{
	Query *query = query_new();
	List *columns = query_from_subquery(query, linear_delta(stage->input, changes));
	ListCell *lc;

	for (int i = 0; i < stage->key_count; i++)
		query_group_by(query, list_nth(columns, i));
	foreach (lc, stage->partials)
	{
		query_output(query, partial_over(lfirst(lc), llast(columns), F_INT4GT), NULL);
		query_output(query, partial_over(lfirst(lc), llast(columns), F_INT4LT), NULL);
	}
	return query;
}

/*
 * The groups with the stored keys.  Only plain equality can use an index or a hash join, so keys
 * with a NULL in them get a query of their own, which joins on their hash.
 */
static Query *
regroup_query(Stage *stage, RowStore *keys, bool with_nulls)
{
	Query *query = group_query(stage);
	List *own = list_truncate(query_outputs(query), stage->key_count);
	List *null_tests = NIL;
	List *wanted;
	ListCell *left;
	ListCell *right;

	if (stage->key_count == 0)
		return query;
	wanted = query_from_store(query, keys->name, keys->desc, (double) keys->count);
	forboth (left, own, right, wanted)
	{
		Expr *equal =
			expr_operator(lookup_type_cache(exprType(lfirst(left)), TYPECACHE_EQ_OPR)->eq_opr,
						  lfirst(left), lfirst(right));
		Expr *is_null = expr_null_test(lfirst(left), IS_NULL);

		null_tests = lappend(null_tests, is_null);
		query_filter(query, with_nulls
								? make_orclause(list_make2(
									  equal, make_andclause(list_make2(
												 is_null, expr_null_test(lfirst(right), IS_NULL)))))
								: equal);
	}
	if (with_nulls)
	{
		query_filter(query, make_orclause(null_tests));
		query_filter(query, expr_operator(lookup_type_cache(INT8OID, TYPECACHE_EQ_OPR)->eq_opr,
										  match_hash_call(own, MATCH_KEY),
										  match_hash_call(wanted, MATCH_KEY)));
	}
	return query;
}

static void
insert_group(GroupRun *run, Row row)
{
	sink_put(&run->writer->sink, row, 1);
	sink_put(&run->changes->rows->sink, row, 1);
}

static void
put_regrouped(RowSink *sink, Row row, int64 weight)
{
	insert_group(((GroupSink *) sink)->run, row);
}

/* Deletes the group's row from the table and returns it, or NULL if it has none. */
static Row *
take_stored_group(GroupRun *run, Row keys)
{
	Row *stored = run->only_group;
	ItemPointer tid;

	if (run->locator)
	{
		TupleTableSlot *found;

		locator_seek(run->locator, keys);
		if ((found = locator_next(run->locator)) == NULL)
			return NULL;
		stored = palloc(sizeof(Row));
		*stored = row_of_slot(found);
		tid = &found->tts_tid;
	}
	else if (stored)
		tid = (ItemPointer) DatumGetPointer(stored->values[run->stage->desc->natts]);
	else
		return NULL;
	writer_delete(run->writer, tid);
	sink_put(&run->changes->rows->sink, *stored, -1);
	return stored;
}

static void
put_change(RowSink *sink, Row change, int64 weight)
{
	GroupRun *run = (GroupRun *) sink;
	int keys = run->stage->key_count;
	bool merged;
	int64 rows;

	/* Without keys there is a row even when no input row has changed. */
	if (DatumGetInt64(change.values[keys]) == 0 && DatumGetInt64(change.values[keys + 1]) == 0)
		return;
	merged = merge_group(run->merger, take_stored_group(run, change), change, run->merged);
	rows = DatumGetInt64(run->merged.values[keys]);
	run->out_of_step |= rows < 0;
	if (rows <= 0 && keys > 0)
		return;
	if (merged)
		insert_group(run, run->merged);
	else
		sink_put(&run->to_regroup[memchr(change.isnull, true, keys) != NULL]->sink, change, 1);
}

static void
regroup(GroupRun *run, PlanCache *cache, bool with_nulls)
{
	RowStore *keys = run->to_regroup[with_nulls];
	char *name = psprintf("%s regroup %d", run->stage->name, with_nulls);
	GroupSink regrouped = {{put_regrouped}, run};

	if (keys->count > 0)
	{
		PlannedStmt *plan = plan_cache_find(cache, name, list_make1(keys));

		if (plan == NULL)
			plan = plan_cache_add(cache, name, list_make1(keys),
								  regroup_query(run->stage, keys, with_nulls));
		plan_run(plan, list_make1(keys), &regrouped.sink, false);
	}
	store_end(keys);
}

static GroupRun *
begin_run(Stage *stage, Target *table)
{
	GroupRun *run = palloc0(sizeof(GroupRun));

	run->sink.put = put_change;
	run->stage = stage;
	run->merger = merger_create(stage);
	if (stage->key_count > 0)
		run->locator = locator_begin(table, group_key_columns(stage), MATCH_KEY);
	else
		run->only_group = plan_fetch_row(target_scan(table, NULL));
	run->writer = writer_begin(table, true);
	run->changes = changes_begin(stage->table, desc_names(table->desc), true);
	for (size_t i = 0; i < lengthof(run->to_regroup); i++)
		run->to_regroup[i] = store_begin("keys", desc_resize(stage->desc, stage->key_count), false);
	run->merged = row_allocate(stage->desc->natts);
	return run;
}

/* Returns the changes of the stage's table, or NULL if it did not hold what they delete. */
Changes *
group_advance(Stage *stage, PlanCache *cache, List *changes)
{
	Target *table = target_open_whole(stage->table);
	GroupRun *run = begin_run(stage, table);
	List *stores = changes_stores(changes);
	PlannedStmt *plan = plan_cache_find(cache, stage->name, stores);

	if (plan == NULL)
		plan = plan_cache_add(cache, stage->name, stores, change_query(stage, changes));
	plan_run(plan, stores, &run->sink, false);
	regroup(run, cache, false);
	regroup(run, cache, true);
	if (run->locator)
		locator_end(run->locator);
	writer_finish(run->writer);
	target_close(table);
	if (run->out_of_step)
		changes_end(list_make1(run->changes));
	return run->out_of_step ? NULL : run->changes;
}
