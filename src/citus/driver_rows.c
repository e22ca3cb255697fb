/*
 * driver_rows.c
 *	  The rows in one shard of a driver.
 *
 * The row that drives a shard must have a key that belongs there, or a split could not place it.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "catalog/pg_type.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "parser/parse_coerce.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "citus/driver.h"
#include "citus/metadata.h"
#include "pg/identity.h"
#include "pg/relation.h"
#include "pg/sql.h"
#include "rows/types.h"

/* Returns the columns of a driver that is to be co-located with the table. */
TupleDesc
driver_desc(Oid table)
{
	FormData_pg_attribute key = distribution_column(table);
	TupleDesc desc =
		desc_add(desc_add(CreateTemplateTupleDesc(0), "key", key.atttypid), "is_note", BOOLOID);

	TupleDescAttr(desc, DRIVER_KEY)->attcollation = key.attcollation;
	return desc;
}

/* Returns whether these are the columns of a driver for that type of key. */
bool
driver_fits(TupleDesc desc, Oid key_type)
{
	return desc->natts == DRIVER_COLUMN_COUNT &&
		   TupleDescAttr(desc, DRIVER_KEY)->atttypid == key_type &&
		   TupleDescAttr(desc, DRIVER_IS_NOTE)->atttypid == BOOLOID;
}

static bool
has_row(Oid shard, const char *condition)
{
	return sql_select(psprintf("SELECT FROM %s WHERE %s LIMIT 1", relation_name(shard), condition),
					  (SqlArg[]){{0}}) != NIL;
}

/*
 * Returns a query for many values that can be cast to the type, or NULL.  With 32 digits, a number
 * is valid input for the integers, the strings, bytea and uuid.
 */
static const char *
candidates_sql(Oid type)
{
	TYPCATEGORY category = TypeCategory(type);

	if (type == DATEOID || type == TIMESTAMPOID || type == TIMESTAMPTZOID)
		return "SELECT make_date(2000, 1, 1) + generate_series(0, 32767)";
	if (get_typtype(type) == TYPTYPE_BASE &&
		(category == TYPCATEGORY_NUMERIC || category == TYPCATEGORY_STRING || type == BYTEAOID ||
		 type == UUIDOID))
		return "SELECT lpad(generate_series(0, 32767)::text, 32, '0')";
	return NULL;
}

/*
 * Finds a key that belongs in any table's shard and tells nothing of its rows.  Returns false if no
 * small number or near date does.
 */
bool
shard_invent_key(Oid shard, Datum *value)
{
	FormData_pg_attribute key = distribution_column(shard_table(shard));
	const char *candidates = candidates_sql(key.atttypid);
	Identity saved;
	List *rows;

	if (candidates == NULL)
		return false;

	/* Citus answers only a role that may read the table. */
	saved = identity_assume(relation_owner(shard));
	setting_apply("search_path", "pg_catalog, pg_temp");
	rows = sql_select(
		psprintf("SELECT key "
				 "FROM (SELECT candidate::%s AS key FROM (%s) candidates (candidate)) keys "
				 "WHERE get_shard_id_for_distribution_column($1, key) = $2 LIMIT 1",
				 format_type_extended(key.atttypid, -1,
									  FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY),
				 candidates),
		(SqlArg[]){arg_relation(shard_table(shard)), arg_bigint(shard_id(shard)), {0}});
	identity_restore(saved);
	if (rows != NIL)
		*value = row_datum(linitial(rows), 0);
	return rows != NIL;
}

/* The table may be a stranger's, so it is read without a plan, which could call their functions. */
static bool
read_any_key(Oid shard, Form_pg_attribute key, Datum *value)
{
	Relation relation = table_open(shard, AccessShareLock);
	AttrNumber column = get_attnum(shard, distribution_of(shard_table(shard)).column);
	TableScanDesc scan = table_beginscan(relation, GetActiveSnapshot(), 0, NULL);
	TupleTableSlot *slot = table_slot_create(relation, NULL);
	bool isnull = true;

	if (get_atttype(shard, column) == key->atttypid &&
		table_scan_getnextslot(scan, ForwardScanDirection, slot))
		*value = slot_getattr(slot, column, &isnull);
	if (!isnull)
		*value = datumCopy(*value, key->attbyval, key->attlen);
	ExecDropSingleTupleTableSlot(slot);
	table_endscan(scan);
	table_close(relation, AccessShareLock);
	return !isnull;
}

