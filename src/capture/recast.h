/*
 * recast.h
 *	  Casting the values of one attribute in a change log.
 */
#ifndef PIPELINE_RECAST_H
#define PIPELINE_RECAST_H

#include "catalog/logs.h"

extern void log_recast(Oid source, const char *from, const char *to, int32 typmod,
					   Coverage coverage);

#endif
