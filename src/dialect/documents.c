/*
 * documents.c
 *	  Spark's nested values, held in jsonb.  See nested.c.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/jsonb.h"

#include "dialect/documents.h"
#include "dialect/scalars.h"
#include "dialect/times.h"
#include "dialect/tree.h"
#include "dialect/types.h"

PG_FUNCTION_INFO_V1(pipeline_spark_field);
PG_FUNCTION_INFO_V1(pipeline_spark_from_json);
PG_FUNCTION_INFO_V1(pipeline_spark_to_json);

/* A key of an object or an element of an array, and its value. */
typedef struct Member
{
	char *key;
	JsonbValue value;
} Member;

/*
 * Where a value stands in a document.  A value that is read as a string has to show the order of
 * its keys, which jsonb has lost, so its text is found from here.
 */
typedef struct Source
{
	struct Source *parent; /* NULL for the whole document */
	const char *key;	   /* in the parent, or NULL if that is an array */
	int index;
	const char *text; /* NULL until it is needed */
	JsonbValue parts; /* the texts of its own parts; a null until they are needed */
} Source;

static JsonbValue
root_of(Jsonb *document)
{
	JsonbValue root = {.type = jbvBinary};

	if (JB_ROOT_IS_SCALAR(document))
		return *getIthJsonbValueFromContainer(&document->root, 0);
	root.val.binary.data = &document->root;
	root.val.binary.len = (int) VARSIZE(document) - VARHDRSZ;
	return root;
}

static bool
is_object(const JsonbValue *value)
{
	return value->type == jbvBinary && JsonContainerIsObject(value->val.binary.data);
}

static bool
is_array(const JsonbValue *value)
{
	return value->type == jbvBinary && JsonContainerIsArray(value->val.binary.data);
}

static int
compare_keys(const ListCell *a, const ListCell *b)
{
	return strcmp(((Member *) lfirst(a))->key, ((Member *) lfirst(b))->key);
}

/* Returns an array's elements, or an object's members in the order of their keys. */
static List *
members_of(const JsonbValue *container)
{
	JsonbIterator *iterator = JsonbIteratorInit(container->val.binary.data);
	JsonbIteratorToken token;
	Member member = {0};
	List *members = NIL;

	check_stack_depth();
	while ((token = JsonbIteratorNext(&iterator, &member.value, true)) != WJB_DONE)
	{
		if (token == WJB_KEY)
			member.key = pnstrdup(member.value.val.string.val, member.value.val.string.len);
		else if (token == WJB_VALUE || token == WJB_ELEM)
			members = lappend(members, memcpy(palloc(sizeof(Member)), &member, sizeof(Member)));
	}
	if (is_object(container))
		list_sort(members, compare_keys);
	return members;
}

/* Returns the object's value for the key, which is a null if there is none. */
static JsonbValue
find_member(const JsonbValue *object, const char *key, bool ignores_case)
{
	JsonbValue found = {.type = jbvNull};
	ListCell *lc;

	if (!is_object(object) ||
		getKeyJsonValueFromContainer(object->val.binary.data, key, (int) strlen(key), &found) ||
		!ignores_case)
		return found;
	foreach (lc, members_of(object))
	{
		if (pg_strcasecmp(((Member *) lfirst(lc))->key, key) == 0)
			return ((Member *) lfirst(lc))->value;
	}
	return found;
}

/* Implements _field(value, name).  Of an array of structs, it gives an array of their fields. */
Datum
pipeline_spark_field(PG_FUNCTION_ARGS)
{
	JsonbValue root = root_of(PG_GETARG_JSONB_P(0));
	char *name = text_to_cstring(PG_GETARG_TEXT_PP(1));
	JsonbValue field = find_member(&root, name, true);
	JsonbParseState *state = NULL;
	ListCell *lc;

	if (!is_array(&root))
	{
		if (field.type == jbvNull)
			PG_RETURN_NULL();
		PG_RETURN_JSONB_P(JsonbValueToJsonb(&field));
	}
	pushJsonbValue(&state, WJB_BEGIN_ARRAY, NULL);
	foreach (lc, members_of(&root))
	{
		field = find_member(&((Member *) lfirst(lc))->value, name, true);
		pushJsonbValue(&state, WJB_ELEM, &field);
	}
	PG_RETURN_JSONB_P(JsonbValueToJsonb(pushJsonbValue(&state, WJB_END_ARRAY, NULL)));
}

