/*
 * worker.h
 *	  The background processes that serve schedules.
 */
#ifndef PIPELINE_WORKER_H
#define PIPELINE_WORKER_H

#include "postmaster/bgworker.h"

extern int max_workers;

extern void launcher_register(void);
extern PGDLLEXPORT void pipeline_launcher_main(Datum argument);
extern PGDLLEXPORT void pipeline_worker_main(Datum argument);

#endif
