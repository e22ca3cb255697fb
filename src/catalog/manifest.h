/*
 * manifest.h
 *	  The catalog of which tables held rows for each flow when a dump was made.
 */
#ifndef PIPELINE_MANIFEST_H
#define PIPELINE_MANIFEST_H

#include "nodes/pg_list.h"
#include "utils/snapshot.h"

/* A table that a flow would miss the rows of. */
typedef enum HoldingKind
{
	HOLDING_CATALOG = 'c', /* a table of the catalog, which is known to have rows for the flow */
	HOLDING_TABLE = 't',   /* its dataset, or some state */
	HOLDING_LOG = 'l',
	HOLDING_SOURCE = 's'
} HoldingKind;

typedef struct Holding
{
	int32 flow;
	HoldingKind kind;
	Oid relid;
	Oid source; /* of a log */
} Holding;

extern List *manifest_candidates(Snapshot snapshot, int32 flow);
extern List *manifest_restored(Snapshot snapshot, int32 flow);
extern void manifest_forget(int32 flow);

#endif
