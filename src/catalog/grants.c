/*
 * grants.c
 *	  Listing and revoking the privileges that have been granted on a relation.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_namespace.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/syscache.h"

#include "catalog/access.h"
#include "catalog/grants.h"
#include "pg/relation.h"
#include "pg/sql.h"

static List *
grantees_in(Acl *acl, AclMode rights)
{
	List *roles = NIL;

	for (int i = 0; i < ACL_NUM(acl); i++)
	{
		if (ACLITEM_GET_PRIVS(ACL_DAT(acl)[i]) & rights)
			roles = list_append_unique_oid(roles, ACL_DAT(acl)[i].ai_grantee);
	}
	return roles;
}

/* Returns the privileges in that column of the object's row, or the defaults if it is null. */
static Acl *
stored_acl(enum SysCacheIdentifier cache, Oid object, AttrNumber column, Acl *defaults)
{
	HeapTuple tuple = SearchSysCache1(cache, ObjectIdGetDatum(object));
	Acl *acl = defaults;
	Datum stored;
	bool isnull;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for object %u", object);
	stored = SysCacheGetAttr(cache, tuple, column, &isnull);
	if (!isnull)
		acl = DatumGetAclPCopy(stored);
	ReleaseSysCache(tuple);
	return acl;
}

/* Returns the roles that the relation's own privileges give any of those rights to. */
List *
grantees_of(Oid relid, AclMode rights)
{
	Acl *defaults = acldefault(OBJECT_TABLE, relation_owner(relid));

	return grantees_in(stored_acl(RELOID, relid, Anum_pg_class_relacl, defaults), rights);
}

/* Does the same for a schema, which has that owner. */
List *
grantees_of_schema(Oid schema, Oid owner, AclMode rights)
{
	Acl *defaults = acldefault(OBJECT_SCHEMA, owner);

	return grantees_in(stored_acl(NAMESPACEOID, schema, Anum_pg_namespace_nspacl, defaults),
					   rights);
}

/* Returns the role as GRANT and REVOKE name it. */
const char *
grantee_sql(Oid role)
{
	if (role == ACL_ID_PUBLIC)
		return "PUBLIC";
	return quote_identifier(GetUserNameFromId(role, false));
}

/* Takes back whatever ALTER DEFAULT PRIVILEGES has granted on a new internal relation. */
void
access_close(Oid table)
{
	ListCell *lc;

	foreach (lc,
			 list_delete_oid(grantees_of(table, ACL_ALL_RIGHTS_RELATION), relation_owner(table)))
		sql_run_as_extension("REVOKE ALL ON %s FROM %s", relation_name(table),
							 grantee_sql(lfirst_oid(lc)));
}
