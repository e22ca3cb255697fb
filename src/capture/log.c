/*
 * log.c
 *	  Reading and pruning a source's change log.
 */
#include "postgres.h"

#include "access/relation.h"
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
#include "capture/layout.h"
#include "capture/log.h"
#include "util/compat.h"
#include "util/match.h"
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

typedef struct LoggedColumn
{
	int position;
	NullableDatum absent; /* its value in rows that were logged before it was added */
	bool absent_is_unknown;
} LoggedColumn;

typedef struct ReadScan
{
	BatchScan scan;
	TupleDesc desc;		   /* of the log's row type */
	LoggedColumn *columns; /* those to pass on */
	int width;
	bool inserts_only;
	RowSink *sink;
	TupleTableSlot *logged;
	int logged_width; /* up to the last column that is passed on */
	Row passed[2];
	Matcher *matcher;
	MemoryContext row_context;
} ReadScan;

typedef struct PruneScan
{
	LogScan scan;
	List *checkpoints;
	Stamp limit;   /* the slowest reader has seen nothing from here on */
	Stamp reached; /* nothing before this is left */
} PruneScan;

/* InvalidOid if the log has been dropped. */
Oid
log_row_type(Oid log)
{
	return get_element_type(get_atttype(log, LOG_ROWS + 1));
}

static void
scan_stamps(LogScan *scan, Stamp stamp, bool and_later)
{
	Oid index = compat_primary_key(scan->log);
	MemoryContext context = row_context_create();
	Datum values[LOG_COLUMN_COUNT];
	bool isnull[LOG_COLUMN_COUNT];
	bool more = true;
	ScanKeyData key;
	SysScanDesc rows;
	HeapTuple tuple;

	ScanKeyInit(&key, LOG_STAMP + 1,
				and_later ? BTGreaterEqualStrategyNumber : BTEqualStrategyNumber,
				and_later ? F_INT8GE : F_INT8EQ, Int64GetDatum(stamp));
	rows = systable_beginscan(scan->log, index, OidIsValid(index), scan->snapshot, 1, &key);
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

static bool
visit_batch_entry(LogScan *scan, HeapTuple tuple, Row entry)
{
	BatchScan *batch_scan = (BatchScan *) scan;
	int64 position = DatumGetInt64(entry.values[LOG_POSITION]);

	if (!checkpoint_covers(batch_scan->batch.after, DatumGetInt64(entry.values[LOG_STAMP]),
						   position) &&
		checkpoint_covers(batch_scan->batch.through, DatumGetInt64(entry.values[LOG_STAMP]),
						  position))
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
	scan->log = try_relation_open(change_log_find(batch_scan->batch.source), AccessShareLock);

	/* Only for an observer: a refresh has found its capture whole. */
	if (scan->log == NULL)
		return;
	if (after->own_stamp != 0 && after->own_stamp < after->horizon)
		scan_stamps(scan, after->own_stamp, false);
	for (int i = 0; i < after->in_progress_count; i++)
		scan_stamps(scan, after->in_progress[i], false);
	scan_stamps(scan, after->horizon, true);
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
refuse_column(Oid source, const char *column, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("pending changes of %s lack the values of column \"%s\"", relation_name(source),
				   column),
			errdetail("The column was added or given another type after they were made."),
			errhint("%s", hint));
}

static Row
next_row(ReadScan *scan, ArrayIterator iterator, Row row)
{
	HeapTupleData tuple = {0};
	Datum composite;
	bool isnull;

	if (!array_iterate(iterator, &composite, &isnull) || isnull)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("change log of %s lacks a row", relation_name(scan->scan.batch.source)));
	tuple.t_data = DatumGetHeapTupleHeader(composite);
	tuple.t_len = HeapTupleHeaderGetDatumLength(tuple.t_data);
	slot_getsomeattrs(ExecStoreHeapTuple(&tuple, scan->logged, false), scan->logged_width);
	for (int i = 0; i < scan->width; i++)
	{
		LoggedColumn *column = &scan->columns[i];
		bool absent = column->position >= (int) HeapTupleHeaderGetNatts(tuple.t_data);

		if (absent && column->absent_is_unknown)
			refuse_column(
				scan->scan.batch.source,
				NameStr(TupleDescAttr(scan->desc, column->position)->attname),
				"Refresh with the definition that does not use the column, and then state the new one.");
		row.values[i] = absent ? column->absent.value : scan->logged->tts_values[column->position];
		row.isnull[i] = absent ? column->absent.isnull : scan->logged->tts_isnull[column->position];
	}
	ExecClearTuple(scan->logged);
	return row;
}

