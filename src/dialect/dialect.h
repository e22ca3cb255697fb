/*
 * dialect.h
 *	  Queries and expressions in Spark's dialect.  See README.md.
 */
#ifndef PIPELINE_DIALECT_H
#define PIPELINE_DIALECT_H

#include "parser/parse_node.h"

#include "syntax/cursor.h"

/* What a query has in either dialect, and so is left to the caller. */
typedef struct DialectHost
{
	/* Takes a stream or a reader, and returns its raw FROM item.  Returns NULL if none is next. */
	Node *(*take_stream)(Cursor *cursor, void *argument);
	void *argument;

	/* The query may have a column that stars must leave out. */
	bool hides_columns;

	/* Returns the columns that a star with that qualifier stands for. */
	RowExpr *(*star_columns)(ParseState *pstate, List *qualifier, int location);
} DialectHost;

/* parse.c */
extern Node *dialect_parse_query(Fragment fragment, const DialectHost *host);
extern Node *dialect_parse_expression(Fragment fragment, const DialectHost *host);
extern Node *dialect_parse_outline(Fragment fragment, const DialectHost *host);

/* translate.c */
extern Query *dialect_analyze(ParseState *pstate, RawStmt *statement, const DialectHost *host);

/* build.c */
extern Node *in_binary_order(ParseState *pstate, Node *value);

/* casts.c */
extern void dialect_check_stored(Query *query, Oid table);

/* origins.c */
extern void dialect_check_outputs(Query *query);

/* hints.c */
extern void dialect_hint(void *fragment);
extern void dialect_warn_of_patterns(Query *query);

#endif
