/*
 * cron.c
 *	  SCHEDULE CRON: keeping a pg_cron job in step with a schedule.
 *
 * A job is known by its name and command, which hold the schedule's id.  Both catalogs are dumped,
 * so the two meet again after a restore.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_namespace.h"
#include "commands/dbcommands.h"
#include "commands/extension.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "catalog/pipelines.h"
#include "catalog/shared.h"
#include "pg/attempt.h"
#include "pg/identity.h"
#include "pg/relation.h"
#include "pg/sql.h"
#include "schedule/cron.h"
#include "schedule/crontab.h"

#define JOB_PREFIX "pipeline "
#define JOB_COMMAND "CALL pipeline.run_schedule"
#define ANY_JOB_COMMAND JOB_COMMAND "(%)"
#define OWN_JOBS "FROM cron.job WHERE starts_with(jobname::text, $1) AND command LIKE $2"
#define OTHER_WAYS "use SCHEDULE EVERY, or have another scheduler run CALL pipeline.run(...)."

/* Selects jobs by the start of their name and a LIKE pattern for their command. */
typedef struct JobPattern
{
	const char *prefix;
	const char *command;
} JobPattern;

static object_access_hook_type next_object_access_hook;

static char *
job_prefix(const Schedule *schedule)
{
	return psprintf(JOB_PREFIX "%d: ", schedule->id);
}

static char *
job_name(const Schedule *schedule)
{
	char *name = psprintf("%s%s", job_prefix(schedule), pipeline_of(schedule->subject)->name);

	return pnstrdup(name, pg_mbcliplen(name, (int) strlen(name), NAMEDATALEN - 1));
}

static char *
job_command(const Schedule *schedule)
{
	return psprintf(JOB_COMMAND "(%d)", schedule->id);
}

static bool
cron_is_installed(void)
{
	return OidIsValid(get_extension_oid("pg_cron", true));
}

/*
 * Returns a setting of pg_cron's, or NULL unless a loaded library has defined it.  Anyone can set a
 * placeholder of that name.
 */
static const char *
cron_setting(const char *name)
{
	if (GetConfigOptionFlags(name, true) & GUC_CUSTOM_PLACEHOLDER)
		return NULL;
	return GetConfigOption(name, true, false);
}

static void
check_cron_serves_database(void)
{
	const char *served = cron_setting("cron.database_name");
	char *database = get_database_name(MyDatabaseId);

	if (served == NULL || strcmp(served, database) != 0)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("SCHEDULE CRON needs pg_cron, which does not serve this database"),
				errhint("Add pg_cron to shared_preload_libraries, set cron.database_name = %s, "
						"restart and CREATE EXTENSION pg_cron. Or " OTHER_WAYS,
						quote_literal_cstr(database)));
	if (!cron_is_installed())
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("SCHEDULE CRON needs pg_cron, which is not installed in this database"),
				errhint("Run CREATE EXTENSION pg_cron. Or " OTHER_WAYS));
}

/* pg_cron would accept the job of a role that cannot log in, and then fail each time. */
static void
check_role_can_run_jobs(const char *role)
{
	const char *quoted = quote_identifier(role);
	SqlRow *rights = linitial(sql_query(
		"SELECT has_schema_privilege(oid, 'cron', 'USAGE'), rolcanlogin, "
		"has_database_privilege(oid, current_database(), 'CONNECT') FROM pg_roles WHERE rolname = $1",
		arg_text(role)));
	const char *remedies[] = {
		psprintf("GRANT USAGE ON SCHEMA cron TO %s", quoted),
		psprintf("ALTER ROLE %s LOGIN", quoted),
		psprintf("GRANT CONNECT ON DATABASE %s TO %s",
				 quote_identifier(get_database_name(MyDatabaseId)), quoted),
	};

	for (int i = 0; i < (int) lengthof(remedies); i++)
	{
		if (!row_bool(rights, i))
			ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
					errmsg("role \"%s\" cannot run pg_cron jobs", role),
					errdetail("A CRON schedule runs as the owner of its dataset or pipeline."),
					errhint("Have an administrator run %s, or use SCHEDULE EVERY.", remedies[i]));
	}
}

static void
check_cron_knows_last_day(void)
{
	if (sql_query_all("SELECT FROM pg_extension WHERE extname = 'pg_cron' "
					  "AND extversion ~ '^1[.][0-5]([^0-9]|$)'") != NIL)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("this version of pg_cron cannot express the last day of the month"),
			errhint(
				"Install pg_cron 1.6 or later and run ALTER EXTENSION pg_cron UPDATE, or run on "
				"the first day, as in '0 0 1 * *'."));
}

