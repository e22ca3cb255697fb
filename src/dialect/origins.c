/*
 * origins.c
 *	  What the rest of a query shows of a value's type in Spark, where PostgreSQL's type omits it.
 *
 * That is the precision of a decimal that has passed through a generator, a join's USING or a set
 * operation, the fields of a struct that is held in jsonb, and that a smallint is a tinyint.  These
 * decide later values: a quotient has as many digits as its operands' types imply.
 *
 * A value is followed into views and the dialect's functions.  Datasets and readers have a record
 * of their columns' shapes, which columns.c keeps.
 */
#include "postgres.h"

#include "catalog/pg_namespace.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "parser/parse_relation.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog/internal.h"
#include "dialect/build.h"
#include "dialect/columns.h"
#include "pg/compat.h"
#include "pg/names.h"
#include "query/casts.h"

/* An expression that a value may be taken from, and the level of the query that it stands at. */
typedef struct Origin
{
	ParseState *level;
	Node *value;
} Origin;

/* A NULL has no say in a type, and neither has the empty array that stands in for one. */
static List *
origins_among(ParseState *level, List *values)
{
	List *origins = NIL;
	ListCell *lc;

	foreach (lc, values)
	{
		Const *value = lfirst(lc);
		Origin *origin = palloc(sizeof(Origin));

		if (IsA(value, Const) &&
			((value->constisnull && value->consttypmod < 0) || value->consttype == JSONBARRAYOID))
			continue;
		*origin = (Origin){level, (Node *) value};
		origins = lappend(origins, origin);
	}
	return origins;
}

/* The query is a subquery of that level.  A set operation's column has an origin in each arm. */
static List *
output_origins(ParseState *level, Query *query, AttrNumber column)
{
	ParseState *inner = palloc0(sizeof(ParseState));
	List *origins = NIL;
	ListCell *lc;

	/* Until PostgreSQL 16, a view's set operation has entries that are not its arms. */
	if (query == NULL || !IsA(query, Query) || column < 1)
		return NIL;
	inner->parentParseState = level;
	inner->p_queryEnv = level != NULL ? level->p_queryEnv : NULL;
	inner->p_rtable = query->rtable;
	inner->p_ctenamespace = query->cteList;
	if (query->setOperations == NULL)
		return origins_among(inner, list_make1(get_tle_by_resno(query->targetList, column)->expr));
	foreach (lc, query->rtable)
		origins = list_concat(
			origins, output_origins(inner, lfirst_node(RangeTblEntry, lc)->subquery, column));
	return origins;
}

static ParseState *
level_above(ParseState *level, Index steps)
{
	for (Index i = 0; i < steps; i++)
		level = level->parentParseState;
	return level;
}

static List *
column_origins(ParseState *pstate, Var *column)
{
	ParseState *level = level_above(pstate, column->varlevelsup);
	RangeTblEntry *rte = rt_fetch(column->varno, level->p_rtable);
	List *keys = compat_group_keys(rte);
	List *rows = rte->values_lists;
	List *values = NIL;
	ListCell *lc;

	if (column->varattno < 1)
		return NIL;
	if (rte->rtekind == RTE_RELATION && rte->relkind == RELKIND_VIEW &&
		type_has_shapes(column->vartype))
		return output_origins(NULL, internal_view_query(rte->relid), column->varattno);
	if (rte->rtekind == RTE_NAMEDTUPLESTORE)
		return output_origins(NULL, casts_unmark(get_ENR(level->p_queryEnv, rte->enrname)->reldata),
							  column->varattno);
	if (rte->rtekind == RTE_SUBQUERY)
		return output_origins(level, rte->subquery, column->varattno);
	if (rte->rtekind == RTE_CTE && !rte->self_reference)
		return output_origins(level_above(level, rte->ctelevelsup),
							  (Query *) GetCTEForRTE(level, rte, 0)->ctequery, column->varattno);
	if (rte->rtekind == RTE_FUNCTION && list_length(rte->functions) == 1)
		values = list_make1(linitial_node(RangeTblFunction, rte->functions)->funcexpr);
	else if (rte->rtekind == RTE_JOIN)
		rows = list_make1(rte->joinaliasvars);
	else if (keys != NIL)
		rows = list_make1(keys);
	foreach (lc, rows)
		values = lappend(values, list_nth(lfirst(lc), column->varattno - 1));
	return origins_among(level, values);
}

