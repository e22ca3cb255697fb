/*
 * shard_triggers.c
 *	  The trigger functions that run on a shard, in its writers' transactions.
 *
 * They write straight to the co-located shard of a queue or a driver, so writers need no right on
 * it.  They do nothing for logical replication, by which Citus moves that shard too.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_publication.h"
#include "catalog/pg_type.h"
#include "commands/trigger.h"
#include "common/string.h"
#include "replication/logicalworker.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "citus/driver.h"
#include "citus/metadata.h"
#include "citus/queue.h"
#include "citus/triggers.h"
#include "pg/distributed.h"
#include "pg/relation.h"
#include "rows/rows.h"
#include "target/writer.h"

/* What a session has found out about a trigger on a shard. */
typedef struct Route
{
	Oid trigger; /* the key */
	Oid destination;
	AttrNumber key; /* the shard's distribution column */
} Route;

/* How one statement fills a queue. */
typedef struct Filling
{
	Route route;
	int *columns; /* the shard's column for each of the queue's, or -1 */
	int kind;	  /* the positions of the queue's own columns */
	int time;
	Row entry;
	Oid barred_owner; /* the queue's owner if it may not read all of the shard, or InvalidOid */
} Filling;

/* Returns the distributed table that the trigger's first argument names, or InvalidOid. */
Oid
trigger_auxiliary(const Trigger *trigger)
{
	const char *name = trigger->tgnargs > 0 ? trigger->tgargs[0] : "";
	const char *dot = strchr(name, '.');

	if (dot == NULL)
		return InvalidOid;
	return relation_in(pnstrdup(name, dot - name), dot + 1);
}

/* Returns whether the trigger is a shard's, whose id Citus adds to both their names. */
bool
trigger_is_on_shard(Oid table, const Trigger *trigger)
{
	return citus_is_installed() && shard_id(table) > 0 &&
		   pg_str_endswith(trigger->tgname, psprintf("_" INT64_FORMAT, shard_id(table))) &&
		   !storage_is_distributed(table);
}

/*
 * Returns the auxiliary table that the table's trigger is for, or for a shard the co-located shard
 * of that.  Returns InvalidOid if there is none.
 */
Oid
trigger_destination(Oid table, const Trigger *trigger)
{
	Oid auxiliary = trigger_auxiliary(trigger);

	if (!OidIsValid(auxiliary) || !trigger_is_on_shard(table, trigger))
		return auxiliary;
	return shard_find_beside(table, auxiliary);
}

static Route
find_route(Oid shard, const Trigger *trigger)
{
	Route route = {trigger->tgoid};
	Oid table;
	const char *column;

	if (!OidIsValid(trigger_auxiliary(trigger)) || !trigger_is_on_shard(shard, trigger))
		return route;

	/* A node that has committed a split sends rows to the new shards before this one has. */
	table = shard_table(shard);
	if (!OidIsValid(table))
	{
		shards_await_metadata();
		table = shard_table(shard);
	}
	if (!OidIsValid(table))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("this node's metadata does not have shard %s", relation_name(shard)),
				errhint("Try again once Citus has synced its metadata."));

	/* Users can attach these functions to other tables than a stream could read. */
	column = distribution_of(table).column;
	if (column != NULL && get_rel_relkind(shard) == RELKIND_RELATION)
		route.key = get_attnum(shard, column);
	if (route.key > 0)
		route.destination = trigger_destination(shard, trigger);
	return route;
}

/* Returns the trigger's route, with its destination locked if it has one. */
static Route
lock_route(const TriggerData *call)
{
	static HTAB *routes;
	Route *known;
	Route route;

	if (routes == NULL)
		routes = hash_create("pipeline_ext shard triggers", 64,
							 &(HASHCTL){.keysize = sizeof(Oid), .entrysize = sizeof(Route)},
							 HASH_ELEM | HASH_BLOBS);
	known = hash_search(routes, &call->tg_trigger->tgoid, HASH_FIND, NULL);

	/* Another table may have replaced the destination, under the same name. */
	if (known != NULL && relation_exists(known->destination))
		route = *known;
	else
		route = find_route(RelationGetRelid(call->tg_relation), call->tg_trigger);
	if (OidIsValid(route.destination))
		LockRelationOid(route.destination, RowExclusiveLock);
	if (relation_exists(route.destination))
		*(Route *) hash_search(routes, &route.trigger, HASH_ENTER, NULL) = route;
	else
	{
		(void) hash_search(routes, &route.trigger, HASH_REMOVE, NULL);
		route.destination = InvalidOid;
	}
	return route;
}

