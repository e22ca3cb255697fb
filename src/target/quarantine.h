/*
 * quarantine.h
 *	  The table beside a dataset that takes the rows which its expectations quarantine.
 */
#ifndef PIPELINE_QUARANTINE_H
#define PIPELINE_QUARANTINE_H

#include "catalog/datasets.h"
#include "target/target.h"

#define VIOLATIONS_COLUMN "_violations"

extern void quarantine_sync(Dataset *dataset);
extern void quarantine_add(Dataset *dataset, RowStore *rows, bool rows_may_repeat);
extern void quarantine_empty(const Dataset *dataset);

#endif
