/*
 * follow_alter.c
 *	  Following ALTER TABLE on a source or dataset.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "parser/parse_type.h"

#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "capture/install.h"
#include "capture/record.h"
#include "catalog/internal.h"
#include "ddl/elements.h"
#include "ddl/follow.h"
#include "ddl/rebind.h"
#include "flow/flow.h"
#include "util/compat.h"
#include "util/identity.h"
#include "util/relation.h"
#include "util/sql.h"
#include "util/types.h"

/* What the start of a command leaves for its end. */
typedef struct Widening
{
	const AlterTableStmt *statement;
	List *detached;
} Widening;

static List *widenings; /* in TopTransactionContext */

static void
forget_widenings(void *arg)
{
	widenings = NIL;
}

/* An entry may also be left from a command that failed and had the same address. */
static List *
take_detached(const AlterTableStmt *statement)
{
	ListCell *lc;

	foreach (lc, widenings)
	{
		Widening *widening = lfirst(lc);

		if (widening->statement == statement)
		{
			widenings = foreach_delete_current(widenings, lc);
			return widening->detached;
		}
	}
	return NIL;
}

/* Migration tools write "USING column::type" where no USING is needed. */
static bool
only_casts(const ColumnDef *column, const char *name)
{
	Node *using = column->raw_default;

	if (using && IsA(using, TypeCast) && equal(((TypeCast *) using)->typeName, column->typeName))
		using = ((TypeCast *) using)->arg;
	return using == NULL || (IsA(using, ColumnRef) && equal(((ColumnRef *) using)->fields,
															list_make1(makeString(pstrdup(name)))));
}

static bool
is_widening(Oid relid, const AlterTableCmd *command)
{
	ColumnDef *column = (ColumnDef *) command->def;
	AttrNumber number = get_attnum(relid, command->name);
	FormData_pg_attribute from;
	FormData_pg_attribute to;

	if (number <= 0 || !only_casts(column, command->name))
		return false;
	get_atttypetypmodcoll(relid, number, &from.atttypid, &from.atttypmod, &from.attcollation);
	typenameTypeIdAndMod(NULL, column->typeName, &to.atttypid, &to.atttypmod);
	return type_is_widened(from.atttypid, from.atttypmod, to.atttypid, to.atttypmod);
}

static void
start_widening(const AlterTableStmt *statement, Oid relid, const char *column)
{
	MemoryContext old = MemoryContextSwitchTo(TopTransactionContext);
	MemoryContextCallback *reset = palloc0(sizeof(MemoryContextCallback));
	Widening *widening = palloc(sizeof(Widening));

	reset->func = forget_widenings;
	MemoryContextRegisterResetCallback(TopTransactionContext, reset);
	widening->statement = statement;
	widening->detached = take_detached(statement);
	widening->detached = list_concat(widening->detached, rebind_detach(relid, column));
	widenings = lappend(widenings, widening);
	MemoryContextSwitchTo(old);
}

static Oid
partition_of(const AlterTableCmd *command)
{
	return RangeVarGetRelid(castNode(PartitionCmd, command->def)->name, NoLock, true);
}

/* Tells the readers of the parent, and of its ancestors, that rows have come or gone unlogged. */
static void
record_partition_rows(Oid parent, Oid partition, ChangeKind kind)
{
	ListCell *lc;

	foreach (lc, OidIsValid(partition) ? record_captured_sources(parent) : NIL)
	{
		/* ATTACH does not wait for a refresh, which may then scan the partition at its older
		 * snapshot. */
		if (relation_has_rows(partition, kind == CHANGE_GAP))
			record_marker(lfirst_oid(lc), kind);
	}
}

