/*
 * nested.c
 *	  Arrays, structs, maps and variants, and casts, which can make any of them.
 *
 * An array of scalars is PostgreSQL's.  The others are held in jsonb, as the readers give them.
 * Where a query makes one itself, a call of _shaped() says what type Spark would give it, and its
 * parts get their own types back.  origins.c follows that to other queries.  Any other jsonb is a
 * variant, whose parts have to be cast or computed with before they are stored.
 */
#include "postgres.h"

#include "funcapi.h"
#include "parser/scansup.h"
#include "utils/lsyscache.h"

#include "dialect/build.h"
#include "dialect/documents.h"
#include "files/records.h"

static Shape *
shape_of(ParseState *pstate, Node *value)
{
	Shape *shape = known_shape(pstate, value);

	if (is_tinyint(pstate, value))
		return shape_of_tinyint();
	return shape != NULL ? shape : shape_of_type(type_of(value));
}

static bool
has_floats(SqlType type)
{
	if (type_kind(type.oid) == KIND_ARRAY)
		type = element_type(type);
	return type_kind(type.oid) == KIND_FLOAT;
}

/* Returns the value in jsonb as one of that shape, which it is known to have.  That may be NULL. */
static Node *
with_shape(ParseState *pstate, Node *value, const Shape *shape)
{
	if (shape == NULL || shape_is_variant(shape))
		return value;
	if (shape->type.oid == JSONBOID)
		return native(pstate, LIBRARY "_shaped($1, $2)", value, string_const(shape_text(shape)));
	value =
		native(pstate, shape->kind == SHAPE_ARRAY ? LIBRARY "_strings($1)" : "$1 #>> '{}'", value);
	if (has_floats(shape->type))
		value = native(pstate,
					   shape->kind == SHAPE_ARRAY ? "pg_catalog.array_replace($1, $2, '-0')"
												  : LIBRARY "_unpacked($1, $2)",
					   value, string_const(NEGATIVE_ZERO));
	value = native_cast(value, shape->type);
	return shape->kind == SHAPE_TINYINT ? as_tinyint(pstate, value, false) : value;
}

/* Returns the value as it is to be put into jsonb. */
static Node *
packed(ParseState *pstate, Node *value)
{
	if (!has_floats(type_of(value)))
		return value;
	return native(pstate, LIBRARY "_packed($1, '" NEGATIVE_ZERO "')", value);
}

/* Returns a value in jsonb as one of PostgreSQL's arrays, if it is known to hold only scalars. */
Node *
unwrapped_array(ParseState *pstate, Node *value)
{
	Shape *shape = exprType(value) == JSONBOID ? merged_shape(pstate, value) : NULL;

	return shape != NULL && shape->type.oid != JSONBOID ? with_shape(pstate, value, shape) : value;
}

static Node *
as_jsonb(Node *value)
{
	return native_cast(value, plain_type(JSONBOID));
}

static Shape *
field_shape(const Shape *shape, const char *name)
{
	ListCell *lc;

	if (shape == NULL)
		return NULL;
	if (shape->kind == SHAPE_MAP)
		return linitial(shape->parts);
	if (shape->kind == SHAPE_ARRAY)
	{
		Shape *field = field_shape(linitial(shape->parts), name);

		return field != NULL ? shape_around(SHAPE_ARRAY, field) : NULL;
	}
	foreach (lc, shape->names)
	{
		if (pg_strcasecmp(lfirst(lc), name) == 0)
			return list_nth(shape->parts, foreach_current_index(lc));
	}
	if (shape->kind == SHAPE_OBJECT || shape_is_variant(shape))
		return NULL;
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
			errmsg("%s has no field \"%s\"", shape_text(shape), name));
}

