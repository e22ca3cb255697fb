/*
 * shared.c
 *	  What the catalog's parts share.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "catalog/shared.h"
#include "util/compat.h"
#include "util/identity.h"
#include "util/relation.h"
#include "util/sql.h"

static Oid
catalog_table(const char *name)
{
	return relation_in(INTERNAL_SCHEMA, name);
}

bool
catalog_installed(void)
{
	return OidIsValid(catalog_table("era")) && OidIsValid(catalog_table("change_log"));
}

/*
 * The number of times that the extension has been created on this data's way here.  Transaction
 * ids can be compared only within an era.
 */
int32
catalog_era(void)
{
	Relation table = table_open(catalog_table("era"), AccessShareLock);
	SysScanDesc scan = systable_beginscan(table, InvalidOid, false, SnapshotSelf, 0, NULL);
	int32 era = 0;

	while (systable_getnext(scan))
		era++;
	systable_endscan(scan);
	table_close(table, AccessShareLock);
	return era;
}

int32
catalog_next_number(void)
{
	return row_int(
		linitial(sql_query_all("SELECT nextval('pipeline_internal.object_number')::int")), 0);
}

/* An internal function without arguments.  Its schema is closed to the current user. */
Oid
catalog_function(const char *name)
{
	return GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(name),
						   PointerGetDatum(buildoidvector(NULL, 0)),
						   ObjectIdGetDatum(get_namespace_oid(INTERNAL_SCHEMA, false)));
}

/*
 * The second column of the row with this primary key, or InvalidOid.  For the sources' writers:
 * it keeps no lock, and takes no part in serializable transactions' conflicts.
 */
Oid
catalog_lookup_unlocked(const char *table, Oid key)
{
	Relation relation = table_open(catalog_table(table), AccessShareLock);
	Oid found = InvalidOid;
	ScanKeyData scan_key;
	SysScanDesc scan;
	HeapTuple tuple;
	bool isnull;

	ScanKeyInit(&scan_key, 1, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(key));
	scan = systable_beginscan(relation, compat_primary_key(relation), true, SnapshotSelf, 1,
							  &scan_key);
	tuple = systable_getnext(scan);
	if (tuple)
		found = DatumGetObjectId(heap_getattr(tuple, 2, RelationGetDescr(relation), &isnull));
	systable_endscan(scan);
	table_close(relation, AccessShareLock);
	return found;
}

static List *
read_rows(const char *table, SqlArg key, ScanDirection direction, int limit)
{
	Relation relation = table_open(catalog_table(table), AccessShareLock);
	Relation index = index_open(compat_primary_key(relation), AccessShareLock);
	Snapshot latest = RegisterSnapshot(GetLatestSnapshot());
	List *rows = NIL;
	ScanKeyData scan_key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&scan_key, index->rd_index->indkey.values[0], BTEqualStrategyNumber,
				key.type == INT4OID ? F_INT4EQ : F_OIDEQ, key.value);
	scan = systable_beginscan_ordered(relation, index, latest, 1, &scan_key);
	while (list_length(rows) < limit && (tuple = systable_getnext_ordered(scan, direction)) != NULL)
		rows = lappend(rows, row_of_tuple(tuple, RelationGetDescr(relation)));
	systable_endscan_ordered(scan);
	UnregisterSnapshot(latest);
	index_close(index, NoLock);
	table_close(relation, NoLock);
	return rows;
}

/*
 * The whole rows whose primary key starts with this number or relation, in its order.  What each
 * refresh reads is read this way, because starting the executor would cost several times as much.
 */
List *
catalog_rows(const char *table, SqlArg key)
{
	return read_rows(table, key, ForwardScanDirection, INT_MAX);
}

/* The last of them, or NULL. */
SqlRow *
catalog_last_row(const char *table, SqlArg key)
{
	List *rows = read_rows(table, key, BackwardScanDirection, 1);

	return rows ? linitial(rows) : NULL;
}

/* The enum value that a name stands for. */
int
catalog_decode(const char *const *names, int count, const char *name)
{
	for (int i = 0; i < count; i++)
	{
		if (strcmp(names[i], name) == 0)
			return i;
	}
	ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
			errmsg("unrecognized value \"%s\" in the catalog of pipeline_ext", name));
}
