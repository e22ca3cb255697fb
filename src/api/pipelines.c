/*
 * pipelines.c
 *	  The functions that deploy, run, configure and drop a pipeline.
 */
#include "postgres.h"

#include "access/xact.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "api/call.h"
#include "capture/log.h"
#include "define/define.h"
#include "deploy/deploy.h"
#include "follow/follow.h"
#include "pg/attempt.h"
#include "pg/compat.h"
#include "pg/give_way.h"
#include "pg/relation.h"
#include "pg/sql.h"
#include "refresh/cancel.h"
#include "refresh/expiry.h"
#include "refresh/tests.h"
#include "schedule/cron.h"
#include "schedule/schedule.h"

/* One call of run() or run_schedule().  It takes several rounds if a stream limits its batch. */
typedef struct Run
{
	FunctionCallInfo fcinfo;
	bool can_commit;
	int round;
	Oid subject;		/* the pipeline's relid */
	bool seen_unpaused; /* by an earlier round or try */

	/* These are the outcome of a round. */
	bool behind;
	Rounds rounds;
	ErrorData *error; /* recorded, and to be raised once that is committed */
} Run;

/* The transaction whose deploys leave their tests to a run that the client is about to call. */
static TransactionId deferring_transaction;

static void
sync_job(void *schedule)
{
	cron_sync(schedule);
}

/* It still names the server that it was dumped from.  A copy without pg_cron can be run by hand. */
static void
renew_restored_job(const Pipeline *pipeline, Schedule *schedule)
{
	ErrorData *error = attempt(sync_job, schedule);

	if (error)
		ereport(
			WARNING, errcode(error->sqlerrcode),
			errmsg("a CRON schedule of %s cannot be resumed: %s", pipeline->name, error->message),
			errhint("Put that right, and state the schedule again."));
}

static void
resume(const Pipeline *pipeline)
{
	ListCell *lc;

	foreach (lc, list_append_unique_oid(pipeline_datasets(pipeline), pipeline->relid))
	{
		Schedule *schedule = schedule_get(lfirst_oid(lc));

		if (schedule->restored && schedule->timing.kind == SCHEDULE_CRON)
			renew_restored_job(pipeline, schedule);
		else if (cron_job_is_missing(schedule))
			ereport(WARNING,
					errmsg("the pg_cron job of %s is gone", pipeline_of(schedule->subject)->name),
					errhint("State the schedule again."));
	}
	schedule_resume(pipeline->relid);
}

/* Does all the rounds of a run in the deploy's transaction. */
static void
run_after_deploy(const DeployRequest *request)
{
	Update update = {.pipeline = pipeline_find(request->name),
					 .allow_data_loss = request->allow_data_loss,
					 .notices = true};

	resume(update.pipeline);
	do
		update_run(&update);
	while (update.behind);
}

static List *
deploy_body(FunctionCallInfo fcinfo)
{
	DeployRequest request = {.name = call_text(fcinfo, 0),
							 .source = call_text(fcinfo, 1),
							 .parameters = call_pairs(fcinfo, 2, "parameters"),
							 .dry_run = call_flag(fcinfo, 4),
							 .allow_full_refresh = call_flag(fcinfo, 5),
							 .allow_data_loss = call_flag(fcinfo, 6)};
	List *actions;
	bool runs;

	call_require(fcinfo, 0, "name");
	call_require(fcinfo, 1, "source");
	call_require(fcinfo, 3, "target_schema");
	request.target_schema = NameStr(*PG_GETARG_NAME(3));
	runs = PG_NARGS() > 7 && call_flag(fcinfo, 7) &&
		   !execution_is_dry_run(&(Execution){.dry_run = request.dry_run});
	request.run = runs || (TransactionIdIsValid(deferring_transaction) &&
						   deferring_transaction == GetTopTransactionIdIfAny());
	actions = deploy_pipeline(&request);
	if (runs)
		run_after_deploy(&request);
	return actions;
}