/*
 * Finds a key that belongs in any table's shard, in a co-located row that the role may read.
 * Returns false if there is no such row.
 */
bool
shard_find_key(Oid shard, Oid role, Datum *value)
{
	FormData_pg_attribute key = distribution_column(shard_table(shard));
	ListCell *lc;

	foreach (lc, shard_colocated_tables(shard))
	{
		Oid other = shard_find_beside(shard, lfirst_oid(lc));

		if (get_rel_relkind(other) == RELKIND_RELATION && relation_is_readable_by(other, role) &&
			read_any_key(other, &key, value))
			return true;
	}
	return false;
}

/*
 * Gives the shard its row, unless it has one.  If no key can be invented for it, as for one
 * tenant's shard, the key is taken from a co-located row.  Without any such row there is nothing to
 * drive.
 */
void
driver_seed(Oid shard)
{
	FormData_pg_attribute key;
	Datum value;
	int guc_level;

	if (has_row(shard, "NOT is_note"))
		return;

	/* A prepared transaction may have the row, and with two the shard would do its work twice. */
	LockRelationOid(shard, ShareUpdateExclusiveLock);
	if (has_row(shard, "NOT is_note"))
		return;
	key = distribution_column(shard_table(shard));
	guc_level = NewGUCNestLevel();
	setting_apply("citus.enable_manual_changes_to_shards", "on");
	if (shard_invent_key(shard, &value) || shard_find_key(shard, GetUserId(), &value))
		(void) sql_select(psprintf("INSERT INTO %s VALUES ($1, false)", relation_name(shard)),
						  (SqlArg[]){{key.atttypid, value, false}, {0}});
	AtEOXact_GUC(false, guc_level);
}

/* pipeline_support.seed_driver() is a statement trigger, which fires on an empty shard too. */
PG_FUNCTION_INFO_V1(pipeline_seed_driver);
Datum
pipeline_seed_driver(PG_FUNCTION_ARGS)
{
	Oid shard;

	if (!CALLED_AS_TRIGGER(fcinfo))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("function seed_driver() must be fired as a trigger"));
	shard = RelationGetRelid(((TriggerData *) fcinfo->context)->tg_relation);
	if (!has_row(shard, "NOT is_note") &&
		distribution_of(shard_table(shard)).kind == DISTRIBUTION_HASH)
		driver_seed(shard);
	return PointerGetDatum(NULL);
}

/* Returns the key of the shard's row as a constant in SQL, to be read under portable settings. */
char *
driver_key_sql(Oid shard)
{
	FormData_pg_attribute key = *TupleDescAttr(relation_desc(shard), DRIVER_KEY);
	List *rows = sql_select(psprintf("SELECT key FROM %s WHERE NOT is_note", relation_name(shard)),
							(SqlArg[]){{0}});
	int guc_level = portable_text_begin();
	char *text;

	if (rows == NIL || row_is_null(linitial(rows), 0) || namestrcmp(&key.attname, "key") != 0)
		elog(ERROR, "driver %s has no key", relation_name(shard));
	text = value_to_text(row_datum(linitial(rows), 0), key.atttypid);
	AtEOXact_GUC(false, guc_level);
	return psprintf("%s::%s", quote_literal_cstr(text), column_type_sql(&key));
}

/* Returns whether a driver, or a shard of one, has notes of users' writes. */
bool
driver_has_notes(Oid shard)
{
	return has_row(shard, "is_note");
}

/* Does the same for a shard, and deletes the notes. */
bool
driver_take_notes(Oid shard)
{
	if (!driver_has_notes(shard))
		return false;
	sql_run("DELETE FROM %s WHERE is_note", relation_name(shard));
	return true;
}
