/*
 * mirror.h
 *	  State tables that have some of their dataset's columns, by name.
 */
#ifndef PIPELINE_MIRROR_H
#define PIPELINE_MIRROR_H

#include "commands/trigger.h"

#include "catalog/mirrors.h"

/* Among users' writes, this value in this column marks a row that was added. */
#define MIRROR_KIND_COLUMN "pipeline kind"
#define MIRROR_ADDED 'i'

extern Oid mirror_create(Oid dataset, const char *role, TupleDesc desc);
extern void mirror_reshape(Oid table, TupleDesc desc);
extern void mirror_add_defaulted(Oid table, TupleDesc dataset, List *columns);
extern bool mirror_can_follow(Oid table, TupleDesc desc);
extern void mirror_follow_types(Oid table, TupleDesc desc);
extern void mirror_note_write(Oid table, TriggerData *trigger);

#endif
