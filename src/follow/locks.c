/*
 * locks.c
 *	  Taking a command's own locks together with those that following it will need.
 *
 * These functions run under give_way() before the command starts, so a deadlock releases all the
 * locks.  They take none unless the current user may run the command and it concerns a dataset.
 *
 * Waiting for a dataset's turn can take as long as a refresh, so that comes before any lock that
 * an application needs.  A source comes after the datasets that read it, so that its writers go on
 * while we wait for their readers.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_namespace.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteHandler.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "capture/install.h"
#include "capture/record.h"
#include "catalog/internal.h"
#include "define/define.h"
#include "define/table.h"
#include "follow/follow.h"
#include "pg/compat.h"
#include "pg/dependencies.h"
#include "pg/give_way.h"
#include "pg/relation.h"
#include "pg/sql.h"
#include "refresh/cancel.h"

/* The OIDs of the relations that an ALTER TABLE and its following will lock. */
typedef struct Needs
{
	List *exclusive;
	List *shared;
	List *columns_seen; /* a column's relation and number, as a list of two OIDs */
} Needs;

/* A column that is about to be widened, as one query sees it. */
typedef struct ColumnSearch
{
	const Query *query;
	List *relids; /* its table, and those that inherit it */
	const char *name;
} ColumnSearch;

static void
queue_for_dataset(Oid relid)
{
	if (relation_exists(relid))
		dataset_queue(relid, relation_name(relid), NoLock);
}

static void
lock_exclusively(List *relids)
{
	ListCell *lc;

	foreach (lc, relids)
	{
		if (relation_exists(lfirst_oid(lc)))
			give_way_lock_relation(lfirst_oid(lc), AccessExclusiveLock);
	}
}

/* Returns InvalidOid unless the relation exists and the current user owns it. */
Oid
follow_find_own_relation(const RangeVar *name)
{
	Oid relid = RangeVarGetRelid(name, NoLock, true);

	if (!relation_exists(relid) || !compat_owns_relation(relid, GetUserId()))
		return InvalidOid;
	return relid;
}

/* Returns a list of the dataset's quarantine, which follows its name, columns and row security. */
static List *
quarantine_of(Oid relid)
{
	Dataset *dataset = dataset_find(relid);

	if (dataset == NULL || !relation_exists(dataset->quarantine))
		return NIL;
	return list_make1_oid(dataset->quarantine);
}

/* Returns whether the expression may use the column.  It does not look into subqueries or views. */
static bool
may_use_column(Node *node, void *argument)
{
	ColumnSearch *search = argument;

	if (node == NULL)
		return false;
	if (IsA(node, SubLink))
		return true;
	if (IsA(node, Var))
	{
		Var *var = (Var *) node;
		RangeTblEntry *entry = rt_fetch(var->varno, search->query->rtable);

		if (entry->rtekind != RTE_RELATION || entry->relkind == RELKIND_VIEW)
			return true;
		return list_member_oid(search->relids, entry->relid) &&
			   var->varattno == get_attnum(entry->relid, search->name);
	}
	return expression_tree_walker(node, may_use_column, argument);
}

/* Returns the names of the view's columns that may change their types along with that column. */
static List *
derived_columns(Oid view, Oid relid, const char *column)
{
	Relation relation = relation_open(view, AccessShareLock);
	ColumnSearch search = {get_view_query(relation), find_all_inheritors(relid, NoLock, NULL),
						   column};
	List *names = NIL;
	ListCell *lc;

	foreach (lc, search.query->targetList)
	{
		TargetEntry *entry = lfirst(lc);

		if (!entry->resjunk && may_use_column((Node *) entry->expr, &search))
			names = lappend(names, get_attname(view, entry->resno, false));
	}
	relation_close(relation, AccessShareLock);
	return names;
}

/* Returns the tables at both ends of the column's foreign keys, which PostgreSQL makes again. */
static List *
tables_keyed_by(Oid relid, AttrNumber column)
{
	return row_oids(
		linitial(sql_query(
			"SELECT ARRAY(SELECT unnest(ARRAY[conrelid, confrelid]) FROM pg_constraint WHERE contype = 'f' "
			"AND (conrelid = $1 AND $2 = ANY (conkey) OR confrelid = $1 AND $2 = ANY (confkey)))",
			arg_relation(relid), arg_int(column))),
		0);
}