void
follow_alter_start(AlterTableStmt *statement)
{
	Oid relid;
	ListCell *lc;

	take_detached(statement);
	if (statement->objtype != OBJECT_TABLE)
		return;
	relid = RangeVarGetRelid(statement->relation, NoLock, true);
	if (!relation_exists(relid) || !compat_owns_relation(relid, GetUserId()))
		return;
	foreach (lc, statement->cmds)
	{
		AlterTableCmd *command = lfirst(lc);

		if (command->subtype == AT_AlterColumnType && is_widening(relid, command))
			start_widening(statement, relid, command->name);

		/* The rows leave with the first of its two transactions, and the second may never come. */
		if (command->subtype == AT_DetachPartition &&
			castNode(PartitionCmd, command->def)->concurrent)
			record_partition_rows(relid, partition_of(command), CHANGE_PARTITION_GONE);
	}
}

static void
follow_partition(Oid parent, Oid partition, ChangeKind kind)
{
	if (!OidIsValid(partition) || record_captured_sources(parent) == NIL)
		return;
	record_partition_rows(parent, partition, kind);
	capture_sync_triggers(partition);
}

/* What takes the relation's rows whole, or as values of its type, changes with its columns. */
static void
follow_whole_rows(Oid relid)
{
	ListCell *lc;

	foreach (lc, flow_list_readers(relid))
	{
		Flow *flow = lfirst(lc);

		if (input_find(input_list(flow), relid)->whole_row)
			stale_flow(flow, psprintf("the columns of %s have changed", relation_name(relid)));
	}
	stale_users_of((ObjectAddress){TypeRelationId, get_rel_type_id(relid), 0});
}

/* The relation, its partitions and children, and the tables that are OF its type. */
static List *
relations_sharing_columns(Oid relid)
{
	List *relations = find_all_inheritors(relid, NoLock, NULL);
	ListCell *lc;

	if (get_rel_relkind(relid) != RELKIND_COMPOSITE_TYPE)
		return relations;
	foreach (
		lc,
		sql_query(
			"SELECT t.oid FROM pg_class t JOIN pg_class c ON t.reloftype = c.reltype WHERE c.oid = $1",
			arg_relation(relid)))
		relations =
			list_concat(relations, find_all_inheritors(row_oid(lfirst(lc), 0), NoLock, NULL));
	return relations;
}

void
follow_columns(Oid relid)
{
	ListCell *lc;

	foreach (lc, internal_is_relation(relid) ? NIL : relations_sharing_columns(relid))
	{
		capture_sync_columns(lfirst_oid(lc));
		follow_whole_rows(lfirst_oid(lc));
	}
}

/* ALTER TABLE can rewrite a dataset's values, and no trigger sees it. */
static void
follow_rewrite(Oid relid)
{
	ListCell *lc;

	foreach (lc, flow_list(relid))
		stale_flow(lfirst(lc), "ALTER TABLE has rewritten its rows");
}

/* A crash may have emptied it while it was unlogged. */
static void
follow_logged(Oid relid)
{
	ListCell *source;
	ListCell *lc;

	foreach (source, record_captured_sources(relid))
	{
		foreach (lc, flow_list_readers(lfirst_oid(source)))
		{
			if (!flow_has_canary(lfirst(lc)))
				record_marker(lfirst_oid(source), CHANGE_GAP);
		}
	}
}

/* A write to a parent would pass the guard by, and a child's rows would show as the view's. */
void
check_no_view_inherits(Oid relid)
{
	ListCell *lc;

	foreach (
		lc,
		sql_query("SELECT unnest(ARRAY[inhrelid, inhparent]) FROM pg_inherits WHERE inhrelid = $1",
				  arg_relation(relid)))
	{
		Dataset *dataset = dataset_find(row_oid(lfirst(lc), 0));

		if (dataset && dataset->kind == DATASET_MATERIALIZED_VIEW)
			ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
					errmsg("materialized view %s cannot be a parent, a child or a partition",
						   dataset->name));
	}
}

/* It may have been given to someone else. */
static bool
owns_quarantine(const Dataset *dataset)
{
	return relation_exists(dataset->quarantine) &&
		   compat_owns_relation(dataset->quarantine, GetUserId());
}

