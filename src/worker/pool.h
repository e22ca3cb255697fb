/*
 * pool.h
 *	  The launcher's worker processes.
 */
#ifndef PIPELINE_POOL_H
#define PIPELINE_POOL_H

#include "postmaster/bgworker.h"

#include "worker/agenda.h"

extern BackgroundWorker describe_process(const char *type, const char *function);

extern void pool_init(void);
extern TimestampTz pool_tend(TimestampTz now);
extern int pool_count_busy(TaskKind kind);
extern bool pool_assign(Job *job, TimestampTz now);

#endif
