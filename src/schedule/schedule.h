/*
 * schedule.h
 *	  Changing when a pipeline or dataset is updated.
 */
#ifndef PIPELINE_SCHEDULE_H
#define PIPELINE_SCHEDULE_H

#include "catalog/schedules.h"

extern bool timings_differ(Timing a, Timing b);
extern void check_workers_are_available(const char *what);
extern void check_timing_can_be_served(Oid subject, const Timing *timing);
extern void define_schedule(Schedule *schedule, Timing timing);
extern void schedule_try_again(Oid subject);

#endif
