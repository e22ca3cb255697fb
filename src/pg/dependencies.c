/*
 * dependencies.c
 *	  What a stored query uses, and what a drop would take, according to pg_depend.
 *
 * What a query uses is found by scanning the catalogs directly, because in a new session recursive
 * SQL over them takes longer to plan than a small refresh takes to run.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_class.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_rewrite.h"
#include "miscadmin.h"
#include "utils/fmgroids.h"

#include "pg/dependencies.h"
#include "pg/sql.h"

/* Appends the object's address to the list, unless that has it already. */
static List *
add_object(List *objects, Oid catalog, Oid object)
{
	ObjectAddress *address;
	ListCell *lc;

	foreach (lc, objects)
	{
		address = lfirst(lc);
		if (address->classId == catalog && address->objectId == object)
			return objects;
	}
	address = palloc(sizeof(ObjectAddress));
	ObjectAddressSet(*address, catalog, object);
	return lappend(objects, address);
}

/* Adds the objects that this one depends on directly. */
static List *
add_referenced(List *objects, Oid catalog, Oid object)
{
	Relation depend = table_open(DependRelationId, AccessShareLock);
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&keys[0], Anum_pg_depend_classid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(catalog));
	ScanKeyInit(&keys[1], Anum_pg_depend_objid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(object));
	scan = systable_beginscan(depend, DependDependerIndexId, true, NULL, lengthof(keys), keys);
	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Form_pg_depend dependency = (Form_pg_depend) GETSTRUCT(tuple);

		objects = add_object(objects, dependency->refclassid, dependency->refobjid);
	}
	systable_endscan(scan);
	table_close(depend, AccessShareLock);
	return objects;
}

/* Adds the objects that the relation's rules depend on directly.  A view's query is its rule. */
static List *
add_referenced_by_rules(List *objects, Oid relid)
{
	Relation rules = table_open(RewriteRelationId, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, Anum_pg_rewrite_ev_class, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(relid));
	scan = systable_beginscan(rules, RewriteRelRulenameIndexId, true, NULL, 1, &key);
	while ((tuple = systable_getnext(scan)) != NULL)
		objects =
			add_referenced(objects, RewriteRelationId, ((Form_pg_rewrite) GETSTRUCT(tuple))->oid);
	systable_endscan(scan);
	table_close(rules, AccessShareLock);
	return objects;
}

/*
 * Returns an ObjectAddress for the view, and for each object that its query uses, directly or
 * through others.  Built-in objects are left out.  None is locked, so any may be gone.
 */
List *
view_dependencies(Oid view)
{
	List *objects = add_object(NIL, RelationRelationId, view);

	/* The list grows while it is being walked. */
	for (int i = 0; i < list_length(objects); i++)
	{
		const ObjectAddress *next = list_nth(objects, i);

		CHECK_FOR_INTERRUPTS();
		if (next->classId == RelationRelationId)
			objects = add_referenced_by_rules(objects, next->objectId);
		else
			objects = add_referenced(objects, next->classId, next->objectId);
	}
	return objects;
}

/*
 * Finds out, without a lock, what dropping the relations and functions would do.  Returns false if
 * a dependent object forbids it.  Otherwise *dropped is set to the tables and views that would go,
 * and *altered to the tables that would lose a partition or a foreign key's trigger.
 */
bool
foresee_drop(List *relids, List *functions, DropBehavior behavior, List **dropped, List **altered)
{
	SqlRow *row = linitial(sql_query(
		"WITH RECURSIVE dropped (class, object) AS ("
		"  SELECT 'pg_class'::regclass::oid, unnest($1::oid[]) "
		"  UNION SELECT 'pg_proc'::regclass::oid, unnest($3::oid[]) "
		"  UNION SELECT next.* FROM dropped, LATERAL ("
		"    SELECT classid, objid FROM pg_depend WHERE (refclassid, refobjid) = (class, object) "
		"    AND objsubid = 0 AND ($2 OR deptype <> 'n') "
		"    UNION ALL SELECT refclassid, refobjid FROM pg_depend WHERE (classid, objid) = (class, object) "
		"    AND refobjsubid = 0 AND deptype = 'i') next) "
		"SELECT $2 OR NOT EXISTS (SELECT classid, objid FROM dropped "
		"  JOIN pg_depend ON (refclassid, refobjid) = (class, object) AND deptype = 'n' EXCEPT TABLE dropped), "
		"ARRAY(SELECT oid FROM dropped JOIN pg_class ON (class, object) = ('pg_class'::regclass, oid) "
		"  WHERE relkind IN ('r', 'p', 'f', 'v', 'm')), "
		"ARRAY(SELECT tgrelid FROM dropped JOIN pg_trigger ON (class, object) = ('pg_trigger'::regclass, oid) "
		"  UNION SELECT inhparent FROM pg_inherits JOIN pg_class ON oid = inhrelid "
		"  WHERE relispartition AND oid = ANY ($1::oid[]))",
		arg_relations(relids), arg_bool(behavior == DROP_CASCADE), arg_relations(functions)));

	*dropped = row_oids(row, 1);
	*altered = row_oids(row, 2);
	return row_bool(row, 0);
}
