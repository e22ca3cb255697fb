/*
 * restored.c
 *	  Noticing that a dump was made without the rows of some table.
 *
 * pg_dump can leave out any table's data, and a restore does not show that.  A flow that reads
 * whole tables simply recomputes once.  A stream cannot, so each dump includes a manifest: the
 * tables that held rows for each flow at the dump's snapshot.  The flow's first refresh after the
 * restore looks for those rows again.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "catalog/pg_class.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "capture/checkpoint.h"
#include "catalog/internal.h"
#include "catalog/manifest.h"
#include "catalog/shared.h"
#include "flow/flow.h"
#include "util/relation.h"

/* Counts the table's rows at the active snapshot, but not beyond the limit. */
static int64
count_rows(Oid relid, int64 limit)
{
	Relation table = table_open(relid, AccessShareLock);
	TupleTableSlot *slot = table_slot_create(table, NULL);
	TableScanDesc scan = table_beginscan(table, GetActiveSnapshot(), 0, NULL);
	int64 count = 0;

	while (count < limit && table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		CHECK_FOR_INTERRUPTS();
		count++;
	}
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(slot);
	table_close(table, NoLock);
	return count;
}

static bool
has_rows(Oid relid)
{
	return get_rel_relkind(relid) == RELKIND_RELATION && count_rows(relid, 1) > 0;
}

/* Returns whether the holding's log has a change before that stamp which the flow has not read. */
static bool
has_unread_changes(const Holding *holding, Stamp before)
{
	Checkpoint read;
	Checkpoint through = {.horizon = before};

	return flow_checkpoint_at(GetActiveSnapshot(), holding->flow, &read) &&
		   change_total(log_count((Batch){holding->source, &read, &through})) > 0;
}

/* Returns the holding's relation if it has rows for the flow, or a source's leaves that have any.
 */
static List *
relations_with_rows(const Holding *holding, Stamp before)
{
	List *relids = NIL;
	ListCell *lc;

	if (!relation_exists(holding->relid))
		return NIL;
	if (holding->kind == HOLDING_CATALOG)
		return list_make1_oid(holding->relid);
	if (holding->kind == HOLDING_LOG)
		return has_unread_changes(holding, before) ? list_make1_oid(holding->relid) : NIL;
	foreach (lc, relation_leaves(holding->relid, AccessShareLock))
	{
		if (has_rows(lfirst_oid(lc)))
			relids = lappend_oid(relids, lfirst_oid(lc));
	}
	return relids;
}

static void
put_manifest(ReturnSetInfo *set, int32 flow, List *relids)
{
	ListCell *lc;

	/* What was lacking when this database was restored is lacking in its dumps too. */
	foreach (lc, list_concat_unique_oid(relids, manifest_restored(GetActiveSnapshot(), flow)))
	{
		if (relation_exists(lfirst_oid(lc)))
			tuplestore_putvalues(set->setResult, set->setDesc,
								 (Datum[]){Int32GetDatum(flow), ObjectIdGetDatum(lfirst_oid(lc))},
								 (bool[2]){0});
	}
}

/* pg_dump calls this through the filter of the table "manifest", whose readers it is for. */
PG_FUNCTION_INFO_V1(pipeline_manifest);
Datum
pipeline_manifest(PG_FUNCTION_ARGS)
{
	List *holdings;
	List *relids = NIL;
	ListCell *lc;

	if (pg_class_aclcheck(catalog_table("manifest"), GetUserId(), ACL_SELECT) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, "manifest");
	InitMaterializedSRF(fcinfo, 0);
	holdings = manifest_candidates(GetActiveSnapshot(), 0);
	foreach (lc, holdings)
	{
		Holding *holding = lfirst(lc);
		ListCell *next = lnext(holdings, lc);

		relids = list_concat_unique_oid(relids, relations_with_rows(holding, PG_INT64_MAX));
		if (next && ((Holding *) lfirst(next))->flow == holding->flow)
			continue;
		put_manifest((ReturnSetInfo *) fcinfo->resultinfo, holding->flow, relids);
		relids = NIL;
	}
	return (Datum) 0;
}

static Stamp
start_of_era(void)
{
	return make_stamp(catalog_era(), InvalidFullTransactionId);
}

/* Returns whether the flow's checkpoint was taken before the database was last restored or moved.
 */
bool
flow_is_restored(const Flow *flow)
{
	return flow->progress.checkpoint.horizon < start_of_era();
}

/* Without the eras, the stamps of the dump cannot be told from those of this server. */
void
restored_check_era(const Flow *flow)
{
	if (!flow_is_restored(flow) && manifest_restored(NULL, flow->id) != NIL)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("this database was restored without the rows of %s",
				   relation_name(catalog_table("era"))),
			errhint(
				"Restore a dump that has them, or drop the extension with CASCADE and define the datasets again."));
}

/* Returns why a stream cannot go on after a restore, or NULL.  It needs the refresh's snapshot. */
char *
restored_find_loss(const Flow *flow)
{
	List *missing = manifest_restored(NULL, flow->id);
	ListCell *lc;

	if (missing == NIL)
		return NULL;
	if (note_find(flow->dataset, NOTE_USER_DELETE))
		missing = list_delete_oid(missing, flow->dataset);
	foreach (lc, manifest_candidates(NULL, flow->id))
		missing = list_difference_oid(missing, relations_with_rows(lfirst(lc), start_of_era()));
	foreach (lc, missing)
	{
		Oid relid = lfirst_oid(lc);

		if (relid == flow->dataset || (relation_exists(relid) && internal_is_relation(relid)))
			return psprintf("the database was restored without the rows of %s",
							relation_name(relid));
	}
	return NULL;
}

/* Returns whether one of the source's leaves had rows in the dump, and has none of them now. */
static bool
has_lost_rows(Oid source, List *had_rows, const Checkpoint *now)
{
	Checkpoint restore = {.horizon = start_of_era()};
	int64 inserted = 0;
	ListCell *lc;

	/* A log does not say which partition a row went into. */
	if (get_rel_relkind(source) == RELKIND_RELATION)
		inserted = log_count((Batch){source, &restore, now}).inserts;
	foreach (lc, relation_leaves(source, AccessShareLock))
	{
		if (list_member_oid(had_rows, lfirst_oid(lc)) &&
			count_rows(lfirst_oid(lc), inserted + 1) <= inserted)
			return true;
	}
	return false;
}

/* A stream goes on if its source was restored empty, but its table then has the only copy. */
void
restored_note_lost_sources(const Flow *flow, const Checkpoint *now)
{
	List *had_rows = manifest_restored(NULL, flow->id);
	ListCell *lc;

	if (had_rows == NIL)
		return;
	foreach (lc, input_list(flow))
	{
		Input *input = lfirst(lc);

		if (input->stream && has_lost_rows(input->source, had_rows, now))
			note_add(flow->dataset, NOTE_AT_RISK,
					 psprintf("rows that %s was restored without", relation_name(input->source)));
	}
}
