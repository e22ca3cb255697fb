/*
 * census.h
 *	  Summing up a source's rows, to tell whether a restore has brought those of the dump.
 */
#ifndef PIPELINE_CENSUS_H
#define PIPELINE_CENSUS_H

#include "catalog/manifest.h"

extern bool census_can_scan(Oid relid);
extern Census census_take(Oid relid, Snapshot snapshot);
extern void census_add(Census *total, Census part);
extern bool census_equal(Census a, Census b);
extern void census_follow_trigger(Oid relid, const char *name);

#endif