static char *
scalar_text(const JsonbValue *value)
{
	if (value->type == jbvString)
		return pnstrdup(value->val.string.val, value->val.string.len);
	if (value->type == jbvNumeric)
		return numeric_text(NumericGetDatum(value->val.numeric));
	if (value->type == jbvBool)
		return value->val.boolean ? "true" : "false";
	return "null";
}

static void
append_key(StringInfo out, const char *key)
{
	if (out->data[out->len - 1] != '{' && out->data[out->len - 1] != '[')
		appendStringInfoChar(out, ',');
	if (key == NULL)
		return;
	json_append_string(out, key);
	appendStringInfoChar(out, ':');
}

static void
write_scalar(StringInfo out, const JsonbValue *value, const Shape *shape)
{
	TypeKind kind = type_kind(shape->type.oid);

	if (value->type == jbvString &&
		(kind == KIND_TIMESTAMP || kind == KIND_BINARY || kind == KIND_INTERVAL))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("to_json() of a %s is not supported in Spark's dialect",
					   type_label(shape->type)),
				errhint("Cast the field to a string, or use date_format()."));
	if (value->type == jbvString)
		json_append_string(out, scalar_text(value));
	else if (kind == KIND_FLOAT && strcmp(scalar_text(value), NEGATIVE_ZERO) == 0)
		appendStringInfoString(out, "-0.0");
	else if (value->type == jbvNumeric && kind == KIND_FLOAT)
		appendStringInfoString(out, double_text(strtod(scalar_text(value), NULL)));
	else
		appendStringInfoString(out, scalar_text(value));
}

/* Writes the value as Spark's to_json() does, which leaves out a struct's null fields. */
static void
write_value(StringInfo out, const JsonbValue *value, const Shape *shape)
{
	ListCell *lc;

	if (value->type != jbvBinary)
	{
		write_scalar(out, value, shape);
		return;
	}
	appendStringInfoChar(out, is_array(value) ? '[' : '{');
	foreach (lc, shape->names)
	{
		JsonbValue field = find_member(value, lfirst(lc), false);

		if (field.type == jbvNull)
			continue;
		append_key(out, lfirst(lc));
		write_value(out, &field, list_nth(shape->parts, foreach_current_index(lc)));
	}
	if (shape->kind == SHAPE_MAP && JsonContainerSize(value->val.binary.data) > 1)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("to_json() of a map is not supported in Spark's dialect"),
				errdetail("The order of its keys is not kept."), errhint("Use named_struct()."));
	if (shape->kind < SHAPE_STRUCT)
	{
		foreach (lc, members_of(value))
		{
			append_key(out, ((Member *) lfirst(lc))->key);
			write_value(out, &((Member *) lfirst(lc))->value,
						shape->parts != NIL ? linitial(shape->parts) : shape);
		}
	}
	appendStringInfoChar(out, is_array(value) ? ']' : '}');
}

/* Returns the shape that the call's second argument names, which is the same for every row. */
static Shape *
shape_argument(FunctionCallInfo fcinfo)
{
	char *name = text_to_cstring(PG_GETARG_TEXT_PP(1));
	List *cached = fcinfo->flinfo->fn_extra;

	if (cached == NIL || strcmp(linitial(cached), name) != 0)
	{
		MemoryContext old = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);

		name = pstrdup(name);
		cached = fcinfo->flinfo->fn_extra = list_make2(name, shape_parse(name));
		MemoryContextSwitchTo(old);
	}
	return lsecond(cached);
}

/* Implements _to_json(value, shape). */
Datum
pipeline_spark_to_json(PG_FUNCTION_ARGS)
{
	JsonbValue root = root_of(PG_GETARG_JSONB_P(0));
	StringInfo out = makeStringInfo();

	write_value(out, &root, shape_argument(fcinfo));
	return CStringGetTextDatum(out->data);
}

static bool
fits_integer(const char *digits, const Shape *shape)
{
	int64 highest = shape->type.oid == INT8OID ? PG_INT64_MAX : PG_INT32_MAX;
	char *end;
	int64 number;

	if (shape->type.oid == INT2OID)
		highest = shape->kind == SHAPE_TINYINT ? PG_INT8_MAX : PG_INT16_MAX;
	errno = 0;
	number = strtoi64(digits, &end, 10);
	return errno == 0 && *end == '\0' && number <= highest && number >= -highest - 1;
}

