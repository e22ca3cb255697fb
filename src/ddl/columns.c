/*
 * columns.c
 *	  Changing a dataset's columns to those of its new definition.
 *
 * New and wider columns are applied in place.  Anything else takes a streaming table's rows, so it
 * needs leave for a full refresh.
 */
#include "postgres.h"

#include "catalog/pg_constraint.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "parser/parse_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "catalog/internal.h"
#include "catalog/mirrors.h"
#include "ddl/elements.h"
#include "ddl/rebind.h"
#include "target/locator.h"
#include "util/query.h"
#include "util/relation.h"
#include "util/sql.h"
#include "util/types.h"

/* Each list is of ColumnDef. */
typedef struct ColumnPlan
{
	List *added;
	List *widened;
	List *retyped;
	List *gone;
} ColumnPlan;

static ColumnDef *
find_column(List *columns, const char *name)
{
	ListCell *lc;

	foreach (lc, columns)
	{
		if (strcmp(lfirst_node(ColumnDef, lc)->colname, name) == 0)
			return lfirst(lc);
	}
	return NULL;
}

/* NULL if there is none, or no column. */
Constraint *
column_constraint(const ColumnDef *column, ConstrType type)
{
	ListCell *lc;

	foreach (lc, column ? column->constraints : NIL)
	{
		if (lfirst_node(Constraint, lc)->contype == type)
			return lfirst(lc);
	}
	return NULL;
}

/* The integer type behind serial and its like, or else InvalidOid. */
static Oid
serial_type(const TypeName *type)
{
	const char *name = list_length(type->names) == 1 ? strVal(linitial(type->names)) : "";

	if (strcmp(name, "smallserial") == 0 || strcmp(name, "serial2") == 0)
		return INT2OID;
	if (strcmp(name, "serial") == 0 || strcmp(name, "serial4") == 0)
		return INT4OID;
	return strcmp(name, "bigserial") == 0 || strcmp(name, "serial8") == 0 ? INT8OID : InvalidOid;
}

static FormData_pg_attribute
resolve_type(ColumnDef *column)
{
	FormData_pg_attribute resolved = {.atttypid = serial_type(column->typeName), .atttypmod = -1};

	if (!OidIsValid(resolved.atttypid))
		typenameTypeIdAndMod(NULL, column->typeName, &resolved.atttypid, &resolved.atttypmod);
	resolved.attcollation = GetColumnDefCollation(NULL, column, resolved.atttypid);
	return resolved;
}

static bool
is_widened(Form_pg_attribute from, Form_pg_attribute to)
{
	return type_is_widened(from->atttypid, from->atttypmod, to->atttypid, to->atttypmod);
}

/* A flow's column is cast to the table's type, unless the flow has just narrowed it. */
static bool
is_cast_instead(const Dataset *dataset, ColumnChange change, ColumnDef *column,
				Form_pg_attribute wanted)
{
	ColumnDef *before = find_column(change.before, column->colname);
	FormData_pg_attribute previous;

	if (change.declared || dataset->kind == DATASET_MATERIALIZED_VIEW)
		return false;
	/* No cast leads from one composite type to another, so the other flows have to follow. */
	if (strings_contain(change.shared, column->colname))
		return before == NULL || !type_is_rowtype(wanted->atttypid);
	if (before == NULL)
		return expr_cast((Expr *) makeNullConst(wanted->atttypid, -1, InvalidOid),
						 get_atttype(dataset->relid, get_attnum(dataset->relid, column->colname)),
						 -1) != NULL;
	previous = resolve_type(before);
	return is_widened(&previous, wanted);
}

static ColumnPlan
plan_columns(const Dataset *dataset, ColumnChange change)
{
	TupleDesc desc = relation_desc(dataset->relid);
	ColumnPlan plan = {0};
	ListCell *lc;

	foreach (lc, change.after)
	{
		ColumnDef *column = lfirst(lc);
		FormData_pg_attribute wanted = resolve_type(column);
		int position = desc_find(desc, column->colname);

		if (position < 0)
			plan.added = lappend(plan.added, column);
		else if (column_types_match(TupleDescAttr(desc, position), &wanted))
			continue;
		else if (is_widened(TupleDescAttr(desc, position), &wanted))
			plan.widened = lappend(plan.widened, column);
		else if (!is_cast_instead(dataset, change, column, &wanted))
			plan.retyped = lappend(plan.retyped, column);
	}
	foreach (lc,
			 dataset->kind == DATASET_MATERIALIZED_VIEW ? columns_from_desc(desc) : change.before)
	{
		char *name = lfirst_node(ColumnDef, lc)->colname;

		if (desc_find(desc, name) >= 0 && !find_column(change.after, name) &&
			!strings_contain(change.shared, name))
			plan.gone = lappend(plan.gone, lfirst(lc));
	}
	return plan;
}

