/*
 * dependencies.h
 *	  What a stored query uses, and what a drop would take, according to pg_depend.
 */
#ifndef PIPELINE_DEPENDENCIES_H
#define PIPELINE_DEPENDENCIES_H

#include "nodes/parsenodes.h"

extern List *view_dependencies(Oid view);
extern bool foresee_drop(List *relids, List *functions, DropBehavior behavior, List **dropped,
						 List **altered);

#endif
