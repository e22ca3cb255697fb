/*
 * bucket.h
 *	  Expressions that put times into buckets, and the range of times that a bucket has.
 */
#ifndef PIPELINE_BUCKET_H
#define PIPELINE_BUCKET_H

#include "datatype/timestamp.h"
#include "nodes/primnodes.h"

typedef struct Bucket
{
	FuncExpr *call; /* gives the start of the bucket, as a time or a date */
	Expr *time;		/* a timestamp or timestamptz */
	Interval length;
} Bucket;

/* The times of one bucket are from "start" to before "end". */
typedef struct BucketRange
{
	Timestamp start;
	Timestamp end;
	bool is_exact; /* otherwise it may have times of other buckets too, and includes its end */
} BucketRange;

extern Bucket *bucket_of(Node *expr);
extern BucketRange bucket_range(const Bucket *bucket, Datum start);

#endif
