/*
 * worker.c
 *	  Refreshing the datasets of one database that are due.
 *
 * A dataset is due at whole periods after its last refresh.  A refresh that finds nothing new
 * leaves no record, so the launcher remembers up to when each database has been served.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "tcop/tcopprot.h"
#include "utils/backend_status.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/schedules.h"
#include "catalog/shared.h"
#include "refresh/refresh.h"
#include "util/relation.h"
#include "util/wakeup.h"
#include "worker/worker.h"

#define FIRST_RETRY_SECONDS 4
#define LONGEST_RETRY_SECONDS 1024

/* A prepared transaction's commit wakes no one, so even an idle database gets a visit this often.
 */
#define LONGEST_ABSENCE (5 * USECS_PER_MINUTE)

/* A time that is served after a visit that got nothing done.  Zero means that there was no visit.
 */
#define NOTHING_SERVED 1

/* The first time after "served" at which the dataset is due. */
static TimestampTz
next_due(const Schedule *dataset, TimestampTz served)
{
	int64 period = dataset->timing.seconds * USECS_PER_SEC;

	if (dataset->paused || dataset->restored || period == 0)
		return DT_NOEND;
	if (dataset->failures > 0)
		return dataset->last_failure +
			   Min(FIRST_RETRY_SECONDS << Min(dataset->failures - 1, 16), LONGEST_RETRY_SECONDS) *
				   USECS_PER_SEC;
	if (dataset->last_update == 0)
		return served + (served ? Min(period, USECS_PER_SEC) : 0);
	return dataset->last_update + (Max(served - dataset->last_update, 0) / period + 1) * period;
}

static void
begin(void)
{
	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	PushActiveSnapshot(GetTransactionSnapshot());
}

static void
commit(void)
{
	PopActiveSnapshot();
	CommitTransactionCommand();
}

static List *
scheduled_datasets(void)
{
	return catalog_installed() ? schedule_list() : NIL;
}

/* Their OIDs, upstream first, in a context that outlasts the transaction. */
static List *
due_datasets(List *scheduled, TimestampTz served, TimestampTz now)
{
	List *due = NIL;
	MemoryContext old;
	ListCell *lc;

	foreach (lc, scheduled)
	{
		Schedule *dataset = lfirst(lc);

		if (next_due(dataset, served) <= now)
			due = lappend_oid(due, dataset->subject);
		else if (dataset->restored && served <= NOTHING_SERVED)
			ereport(
				LOG,
				errmsg(
					"the schedule of %s is paused, because its database was restored from a dump",
					pipeline_of(dataset->subject)->name),
				errhint("CALL pipeline.run() for it to resume."));
	}
	due = datasets_upstream_first(due);
	old = MemoryContextSwitchTo(TopMemoryContext);
	due = list_copy(due);
	MemoryContextSwitchTo(old);
	return due;
}

/* Returns false if someone else is refreshing or defining the dataset. */
static bool
serve(Oid relid)
{
	Update request = {.quiet = true};
	Schedule *dataset;
	ErrorData *error;

	if (!lock_for_nowait(LOCK_DATASET, relid, ExclusiveLock))
		return false;
	dataset = catalog_installed() ? schedule_get(relid) : NULL;
	if (dataset == NULL || next_due(dataset, 0) == DT_NOEND)
		return true;
	request.pipeline = pipeline_of(relid);
	pgstat_report_activity(STATE_RUNNING, psprintf("refresh of %s", request.pipeline->name));
	error = update_attempt(&request);
	if (error)
	{
		error->elevel = LOG;
		ThrowErrorData(error);
	}
	return true;
}

static TimestampTz
earliest_due(TimestampTz served)
{
	TimestampTz due = served + LONGEST_ABSENCE;
	ListCell *lc;

	foreach (lc, scheduled_datasets())
		due = Min(due, next_due(lfirst(lc), served));
	return due;
}

void
pipeline_worker_main(Datum argument)
{
	Wakeup report = {DatumGetObjectId(argument)};
	bool all_served = true;
	bool has_schedules;
	TimestampTz served;
	List *scheduled;
	List *due;
	ListCell *lc;

	memcpy(&served, MyBgworkerEntry->bgw_extra, sizeof(served));
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnectionByOid(report.database, InvalidOid, 0);
	SetConfigOption("default_transaction_isolation", "read committed", PGC_SUSET, PGC_S_OVERRIDE);
	SetConfigOption("default_transaction_read_only", "off", PGC_SUSET, PGC_S_OVERRIDE);

	report.served = GetCurrentTimestamp();
	begin();
	scheduled = scheduled_datasets();
	has_schedules = scheduled != NIL;
	due = due_datasets(scheduled, served, report.served);
	commit();
	foreach (lc, due)
	{
		begin();
		all_served &= serve(lfirst_oid(lc));
		commit();
	}
	begin();
	report.due = earliest_due(report.served);
	commit();

	/* Someone else's transaction may yet roll back, so a busy dataset stays due. */
	if (!all_served)
		report.due = GetCurrentTimestamp() + USECS_PER_SEC;

	/* A database without schedules may be in the middle of its restore. */
	if (!all_served || !has_schedules)
		report.served = Max(served, NOTHING_SERVED);
	wakeup_post(report);
}
