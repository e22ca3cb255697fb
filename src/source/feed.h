/*
 * feed.h
 *	  A table's change feed, in a form that a query can read in the table's place.
 */
#ifndef PIPELINE_FEED_H
#define PIPELINE_FEED_H

#include "source/table.h"

extern const char *feed_join_sql(void);
extern void feed_check_columns(Oid relid);
extern Changes *feed_begin(Oid relid, List *names);
extern Changes *feed_find(List *changes, Oid relid);
extern bool feed_order_is_used(Query *query);
extern void feed_number_existing(Query *query, int item, int64 sequence);
extern void feed_replace(Query *query, int item, List *changes);

#endif
