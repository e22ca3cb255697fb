/*
 * plan.h
 *	  Planning analyzed queries, keeping the plans, and running them into a sink.
 */
#ifndef PIPELINE_PLAN_H
#define PIPELINE_PLAN_H

#include "nodes/parsenodes.h"
#include "nodes/plannodes.h"

#include "util/rows.h"

/* What is worked out from one stored query.  It is emptied when anything it rests on changes. */
typedef struct PlanCache
{
	Oid key;
	bool valid;
	MemoryContext context;
	List *relids;
	List *items; /* of PlanInvalItem */
	List *plans;
	void *analysis; /* the caller's, in the context; NULL when the cache is new */
} PlanCache;

extern PlanCache *plan_cache_get(Oid key);
extern void plan_cache_depend(PlanCache *cache, Query *query);
extern void plan_cache_depend_on_relation(PlanCache *cache, Oid relid);
extern PlannedStmt *plan_cache_find(PlanCache *cache, const char *name, List *stores);
extern PlannedStmt *plan_cache_add(PlanCache *cache, const char *name, List *stores, Query *query);

extern PlannedStmt *plan_query(Query *query);
extern void plan_run(PlannedStmt *plan, List *stores, RowSink *sink, bool weighted);
extern Row *plan_fetch_row(Query *query);
extern void snapshot_see_own_writes(void);

#endif
