/*
 * shapes.c
 *	  Spark's types in full, with what PostgreSQL's do not tell: the parts of a value in jsonb, and
 *	  that a smallint is a tinyint.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"

#include "dialect/types.h"
#include "syntax/spark_lexer.h"

/* Objects that have more keys than this between them are maps, of whose values nothing is known. */
#define MAX_MERGED_FIELDS 500

/* Returns a shape that tells no more than the type does. */
Shape *
shape_of_type(SqlType type)
{
	Shape *shape = palloc0(sizeof(Shape));

	shape->type = type;
	if (type_kind(type.oid) == KIND_ARRAY)
	{
		shape->kind = SHAPE_ARRAY;
		shape->parts = list_make1(shape_of_type(element_type(type)));
	}
	return shape;
}

/* Returns the shape of a tinyint, which is held in a smallint. */
Shape *
shape_of_tinyint(void)
{
	Shape *shape = shape_of_type(plain_type(INT2OID));

	shape->kind = SHAPE_TINYINT;
	return shape;
}

/* Returns the shape of a sample's numbers and booleans, which are held in jsonb. */
Shape *
shape_of_sampled(void)
{
	Shape *shape = shape_of_type(plain_type(JSONBOID));

	shape->kind = SHAPE_SAMPLED;
	return shape;
}

/* Returns a struct or an object that has no fields yet. */
Shape *
shape_with_fields(ShapeKind kind)
{
	Shape *shape = shape_of_type(plain_type(JSONBOID));

	shape->kind = kind;
	return shape;
}

/* Returns the shape of an array or a map with such values.  An array of scalars is PostgreSQL's. */
Shape *
shape_around(ShapeKind kind, Shape *part)
{
	Shape *shape = palloc(sizeof(Shape));

	*shape = (Shape){kind, plain_type(JSONBOID), NIL, list_make1(part)};
	if (kind == SHAPE_ARRAY && part->type.oid != JSONBOID)
		shape->type = array_type(part->type);
	return shape;
}

/* Returns the shape of the field with exactly that name, or NULL if there is none. */
Shape *
shape_part_named(const Shape *shape, const char *name)
{
	ListCell *lc;

	foreach (lc, shape->names)
	{
		if (strcmp(lfirst(lc), name) == 0)
			return list_nth(shape->parts, foreach_current_index(lc));
	}
	return NULL;
}

/* Returns whether a shape can tell more of a value than that type does. */
bool
type_has_shapes(Oid type)
{
	return type == JSONBOID || type == JSONBARRAYOID || type == INT2OID || type == INT2ARRAYOID;
}

/* Returns whether the shape gives the value no other type than jsonb, and no parts. */
bool
shape_is_variant(const Shape *shape)
{
	return shape->kind < SHAPE_ARRAY && shape->type.oid == JSONBOID;
}

/* Returns whether the shape or any of its parts comes from a sample, and so may tell too little. */
bool
shape_is_open(const Shape *shape)
{
	ListCell *lc;

	foreach (lc, shape->parts)
	{
		if (shape_is_open(lfirst(lc)))
			return true;
	}
	return shape->kind == SHAPE_OBJECT || shape->kind == SHAPE_SAMPLED;
}

/* Returns whether two shapes, which may be NULL, are the same type. */
bool
shapes_equal(const Shape *a, const Shape *b)
{
	if (a == NULL || b == NULL)
		return a == b;
	return strcmp(shape_text(a), shape_text(b)) == 0;
}

/* A new field takes its place in the alphabet, as in a schema that Spark infers. */
static Shape *
merge_field(Shape *shape, char *name, Shape *part)
{
	Shape *own = shape_part_named(shape, name);
	Shape *merged;
	int position = 0;

	if (own != NULL && (part = shapes_merge(own, part)) == own)
		return shape;
	merged = shape_with_fields(SHAPE_OBJECT);
	merged->names = list_copy(shape->names);
	merged->parts = list_copy(shape->parts);
	if (own != NULL)
	{
		while (strcmp(list_nth(shape->names, position), name) != 0)
			position++;
		lfirst(list_nth_cell(merged->parts, position)) = part;
		return merged;
	}
	while (position < list_length(shape->names) &&
		   strcmp(list_nth(shape->names, position), name) < 0)
		position++;
	merged->names = list_insert_nth(merged->names, position, name);
	merged->parts = list_insert_nth(merged->parts, position, part);
	return merged;
}

/*
 * Returns a shape that the values of both have, in which what they disagree on is a variant.  It
 * is the first one itself if the second tells nothing new.  Neither is changed.
 */
Shape *
shapes_merge(Shape *a, Shape *b)
{
	check_stack_depth();
	if (b->type.oid == UNKNOWNOID || (shape_is_variant(a) && a->kind != SHAPE_SAMPLED))
		return a;
	if (a->type.oid == UNKNOWNOID)
		return b;
	if (a->type.oid == TEXTOID && b->type.oid == SAMPLED_SCALAR)
		return a;
	if (a->type.oid == SAMPLED_SCALAR && b->type.oid == TEXTOID)
		return b;
	if (a->kind >= SHAPE_STRUCT && b->kind >= SHAPE_STRUCT)
	{
		for (int i = 0; i < list_length(b->names) && list_length(a->names) <= MAX_MERGED_FIELDS;
			 i++)
			a = merge_field(a, list_nth(b->names, i), list_nth(b->parts, i));
		if (list_length(a->names) <= MAX_MERGED_FIELDS)
			return a;
	}
	else if (a->kind == b->kind && a->kind >= SHAPE_ARRAY)
	{
		Shape *part = shapes_merge(linitial(a->parts), linitial(b->parts));

		if (part == linitial(a->parts))
			return a;
		if (!shape_is_variant(part))
			return shape_around(a->kind, part);
	}
	else if (a->kind == b->kind && a->type.oid == b->type.oid && a->type.typmod == b->type.typmod)
		return a;
	return shape_of_type(plain_type(JSONBOID));
}