static Node *
row_field(ParseState *pstate, Node *row, const char *name)
{
	A_Indirection *field = makeNode(A_Indirection);
	TupleDesc desc = get_expr_result_tupdesc(row, false);

	for (int i = 0; i < desc->natts; i++)
	{
		if (pg_strcasecmp(NameStr(TupleDescAttr(desc, i)->attname), name) != 0)
			continue;
		field->arg = analyzed(row);
		field->indirection = list_make1(makeString(NameStr(TupleDescAttr(desc, i)->attname)));
		return native_raw(pstate, (Node *) field);
	}
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
			errmsg("%s has no field \"%s\"", type_label(type_of(row)), name));
}

/* Returns value.name, for a struct, a map, or an array of structs. */
Node *
field_of(ParseState *pstate, Node *value, const char *name)
{
	Shape *shape = known_shape(pstate, value);

	if (type_is_rowtype(exprType(value)))
		return row_field(pstate, value, name);
	if (kind_of(value) != KIND_JSON)
		refuse(psprintf("the field \"%s\" of a value of type %s", name, type_label(type_of(value))),
			   "For JSON in a string, write value:field. For an array, explode() it first.");
	return with_shape(pstate,
					  native(pstate,
							 shape != NULL && shape->kind == SHAPE_MAP ? LIBRARY "_entry($1, $2)"
																	   : LIBRARY "_field($1, $2)",
							 as_jsonb(value), string_const(name)),
					  field_shape(shape, name));
}

/* Returns the fields that value.* stands for. */
RowExpr *
fields_of(ParseState *pstate, Node *value)
{
	Shape *shape = known_shape(pstate, value);
	RowExpr *row = makeNode(RowExpr);
	List *names = shape != NULL ? shape->names : NIL;
	ListCell *lc;

	if (type_is_rowtype(exprType(value)))
	{
		TupleDesc desc = get_expr_result_tupdesc(value, false);

		for (int i = 0; i < desc->natts; i++)
		{
			if (!TupleDescAttr(desc, i)->attisdropped)
				names = lappend(names, NameStr(TupleDescAttr(desc, i)->attname));
		}
	}
	if (names == NIL)
		refuse("a star on a value whose fields are not known",
			   "Name the fields, or cast the value to a STRUCT<...> first.");
	foreach (lc, names)
	{
		row->args = lappend(row->args, field_of(pstate, value, lfirst(lc)));
		row->colnames = lappend(row->colnames, makeString(downcase_truncate_identifier(
												   lfirst(lc), (int) strlen(lfirst(lc)), false)));
	}
	row->row_typeid = RECORDOID;
	row->row_format = COERCE_IMPLICIT_CAST;
	row->location = -1;
	return row;
}

static Node *
field(const Call *call)
{
	return field_of(call->pstate, argument(call, 0), constant_text(argument(call, 1)));
}

static Shape *
part_shape(ParseState *pstate, Node *value)
{
	Shape *shape = known_shape(pstate, value);

	if (shape == NULL || (shape->kind != SHAPE_ARRAY && shape->kind != SHAPE_MAP))
		return NULL;
	return linitial(shape->parts);
}

/* Returns an array in jsonb as one of PostgreSQL's, and any other array as it is. */
static Node *
as_array(const Call *call, Node *value)
{
	if (kind_of(value) == KIND_JSON)
		return native(call->pstate, LIBRARY "_elements($1)", as_jsonb(value));
	if (kind_of(value) != KIND_ARRAY)
		refuse_call(call);
	return value;
}

static Node *
element(const Call *call)
{
	ParseState *pstate = call->pstate;
	Node *value = argument(call, 0);
	Node *key = argument(call, 1);
	Shape *shape = known_shape(pstate, value);
	Node *result;

	if (kind_of(value) != KIND_ARRAY && kind_of(key) == KIND_STRING)
	{
		if (constant_text(key) != NULL && (shape != NULL || kind_of(value) != KIND_JSON))
			return field_of(pstate, value, constant_text(key));
		if (kind_of(value) != KIND_JSON ||
			(shape != NULL && shape->kind != SHAPE_MAP && shape->kind != SHAPE_OBJECT))
			refuse_call(call);
		return with_shape(pstate, native(pstate, LIBRARY "_entry($1, $2)", as_jsonb(value), key),
						  part_shape(pstate, value));
	}
	result = native(pstate,
					psprintf(LIBRARY "_%s($1, $2)", call_is(call, "[") ? "subscript" : call->name),
					as_array(call, value), cast_to(pstate, key, INT4OID));
	if (kind_of(value) == KIND_JSON)
		return with_shape(pstate, result, part_shape(pstate, value));
	return native_cast(result, element_type(type_of(value)));
}

