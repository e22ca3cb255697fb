/*
 * unclaimed.h
 *	  Finding a pipeline's objects when the catalog has no row for them.
 */
#ifndef PIPELINE_UNCLAIMED_H
#define PIPELINE_UNCLAIMED_H

#include "nodes/pg_list.h"

extern Oid unclaimed_anchor(const char *pipeline);
extern List *unclaimed_schemas(void);
extern void unclaimed_disown_dataset(Oid relid);
extern List *unclaimed_forget_leftovers(void);

#endif
