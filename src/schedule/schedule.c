/*
 * schedule.c
 *	  Changing when a pipeline or dataset is updated.
 */
#include "postgres.h"

#include "pg/relation.h"
#include "pg/wakeup.h"
#include "schedule/cron.h"
#include "schedule/schedule.h"

/* Returns whether two timings would run an update at different times. */
bool
timings_differ(Timing a, Timing b)
{
	return a.kind != b.kind || a.seconds != b.seconds ||
		   !strings_equal(list_make2(a.cron, a.zone), list_make2(b.cron, b.zone));
}

/* Refuses what needs the background workers, unless the library has been preloaded. */
void
check_workers_are_available(const char *what)
{
	if (!wakeup_is_available())
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("%s needs pipeline_ext in shared_preload_libraries", what),
			errhint("Add it and restart the server, or have pg_cron CALL pipeline.run() instead."));
}

/* Refuses a timing by which nothing could update that pipeline or dataset.  It writes nothing. */
void
check_timing_can_be_served(Oid subject, const Timing *timing)
{
	if (timing->kind == SCHEDULE_EVERY || timing->kind == SCHEDULE_ON_UPDATE)
		check_workers_are_available("a schedule");
	else if (timing->kind == SCHEDULE_CRON)
		cron_check(subject, timing);
}

/* Saves the schedule with that timing.  The caller has locked its subject. */
void
define_schedule(Schedule *schedule, Timing timing)
{
	bool involves_cron = schedule->timing.kind == SCHEDULE_CRON || timing.kind == SCHEDULE_CRON;

	check_timing_can_be_served(schedule->subject, &timing);
	schedule->timing = timing;
	schedule_save(schedule);
	if (involves_cron)
		cron_sync(schedule);
	schedule_try_again(schedule->subject);
}

/* Cuts short the subject's wait for a retry, since what has just been changed may mend it. */
void
schedule_try_again(Oid subject)
{
	schedule_forget_failures(subject);
	wakeup_at_commit();
}