static TriggerData *
trigger_call(FunctionCallInfo fcinfo)
{
	if (!CALLED_AS_TRIGGER(fcinfo))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("function %s() must be fired as a trigger",
					   get_func_name(fcinfo->flinfo->fn_oid)));
	return (TriggerData *) fcinfo->context;
}

static int
own_column(TupleDesc desc, const char *name, Oid type)
{
	int position = desc_find(desc, name);

	return position >= 0 && TupleDescAttr(desc, position)->atttypid == type ? position : -1;
}

/* A column that does not fit stays NULL, so that the writer goes on.  The reader refuses it. */
static Filling *
begin_filling(FmgrInfo *flinfo, const TriggerData *call)
{
	Route route = lock_route(call);
	MemoryContext old = MemoryContextSwitchTo(flinfo->fn_mcxt);
	Filling *filling = palloc0(sizeof(Filling));
	TupleDesc source = RelationGetDescr(call->tg_relation);

	filling->route = route;
	if (OidIsValid(route.destination))
	{
		Relation queue = table_open(route.destination, NoLock);
		TupleDesc desc = RelationGetDescr(queue);

		filling->columns = palloc(desc->natts * sizeof(int));
		filling->entry = row_allocate(desc->natts);
		filling->kind = own_column(desc, QUEUE_KIND, CHAROID);
		filling->time = own_column(desc, QUEUE_TIME, TIMESTAMPTZOID);
		for (int i = 0; i < desc->natts; i++)
		{
			Form_pg_attribute column = TupleDescAttr(desc, i);
			int position = column->attisdropped ? -1 : desc_find(source, NameStr(column->attname));

			if (position >= 0 && TupleDescAttr(source, position)->atttypid != column->atttypid &&
				getBaseType(TupleDescAttr(source, position)->atttypid) != column->atttypid)
				position = -1;
			filling->columns[i] = position;
		}
		if (filling->kind < 0 || filling->time < 0)
			filling->route.destination = InvalidOid;
		if (queue->rd_rel->relowner != call->tg_relation->rd_rel->relowner &&
			!relation_is_readable_by(RelationGetRelid(call->tg_relation), queue->rd_rel->relowner))
			filling->barred_owner = queue->rd_rel->relowner;
		table_close(queue, NoLock);
	}
	MemoryContextSwitchTo(old);
	return filling;
}

static void
insert_row(Relation table, Row row)
{
	if (table->rd_tableam != GetHeapamTableAmRoutine())
		elog(ERROR, "%s is not a heap", RelationGetRelationName(table));
	simple_heap_insert(table, heap_form_tuple(RelationGetDescr(table), row.values, row.isnull));
}

static void
add_entry(Filling *filling, QueueKind kind, Row row, bool is_whole)
{
	Relation queue = table_open(filling->route.destination, NoLock);
	Row entry = filling->entry;

	for (int i = 0; i < RelationGetDescr(queue)->natts; i++)
	{
		int column = filling->columns[i];

		entry.isnull[i] =
			column < 0 || row.isnull[column] || (!is_whole && column != filling->route.key - 1);
		entry.values[i] = entry.isnull[i] ? 0 : row.values[column];
	}
	entry.values[filling->kind] = CharGetDatum(kind);
	entry.values[filling->time] = TimestampTzGetDatum(GetCurrentStatementStartTimestamp());
	entry.isnull[filling->kind] = entry.isnull[filling->time] = false;
	insert_row(queue, entry);
	table_close(queue, NoLock);
}

/*
 * Returns whether Citus may be splitting the shard by logical replication.  If it is not, a split
 * that begins later waits for this transaction, and copies what that has written.
 */
static bool
may_be_splitting(Oid shard)
{
	AcceptInvalidationMessages();
	return GetRelationPublications(shard) != NIL && shard_can_be_split(shard);
}

/*
 * Stands for all of a statement's changes, where the queue's owner may not see them.  A split
 * places the marker by its key, so it has one that the owner knows already, or an invented one.
 * Failing those it has none, and the shard can be moved but not split until the marker has been
 * read.  Only a split that is under way gets the changed row's key, since it would lose a marker
 * without one.
 */
static void
add_gap(Filling *filling, Relation shard, TupleTableSlot *changed)
{
	Oid relid = RelationGetRelid(shard);
	Row row = row_allocate(RelationGetNumberOfAttributes(shard));
	int key = filling->route.key - 1;

	if (shard_find_key(relid, filling->barred_owner, &row.values[key]) ||
		(shard_can_be_split(relid) && shard_invent_key(relid, &row.values[key])))
		row.isnull[key] = false;
	else if (may_be_splitting(filling->route.destination))
		row.values[key] = slot_getattr(changed, filling->route.key, &row.isnull[key]);
	else
		row.isnull[key] = true;
	add_entry(filling, QUEUE_GAP, row, false);
	filling->route.destination = InvalidOid;
}

