/*
 * conditions.c
 *	  Taking the conditions that every arm of an OR repeats out of it.
 */
#include "postgres.h"

#include "delta/stage.h"

void
factor_conditions(Query *level)
{
}
