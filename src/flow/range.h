/*
 * range.h
 *	  A REPLACE WHERE predicate with its bounds worked out.
 */
#ifndef PIPELINE_RANGE_H
#define PIPELINE_RANGE_H

#include "nodes/primnodes.h"

typedef struct Range
{
	Expr *condition; /* on the target, as the first range table entry */
	List *values;	 /* what its bounds came to, as text */
} Range;

extern Range range_evaluate(Expr *predicate);
extern Range range_recall(Expr *predicate, List *values);
extern bool range_is_settled(Expr *predicate);
extern bool range_is_within(Expr *range, Expr *other);
extern bool range_excludes(Expr *range, Expr *other);
extern bool range_has_volatile_test(Expr *predicate);

#endif