/* Returns the text from which PostgreSQL reads the field, or NULL if it is not of that type. */
static char *
conforming_scalar(const JsonbValue *value, const Shape *shape)
{
	Decimal decimal = decimal_of(shape->type);
	char *text = scalar_text(value);

	switch (type_kind(shape->type.oid))
	{
		case KIND_BOOLEAN:
			return value->type == jbvBool ? text : NULL;
		case KIND_INTEGER:
			return value->type == jbvNumeric && fits_integer(text, shape) ? text : NULL;
		case KIND_FLOAT:
			if (value->type == jbvString &&
				name_is_among(text, "NaN Infinity +Infinity -Infinity +INF -INF"))
				return text;
			return value->type == jbvNumeric ? text : NULL;
		case KIND_DECIMAL:
			if (value->type == jbvBool || !is_decimal_text(text))
				return NULL;
			return fabs(strtod(text, NULL)) < pow(10, decimal.precision - decimal.scale) ? text
																						 : NULL;
		case KIND_DATE:
		case KIND_TIMESTAMP:
			if (value->type == jbvNumeric && shape->type.oid == TIMESTAMPTZOID &&
				strchr(text, '.') == NULL)
				return time_in_iso(
					DirectFunctionCall1(float8_timestamptz, Float8GetDatum(strtod(text, NULL))),
					TIMESTAMPTZOID);
			return value->type == jbvString ? time_text_in_iso(text, shape->type.oid) : NULL;
		default:
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("from_json() of a %s is not supported in Spark's dialect",
						   type_label(shape->type)),
					errhint("Read the field as a string."));
	}
}

static JsonbValue
parse_document(const char *text)
{
	return root_of(DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum(text))));
}

static const char *
source_text(Source *source)
{
	Source *parent = source->parent;
	JsonbValue text;

	if (source->text != NULL)
		return source->text;
	if (parent->parts.type == jbvNull)
		parent->parts = parse_document(json_with_quoted_parts(source_text(parent)));
	if (source->key != NULL)
		text = find_member(&parent->parts, source->key, false);
	else
		text = *getIthJsonbValueFromContainer(parent->parts.val.binary.data, source->index);
	source->text = scalar_text(&text);
	return source->text;
}

/* Java reads -0 as an integer, which has no sign. */
static bool
is_negative_zero(const char *digits, Source *source)
{
	return strtod(digits, NULL) == 0 && source_text(source)[0] == '-' &&
		   strpbrk(source_text(source), ".eE") != NULL;
}

/* Writes the value as one of that shape.  Returns false if it is not one, having written a null. */
static bool
write_conforming(StringInfo out, const JsonbValue *value, const Shape *shape, Source *source)
{
	Shape *variant = shape_of_type(plain_type(JSONBOID));
	int start = out->len;
	bool conforms = true;
	ListCell *lc;

	if (value->type == jbvNull || shape_is_variant(shape))
		write_value(out, value, variant);
	else if (shape->kind == SHAPE_SCALAR && type_kind(shape->type.oid) == KIND_STRING)
		json_append_string(out,
						   value->type == jbvString ? scalar_text(value) : source_text(source));
	else if (shape->kind < SHAPE_ARRAY)
	{
		char *text = value->type != jbvBinary ? conforming_scalar(value, shape) : NULL;

		conforms = text != NULL;
		if (conforms && value->type == jbvNumeric && type_kind(shape->type.oid) == KIND_FLOAT &&
			is_negative_zero(text, source))
			text = NEGATIVE_ZERO;
		if (conforms && (value->type == jbvString || type_kind(shape->type.oid) == KIND_TIMESTAMP))
			json_append_string(out, text);
		else if (conforms)
			appendStringInfoString(out, text);
	}
	else if (shape->kind == SHAPE_ARRAY ? is_array(value) : is_object(value))
	{
		appendStringInfoChar(out, is_array(value) ? '[' : '{');
		foreach (lc, shape->names)
		{
			JsonbValue field = find_member(value, lfirst(lc), false);

			append_key(out, lfirst(lc));
			(void) write_conforming(out, &field, list_nth(shape->parts, foreach_current_index(lc)),
									&(Source){source, lfirst(lc)});
		}
		if (shape->kind < SHAPE_STRUCT)
		{
			foreach (lc, members_of(value))
			{
				Member *member = lfirst(lc);

				append_key(out, member->key);
				conforms &=
					write_conforming(out, &member->value, linitial(shape->parts),
									 &(Source){source, member->key, foreach_current_index(lc)});
			}
		}
		appendStringInfoChar(out, is_array(value) ? ']' : '}');
	}
	else
		conforms = false;
	if (!conforms)
	{
		out->len = start;
		appendStringInfoString(out, "null");
	}
	return conforms;
}

