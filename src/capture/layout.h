/*
 * layout.h
 *	  Creating and altering a change log and its row type.
 *
 * Columns are given as a list of the source's Form_pg_attribute.
 */
#ifndef PIPELINE_LAYOUT_H
#define PIPELINE_LAYOUT_H

#include "access/tupdesc.h"

#define NOT_LOGGED PG_INT32_MAX

/* Which of the log's entries have an attribute's values. */
typedef struct Coverage
{
	int32 since;	   /* those of this layout or a later one; or NOT_LOGGED */
	bool earlier_lost; /* if not, the others have what the column gave to existing rows */
} Coverage;

/* The names of the columns whose values an ALTER TABLE has changed. */
typedef struct Retyping
{
	List *widened;
	List *replaced;
} Retyping;

extern Oid layout_create(Oid source, List *columns);
extern void layout_allow_publishing(Oid log);
extern Coverage layout_coverage(TupleDesc logged, int position);
extern List *layout_complete_columns(Oid log, TupleDesc table);
extern bool layout_matches(Oid log, Oid source, List *columns, Retyping retyping);
extern List *layout_alter(Oid log, Oid source, List *columns, Retyping retyping);
extern void layout_rename(Oid log, const char *from, const char *to);
extern void layout_drop(Oid log);

#endif
