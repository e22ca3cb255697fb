/*
 * order_scan.h
 *	  Reading a partition of a stage's table in row order, from any position.
 */
#ifndef PIPELINE_ORDER_SCAN_H
#define PIPELINE_ORDER_SCAN_H

#include "access/sdir.h"

#include "delta/partitions.h"

typedef struct OrderScan OrderScan;

extern char *order_index_signature(const PartitionStage *stage);
extern void order_index_ensure(Stage *stage, Target *table);

extern OrderScan *order_scan_begin(PartitionStage *stage, Target *table, SortSupport keys);
extern void order_scan_seek(OrderScan *scan, Row from, int key_count, ScanDirection direction);
extern TupleTableSlot *order_scan_next(OrderScan *scan);
extern void order_scan_end(OrderScan *scan);

#endif
