/*
 * stream.h
 *	  How a stored query marks the tables that it reads as streams.
 */
#ifndef PIPELINE_STREAM_H
#define PIPELINE_STREAM_H

#include "nodes/parsenodes.h"

typedef enum StreamMode
{
	STREAM_INSERTS,
	STREAM_SKIP_CHANGES,
	STREAM_CHANGE_FEED
} StreamMode;

extern StreamMode stream_mode_named(const char *option);
extern char *stream_marker_sql(StreamMode mode, int64 max_rows);
extern bool rte_is_stream(const RangeTblEntry *rte);
extern StreamMode rte_stream_mode(const RangeTblEntry *rte);
extern int64 rte_stream_max_rows(const RangeTblEntry *rte);
extern bool query_reads_stream(Query *query);
extern bool query_reads_only_streams(Query *query);
extern Query *streams_replace(Query *query, List *changes);
extern Query *streams_number_existing(Query *query, int64 sequence);

#endif
