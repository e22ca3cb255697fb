/*
 * triggers.c
 *	  The capture triggers on a source's leaves: keeping them firing, and noticing lapses.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "storage/lmgr.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"

#include "capture/buffer.h"
#include "capture/install.h"
#include "capture/record.h"
#include "catalog/shared.h"
#include "util/compat.h"
#include "util/give_way.h"
#include "util/relation.h"

static void
lock_with_partitions(Oid relid, LOCKMODE mode)
{
	ListCell *lc;

	give_way_lock_relation(relid, mode);
	foreach (lc, relation_leaves(relid, NoLock))
		give_way_lock_relation(lfirst_oid(lc), mode);
}

static List *
local_leaves(Oid relid, LOCKMODE mode)
{
	List *leaves = NIL;
	ListCell *lc;

	if (mode >= ShareRowExclusiveLock)
		lock_with_partitions(relid, mode);
	else if (mode != NoLock)
		LockRelationOid(relid, mode);
	foreach (lc, relation_leaves(relid, mode))
	{
		if (get_rel_relkind(lfirst_oid(lc)) == RELKIND_RELATION)
			leaves = lappend_oid(leaves, lfirst_oid(lc));
	}
	return leaves;
}

/* Also makes every writer look its logs up again. */
void
capture_lock_out_writers(Oid source)
{
	ListCell *lc;

	foreach (lc, local_leaves(source, ShareRowExclusiveLock))
		CacheInvalidateRelcacheByRelid(lfirst_oid(lc));
	buffer_flush_all();
}

/* A copy of the leaf's row or TRUNCATE trigger.  Its tgoid is invalid if there is none. */
static Trigger
find_trigger(Oid leaf, bool for_each_row)
{
	Relation relation = table_open(leaf, NoLock);
	Trigger *found = relation_trigger(relation, catalog_function("capture"), for_each_row);
	Trigger copy = {0};

	if (found)
		copy = (Trigger){
			.tgoid = found->tgoid, .tgname = pstrdup(found->tgname), .tgenabled = found->tgenabled};
	table_close(relation, NoLock);
	return copy;
}

static void
enable_always(Oid leaf, const Trigger *trigger)
{
	Relation relation = table_open(leaf, ShareRowExclusiveLock);

	compat_enable_trigger_always(relation, trigger->tgname);
	table_close(relation, NoLock);
	CommandCounterIncrement();
}

static void
sync_trigger(Oid leaf, bool for_each_row, bool wanted)
{
	Trigger trigger = find_trigger(leaf, for_each_row);

	if (wanted && !OidIsValid(trigger.tgoid))
		relation_add_trigger(leaf, for_each_row ? "pipeline_capture" : "pipeline_capture_truncate",
							 catalog_function("capture"), TRIGGER_TYPE_AFTER,
							 for_each_row
								 ? TRIGGER_TYPE_INSERT | TRIGGER_TYPE_UPDATE | TRIGGER_TYPE_DELETE
								 : TRIGGER_TYPE_TRUNCATE,
							 for_each_row, NULL);
	else if (wanted && trigger.tgenabled != TRIGGER_FIRES_ALWAYS)
		enable_always(leaf, &trigger);
	else if (!wanted && OidIsValid(trigger.tgoid))
	{
		ObjectAddress address = {TriggerRelationId, trigger.tgoid, 0};

		give_way_lock_relation(leaf, AccessExclusiveLock);
		performDeletion(&address, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
		CommandCounterIncrement();
	}
}

/* Gives the relation's leaves working triggers if they feed a log, and none if they do not. */
void
capture_sync_triggers(Oid relid)
{
	ListCell *lc;

	foreach (lc, local_leaves(relid, ShareRowExclusiveLock))
	{
		bool wanted = record_captured_sources(lfirst_oid(lc)) != NIL;

		sync_trigger(lfirst_oid(lc), true, wanted);
		sync_trigger(lfirst_oid(lc), false, wanted);
		CacheInvalidateRelcacheByRelid(lfirst_oid(lc));
	}
}

static void
record_gap(Oid leaf)
{
	ListCell *lc;

	foreach (lc, record_captured_sources(leaf))
		record_marker(lfirst_oid(lc), CHANGE_GAP);
}

static void
follow_trigger(Oid leaf, bool for_each_row)
{
	Trigger trigger = find_trigger(leaf, for_each_row);

	if (!OidIsValid(trigger.tgoid) || trigger.tgenabled == TRIGGER_FIRES_ALWAYS)
		return;
	if (trigger.tgenabled == TRIGGER_FIRES_ON_ORIGIN)
		enable_always(leaf, &trigger);
	else
		record_gap(leaf);
}

/* After ALTER TABLE has enabled or disabled triggers.  A plain ENABLE leaves replicas out. */
void
capture_follow_trigger_change(Oid relid)
{
	ListCell *lc;

	foreach (lc, local_leaves(relid, AccessShareLock))
	{
		follow_trigger(lfirst_oid(lc), true);
		follow_trigger(lfirst_oid(lc), false);
	}
}

static bool
leaf_is_whole(Oid leaf, Oid function, bool *unlogged)
{
	Relation relation = table_open(leaf, NoLock);
	Trigger *rows = relation_trigger(relation, function, true);
	Trigger *truncates = relation_trigger(relation, function, false);
	bool whole = rows && rows->tgenabled == TRIGGER_FIRES_ALWAYS && truncates &&
				 truncates->tgenabled == TRIGGER_FIRES_ALWAYS;

	*unlogged |= relation->rd_rel->relpersistence == RELPERSISTENCE_UNLOGGED;
	table_close(relation, NoLock);
	return whole;
}

/* Is every change being logged?  Sets *unlogged if a crash would empty some of the source. */
bool
capture_is_whole(Oid source, bool *unlogged)
{
	Oid function = catalog_function("capture");
	bool whole = relation_exists(change_log_find(source));
	ListCell *lc;

	foreach (lc, local_leaves(source, AccessShareLock))
		whole &= leaf_is_whole(lfirst_oid(lc), function, unlogged);
	return whole;
}

/*
 * DETACH CONCURRENTLY takes the rows in its first transaction, and leaves the mark in its second.
 */
bool
capture_is_detaching(Oid source)
{
	bool detaching = false;
	ListCell *lc;

	foreach (lc, get_rel_relkind(source) == RELKIND_PARTITIONED_TABLE
					 ? find_all_inheritors(source, NoLock, NULL)
					 : NIL)
		find_inheritance_children_extended(lfirst_oid(lc), false, NoLock, &detaching, NULL);
	return detaching;
}

/* Marks the logs that the relation's leaves are failing to feed. */
void
capture_record_gaps(Oid relid)
{
	bool unlogged = false;
	ListCell *lc;

	foreach (lc, local_leaves(relid, AccessShareLock))
	{
		if (!leaf_is_whole(lfirst_oid(lc), catalog_function("capture"), &unlogged))
			record_gap(lfirst_oid(lc));
	}
}
