/*
 * guard.h
 *	  Users' writes to a dataset.
 */
#ifndef PIPELINE_GUARD_H
#define PIPELINE_GUARD_H

#include "catalog/datasets.h"

extern void guard_install(const Dataset *dataset);
extern void guard_remove(Oid relid);
extern bool guard_is_whole(Oid relid);
extern bool guard_restore(const Dataset *dataset);

#endif
