/*
 * refresh.c
 *	  One refresh of one dataset.
 *
 * The order matters: lock the dataset, become its owner, lock the sources and put capture right,
 * and only then take the one snapshot that all flows read at.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "capture/checkpoint.h"
#include "capture/install.h"
#include "catalog/events.h"
#include "refresh/refresh.h"
#include "target/cluster.h"
#include "target/guard.h"
#include "target/quarantine.h"
#include "util/identity.h"
#include "util/progress.h"
#include "util/query.h"
#include "util/relation.h"
#include "util/waitpoint.h"

typedef struct Refresh Refresh;
struct Refresh
{
	RefreshRequest *request;
	Dataset *dataset;
	TimestampTz started;
	List *steps;
	bool streams;		 /* its flows do */
	List *batches;		 /* of the readers of the flow at work */
	bool in_reader_flow; /* the one at work has a reader, whose errors have hints of their own */
	List *expectations;
	Target *target;
	char *stale;
	Checkpoint now;
	Diff *diff;		/* of a full refresh */
	Refresh *outer; /* the refresh whose user code has called this one */
};

/* One flow's part. */
typedef struct Step
{
	Flow *flow;
	FlowRun *run;
	List *batches; /* the run's, once they are settled */
	bool newly_captured;
	int64 microseconds;
} Step;

/* What opening a flow found before a shared snapshot was taken. */
typedef struct Readiness
{
	bool newly_captured;
	bool whole;
	char *missed;
} Readiness;

typedef void (*StepAction)(Refresh *refresh, Step *step);

static Refresh *innermost;

static void
describe_refresh(void *arg)
{
	Refresh *refresh = arg;
	int code = geterrcode();

	/* The row is in the stream for good, so deleting it from the source does not help. */
	if (refresh->streams && !refresh->in_reader_flow && code != ERRCODE_NULL_VALUE_NOT_ALLOWED &&
		(ERRCODE_TO_CATEGORY(code) == ERRCODE_DATA_EXCEPTION || code == ERRCODE_UNIQUE_VIOLATION ||
		 code == ERRCODE_NOT_NULL_VIOLATION))
		errhint(
			"To get past the row and keep the table's rows, state the flow again with a filter or another expression.");
	if (refresh->request->current_flow[0] != '\0')
		errcontext("refresh of %s, flow \"%s\"", refresh->dataset->name,
				   refresh->request->current_flow);
	else
		errcontext("refresh of %s", refresh->dataset->name);
}

/* Under the flow's settings and name, and on its time. */
static void
perform(Refresh *refresh, Step *step, StepAction action, const char *phase)
{
	TimestampTz started = GetCurrentTimestamp();
	int guc_level = NewGUCNestLevel();

	strlcpy(refresh->request->current_flow, step->flow->name, NAMEDATALEN);
	progress_phase(step->flow->name, phase);
	settings_apply(step->flow->settings);
	refresh->batches = step->batches;
	refresh->in_reader_flow = step->batches != NIL;
	action(refresh, step);
	refresh->batches = NIL;
	AtEOXact_GUC(false, guc_level);
	refresh->request->current_flow[0] = '\0';
	step->microseconds += GetCurrentTimestamp() - started;
}

static void
perform_each(Refresh *refresh, StepAction action, const char *phase)
{
	ListCell *lc;

	foreach (lc, refresh->steps)
		perform(refresh, lfirst(lc), action, phase);
}

/* A full refresh is the way past missed changes, so it also mends the cause. */
static void
mend_capture(Step *step)
{
	ListCell *lc;

	foreach (lc, step->run->inputs)
	{
		Input *input = lfirst(lc);
		bool unlogged = false;

		if (input->captured && !capture_is_whole(input->source, &unlogged))
		{
			capture_sync(input->source);
			step->newly_captured = true;
		}
		else if (input->captured)
			capture_sync_columns(input->source);
	}
}

