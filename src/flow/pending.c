/*
 * pending.c
 *	  Whether the change logs can bring a flow up to date, and what they hold for it.
 */
#include "postgres.h"

#include "storage/lmgr.h"

#include "capture/install.h"
#include "catalog/replication.h"
#include "flow/flow.h"
#include "util/relation.h"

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

	replication_check_dataset_is_local(run->dataset);
	restored_check_era(run->flow);
	if (run->missed == NULL)
		run->missed = run->flow->progress.missed;
	foreach (lc, run->inputs)
	{
		Input *input = lfirst(lc);
		bool unlogged = false;

		if (!input->captured)
			continue;
		/* pg_repack could otherwise swap in a copy of the log that our snapshot does not see. */
		LockRelationOid(change_log_find(input->source), AccessShareLock);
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

/* Counts the changes of the input's batch, whose reading stands for that of the whole source. */
ChangeCounts
flow_count_changes(FlowRun *run, const Input *input)
{
	log_note_serializable_read(input->source, &run->now);
	return log_count(flow_batch(run, input));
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
		Pending changes = {lfirst(lc)};
		const char *reason;

		if (!changes.input->captured)
			continue;
		changes.counts = flow_count_changes(run, changes.input);
		reason = why_changes_fall_short(changes.input->source, changes.counts);
		if (reason)
			return reason;
		if (change_total(changes.counts) > 0)
			*pending =
				lappend(*pending, memcpy(palloc(sizeof(Pending)), &changes, sizeof(Pending)));
	}
	return NULL;
}