static Node *
size(const Call *call)
{
	if (kind_of(argument(call, 0)) == KIND_JSON)
		return native(call->pstate, LIBRARY "_size($1)", as_jsonb(argument(call, 0)));
	return native(call->pstate, "pg_catalog.cardinality($1)", as_array(call, argument(call, 0)));
}

/* Returns whether the raw expression names a reader's rescued data, which Spark has as a string. */
static bool
is_rescued_data(Node *raw)
{
	return IsA(raw, ColumnRef) &&
		   equal(llast(((ColumnRef *) raw)->fields), makeString(pstrdup(RESCUED_COLUMN)));
}

/* Returns the shape one step down a path, or NULL if it is not known.  An index has no key. */
static Shape *
step_shape(const Shape *shape, const char *key)
{
	if (shape == NULL)
		return NULL;
	if (shape->kind == (key != NULL ? SHAPE_MAP : SHAPE_ARRAY))
		return linitial(shape->parts);
	return key != NULL ? shape_part_named(shape, key) : NULL;
}

/* In a variant the keys of a path have a case.  In a string, only those in brackets have. */
static Node *
json_path(const Call *call)
{
	Node *document = argument(call, 0);
	Shape *shape = merged_shape(call->pstate, document);
	StringInfo path = makeStringInfo();

	if (kind_of(document) != KIND_STRING && kind_of(document) != KIND_JSON)
		refuse_call(call);
	if (is_rescued_data(linitial(call->raw->args)))
		document = native_cast(document, plain_type(TEXTOID));
	appendStringInfoChar(path, '$');
	for (int i = 1; i < list_length(call->arguments); i++)
	{
		Node *step = argument(call, i);
		char *key = constant_text(step);

		if (key == NULL && exprType(step) != INT4OID)
			refuse_call(call);
		shape = step_shape(shape, key);
		if (kind_of(document) == KIND_JSON)
			document = native(call->pstate, "$1 -> $2", as_jsonb(document), step);
		else if (key == NULL)
			appendStringInfo(path, "[%d]", DatumGetInt32(((Const *) step)->constvalue));
		else if (strpbrk(key, "'?*") != NULL)
			refuse("this key in a path", "Use parse_json() first.");
		else
			appendStringInfo(path,
							 IsA(list_nth(call->raw->args, i), FuncCall) || strpbrk(key, ".[")
								 ? "['%s']"
								 : ".%s",
							 key);
	}
	if (kind_of(document) == KIND_JSON && shape != NULL &&
		type_kind(shape->type.oid) == KIND_STRING)
		return with_shape(call->pstate, document, shape);
	if (kind_of(document) == KIND_JSON)
		return native(call->pstate, LIBRARY "_variant($1)", document);
	return native(call->pstate, LIBRARY "_json_path($1, $2)", document, string_const(path->data));
}

/* With one argument, this is a step of a path that was written in brackets. */
static Node *
subscript(const Call *call)
{
	return list_length(call->arguments) == 1 ? argument(call, 0) : element(call);
}

static Node *
build_json(const Call *call, const char *function, List *arguments, Shape *shape)
{
	ListCell *lc;

	foreach (lc, arguments)
		lfirst(lc) = packed(call->pstate, lfirst(lc));
	return with_shape(
		call->pstate,
		native_call(call->pstate,
					list_make2(makeString("pg_catalog"), makeString(pstrdup(function))), arguments),
		shape);
}