static void
open_flow(Refresh *refresh, Step *step)
{
	FlowRun *run = step->run = flow_open(refresh->dataset, step->flow);
	ListCell *lc;

	run->override = refresh->request->override;
	run->allow_data_loss = refresh->request->allow_data_loss;
	run->stale = refresh->stale;
	run->whole = true;

	/* Then users' writes to the table go unseen, also those between this refresh and the next. */
	if (!run->kind->streams && !guard_is_whole(refresh->dataset->relid))
	{
		run->missed = "its guard trigger is disabled or gone";
		run->whole = false;
	}
	if (streaming_updates_in_place(run))
		dataset_exclude_user_writes(refresh->dataset);
	step->newly_captured = flow_sync_inputs(run, false);
	if (step->newly_captured)
		datasets_check_no_cycle(list_make1_oid(refresh->dataset->relid));
	if (refresh->request->full)
		mend_capture(step);
	foreach (lc, run->inputs)
		capture_check_not_being_written(((Input *) lfirst(lc))->source);
	flow_check_capture(run);
}

static void
plan_batches(Refresh *refresh, Step *step)
{
	refresh->in_reader_flow = true;
	readers_plan(step->run, refresh->request->full);
	while (evolve_flow(step->run))
	{
		open_flow(refresh, step);
		readers_plan(step->run, refresh->request->full);
	}
	step->batches = step->run->batches;
}

static void
start_flow(Refresh *refresh, Step *step)
{
	FlowRun *run = step->run;
	Progress *progress = &step->flow->progress;

	/* Then the log may start later than an old snapshot ends. */
	bool just_started =
		step->newly_captured ||
		(progress->load_reason && progress->checkpoint.own_stamp == refresh->now.own_stamp);
	ListCell *lc;

	run->before = progress->checkpoint;
	run->now = refresh->now;
	run->target = refresh->target;
	run->checker = checker_begin(refresh->dataset, refresh->target,
								 query_result_desc(run->query->query), refresh->expectations);
	foreach (lc, refresh->steps)
		run->runs = lappend(run->runs, ((Step *) lfirst(lc))->run);
	if (run->kind->prepare)
		run->kind->prepare(run);
	flow_check_capture(run);
	if (progress->load_reason == NULL)
		checkpoint_check_order(&progress->checkpoint, &refresh->now);
	foreach (lc, run->inputs)
		checkpoint_check_source_is_current(((Input *) lfirst(lc))->source,
										   just_started && ((Input *) lfirst(lc))->captured);
}

static void
refresh_flow(Refresh *refresh, Step *step)
{
	step->run->kind->refresh(step->run);
}

static void
produce_flow(Refresh *refresh, Step *step)
{
	step->run->technique = TECHNIQUE_RECOMPUTE;
	step->run->reason = "a full refresh was asked for";
	refresh->diff->tally = &step->run->inserted;
	step->run->kind->produce(step->run, &refresh->diff->sink);
}

/* Removed rows belong to no flow, and are counted for the one that this is called for. */
static void
write_rebuilt_rows(Refresh *refresh, Step *step)
{
	diff_finish(refresh->diff);
	step->run->deleted = refresh->diff->writer->deleted;
}

static void
rebuild(Refresh *refresh)
{
	refresh->diff = diff_begin(refresh->target, NULL);
	perform_each(refresh, produce_flow, "rebuilding");
	perform(refresh, linitial(refresh->steps), write_rebuilt_rows, "writing");
	rebuild_check_loss(refresh->dataset, refresh->diff->writer->deleted,
					   refresh->request->allow_data_loss);
	rebuild_finish(refresh->dataset, refresh->diff->writer->inserted);
}

static void
finish_flow(Refresh *refresh, Step *step)
{
	FlowRun *run = step->run;
	bool recomputed = run->technique == TECHNIQUE_RECOMPUTE;

	if (refresh->request->verdict)
	{
		verify_flow(run, refresh->request->verdict);
		return;
	}
	if (run->late > 0 && run->kind->streams)
		ereport(
			WARNING,
			errmsg_plural("flow \"%s\" of %s dropped %lld row that came late or had no event time",
						  "flow \"%s\" of %s dropped %lld rows that came late or had no event time",
						  run->late, run->flow->name, run->dataset->name, (long long) run->late),
			errhint("A full refresh takes in late rows. A longer WATERMARK delay waits for more."));
	else if (run->late > 0)
		ereport(
			WARNING,
			errmsg_plural(
				"changes to the sources of %s fall outside its range, and %lld row was not written",
				"changes to the sources of %s fall outside its range, and %lld rows were not written",
				run->late, run->dataset->name, (long long) run->late),
			errhint(
				"To backfill them, refresh once with replace_where => a predicate that covers them."));

	if (readers_record(run) && refresh->request->update)
		refresh->request->update->behind = true;
	checker_finish(run->checker, recomputed && !run->kind->streams && !refresh->request->full);
	if (recomputed && run->kind->loaded)
		run->kind->loaded(run);
}

