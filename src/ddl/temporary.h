/*
 * temporary.h
 *	  Temporary views, which the rest of their text can read.
 */
#ifndef PIPELINE_TEMPORARY_H
#define PIPELINE_TEMPORARY_H

#include "nodes/parsenodes.h"
#include "utils/queryenvironment.h"

typedef struct TemporaryView
{
	char *name;
	Query *query;
} TemporaryView;

extern TemporaryView *temporary_view_find(List *views, const RangeVar *name);
extern QueryEnvironment *temporary_views_environment(List *views);
extern void temporary_views_expand(Query *query, List *views);

#endif
