/*
 * rebind.h
 *	  Taking stored queries out of the way while a column that they read changes its type.
 */
#ifndef PIPELINE_REBIND_H
#define PIPELINE_REBIND_H

#include "nodes/pg_list.h"

extern List *rebind_detach(Oid relid, const char *column);
extern void rebind_restore(List *detached);

#endif