/* The marker needs a key of this shard's, and an empty shard loses nothing. */
static void
add_truncate(Filling *filling, Relation shard)
{
	Snapshot latest = RegisterSnapshot(GetLatestSnapshot());
	TableScanDesc scan = table_beginscan(shard, latest, 0, NULL);
	TupleTableSlot *slot = table_slot_create(shard, NULL);

	if (table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		if (OidIsValid(filling->barred_owner))
			add_gap(filling, shard, slot);
		else
			add_entry(filling, QUEUE_TRUNCATE, row_of_slot(slot), false);
	}
	ExecDropSingleTupleTableSlot(slot);
	table_endscan(scan);
	UnregisterSnapshot(latest);
}

static void
add_change(Filling *filling, const TriggerData *call)
{
	TriggerEvent event = call->tg_event;
	bool with_old_rows = call->tg_trigger->tgnargs > 1;

	if (OidIsValid(filling->barred_owner))
	{
		add_gap(filling, call->tg_relation, call->tg_trigslot);
		return;
	}
	if (TRIGGER_FIRED_BY_INSERT(event))
		add_entry(filling, QUEUE_INSERT, row_of_slot(call->tg_trigslot), true);
	else if (TRIGGER_FIRED_BY_DELETE(event) || with_old_rows)
		add_entry(filling, QUEUE_DELETE, row_of_slot(call->tg_trigslot), with_old_rows);
	else
		add_entry(filling, QUEUE_UPDATE, row_of_slot(call->tg_trigslot), false);
	if (TRIGGER_FIRED_BY_UPDATE(event) && with_old_rows)
		add_entry(filling, QUEUE_INSERT, row_of_slot(call->tg_newslot), true);
}

/* pipeline_support.enqueue() adds a change of a source's shard to its queue. */
PG_FUNCTION_INFO_V1(pipeline_enqueue);
Datum
pipeline_enqueue(PG_FUNCTION_ARGS)
{
	TriggerData *call = trigger_call(fcinfo);
	Filling *filling = fcinfo->flinfo->fn_extra;

	if (IsLogicalWorker())
		return PointerGetDatum(NULL);
	if (filling == NULL)
		filling = fcinfo->flinfo->fn_extra = begin_filling(fcinfo->flinfo, call);
	if (!OidIsValid(filling->route.destination))
		return PointerGetDatum(NULL);
	if (TRIGGER_FIRED_BY_TRUNCATE(call->tg_event))
		add_truncate(filling, call->tg_relation);
	else if (TRIGGER_FIRED_FOR_ROW(call->tg_event))
		add_change(filling, call);
	return PointerGetDatum(NULL);
}

static void
note_user_write_in_driver(const TriggerData *call)
{
	Route route = lock_route(call);
	Row note = row_allocate(DRIVER_COLUMN_COUNT);
	Relation driver;

	if (!OidIsValid(route.destination))
		return;
	driver = table_open(route.destination, NoLock);
	note.values[DRIVER_KEY] = slot_getattr(call->tg_trigslot, route.key, &note.isnull[DRIVER_KEY]);
	note.values[DRIVER_IS_NOTE] = BoolGetDatum(true);
	note.isnull[DRIVER_IS_NOTE] = false;
	if (driver_fits(RelationGetDescr(driver),
					TupleDescAttr(RelationGetDescr(call->tg_relation), route.key - 1)->atttypid))
		insert_row(driver, note);
	table_close(driver, NoLock);
}

/*
 * pipeline_support.guard_shard() refuses a user's write to a shard, or with an argument notes it
 * once for each statement.
 */
PG_FUNCTION_INFO_V1(pipeline_guard_shard);
Datum
pipeline_guard_shard(PG_FUNCTION_ARGS)
{
	TriggerData *call = trigger_call(fcinfo);
	Oid relid = RelationGetRelid(call->tg_relation);

	if (IsLogicalWorker() || statements_are_writing(relid) || fcinfo->flinfo->fn_extra != NULL)
		return PointerGetDatum(NULL);
	if (call->tg_trigger->tgnargs == 0)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot change materialized view %s",
					   relation_name(OidIsValid(shard_table(relid)) ? shard_table(relid) : relid)),
				errhint("Change its sources, and call pipeline.refresh()."));
	if (TRIGGER_FIRED_FOR_ROW(call->tg_event))
		note_user_write_in_driver(call);
	fcinfo->flinfo->fn_extra = fcinfo->flinfo;
	return PointerGetDatum(NULL);
}
