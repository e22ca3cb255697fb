/*
 * types.h
 *	  Spark's types, and the ones of PostgreSQL's that stand for them.
 */
#ifndef PIPELINE_DIALECT_TYPES_H
#define PIPELINE_DIALECT_TYPES_H

#include "nodes/nodes.h"

#include "syntax/cursor.h"

#define MAX_DECIMAL_PRECISION 38
#define TINYINT_DIGITS 3

/* Of two different kinds, wider_type() has the rule under the later one. */
typedef enum TypeKind
{
	KIND_NULL, /* the type of the literal NULL */
	KIND_BOOLEAN,
	KIND_INTEGER,
	KIND_DECIMAL,
	KIND_FLOAT,
	KIND_DATE,
	KIND_TIMESTAMP,
	KIND_INTERVAL,
	KIND_BINARY,
	KIND_ARRAY,
	KIND_OTHER, /* a type that Spark does not have, such as uuid */
	KIND_STRING,
	KIND_JSON /* a variant, or a struct, map or array that is held in jsonb */
} TypeKind;

/*
 * This stands in for the type of a number or a boolean in a sample of JSON documents.  Merging it
 * with a string gives a string, and otherwise settled_shape() makes it SHAPE_SAMPLED.
 */
#define SAMPLED_SCALAR JSONPATHOID

typedef struct SqlType
{
	Oid oid;
	int32 typmod;
} SqlType;

typedef struct Decimal
{
	int precision; /* 0 for a numeric that has none */
	int scale;
} Decimal;

typedef enum ShapeKind
{
	SHAPE_SCALAR,
	SHAPE_TINYINT, /* held in a smallint */
	SHAPE_SAMPLED, /* a variant in which a sample had only numbers and booleans */
	SHAPE_ARRAY,
	SHAPE_MAP,
	SHAPE_STRUCT,
	SHAPE_OBJECT /* a struct that may have more fields than are known */
} ShapeKind;

/* One of Spark's types in full, with what jsonb does not tell of a nested one. */
typedef struct Shape
{
	ShapeKind kind;
	SqlType type;
	List *names; /* of a struct's fields, as they were written */
	List *parts; /* the shapes of those, or the one of an array's or a map's values */
} Shape;

static inline SqlType
plain_type(Oid oid)
{
	return (SqlType){oid, -1};
}

extern TypeKind type_kind(Oid type);
extern TypeKind kind_of(Node *value);
extern bool kind_is_number(TypeKind kind);
extern SqlType type_of(Node *value);
extern SqlType element_type(SqlType array);
extern SqlType array_type(SqlType element);
extern SqlType wider_type(SqlType a, SqlType b);
extern Decimal decimal_of(SqlType type);
extern SqlType decimal_type(int precision, int scale);
extern char *type_label(SqlType type);

extern SqlType take_scalar_type(Cursor *cursor);

/* shapes.c */
extern Shape *shape_of_type(SqlType type);
extern Shape *shape_of_tinyint(void);
extern Shape *shape_of_sampled(void);
extern Shape *shape_around(ShapeKind kind, Shape *part);
extern Shape *shape_with_fields(ShapeKind kind);
extern Shape *shape_part_named(const Shape *shape, const char *name);
extern bool type_has_shapes(Oid type);
extern bool shape_is_variant(const Shape *shape);
extern bool shape_is_open(const Shape *shape);
extern bool shapes_equal(const Shape *a, const Shape *b);
extern Shape *shapes_merge(Shape *a, Shape *b);
extern Shape *take_shape(Cursor *cursor);
extern Shape *shape_parse(const char *text);
extern char *shape_text(const Shape *shape);
extern char *written_name(Fragment fragment, int index);

#endif
