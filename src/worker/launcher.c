/*
 * launcher.c
 *	  Starting a worker in each database when something is due there.
 *
 * The launcher is connected to no database.  A worker does what is due, tells when it is needed
 * next, and exits, so an idle database has no connection that would keep it from being dropped.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "postmaster/interrupt.h"
#include "storage/latch.h"
#include "storage/lock.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "util/wakeup.h"
#include "worker/worker.h"

/* How soon a new database is noticed. */
#define LIST_INTERVAL_MS 5000

/* How long to wait after a worker has died, or could not be started. */
#define RESTART_DELAY_MS 5000

/* DROP DATABASE waits five seconds for other sessions to go. */
#define GIVE_WAY_INTERVAL_MS 500

typedef struct Database
{
	Oid oid;
	TimestampTz due;
	TimestampTz served; /* what was due up to this time is done */
	BackgroundWorkerHandle *worker;
	bool reported; /* the worker has told when it is needed next */
} Database;

int max_workers = 4;
static List *databases; /* in TopMemoryContext */

static BackgroundWorker
describe_process(const char *type, const char *function)
{
	BackgroundWorker process = {.bgw_flags =
									BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
								.bgw_start_time = BgWorkerStart_RecoveryFinished};

	strlcpy(process.bgw_name, type, sizeof(process.bgw_name));
	strlcpy(process.bgw_type, type, sizeof(process.bgw_type));
	strlcpy(process.bgw_library_name, "pipeline_ext", sizeof(process.bgw_library_name));
	strlcpy(process.bgw_function_name, function, sizeof(process.bgw_function_name));
	return process;
}

void
launcher_register(void)
{
	BackgroundWorker launcher = describe_process("pipeline_ext launcher", "pipeline_launcher_main");

	launcher.bgw_restart_time = RESTART_DELAY_MS / 1000;
	RegisterBackgroundWorker(&launcher);
}

static List *
connectable_databases(void)
{
	MemoryContext caller = CurrentMemoryContext;
	List *oids = NIL;
	Relation catalog;
	TableScanDesc scan;
	HeapTuple tuple;

	StartTransactionCommand();
	MemoryContextSwitchTo(caller);
	catalog = table_open(DatabaseRelationId, AccessShareLock);
	scan = table_beginscan_catalog(catalog, 0, NULL);
	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Form_pg_database database = (Form_pg_database) GETSTRUCT(tuple);

		if (database->datallowconn && !database_is_invalid_form(database))
			oids = lappend_oid(oids, database->oid);
	}
	table_endscan(scan);
	table_close(catalog, AccessShareLock);
	CommitTransactionCommand();
	MemoryContextSwitchTo(caller);
	return oids;
}

/* A database that is new here is due at once. */
static void
update_databases(void)
{
	List *oids = connectable_databases();
	MemoryContext old;
	ListCell *lc;

	foreach (lc, databases)
	{
		Database *database = lfirst(lc);

		if (list_member_oid(oids, database->oid))
			oids = list_delete_oid(oids, database->oid);
		else if (database->worker == NULL)
		{
			databases = foreach_delete_current(databases, lc);
			pfree(database);
		}
	}
	old = MemoryContextSwitchTo(TopMemoryContext);
	foreach (lc, oids)
	{
		databases = lappend(databases, palloc0(sizeof(Database)));
		((Database *) llast(databases))->oid = lfirst_oid(lc);
	}
	MemoryContextSwitchTo(old);
}

static void
read_wakeups(void)
{
	ListCell *taken;
	ListCell *lc;

	foreach (taken, wakeup_take_all())
	{
		Wakeup *wakeup = lfirst(taken);

		foreach (lc, databases)
		{
			Database *database = lfirst(lc);

			if (OidIsValid(wakeup->database) && wakeup->database != database->oid)
				continue;
			database->due = Min(database->due, wakeup->due);
			database->served = Max(database->served, wakeup->served);
			database->reported |= wakeup->served != 0;
		}
	}
}

