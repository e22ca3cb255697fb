/*
 * manifest.c
 *	  The catalog of which tables held rows for each flow when a dump was made.
 *
 * See flow/restored.c.
 */
#include "postgres.h"

#include "catalog/manifest.h"
#include "catalog/shared.h"

/* Returns a Holding for each table that may have rows for the flow, or with zero for any flow. */
List *
manifest_candidates(Snapshot snapshot, int32 flow)
{
	List *holdings = sql_query_at(
		snapshot,
		"SELECT f.id, h.* FROM pipeline_internal.flow f, LATERAL ("
		"  SELECT 'c', 'pipeline_internal.era'::regclass, NULL::regclass"
		"  UNION SELECT 'c', tableoid, NULL FROM pipeline_internal.input WHERE flow = f.id"
		"  UNION SELECT 'c', tableoid, NULL FROM pipeline_internal.mirror WHERE dataset = f.dataset"
		"  UNION SELECT 'c', tableoid, NULL FROM pipeline_internal.note WHERE dataset = f.dataset"
		"  UNION SELECT 'c', tableoid, NULL FROM pipeline_internal.read_file WHERE flow = f.id"
		"  UNION SELECT 'c', tableoid, NULL FROM pipeline_internal.read_partition WHERE flow = f.id"
		"  UNION SELECT 'c', c.tableoid, NULL FROM pipeline_internal.input i"
		"    JOIN pipeline_internal.change_log USING (source) JOIN pipeline_internal.log_column c USING (log)"
		"    WHERE i.flow = f.id AND c.name = ANY (i.columns)"
		"  UNION SELECT 't', unnest(f.dataset || f.states), NULL"
		"  UNION SELECT 't', relation, NULL FROM pipeline_internal.mirror WHERE dataset = f.dataset"
		"  UNION SELECT 'l', log, source FROM pipeline_internal.input"
		"    JOIN pipeline_internal.change_log USING (source) WHERE flow = f.id AND captured"
		"  UNION SELECT 's', source, NULL FROM pipeline_internal.input WHERE flow = f.id AND stream) h "
		"WHERE f.id BETWEEN $1 AND $2 ORDER BY f.id",
		(SqlArg[]){arg_int(flow), arg_int(flow == 0 ? PG_INT32_MAX : flow), {0}});
	ListCell *lc;

	foreach (lc, holdings)
	{
		SqlRow *row = lfirst(lc);
		Holding *holding = palloc(sizeof(Holding));

		*holding =
			(Holding){row_int(row, 0), row_text(row, 1)[0], row_oid(row, 2), row_oid(row, 3)};
		lfirst(lc) = holding;
	}
	return holdings;
}

static bool
collect_relation(HeapTuple tuple, TupleDesc desc, void *relids)
{
	*(List **) relids = lappend_oid(*(List **) relids, row_oid(row_of_tuple(tuple, desc), 1));
	return true;
}

/* Returns the OIDs that a restore has recorded for the flow, unless it has moved on since. */
List *
manifest_restored(Snapshot snapshot, int32 flow)
{
	List *relids = NIL;

	catalog_scan((CatalogScan){"manifest", arg_int(flow), snapshot}, collect_relation, &relids);
	return relids;
}

/* For a flow that has taken a checkpoint in this database, or is being removed. */
void
manifest_forget(int32 flow)
{
	catalog_check_version();
	if (manifest_restored(NULL, flow) != NIL)
		catalog_delete("manifest", arg_int(flow), false);
}
