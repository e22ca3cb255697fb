/*
 * manifest.h
 *	  The catalog of what a dump held, and of what its restore has brought.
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

/* A summary of a table's rows, which a dump and its restore leave as it is. */
typedef struct Census
{
	int64 rows;
	uint64 checksum; /* a sum, so that the partitions' add up to the table's */
	bool updated;	 /* an UPDATE wrote one of the rows; a dump does not keep this */
} Census;

extern List *manifest_candidates(Snapshot snapshot, int32 flow);
extern List *manifest_restored(Snapshot snapshot, int32 flow);
extern Census manifest_census(int32 flow, Oid relid);
extern void manifest_forget(int32 flow);
extern bool manifest_lacks_definition(Oid dataset);
extern void manifest_confirm_definition(Oid dataset);
extern void manifest_forget_relations(List *relids);
extern Census arrival_find(Oid relid);
extern void arrival_save(Oid relid, Census census);

#endif
