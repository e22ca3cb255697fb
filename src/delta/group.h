/*
 * group.h
 *	  The stage that keeps a row for each group.
 */
#ifndef PIPELINE_GROUP_H
#define PIPELINE_GROUP_H

#include "delta/delta.h"

extern Query *group_split(DeltaPlan *plan, Query *query);
extern Query *group_query(Stage *stage);
extern List *group_key_columns(Stage *stage);
extern Changes *group_advance(Stage *stage, PlanCache *cache, List *changes);

#endif
