#include "postgres.h"

#include "ddl/cron.h"

void
cron_sync(const Schedule *schedule)
{
	if (schedule->timing.kind == SCHEDULE_CRON)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("SCHEDULE CRON is not supported by this version of pipeline_ext"));
}

void
cron_remove(const Schedule *schedule)
{
}