PG_FUNCTION_INFO_V1(pipeline_deploy);
Datum
pipeline_deploy(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *set = (ReturnSetInfo *) fcinfo->resultinfo;
	List *actions = call_giving_way(fcinfo, deploy_body);
	ListCell *lc;

	InitMaterializedSRF(fcinfo, 0);
	foreach (lc, actions)
	{
		DeployAction *action = lfirst(lc);

		tuplestore_putvalues(set->setResult, set->setDesc,
							 (Datum[]){arg_text(action->dataset).value,
									   arg_text(action->action).value,
									   arg_text(action->detail).value},
							 (bool[]){false, false, action->detail == NULL});
	}
	return (Datum) 0;
}

/* pipeline.test() evaluates the tests of a pipeline, or those that read a dataset. */
PG_FUNCTION_INFO_V1(pipeline_test);
Datum
pipeline_test(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *set = (ReturnSetInfo *) fcinfo->resultinfo;
	Pipeline *pipeline = pipeline_get(call_text(fcinfo, 0));
	List *relids = pipeline_datasets(pipeline);
	ListCell *lc;

	if (!pipeline->named)
		relids = tests_reading(relids);
	InitMaterializedSRF(fcinfo, 0);
	foreach (lc, dataset_list_among(relids))
	{
		Dataset *dataset = lfirst(lc);
		TestResult *result;

		if (dataset->test.name == NULL)
			continue;
		result = test_evaluate(dataset);
		tuplestore_putvalues(set->setResult, set->setDesc,
							 (Datum[]){arg_text(dataset->test.name).value,
									   arg_text(test_action_names[dataset->test.action]).value,
									   Int64GetDatum(result->failing_rows),
									   arg_text(result->sample).value},
							 (bool[]){false, false, false, result->sample == NULL});
	}
	return (Datum) 0;
}

/*
 * pipeline_support.defer_tests() is for a client that deploys and then runs in one transaction.
 * What a deploy rebuilds could fail a test merely because the datasets beside it have yet to catch
 * up.
 */
PG_FUNCTION_INFO_V1(pipeline_defer_tests);
Datum
pipeline_defer_tests(PG_FUNCTION_ARGS)
{
	deferring_transaction = GetTopTransactionId();
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(pipeline_begin_dry_runs);

Datum
pipeline_begin_dry_runs(PG_FUNCTION_ARGS)
{
	execution_begin_dry_transaction();
	PG_RETURN_VOID();
}

static List *
drop_pipeline_body(FunctionCallInfo fcinfo)
{
	Pipeline *pipeline;

	call_require(fcinfo, 0, "name");
	PreventCommandIfReadOnly("pipeline.drop_pipeline()");
	pipeline = pipeline_get(call_text(fcinfo, 0));
	if (!pipeline->named)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("%s is a dataset, not a pipeline", pipeline->name),
				errhint("Use DROP TABLE."));
	drop_pipeline(pipeline, call_flag(fcinfo, 1), PG_NARGS() > 2 && call_flag(fcinfo, 2));
	return NIL;
}

PG_FUNCTION_INFO_V1(pipeline_drop_pipeline);
Datum
pipeline_drop_pipeline(PG_FUNCTION_ARGS)
{
	(void) call_giving_way(fcinfo, drop_pipeline_body);
	PG_RETURN_VOID();
}

/* Names mean here what they do in the pipeline's source, whatever the search path. */
static Oid
selected_dataset(const Pipeline *pipeline, List *datasets, Fragment name_text)
{
	RangeVar *wanted = parse_name_text(name_text);
	const char *text = fragment_text(name_text);
	Oid found = InvalidOid;
	ListCell *lc;

	foreach (lc, datasets)
	{
		RangeVar *name = relation_rangevar(lfirst_oid(lc));

		if (strcmp(name->relname, wanted->relname) != 0 ||
			(wanted->schemaname && strcmp(name->schemaname, wanted->schemaname) != 0))
			continue;
		if (OidIsValid(found))
			ereport(ERROR, errcode(ERRCODE_AMBIGUOUS_ALIAS),
					errmsg("\"%s\" has several datasets named %s", pipeline->name, text),
					errhint("Give the schema too."));
		found = lfirst_oid(lc);
	}
	if (!OidIsValid(found))
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
			errmsg("\"%s\" is not a part of %s", text, pipeline->name),
			errhint("Name a streaming table or a materialized view, not a plain view or a test."));
	return found;
}

/*
 * Returns the OIDs of the named dataset and, of the others, those upstream of it if a plus sign
 * precedes the name, and those downstream if one follows.
 */
