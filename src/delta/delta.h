/*
 * delta.h
 *	  From a query and its sources' changes to its result's changes.  See the README here.
 */
#ifndef PIPELINE_DELTA_H
#define PIPELINE_DELTA_H

#include "source/table.h"
#include "util/plan.h"

/* A query cut into stages, which keep their results in tables, and a linear query over them. */
typedef struct DeltaPlan
{
	List *stages; /* of Stage, each before those that read it */
	Query *root;
	char *obstacle; /* why the query cannot be maintained, or NULL */
	bool bound;		/* the stages have their tables */
} DeltaPlan;

/* A block that is not linear. */
typedef struct Stage
{
	char *name;	  /* stands for its table until the plan is bound */
	Query *input; /* linear; its first columns are the keys */
	int key_count;
	List *partials; /* of Partial: the table's columns after the keys */
	TupleDesc desc;
	Oid table;
} Stage;

extern DeltaPlan *delta_plan(Query *query);
extern bool delta_bind(DeltaPlan *plan, PlanCache *cache, List *tables);
extern List *delta_create_tables(DeltaPlan *plan, Oid dataset);
extern void delta_rebuild_stages(DeltaPlan *plan);
extern bool delta_advance_stages(DeltaPlan *plan, PlanCache *cache, List **changes);

extern bool linear_is_changed(Query *query, List *changes);
extern Query *linear_delta(Query *query, List *changes);

#endif