/* Implements _from_json(text, shape).  A malformed struct has a null for each of its fields. */
Datum
pipeline_spark_from_json(PG_FUNCTION_ARGS)
{
	Shape *shape = shape_argument(fcinfo);
	char *written = text_to_cstring(PG_GETARG_TEXT_PP(0));
	char *text = json_normalized(written);
	StringInfo out = makeStringInfo();
	JsonbValue root;

	if (written[strspn(written, " \t\r\n")] == '\0')
		PG_RETURN_NULL();
	if (shape->kind >= SHAPE_STRUCT && (text == NULL || text[0] != '{'))
		text = "{}";
	if (text == NULL)
		PG_RETURN_NULL();
	if (shape->kind == SHAPE_ARRAY && text[0] == '{')
		text = psprintf("[%s]", text);
	root = parse_document(text);
	if (root.type == jbvNull || !write_conforming(out, &root, shape, &(Source){.text = text}))
		PG_RETURN_NULL();
	return DirectFunctionCall1(jsonb_in, CStringGetDatum(out->data));
}

static Shape *
inferred_shape(const JsonbValue *value)
{
	Shape *shape = shape_of_type(plain_type(value->type == jbvBool ? BOOLOID : TEXTOID));
	ListCell *lc;

	if (value->type == jbvNumeric)
		shape->type.oid = strchr(scalar_text(value), '.') != NULL ? FLOAT8OID : INT8OID;
	if (value->type != jbvBinary)
		return shape;
	foreach (lc, members_of(value))
	{
		Member *member = lfirst(lc);

		shape->names = lappend(shape->names, member->key);
		shape->parts = lappend(shape->parts, inferred_shape(&member->value));
		if (is_array(value) && !shapes_equal(linitial(shape->parts), llast(shape->parts)))
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg(
					"schema_of_json() of an array with values of several types is not supported in Spark's dialect"),
				errhint("Write the schema out."));
	}
	if (is_array(value))
		return shape_around(SHAPE_ARRAY, shape->parts != NIL ? linitial(shape->parts) : shape);
	shape->kind = SHAPE_STRUCT;
	shape->type = plain_type(JSONBOID);
	return shape;
}

/* Returns the name of the type that Spark infers for the document. */
char *
document_schema(const char *text)
{
	char *normalized = json_normalized(text);
	JsonbValue root = parse_document(normalized != NULL ? normalized : text);

	return shape_text(inferred_shape(&root));
}

static Shape *
sampled_shape(const JsonbValue *value)
{
	Shape *shape = shape_of_type(plain_type(UNKNOWNOID));
	ListCell *lc;

	if (value->type == jbvNull)
		return shape;
	if (value->type != jbvBinary)
		return shape_of_type(plain_type(value->type == jbvString ? TEXTOID : SAMPLED_SCALAR));
	if (is_array(value))
	{
		foreach (lc, members_of(value))
			shape = shapes_merge(shape, sampled_shape(&((Member *) lfirst(lc))->value));
		return shape_is_variant(shape) ? shape : shape_around(SHAPE_ARRAY, shape);
	}
	shape = shape_with_fields(SHAPE_OBJECT);
	foreach (lc, members_of(value))
	{
		Member *member = lfirst(lc);

		if (member->key[0] == '\0' || strlen(member->key) >= NAMEDATALEN)
			continue;
		shape->names = lappend(shape->names, member->key);
		shape->parts = lappend(shape->parts, sampled_shape(&member->value));
	}
	return shape;
}

/*
 * Returns what one document suggests of others like it, to be merged with theirs.  Only a string is
 * given its type, which any later value can be read as.  The merged shape has to be passed to
 * settled_shape().
 */
Shape *
document_shape(Datum document)
{
	JsonbValue root = root_of(DatumGetJsonbP(document));

	return sampled_shape(&root);
}

/* Puts the numbers and booleans of a sample's shape in jsonb, and so the arrays of those. */
Shape *
settled_shape(Shape *shape)
{
	ListCell *lc;

	check_stack_depth();
	foreach (lc, shape->parts)
		lfirst(lc) = settled_shape(lfirst(lc));
	if (shape->type.oid == SAMPLED_SCALAR)
		return shape_of_sampled();
	if (shape->kind == SHAPE_ARRAY && shape_is_variant(linitial(shape->parts)))
		return shape_around(SHAPE_ARRAY, linitial(shape->parts));
	return shape;
}
