/*
 * cluster.h
 *	  CLUSTER BY: an index on some columns, and each batch written in its order.
 */
#ifndef PIPELINE_CLUSTER_H
#define PIPELINE_CLUSTER_H

#include "catalog/datasets.h"
#include "target/target.h"

typedef struct Sorter Sorter;

extern List *cluster_columns_of(const Dataset *dataset);
extern char *cluster_find_restored(Oid relid);
extern bool cluster_define(Dataset *dataset, List *names);
extern Sorter *sorter_begin(Target *target);
extern RowSink *sorter_sink(Sorter *sorter);
extern void sorter_finish(Sorter *sorter, RowSink *sink);

#endif
