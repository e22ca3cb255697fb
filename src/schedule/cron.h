/*
 * cron.h
 *	  The pg_cron job behind SCHEDULE CRON.
 */
#ifndef PIPELINE_CRON_H
#define PIPELINE_CRON_H

#include "catalog/schedules.h"

extern void cron_init(void);
extern void cron_follow(Schedule *schedule);
extern void cron_follow_owners(void);
extern void cron_check(Oid subject, const Timing *timing);
extern void cron_sync(const Schedule *schedule);
extern bool cron_job_is_missing(const Schedule *schedule);
extern void cron_repair(Schedule *schedule);
extern void cron_remove(const Schedule *schedule);
extern void cron_remove_orphans(void);

#endif