static bool
did_nothing(Refresh *refresh)
{
	ListCell *lc;

	foreach (lc, refresh->steps)
	{
		if (((Step *) lfirst(lc))->run->technique != TECHNIQUE_NO_OP)
			return false;
	}
	return true;
}

static void
record(Refresh *refresh)
{
	RefreshRequest *request = refresh->request;
	bool silent = request->update && request->update->quiet && did_nothing(refresh) &&
				  !refresh->dataset->has_failed && refresh->dataset->last_refresh != 0;
	ListCell *lc;

	if (!silent)
		report_update_start(request->update);
	foreach (lc, refresh->steps)
	{
		FlowRun *run = ((Step *) lfirst(lc))->run;

		if (request->override)
			flow_save_progress(run->flow);
		else if (!silent)
			flow_advance(run);
		if (flow_prune(run) && !silent)
			flow_save_progress(run->flow);
		if (!silent)
			report_flow(request, run, ((Step *) lfirst(lc))->microseconds);
	}
	if (silent)
		return;
	dataset_record_refresh(request->relid, refresh->started);
	if (refresh->started / USECS_PER_MINUTE != refresh->dataset->last_refresh / USECS_PER_MINUTE)
		event_expire(refresh->dataset->pipeline);
}

/* A trigger that was disabled before a shared snapshot may have been enabled since. */
static void
recall_readiness(Step *step, const Readiness *readiness)
{
	if (step->newly_captured)
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("could not serialize access due to a concurrent change of the sources of %s",
					   step->run->dataset->name),
				errhint("Run the pipeline again."));
	step->newly_captured = readiness->newly_captured;
	step->run->whole &= readiness->whole;
	if (step->run->missed == NULL)
		step->run->missed = readiness->missed;
}

static void
open_flows(Refresh *refresh, List *flows)
{
	ListCell *lc;

	foreach (lc, flows)
	{
		Step *step = palloc0(sizeof(Step));

		step->flow = lfirst(lc);
		refresh->steps = lappend(refresh->steps, step);
		perform(refresh, step, open_flow, "opening");
		if (refresh->request->readied)
			recall_readiness(step, list_nth(refresh->request->readied, foreach_current_index(lc)));
	}
}

static void
exclude_user_writes(Refresh *refresh, List *flows)
{
	if (refresh->dataset->kind == DATASET_STREAMING_TABLE &&
		(refresh->request->full || flow_kind(((Flow *) linitial(flows))->type)->deletes))
		dataset_exclude_user_writes(refresh->dataset);
}

/* Everything that comes before the snapshot. */
static void
prepare(Refresh *refresh, List *flows)
{
	Dataset *dataset = refresh->dataset;

	refresh->streams = flow_kind(((Flow *) linitial(flows))->type)->streams;
	exclude_user_writes(refresh, flows);
	if (refresh->request->full)
	{
		rebuild_check_allowed(dataset);
		rebuild_note_risks(dataset);
		quarantine_empty(dataset);
	}
	if (!refresh->streams && refresh->request->override == NULL)
	{
		Progress *progress = &((Flow *) linitial(flows))->progress;
		char *reload = note_take(dataset->relid, NOTE_RELOAD);

		refresh->stale = note_take(dataset->relid, NOTE_STALE);
		progress->load_reason = progress->load_reason ? progress->load_reason : reload;
	}
	open_flows(refresh, flows);
	if (refresh->streams)
		perform_each(refresh, plan_batches, "listing");
	refresh->expectations = expectation_list(dataset->relid);
	refresh->target = target_open(dataset->relid, flow_supplied_columns(flows));
	refresh->target->cluster_index = cluster_index_of(dataset);
}

/* Only the locks and the capture, which may stay if the refresh then fails. */
static void
get_ready(Refresh *refresh)
{
	List *flows = flow_list(refresh->dataset->relid);
	Identity saved;

	if (flows == NIL)
		return;
	refresh->request->full |= rebuild_is_due(refresh->dataset, flows);
	saved = identity_assume(relation_owner(refresh->dataset->relid));
	exclude_user_writes(refresh, flows);
	open_flows(refresh, flows);
	identity_restore(saved);
}

