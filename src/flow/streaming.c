/*
 * streaming.c
 *	  Whether a flow's streams have anything new, and whether it can be trusted.
 */
#include "postgres.h"

#include "optimizer/optimizer.h"
#include "utils/datum.h"
#include "utils/snapmgr.h"

#include "capture/checkpoint.h"
#include "citus/queue.h"
#include "flow/placement.h"
#include "flow/risk.h"
#include "pg/relation.h"

typedef struct UnfilledSearch
{
	RowSink sink;
	Input input;
	List *defaults; /* a Const for each of its columns, or NULL */
} UnfilledSearch;

static void
refuse_missed(FlowRun *run, const char *detail)
{
	ereport(
		ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		errmsg("flow \"%s\" of %s may have missed rows of its stream", run->flow->name,
			   run->dataset->name),
		errdetail("%c%s.", pg_toupper(detail[0]), detail + 1),
		errhint(
			"A full refresh rebuilds the table from its sources. To keep its rows instead, call pipeline.reset_checkpoint()."));
}

static void
refuse_changed(FlowRun *run, Oid source, ChangeCounts counts)
{
	ereport(
		ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		errmsg("flow \"%s\" of %s cannot go on, because rows of %s were changed or removed",
			   run->flow->name, run->dataset->name, relation_name(source)),
		errdetail("A stream takes only inserts. Updates: " INT64_FORMAT ", deletes: " INT64_FORMAT
				  ", truncates: " INT64_FORMAT ", removed partitions: " INT64_FORMAT ".",
				  counts.updates, counts.deletes, counts.truncates, counts.partitions_gone),
		errhint(
			"A full refresh rebuilds the table, and drops the rows that the source no longer has. To keep them, state the flow again with STREAM(...) WITH (SKIPCHANGECOMMITS)."));
}

static void
refuse_lost_partition(FlowRun *run, Oid source)
{
	ereport(
		ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		errmsg(
			"flow \"%s\" of %s cannot go on, because a partition of %s was detached, dropped or truncated",
			run->flow->name, run->dataset->name, relation_name(source)),
		errdetail("The change feed cannot tell which rows went with it."),
		errhint(
			"A full refresh rebuilds the table from its sources. To keep its rows instead, call pipeline.reset_checkpoint(). A partition that DELETE has emptied can be detached or dropped."));
}

static void
refuse_unclear_move(FlowRun *run, Oid source)
{
	ereport(
		ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		errmsg("flow \"%s\" of %s cannot tell a new row of %s from one that has changed partitions",
			   run->flow->name, run->dataset->name, relation_name(source)),
		errdetail(
			"A statement that moved rows could also add others, and some of the moved ones may have left the table or been dropped by a trigger."),
		errhint(
			"A full refresh rebuilds the table from its sources. To keep its rows instead, call pipeline.reset_checkpoint(). To prevent this, move and add rows in separate statements, and put pipeline_ext in shared_preload_libraries."));
}

/* Returns whether anything has changed. */
static bool
check_changes(FlowRun *run, const Input *input, ChangeCounts counts)
{
	if (counts.gaps > 0 && queue_of(run->flow, input) != NULL)
		refuse_missed(run, psprintf("%s changed while the dataset's owner could not read all of it",
									relation_name(input->source)));
	if (counts.gaps > 0)
		refuse_missed(
			run,
			psprintf(
				"a trigger of %s was disabled, a partition with rows was attached to it, or a column was rewritten",
				relation_name(input->source)));
	if (counts.discards > 0)
		refuse_missed(
			run,
			psprintf(
				"changes of %s were discarded, because its log passed pipeline_ext.max_change_log_size",
				relation_name(input->source)));
	if (input->feed && (counts.partitions_gone > 0 || counts.partition_truncates > 0))
		refuse_lost_partition(run, input->source);
	if (input->plain && counts.maybe_moved > 0)
		refuse_unclear_move(run, input->source);
	if (input->plain && !input->skip_changes && counts.updates + change_removals(counts) > 0)
		refuse_changed(run, input->source, counts);
	if (run->at_risk == NULL)
		run->at_risk = risk_of_changes(run, input, counts);
	return change_total(counts) > 0;
}

