/*
 * step.c
 *	  One flow's part in a refresh, from opening it to its last warning.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/proc.h"
#include "utils/guc.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "capture/checkpoint.h"
#include "capture/install.h"
#include "citus/driver.h"
#include "flow/baseline.h"
#include "flow/feed_numbers.h"
#include "flow/placement.h"
#include "flow/risk.h"
#include "pg/distributed.h"
#include "pg/identity.h"
#include "pg/progress.h"
#include "query/plan.h"
#include "query/query.h"
#include "query/trace.h"
#include "refresh/step.h"
#include "target/guard.h"

static void
restore_statement_timer(TimestampTz deadline)
{
	if (deadline == DT_NOEND)
		disable_timeout(STATEMENT_TIMEOUT, false);
	else
		enable_timeout_at(STATEMENT_TIMEOUT, deadline);
}

static TimestampTz
statement_deadline(void)
{
	if (!get_timeout_active(STATEMENT_TIMEOUT))
		return DT_NOEND;
	return get_timeout_finish_time(STATEMENT_TIMEOUT);
}

/*
 * Takes the action, and cancels it at the deadline.  PostgreSQL reads statement_timeout only when a
 * client's statement starts, so this borrows its timer.  A caller's earlier deadline still holds.
 */
static void
act_until(Refresh *refresh, Step *step, StepAction action, TimestampTz deadline)
{
	TimestampTz outer_deadline = statement_deadline();

	/* The timer is also inactive if it has just fired. */
	CHECK_FOR_INTERRUPTS();
	if (outer_deadline <= deadline)
	{
		action(refresh, step);
		return;
	}
	enable_timeout_at(STATEMENT_TIMEOUT, deadline);
	PG_TRY();
	{
		action(refresh, step);

		/* If the timer has just fired, the error belongs to this flow. */
		disable_timeout(STATEMENT_TIMEOUT, true);
		CHECK_FOR_INTERRUPTS();
	}
	PG_CATCH();
	{
		refresh->request->timed_out = GetCurrentTimestamp() >= deadline;
		restore_statement_timer(outer_deadline);
		PG_RE_THROW();
	}
	PG_END_TRY();
	restore_statement_timer(outer_deadline);
}

/*
 * Takes the action under the flow's settings and name, and adds the time to the flow's.  If the
 * flow has a statement_timeout, it limits that sum.
 */
void
step_perform(Refresh *refresh, Step *step, StepAction action, const char *phase)
{
	TimestampTz started = GetCurrentTimestamp();
	int guc_level = NewGUCNestLevel();
	const char *outer_label = plan_set_label(step->label);

	InstrStartNode(&step->usage);
	strlcpy(refresh->request->current_flow, step->flow->name, NAMEDATALEN);
	progress_phase(step->flow->name, phase);
	settings_apply(step->flow->settings);
	refresh->batches = step->batches;
	refresh->in_reader_flow = step->batches != NIL;
	if (StatementTimeout > 0 && pairs_get(step->flow->settings, "statement_timeout") != NULL)
		act_until(refresh, step, action,
				  TimestampTzPlusMilliseconds(started - step->microseconds, StatementTimeout));
	else
		action(refresh, step);
	refresh->batches = NIL;
	AtEOXact_GUC(false, guc_level);
	refresh->request->current_flow[0] = '\0';
	(void) plan_set_label(outer_label);
	InstrStopNode(&step->usage, 0);
	step->microseconds += GetCurrentTimestamp() - started;
	if (refresh->target)
	{
		step->run->expired += refresh->target->rejected;
		refresh->target->rejected = 0;
	}
}

/* Takes the action for each flow in turn, as step_perform() does. */
void
steps_perform(Refresh *refresh, StepAction action, const char *phase)
{
	ListCell *lc;

	foreach (lc, refresh->steps)
		step_perform(refresh, lfirst(lc), action, phase);
}

/* A full refresh is the way past missed changes, so it also mends the cause. */
static void
mend_capture(Step *step)
{
	ListCell *lc;

	foreach (lc, step->run->inputs)
	{
		Input *input = lfirst(lc);

		if (input_needs_mending(input))
		{
			capture_sync(input->source);
			step->newly_captured = true;
		}
		else if (input->captured)
			capture_sync_columns(input->source, (Retyping){0});
	}
}