/* Returns whether the function returns its first argument's values, or their elements. */
static bool
passes_values_on(Oid function)
{
	if (get_func_namespace(function) == PG_CATALOG_NAMESPACE)
		return name_is_among(get_func_name(function),
							 "array_agg first_value lag last_value lead max min nth_value unnest");
	return function_is_in_schema(function, SPARK_SCHEMA) &&
		   name_is_among(get_func_name(function),
						 "_element_at _explode _first _get _last "
						 "_posexplode _subscript _try_element_at array_max array_min");
}

/* Returns the value of a function that was written in the dialect, or NULL for any other. */
static Node *
returned_value(Oid function)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	Node *body = NULL;
	bool is_null;
	Datum stored;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", function);
	stored = SysCacheGetAttr(PROCOID, tuple, Anum_pg_proc_prosqlbody, &is_null);
	if (!is_null)
		body = stringToNode(TextDatumGetCString(stored));
	ReleaseSysCache(tuple);
	if (body == NULL || !IsA(body, Query))
		return NULL;
	body = (Node *) linitial_node(TargetEntry, ((Query *) body)->targetList)->expr;
	return is_library_call(body, "_returned") ? linitial(((FuncExpr *) body)->args) : NULL;
}

/* Returns the operands that an expression takes its value from, or its elements, or else NIL. */
static List *
passed_operands(Node *value)
{
	List *results = NIL;
	ListCell *lc;

	if (IsA(value, CaseExpr))
	{
		foreach (lc, ((CaseExpr *) value)->args)
			results = lappend(results, lfirst_node(CaseWhen, lc)->result);
		return lappend(results, ((CaseExpr *) value)->defresult);
	}
	if (IsA(value, CoalesceExpr))
		return ((CoalesceExpr *) value)->args;
	if (IsA(value, MinMaxExpr))
		return ((MinMaxExpr *) value)->args;
	if (IsA(value, NullIfExpr))
		return list_make1(linitial(((NullIfExpr *) value)->args));
	if (IsA(value, ArrayExpr))
		return ((ArrayExpr *) value)->elements;
	if (IsA(value, RelabelType))
		return list_make1(((RelabelType *) value)->arg);
	if (IsA(value, SubscriptingRef) && ((SubscriptingRef *) value)->refcontainertype != JSONBOID)
		return list_make1(((SubscriptingRef *) value)->refexpr);
	if (IsA(value, FieldSelect) && IsA(((FieldSelect *) value)->arg, RowExpr))
		return list_make1(list_nth(((RowExpr *) ((FieldSelect *) value)->arg)->args,
								   ((FieldSelect *) value)->fieldnum - 1));
	if (IsA(value, FuncExpr) && passes_values_on(((FuncExpr *) value)->funcid))
		return list_make1(linitial(((FuncExpr *) value)->args));
	if (IsA(value, WindowFunc) && passes_values_on(((WindowFunc *) value)->winfnoid))
	{
		List *arguments = ((WindowFunc *) value)->args;

		/* The second argument of lag() is an offset, and the third a default. */
		return list_concat(list_make1(linitial(arguments)), list_copy_tail(arguments, 2));
	}
	if (IsA(value, Aggref) && passes_values_on(((Aggref *) value)->aggfnoid))
		return list_make1(linitial_node(TargetEntry, ((Aggref *) value)->args)->expr);
	return NIL;
}

/* Returns the Origins one step back from the value, or NIL if it is computed where it stands. */
static List *
origins_of(ParseState *pstate, Node *value)
{
	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	if (IsA(value, Var))
		return column_origins(pstate, (Var *) value);
	if (IsA(value, SubLink))
		return output_origins(pstate, (Query *) ((SubLink *) value)->subselect, 1);
	if (IsA(value, FuncExpr) && returned_value(((FuncExpr *) value)->funcid) != NULL)
		return origins_among(NULL, list_make1(returned_value(((FuncExpr *) value)->funcid)));
	return origins_among(pstate, passed_operands(value));
}

