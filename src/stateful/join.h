/*
 * join.h
 *	  A join of two streams.
 */
#ifndef PIPELINE_JOIN_H
#define PIPELINE_JOIN_H

#include "stateful/operator.h"

#define UNBOUNDED PG_INT64_MAX

/* A side's rows have a time or an expiry, a number, and then the columns that the query uses. */
#define ROW_ID 1
#define FIRST_JOINED 2

typedef struct Side
{
	Query *input;
	List *items;   /* range table indexes */
	List *columns; /* Vars */
	List *labels;  /* of those, which are numbered as the query comes to use them */
	Var *time;	   /* NULL without a time bound */
	int64 lag;
	int64 reach; /* a match's time is at most this much later than a row's; or UNBOUNDED */
	State *rows;
	State *matched; /* the numbers of the rows that have a match, if the others are output too */
} Side;

typedef struct StreamJoin
{
	Operator op;
	Side sides[2];
	Expr *condition; /* on the sides' rows, as range table entries 1 and 2 */
} StreamJoin;

extern void join_find_bounds(const StreamPlan *plan, Query *query, Side *sides, List *conditions);
extern void join_advance(Operator *op, StreamRun *stream, RowSink *output);

#endif