/* A load, and the first refresh after a restore, also count the sources' rows without a plan. */
static FlowRun *
lock_sources(Refresh *refresh, Flow *flow)
{
	if (refresh->request->full || flow->progress.load_reason || flow_is_restored(flow))
		return flow_open(refresh->dataset, flow);
	return flow_open_for_changes(refresh->dataset, flow);
}

static void
open_flow(Refresh *refresh, Step *step)
{
	FlowRun *run = step->run = lock_sources(refresh, step->flow);
	ListCell *lc;

	if (run->query->colocation != NULL)
		drivers_lock(refresh->dataset->relid);
	run->override = refresh->request->override;
	run->allow_data_loss = refresh->request->allow_data_loss;
	run->stale = refresh->stale;
	run->whole = true;

	/* Then users' writes to the table go unseen, also those between this refresh and the next. */
	if (!run->kind->streams && !storage_is_distributed(refresh->dataset->relid) &&
		!guard_is_whole(refresh->dataset->relid))
	{
		run->missed = "its guard trigger is disabled or gone";
		run->whole = false;
	}
	if (streaming_updates_in_place(run))
		dataset_exclude_user_writes(refresh->dataset);
	step->newly_captured = flow_sync_inputs(run, false);
	if (run->on_shards)
		placement_check(run);
	if (run->query->colocation != NULL)
		queues_require(run);
	if (step->newly_captured)
		datasets_check_no_cycle(list_make1_oid(refresh->dataset->relid));
	if (refresh->request->full)
		mend_capture(step);
	foreach (lc, run->inputs)
		capture_check_not_being_written(((Input *) lfirst(lc))->source);
	flow_check_capture(run);
	if (step->flow->type == FLOW_REPLACE_WHERE)
		step->bounding = replace_where_lock_tables(run);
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

/* Makes a Step for each flow, locks its sources and checks their capture, before the snapshot. */
void
steps_open(Refresh *refresh, List *flows)
{
	ListCell *lc;

	foreach (lc, flows)
	{
		Step *step = palloc0(sizeof(Step));

		step->flow = lfirst(lc);
		step->label =
			psprintf("refresh of %s, flow \"%s\"", refresh->dataset->name, step->flow->name);
		InstrInit(&step->usage, INSTRUMENT_ALL);
		refresh->steps = lappend(refresh->steps, step);
		step_perform(refresh, step, open_flow, "opening");
		if (refresh->request->readied)
			recall_readiness(step, list_nth(refresh->request->readied, foreach_current_index(lc)));
	}
}

/* Settles which files and messages the flow reads, and gives it the columns that they bring. */
void
step_list_batches(Refresh *refresh, Step *step)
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

/* Readies the flow to run at the refresh's snapshot, and checks that it can. */
void
step_start(Refresh *refresh, Step *step)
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
	limits_start(run, refresh->request->full);
	run->target = refresh->target;
	run->checker = checker_begin(refresh->dataset, refresh->target,
								 query_result_desc(run->query->query), refresh->expectations);
	foreach (lc, refresh->steps)
		run->runs = lappend(run->runs, ((Step *) lfirst(lc))->run);
	feed_numbers_start(run, refresh->request->full);
	if (run->kind->prepare)
		run->kind->prepare(run);
	flow_check_capture(run);
	if (progress->load_reason == NULL)
		checkpoint_check_order(&progress->checkpoint, &refresh->now);
	foreach (lc, run->inputs)
	{
		Input *input = lfirst(lc);
		bool log_is_new = just_started || capture_was_widened(input->source);

		checkpoint_check_source_is_current(input->source, input->captured && log_is_new);
	}
	foreach (lc, step->bounding)
		checkpoint_check_source_is_current(lfirst_oid(lc), false);

	/* A load passes over the batch, and only at this snapshot is all of it known. */
	if (refresh->loss)
		loss_check_flow(refresh->loss, run);
	if (!run->kind->streams && !step->flow->once)
		return;
	if (progress->load_reason && !refresh->request->full)
		loss_record(refresh->dataset->relid, risk_of_reload(run));
	if (progress->load_reason || refresh->request->full)
		baseline_take(run);
	else if (!step->flow->once)
		baseline_note_read(run);
	if (run->query->colocation != NULL && (progress->load_reason || refresh->request->full))
		queues_close_gaps(step->flow);
	if (!run->on_shards)
		queues_take(run, progress->load_reason || refresh->request->full);
	if (refresh->loss)
		loss_check_note(refresh->loss, run->at_risk);
}

