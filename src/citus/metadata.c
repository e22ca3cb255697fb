/*
 * metadata.c
 *	  What Citus' public catalogs tell of tables and their shards.
 *
 * Every node has those catalogs, and an empty copy of each distributed table.  A shard is an
 * ordinary table, named after its distributed table and its id.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"

#include "catalog/auxiliaries.h"
#include "citus/metadata.h"
#include "pg/compat.h"
#include "pg/distributed.h"
#include "pg/identity.h"
#include "pg/names.h"
#include "pg/relation.h"
#include "pg/sql.h"
#include "rows/rows.h"

#define CONNECTION_SETTING "citus.multi_shard_modify_mode"

/*
 * Returns how the table is distributed.  One shard does not count as hashed, because Citus commits
 * a write to it without two-phase commit.
 */
Distribution
distribution_of(Oid relid)
{
	Distribution distribution = {DISTRIBUTION_NONE};
	List *rows;
	SqlRow *row;

	if (!storage_is_distributed(relid))
		return distribution;
	rows = sql_query(
		"SELECT partmethod = 'h' AND repmodel = 's', partmethod = 'n' AND repmodel = 't', colocationid, "
		"column_to_column_name(logicalrelid, partkey), "
		"(SELECT count(*) FROM pg_dist_shard WHERE logicalrelid = $1) "
		"FROM pg_dist_partition WHERE logicalrelid = $1",
		arg_relation(relid));
	if (rows == NIL)
		return distribution;
	row = linitial(rows);
	distribution =
		(Distribution){DISTRIBUTION_OTHER, row_int(row, 2), row_text(row, 3), row_bigint(row, 4)};
	if (row_bool(row, 0) && distribution.shards > 1)
		distribution.kind = DISTRIBUTION_HASH;
	else if (row_bool(row, 1))
		distribution.kind = DISTRIBUTION_REFERENCE;
	return distribution;
}

/* Returns the column by which a table is distributed. */
FormData_pg_attribute
distribution_column(Oid relid)
{
	TupleDesc desc = relation_desc(relid);
	const char *name = distribution_of(relid).column;

	if (name == NULL)
		elog(ERROR, "%s has no distribution column", relation_name(relid));
	return *TupleDescAttr(desc, desc_find(desc, name));
}

/* Returns whether both tables are hashed, and keep the rows of one key on one node. */
bool
tables_are_colocated(Oid a, Oid b)
{
	Distribution first = distribution_of(a);
	Distribution second = distribution_of(b);

	return first.kind == DISTRIBUTION_HASH && second.kind == DISTRIBUTION_HASH &&
		   first.colocation == second.colocation;
}

/* Returns whether the table is a dataset that its definition has distributed. */
bool
dataset_runs_by_shard(Oid relid)
{
	return storage_is_distributed(relid) && OidIsValid(auxiliary_find(relid, AUXILIARY_SHARDS));
}

/*
 * Has Citus use one connection to each node, until the enclosing GUC nest level ends.  The shards
 * on a node share the change logs of reference tables, and two connections would wait for each
 * other's locks on them.  The nodes still work side by side.
 */
void
citus_use_one_connection(void)
{
	if (GetConfigOption(CONNECTION_SETTING, true, false) != NULL)
		setting_apply(CONNECTION_SETTING, "sequential");
}

/* Does the same until the transaction ends, for a user's command that Citus has yet to pass on. */
void
citus_keep_one_connection(void)
{
	if (citus_is_installed())
		(void) set_config_option(CONNECTION_SETTING, "sequential", PGC_USERSET, PGC_S_SESSION,
								 GUC_ACTION_LOCAL, true, ERROR, false);
}

/* Returns the number that the relation's name ends with, or zero. */
int64
shard_id(Oid shard)
{
	const char *digits = name_trailing_digits(get_rel_name(shard));

	return strlen(digits) < 19 ? strtoi64(digits, NULL, 10) : 0;
}

/* Takes what shard_name() gives, which leaves out the schema "public". */
static Oid
shard_named(Oid table, const char *name)
{
	return get_relname_relid(strVal(llast(compat_parse_name(name))), get_rel_namespace(table));
}

/* Returns the distributed table of which the relation is a shard, or InvalidOid if it is none. */
Oid
shard_table(Oid shard)
{
	List *rows;

	if (!citus_is_installed())
		return InvalidOid;
	rows = sql_query(
		"SELECT logicalrelid, shard_name(logicalrelid, shardid) FROM pg_dist_shard WHERE shardid = $1",
		arg_bigint(shard_id(shard)));
	if (rows == NIL ||
		shard_named(row_oid(linitial(rows), 0), row_text(linitial(rows), 1)) != shard)
		return InvalidOid;
	return row_oid(linitial(rows), 0);
}

/* Returns whether the shard has more than one hash value, as all but one tenant's shard do. */
bool
shard_can_be_split(Oid shard)
{
	return sql_query(
			   "SELECT FROM pg_dist_shard WHERE shardid = $1 AND shardminvalue = shardmaxvalue",
			   arg_bigint(shard_id(shard))) == NIL;
}

/* Waits for the transactions that are changing this node's list of shards, prepared ones too. */
void
shards_await_metadata(void)
{
	LOCKTAG tag;

	SET_LOCKTAG_RELATION(tag, MyDatabaseId, relation_in("pg_catalog", "pg_dist_shard"));
	WaitForLockers(tag, ShareLock, false);
	AcceptInvalidationMessages();
}

/*
 * Returns this node's shard of the table that has the same keys as the given shard, or its copy of
 * a reference table.  Returns InvalidOid if it has none.
 */
Oid
shard_find_beside(Oid shard, Oid table)
{
	List *rows = sql_query(
		"SELECT shard_name(s.logicalrelid, s.shardid) FROM pg_dist_shard s, pg_dist_shard own "
		"WHERE own.shardid = $1 AND s.logicalrelid = $2 AND (s.shardminvalue IS NULL OR "
		"(s.shardminvalue, s.shardmaxvalue) = (own.shardminvalue, own.shardmaxvalue))",
		arg_bigint(shard_id(shard)), arg_relation(table));

	return rows != NIL ? shard_named(table, row_text(linitial(rows), 0)) : InvalidOid;
}

/* Does the same, but raises an error if there is none. */
Oid
shard_beside(Oid shard, Oid table)
{
	Oid found = shard_find_beside(shard, table);

	if (!OidIsValid(found))
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("%s has no shard beside %s", relation_name(table), relation_name(shard)),
			errhint(
				"Co-locate the tables again, or copy a reference table to each node with replicate_reference_tables()."));
	return found;
}

/* Returns the OIDs of the distributed tables that are co-located with the shard's. */
List *
shard_colocated_tables(Oid shard)
{
	return row_oids(
		linitial(sql_query(
			"SELECT ARRAY(SELECT logicalrelid FROM pg_dist_partition WHERE colocationid = $1)",
			arg_int(distribution_of(shard_table(shard)).colocation))),
		0);
}
