/*
 * record.h
 *	  Recording a table's changes in the logs that it feeds.
 */
#ifndef PIPELINE_RECORD_H
#define PIPELINE_RECORD_H

#include "capture/log.h"

/* The way from a leaf to one of its logs. */
typedef struct Route Route;

extern bool record_is_wanted(Relation leaf);
extern void record_insert(Relation leaf, TupleTableSlot *row);
extern void record_delete(Relation leaf, TupleTableSlot *row, CommandId command);
extern void record_marker(Oid source, ChangeKind kind);
extern void record_marker_at(Oid source, ChangeKind kind, ChangePlace place);
extern ChangePlace record_marker_place(void);
extern void record_bounds(Oid source, List *bounds);
extern Route *record_route(Relation leaf, Oid source);
extern bool record_copied_row(Route *route, ChangeKind kind, TupleTableSlot *row,
							  ChangePlace place);
extern List *record_captured_sources(Oid relid);

#endif