static const char *
first_name(List *columns)
{
	return quote_identifier(linitial_node(ColumnDef, columns)->colname);
}

static void
require_rebuild(Execution *execution, const Dataset *dataset, ColumnPlan plan)
{
	FormData_pg_attribute wanted;
	TupleDesc desc;
	Form_pg_attribute stored;

	if (plan.retyped == NIL)
	{
		execution_require_rebuild(
			execution, dataset,
			psprintf("column %s is renamed to %s", first_name(plan.gone), first_name(plan.added)));
		return;
	}
	wanted = resolve_type(linitial(plan.retyped));
	desc = relation_desc(dataset->relid);
	stored = TupleDescAttr(desc, desc_find(desc, linitial_node(ColumnDef, plan.retyped)->colname));
	execution_require_rebuild(
		execution, dataset,
		psprintf("column %s changes from %s to %s", first_name(plan.retyped),
				 format_type_with_typemod(stored->atttypid, stored->atttypmod),
				 format_type_with_typemod(wanted.atttypid, wanted.atttypmod)));
}

/* The clauses' views depend on the columns.  They are made again from the definition. */
static void
unbind_clauses(const Dataset *dataset)
{
	List *expectations = expectation_list(dataset->relid);
	ListCell *lc;

	foreach (lc, expectations)
	{
		internal_drop(((Expectation *) lfirst(lc))->clause);
		((Expectation *) lfirst(lc))->clause = InvalidOid;
	}
	expectation_replace_all(dataset->relid, expectations);
	foreach (lc, flow_list(dataset->relid))
	{
		Flow *flow = lfirst(lc);

		internal_drop(flow->clause);
		internal_drop(flow->progress.range_clause);
		flow->clause = flow->progress.range_clause = InvalidOid;
		flow_save(flow);
	}
}

static void
change_type(Oid relid, ColumnDef *column, Node *using)
{
	FormData_pg_attribute wanted = resolve_type(column);
	ColumnDef *definition =
		makeColumnDef(column->colname, wanted.atttypid, wanted.atttypmod, wanted.attcollation);
	List *detached = rebind_detach(relid, column->colname);

	definition->raw_default = using;
	table_alter(relid, AT_AlterColumnType, column->colname, (Node *) definition);
	rebind_restore(detached);
}

static bool
is_in_key(Oid relid, const char *column, char type)
{
	return sql_query(
			   "SELECT FROM pg_constraint WHERE contype = $3::\"char\" AND CASE contype "
			   "WHEN 'f' THEN confrelid = $1 AND $2 = ANY (confkey) ELSE conrelid = $1 AND $2 = ANY (conkey) END",
			   arg_relation(relid), arg_int(get_attnum(relid, column)),
			   arg_text(psprintf("%c", type))) != NIL;
}

/*
 * The old values are given up, but the rows stay for the refresh to update, since deleting them
 * could cascade.  A primary key cannot be null: its rows go, unless other tables refer to them.
 */
static void
replace_type(Oid relid, ColumnDef *column)
{
	A_Const *null = makeNode(A_Const);

	if (is_in_key(relid, column->colname, CONSTRAINT_FOREIGN))
	{
		change_type(relid, column, NULL);
		return;
	}
	if (is_in_key(relid, column->colname, CONSTRAINT_PRIMARY))
		table_empty(relid);
	else
		table_alter(relid, AT_DropNotNull, column->colname, NULL);
	null->isnull = true;
	null->location = -1;
	table_alter(relid, AT_ColumnDefault, column->colname, NULL);
	change_type(relid, column, (Node *) null);
}

/* Old rows get NULL, or the default if the column forbids NULL.  NOT NULL is enforced later. */
static void
add_column(Oid relid, ColumnDef *column)
{
	Constraint *required = column_constraint(column, CONSTR_NOTNULL);
	Constraint *initial = required ? NULL : column_constraint(column, CONSTR_DEFAULT);

	column = copyObject(column);
	column->constraints = list_delete(list_delete(column->constraints, initial), required);
	table_alter(relid, AT_AddColumn, NULL, (Node *) column);
	if (initial)
		table_alter(relid, AT_ColumnDefault, column->colname, initial->raw_expr);
}

/* As in a table that is being adopted. */
static bool
is_generated_already(Oid relid, ColumnDef *before, ColumnDef *after)
{
	TupleDesc desc = relation_desc(relid);
	Form_pg_attribute column = TupleDescAttr(desc, desc_find(desc, after->colname));

	return before == NULL && (column_constraint(after, CONSTR_GENERATED) ? column->attgenerated
																		 : column->attidentity);
}

