/*
 * stream.h
 *	  How a stored query marks the tables that it reads as streams.
 */
#ifndef PIPELINE_STREAM_H
#define PIPELINE_STREAM_H

#include "nodes/parsenodes.h"

extern char *stream_marker_sql(bool skip_changes);
extern bool rte_is_stream(const RangeTblEntry *rte);
extern bool rte_skips_changes(const RangeTblEntry *rte);
extern bool query_reads_stream(Query *query);
extern bool query_reads_only_streams(Query *query);
extern Query *streams_replace(Query *query, List *changes);

#endif
