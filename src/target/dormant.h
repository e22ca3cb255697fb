/*
 * dormant.h
 *	  Putting a table's hash index to sleep while nothing looks rows up in it.
 */
#ifndef PIPELINE_DORMANT_H
#define PIPELINE_DORMANT_H

#include "target/target.h"

extern void hash_index_suspend(Target *target);
extern void hash_index_resume(Target *target);
extern void hash_index_drop_suspended(Oid relid);

#endif
