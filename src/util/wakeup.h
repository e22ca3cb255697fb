/*
 * wakeup.h
 *	  Telling the launcher when a database next needs a worker.
 */
#ifndef PIPELINE_WAKEUP_H
#define PIPELINE_WAKEUP_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

typedef struct Wakeup
{
	Oid database; /* invalid for all of them */
	TimestampTz due;
	TimestampTz
		served; /* from a worker, the time up to which it has done what was due; else zero */
} Wakeup;

extern void wakeup_init(void);
extern bool wakeup_is_available(void);
extern void wakeup_at_commit(void);
extern void wakeup_post(Wakeup wakeup);
extern void wakeup_listen(void);
extern List *wakeup_take_all(void);

#endif
