/*
 * record.c
 *	  Recording a table's changes in the logs that it feeds: its own and its partitioned ancestors'.
 *
 * This runs in the sources' writers: no user code, and no lock that they contend for.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "catalog/partition.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "capture/buffer.h"
#include "capture/record.h"
#include "catalog/shared.h"
#include "util/compat.h"

/* A longer row would not fit in an array, and must not fail its writer. */
#define MAX_ROW_BYTES (MaxAllocSize - (Size) 1024 * 1024)

typedef struct Feed
{
	LogTarget target;
	TupleDesc desc; /* of the log's row type */
	int *columns;	/* the leaf's column for each of those, or -1 */
	bool matches;	/* false if the table's columns were changed behind the event triggers' back */
	bool verbatim;	/* the leaf's tuples are laid out as the log's rows are */
	Row row;
} Feed;

typedef struct Leaf
{
	Oid relid;
	bool valid;
	MemoryContext context;
	List *feeds;
} Leaf;

static HTAB *leaves;

/* Whoever changes a log invalidates its leaves. */
static void
relation_changed(Datum arg, Oid relid)
{
	HASH_SEQ_STATUS status;
	Leaf *leaf;

	if (OidIsValid(relid))
	{
		leaf = hash_search(leaves, &relid, HASH_FIND, NULL);
		if (leaf)
			leaf->valid = false;
		return;
	}
	hash_seq_init(&status, leaves);
	while ((leaf = hash_seq_search(&status)) != NULL)
		leaf->valid = false;
}

void
record_init(void)
{
	HASHCTL options = {.keysize = sizeof(Oid), .entrysize = sizeof(Leaf)};

	leaves = hash_create("pipeline_ext captured tables", 16, &options, HASH_ELEM | HASH_BLOBS);
	CacheRegisterRelcacheCallback(relation_changed, 0);
}

/* Those among the relation and its ancestors that have a change log. */
List *
record_captured_sources(Oid relid)
{
	List *sources = NIL;
	ListCell *lc;

	foreach (lc,
			 lcons_oid(relid, get_rel_relispartition(relid) ? get_partition_ancestors(relid) : NIL))
	{
		if (OidIsValid(change_log_find(lfirst_oid(lc))))
			sources = lappend_oid(sources, lfirst_oid(lc));
	}
	return sources;
}

static LogTarget
log_target(Oid source)
{
	Oid log = change_log_find(source);

	return (LogTarget){log, log_row_type(log), catalog_era()};
}

/* Columns are matched by name, as partitions and restored tables number them differently. */
static Feed *
make_feed(Relation leaf, LogTarget target, MemoryContext context)
{
	TupleDesc table = RelationGetDescr(leaf);
	MemoryContext old = MemoryContextSwitchTo(context);
	Feed *feed = palloc(sizeof(Feed));

	feed->target = target;
	feed->desc = lookup_rowtype_tupdesc_copy(target.row_type, -1);
	feed->columns = palloc(feed->desc->natts * sizeof(int));
	feed->row = row_allocate(feed->desc->natts);
	feed->matches = feed->verbatim = true;
	MemoryContextSwitchTo(old);
	for (int i = 0; i < feed->desc->natts; i++)
	{
		Form_pg_attribute logged = TupleDescAttr(feed->desc, i);
		int column = logged->attisdropped ? -1 : desc_find(table, NameStr(logged->attname));

		feed->columns[i] = column;
		feed->verbatim &= column == i;
		if (!logged->attisdropped &&
			(column < 0 || getBaseType(TupleDescAttr(table, column)->atttypid) != logged->atttypid))
			feed->matches = false;
	}
	return feed;
}

static void
load_feeds(Leaf *leaf, Relation relation)
{
	ListCell *lc;

	MemoryContextReset(leaf->context);
	leaf->feeds = NIL;
	foreach (lc, record_captured_sources(leaf->relid))
	{
		LogTarget target = log_target(lfirst_oid(lc));
		Feed *feed;
		MemoryContext old;

		if (!OidIsValid(target.row_type))
			continue;
		feed = make_feed(relation, target, leaf->context);
		old = MemoryContextSwitchTo(leaf->context);
		leaf->feeds = lappend(leaf->feeds, feed);
		MemoryContextSwitchTo(old);
	}
}