static void
run_refresh(Refresh *refresh)
{
	List *flows = flow_list(refresh->dataset->relid);
	Identity saved;

	if (refresh->request->override && refresh->request->full)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a full refresh cannot override the predicate"),
				errhint("Do the full refresh first, and then the backfill."));
	if (flows == NIL)
	{
		/* Or its schedule would be for ever waiting for a first load. */
		if (refresh->dataset->last_refresh == 0)
			dataset_record_refresh(refresh->dataset->relid, refresh->started);
		return;
	}
	refresh->request->full |= rebuild_is_due(refresh->dataset, flows);
	saved = identity_assume(relation_owner(refresh->dataset->relid));
	prepare(refresh, flows);
	wait_point("before_snapshot");
	refresh->now = checkpoint_push(refresh->request->snapshot);
	wait_point("after_snapshot");
	perform_each(refresh, start_flow, "starting");
	if (refresh->request->full)
		rebuild(refresh);
	else
		perform_each(refresh, refresh_flow, "refreshing");
	perform_each(refresh, finish_flow, "finishing");
	target_close(refresh->target);
	PopActiveSnapshot();
	if (refresh->request->verdict == NULL)
		record(refresh);
	identity_restore(saved);
	CommandCounterIncrement();
}

static void
check_not_nested(Refresh *refresh)
{
	for (Refresh *outer = refresh->outer; outer; outer = outer->outer)
	{
		if (outer->dataset->relid == refresh->dataset->relid)
			ereport(
				ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("cannot refresh %s from inside its own refresh", refresh->dataset->name));
	}
}

static List *
results_of(Refresh *refresh)
{
	List *results = NIL;
	ListCell *lc;

	foreach (lc, refresh->steps)
	{
		Step *step = lfirst(lc);
		FlowRun *run = step->run;
		FlowResult *result = palloc(sizeof(FlowResult));

		*result = (FlowResult){pstrdup(refresh->dataset->name),
							   pstrdup(step->flow->name),
							   run->technique,
							   run->reason ? pstrdup(run->reason) : NULL,
							   run->inserted,
							   run->deleted,
							   step->microseconds};
		results = lappend(results, result);
	}
	return results;
}

/* Locks the dataset and does the work, in a context of its own that the caller deletes. */
static Refresh *
with_dataset(RefreshRequest *request, void (*work)(Refresh *refresh))
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "pipeline_ext refresh", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Refresh *refresh = palloc0(sizeof(Refresh));
	ErrorContextCallback callback = {error_context_stack, describe_refresh, refresh};
	List **outer_batches;

	refresh->request = request;
	refresh->dataset = dataset_lock(request->relid);
	refresh->started = GetCurrentTimestamp();

	/* A recompute that could have been avoided would hide what is wrong. */
	if (request->verdict && refresh->dataset->policy != POLICY_FULL)
		refresh->dataset->policy = POLICY_INCREMENTAL;
	refresh->outer = innermost;
	check_not_nested(refresh);

	progress_begin(request->relid);
	innermost = refresh;
	outer_batches = reader_scans_allow(&refresh->batches);
	PG_TRY();
	{
		error_context_stack = &callback;
		work(refresh);
	}
	PG_FINALLY();
	{
		innermost = refresh->outer;
		reader_scans_allow(outer_batches);
		progress_end();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(caller);
	return refresh;
}

/* For a refresh that is to read at a snapshot which the caller takes after this. */
void
refresh_get_ready(RefreshRequest *request)
{
	Refresh *refresh = with_dataset(request, get_ready);
	ListCell *lc;

	foreach (lc, refresh->steps)
	{
		Step *step = lfirst(lc);
		Readiness *readiness = palloc(sizeof(Readiness));

		*readiness = (Readiness){step->newly_captured, step->run->whole,
								 step->run->missed ? pstrdup(step->run->missed) : NULL};
		request->readied = lappend(request->readied, readiness);
	}
	MemoryContextDelete(GetMemoryChunkContext(refresh));
}

/* Returns a FlowResult for each flow. */
List *
refresh_dataset(RefreshRequest *request)
{
	Refresh *refresh;
	List *results;

	PreventCommandIfReadOnly("a refresh");
	if (request->update_id == NULL)
		request->update_id = event_new_update_id();
	refresh = with_dataset(request, run_refresh);
	results = results_of(refresh);
	MemoryContextDelete(GetMemoryChunkContext(refresh));
	return results;
}
