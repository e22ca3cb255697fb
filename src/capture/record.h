/*
 * record.h
 *	  Recording a table's changes in the logs that it feeds.
 */
#ifndef PIPELINE_RECORD_H
#define PIPELINE_RECORD_H

#include "capture/log.h"

extern bool record_is_wanted(Relation leaf);
extern void record_insert(Relation leaf, TupleTableSlot *row);
extern void record_delete(Relation leaf, TupleTableSlot *row, CommandId command);
extern void record_marker(Oid source, ChangeKind kind);
extern List *record_captured_sources(Oid relid);

#endif
