/*
 * metadata.h
 *	  What Citus' public catalogs tell of tables and their shards.
 */
#ifndef PIPELINE_METADATA_H
#define PIPELINE_METADATA_H

#include "catalog/pg_attribute.h"
#include "nodes/pg_list.h"

typedef enum DistributionKind
{
	DISTRIBUTION_NONE,
	DISTRIBUTION_HASH,
	DISTRIBUTION_REFERENCE,
	DISTRIBUTION_OTHER /* a single shard, replicated shards, or ranges */
} DistributionKind;

typedef struct Distribution
{
	DistributionKind kind;
	int32 colocation;
	char *column; /* NULL unless it is distributed by one */
	int64 shards;
} Distribution;

extern Distribution distribution_of(Oid relid);
extern FormData_pg_attribute distribution_column(Oid relid);
extern bool tables_are_colocated(Oid a, Oid b);
extern bool dataset_runs_by_shard(Oid relid);
extern void citus_use_one_connection(void);
extern void citus_keep_one_connection(void);

/* These are for a node that has shards. */
extern int64 shard_id(Oid shard);
extern Oid shard_table(Oid shard);
extern bool shard_can_be_split(Oid shard);
extern void shards_await_metadata(void);
extern Oid shard_find_beside(Oid shard, Oid table);
extern Oid shard_beside(Oid shard, Oid table);
extern List *shard_colocated_tables(Oid shard);

#endif