/* Returns the timing as this server's pg_cron needs it. */
static char *
job_schedule(const Timing *timing)
{
	Crontab crontab = crontab_parse(timing->cron);
	const char *zone = cron_setting("cron.timezone");

	check_cron_serves_database();
	if (crontab.last_day)
		check_cron_knows_last_day();
	if (timing->zone)
		crontab_change_zone(&crontab, timing->zone, zone ? zone : "GMT");
	return crontab_text(&crontab);
}

/*
 * cron.schedule() changes a job of the same name and role in place, but leaves where it connects
 * to, which is wrong after a restore elsewhere.
 */
static void
remove_outdated_jobs(const Schedule *schedule, const char *role)
{
	sql_query("SELECT cron.unschedule(jobid) " OWN_JOBS
			  " AND (jobname::text, username, database, nodeport) <> "
			  "($3, $4, current_database()::text, current_setting('port')::int)",
			  arg_text(job_prefix(schedule)), arg_text(job_command(schedule)),
			  arg_text(job_name(schedule)), arg_text(role));
}

/*
 * Creates or changes the job as its owner, so that pg_cron applies its own rules on who may have
 * jobs.
 */
static void
put_job(const Schedule *schedule, Oid owner, const char *when)
{
	Identity saved = identity_assume(owner);

	setting_apply("search_path", "pg_catalog, pg_temp");
	sql_run("SELECT cron.schedule(%s, %s, %s)", quote_literal_cstr(job_name(schedule)),
			quote_literal_cstr(when), quote_literal_cstr(job_command(schedule)));
	identity_restore(saved);
}

/* Raises the error that cron_sync() would, if pg_cron could not run the subject by that timing. */
void
cron_check(Oid subject, const Timing *timing)
{
	(void) job_schedule(timing);
	check_role_can_run_jobs(GetUserNameFromId(relation_owner(subject), false));
}

/*
 * Creates, changes or removes the schedule's job, which runs as the subject's owner.  Raises an
 * error if pg_cron could not run it.  The caller has checked the rights.
 */
void
cron_sync(const Schedule *schedule)
{
	char *when;
	Oid owner;

	if (schedule->timing.kind != SCHEDULE_CRON)
	{
		cron_remove(schedule);
		return;
	}
	when = job_schedule(&schedule->timing);
	owner = relation_owner(schedule->subject);
	check_role_can_run_jobs(GetUserNameFromId(owner, false));
	remove_outdated_jobs(schedule, GetUserNameFromId(owner, false));
	put_job(schedule, owner, when);
}

