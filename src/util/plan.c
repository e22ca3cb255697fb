/*
 * plan.c
 *	  Planning analyzed queries, keeping the plans, and running them into a sink.
 *
 * PostgreSQL's own plan cache needs a statement's text, which a query that was built as a tree
 * does not have.
 */
#include "postgres.h"

#include "access/xact.h"
#include "port/pg_bitutils.h"
#include "storage/lmgr.h"
#include "tcop/tcopprot.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "util/compat.h"
#include "util/plan.h"
#include "util/query.h"

#define QUERY_TEXT "<pipeline_ext refresh>"

/* Many sources changing in many combinations must not fill the backend's memory. */
#define MAX_PLANS_PER_CACHE 64

typedef struct NamedPlan
{
	char *name;
	PlannedStmt *plan;
} NamedPlan;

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

static List *caches;

static void
relation_changed(Datum arg, Oid relid)
{
	ListCell *lc;

	foreach (lc, caches)
	{
		PlanCache *cache = lfirst(lc);

		if (!OidIsValid(relid) || list_member_oid(cache->relids, relid))
			cache->valid = false;
	}
}

static bool
rests_on_item(PlanCache *cache, int cacheid, uint32 hash)
{
	ListCell *lc;

	foreach (lc, cache->items)
	{
		PlanInvalItem *item = lfirst(lc);

		if (item->cacheId == cacheid && item->hashValue == hash)
			return true;
	}
	return false;
}

/* Plans record the functions and types that they use.  Other objects seldom change. */
static void
object_changed(Datum arg, int cacheid, uint32 hash)
{
	bool recorded = hash != 0 && (cacheid == PROCOID || cacheid == TYPEOID);
	ListCell *lc;

	foreach (lc, caches)
	{
		if (!recorded || rests_on_item(lfirst(lc), cacheid, hash))
			((PlanCache *) lfirst(lc))->valid = false;
	}
}

/* A refresh may still be using an invalid cache, so none is freed before the transaction ends. */
static void
free_invalid_caches(XactEvent event, void *arg)
{
	ListCell *lc;

	if (event != XACT_EVENT_COMMIT && event != XACT_EVENT_ABORT && event != XACT_EVENT_PREPARE)
		return;
	foreach (lc, caches)
	{
		PlanCache *cache = lfirst(lc);

		if (!cache->valid || cache->analysis == NULL)
		{
			caches = foreach_delete_current(caches, lc);
			MemoryContextDelete(cache->context);
		}
	}
}

static void
register_callbacks(void)
{
	static const int watched[] = {PROCOID,		  TYPEOID,			NAMESPACEOID,
								  OPEROID,		  AMOPOPID,			AUTHOID,
								  AUTHMEMROLEMEM, FOREIGNSERVEROID, FOREIGNDATAWRAPPEROID};
	static bool registered;

	if (registered)
		return;
	CacheRegisterRelcacheCallback(relation_changed, 0);
	for (size_t i = 0; i < lengthof(watched); i++)
		CacheRegisterSyscacheCallback(watched[i], object_changed, 0);
	RegisterXactCallback(free_invalid_caches, NULL);
	registered = true;
}

static bool
lock_and_check(PlanCache *cache)
{
	for (int i = 0; cache->valid && i < list_length(cache->relids); i++)
		LockRelationOid(list_nth_oid(cache->relids, i), AccessShareLock);
	AcceptInvalidationMessages();
	return cache->valid;
}

/* The cache for a stored query, with all its relations locked, or else a new one. */
PlanCache *
plan_cache_get(Oid key)
{
	MemoryContext context;
	MemoryContext old;
	PlanCache *cache;
	ListCell *lc;

	register_callbacks();
	foreach (lc, caches)
	{
		cache = lfirst(lc);
		if (cache->key == key && cache->analysis && lock_and_check(cache))
			return cache;
	}
	context =
		AllocSetContextCreate(CacheMemoryContext, "pipeline_ext plans", ALLOCSET_START_SMALL_SIZES);
	cache = MemoryContextAllocZero(context, sizeof(PlanCache));
	cache->key = key;
	cache->valid = true;
	cache->context = context;
	old = MemoryContextSwitchTo(CacheMemoryContext);
	caches = lappend(caches, cache);
	MemoryContextSwitchTo(old);
	plan_cache_depend_on_relation(cache, key);
	return cache;
}