/* Returns the name in the case that it was written in, which matters for a key in JSON. */
char *
written_name(Fragment fragment, int index)
{
	Token token = fragment.tokens[index];
	char *written =
		pnstrdup(fragment.text + token.start + (token.kind == TOKEN_QUOTED), strlen(token.value));

	return pg_strcasecmp(written, token.value) == 0 ? written : token.value;
}

static Shape *take_nested_shape(Cursor *cursor, int *closed);

/* The lexer reads >> as one token.  *closed counts the brackets that have been taken early. */
static void
take_closing(Cursor *cursor, int *closed)
{
	if (*closed == 0)
	{
		if (!token_is_among(peek(cursor), "> >> >>>"))
			syntax_error(cursor->fragment, cursor->next, "\">\"");
		*closed = (int) strlen(peek(cursor).value);
		cursor->next++;
	}
	(*closed)--;
}

static Shape *
take_fields(Cursor *cursor, ShapeKind kind, int *closed)
{
	Shape *shape = shape_with_fields(kind);

	do
	{
		if (!token_is_name(peek(cursor)))
			syntax_error(cursor->fragment, cursor->next, "a field's name");
		shape->names = lappend(shape->names, written_name(cursor->fragment, cursor->next++));
		take(cursor, ":");
		shape->parts = lappend(shape->parts, take_nested_shape(cursor, closed));
		if (*closed == 0)
			take(cursor, "not null");
		if (*closed == 0 && take(cursor, "comment"))
			take_string(cursor);
	} while (*closed == 0 && take(cursor, ","));
	return shape;
}

static Shape *
take_nested_shape(Cursor *cursor, int *closed)
{
	Shape *shape;

	check_stack_depth();
	if (take(cursor, "tinyint") || take(cursor, "byte"))
		return shape_of_tinyint();
	if (take(cursor, "sampled"))
		return shape_of_sampled();
	if (take(cursor, "array <"))
		shape = shape_around(SHAPE_ARRAY, take_nested_shape(cursor, closed));
	else if (take(cursor, "struct <"))
		shape = take_fields(cursor, SHAPE_STRUCT, closed);
	else if (take(cursor, "object <"))
		shape = take_fields(cursor, SHAPE_OBJECT, closed);
	else if (take(cursor, "map < string ,"))
		shape = shape_around(SHAPE_MAP, take_nested_shape(cursor, closed));
	else if (looking_at(cursor, "map <"))
		not_supported(cursor->fragment, cursor->next, "a map whose keys are not strings");
	else
		return shape_of_type(take_scalar_type(cursor));
	take_closing(cursor, closed);
	return shape;
}

/* Takes the name of a type. */
Shape *
take_shape(Cursor *cursor)
{
	int closed = 0;
	Shape *shape = take_nested_shape(cursor, &closed);

	if (closed > 0)
		syntax_error(cursor->fragment, cursor->next - 1, "as many \">\" as \"<\"");
	return shape;
}

/* Parses the name of a type, or a list of fields such as "id INT, name STRING". */
Shape *
shape_parse(const char *text)
{
	Cursor cursor = {script_lex_spark(text)};
	Token second = fragment_token(cursor.fragment, 1);
	Shape *shape;

	if (token_is_name(second) || token_is(second, ":"))
		shape = take_fields(&cursor, SHAPE_STRUCT, &(int){0});
	else
		shape = take_shape(&cursor);
	expect_end(&cursor, "the end of the type");
	return shape;
}

/* Returns a text from which shape_parse() gets the shape back, as far as Spark has its types. */
char *
shape_text(const Shape *shape)
{
	StringInfo fields = makeStringInfo();
	ListCell *name;
	ListCell *part;

	switch (shape->kind)
	{
		case SHAPE_SCALAR:
			if (type_kind(shape->type.oid) == KIND_OTHER ||
				(shape->type.oid == NUMERICOID && decimal_of(shape->type).precision == 0))
				return "variant";
			return shape->type.oid == UNKNOWNOID ? "string" : type_label(shape->type);
		case SHAPE_TINYINT:
			return "tinyint";
		case SHAPE_SAMPLED:
			return "sampled";
		case SHAPE_ARRAY:
			return psprintf("array<%s>", shape_text(linitial(shape->parts)));
		case SHAPE_MAP:
			return psprintf("map<string,%s>", shape_text(linitial(shape->parts)));
		case SHAPE_STRUCT:
		case SHAPE_OBJECT:
			break;
	}
	if (shape->names == NIL)
		return "variant";
	forboth (name, shape->names, part, shape->parts)
		appendStringInfo(fields, "%s%s:%s", fields->len > 0 ? "," : "",
						 spark_quote(lfirst(name), '`'), shape_text(lfirst(part)));
	return psprintf("%s<%s>", shape->kind == SHAPE_STRUCT ? "struct" : "object", fields->data);
}