/* Returns the type of a decimal, or of the decimals in an array. */
static SqlType
held_decimal(ParseState *pstate, Node *value)
{
	SqlType type = {NUMERICOID, type_of(value).typmod};
	SqlType widest = plain_type(UNKNOWNOID);
	ListCell *lc;

	if (kind_of(value) == KIND_INTEGER)
		return type_of(value);
	if (type.typmod >= 0)
		return type;
	foreach (lc, origins_of(pstate, value))
		widest = wider_type(
			widest, held_decimal(((Origin *) lfirst(lc))->level, ((Origin *) lfirst(lc))->value));
	return widest.oid == NUMERICOID ? widest : type;
}

/* Returns the column with the precision that Spark gives it, if it has decimals that lack one. */
Node *
with_known_precision(ParseState *pstate, Node *column)
{
	SqlType type = type_of(column);

	if ((type.oid != NUMERICOID && type.oid != NUMERICARRAYOID) || type.typmod >= 0)
		return column;
	type.typmod = held_decimal(pstate, column).typmod;
	return type.typmod >= 0 ? native_cast(column, type) : column;
}

static Shape *held_shape(ParseState *pstate, Node *value, bool merges);

/*
 * Spark matches the fields of two structs by position, but in jsonb they have only their names.  So
 * two that differ are refused, unless they are to be merged or were found by name anyway.
 */
static Shape *
common_shape(List *origins, bool merges)
{
	Shape *common = NULL;
	bool is_known = true;
	ListCell *lc;

	foreach (lc, origins)
	{
		Shape *shape =
			held_shape(((Origin *) lfirst(lc))->level, ((Origin *) lfirst(lc))->value, merges);

		if (shape == NULL)
			is_known = false;
		else if (common == NULL)
			common = shape;
		else if (merges || shape_is_open(common) || shape_is_open(shape))
			common = shapes_merge(common, shape);
		else if (!shapes_equal(common, shape))
			refuse(psprintf("mixing %s and %s", shape_text(common), shape_text(shape)),
				   "Give their parts the same names and types.");
	}
	return is_known && common != NULL && !shape_is_variant(common) ? common : NULL;
}

/* Returns the shape of a smallint or a value in jsonb, or of the elements of an array of those. */
static Shape *
held_shape(ParseState *pstate, Node *value, bool merges)
{
	Shape *shape = NULL;

	if (is_library_call(value, "_tinyint"))
		return shape_of_tinyint();
	if (is_library_call(value, "_shaped"))
	{
		char *text = constant_text(lsecond(((FuncExpr *) value)->args));

		shape = text != NULL ? shape_parse(text) : NULL;
		return shape != NULL && shape->kind >= SHAPE_ARRAY ? shape : NULL;
	}
	if (IsA(value, Var))
		shape =
			recorded_shape(rt_fetch(((Var *) value)->varno,
									level_above(pstate, ((Var *) value)->varlevelsup)->p_rtable),
						   (Var *) value);
	if (shape != NULL)
		return shape;
	shape = common_shape(origins_of(pstate, value), merges);
	if (shape == NULL || !is_library_call(value, "_explode _posexplode") ||
		exprType(linitial(((FuncExpr *) value)->args)) != JSONBOID)
		return shape;
	if (shape->kind != SHAPE_ARRAY)
		return NULL;
	shape = linitial(shape->parts);
	return shape->kind >= SHAPE_ARRAY ? shape : NULL;
}

/*
 * Returns the shape of a value in jsonb, or NULL if the query does not show it.  Refuses a value
 * that may have one of several.
 */
Shape *
known_shape(ParseState *pstate, Node *value)
{
	return exprType(value) == JSONBOID ? held_shape(pstate, value, false) : NULL;
}

/* Does the same, but merges several.  It also takes smallints, and arrays for their elements. */
Shape *
merged_shape(ParseState *pstate, Node *value)
{
	return type_has_shapes(exprType(value)) ? held_shape(pstate, value, true) : NULL;
}

/* Returns whether Spark has the value as a tinyint. */
bool
is_tinyint(ParseState *pstate, Node *value)
{
	return exprType(value) == INT2OID && merged_shape(pstate, value) != NULL;
}

/* Refuses values that are to be compared, if they are known to have different shapes. */
void
check_same_shape(ParseState *pstate, List *values)
{
	if (exprType(linitial(values)) == JSONBOID || exprType(linitial(values)) == JSONBARRAYOID)
		(void) common_shape(origins_among(pstate, values), false);
}

