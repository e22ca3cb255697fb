/*
 * operator.c
 *	  What all operators need: joining a plan, and running their queries on a batch.
 */
#include "postgres.h"

#include "query/query.h"
#include "source/stream.h"
#include "stateful/operator.h"

/* Raises the error for what no stream can do.  Without a hint, it suggests a materialized view. */
void
refuse_over_stream(const char *what, const char *hint)
{
	if (hint == NULL)
		hint = "Copy the stream into a streaming table, and put a materialized view over that.";
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("%s is not supported", what),
			errhint("%s", hint));
}

/* Appends an operator that gives those expressions, and returns a query that reads its output. */
Query *
operator_add(StreamPlan *plan, Operator *op, List *outputs)
{
	if (plan->totals)
		refuse_over_stream(
			"an aggregate, DISTINCT or join of streams over or beside an aggregate that is kept in place",
			"Group by a window of a watermarked time, or use a materialized view.");
	plan->operators = lappend(plan->operators, op);
	op->name = psprintf(STORE_PREFIX "operator %d", list_length(plan->operators));
	op->desc = ExecTypeFromExprList(outputs);
	return store_query(op->name, op->desc);
}

/* Records the lag of the operator's next output column, which may be UNTIMED. */
void
operator_add_lag(Operator *op, int64 lag)
{
	op->lags = lappend(op->lags, memcpy(palloc(sizeof(int64)), &lag, sizeof(int64)));
}

/* Returns the operator whose output the range table entry reads, or NULL. */
Operator *
operator_of_item(const StreamPlan *plan, const RangeTblEntry *rte)
{
	ListCell *lc;

	if (rte->rtekind != RTE_NAMEDTUPLESTORE)
		return NULL;
	foreach (lc, plan->operators)
	{
		if (strcmp(((Operator *) lfirst(lc))->name, rte->enrname) == 0)
			return lfirst(lc);
	}
	return NULL;
}

/* Returns SELECT * from the store that has this name when the query runs. */
Query *
store_query(const char *name, TupleDesc desc)
{
	Query *query = query_new();

	query_output_all(query, query_from_store(query, name, desc, 0));
	return query;
}

static void
set_row_counts(Query *query, List *stores)
{
	ListCell *item;
	ListCell *lc;

	foreach (item, query_all_rtes(query))
	{
		RangeTblEntry *rte = lfirst(item);

		if (rte->rtekind != RTE_NAMEDTUPLESTORE)
			continue;
		foreach (lc, stores)
		{
			if (strcmp(((RowStore *) lfirst(lc))->name, rte->enrname) == 0)
				rte->enrtuples = (double) ((RowStore *) lfirst(lc))->count;
		}
	}
}

/* Returns a copy of one of the plan's queries that reads this batch. */
Query *
stream_query(StreamRun *run, Query *query)
{
	if (run->loading && run->flow->progress.load_sequence != 0)
		query = streams_number_existing(query, run->flow->progress.load_sequence);
	query = streams_replace(query, run->changes);
	set_row_counts(query, run->stores);
	return query;
}

/*
 * Runs one of the plan's queries on this batch and on any further stores.  Unless this is a load,
 * its plan is cached under the name.
 */
void
stream_execute(StreamRun *run, const char *name, Query *query, List *stores, RowSink *sink)
{
	List *all = list_concat(list_concat(changes_stores(run->changes), run->stores), stores);
	PlannedStmt *plan = NULL;

	if (!run->loading)
		plan = plan_cache_find(run->cache, name, all);
	if (plan == NULL)
	{
		query = stream_query(run, query);
		set_row_counts(query, stores);
		if (run->loading)
			plan = plan_query(query);
		else
			plan = plan_cache_add(run->cache, name, all, query);
	}
	plan_run(plan, all, sink, false);
}