static void
follow_owner(Oid relid)
{
	Dataset *dataset = dataset_find(relid);
	const char *owner = quote_identifier(GetUserNameFromId(relation_owner(relid), false));
	List *tables = dataset && owns_quarantine(dataset) ? list_make1_oid(dataset->quarantine) : NIL;
	ListCell *lc;

	foreach (lc, flow_list(relid))
		tables = list_concat(tables, ((Flow *) lfirst(lc))->states);
	foreach (lc, tables)
		sql_run_as_extension("ALTER TABLE %s OWNER TO %s", relation_name(lfirst_oid(lc)), owner);
}

static void
follow_subcommand(Oid relid, const AlterTableCmd *command)
{
	switch (command->subtype)
	{
		case AT_AttachPartition:
			check_no_view_inherits(partition_of(command));
			follow_partition(relid, partition_of(command), CHANGE_GAP);
			break;
		case AT_DetachPartition:
		case AT_DetachPartitionFinalize:
			follow_partition(relid, partition_of(command), CHANGE_PARTITION_GONE);
			break;
		case AT_AddColumn:
			follow_columns(relid);
			break;
		case AT_AlterColumnType:
			follow_columns(relid);
			if (!only_casts((ColumnDef *) command->def, command->name))
				follow_rewrite(relid);
			break;
		case AT_SetLogged:
			follow_logged(relid);
			break;
		case AT_AddInherit:
			check_no_view_inherits(relid);
			break;
		case AT_EnableTrig:
		case AT_EnableTrigAll:
		case AT_EnableTrigUser:
		case AT_EnableReplicaTrig:
		case AT_DisableTrig:
		case AT_DisableTrigAll:
		case AT_DisableTrigUser:
			capture_follow_trigger_change(relid);
			break;
		case AT_ChangeOwner:
			follow_owner(relid);
			break;
		default:
			break;
	}
}

void
follow_alter_end(AlterTableStmt *statement, Oid relid)
{
	ListCell *lc;

	foreach (lc, statement->cmds)
		follow_subcommand(relid, lfirst(lc));
	rebind_restore(take_detached(statement));
}

static void
rename_column_of(Oid relid, const char *from, const char *to)
{
	if (relation_exists(relid) && get_attnum(relid, from) > 0 &&
		get_attnum(relid, to) == InvalidAttrNumber)
		sql_run_as_extension("ALTER TABLE %s RENAME %s TO %s", relation_name(relid),
							 quote_identifier(from), quote_identifier(to));
}

/* Logs, flows and quarantines all meet a table's columns by name. */
void
follow_rename_column(Oid relid, const char *from, const char *to)
{
	Dataset *dataset = dataset_find(relid);
	ListCell *lc;

	foreach (lc, internal_is_relation(relid) ? NIL : relations_sharing_columns(relid))
	{
		capture_rename_column(lfirst_oid(lc), from, to);
		follow_whole_rows(lfirst_oid(lc));
	}
	if (dataset == NULL)
		return;
	foreach (lc, flow_list(relid))
		rename_column_of(((Flow *) lfirst(lc))->query, from, to);
	if (owns_quarantine(dataset))
		rename_column_of(dataset->quarantine, from, to);
	if (dataset->elements)
	{
		dataset->elements = elements_rename_column(dataset->elements, from, to);
		dataset_save(dataset);
	}
}

/* The flow and the quarantine that are named after a table follow it, where the new name is free.
 */
void
follow_rename_table(Oid relid, const char *from, const char *to)
{
	Dataset *dataset = dataset_find(relid);
	char *name = makeObjectName(to, NULL, "quarantine");

	if (dataset == NULL)
		return;
	flow_follow_table_rename(relid, from, to);
	if (owns_quarantine(dataset) &&
		strcmp(get_rel_name(dataset->quarantine), makeObjectName(from, NULL, "quarantine")) == 0 &&
		!OidIsValid(get_relname_relid(name, get_rel_namespace(dataset->quarantine))))
		sql_run_as_extension("ALTER TABLE %s RENAME TO %s", relation_name(dataset->quarantine),
							 quote_identifier(name));
}
