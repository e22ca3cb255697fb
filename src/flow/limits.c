/*
 * limits.c
 *	  Streams with maxRowsPerTrigger: what a refresh reads of them, and what it leaves.
 *
 * Such a flow reads what one refresh would have read, over several.  Its load gives the tables as
 * they were at its first snapshot (source/load.c), and the checkpoint stays there meanwhile.  Then
 * come the logs, a backlog at a time (capture/portion.c).  The flow is part-way from the first
 * refresh of either to the last.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "capture/checkpoint.h"
#include "capture/portion.h"
#include "catalog/access.h"
#include "flow/flow.h"
#include "source/feed.h"
#include "source/load.h"

/* Gives a table's existing rows to its stream, to its change feed, or to both. */
typedef struct LoadSink
{
	RowSink sink;
	Changes *plain;
	Changes *feed;
	Row feed_row;
} LoadSink;

static bool
has_limit(const Input *input)
{
	return input->captured && input->max_rows > 0 && input->max_rows != NO_ROW_LIMIT;
}

static List *
captured_inputs(const FlowRun *run)
{
	List *inputs = NIL;
	ListCell *lc;

	foreach (lc, run->inputs)
	{
		if (((Input *) lfirst(lc))->captured)
			inputs = lappend(inputs, lfirst(lc));
	}
	return inputs;
}

/*
 * Readies any kind of flow for a refresh at the active snapshot, which is taken to read everything
 * until limits_read_loads() or limits_next_batches() says otherwise.
 */
void
limits_start(FlowRun *run, bool full)
{
	Progress *progress = &run->flow->progress;
	ListCell *lc;

	run->through = run->now;
	run->reads_all = full;
	if (progress->checked && !full)
		checkpoint_check_order(progress->checked, &run->now);
	foreach (lc, captured_inputs(run))
		run->upstream_is_cut |= flows_are_cut(GetActiveSnapshot(), ((Input *) lfirst(lc))->source);
}

/* Returns whether a load gives this input's rows in batches, and not all at once. */
bool
limits_apply(const FlowRun *run, const Input *input)
{
	return has_limit(input) && !run->reads_all;
}

static void
put_existing(RowSink *sink, Row row, int64 weight)
{
	LoadSink *streams = (LoadSink *) sink;

	if (streams->plain)
		sink_put(&streams->plain->rows->sink, row, 1);
	if (streams->feed == NULL)
		return;
	row_assign(streams->feed_row, row, list_length(streams->feed->columns));
	sink_put(&streams->feed->rows->sink, streams->feed_row, 1);
}

/* In a feed, the existing rows all have the time of the load's start, before any change's. */
static LoadSink
sink_of_load(const FlowRun *run, const Input *input, List *changes)
{
	LoadSink streams = {{put_existing},
						changes_find(changes, input->source),
						feed_find(changes, input->source),
						row_allocate(list_length(input->columns) + FEED_COLUMN_COUNT)};
	Datum *values = streams.feed_row.values + list_length(input->columns);

	memset(streams.feed_row.isnull + list_length(input->columns), false, FEED_COLUMN_COUNT);
	values[FEED_TYPE] = CStringGetTextDatum("insert");
	values[FEED_TIMESTAMP] = TimestampTzGetDatum(run->flow->progress.load_start);
	values[FEED_SEQUENCE] = Int64GetDatum(run->flow->progress.load_sequence);
	return streams;
}

static List *
begin_loads(FlowRun *run)
{
	List *loads = NIL;
	ListCell *lc;

	run->flow->progress.load_start = GetCurrentTransactionStartTimestamp();
	foreach (lc, run->inputs)
	{
		Load *load = NULL;

		if (limits_apply(run, lfirst(lc)))
			load = load_begin(run->flow->id, ((Input *) lfirst(lc))->source);
		if (load)
			loads = lappend(loads, load);
	}
	return loads;
}

/*
 * Begins the flow's loads or goes on with them, adds their next rows to the list's Changes, and
 * records how far they have come.  The drain may be NULL.  Returns whether the logs are to be read
 * in this refresh.
 */
bool
limits_read_loads(FlowRun *run, List *changes, const LoadDrain *drain)
{
	bool begins = run->technique == TECHNIQUE_RECOMPUTE;
	List *loads;
	ListCell *lc;

	if (!begins && !run->flow->progress.loading)
		return true;
	loads = begins ? begin_loads(run) : load_list(run->flow->id);
	foreach (lc, loads)
	{
		Load *load = lfirst(lc);
		Input *input = input_find(run->inputs, load->source);
		LoadSink streams = sink_of_load(run, input, changes);

		if (!load_read(load, input, flow_unchecked(run->flow, load->source, &run->now),
					   &streams.sink, drain))
			loads = foreach_delete_current(loads, lc);
	}
	run->loading = run->part_way = loads != NIL;
	if (run->loading)
	{
		access_sync_loads();
		loads_replace(run->flow->id, loads);
	}
	if (run->loading && !begins)
	{
		run->through = run->before;
		run->leaves_news = true;
	}
	return !begins && !run->loading;
}

/* Returns the Batch that the refresh is to read of each captured input. */
List *
limits_next_batches(FlowRun *run)
{
	List *inputs = captured_inputs(run);
	List *result = NIL;
	Batch *batches;
	bool is_limited = false;
	ListCell *lc;

	foreach (lc, inputs)
		is_limited |= has_limit(lfirst(lc));
	if (is_limited)
	{
		batches = portion_next(run->flow->id, inputs, &run->before, &run->now, &run->through);
		run->part_way = run->through.cut != NULL;
		run->leaves_news = run->before.cut != NULL;
		if (run->leaves_news)
			run->upstream_is_cut = run->flow->progress.upstream_is_cut;
	}
	else
	{
		batches = palloc(list_length(inputs) * sizeof(Batch));
		foreach (lc, inputs)
			batches[foreach_current_index(lc)] = flow_batch(run, lfirst(lc));
	}
	foreach (lc, inputs)
		result = lappend(result, &batches[foreach_current_index(lc)]);
	return result;
}

/* Returns an estimate of the existing rows that the flow's loads have yet to read. */
int64
limits_rows_to_load(const Flow *flow)
{
	int64 rows = 0;
	ListCell *lc;

	if (!flow->progress.loading)
		return 0;
	foreach (lc, load_list(flow->id))
		rows += Max(((Load *) lfirst(lc))->rows_left, 1);
	return rows;
}