/* Adds what widening the column needs, here and downstream, and waits for those datasets' turns. */
static void
need_for_widening(Needs *needs, Oid relid, const char *column)
{
	AttrNumber number = get_attnum(relid, column);
	List *key = list_make2_oid(relid, (Oid) number);
	ListCell *lc;

	check_stack_depth();
	if (number <= 0 || list_member(needs->columns_seen, key))
		return;
	needs->columns_seen = lappend(needs->columns_seen, key);

	foreach (lc, internal_views_reading(relid, column))
	{
		Oid reader = row_oid(lfirst(lc), 0);
		Oid view = row_oid(lfirst(lc), 1);
		Dataset *dataset;
		ListCell *derived;

		queue_for_dataset(reader);
		dataset = dataset_find(reader);
		if (dataset == NULL || !relation_exists(view))
			continue;
		needs->exclusive = lappend_oid(needs->exclusive, view);
		needs->shared = list_concat(needs->shared, input_list_sources(reader));
		if (elements_recall(dataset->elements)->columns != NIL)
			continue;
		foreach (derived, derived_columns(view, relid, column))
			need_for_widening(needs, reader, lfirst(derived));
	}
	foreach (lc, quarantine_of(relid))
		need_for_widening(needs, lfirst_oid(lc), column);

	needs->exclusive = list_concat(needs->exclusive, find_all_inheritors(relid, NoLock, NULL));
	needs->exclusive = list_concat(needs->exclusive, tables_keyed_by(relid, number));
}

/* A new access method may end capture, which changes what each of the table's readers reads. */
static void
need_for_new_storage(Needs *needs, Oid relid)
{
	ListCell *source;
	ListCell *lc;

	foreach (source, record_captured_sources(relid))
	{
		foreach (lc, flow_list_readers(lfirst_oid(source)))
			queue_for_dataset(((Flow *) lfirst(lc))->dataset);
		needs->exclusive = lappend_oid(needs->exclusive, relid);
	}
}

/* Takes the locks for an ALTER TABLE that has consequences for other tables. */
void
follow_lock_for_alter(const AlterTableStmt *statement)
{
	Needs needs = {0};
	Oid relid;
	ListCell *lc;

	if (statement->objtype != OBJECT_TABLE && statement->objtype != OBJECT_FOREIGN_TABLE)
		return;
	relid = follow_find_own_relation(statement->relation);
	if (!OidIsValid(relid) || table_alter_is_planned(relid))
		return;
	foreach (lc, statement->cmds)
	{
		AlterTableCmd *command = lfirst(lc);
		ColumnFate fate = subcommand_fate(relid, command);

		if (fate == COLUMN_RELABELLED || fate == COLUMN_CONVERTED)
		{
			if (internal_views_reading(relid, command->name) != NIL || quarantine_of(relid) != NIL)
				need_for_widening(&needs, relid, command->name);
		}
		else if (command->subtype == AT_SetAccessMethod)
			need_for_new_storage(&needs, relid);
		else if (command->subtype == AT_ChangeOwner || command->subtype == AT_EnableRowSecurity ||
				 command->subtype == AT_AddColumn || command->subtype == AT_AlterColumnType)
			needs.exclusive = list_concat(needs.exclusive, quarantine_of(relid));
	}
	if (needs.exclusive == NIL)
		return;
	lock_exclusively(lappend_oid(needs.exclusive, relid));
	foreach (lc, needs.shared)
		LockRelationOid(lfirst_oid(lc), AccessShareLock);
}

/* Takes the locks for renaming a dataset or one of its columns. */
void
follow_lock_for_rename(const RenameStmt *statement)
{
	List *quarantine;
	Oid relid;

	if (statement->renameType != OBJECT_TABLE && statement->renameType != OBJECT_COLUMN)
		return;
	relid = follow_find_own_relation(statement->relation);
	if (!OidIsValid(relid))
		return;
	quarantine = quarantine_of(relid);
	if (quarantine != NIL)
		lock_exclusively(lappend_oid(quarantine, relid));
}

/* As in PostgreSQL, a table can be dropped by its own owner and by its schema's. */
static bool
may_drop_table(Oid relid)
{
	char relkind = get_rel_relkind(relid);

	if (relkind != RELKIND_RELATION && relkind != RELKIND_PARTITIONED_TABLE)
		return false;
	return compat_owns_relation(relid, GetUserId()) ||
		   has_privs_of_role(GetUserId(),
							 GetSysCacheOid1(NAMESPACEOID, Anum_pg_namespace_nspowner,
											 ObjectIdGetDatum(get_rel_namespace(relid))));
}

