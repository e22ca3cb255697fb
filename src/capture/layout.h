/*
 * layout.h
 *	  Creating and altering a change log and its row type.
 *
 * Columns are given as a list of the source's Form_pg_attribute.
 */
#ifndef PIPELINE_LAYOUT_H
#define PIPELINE_LAYOUT_H

#include "access/tupdesc.h"

extern Oid layout_create(Oid source, List *columns);
extern void layout_allow_publishing(Oid log);
extern bool layout_matches(Oid log, List *columns);
extern List *layout_alter(Oid log, List *columns);
extern bool layout_lacks_earlier_values(TupleDesc logged, int position);
extern void layout_rename(Oid log, const char *from, const char *to);
extern void layout_drop(Oid log);

#endif