static void
add_dependencies(PlanCache *cache, List *relids, List *items)
{
	MemoryContext old = MemoryContextSwitchTo(cache->context);

	cache->relids = list_concat(cache->relids, relids);
	list_sort(cache->relids, list_oid_cmp);
	list_deduplicate_oid(cache->relids);
	cache->items = list_concat(cache->items, copyObject(items));
	MemoryContextSwitchTo(old);
}

void
plan_cache_depend_on_relation(PlanCache *cache, Oid relid)
{
	add_dependencies(cache, list_make1_oid(relid), NIL);
}

void
plan_cache_depend(PlanCache *cache, Query *query)
{
	List *relids;
	List *items;
	bool has_row_security;

	extract_query_dependencies((Node *) query, &relids, &items, &has_row_security);
	add_dependencies(cache, relids, items);
}

/* A plan suits stores of the same names whose sizes are within a factor of four. */
static char *
plan_name(const char *name, List *stores)
{
	StringInfo full = makeStringInfo();
	ListCell *lc;

	appendStringInfoString(full, name);
	foreach (lc, stores)
	{
		RowStore *store = lfirst(lc);

		appendStringInfo(full, " %s:%d", store->name,
						 pg_leftmost_one_pos64(Max(store->count, 16)) / 2);
	}
	return full->data;
}

PlannedStmt *
plan_cache_find(PlanCache *cache, const char *name, List *stores)
{
	char *wanted = plan_name(name, stores);
	ListCell *lc;

	foreach (lc, cache->plans)
	{
		NamedPlan *named = lfirst(lc);

		if (strcmp(named->name, wanted) == 0)
			return named->plan;
	}
	return NULL;
}

PlannedStmt *
plan_cache_add(PlanCache *cache, const char *name, List *stores, Query *query)
{
	PlannedStmt *plan = plan_query(query);
	MemoryContext old;
	NamedPlan *named;

	if (plan->transientPlan || list_length(cache->plans) >= MAX_PLANS_PER_CACHE)
	{
		cache->valid = false;
		return plan;
	}
	add_dependencies(cache, plan->relationOids, plan->invalItems);
	old = MemoryContextSwitchTo(cache->context);
	named = palloc(sizeof(NamedPlan));
	named->name = plan_name(name, stores);
	named->plan = copyObject(plan);
	cache->plans = lappend(cache->plans, named);
	MemoryContextSwitchTo(old);
	return named->plan;
}

/* The query must have been rewritten.  It is left as it was. */
PlannedStmt *
plan_query(Query *query)
{
	return pg_plan_query(copyObject(query), QUERY_TEXT, CURSOR_OPT_PARALLEL_OK, NULL);
}

static bool
receive_slot(TupleTableSlot *slot, DestReceiver *self)
{
	SinkReceiver *receiver = (SinkReceiver *) self;
	Row row = row_of_slot(slot);
	MemoryContext old = MemoryContextSwitchTo(receiver->row_context);

	sink_put(receiver->sink, row,
			 receiver->weighted ? DatumGetInt32(row.values[slot->tts_tupleDescriptor->natts - 1])
								: 1);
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
	desc = CreateQueryDesc(plan, QUERY_TEXT, GetActiveSnapshot(), InvalidSnapshot,
						   &receiver.receiver, NULL, environment, 0);
	ExecutorStart(desc, 0);
	compat_executor_run(desc);
	ExecutorFinish(desc);
	ExecutorEnd(desc);
	FreeQueryDesc(desc);
	MemoryContextDelete(receiver.row_context);
}

/* Runs at the active snapshot.  If weighted, the last column is each row's weight. */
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
	held = store_begin("held", weighted ? desc_resize(desc, desc->natts - 1) : desc, weighted);
	execute(plan, stores, &held->sink, weighted);
	store_replay(held, sink);
	store_end(held);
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

/* The row of a query that gives at most one, or NULL. */
Row *
plan_fetch_row(Query *query)
{
	RowKeeper keeper = {{keep_row}, query_result_desc(query), CurrentMemoryContext};

	execute(plan_query(query), NIL, &keeper.sink, false);
	return keeper.row;
}

/* Lets the active snapshot see what this transaction has written, and nothing new of others'. */
void
snapshot_see_own_writes(void)
{
	CommandCounterIncrement();
	UpdateActiveSnapshotCommandId();
}
