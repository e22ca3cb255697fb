/*
 * temporary.h
 *	  Temporary views, which the rest of their text can read.
 */
#ifndef PIPELINE_TEMPORARY_H
#define PIPELINE_TEMPORARY_H

#include "nodes/parsenodes.h"
#include "utils/queryenvironment.h"

#include "catalog/pipelines.h"

typedef struct TemporaryView
{
	char *name;
	Query *query;
} TemporaryView;

/* What a query is defined among. */
typedef struct QueryScope
{
	List *temporary_views;
	Oid dataset;		/* whose definition it states again, if any */
	Pipeline *pipeline; /* that is being deployed, or NULL */
} QueryScope;

extern TemporaryView *temporary_view_find(List *views, const RangeVar *name);
extern QueryEnvironment *temporary_views_environment(List *views);
extern void temporary_views_expand(Query *query, List *views);

#endif
