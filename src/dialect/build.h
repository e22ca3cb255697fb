/*
 * build.h
 *	  Making PostgreSQL's expressions for Spark's.
 */
#ifndef PIPELINE_DIALECT_BUILD_H
#define PIPELINE_DIALECT_BUILD_H

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_node.h"

#include "dialect/dialect.h"
#include "dialect/tree.h"
#include "dialect/types.h"
#include "pg/identity.h"

#define LIBRARY SPARK_SCHEMA "."
#define ANY_NUMBER PG_INT32_MAX

/* A function, operator or construct whose arguments have been translated. */
typedef struct Call
{
	ParseState *pstate;
	FuncCall *raw;
	const char *name;
	List *arguments;
	List *aliases; /* that its other parts can name */
} Call;

/* How to translate the calls that have one of the names.  A table of these ends with no names. */
typedef struct Rule
{
	const char *names;
	int fewest; /* arguments */
	int most;
	Node *(*translate)(const Call *call);
} Rule;

static inline Node *
argument(const Call *call, int index)
{
	return list_nth(call->arguments, index);
}

static inline bool
call_is(const Call *call, const char *names)
{
	return name_is_among(call->name, names);
}

/* build.c */
extern Node *native(ParseState *pstate, const char *sql, ...);
extern Node *native_raw(ParseState *pstate, Node *raw);
extern Node *native_call(ParseState *pstate, List *name, List *arguments);
extern Node *native_cast(Node *value, SqlType type);
extern List *all_analyzed(List *values);
extern char *constant_text(Node *value);
extern bool is_library_call(Node *value, const char *names);
extern COMPAT_NORETURN void refuse(const char *what, const char *hint);
extern COMPAT_NORETURN void refuse_call(const Call *call);

/* casts.c */
extern Node *spark_cast(ParseState *pstate, Node *value, SqlType type, bool or_null);
extern Node *cast_to(ParseState *pstate, Node *value, Oid type);
extern Node *as_tinyint(ParseState *pstate, Node *value, bool or_null);
extern SqlType common_type(List *values);
extern List *cast_alike(ParseState *pstate, List *values);
extern Node *as_output(Node *value);

/* operators.c */
extern const Rule operator_rules[];
extern void check_comparable(ParseState *pstate, Node *a, Node *b, bool is_ordered);
extern Node *divide_decimals(ParseState *pstate, Node *a, Node *b, SqlType type);

/* origins.c */
extern Node *with_known_precision(ParseState *pstate, Node *column);
extern Shape *known_shape(ParseState *pstate, Node *value);
extern Shape *merged_shape(ParseState *pstate, Node *value);
extern bool is_tinyint(ParseState *pstate, Node *value);
extern bool is_untyped_part(ParseState *pstate, Node *value);
extern void check_same_shape(ParseState *pstate, List *values);

/* nested.c */
extern const Rule nested_rules[];
extern Node *unwrapped_array(ParseState *pstate, Node *value);
extern Node *field_of(ParseState *pstate, Node *value, const char *name);
extern RowExpr *fields_of(ParseState *pstate, Node *value);

/* functions.c */
extern const Rule function_rules[];
extern Node *call_function(const Call *call);
extern bool library_has(const char *name);

#endif