static List *
selected_datasets(const Pipeline *pipeline, List *datasets, const char *text)
{
	Fragment name = script_lex(text);
	bool upstream = token_is(fragment_token(name, 0), "+");
	bool downstream;
	Oid relid;
	List *related;

	if (upstream)
		name = fragment_slice(name, 1, name.count);
	downstream = name.count > 0 && token_is(fragment_token(name, name.count - 1), "+");
	if (downstream)
		name = fragment_slice(name, 0, name.count - 1);
	relid = selected_dataset(pipeline, datasets, name);
	related = list_make1_oid(relid);
	if (upstream)
		related = datasets_upstream(relid);
	if (downstream)
		related = list_concat_unique_oid(related, datasets_downstream(relid));
	return list_difference_oid(related, list_difference_oid(related, datasets));
}

static bool
can_commit(FunctionCallInfo fcinfo)
{
	return fcinfo->context && IsA(fcinfo->context, CallContext) &&
		   !castNode(CallContext, fcinfo->context)->atomic && !IsSubTransaction();
}

static Rounds
copy_rounds(Rounds rounds)
{
	return (Rounds){list_copy(rounds.finishing), list_copy(rounds.caught_up)};
}

static void
run_update(Run *run, Update *update)
{
	update->can_commit = run->can_commit;
	update->rounds = copy_rounds(run->rounds);
	if (run->can_commit)
		run->error = update_attempt(update);
	else
		update_run(update);
	run->behind = update->behind;
	run->rounds = update->rounds;
}

/* Does a round under give_way(), and goes round again for as long as a flow is behind. */
static void
run_rounds(FunctionCallInfo fcinfo, void (*round)(void *run))
{
	Run run = {.fcinfo = fcinfo, .can_commit = can_commit(fcinfo)};
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "pipeline_ext round", ALLOCSET_SMALL_SIZES);

	do
	{
		MemoryContext caller = MemoryContextSwitchTo(context);

		run.behind = false;
		give_way(round, &run);
		MemoryContextSwitchTo(caller);
		run.rounds = copy_rounds(run.rounds);

		/* A caller's procedure is not made to commit for the sake of tidying up. */
		if (run.can_commit && !sql_inside_procedure() && update_needs_tidying())
		{
			sql_commit();
			update_tidy_up();
		}
		if (run.can_commit && expired_partitions_drop(sql_commit))
			run.behind = true;
		if (run.can_commit && (run.error || run.behind))
			sql_commit();
		if (run.error)
			ReThrowError(run.error);
		MemoryContextReset(context);
		run.round++;
	} while (run.behind);
	MemoryContextDelete(context);
}

/* A pause that came between two rounds, or two tries, found no update to cancel. */
static void
check_not_newly_paused(Run *run, const Pipeline *pipeline)
{
	bool paused = schedule_get(pipeline->relid)->paused;

	if (paused && run->seen_unpaused)
		ereport(ERROR, errcode(ERRCODE_QUERY_CANCELED),
				errmsg("canceling update of %s due to its owner's request", pipeline->name));
	run->seen_unpaused = !paused;
}

/* Later rounds stay with the pipeline of the first, whatever its name has come to mean. */
static Pipeline *
pipeline_to_run(Run *run)
{
	const char *name = call_text(run->fcinfo, 0);
	Pipeline *pipeline;

	if (run->round == 0)
		pipeline = pipeline_get(name);
	else
		pipeline = pipeline_of(run->subject);
	if (pipeline == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("\"%s\" has just been dropped", name));
	run->subject = pipeline->relid;
	return pipeline;
}

static void
run_round(void *argument)
{
	Run *run = argument;
	FunctionCallInfo fcinfo = run->fcinfo;
	Update update = {.pipeline = pipeline_to_run(run),
					 .full = call_flag(fcinfo, 1) && run->round == 0,
					 .allow_data_loss = call_flag(fcinfo, 3),
					 .notices = true};
	List *datasets;
	ListCell *lc;

	pipeline_lock(update.pipeline);
	datasets = pipeline_datasets(update.pipeline);
	foreach (lc, call_texts(fcinfo, 2, "datasets"))
		update.selected =
			list_concat(update.selected, selected_datasets(update.pipeline, datasets, lfirst(lc)));
	if (!PG_ARGISNULL(2) && update.selected == NIL)
		return;
	check_not_newly_paused(run, update.pipeline);
	if (run->round == 0)
		resume(update.pipeline);
	run_update(run, &update);
}

