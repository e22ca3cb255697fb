/*
 * zones.h
 *	  The index of a change log: a bound on the stamps in every few pages.
 */
#ifndef PIPELINE_ZONES_H
#define PIPELINE_ZONES_H

#include "storage/itemptr.h"
#include "utils/relcache.h"

#include "catalog/flows.h"

#define ZONES_METHOD "pipeline_zones"

typedef void (*PagesVisitor)(BlockNumber first, BlockNumber last, void *argument);

extern void zones_index_row(Relation log, ItemPointer tid, Datum *values, bool *isnull);
extern void zones_visit(Relation log, Stamp since, PagesVisitor visit, void *argument);
extern BlockNumber zones_count_pages(Relation log, Stamp since);

#endif
