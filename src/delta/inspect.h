/*
 * inspect.h
 *	  What a rewritten query reads, and whether its result depends on anything else.
 */
#ifndef PIPELINE_INSPECT_H
#define PIPELINE_INSPECT_H

#include "nodes/parsenodes.h"

#include "catalog/flows.h"

typedef struct Reading
{
	Input input;
	char *obstacle;		/* why its changes do not tell how the query's result changes, or NULL */
	bool can_be_copied; /* in spite of the obstacle, a stage could keep a copy of its rows */
	bool polled;		/* only stages that each refresh computes again read it */
} Reading;

/* inspect.c */
extern List *inspect_readings(Query *query);
extern void inspect_add_columns(List *readings, Oid source, List *columns);
extern bool reads_tables(Node *node);
extern bool has_whole_row(Query *query);
extern bool is_correlated(Node *node);
extern bool reads_outer_query(Node *expr);
extern bool query_is_grouped(const Query *query);
extern List *jointree_items(Node *jointree, bool with_joins);

/* hidden_inputs.c */
extern char *inspect_hidden_inputs(Node *node);
extern bool inspect_reads_clock(Node *node);
extern bool inspect_reads_only_clock(Node *node);

/* ctes.c */
extern Query *inline_ctes(Query *query);

#endif
