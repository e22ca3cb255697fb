/*
 * access.c
 *	  Who can read the copies of rows that the extension keeps.
 *
 * A log or a state table has rows of other tables, its origins, and must show them to no one whom
 * an origin would not.  The closed schema is not enough for that.  pg_stats ignores schemas, and
 * members of pg_read_all_data can read any table.  The database's owner has to be let in, because
 * even pg_dump --schema-only needs SELECT on every table.  So there are two rules:
 *
 * - A role has SELECT on a copy only if it can read all the origins.
 * - A copy has row security, without a policy, exactly if one of its origins has row security.
 *
 * The database's owner is granted SELECT wherever the first rule allows.  The extension itself
 * reads and writes the copies without regard to either rule.
 *
 * No event trigger fires for REASSIGN OWNED or for a change of membership.  So unless the library
 * is preloaded, the first rule counts only the rights that outlast those commands.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_class.h"
#include "catalog/pg_database.h"
#include "catalog/pg_namespace.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog/access.h"
#include "catalog/datasets.h"
#include "catalog/flows.h"
#include "catalog/grants.h"
#include "catalog/internal.h"
#include "catalog/logs.h"
#include "catalog/shared.h"
#include "catalog/states.h"
#include "pg/attempt.h"
#include "pg/compat.h"
#include "pg/identity.h"
#include "pg/relation.h"
#include "pg/wakeup.h"

/* This grows whenever a rule is found not to hold in this session. */
static uint64 breaches;

static bool
may_read_all(Oid role, List *origins)
{
	ListCell *lc;

	foreach (lc, origins)
	{
		Oid origin = lfirst_oid(lc);

		if (pg_class_aclcheck(origin, role, ACL_SELECT) != ACLCHECK_OK ||
			compat_schema_aclcheck(get_rel_namespace(origin), role, ACL_USAGE) != ACLCHECK_OK)
			return false;
	}
	return true;
}

static Oid
database_owner(void)
{
	return GetSysCacheOid1(DATABASEOID, Anum_pg_database_datdba, ObjectIdGetDatum(MyDatabaseId));
}

/*
 * Returns whether the role has a right, given who is granted it, other than by a membership or as
 * the object's owner.  The database's owner is an exception, because REASSIGN OWNED takes the
 * database from it too, and with that the use of the internal schema.
 */
static bool
right_is_lasting(Oid role, List *grantees, Oid object_owner)
{
	if (list_member_oid(grantees, ACL_ID_PUBLIC) ||
		list_member_oid(grantees, ROLE_PG_DATABASE_OWNER))
		return true;
	return list_member_oid(grantees, role) && (role != object_owner || role == database_owner());
}

static bool
reading_is_lasting(Oid role, Oid origin)
{
	Oid schema = get_rel_namespace(origin);
	Oid schema_owner =
		GetSysCacheOid1(NAMESPACEOID, Anum_pg_namespace_nspowner, ObjectIdGetDatum(schema));

	return right_is_lasting(role, grantees_of(origin, ACL_SELECT), relation_owner(origin)) &&
		   right_is_lasting(role, grantees_of_schema(schema, schema_owner, ACL_USAGE),
							schema_owner);
}

/* Returns whether the first rule lets a copy of these origins be granted to the role. */
static bool
may_be_granted(Oid role, List *origins)
{
	ListCell *lc;

	if (!may_read_all(role, origins))
		return false;
	if (wakeup_is_available() || superuser_arg(role))
		return true;
	foreach (lc, origins)
	{
		if (!reading_is_lasting(role, lfirst_oid(lc)))
			return false;
	}
	return true;
}

/*
 * Returns a role through which the database's owner can read the origins, or InvalidOid.  It is
 * one that the first origin names, so that losing a membership takes the copy away as well.
 */
static Oid
database_owners_role(List *origins)
{
	Oid owner = database_owner();
	ListCell *lc;

	if (superuser_arg(owner) || has_privs_of_role(owner, ROLE_PG_READ_ALL_DATA) ||
		!may_read_all(owner, origins))
		return InvalidOid;
	foreach (lc, grantees_of(linitial_oid(origins), ACL_SELECT))
	{
		Oid role = lfirst_oid(lc);

		if (role != ACL_ID_PUBLIC && has_privs_of_role(owner, role) &&
			may_be_granted(role, origins))
			return role;
	}
	if (!may_be_granted(owner, origins))
		return InvalidOid;
	return owner;
}

/* Two transactions cannot change one relation's privileges at once, so they take turns. */
static void
sync_privileges(Oid copy, List *origins, Oid wanted)
{
	List *granted = grantees_of(copy, ACL_SELECT);
	ListCell *lc;

	foreach (lc, granted)
	{
		Oid role = lfirst_oid(lc);

		if (may_be_granted(role, origins) ||
			(role == relation_owner(copy) && may_read_all(role, origins)))
			continue;
		breaches++;
		lock_for(LOCK_READERS, copy, ExclusiveLock);
		sql_run_as_extension("REVOKE SELECT ON %s FROM %s CASCADE", relation_name(copy),
							 grantee_sql(role));
	}
	if (!OidIsValid(wanted) || list_member_oid(granted, wanted))
		return;
	breaches++;
	if (lock_for_nowait(LOCK_READERS, copy, ExclusiveLock))
		sql_run_as_extension("GRANT SELECT ON %s TO %s", relation_name(copy), grantee_sql(wanted));
}