/* Dropping, renaming and copying a database all lock it, and then wait for its sessions to go. */
static void
give_way(Database *database)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, InvalidOid, DatabaseRelationId, database->oid, 0);
	if (LockAcquire(&tag, RowExclusiveLock, true, true) == LOCKACQUIRE_NOT_AVAIL)
		TerminateBackgroundWorker(database->worker);
	else
		LockRelease(&tag, RowExclusiveLock, true);
}

/* Returns how many are still running. */
static int
reap_workers(void)
{
	List *stopped = NIL;
	int running = 0;
	ListCell *lc;
	pid_t pid;

	foreach (lc, databases)
	{
		Database *database = lfirst(lc);

		if (database->worker && GetBackgroundWorkerPid(database->worker, &pid) == BGWH_STOPPED)
			stopped = lappend(stopped, database);
		else if (database->worker)
		{
			give_way(database);
			running++;
		}
	}

	/* Only now: a worker reports before it stops. */
	read_wakeups();
	foreach (lc, stopped)
	{
		Database *database = lfirst(lc);

		pfree(database->worker);
		database->worker = NULL;
		if (!database->reported)
			database->due = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), RESTART_DELAY_MS);
	}
	return running;
}

static bool
start_worker(Database *database)
{
	BackgroundWorker worker = describe_process("pipeline_ext worker", "pipeline_worker_main");
	MemoryContext old = MemoryContextSwitchTo(TopMemoryContext);
	bool started;

	worker.bgw_restart_time = BGW_NEVER_RESTART;
	worker.bgw_notify_pid = MyProcPid;
	worker.bgw_main_arg = ObjectIdGetDatum(database->oid);
	memcpy(worker.bgw_extra, &database->served, sizeof(database->served));
	started = RegisterDynamicBackgroundWorker(&worker, &database->worker);
	MemoryContextSwitchTo(old);
	database->reported = false;
	database->due =
		started ? DT_NOEND : TimestampTzPlusMilliseconds(GetCurrentTimestamp(), RESTART_DELAY_MS);
	if (!started)
		ereport(WARNING, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("pipeline_ext could not start a background worker"),
				errhint("You might need to increase max_worker_processes."));
	return started;
}

static int
compare_due(const ListCell *a, const ListCell *b)
{
	return timestamptz_cmp_internal(((Database *) lfirst(a))->due, ((Database *) lfirst(b))->due);
}

/* Those that have waited longest go first.  Returns how long to sleep; a worker's end cuts it
 * short. */
static long
start_due_workers(int running)
{
	TimestampTz now = GetCurrentTimestamp();
	long sleep = LIST_INTERVAL_MS;
	ListCell *lc;

	list_sort(databases, compare_due);
	foreach (lc, databases)
	{
		Database *database = lfirst(lc);

		if (database->worker)
			continue;
		if (running >= max_workers ||
			database->due > TimestampTzPlusMilliseconds(now, LIST_INTERVAL_MS))
			break;
		if (database->due > now)
		{
			sleep = TimestampDifferenceMilliseconds(now, database->due);
			break;
		}
		running += start_worker(database);
	}
	return running > 0 ? Min(sleep, GIVE_WAY_INTERVAL_MS) : sleep;
}

void
pipeline_launcher_main(Datum argument)
{
	MemoryContext round =
		AllocSetContextCreate(TopMemoryContext, "pipeline_ext launcher", ALLOCSET_DEFAULT_SIZES);

	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnection(NULL, NULL, 0);
	wakeup_listen();
	for (;;)
	{
		MemoryContextSwitchTo(round);
		CHECK_FOR_INTERRUPTS();
		if (ConfigReloadPending)
		{
			ConfigReloadPending = false;
			ProcessConfigFile(PGC_SIGHUP);
		}
		update_databases();
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						 start_due_workers(reap_workers()), PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		MemoryContextReset(round);
	}
}
