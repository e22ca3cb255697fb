/*
 * inputs.c
 *	  A flow and the change logs that it reads: subscribing, trusting them, and moving on.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "utils/acl.h"

#include "capture/checkpoint.h"
#include "capture/install.h"
#include "delta/inspect.h"
#include "flow/flow.h"
#include "util/relation.h"

/* Like a trigger, capture needs its right when it is put on, and not after. */
static bool
may_capture(FlowRun *run, Oid source)
{
	Input *stored = input_find(run->inputs, source);

	return (stored && stored->captured) ||
		   pg_class_aclcheck(source, GetUserId(), ACL_TRIGGER) == ACLCHECK_OK;
}

static void
check_stream(FlowRun *run, const Reading *reading)
{
	if (reading->obstacle)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("%s cannot read %s as a stream", run->dataset->name,
					   relation_name(reading->input.source)),
				errdetail("%s.", reading->obstacle),
				errhint("A materialized view or a REPLACE WHERE flow can read any source."));
	if (!may_capture(run, reading->input.source))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied to capture the changes of %s",
					   relation_name(reading->input.source)),
				errhint("The owner of %s needs the TRIGGER privilege on it.", run->dataset->name));
}

static char *
why_untracked(FlowRun *run)
{
	ListCell *lc;

	if (run->dataset->policy == POLICY_FULL)
		return "the refresh policy is FULL";
	if (run->query->obstacle)
		return run->query->obstacle;
	foreach (lc, run->query->readings)
	{
		Oid source = ((Reading *) lfirst(lc))->input.source;

		if (!may_capture(run, source))
			return psprintf("the dataset's owner lacks the TRIGGER privilege on %s",
							relation_name(source));
	}
	return NULL;
}

/* Decides which of the query's tables to capture, and sets why the flow is untracked if it is. */
List *
flow_choose_inputs(FlowRun *run)
{
	List *inputs = NIL;
	ListCell *lc;

	run->untracked = run->kind->streams ? NULL : why_untracked(run);
	foreach (lc, run->query->readings)
	{
		Reading *reading = lfirst(lc);
		Input *input = palloc(sizeof(Input));

		*input = reading->input;
		input->captured =
			run->kind->streams ? input->stream && !run->flow->once : run->untracked == NULL;
		if (input->captured && input->stream)
			check_stream(run, reading);
		inputs = lappend(inputs, input);
	}
	return inputs;
}

static bool
input_serves(const Input *stored, const Input *wanted, bool exactly)
{
	if (stored == NULL || (exactly && stored->captured != wanted->captured))
		return false;
	return !wanted->captured ||
		   (stored->captured && stored->stream == wanted->stream &&
			stored->skip_changes == wanted->skip_changes && stored->plain == wanted->plain &&
			stored->feed == wanted->feed && stored->whole_row == wanted->whole_row &&
			strings_equal(stored->columns, wanted->columns));
}

/*
 * Makes capture follow what the query reads, and returns whether that has changed.  A refresh
 * leaves capture that is not needed just now, since taking it off would hold up the source's
 * readers.
 */
bool
flow_sync_inputs(FlowRun *run, bool defining)
{
	List *wanted = flow_choose_inputs(run);
	bool same = list_length(wanted) == list_length(run->inputs);
	ListCell *lc;

	foreach (lc, wanted)
		same &= input_serves(input_find(run->inputs, ((Input *) lfirst(lc))->source), lfirst(lc),
							 defining);
	if (same)
		return false;
	capture_set_inputs(run->flow, wanted);
	run->inputs = wanted;
	if (!run->kind->streams && run->flow->progress.load_reason == NULL &&
		(defining || note_find(run->dataset->relid, NOTE_STALE) == NULL) && run->stale == NULL)
		flow_restart(run->flow, defining ? "its definition has changed"
										 : "the columns or keys that it reads have changed");
	return true;
}

static void
note_missed(FlowRun *run, Oid source, const char *cause)
{
	if (run->missed == NULL)
		run->missed = psprintf("changes of %s may have been missed, because %s",
							   relation_name(source), cause);
}

/*
 * Finds what may have kept changes out of the logs without leaving a mark in them.  Called before
 * the snapshot is taken and after, since a trigger may be switched in between.
 */
void
flow_check_capture(FlowRun *run)
{
	ListCell *lc;

	foreach (lc, run->inputs)
	{
		Input *input = lfirst(lc);
		bool unlogged = false;

		if (!input->captured)
			continue;
		if (!capture_is_whole(input->source, &unlogged))
		{
			note_missed(run, input->source, "its capture trigger is disabled or gone");
			run->whole = false;
		}
		if (!run->kind->streams && capture_is_detaching(input->source))
		{
			note_missed(run, input->source, "a partition is being detached");
			run->whole = false;
		}
		if (unlogged && !flow_has_canary(run->flow))
			note_missed(run, input->source, "it is unlogged and the server has crashed");
	}
}

