/*
 * temporary.h
 *	  Temporary views, which the rest of their text can read.
 */
#ifndef PIPELINE_TEMPORARY_H
#define PIPELINE_TEMPORARY_H

#include "nodes/parsenodes.h"
#include "utils/queryenvironment.h"

#include "catalog/pipelines.h"
#include "ddl/script.h"

/* What a query is defined among. */
typedef struct QueryScope
{
	List *temporary_views;
	Oid dataset;		/* whose definition it states again, if any */
	Pipeline *pipeline; /* that is being deployed, or NULL */
	int changes;		/* how often the text has dropped a dataset or changed one's columns */
} QueryScope;

typedef struct TemporaryView
{
	char *name;
	Query *query;

	/* To analyze it again, after such a change. */
	Fragment text;
	List *settings;
	List *known;	 /* the views before it, in a list that may grow, */
	int known_count; /* and how many they were */
	int changes;	 /* the scope's count when it was last analyzed */
} TemporaryView;

extern TemporaryView *temporary_view_find(List *views, const RangeVar *name);
extern void temporary_view_add(QueryScope *scope, const RangeVar *name, Fragment text,
							   Query *query);
extern QueryEnvironment *temporary_views_environment(List *views);
extern void temporary_views_expand(Query *query, List *views);

#endif