static Node *
make_array(const Call *call)
{
	List *values = cast_alike(call->pstate, call->arguments);
	SqlType type = common_type(values);
	ArrayExpr *array = makeNode(ArrayExpr);

	if (type_kind(type.oid) == KIND_JSON || type_kind(type.oid) == KIND_ARRAY)
	{
		Shape *shape = shape_around(SHAPE_ARRAY, shape_of(call->pstate, linitial(values)));
		ListCell *lc;

		foreach (lc, values)
		{
			if (!shapes_equal(shape_of(call->pstate, lfirst(lc)), linitial(shape->parts)))
				refuse("an array of structs or arrays whose types differ",
					   "Cast their parts to the same types.");
		}
		return build_json(call, "jsonb_build_array", values, shape);
	}
	array->array_typeid = array_type(type).oid;
	array->element_typeid = type.oid;
	array->elements = values;
	array->location = -1;
	return (Node *) array;
}

/* The arguments are keys and values in turn. */
static Node *
make_object(const Call *call)
{
	Shape *shape = shape_with_fields(SHAPE_STRUCT);
	List *arguments = NIL;
	List *values = NIL;

	for (int i = 0; i < list_length(call->arguments); i += 2)
	{
		char *key = constant_text(argument(call, i));

		if (key == NULL || i + 1 == list_length(call->arguments) ||
			list_member(arguments, argument(call, i)))
			refuse(psprintf("%s() with these keys", call->name),
				   "Give each value a different string literal.");
		shape->names = lappend(shape->names, key);
		shape->parts = lappend(shape->parts, shape_of(call->pstate, argument(call, i + 1)));
		arguments = lappend(arguments, argument(call, i));
		values = lappend(values, argument(call, i + 1));
	}
	if (call_is(call, "map"))
	{
		values = cast_alike(call->pstate, values);
		check_same_shape(call->pstate, values);
		shape = shape_around(SHAPE_MAP, shape_of(call->pstate, linitial(values)));
	}
	for (int i = 0; i < list_length(values); i++)
		arguments = list_insert_nth(arguments, 2 * i + 1, list_nth(values, i));
	return build_json(call, "jsonb_build_object", arguments, shape);
}

static Node *
conform(const Call *call, Node *document, const Shape *shape)
{
	return with_shape(call->pstate,
					  native(call->pstate, LIBRARY "_from_json($1, $2)", document,
							 string_const(shape_text(shape))),
					  shape);
}

static Node *
from_json(const Call *call)
{
	Node *document = argument(call, 0);
	char *schema = constant_text(argument(call, 1));

	if (schema == NULL || shape_parse(schema)->kind < SHAPE_ARRAY)
		refuse("from_json() with this schema", "Give it a literal such as 'id INT, name STRING'.");

	/* A reader may have parsed the string already. */
	if (kind_of(document) == KIND_JSON)
		document = native(call->pstate, "$1 #>> '{}'", document);
	return conform(call, cast_to(call->pstate, document, TEXTOID), shape_parse(schema));
}

static Node *
schema_of_json(const Call *call)
{
	if (constant_text(argument(call, 0)) == NULL)
		refuse_call(call);
	return string_const(document_schema(constant_text(argument(call, 0))));
}

static Node *
to_json(const Call *call)
{
	Node *value = argument(call, 0);
	Shape *shape = shape_of(call->pstate, value);

	if (shape_is_open(shape) || (shape->kind < SHAPE_ARRAY &&
								 !is_library_call(value, "_variant parse_json try_parse_json")))
		refuse("to_json() of a value whose fields are not known",
			   "Make a struct of them, or write pg_catalog.to_jsonb(value).");
	return native(call->pstate, LIBRARY "_to_json(pg_catalog.to_jsonb($1), $2)",
				  packed(call->pstate, value), string_const(shape_text(shape)));
}

