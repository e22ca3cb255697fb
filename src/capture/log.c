/*
 * log.c
 *	  Reading and pruning a source's change log.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "capture/checkpoint.h"
#include "capture/log.h"
#include "util/compat.h"
#include "util/relation.h"
#include "util/waitpoint.h"

typedef struct LogScan LogScan;
struct LogScan
{
	/* Returns false to end the scan of this range. */
	bool (*visit)(LogScan *scan, HeapTuple tuple, Row entry);
	Relation log;
	Snapshot snapshot;
};

typedef struct BatchScan BatchScan;
struct BatchScan
{
	LogScan scan;
	Batch batch;
	void (*take)(BatchScan *scan, const char *kinds, int count, Datum rows);
};

typedef struct CountScan
{
	BatchScan scan;
	ChangeCounts counts;
} CountScan;

typedef struct ReadScan
{
	BatchScan scan;
	TupleDesc desc; /* of the log's row type */
	List *columns;	/* of those, the ones to pass on */
	bool inserts_only;
	RowSink *sink;
	Row logged;
	Row passed;
	MemoryContext row_context;
} ReadScan;

typedef struct PruneScan
{
	LogScan scan;
	List *checkpoints;
	LogPlace limit;	  /* the slowest reader has seen nothing from here on */
	LogPlace reached; /* nothing before this is left */
} PruneScan;

/* InvalidOid if the log has been dropped. */
Oid
log_row_type(Oid log)
{
	return get_element_type(get_atttype(log, LOG_ROWS + 1));
}

bool
log_place_precedes(LogPlace a, LogPlace b)
{
	return a.era != b.era ? a.era < b.era : a.xid < b.xid;
}

static LogPlace
place_of(Row entry)
{
	return (LogPlace){DatumGetInt32(entry.values[LOG_ERA]), DatumGetInt64(entry.values[LOG_XID])};
}

static void
scan_keys(LogScan *scan, int count, ScanKey keys)
{
	Oid index = compat_primary_key(scan->log);
	SysScanDesc rows =
		systable_beginscan(scan->log, index, OidIsValid(index), scan->snapshot, count, keys);
	MemoryContext context = row_context_create();
	Datum values[LOG_COLUMN_COUNT];
	bool isnull[LOG_COLUMN_COUNT];
	bool more = true;
	HeapTuple tuple;

	while (more && (tuple = systable_getnext(rows)) != NULL)
	{
		MemoryContext old = MemoryContextSwitchTo(context);

		CHECK_FOR_INTERRUPTS();
		heap_deform_tuple(tuple, RelationGetDescr(scan->log), values, isnull);
		more = scan->visit(scan, tuple, (Row){values, isnull}) || !OidIsValid(index);
		MemoryContextSwitchTo(old);
		MemoryContextReset(context);
	}
	MemoryContextDelete(context);
	systable_endscan(rows);
}

static void
scan_transactions(LogScan *scan, LogPlace place, StrategyNumber strategy, RegProcedure comparison)
{
	ScanKeyData keys[2];

	ScanKeyInit(&keys[0], LOG_ERA + 1, BTEqualStrategyNumber, F_INT4EQ, Int32GetDatum(place.era));
	ScanKeyInit(&keys[1], LOG_XID + 1, strategy, comparison, Int64GetDatum(place.xid));
	scan_keys(scan, 2, keys);
}

static void
scan_from(LogScan *scan, LogPlace place, int32 last_era)
{
	for (; place.era <= last_era; place = (LogPlace){place.era + 1, 0})
		scan_transactions(scan, place, BTGreaterEqualStrategyNumber, F_INT8GE);
}

static bool
visit_batch_entry(LogScan *scan, HeapTuple tuple, Row entry)
{
	BatchScan *batch_scan = (BatchScan *) scan;
	int64 position = DatumGetInt64(entry.values[LOG_POSITION]);

	if (!checkpoint_covers(batch_scan->batch.after, place_of(entry), position) &&
		checkpoint_covers(batch_scan->batch.through, place_of(entry), position))
	{
		text *kinds = DatumGetTextPP(entry.values[LOG_KINDS]);

		batch_scan->take(batch_scan, VARDATA_ANY(kinds), VARSIZE_ANY_EXHDR(kinds),
						 entry.values[LOG_ROWS]);
	}
	return true;
}

