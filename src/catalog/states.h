/*
 * states.h
 *	  The catalog of what the state tables of flows hold.
 */
#ifndef PIPELINE_STATES_H
#define PIPELINE_STATES_H

#include "nodes/pg_list.h"

/*
 * A label says what a column holds by its place in the flow's query, as in "sum of aggregate 2 of
 * 3".  It has no name or OID in it, so it outlasts renames, wider types and dumps, and lets a later
 * planner find the column in whatever order it would lay the table out.
 */
typedef struct StateLayout
{
	char *signature; /* what the table's rows are */
	List *labels;	 /* String nodes */
	bool unlabelled; /* its columns are in the order that format 1 gave them */
} StateLayout;

extern StateLayout *state_layout_find(Oid table);
extern void state_layout_save(Oid table, const char *signature, List *labels);
extern bool state_layout_confirm(Oid table, const char *signature, List *labels);
extern Node *state_label(const char *what, int index, int count);
extern List *state_labels(const char *what, int count);
extern void state_layout_forget(Oid table);

#endif