/* Runs an action for a command that is about something else.  Returns any error but a cancel. */
static ErrorData *
attempt_on_job(void (*action)(void *argument), void *argument)
{
	ErrorData *error = attempt(action, argument);

	if (error && error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		ReThrowError(error);
	return error;
}

/*
 * Returns whether this is a CRON schedule for which its owner has no job, as after
 * cron.unschedule(), DROP EXTENSION pg_cron, or a REASSIGN OWNED that this library has not seen.
 * It checks no right and writes nothing.
 */
bool
cron_job_is_missing(const Schedule *schedule)
{
	if (schedule->timing.kind != SCHEDULE_CRON)
		return false;
	if (!cron_is_installed())
		return true;
	return sql_query("SELECT " OWN_JOBS " AND username = $3", arg_text(job_prefix(schedule)),
					 arg_text(job_command(schedule)),
					 arg_text(GetUserNameFromId(relation_owner(schedule->subject), false))) == NIL;
}

static void
replace_missing_job(void *schedule)
{
	if (cron_job_is_missing(schedule))
		cron_sync(schedule);
}

/*
 * Gives a CRON schedule a new job if it has lost its own.  The caller has locked the subject.  A
 * failure is only a warning, so that an unchanged text still deploys on a copy without pg_cron.
 */
void
cron_repair(Schedule *schedule)
{
	ErrorData *error;

	if (schedule->timing.kind != SCHEDULE_CRON)
		return;
	error = attempt_on_job(replace_missing_job, schedule);
	if (error)
		ereport(WARNING, errcode(error->sqlerrcode),
				errmsg("could not bring back the pg_cron job of %s: %s",
					   pipeline_of(schedule->subject)->name, error->message),
				errhint("Put that right, and state the schedule again."));
}

static void
delete_jobs(void *argument)
{
	const JobPattern *pattern = argument;
	SqlArg prefix = arg_text(pattern->prefix);
	SqlArg command = arg_text(pattern->command);

	if (cron_setting("cron.database_name"))
	{
		sql_query("SELECT cron.unschedule(jobid) " OWN_JOBS, prefix, command);
		return;
	}

	/*
	 * Unless it was preloaded, pg_cron's library refuses to load, even for its table's trigger.
	 * The subquery turns that trigger off.  It is evaluated once, before the scan, and its setting
	 * ends with the sql_query().
	 */
	sql_query("DELETE " OWN_JOBS
			  " AND (SELECT set_config('session_replication_role', 'replica', true)) IS NOT NULL",
			  prefix, command);
}

static void
remove_jobs(JobPattern pattern)
{
	ErrorData *error;

	if (!cron_is_installed())
		return;
	error = attempt_on_job(delete_jobs, &pattern);
	if (error)
		ereport(WARNING, errcode(error->sqlerrcode),
				errmsg("could not remove the pg_cron job that runs \"%s\": %s", pattern.command,
					   error->message),
				errhint("Find it in cron.job, and remove it with cron.unschedule()."));
}

/* Removes the schedule's job.  The subject may be gone already.  Only a cancel makes this fail. */
void
cron_remove(const Schedule *schedule)
{
	remove_jobs((JobPattern){job_prefix(schedule), job_command(schedule)});
}

/* Removes the jobs whose schedules are not in the catalog, as after a dump that left that out. */
void
cron_remove_orphans(void)
{
	List *rows;
	ListCell *lc;

	if (!cron_is_installed())
		return;
	rows = sql_query("SELECT DISTINCT substring(command FROM '[(]([0-9]{1,9})[)]$')::int " OWN_JOBS,
					 arg_text(JOB_PREFIX), arg_text(ANY_JOB_COMMAND));
	foreach (lc, rows)
	{
		Schedule schedule = {.id = row_int(lfirst(lc), 0)};

		if (schedule_find_by_id(schedule.id) == NULL)
			cron_remove(&schedule);
	}
}

static void
update_job(void *argument)
{
	const Schedule *schedule = argument;

	if (sql_query("SELECT " OWN_JOBS " AND (username <> $3 OR schedule <> $4)",
				  arg_text(job_prefix(schedule)), arg_text(job_command(schedule)),
				  arg_text(GetUserNameFromId(relation_owner(schedule->subject), false)),
				  arg_text(schedule->timing.zone ? job_schedule(&schedule->timing) : NULL)) != NIL)
		cron_sync(schedule);
}

/*
 * Brings a job up to date with its subject's owner and with pg_cron's time zone, since pg_cron
 * knows a role only by name, and no other zone.  Any error but a cancel becomes a warning.
 */
void
cron_follow(Schedule *schedule)
{
	ErrorData *error;

	if (schedule->timing.kind != SCHEDULE_CRON || !cron_is_installed())
		return;
	error = attempt_on_job(update_job, schedule);
	if (error)
		ereport(WARNING, errcode(error->sqlerrcode),
				errmsg("the pg_cron job that runs \"%s\" keeps its old role and times: %s",
					   job_command(schedule), error->message),
				errhint("Put that right, and state the schedule again."));
}

/* Calls cron_follow() for each schedule. */
void
cron_follow_owners(void)
{
	ListCell *lc;

	if (!cron_is_installed() || !catalog_installed())
		return;
	foreach (lc, schedule_list())
		cron_follow(lfirst(lc));
}

/*
 * The jobs go with the extension, which DROP OWNED and DROP SCHEMA can drop as well as DROP
 * EXTENSION.  Each of those fires the event trigger that loads this library, and then drops the
 * internal schema.  The catalog is gone by then, so the jobs are known by their form.
 */
static void
before_drop(ObjectAccessType access, Oid class, Oid object, int column, void *argument)
{
	if (next_object_access_hook)
		next_object_access_hook(access, class, object, column, argument);
	if (access == OAT_DROP && class == NamespaceRelationId &&
		strcmp(get_namespace_name(object), INTERNAL_SCHEMA) == 0)
		remove_jobs((JobPattern){JOB_PREFIX, ANY_JOB_COMMAND});
}

/* Installs the hook, when the library is loaded. */
void
cron_init(void)
{
	next_object_access_hook = object_access_hook;
	object_access_hook = before_drop;
}