static bool
any_has_row_security(List *relids)
{
	ListCell *lc;

	foreach (lc, relids)
	{
		if (relation_has_row_security(lfirst_oid(lc)))
			return true;
	}
	return false;
}

/* Row security is forced, because a state table belongs to the dataset's owner. */
static void
set_row_security(Oid copy, bool wanted)
{
	if (wanted == relation_has_row_security(copy))
		return;
	breaches++;
	if (wanted)
		sql_run_as_extension("ALTER TABLE %s ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY",
							 relation_name(copy));
	else
		sql_run_as_extension("ALTER TABLE %s DISABLE ROW LEVEL SECURITY", relation_name(copy));
}

/* Applies the rules to the source's log, if it has one. */
void
access_sync_log(Oid source)
{
	Oid log = change_log_find(source);
	List *origins = list_make1_oid(source);

	if (!relation_exists(log) || !relation_exists(source))
		return;
	sync_privileges(log, origins, database_owners_role(origins));
	set_row_security(log, any_has_row_security(origins));
}

static bool
has_secured_batches(void)
{
	return sql_query_all("SELECT FROM pipeline_internal.input JOIN pg_class c ON c.oid = source "
						 "WHERE max_rows > 0 AND relrowsecurity LIMIT 1") != NIL;
}

/*
 * Applies the second rule to the two tables that have the keys of loads in batches.  All flows
 * share them, so their origins are all the sources with a limit, and a load does not switch it each
 * time. Row security is left on if another transaction is using them, and may be about to rely on
 * it.
 */
void
access_sync_loads(void)
{
	Oid loads = catalog_table("load");
	Oid keys = catalog_table("load_key");

	if (!catalog_is_current())
		return;
	if (has_secured_batches())
	{
		if (relation_has_row_security(loads))
			LockRelationOid(loads, AccessShareLock);
		set_row_security(loads, true);
		set_row_security(keys, true);
	}
	else if (relation_has_row_security(loads) &&
			 ConditionalLockRelationOid(loads, AccessExclusiveLock) &&
			 ConditionalLockRelationOid(keys, AccessExclusiveLock) && !has_secured_batches())
	{
		set_row_security(loads, false);
		set_row_security(keys, false);
	}
}

/* Returns whether the rules would hold for the source's log if it had rows of another table. */
bool
access_log_may_hold(Oid source, Oid origin)
{
	Oid log = change_log_find(source);
	ListCell *lc;

	foreach (lc, grantees_of(log, ACL_SELECT))
	{
		if (!may_read_all(lfirst_oid(lc), list_make1_oid(origin)))
			return false;
	}
	return relation_has_row_security(log) || !relation_has_row_security(origin);
}

/* Returns the dataset, and then the tables that its flows read. */
static List *
origins_of_state(Oid dataset)
{
	List *origins = list_make1_oid(dataset);
	ListCell *flow;
	ListCell *lc;

	foreach (flow, flow_list(dataset))
	{
		foreach (lc, input_list(lfirst(flow)))
		{
			Oid source = ((Input *) lfirst(lc))->source;

			if (relation_exists(source))
				origins = list_append_unique_oid(origins, source);
		}
	}
	return origins;
}

/*
 * Returns whether the dataset may read files, topics or tables behind a function.  Those origins
 * have no privileges to ask.
 */
static bool
has_unseen_origins(Oid dataset)
{
	return sql_query(
			   "SELECT FROM pipeline_internal.flow f JOIN pg_rewrite r ON r.ev_class = f.query "
			   "JOIN pg_depend d ON (d.classid, d.objid) = ('pg_rewrite'::regclass, r.oid) "
			   "JOIN pg_proc p ON (d.refclassid, d.refobjid) = ('pg_proc'::regclass, p.oid) "
			   "WHERE f.dataset = $1 AND p.provolatile <> 'i' AND p.prorettype <> 'tsm_handler'::regtype "
			   "AND p.pronamespace <> '" SPARK_SCHEMA "'::regnamespace",
			   arg_relation(dataset)) != NIL;
}

static void
sync_state_tables(Oid dataset, List *tables)
{
	List *origins = origins_of_state(dataset);
	Oid wanted = database_owners_role(origins);
	ListCell *lc;

	if (OidIsValid(wanted) && wanted != relation_owner(dataset) && has_unseen_origins(dataset))
		wanted = InvalidOid;
	foreach (lc, tables)
	{
		if (!relation_exists(lfirst_oid(lc)))
			continue;
		sync_privileges(lfirst_oid(lc), origins, wanted);
		set_row_security(lfirst_oid(lc), any_has_row_security(origins));
	}
}

/* Applies the rules to a new state table of the dataset. */
void
access_sync_state_table(Oid dataset, Oid table)
{
	sync_state_tables(dataset, list_make1_oid(table));
}

