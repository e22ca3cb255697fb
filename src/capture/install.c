/*
 * install.c
 *	  Putting capture on a source, keeping it in step, and taking it off.
 *
 * The catalog's inputs say what is wanted.  Whatever changes a log or a trigger first locks out
 * the source's writers, so that no transaction's changes are captured in two ways.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "storage/lmgr.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"

#include "capture/buffer.h"
#include "capture/install.h"
#include "capture/layout.h"
#include "capture/record.h"
#include "catalog/internal.h"
#include "catalog/shared.h"
#include "util/compat.h"
#include "util/relation.h"
#include "util/waitpoint.h"

/* Why the source's changes cannot be captured, to follow its name in a sentence; or NULL. */
const char *
capture_obstacle(Oid source, bool with_children)
{
	char relkind = get_rel_relkind(source);
	ListCell *lc;

	if (relkind == RELKIND_MATVIEW)
		return "is one of PostgreSQL's own materialized views";
	if (relkind == RELKIND_FOREIGN_TABLE)
		return "is a foreign table";
	if (source < FirstNormalObjectId || internal_is_relation(source))
		return "is a catalog";
	if (relkind == RELKIND_RELATION)
		return with_children && find_inheritance_children(source, NoLock) != NIL
				   ? "has inheritance children"
				   : NULL;
	if (relkind != RELKIND_PARTITIONED_TABLE || !with_children)
		return "is not a table with rows of its own";
	foreach (lc, relation_leaves(source, AccessShareLock))
	{
		if (get_rel_relkind(lfirst_oid(lc)) != RELKIND_RELATION)
			return "has a foreign table as a partition";
	}
	return NULL;
}

static List *
local_leaves(Oid relid, LOCKMODE mode)
{
	List *leaves = NIL;
	ListCell *lc;

	if (mode != NoLock)
		LockRelationOid(relid, mode);
	foreach (lc, relation_leaves(relid, mode))
	{
		if (get_rel_relkind(lfirst_oid(lc)) == RELKIND_RELATION)
			leaves = lappend_oid(leaves, lfirst_oid(lc));
	}
	return leaves;
}

/* Also makes every writer look its logs up again. */
static void
lock_out_writers(Oid source)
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

/* A partition's rows leave with the first transaction of DETACH CONCURRENTLY, and the mark with the
 * second. */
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

/* The log holds the columns that its readers use.  Streams get all, for their next definition. */
static List *
wanted_columns(Oid source, List *readers)
{
	TupleDesc desc = relation_desc(source);
	List *columns = NIL;

	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);
		bool wanted = false;
		ListCell *lc;

		foreach (lc, readers)
			wanted |= ((Input *) lfirst(lc))->stream ||
					  strings_contain(((Input *) lfirst(lc))->columns, NameStr(column->attname));
		if (wanted && !column->attisdropped && !compat_is_virtual(column))
			columns = lappend(columns, column);
	}
	return columns;
}

static bool
is_read(List *readers, const char *column)
{
	ListCell *lc;

	foreach (lc, readers)
	{
		if (strings_contain(((Input *) lfirst(lc))->columns, column))
			return true;
	}
	return false;
}

/* Brings the log's columns into line with the source's and with what its readers use. */
void
capture_sync_columns(Oid source)
{
	Oid log = change_log_find(source);
	List *readers;
	List *columns;
	ListCell *lc;

	if (!relation_exists(log))
		return;
	readers = input_list_captured(source);
	columns = wanted_columns(source, readers);
	if (layout_matches(log, columns))
		return;
	lock_out_writers(source);
	foreach (lc, layout_alter(log, columns))
	{
		/* The column is still read, but has a type that its logged values could not be given. */
		if (get_attnum(source, lfirst(lc)) != InvalidAttrNumber && is_read(readers, lfirst(lc)))
			record_marker(source, CHANGE_GAP);
	}
}

