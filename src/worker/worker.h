/*
 * worker.h
 *	  The background processes that serve schedules and hooks.
 */
#ifndef PIPELINE_WORKER_H
#define PIPELINE_WORKER_H

#include "postmaster/bgworker.h"

/* A worker shares two queues with the launcher: its tasks, and then its answers. */
#define QUEUE_SIZE ((Size) 16384)

extern int max_workers;
extern int hook_timeout_ms;

extern void launcher_register(void);
extern PGDLLEXPORT void pipeline_launcher_main(Datum argument);
extern PGDLLEXPORT void pipeline_worker_main(Datum argument);

#endif