/*
 * Returns whether the call takes out a field that a reader's sample has seen.  Such a field is left
 * in jsonb on purpose if it has numbers or booleans.
 */
static bool
is_sampled_field(ParseState *pstate, FuncExpr *field)
{
	Shape *shape = merged_shape(pstate, linitial(field->args));
	char *name = constant_text(lsecond(field->args));
	ListCell *lc;

	if (shape == NULL || shape->kind != SHAPE_OBJECT || name == NULL)
		return false;
	foreach (lc, shape->names)
	{
		if (pg_strcasecmp(lfirst(lc), name) == 0)
			return true;
	}
	return false;
}

/* Returns whether a reader's sample has seen only numbers and booleans in the array. */
static bool
has_sampled_elements(ParseState *pstate, Node *array)
{
	Shape *shape = merged_shape(pstate, array);

	return shape != NULL && shape->kind == SHAPE_ARRAY &&
		   ((Shape *) linitial(shape->parts))->kind == SHAPE_SAMPLED;
}

/*
 * Returns whether the value may be a field or an element that was taken out of jsonb without a
 * type, or an array of those.  Spark would have it as a string or a number, and never as a variant.
 */
bool
is_untyped_part(ParseState *pstate, Node *value)
{
	List *origins;
	ListCell *lc;

	if (is_library_call(value, "_field"))
		return !is_sampled_field(pstate, (FuncExpr *) value);
	if (is_library_call(value, "_entry"))
		return true;
	if (is_library_call(value, "_elements"))
		return !has_sampled_elements(pstate, linitial(((FuncExpr *) value)->args));
	if (is_library_call(value, "_explode _posexplode"))
	{
		Node *array = linitial(((FuncExpr *) value)->args);

		if (exprType(array) == JSONBOID)
			return held_shape(pstate, value, true) == NULL && !has_sampled_elements(pstate, array);
		return is_untyped_part(pstate, array);
	}
	if (exprType(value) != JSONBOID && exprType(value) != JSONBARRAYOID)
		return false;
	if (exprType(value) == JSONBARRAYOID && IsA(value, FuncExpr) &&
		function_is_in_schema(((FuncExpr *) value)->funcid, SPARK_SCHEMA))
		origins = origins_among(pstate, ((FuncExpr *) value)->args);
	else
		origins = origins_of(pstate, value);
	foreach (lc, origins)
	{
		if (is_untyped_part(((Origin *) lfirst(lc))->level, ((Origin *) lfirst(lc))->value))
			return true;
	}
	return false;
}

/*
 * Refuses a query that outputs a field or an element of jsonb without a type, since a string would
 * be stored with its quotes.  The query must have no marks; see casts_unmark().
 */
void
dialect_check_outputs(Query *query)
{
	ListCell *output;
	ListCell *lc;

	foreach (output, query->targetList)
	{
		TargetEntry *entry = lfirst(output);

		if (entry->resjunk || !type_has_shapes(exprType((Node *) entry->expr)))
			continue;
		foreach (lc, output_origins(NULL, query, entry->resno))
		{
			if (is_untyped_part(((Origin *) lfirst(lc))->level, ((Origin *) lfirst(lc))->value))
				refuse(
					psprintf("an uncast part of a value in JSON as column \"%s\"", entry->resname),
					"Cast the part to its type, as in doc.name::string, or to variant to keep it as JSON.");
		}
	}
}

/*
 * Returns the shapes of the outputs of a query without marks, as the fields of a struct.  Each that
 * has none is a variant.
 */
Shape *
output_shapes(Query *query)
{
	Shape *shapes = shape_with_fields(SHAPE_STRUCT);
	ListCell *lc;

	foreach (lc, query->targetList)
	{
		TargetEntry *output = lfirst(lc);
		Shape *shape = NULL;

		if (output->resjunk)
			continue;
		if (type_has_shapes(exprType((Node *) output->expr)))
			shape = common_shape(output_origins(NULL, query, output->resno), true);
		shapes->names = lappend(shapes->names, output->resname);
		shapes->parts =
			lappend(shapes->parts, shape != NULL ? shape : shape_of_type(plain_type(JSONBOID)));
	}
	return shapes;
}