/* Visits only the transactions that the earlier checkpoint did not see whole. */
static void
scan_batch(BatchScan *batch_scan)
{
	LogScan *scan = &batch_scan->scan;
	const Checkpoint *after = batch_scan->batch.after;

	scan->visit = visit_batch_entry;
	scan->snapshot = GetActiveSnapshot();
	scan->log = table_open(change_log_find(batch_scan->batch.source), AccessShareLock);
	if (after->own_xid != 0 && after->own_xid < after->horizon)
		scan_transactions(scan, (LogPlace){after->era, after->own_xid}, BTEqualStrategyNumber,
						  F_INT8EQ);
	for (int i = 0; i < after->in_progress_count; i++)
		scan_transactions(scan, (LogPlace){after->era, after->in_progress[i]},
						  BTEqualStrategyNumber, F_INT8EQ);
	scan_from(scan, (LogPlace){after->era, after->horizon}, batch_scan->batch.through->era);
	table_close(scan->log, NoLock);
}

static void
count_changes(BatchScan *scan, const char *kinds, int count, Datum rows)
{
	ChangeCounts *counts = &((CountScan *) scan)->counts;

	for (int i = 0; i < count; i++)
	{
		counts->inserts += kinds[i] == CHANGE_INSERT;
		counts->deletes += kinds[i] == CHANGE_DELETE;
		counts->updates += kinds[i] == CHANGE_UPDATE_NEW;
		counts->truncates += kinds[i] == CHANGE_TRUNCATE;
		counts->partitions_gone += kinds[i] == CHANGE_PARTITION_GONE;
		counts->gaps += kinds[i] == CHANGE_GAP;
	}
}

/* The active snapshot must see all that the batch's later checkpoint covers. */
ChangeCounts
log_count(Batch batch)
{
	CountScan scan = {.scan = {.batch = batch, .take = count_changes}};

	scan_batch(&scan.scan);
	return scan.counts;
}

int64
change_total(ChangeCounts counts)
{
	return counts.inserts + counts.deletes + counts.updates + counts.truncates +
		   counts.partitions_gone + counts.gaps;
}

static void
pass_row(ReadScan *scan, Datum composite, int weight)
{
	HeapTupleHeader header = DatumGetHeapTupleHeader(composite);
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(header), .t_data = header};
	MemoryContext old = MemoryContextSwitchTo(scan->row_context);
	ListCell *lc;

	heap_deform_tuple(&tuple, scan->desc, scan->logged.values, scan->logged.isnull);
	foreach (lc, scan->columns)
	{
		scan->passed.values[foreach_current_index(lc)] = scan->logged.values[lfirst_int(lc)];
		scan->passed.isnull[foreach_current_index(lc)] = scan->logged.isnull[lfirst_int(lc)];
	}
	sink_put(scan->sink, scan->passed, weight);
	MemoryContextSwitchTo(old);
	MemoryContextReset(scan->row_context);
}

static void
read_changes(BatchScan *batch_scan, const char *kinds, int count, Datum rows)
{
	ReadScan *scan = (ReadScan *) batch_scan;
	ArrayMetaState element = {.typlen = -1, .typbyval = false, .typalign = TYPALIGN_DOUBLE};
	ArrayType *array = DatumGetArrayTypeP(rows);
	ArrayIterator iterator;

	element.element_type = ARR_ELEMTYPE(array);
	iterator = array_create_iterator(array, 0, &element);
	for (int i = 0; i < count; i++)
	{
		bool added = kinds[i] == CHANGE_INSERT || kinds[i] == CHANGE_UPDATE_NEW;
		Datum composite;
		bool isnull;

		if (!added && kinds[i] != CHANGE_DELETE && kinds[i] != CHANGE_UPDATE_OLD)
			continue;
		if (!array_iterate(iterator, &composite, &isnull) || isnull)
			ereport(
				ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("change log of %s lacks a row", relation_name(batch_scan->batch.source)));
		if (kinds[i] == CHANGE_INSERT || !scan->inserts_only)
			pass_row(scan, composite, added ? 1 : -1);
	}
}