static Node *
cast(const Call *call)
{
	Shape *shape =
		shape_parse(call_is(call, "cast try_cast") ? constant_text(argument(call, 1)) : call->name);
	bool or_null = call_is(call, "try_cast");
	Node *value = argument(call, 0);
	Shape *given = known_shape(call->pstate, value);

	if (given != NULL && shapes_equal(given, shape))
		return value;
	if (shape_is_variant(shape) && exprType(value) == JSONBOID &&
		is_untyped_part(call->pstate, value))
		return native(call->pstate, LIBRARY "_variant($1)", value);
	if (shape->kind >= SHAPE_ARRAY && shape->type.oid == JSONBOID && kind_of(value) != KIND_NULL)
	{
		/* Spark casts a struct by position, but a variant by name. */
		if (kind_of(value) != KIND_JSON || (given != NULL && !shape_is_open(given)))
			refuse(psprintf("this cast to %s", shape_text(shape)),
				   "Use named_struct() or from_json().");
		return conform(call, native(call->pstate, "$1::pg_catalog.text", value), shape);
	}
	if (given != NULL && shape->type.oid != JSONBOID &&
		(given->kind != SHAPE_ARRAY || shape->kind != SHAPE_ARRAY ||
		 ((Shape *) linitial(given->parts))->kind != SHAPE_SAMPLED))
		refuse("a cast of a struct or a map", "Cast its fields, or use to_json().");
	if (shape->kind == SHAPE_ARRAY && ((Shape *) linitial(shape->parts))->kind == SHAPE_TINYINT &&
		kind_of(value) != KIND_NULL)
		refuse("a cast to array<tinyint>", "Write transform(array, x -> cast(x AS tinyint)).");
	value = spark_cast(
		call->pstate, value,
		type_kind(shape->type.oid) == KIND_STRING ? plain_type(TEXTOID) : shape->type, or_null);
	if (shape->kind == SHAPE_TINYINT)
		return as_tinyint(call->pstate, value, or_null);

	/* What has been computed is no longer taken for a tinyint. */
	if (is_tinyint(call->pstate, value))
		return native(call->pstate, "+ $1", value);

	/* What is cast no longer counts as a literal. */
	if (IsA(value, Const))
		((Const *) value)->location = -1;
	return value;
}

static Node *
generator(const Call *call)
{
	Node *value = argument(call, 0);
	Shape *shape = known_shape(call->pstate, value);
	const char *function = "explode";
	Node *result;

	if ((kind_of(value) != KIND_ARRAY && kind_of(value) != KIND_JSON) ||
		(shape != NULL && shape->kind != SHAPE_ARRAY))
		refuse_call(call);
	if (call_is(call, "positions positions_outer"))
		function = "positions";
	else if (call_is(call, "posexplode posexplode_outer"))
		function = "posexplode";
	if (kind_of(value) == KIND_ARRAY && call_is(call, "explode"))
		result = native(call->pstate, "pg_catalog.unnest($1)", value);
	else
		result = native(call->pstate, psprintf(LIBRARY "_%s($1, $2)", function),
						kind_of(value) == KIND_JSON ? as_jsonb(value) : value,
						makeBoolConst(strstr(call->name, "_outer") != NULL, false));
	if (exprType(result) == NUMERICOID && call->pstate->p_expr_kind != EXPR_KIND_FROM_FUNCTION)
		return native_cast(result, element_type(type_of(value)));
	return result;
}

const Rule nested_rules[] = {
	{".", 2, 2, field},
	{"[", 1, 2, subscript},
	{"element_at try_element_at get", 2, 2, element},
	{"size cardinality array_size", 1, 1, size},
	{":", 2, ANY_NUMBER, json_path},
	{"array", 0, ANY_NUMBER, make_array},
	{"named_struct map", 2, ANY_NUMBER, make_object},
	{"from_json", 2, 2, from_json},
	{"schema_of_json", 1, 1, schema_of_json},
	{"to_json", 1, 1, to_json},
	{"cast try_cast", 2, 2, cast},
	{"boolean tinyint smallint int bigint float double decimal string binary date timestamp", 1, 1,
	 cast},
	{"explode explode_outer posexplode posexplode_outer positions positions_outer", 1, 1,
	 generator},
	{NULL},
};
