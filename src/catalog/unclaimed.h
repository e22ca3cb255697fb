/*
 * unclaimed.h
 *	  Finding a pipeline's objects when the catalog has no row for them.
 */
#ifndef PIPELINE_UNCLAIMED_H
#define PIPELINE_UNCLAIMED_H

#include "nodes/pg_list.h"

extern Oid unclaimed_anchor(const char *pipeline);
extern List *unclaimed_schemas(void);

#endif
