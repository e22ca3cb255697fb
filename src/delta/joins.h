/*
 * joins.h
 *	  Ordering, netting and looking into joins.  JOINS.md has the rules.
 */
#ifndef PIPELINE_JOINS_H
#define PIPELINE_JOINS_H

#include "delta/stage.h"

/* linear.c */
extern void join_start_from(Query *query, int first);

/* netted_join.c */
extern bool join_multiplies(Query *query, List *changes);
extern Query *netted_join_terms(Query *query, DeltaRun *run);
extern Query *netted_query(Query *weighted);

/* probes.c */
extern List *probes_of_joins(Query *query);

#endif
