/*
 * plan.c
 *	  Planning analyzed queries, and running the plans into a sink.
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/hashfn.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "pg/compat.h"
#include "pg/identity.h"
#include "pg/sql.h"
#include "query/plan.h"
#include "query/query.h"
#include "query/trace.h"

typedef struct SinkReceiver
{
	DestReceiver receiver;
	RowSink *sink;
	bool weighted;
	MemoryContext row_context;
} SinkReceiver;

typedef struct RowKeeper
{
	RowSink sink;
	TupleDesc desc;
	MemoryContext context;
	Row *row;
} RowKeeper;

static const char *label = "<pipeline_ext>";

/*
 * Sets what stands for the text of the plans that run from now on, as in auto_explain's log.  Other
 * roles may see it.  Returns the previous label, for the caller to put back, after an error too.
 */
const char *
plan_set_label(const char *text)
{
	const char *previous = label;

	label = text;
	return previous;
}

/*
 * Returns whether a Memoize node could give the query wrong rows.  An outer join or grouping sets
 * turn a LATERAL item's outputs into placeholders, and before PostgreSQL 18 the cache's key leaves
 * out the lateral references in those.
 */
static bool
memoize_is_unsafe(Query *query)
{
	bool has_lateral = false;
	bool has_placeholders = false;
	ListCell *lc;

	if (PG_VERSION_NUM >= 180000)
		return false;
	foreach (lc, query_all_rtes(query))
	{
		RangeTblEntry *rte = lfirst(lc);

		has_lateral |= rte->lateral;
		has_placeholders |= rte->rtekind == RTE_JOIN && IS_OUTER_JOIN(rte->jointype);
	}
	if (!has_lateral)
		return false;
	foreach (lc, query_levels(query))
		has_placeholders |= lfirst_node(Query, lc)->groupingSets != NIL;
	return has_placeholders;
}

/* Returns a plan for the query, which must have been rewritten.  The query is left as it was. */
PlannedStmt *
plan_query(Query *query)
{
	int guc_level = NewGUCNestLevel();
	PlannedStmt *plan;

	if (memoize_is_unsafe(query))
		setting_apply("enable_memoize", "off");
	plan = pg_plan_query(copyObject(query), label, CURSOR_OPT_PARALLEL_OK, NULL);
	AtEOXact_GUC(false, guc_level);
	return plan;
}

/*
 * Does the same for a query that starts from changes, and looks up what they meet.
 *
 * PostgreSQL's default random_page_cost is for spinning disks.  With it, a few thousand lookups
 * give way to a scan of the whole table that takes several times as long.  Any other value is
 * respected.
 *
 * Such a query has a term for each changed table, so compiling it takes longer than running it.
 */
PlannedStmt *
plan_lookups(Query *query)
{
	int guc_level = NewGUCNestLevel();
	PlannedStmt *plan;

	if (random_page_cost == DEFAULT_RANDOM_PAGE_COST)
		setting_apply("random_page_cost", "1.1");
	setting_apply("jit", "off");
	plan = plan_query(query);
	AtEOXact_GUC(false, guc_level);
	return plan;
}

static bool
receive_slot(TupleTableSlot *slot, DestReceiver *self)
{
	SinkReceiver *receiver = (SinkReceiver *) self;
	Row row = row_of_slot(slot);
	MemoryContext old = MemoryContextSwitchTo(receiver->row_context);
	int32 weight = 1;

	if (receiver->weighted)
		weight = DatumGetInt32(row.values[slot->tts_tupleDescriptor->natts - 1]);
	sink_put(receiver->sink, row, weight);
	MemoryContextSwitchTo(old);
	MemoryContextReset(receiver->row_context);
	return true;
}