/*
 * Enables row security on the quarantine of a dataset that has it, since its rows were meant for
 * the dataset.  Its owner can add policies to it.
 */
static void
sync_quarantine(Oid relid)
{
	Dataset *dataset;

	if (!relation_has_row_security(relid))
		return;
	dataset = dataset_find(relid);
	if (dataset == NULL || !relation_exists(dataset->quarantine) ||
		relation_has_row_security(dataset->quarantine))
		return;
	breaches++;
	sql_run_as_extension("ALTER TABLE %s ENABLE ROW LEVEL SECURITY",
						 relation_name(dataset->quarantine));
}

/* Applies the rules to all the dataset's state tables, and protects its quarantine. */
void
access_sync_state(Oid dataset)
{
	List *tables = state_list(dataset);

	if (!relation_exists(dataset))
		return;
	if (tables != NIL)
		sync_state_tables(dataset, tables);
	sync_quarantine(dataset);
}

/*
 * Applies the rules to the dataset's state and to the logs of these inputs.  Returns whether they
 * held already, and so still do if the transaction is rolled back.
 */
bool
access_sync_reader(Oid dataset, List *inputs)
{
	uint64 before = breaches;
	ListCell *lc;

	foreach (lc, inputs)
		access_sync_log(((Input *) lfirst(lc))->source);
	access_sync_state(dataset);
	return breaches == before;
}

/* Applies the rules to every copy of a relation whose owner or privileges have changed. */
void
access_follow(Oid relid)
{
	ListCell *lc;

	access_sync_log(relid);
	access_sync_loads();
	access_sync_state(relid);
	foreach (lc, flow_list_readers(relid))
		access_sync_state(((Flow *) lfirst(lc))->dataset);
}

/*
 * Drops the dataset's stages unless its owner may read every column of every table that its flows
 * read.  They may hold rows that are closed to it, and a recompute does without them.
 */
void
access_drop_closed_stages(Oid dataset)
{
	ListCell *flow;
	ListCell *lc;

	if (may_read_all(relation_owner(dataset), origins_of_state(dataset)))
		return;
	foreach (flow, flow_list(dataset))
	{
		Flow *staged = lfirst(flow);

		if ((staged->type != FLOW_VIEW && staged->type != FLOW_REPLACE_WHERE) ||
			staged->states == NIL)
			continue;
		foreach (lc, staged->states)
			internal_drop(lfirst_oid(lc));
		staged->states = NIL;
		flow_save(staged);
	}
}

/*
 * Returns whether the role may use the internal schema, as the database's owner may.  It can then
 * name the state tables, and open those that it owns.
 */
bool
access_reaches_state(Oid role)
{
	return compat_schema_aclcheck(get_namespace_oid(INTERNAL_SCHEMA, false), role, ACL_USAGE) ==
		   ACLCHECK_OK;
}

/* Applies the rules to a dataset whose owner may have come to own the database. */
void
access_follow_dataset(Oid dataset)
{
	if (relation_exists(dataset) && access_reaches_state(relation_owner(dataset)))
		access_drop_closed_stages(dataset);
	access_sync_state(dataset);
}

/*
 * Applies the rules to every copy, after a command that may have changed anyone's rights.  Stages
 * are dropped only if it may have let an owner reach them, which no command of a restore does.
 */
void
access_follow_all(bool may_reach_state)
{
	ListCell *lc;

	foreach (lc, change_log_list_sources())
		access_sync_log(lfirst_oid(lc));
	foreach (lc, dataset_list())
	{
		if (may_reach_state)
			access_follow_dataset(((Dataset *) lfirst(lc))->relid);
		else
			access_sync_state(((Dataset *) lfirst(lc))->relid);
	}
}

static bool
may_quote_values(const ErrorData *error)
{
	return error_is_about_values(error) || error_is_invalid_value(error) ||
		   ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_PROGRAM_LIMIT_EXCEEDED;
}

/*
 * Returns an error of the dataset or pipeline as it may be stored in the catalog, which has no row
 * security.  One that might quote a row that row security protects loses its text.
 */
ErrorData *
access_censor_error(Oid subject, const ErrorData *error)
{
	ErrorData *censored = palloc(sizeof(ErrorData));

	*censored = *error;
	if (!may_quote_values(error) ||
		sql_query("SELECT FROM pg_class WHERE relrowsecurity AND oid = ANY (ARRAY("
				  "SELECT unnest(ARRAY[relation, source])::oid FROM pipeline_internal.dataset d "
				  "JOIN pipeline_internal.flow f ON f.dataset = d.relation "
				  "LEFT JOIN pipeline_internal.input i ON i.flow = f.id "
				  "WHERE $1 IN (d.relation, d.pipeline)))",
				  arg_relation(subject)) == NIL)
		return censored;
	censored->message =
		psprintf("a row caused error %s, whose text is not kept because a table has row security",
				 unpack_sql_state(error->sqlerrcode));
	censored->detail = censored->context = NULL;
	censored->hint = "Call pipeline.refresh() to see it.";
	return censored;
}