/* Does the ordinary refresh of the flow. */
void
step_refresh(Refresh *refresh, Step *step)
{
	FlowRun *run = step->run;
	TimestampTz started = GetCurrentTimestamp();

	trace_step_begin();
	run->kind->refresh(run);
	if (!trace_is_on())
		return;
	trace_step_end(run->inserted + run->deleted, "result");
	trace_flow_end(psprintf("Flow \"%s\" of %s: %s%s%s (%.3f ms)", step->flow->name,
							run->dataset->name, technique_names[run->technique],
							run->reason ? ", because " : "", run->reason ? run->reason : "",
							(double) (GetCurrentTimestamp() - started) / 1000));
}

/* Gives all of the flow's rows to the diff of a full refresh. */
void
step_produce(Refresh *refresh, Step *step)
{
	step->run->technique = TECHNIQUE_RECOMPUTE;
	step->run->reason = "a full refresh was asked for";
	refresh->diff->tally = &step->run->inserted;
	step->run->kind->produce(step->run, &refresh->diff->sink);
}

/* Writes that diff.  Removed rows belong to no flow, and are counted for this one. */
void
step_write_rebuilt(Refresh *refresh, Step *step)
{
	diff_finish(refresh->diff);
	step->run->deleted = refresh->diff->writer->deleted;
}

/* Frees what the flow's state keeps for rows that have expired. */
void
step_expire_state(Refresh *refresh, Step *step)
{
	if (step->run->kind->expire_state == NULL)
		return;
	snapshot_see_own_writes();
	step->run->kind->expire_state(step->run, refresh->started);
	refresh->expired_state = true;
}

static void
warn_of_late_rows(const FlowRun *run)
{
	if (run->kind->streams)
		ereport(
			WARNING,
			errmsg_plural("flow \"%s\" of %s dropped %lld row that came late or had no event time",
						  "flow \"%s\" of %s dropped %lld rows that came late or had no event time",
						  run->late, run->flow->name, run->dataset->name, (long long) run->late),
			errhint("A full refresh takes in late rows. A longer WATERMARK delay waits for more."));
	else
		ereport(
			WARNING,
			errmsg_plural(
				"changes to the sources of %s fall outside its range, and %lld row was not written",
				"changes to the sources of %s fall outside its range, and %lld rows were not written",
				run->late, run->dataset->name, (long long) run->late),
			errhint(
				"To backfill them, refresh once with replace_where => a predicate that covers them."));
}

/* Records what the flow has read and what that puts at risk, writes its quarantine, and warns. */
void
step_finish(Refresh *refresh, Step *step)
{
	FlowRun *run = step->run;
	bool recomputed = run->technique == TECHNIQUE_RECOMPUTE;

	if (refresh->request->verdict)
	{
		if (!run->on_shards)
			verify_flow(run, refresh->request->verdict);
		return;
	}
	flow_check_detaching(run);
	loss_refuse(refresh->dataset, "this refresh of", run->lost, run->allow_data_loss);
	if (recomputed && refresh->dataset->kind == DATASET_MATERIALIZED_VIEW)
		loss_check_view(run);
	loss_record(refresh->dataset->relid, run->at_risk);
	if (run->late > 0 && !dataset_is_shard(refresh->dataset))
		warn_of_late_rows(run);
	step->reader_has_more = readers_record(run);
	feed_numbers_finish(run);
	checker_finish(run->checker, recomputed && !run->kind->streams && !refresh->request->full);
	if (recomputed && run->kind->loaded && !run->on_shards)
		run->kind->loaded(run);
}
