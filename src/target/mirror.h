/*
 * mirror.h
 *	  State tables that have some of their dataset's columns, by name.
 */
#ifndef PIPELINE_MIRROR_H
#define PIPELINE_MIRROR_H

#include "executor/tuptable.h"
#include "utils/relcache.h"

/* Their roles.  A dataset has at most one of each, which its flows share. */
#define MIRROR_LATEST "AUTO CDC: the latest event of each key"
#define MIRROR_HISTORY "AUTO CDC: every event"
#define MIRROR_USER_DELETES "AUTO CDC: what users have deleted since the last refresh"

extern Oid mirror_find(Oid dataset, const char *role);
extern bool is_mirror(Oid table);
extern Oid mirror_create(Oid dataset, const char *role, TupleDesc desc);
extern void mirror_reshape(Oid table, TupleDesc desc);
extern void mirror_follow_types(Oid table, TupleDesc desc);
extern bool mirror_sees_update(Oid table, TupleTableSlot *before, TupleTableSlot *after);
extern void mirror_note_deletes(Oid table, Relation dataset, TupleTableSlot *row);

#endif
