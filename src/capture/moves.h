/*
 * moves.h
 *	  Recognizing the rows that an UPDATE moves from one partition of a source to another.
 */
#ifndef PIPELINE_MOVES_H
#define PIPELINE_MOVES_H

#include "executor/tuptable.h"

extern void moves_init(void);
extern bool move_begins(Oid source, TupleTableSlot *deleted, bool has_key);
extern bool move_ends(Oid source, TupleTableSlot *inserted, bool *new_key);

#endif