Batch
flow_batch(FlowRun *run, const Input *input)
{
	return (Batch){input->source, &run->before, &run->now};
}

static const char *
why_changes_fall_short(Oid source, ChangeCounts counts)
{
	if (counts.gaps > 0)
		return psprintf(
			"changes of %s may have been missed, because a trigger was disabled, a partition with rows was attached or a column was rewritten",
			relation_name(source));
	if (counts.discards > 0)
		return psprintf(
			"changes of %s were discarded, because its log passed pipeline_ext.max_change_log_size",
			relation_name(source));
	if (counts.truncates > 0)
		return psprintf("%s was truncated", relation_name(source));
	if (counts.partitions_gone > 0)
		return psprintf("a partition of %s was detached or dropped", relation_name(source));
	return NULL;
}

/*
 * For a flow that reads whole tables.  Returns why the logs cannot bring it up to date; or else
 * NULL, and a Pending for each table that has changed.
 */
const char *
flow_pending_changes(FlowRun *run, List **pending)
{
	const char *reasons[] = {
		run->untracked, run->stale, run->missed,
		run->flow->progress.tracked
			? NULL
			: "at the last refresh, changes were not being captured, or a part of the query failed on rows that it filters out"};
	ListCell *lc;

	*pending = NIL;
	for (size_t i = 0; i < lengthof(reasons); i++)
	{
		if (reasons[i])
			return reasons[i];
	}
	foreach (lc, run->inputs)
	{
		Pending changes = {lfirst(lc), log_count(flow_batch(run, lfirst(lc)))};
		const char *reason = why_changes_fall_short(changes.input->source, changes.counts);

		if (reason)
			return reason;
		if (change_total(changes.counts) > 0)
			*pending =
				lappend(*pending, memcpy(palloc(sizeof(Pending)), &changes, sizeof(Pending)));
	}
	return NULL;
}

/* Notes that the flow has read all that the refresh's snapshot sees.  The caller saves that. */
void
flow_advance(FlowRun *run)
{
	Progress *progress = &run->flow->progress;

	progress->checkpoint = run->now;
	progress->load_reason = NULL;
	progress->tracked = run->whole && run->untracked == NULL;
	progress->unplaced = false;
	progress->polled =
		run->kind->streams
			? run->query->readers != NIL && !run->flow->once
			: (!progress->tracked || run->query->reads_clock ||
			   (OidIsValid(run->flow->clause) &&
				contain_mutable_functions((Node *) target_clause(run->flow->clause))));
	flow_set_canary(run->flow);
}

static LogMarks
marks_of(const Progress *progress, Oid source)
{
	ListCell *lc;

	foreach (lc, progress->pruned_sources)
	{
		if (lfirst_oid(lc) == source)
			return progress->marks[foreach_current_index(lc)];
	}
	return (LogMarks){0};
}

/* Deletes from the flow's logs what it was the last to read, and notes how far that has come. */
void
flow_prune(FlowRun *run, bool will_be_saved)
{
	Progress *progress = &run->flow->progress;
	LogMarks *marks = palloc(list_length(run->inputs) * sizeof(LogMarks));
	List *sources = NIL;
	ListCell *lc;

	foreach (lc, run->inputs)
	{
		Input *input = lfirst(lc);
		LogMarks *own = &marks[list_length(sources)];

		if (!input->captured)
			continue;
		*own = marks_of(progress, input->source);
		log_prune(run->flow, flow_batch(run, input), own, will_be_saved);
		sources = lappend_oid(sources, input->source);
	}
	progress->pruned_sources = sources;
	progress->marks = marks;
}

/*
 * Moves the checkpoint to the present.  With a reason, the next refresh reads everything; the
 * checkpoint then keeps the logs from being pruned past that refresh's snapshot.
 */
void
flow_restart(Flow *flow, const char *reason)
{
	flow->progress.checkpoint = checkpoint_latest();
	flow->progress.load_reason = reason ? pstrdup(reason) : NULL;
	flow->progress.tracked = true;
	flow->progress.pruned_sources = NIL;
	flow_set_canary(flow);
	flow_save_progress(flow);
}

/* Gives a new flow its first checkpoint.  Its first refresh reads everything. */
void
flow_start(Flow *flow)
{
	flow_restart(flow, FIRST_LOAD_REASON);
}

void
flow_redefined(Flow *flow)
{
	flow_restart(flow, flow->progress.load_reason ? flow->progress.load_reason
												  : "its definition has changed");
}