/* Sets the run's technique, and returns whether there is anything to read. */
bool
streaming_choose_technique(FlowRun *run)
{
	const char *missed;
	ListCell *lc;

	if (run->flow->progress.awaits_start)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("flow \"%s\" of %s does not know where to start", run->flow->name,
				   run->dataset->name),
			errdetail(
				"The table was adopted, or the flow has come back, so the table may have its rows already."),
			errhint(
				"Call pipeline.reset_checkpoint(), with skip_existing => true if the table has the sources' rows already."));
	run->reason = run->flow->progress.load_reason;
	run->technique = run->reason ? TECHNIQUE_RECOMPUTE : TECHNIQUE_NO_OP;
	if (run->reason || run->flow->once)
		return run->reason != NULL;
	missed = flow_find_missed(run);
	if (missed)
		refuse_missed(run, missed);
	run->at_risk = restored_find_lost_source(run->flow, &run->now);
	foreach (lc, run->inputs)
	{
		Input *input = lfirst(lc);

		if (input->captured && check_changes(run, input, flow_count_changes(run, input)))
			run->technique = TECHNIQUE_INCREMENTAL;
	}
	foreach (lc, run->queued)
	{
		QueuedInput *taken = lfirst(lc);

		if (check_changes(run, taken->input, taken->counts))
			run->technique = TECHNIQUE_INCREMENTAL;
	}
	if (readers_have_news(run) || run->flow->progress.checked ||
		(run->flow->progress.holds_watermark && !run->upstream_is_cut))
		run->technique = TECHNIQUE_INCREMENTAL;
	return run->technique != TECHNIQUE_NO_OP;
}

/*
 * Refuses a restatement that could not read what is pending, while the old definition still can.
 * The flow must have its new inputs already.
 */
void
streaming_check_pending(const Flow *flow)
{
	Checkpoint now;
	ListCell *lc;

	if (flow->progress.load_reason || !flow_is_defined(flow))
		return;
	now = checkpoint_push_snapshot();
	foreach (lc, input_list(flow))
	{
		Input *input = lfirst(lc);

		if (input->captured)
			log_check_columns((Batch){input->source, &flow->progress.checkpoint, &now}, input);
	}
	PopActiveSnapshot();
}

static List *
columns_not_among(List *columns, List *others)
{
	List *missing = NIL;
	ListCell *lc;

	foreach (lc, columns)
	{
		if (!strings_contain(others, lfirst(lc)))
			missing = lappend(missing, lfirst(lc));
	}
	return missing;
}

/* Returns the column's default if that is a constant, and otherwise NULL. */
static Const *
constant_default(Oid relid, const char *column)
{
	Node *value = relation_column_default(relid, desc_find(relation_desc(relid), column));

	value = eval_const_expressions(NULL, value);
	if (value == NULL || !IsA(value, Const) || ((Const *) value)->constisnull)
		return NULL;
	return (Const *) value;
}

static void
refuse_unfilled(RowSink *sink, Row row, int64 weight)
{
	const Input *input = &((UnfilledSearch *) sink)->input;
	ListCell *lc;

	foreach (lc, input->columns)
	{
		int i = foreach_current_index(lc);
		Const *filler = list_nth(((UnfilledSearch *) sink)->defaults, i);

		if (row.isnull[i] ||
			(filler != NULL && datum_image_eq(row.values[i], filler->constvalue, filler->constbyval,
											  filler->constlen)))
			ereport(
				ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("pending changes of %s lack the values of column \"%s\"",
					   relation_name(input->source), (char *) lfirst(lc)),
				errdetail(
					"Rows were inserted without it, and a stream does not see the updates that may have filled it."),
				errhint("Refresh the dataset as it is defined now, and then state it again."));
	}
}

/*
 * Refuses to have a stream read one column in the place of another, if it has yet to read rows that
 * were inserted before the new one was backfilled.  "wanted" is what one of its inputs is to
 * become.
 */
void
streaming_check_swap(FlowRun *run, const Input *wanted)
{
	Input *stored = input_find(run->inputs, wanted->source);
	UnfilledSearch search = {{refuse_unfilled}, *wanted};
	Checkpoint now;
	Batch batch = {wanted->source, &run->flow->progress.checkpoint, &now};
	ListCell *lc;

	if (stored == NULL || !stored->captured || !wanted->captured || !wanted->plain ||
		run->flow->progress.load_reason || note_find(run->dataset->relid, NOTE_FORMER_ROWS))
		return;
	search.input.columns = columns_not_among(wanted->columns, stored->columns);
	if (search.input.columns == NIL || columns_not_among(stored->columns, wanted->columns) == NIL)
		return;
	foreach (lc, search.input.columns)
		search.defaults = lappend(search.defaults, constant_default(wanted->source, lfirst(lc)));
	now = checkpoint_push_snapshot();
	if (log_count(batch).updates > 0)
		log_read(batch, &search.input, &search.sink);
	PopActiveSnapshot();
}