static void
execute(PlannedStmt *plan, List *stores, RowSink *sink, bool weighted)
{
	SinkReceiver receiver = {*None_Receiver, sink, weighted, row_context_create()};
	QueryEnvironment *environment = create_queryEnv();
	QueryDesc *desc;
	ListCell *lc;

	receiver.receiver.receiveSlot = receive_slot;
	foreach (lc, stores)
		register_ENR(environment, store_as_relation(lfirst(lc)));
	desc = CreateQueryDesc(plan, label, GetActiveSnapshot(), InvalidSnapshot, &receiver.receiver,
						   NULL, environment, trace_is_on() ? INSTRUMENT_TIMER : 0);
	ExecutorStart(desc, 0);
	compat_executor_run(desc);
	ExecutorFinish(desc);
	trace_plan(desc);
	ExecutorEnd(desc);
	FreeQueryDesc(desc);
	MemoryContextDelete(receiver.row_context);
}

/*
 * Runs the plan into the sink, as the current user and at the active snapshot.  The plan may read
 * the RowStores of the list.  If weighted, its last column is each row's weight.
 */
void
plan_run(PlannedStmt *plan, List *stores, RowSink *sink, bool weighted)
{
	TupleDesc desc;
	RowStore *held;

	if (!plan->parallelModeNeeded)
	{
		execute(plan, stores, sink, weighted);
		return;
	}

	/* Sinks write, which they may not do in parallel mode. */
	desc = ExecCleanTypeFromTL(plan->planTree->targetlist);
	if (weighted)
		desc = desc_resize(desc, desc->natts - 1);
	held = store_begin("held", desc, weighted);
	execute(plan, stores, &held->sink, weighted);
	store_replay(held, sink);
	store_end(held);
}

/*
 * Runs a statement into the sink, as the current user and at a snapshot of its own.  It can read
 * each EphemeralNamedRelation of the list.
 */
void
plan_run_sql(const char *text, List *tuplestores, RowSink *sink)
{
	SinkReceiver receiver = {*None_Receiver, sink, false, row_context_create()};

	receiver.receiver.receiveSlot = receive_slot;
	sql_run_into(text, tuplestores, &receiver.receiver);
	MemoryContextDelete(receiver.row_context);
}

static void
keep_row(RowSink *sink, Row row, int64 weight)
{
	RowKeeper *keeper = (RowKeeper *) sink;
	MemoryContext old = MemoryContextSwitchTo(keeper->context);

	keeper->row = palloc(sizeof(Row));
	*keeper->row = row_copy(row, keeper->desc);
	MemoryContextSwitchTo(old);
}

/*
 * Runs a query that gives at most one row, at the active snapshot.  Returns a copy of the row, or
 * NULL if there is none.
 */
Row *
plan_fetch_row(Query *query)
{
	RowKeeper keeper = {{keep_row}, query_result_desc(query), CurrentMemoryContext};

	execute(plan_query(query), NIL, &keeper.sink, false);
	return keeper.row;
}

/*
 * Reports work that has been done as one statement with that text, to extensions that watch the
 * executor, such as pg_stat_statements.  They have no interface for that, so this runs an empty
 * query and adds the work to what they have measured of it.  It needs an active snapshot.
 */
void
plan_report_usage(const char *text, Instrumentation *usage, uint64 rows)
{
	PlannedStmt *plan;
	QueryDesc *desc;

	if (ExecutorEnd_hook == NULL)
		return;
	plan = plan_query(query_new());
	plan->queryId = hash_bytes_extended((const unsigned char *) text, (int) strlen(text), 0);
	desc = CreateQueryDesc(plan, text, GetActiveSnapshot(), InvalidSnapshot, None_Receiver, NULL,
						   NULL, 0);
	ExecutorStart(desc, 0);
	compat_executor_run(desc);
	ExecutorFinish(desc);
	if (desc->totaltime)
		InstrAggNode(desc->totaltime, usage);
	compat_rows_processed(desc->estate) = rows;
	ExecutorEnd(desc);
	FreeQueryDesc(desc);
}

/* Lets the active snapshot see what this transaction has written, and nothing new of others'. */
void
snapshot_see_own_writes(void)
{
	CommandCounterIncrement();
	UpdateActiveSnapshotCommandId();
}