/* "before" or "after" is NULL for a column that was not, or is no longer, declared. */
static void
change_declaration(Oid relid, const char *name, ColumnDef *before, ColumnDef *after, bool retyped)
{
	Constraint *initial = column_constraint(after, CONSTR_DEFAULT);

	if (after && !is_generated_already(relid, before, after) &&
		(!equal(column_constraint(before, CONSTR_GENERATED),
				column_constraint(after, CONSTR_GENERATED)) ||
		 !equal(column_constraint(before, CONSTR_IDENTITY),
				column_constraint(after, CONSTR_IDENTITY))))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot change how column \"%s\" is generated", name),
				errhint("Declare the column under a new name."));
	if (retyped || !equal(column_constraint(before, CONSTR_DEFAULT), initial))
		table_alter(relid, AT_ColumnDefault, name, initial ? initial->raw_expr : NULL);
	if (column_constraint(before, CONSTR_NOTNULL) && !column_constraint(after, CONSTR_NOTNULL) &&
		!is_in_key(relid, name, CONSTRAINT_PRIMARY))
		table_alter(relid, AT_DropNotNull, name, NULL);
}

static void
change_declarations(Oid relid, ColumnChange change, ColumnPlan plan)
{
	ListCell *lc;

	foreach (lc, change.after)
	{
		ColumnDef *column = lfirst(lc);

		if (!list_member_ptr(plan.added, column))
			change_declaration(relid, column->colname, find_column(change.before, column->colname),
							   column, list_member_ptr(plan.retyped, column));
	}
	foreach (lc, plan.gone)
	{
		ColumnDef *column = lfirst(lc);

		if (get_attnum(relid, column->colname) != InvalidAttrNumber)
			change_declaration(relid, column->colname, column, NULL, false);
	}
}

static void
remove_columns(Execution *execution, Dataset *dataset, ColumnPlan plan)
{
	List *dropped =
		plan.added != NIL || dataset->kind == DATASET_MATERIALIZED_VIEW ? plan.gone : NIL;
	ListCell *lc;

	if (dataset->kind == DATASET_STREAMING_TABLE)
	{
		require_rebuild(execution, dataset, plan);
		rebuild_check_loss(dataset, table_count(dataset->relid), execution->allow_data_loss);
		mirror_drop(dataset->relid, NULL);
	}
	unbind_clauses(dataset);
	locator_drop_indexes(dataset->relid);
	if (plan.retyped != NIL)
		execution_mention(execution, dataset->relid, (Fragment){0})->must_refresh = true;
	foreach (lc, list_concat_copy(dropped, plan.retyped))
		execution_make_way(execution, dataset->relid, lfirst_node(ColumnDef, lc)->colname);
	foreach (lc, dropped)
		table_alter(dataset->relid, AT_DropColumn, lfirst_node(ColumnDef, lc)->colname, NULL);
	foreach (lc, plan.retyped)
		replace_type(dataset->relid, lfirst(lc));
}

static void
note_columns(Execution *execution, const Dataset *dataset, List *columns, const char *what)
{
	ListCell *lc;

	foreach (lc, columns)
		execution_note_change(
			execution, dataset->relid,
			psprintf("column %s %s", quote_identifier(lfirst_node(ColumnDef, lc)->colname), what));
}

/* Returns whether any column has come, gone or changed its type. */
bool
table_change_columns(Execution *execution, Dataset *dataset, ColumnChange change)
{
	ColumnPlan plan = plan_columns(dataset, change);
	bool removes =
		plan.retyped != NIL ||
		(plan.gone != NIL && (plan.added != NIL || dataset->kind == DATASET_MATERIALIZED_VIEW));
	ListCell *lc;

	if (removes)
		remove_columns(execution, dataset, plan);
	note_columns(execution, dataset, plan.added, "is added");
	note_columns(execution, dataset, plan.widened, "is widened");
	note_columns(execution, dataset, plan.retyped, "changes its type");
	note_columns(execution, dataset, plan.gone, removes ? "goes" : "is no longer filled");
	foreach (lc, plan.widened)
	{
		execution_make_way_to_widen(execution, dataset->relid, lfirst_node(ColumnDef, lc)->colname);
		change_type(dataset->relid, lfirst(lc), NULL);
	}
	foreach (lc, plan.added)
		add_column(dataset->relid, lfirst(lc));
	change_declarations(dataset->relid, change, plan);
	return removes || plan.widened != NIL || plan.added != NIL;
}

/* What a flow's query asks of a table without declared columns.  "restated" may be NULL. */
ColumnChange
inferred_columns(const Dataset *dataset, const Flow *restated, Query *query)
{
	ColumnChange change = {.after = columns_from_desc(query_result_desc(query))};
	ListCell *lc;

	if (restated && relation_exists(restated->query))
		change.before = columns_from_desc(relation_desc(restated->query));
	foreach (lc, flow_list(dataset->relid))
	{
		if (restated == NULL || ((Flow *) lfirst(lc))->id != restated->id)
			change.shared =
				list_concat(change.shared, flow_supplied_columns(list_make1(lfirst(lc))));
	}
	return change;
}
