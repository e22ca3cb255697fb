/*
 * replication.h
 *	  Datasets whose rows a subscription brings from another server.
 */
#ifndef PIPELINE_REPLICATION_H
#define PIPELINE_REPLICATION_H

#include "catalog/datasets.h"

extern bool replication_feeds_catalog(void);
extern bool replication_feeds_dataset(const Dataset *dataset);
extern void replication_check_catalog_is_local(void);
extern void replication_check_dataset_is_local(const Dataset *dataset);
extern void replication_take_over_catalog(void);

#endif
