/*
 * moves.c
 *	  Recognizing the rows that an UPDATE moves from one partition of a source to another.
 *
 * PostgreSQL fires the triggers of a delete and then those of an insert.  The deleted row's header
 * says that it has moved.  Nothing marks the inserted one, but it is the next that the same command
 * inserts, unless the row has left the source or a BEFORE trigger has dropped it.  Where an insert
 * could be mistaken for it, the two stay a delete and an insert, so that no stream loses a row.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "tcop/pquery.h"
#include "utils/fmgrprotos.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "capture/install.h"
#include "capture/moves.h"
#include "util/relation.h"

/* A command that has moved rows of a source. */
typedef struct Mover
{
	Oid source;
	TransactionId xid;
	CommandId command;
	bool always_arrives; /* an insert into the source follows each of its deletes */
	bool only_moves;	 /* each of its inserts into the source follows such a delete */
	bool under_way;		 /* the insert is still to come */
	bool new_key;		 /* a change feed has had the delete as such */
} Mover;

static List *movers; /* in TopMemoryContext */

/* A statement on one of the source's ancestors can move rows out of it, and others in. */
static bool
may_be_written_from_above(Oid source)
{
	for (Oid relid = relation_partition_parent(source); OidIsValid(relid);
		 relid = relation_partition_parent(relid))
	{
		if (capture_holds_lock(relid, RowExclusiveLock))
			return true;
	}
	return false;
}

static bool
may_drop_inserts(Oid source)
{
	bool found = false;
	ListCell *lc;

	foreach (lc, relation_leaves(source, NoLock))
	{
		Relation leaf;

		if (!capture_holds_lock(lfirst_oid(lc), RowExclusiveLock))
			continue;
		leaf = table_open(lfirst_oid(lc), NoLock);
		found |= leaf->trigdesc != NULL && leaf->trigdesc->trig_insert_before_row;
		table_close(leaf, NoLock);
	}
	return found;
}

/* MERGE and WITH can insert rows too, and a trigger can see only the outermost statement. */
static bool
is_fired_by_plain_update(void)
{
	PlannedStmt *statement;

	if (ActivePortal == NULL || list_length(ActivePortal->stmts) != 1 ||
		DatumGetInt32(DirectFunctionCall1(pg_trigger_depth, 0)) != 1)
		return false;
	statement = linitial_node(PlannedStmt, ActivePortal->stmts);
	return statement->commandType == CMD_UPDATE && !statement->hasModifyingCTE;
}

static Mover *
find_mover(Oid source, TransactionId xid, CommandId command)
{
	ListCell *lc;

	foreach (lc, movers)
	{
		Mover *mover = lfirst(lc);

		if (mover->source == source && mover->xid == xid && mover->command == command)
			return mover;
	}
	return NULL;
}

/* Forgets the commands of finished transactions, and those of this source with no move under way.
 */
static void
forget_movers(Oid source)
{
	ListCell *lc;

	foreach (lc, movers)
	{
		Mover *mover = lfirst(lc);

		if (TransactionIdIsCurrentTransactionId(mover->xid) &&
			(mover->source != source || mover->under_way))
			continue;
		movers = foreach_delete_current(movers, lc);
		pfree(mover);
	}
}

static Mover *
add_mover(Oid source, TransactionId xid, CommandId command)
{
	Mover mover = {source, xid, command};
	MemoryContext old;

	if (!may_be_written_from_above(source))
	{
		mover.always_arrives = !may_drop_inserts(source);
		mover.only_moves = is_fired_by_plain_update();
	}
	forget_movers(source);
	old = MemoryContextSwitchTo(TopMemoryContext);
	movers = lappend(movers, memcpy(palloc(sizeof(Mover)), &mover, sizeof(Mover)));
	MemoryContextSwitchTo(old);
	return llast(movers);
}

/*
 * Is called for each deleted row.  Returns whether it is the old row of an update, whose new row is
 * sure to follow.  If its partition has a primary key, the move counts as a change of that key.
 */
bool
move_begins(Oid source, TupleTableSlot *deleted, bool has_key)
{
	HeapTupleHeader header;
	TransactionId xid;
	Mover *mover;

	if (!TTS_IS_BUFFERTUPLE(deleted))
		return false;
	header = ExecFetchSlotHeapTuple(deleted, false, NULL)->t_data;
	if (!HeapTupleHeaderIndicatesMovedPartitions(header))
		return false;
	xid = HeapTupleHeaderGetUpdateXid(header);
	mover = find_mover(source, xid, HeapTupleHeaderGetCmax(header));
	if (mover == NULL)
		mover = add_mover(source, xid, HeapTupleHeaderGetCmax(header));
	mover->under_way = mover->always_arrives || mover->only_moves;
	mover->new_key = has_key || !mover->always_arrives;
	return mover->always_arrives;
}

/* Is called for each inserted row.  Returns whether it is the new row of an update. */
bool
move_ends(Oid source, TupleTableSlot *inserted, bool *new_key)
{
	HeapTupleHeader header;
	Mover *mover;

	if (movers == NIL || !TTS_IS_BUFFERTUPLE(inserted))
		return false;
	forget_movers(InvalidOid);
	header = ExecFetchSlotHeapTuple(inserted, false, NULL)->t_data;
	if (!TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(header)))
		return false;
	mover = find_mover(source, HeapTupleHeaderGetXmin(header), HeapTupleHeaderGetCmin(header));
	if (mover == NULL || !mover->under_way)
		return false;
	mover->under_way = false;
	*new_key = mover->new_key;
	return true;
}