/* Returns the OIDs of the tables that DROP TABLE names, or NIL if it will refuse one of them. */
List *
follow_tables_to_drop(const DropStmt *statement)
{
	List *relids = NIL;
	ListCell *lc;

	foreach (lc, statement->objects)
	{
		Oid relid = RangeVarGetRelid(makeRangeVarFromNameList(lfirst(lc)), NoLock, true);

		if (!OidIsValid(relid) && statement->missing_ok)
			continue;
		if (!may_drop_table(relid))
			return NIL;
		relids = lappend_oid(relids, relid);
	}
	return relids;
}

/* Returns the OIDs of the sources whose changes the flows read, in the order for locking them. */
static List *
captured_sources(List *flows)
{
	List *sources = NIL;
	ListCell *flow;
	ListCell *lc;

	foreach (flow, flows)
	{
		foreach (lc, input_list(lfirst(flow)))
		{
			if (((Input *) lfirst(lc))->captured)
				sources = list_append_unique_oid(sources, ((Input *) lfirst(lc))->source);
		}
	}
	list_sort(sources, list_oid_cmp);
	return sources;
}

/* Returns the inputs by which other flows than these read the source's changes. */
static List *
remaining_readers(Oid source, List *leaving)
{
	List *ids = NIL;
	List *readers = NIL;
	ListCell *lc;

	foreach (lc, leaving)
		ids = lappend_int(ids, ((Flow *) lfirst(lc))->id);
	foreach (lc, flow_list_readers(source))
	{
		Flow *flow = lfirst(lc);
		Input *input = input_find(input_list(flow), source);

		if (input != NULL && input->captured && !list_member_int(ids, flow->id))
			readers = lappend(readers, input);
	}
	return readers;
}

/* Takes the locks for a drop, and for the capture that ends or shrinks with the flows it breaks. */
static void
lock_for_drop(List *dropped, List *altered)
{
	List *flows = flow_list_using_views(dropped);
	List *sources;
	ListCell *lc;

	foreach (lc, dataset_list_among(dropped))
		flows = list_concat(flows, flow_list(((Dataset *) lfirst(lc))->relid));
	if (flows == NIL)
		return;
	foreach (lc, flows)
		queue_for_dataset(((Flow *) lfirst(lc))->dataset);
	sources = captured_sources(flows);
	foreach (lc, sources)
		lock_for(LOCK_READERS, lfirst_oid(lc), ExclusiveLock);

	lock_exclusively(list_difference_oid(list_concat_copy(altered, dropped), sources));
	foreach (lc, sources)
	{
		Oid source = lfirst_oid(lc);

		if (list_member_oid(dropped, source) || list_member_oid(altered, source))
			give_way_lock_relation(source, AccessExclusiveLock);
		capture_lock_for_readers(source, remaining_readers(source, flows));
	}
}

/*
 * Prepares for DROP TABLE: cancels the updates of the datasets that it names, and takes its locks.
 * A cancel cannot be undone, so neither happens if PostgreSQL is going to refuse the command.
 */
void
follow_prepare_drop(const DropStmt *statement)
{
	List *roots = NIL;
	List *datasets = NIL;
	List *dropped;
	List *altered;
	ListCell *lc;

	foreach (lc, follow_tables_to_drop(statement))
	{
		Dataset *dataset = dataset_find(lfirst_oid(lc));

		roots = lappend_oid(roots, lfirst_oid(lc));
		if (dataset == NULL)
		{
			drop_prepare(lfirst_oid(lc));
			continue;
		}
		datasets = lappend_oid(datasets, dataset->relid);

		/* After a restore, pg_depend does not say that these go with their dataset. */
		roots = list_concat(roots, drop_list_belongings(dataset));
	}
	if (roots == NIL || (datasets == NIL && statement->behavior == DROP_RESTRICT))
		return;
	roots = list_difference_oid(roots, list_make1_oid(InvalidOid));
	if (!foresee_drop(roots, NIL, statement->behavior, &dropped, &altered))
		return;

	foreach (lc, datasets)
	{
		if (relation_exists(lfirst_oid(lc)) && compat_owns_relation(lfirst_oid(lc), GetUserId()))
			cancel_updates(lfirst_oid(lc));
	}
	lock_for_drop(dropped, altered);
	foreach (lc, datasets)
		drop_prepare(lfirst_oid(lc));
}
