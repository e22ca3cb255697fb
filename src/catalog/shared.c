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
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "catalog/shared.h"
#include "util/compat.h"
#include "util/identity.h"
#include "util/sql.h"

static Oid
catalog_table(const char *name)
{
	return get_relname_relid(name, get_namespace_oid(INTERNAL_SCHEMA, true));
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
