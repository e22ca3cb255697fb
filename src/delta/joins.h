/*
 * joins.h
 *	  Ordering, netting and looking into joins.  The README has the rules.
 */
#ifndef PIPELINE_JOINS_H
#define PIPELINE_JOINS_H

#include "delta/stage.h"

/* linear.c */
extern void join_start_from(Query *query, int first);
extern Query *join_term(Query *query, int changed_item, List *old_items, DeltaRun *run);

/* netted_join.c */
extern bool join_multiplies(Query *query, List *changes);
extern Query *netted_join_terms(Query *query, DeltaRun *run);
extern Query *netted_query(Query *weighted);

/* union_terms.c */
extern bool is_opaque_union(Query *query);
extern List *join_for_each_arm(Query *query, int changed_item);

/* probes.c */
extern List *probes_of_joins(Query *query);

#endif
