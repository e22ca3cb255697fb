/*
 * row_limits.c
 *	  Finding subqueries of which only the first rows of each window partition are read.
 */
#include "postgres.h"

#include "delta/stage.h"

void
limit_ranked_rows(Query *level)
{
}
