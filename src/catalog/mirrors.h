/*
 * mirrors.h
 *	  The catalog of the state tables that a dataset's AUTO CDC flows share.
 *
 * They are the dataset's, so that what it remembers outlasts any of its flows.
 */
#ifndef PIPELINE_MIRRORS_H
#define PIPELINE_MIRRORS_H

#include "nodes/pg_list.h"

/* Their roles.  A dataset has at most one of each. */
#define MIRROR_LATEST "latest"
#define MIRROR_HISTORY "history"
#define MIRROR_USER_WRITES "user writes"

extern Oid mirror_find(Oid dataset, const char *role);
extern List *mirror_list(Oid dataset);
extern void mirror_register(Oid dataset, const char *role, Oid table);
extern void mirror_drop(Oid dataset, const char *role);
extern void mirror_save_rules(Oid dataset, const char *rules);
extern bool mirror_has_rules(Oid dataset, const char *rules);

#endif