/* Passes on the change at the head of "kinds", and returns how many it has taken. */
static int
pass_change(ReadScan *scan, ArrayIterator iterator, const char *kinds, int count)
{
	bool added = kinds[0] == CHANGE_INSERT || kinds[0] == CHANGE_UPDATE_NEW;
	Datum skipped;
	bool isnull;

	if (!added && kinds[0] != CHANGE_DELETE && kinds[0] != CHANGE_UPDATE_OLD)
		return 1;
	if (scan->inserts_only && kinds[0] != CHANGE_INSERT)
		array_iterate(iterator, &skipped, &isnull);
	else if (kinds[0] != CHANGE_UPDATE_OLD || count < 2 || kinds[1] != CHANGE_UPDATE_NEW)
		sink_put(scan->sink, next_row(scan, iterator, scan->passed[0]), added ? 1 : -1);
	else
	{
		Row old = next_row(scan, iterator, scan->passed[0]);
		Row new = next_row(scan, iterator, scan->passed[1]);

		/* Many updates are of other columns. */
		if (!matcher_same(scan->matcher, old, new))
		{
			sink_put(scan->sink, old, -1);
			sink_put(scan->sink, new, 1);
		}
		return 2;
	}
	return 1;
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
	for (int i = 0; i < count;)
	{
		MemoryContext old = MemoryContextSwitchTo(scan->row_context);

		i += pass_change(scan, iterator, kinds + i, count - i);
		MemoryContextSwitchTo(old);
		MemoryContextReset(scan->row_context);
	}
}

static LoggedColumn
find_column(ReadScan *scan, TupleDesc table, const char *name)
{
	LoggedColumn column = {desc_find(scan->desc, name)};
	int own = desc_find(table, name);

	if (column.position < 0 || own < 0 ||
		getBaseType(TupleDescAttr(table, own)->atttypid) !=
			TupleDescAttr(scan->desc, column.position)->atttypid)
		refuse_column(scan->scan.batch.source, name,
					  "A full refresh rebuilds the dataset from its sources.");
	column.absent.value = getmissingattr(table, own + 1, &column.absent.isnull);
	column.absent_is_unknown = !TupleDescAttr(table, own)->atthasmissing &&
							   layout_lacks_earlier_values(scan->desc, column.position);
	return column;
}

/* Passes on the input's columns of the batch's rows, with weights of 1 and -1. */
void
log_read(Batch batch, const Input *input, RowSink *sink)
{
	ReadScan scan = {.scan = {.batch = batch, .take = read_changes},
					 .inserts_only = input->stream,
					 .sink = sink};
	TupleDesc table = relation_desc(batch.source);
	List *positions = NIL;
	ListCell *lc;

	scan.desc = lookup_rowtype_tupdesc_copy(log_row_type(change_log_find(batch.source)), -1);
	scan.columns = palloc(list_length(input->columns) * sizeof(LoggedColumn));
	foreach (lc, input->columns)
	{
		scan.columns[scan.width] = find_column(&scan, table, lfirst(lc));

		/* A row that is taken whole is taken as it was inserted. */
		scan.columns[scan.width].absent_is_unknown &= !input->whole_row;
		positions = lappend_int(positions, scan.columns[scan.width++].position);
		scan.logged_width = Max(scan.logged_width, llast_int(positions) + 1);
	}
	scan.logged = MakeSingleTupleTableSlot(scan.desc, &TTSOpsHeapTuple);
	scan.passed[0] = row_allocate(scan.width);
	scan.passed[1] = row_allocate(scan.width);
	scan.matcher = matcher_create_whole(desc_select(scan.desc, positions));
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
		if (!checkpoint_covers(lfirst(lc), DatumGetInt64(entry.values[LOG_STAMP]),
							   DatumGetInt64(entry.values[LOG_POSITION])))
			return false;
	}
	return true;
}

static bool
prune_entry(LogScan *scan, HeapTuple tuple, Row entry)
{
	PruneScan *prune = (PruneScan *) scan;
	Stamp stamp = DatumGetInt64(entry.values[LOG_STAMP]);
	TM_Result result = TM_BeingModified;
	TM_FailureData failure;

	if (stamp >= prune->limit)
		return false;

	/* A reader that is defined before this transaction commits will need its changes. */
	if (!TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(tuple->t_data)) &&
		all_have_read(prune->checkpoints, entry))
		result = table_tuple_delete(scan->log, &tuple->t_self, GetCurrentCommandId(true),
									scan->snapshot, InvalidSnapshot, false, &failure, false);
	if (result == TM_BeingModified)
		prune->reached = Min(prune->reached, stamp);
	return true;
}

static void
find_prune_bounds(PruneScan *prune)
{
	ListCell *lc;

	prune->limit = prune->reached = PG_INT64_MAX;
	foreach (lc, prune->checkpoints)
	{
		Checkpoint *checkpoint = lfirst(lc);
		Stamp unseen = checkpoint_first_unseen(checkpoint);

		prune->reached = Min(prune->reached, unseen);
		prune->limit = Min(prune->limit, Max(checkpoint->horizon, checkpoint->own_stamp + 1));
	}
}

/*
 * Deletes what all readers have read, waiting for nothing.  Nothing is left before "from", and
 * the result is the same for the next call: it spares that call the dead rows, which an old
 * snapshot may keep for hours.
 */
Stamp
log_prune(Oid source, Stamp from)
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
		scan_stamps(&prune.scan, from, true);
		table_close(prune.scan.log, NoLock);
		UnregisterSnapshot(prune.scan.snapshot);
	}
	unlock_for(LOCK_READERS, source, ShareLock);
	return prune.reached;
}
