/*
 * prune.c
 *	  Deleting from a change log what all its readers have read.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "storage/lmgr.h"

#include "capture/checkpoint.h"
#include "capture/scan.h"
#include "capture/zones.h"
#include "util/compat.h"
#include "util/relation.h"
#include "util/waitpoint.h"

typedef struct Pruning
{
	Relation log;
	Snapshot snapshot;
	List *checkpoints;
	Stamp limit;   /* the slowest reader has seen nothing from here on */
	Stamp reached; /* nothing before this is left */
} Pruning;

static bool
all_have_read(List *checkpoints, TupleTableSlot *entry)
{
	ListCell *lc;

	foreach (lc, checkpoints)
	{
		if (!entry_is_covered(entry, lfirst(lc)))
			return false;
	}
	return true;
}

static void
prune_entry(TupleTableSlot *entry, void *argument)
{
	Pruning *pruning = argument;
	HeapTuple tuple = ExecFetchSlotHeapTuple(entry, false, NULL);
	TM_Result result = TM_BeingModified;
	TM_FailureData failure;

	/* A reader that is defined before this transaction commits will need its changes. */
	if (all_have_read(pruning->checkpoints, entry) &&
		!TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(tuple->t_data)))
		result = table_tuple_delete(pruning->log, &entry->tts_tid, GetCurrentCommandId(true),
									pruning->snapshot, InvalidSnapshot, false, &failure, false);
	if (result == TM_BeingModified)
		pruning->reached = Min(pruning->reached, entry_stamp(entry));
}

static Pruning
plan_pruning(Oid source, const Flow *reader)
{
	Pruning pruning = {.checkpoints = lcons(unconstify(Checkpoint *, &reader->progress.checkpoint),
											input_list_checkpoints(source, reader)),
					   .limit = PG_INT64_MAX,
					   .reached = PG_INT64_MAX};
	ListCell *lc;

	foreach (lc, pruning.checkpoints)
	{
		Checkpoint *checkpoint = lfirst(lc);

		pruning.reached = Min(pruning.reached, checkpoint_first_unseen(checkpoint));
		pruning.limit = Min(pruning.limit, Max(checkpoint->horizon, checkpoint->own_stamp + 1));
	}
	return pruning;
}

/* While a slow reader or a long transaction holds "from" back, only the batch can be due. */
static Stamp
prune(Relation log, const Flow *reader, Batch batch, Stamp from)
{
	Pruning pruning = plan_pruning(batch.source, reader);
	Stamp since = pruning.reached > from ? from : batch_first_stamp(batch);

	if (since >= pruning.limit)
		return from;
	pruning.log = log;
	pruning.snapshot = RegisterSnapshot(GetLatestSnapshot());
	scan_since(log, pruning.snapshot, since, prune_entry, &pruning);
	UnregisterSnapshot(pruning.snapshot);
	return Max(from, pruning.reached);
}

/*
 * For a flow that has just read the batch.  It waits for nothing.  The marks spare the next call
 * the dead rows, which an old snapshot may keep for hours.  Only a caller that saves them sweeps.
 */
void
log_prune(const Flow *reader, Batch batch, LogMarks *marks, bool sweep)
{
	Oid relid;

	wait_point("before_prune");

	/* If this fails, a reader that cannot be seen yet is being defined. */
	if (!lock_for_nowait(LOCK_READERS, batch.source, ShareLock))
		return;
	relid = change_log_find(batch.source);
	if (ConditionalLockRelationOid(relid, RowExclusiveLock) && relation_exists(relid))
	{
		Relation log = table_open(relid, NoLock);

		if (sweep)
			marks->swept = log_sweep(log, marks->swept, marks->pruned);
		if (zones_count_pages(log, marks->pruned) > 0)
			marks->pruned = prune(log, reader, batch, marks->pruned);
		table_close(log, NoLock);
	}
	unlock_for(LOCK_READERS, batch.source, ShareLock);
}