PG_FUNCTION_INFO_V1(pipeline_run);
Datum
pipeline_run(PG_FUNCTION_ARGS)
{
	call_require(fcinfo, 0, "name");
	PreventCommandIfReadOnly("pipeline.run()");
	run_rounds(fcinfo, run_round);
	PG_RETURN_VOID();
}

static void
run_schedule_round(void *argument)
{
	Run *run = argument;
	FunctionCallInfo fcinfo = run->fcinfo;
	Schedule *schedule = NULL;
	Update update = {0};

	if (!PG_ARGISNULL(0))
		schedule = schedule_find_by_id(PG_GETARG_INT32(0));
	if (schedule != NULL)
		update.pipeline = pipeline_of(schedule->subject);
	if (update.pipeline == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT), errmsg("the schedule does not exist"),
				errhint("Remove the job with cron.unschedule()."));

	/* A job that a change of owner has left behind hands itself over. */
	if (!schedule->restored && cron_job_is_missing(schedule))
	{
		cron_follow(schedule);
		if (!cron_job_is_missing(schedule) && !compat_owns_relation(schedule->subject, GetUserId()))
		{
			ereport(WARNING,
					errmsg("the pg_cron job that runs schedule %d has passed to its new owner",
						   schedule->id));
			return;
		}
	}
	pipeline_lock(update.pipeline);
	schedule = schedule_get(schedule->subject);
	if (!schedule->restored && schedule->timing.zone != NULL)
		cron_follow(schedule);
	if (schedule->restored)
		ereport(
			LOG,
			errmsg("the schedule of %s is paused, because its database was restored from a dump",
				   update.pipeline->name),
			errhint("CALL pipeline.run() for it to resume."));
	if (!schedule->paused && !schedule->restored)
		run_update(run, &update);
}

/* What a pg_cron job calls.  The number outlasts renames, and a pause holds. */
PG_FUNCTION_INFO_V1(pipeline_run_schedule);
Datum
pipeline_run_schedule(PG_FUNCTION_ARGS)
{
	PreventCommandIfReadOnly("pipeline.run_schedule()");
	run_rounds(fcinfo, run_schedule_round);
	PG_RETURN_VOID();
}

static bool
flag_or(FunctionCallInfo fcinfo, int number, bool otherwise)
{
	return PG_ARGISNULL(number) ? otherwise : PG_GETARG_BOOL(number);
}

static List *
configure_body(FunctionCallInfo fcinfo)
{
	Pipeline *pipeline;
	Schedule *schedule;
	Timing timing = {0};

	call_require(fcinfo, 0, "name");
	PreventCommandIfReadOnly("pipeline.configure()");
	pipeline = pipeline_get(call_text(fcinfo, 0));
	if (call_flag(fcinfo, 2))
		check_workers_are_available("continuous mode");
	if (!PG_ARGISNULL(1))
		timing = parse_schedule_text(call_fragment(fcinfo, 1));

	/* A cancel cannot be undone, so it comes after the arguments have been checked. */
	if (call_flag(fcinfo, 4))
	{
		check_timing_can_be_served(pipeline->relid, &timing);
		cancel_updates(pipeline->relid);
	}
	pipeline_lock(pipeline);
	schedule = schedule_get(pipeline->relid);
	schedule->continuous = flag_or(fcinfo, 2, schedule->continuous);
	schedule->development = flag_or(fcinfo, 3, schedule->development);
	schedule->paused = flag_or(fcinfo, 4, schedule->paused);
	if (PG_ARGISNULL(1))
		schedule_save(schedule);
	else
		define_schedule(schedule, timing);
	if (!flag_or(fcinfo, 4, true))
		resume(pipeline);
	schedule_try_again(pipeline->relid);
	report_action(pipeline->relid, "CONFIGURE");
	return NIL;
}

PG_FUNCTION_INFO_V1(pipeline_configure);
Datum
pipeline_configure(PG_FUNCTION_ARGS)
{
	(void) call_giving_way(fcinfo, configure_body);
	PG_RETURN_VOID();
}
