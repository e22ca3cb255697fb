/*
 * bounds.h
 *	  What a partition's bounds say about its rows, in a form that outlives the partition.
 */
#ifndef PIPELINE_CAPTURE_BOUNDS_H
#define PIPELINE_CAPTURE_BOUNDS_H

#include "capture/log.h"

/* A test that all of a partition's rows pass. */
typedef struct Bound
{
	ChangeKind kind; /* one of the CHANGE_BOUND kinds */
	char *column;
	Datum value;
} Bound;

extern List *bounds_of_partition(Oid partition, Oid source);
extern List *bounds_conditions(Oid source, List *bounds);

#endif