void
capture_rename_column(Oid source, const char *from, const char *to)
{
	input_rename_column(source, from, to);
	if (relation_exists(change_log_find(source)))
	{
		lock_out_writers(source);
		layout_rename(change_log_find(source), from, to);
	}
}

static void
remove_capture(Oid source, Oid log)
{
	bool source_remains = relation_exists(source);

	if (source_remains)
		lock_out_writers(source);
	change_log_unregister(source);
	layout_drop(log);
	if (source_remains)
		capture_sync_triggers(source);
}

/* Those who were reading already have missed whatever happened while capture was broken. */
static void
install_capture(Oid source, List *readers)
{
	Oid log = change_log_find(source);
	lock_out_writers(source);
	capture_record_gaps(source);
	if (!relation_exists(log))
	{
		change_log_unregister(source);
		change_log_register(source, layout_create(source, wanted_columns(source, readers)));
		if (OidIsValid(log))
			record_marker(source, CHANGE_GAP);
	}
	capture_sync_triggers(source);
}

/* Writers number their changes only for as long as a change feed reads them. */
static void
sync_sequencing(Oid source, List *readers)
{
	bool wanted = false;
	ListCell *lc;

	foreach (lc, readers)
		wanted |= ((Input *) lfirst(lc))->feed;
	if (wanted == change_log_is_sequenced(source))
		return;
	lock_out_writers(source);
	change_log_set_sequenced(source, wanted);
	CommandCounterIncrement();
}

/* Makes, mends or removes the source's capture, as its readers need. */
void
capture_sync(Oid source)
{
	Oid log;
	List *readers;
	bool unlogged = false;

	lock_for(LOCK_READERS, source, ExclusiveLock);
	log = change_log_find(source);
	readers = input_list_captured(source);
	if (readers == NIL)
	{
		if (OidIsValid(log))
			remove_capture(source, log);
		return;
	}
	/* Of several readers of a dropped source, the last to go takes the log. */
	if (!relation_exists(source))
		return;
	wait_point("before_capture");
	if (!capture_is_whole(source, &unlogged))
		install_capture(source, readers);
	capture_sync_columns(source);
	sync_sequencing(source, readers);
	wait_point("after_capture");
}

static List *
add_captured_sources(List *sources, List *inputs)
{
	ListCell *lc;

	foreach (lc, inputs)
	{
		if (((Input *) lfirst(lc))->captured)
			sources = list_append_unique_oid(sources, ((Input *) lfirst(lc))->source);
	}
	return sources;
}

/* Replaces what the flow reads.  Its checkpoint for a new source must be taken after this. */
void
capture_set_inputs(const Flow *flow, List *inputs)
{
	List *sources = add_captured_sources(add_captured_sources(NIL, input_list(flow)), inputs);
	ListCell *lc;

	list_sort(sources, list_oid_cmp);
	input_replace_all(flow, inputs);
	foreach (lc, sources)
		capture_sync(lfirst_oid(lc));
}

/*
 * A statement's rows are in the table before its triggers log them.  It has the table open until
 * then, unless it is a foreign key's action, whose triggers wait their turn among other triggers.
 */
void
capture_check_not_being_written(Oid source)
{
	ListCell *lc;

	foreach (lc, lcons_oid(source, relation_leaves(source, AccessShareLock)))
	{
		Relation relation = table_open(lfirst_oid(lc), NoLock);
		bool being_written =
			CheckRelationLockedByMe(relation, RowExclusiveLock, false) &&
			(relation->rd_refcnt > 1 || (DatumGetInt32(OidFunctionCall0(F_PG_TRIGGER_DEPTH)) > 0 &&
										 AfterTriggerPendingOnRel(lfirst_oid(lc))));

		table_close(relation, NoLock);
		if (being_written)
			ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
					errmsg("cannot read the changes of %s inside a statement that is writing it",
						   relation_name(source)),
					errhint("Refresh in a later statement. The same transaction will do."));
	}
}