/* Passes on the named columns of the batch's rows, with weights of 1 and -1. */
void
log_read(Batch batch, List *columns, bool inserts_only, RowSink *sink)
{
	ReadScan scan = {
		.scan = {.batch = batch, .take = read_changes}, .inserts_only = inserts_only, .sink = sink};
	ListCell *lc;

	scan.desc = lookup_rowtype_tupdesc_copy(log_row_type(change_log_find(batch.source)), -1);
	foreach (lc, columns)
	{
		int column = desc_find(scan.desc, lfirst(lc));

		if (column < 0)
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("change log of %s lacks column \"%s\"", relation_name(batch.source),
						   (char *) lfirst(lc)),
					errhint("A full refresh rebuilds the dataset from its sources."));
		scan.columns = lappend_int(scan.columns, column);
	}
	scan.logged = row_allocate(scan.desc->natts);
	scan.passed = row_allocate(list_length(columns));
	scan.row_context = row_context_create();
	scan_batch(&scan.scan);
	MemoryContextDelete(scan.row_context);
}

static bool
all_have_read(List *checkpoints, Row entry)
{
	ListCell *lc;

	foreach (lc, checkpoints)
	{
		if (!checkpoint_covers(lfirst(lc), place_of(entry),
							   DatumGetInt64(entry.values[LOG_POSITION])))
			return false;
	}
	return true;
}

static bool
prune_entry(LogScan *scan, HeapTuple tuple, Row entry)
{
	PruneScan *prune = (PruneScan *) scan;
	LogPlace place = place_of(entry);
	TM_Result result = TM_BeingModified;
	TM_FailureData failure;

	if (!log_place_precedes(place, prune->limit))
		return false;

	/* A reader that is defined before this transaction commits will need its changes. */
	if (!TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(tuple->t_data)) &&
		all_have_read(prune->checkpoints, entry))
		result = table_tuple_delete(scan->log, &tuple->t_self, GetCurrentCommandId(true),
									scan->snapshot, InvalidSnapshot, false, &failure, false);
	if (result == TM_BeingModified && log_place_precedes(place, prune->reached))
		prune->reached = place;
	return true;
}

static void
find_prune_bounds(PruneScan *prune)
{
	ListCell *lc;

	prune->limit = prune->reached = (LogPlace){PG_INT32_MAX, 0};
	foreach (lc, prune->checkpoints)
	{
		Checkpoint *checkpoint = lfirst(lc);
		LogPlace unseen = checkpoint_first_unseen(checkpoint);
		LogPlace beyond = {checkpoint->era, Max(checkpoint->horizon, checkpoint->own_xid + 1)};

		if (log_place_precedes(unseen, prune->reached))
			prune->reached = unseen;
		if (log_place_precedes(beyond, prune->limit))
			prune->limit = beyond;
	}
}

/*
 * Deletes what all readers have read, waiting for nothing.  Nothing is left before "from", and
 * the result is the same for the next call: it spares that call the dead rows, which an old
 * snapshot may keep for hours.
 */
LogPlace
log_prune(Oid source, LogPlace from)
{
	PruneScan prune = {.scan.visit = prune_entry, .reached = from};
	Oid log = change_log_find(source);

	wait_point("before_prune");

	/* If this fails, a reader that cannot be seen yet is being defined. */
	if (!lock_for_nowait(LOCK_READERS, source, ShareLock))
		return from;
	prune.checkpoints = input_list_checkpoints(source);
	if (prune.checkpoints != NIL && ConditionalLockRelationOid(log, RowExclusiveLock))
	{
		find_prune_bounds(&prune);
		prune.scan.snapshot = RegisterSnapshot(GetLatestSnapshot());
		prune.scan.log = table_open(log, NoLock);
		scan_from(&prune.scan, from, prune.limit.era);
		table_close(prune.scan.log, NoLock);
		UnregisterSnapshot(prune.scan.snapshot);
	}
	unlock_for(LOCK_READERS, source, ShareLock);
	return prune.reached;
}