/* The caller's lock on the table keeps its logs as they are. */
static List *
feeds_of(Relation relation)
{
	Oid relid = RelationGetRelid(relation);
	static Leaf *recent[64]; /* entries are never removed */
	Leaf *leaf = recent[relid % lengthof(recent)];
	bool found = leaf && leaf->relid == relid;

	if (!found)
		leaf = recent[relid % lengthof(recent)] = hash_search(leaves, &relid, HASH_ENTER, &found);
	if (!found)
		*leaf = (Leaf){.relid = relid};
	if (!leaf->valid)
	{
		if (leaf->context == NULL)
			leaf->context = AllocSetContextCreate(CacheMemoryContext, "pipeline_ext feeds",
												  ALLOCSET_SMALL_SIZES);
		load_feeds(leaf, relation);
		leaf->valid = true;
	}
	return leaf->feeds;
}

bool
record_is_wanted(Relation leaf)
{
	return feeds_of(leaf) != NIL;
}

/* Values must outlive their row, so they are fetched from TOAST.  NULL if they are too long. */
static HeapTupleHeader
logged_row(Feed *feed, TupleTableSlot *slot)
{
	HeapTuple tuple = feed->verbatim ? ExecFetchSlotHeapTuple(slot, false, NULL) : NULL;
	Size fetched = 0;
	Row source;

	if (tuple && !HeapTupleHasExternal(tuple) &&
		(int) HeapTupleHeaderGetNatts(tuple->t_data) == feed->desc->natts)
		return (HeapTupleHeader) DatumGetPointer(heap_copy_tuple_as_datum(tuple, feed->desc));
	source = row_of_slot(slot);

	for (int i = 0; i < feed->desc->natts; i++)
	{
		int column = feed->columns[i];
		Datum value;

		feed->row.isnull[i] = column < 0 || source.isnull[column];
		if (feed->row.isnull[i])
			continue;
		value = source.values[column];
		if (TupleDescAttr(feed->desc, i)->attlen == -1 &&
			VARATT_IS_EXTERNAL(DatumGetPointer(value)))
		{
			fetched += toast_datum_size(value);
			if (fetched > MAX_ROW_BYTES)
				return NULL;
			value =
				PointerGetDatum(detoast_external_attr((struct varlena *) DatumGetPointer(value)));
		}
		feed->row.values[i] = value;
	}
	return heap_form_tuple(feed->desc, feed->row.values, feed->row.isnull)->t_data;
}

/* Allocates in the current memory context, which should be a row's. */
void
record_change(Relation leaf, ChangeKind kind, TupleTableSlot *row)
{
	ListCell *lc;

	foreach (lc, feeds_of(leaf))
	{
		Feed *feed = lfirst(lc);
		HeapTupleHeader logged = row && feed->matches ? logged_row(feed, row) : NULL;

		buffer_add(&feed->target, row && logged == NULL ? CHANGE_GAP : kind, logged);
	}
}

/* Records a change without a row, in that one source's log. */
void
record_marker(Oid source, ChangeKind kind)
{
	LogTarget target = log_target(source);

	if (OidIsValid(target.row_type))
		buffer_add(&target, kind, NULL);
}

PG_FUNCTION_INFO_V1(pipeline_capture);
Datum
pipeline_capture(PG_FUNCTION_ARGS)
{
	TriggerData *trigger = (TriggerData *) fcinfo->context;

	if (!CALLED_AS_TRIGGER(fcinfo) || !TRIGGER_FIRED_AFTER(trigger->tg_event))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("capture() must be fired as an AFTER trigger"));
	if (TRIGGER_FIRED_BY_UPDATE(trigger->tg_event))
	{
		record_change(trigger->tg_relation, CHANGE_UPDATE_OLD, trigger->tg_trigslot);
		record_change(trigger->tg_relation, CHANGE_UPDATE_NEW, trigger->tg_newslot);
	}
	else if (TRIGGER_FIRED_BY_TRUNCATE(trigger->tg_event))
		record_change(trigger->tg_relation, CHANGE_TRUNCATE, NULL);
	else
		record_change(trigger->tg_relation,
					  TRIGGER_FIRED_BY_INSERT(trigger->tg_event) ? CHANGE_INSERT : CHANGE_DELETE,
					  trigger->tg_trigslot);
	return PointerGetDatum(NULL);
}
