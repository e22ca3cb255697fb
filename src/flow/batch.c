/*
 * batch.c
 *	  Reading streams: first all of a table's rows, and then those inserted since, or its changes.
 */
#include "postgres.h"

#include "optimizer/optimizer.h"
#include "utils/builtins.h"

#include "flow/feed_numbers.h"
#include "flow/placement.h"
#include "pg/identity.h"
#include "pg/relation.h"
#include "query/query.h"
#include "source/feed.h"
#include "source/stream.h"
#include "source/window.h"

#define SLICE_ROWS 2048

/*
 * Without state, each output row comes from one row of one stream, so a batch can be run in slices,
 * which stay in memory.  Not if it is joined to a table, since each slice might read all of that.
 */
typedef struct Slicer
{
	RowSink sink;
	FlowRun *run;
	StreamRun *stream;
	RowSink *next;
	RowStore *filling;
	List *truncates; /* Changes with the feeds' TRUNCATEs, if those are run by themselves */
} Slicer;

/* Takes a change feed's rows from its log to a Slicer. */
typedef struct FeedSink
{
	RowSink sink;
	Slicer *slicer;
	Changes *feed;
	RowSink *truncates; /* takes those instead, unless it is NULL */
	Row row;
} FeedSink;

/*
 * Returns the cached plan for the flow's streams.  It refuses a query that cannot be run on them.
 */
StreamPlan *
streaming_plan(FlowRun *run)
{
	if (run->query->streams == NULL)
	{
		MemoryContext old = MemoryContextSwitchTo(run->query->cache->context);

		run->query->streams = stream_plan(run->query->query);
		MemoryContextSwitchTo(old);
	}
	return run->query->streams;
}

/* Returns whether the flow keeps totals up to date, and so replaces rows instead of adding them. */
bool
streaming_updates_in_place(FlowRun *run)
{
	return run->flow->type == FLOW_APPEND && !run->flow->once && streaming_plan(run)->totals;
}

/* Refuses a query that this kind of flow cannot stream, and may warn of state that only grows. */
void
streaming_check(FlowRun *run, bool announce)
{
	StreamPlan *plan = streaming_plan(run);

	if (plan->totals && !streaming_updates_in_place(run))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("%s flows cannot take an aggregate that is kept in place", run->kind->label),
				errhint("Group by a window of a watermarked time, or use a plain flow."));
	if (announce)
		stream_plan_warn(plan);
}

static int64
future_skew(const Dataset *dataset)
{
	const char *skew = pairs_get(dataset->properties, PROPERTY_FUTURE_SKEW);

	return skew ? interval_text_length(skew, PROPERTY_FUTURE_SKEW) : USECS_PER_DAY;
}

/* Starts a batch, with an empty store for the changes of each stream that is not read whole. */
static StreamRun *
begin_batch(FlowRun *run)
{
	StreamRun *stream = palloc(sizeof(StreamRun));
	ListCell *lc;

	*stream = (StreamRun){streaming_plan(run),
						  run->query->cache,
						  run->flow,
						  run->technique == TECHNIQUE_RECOMPUTE,
						  NIL,
						  future_skew(run->dataset)};
	foreach (lc, run->inputs)
	{
		Input *input = lfirst(lc);

		if (stream->loading && !limits_apply(run, input))
			continue;
		if (input->captured && input->plain)
			stream->changes =
				lappend(stream->changes, changes_begin(input->source, input->columns, false));
		if (input->captured && input->feed)
			stream->changes = lappend(stream->changes, feed_begin(input->source, input->columns));
	}
	foreach (lc, run->queued)
	{
		if (((QueuedInput *) lfirst(lc))->rows != NULL)
			stream->changes = lappend(stream->changes, ((QueuedInput *) lfirst(lc))->rows);
	}
	return stream;
}

/* Gives the rows of the plan's root, shaped for the target. */
void
streaming_run_root(FlowRun *run, StreamRun *stream, RowSink *sink)
{
	List *stores = list_concat(changes_stores(stream->changes), stream->stores);
	PlannedStmt *plan = NULL;

	if (!stream->loading)
		plan = plan_cache_find(stream->cache, "batch", stores);
	if (plan == NULL)
	{
		Query *query = flow_conform(run, stream_query(stream, stream->plan->root), false);

		if (stream->loading)
			plan = plan_query(query);
		else
			plan = plan_cache_add(stream->cache, "batch", stores, query);
	}
	plan_run(plan, stores, sink, false);
}

static void
clear_changes(StreamRun *stream)
{
	ListCell *lc;

	foreach (lc, changes_stores(stream->changes))
		store_clear(lfirst(lc));
}

/* Runs the query on the rows that the Slicer's streams have stored, and then forgets those. */
static void
run_slice(void *argument)
{
	Slicer *slicer = argument;

	streaming_run_root(slicer->run, slicer->stream, slicer->next);
	clear_changes(slicer->stream);
}

static void
put_in_slice(RowSink *sink, Row row, int64 weight)
{
	Slicer *slicer = (Slicer *) sink;

	sink_put(&slicer->filling->sink, row, weight);
	if (slicer->next != NULL && slicer->filling->count >= SLICE_ROWS)
		run_slice(slicer);
}

/*
 * Returns whether the query is run on a feed's TRUNCATEs by themselves, so that the flow knows
 * which of its rows come from them.  That is ruled out if it has state, or reads files or messages.
 */
bool
streaming_isolates_truncates(FlowRun *run)
{
	return run->flow->type == FLOW_AUTO_CDC && streaming_plan(run)->operators == NIL &&
		   run->query->readers == NIL;
}

static bool
is_truncate(Row feed_columns)
{
	return strcmp(TextDatumGetCString(feed_columns.values[FEED_TYPE]), "truncate") == 0;
}

static void
put_in_feed(RowSink *sink, Row row, int64 weight)
{
	FeedSink *changes = (FeedSink *) sink;
	FlowRun *run = changes->slicer->run;
	int width = list_length(changes->feed->columns);
	Row own = row_tail(changes->row, width);
	RowSink *next = &changes->slicer->sink;

	row_assign(changes->row, row, width + FEED_COLUMN_COUNT);
	own.values[FEED_SEQUENCE] = Int64GetDatum(feed_numbers_add(
		DatumGetInt64(own.values[FEED_SEQUENCE]), run->flow->progress.feed_offset));
	if (is_truncate(own))
	{
		if (changes->truncates != NULL)
			next = changes->truncates;
		else
			run->truncated_feed = changes->feed->relid;
	}
	sink_put(next, changes->row, weight);
}

static void
read_feed(Slicer *slicer, Batch batch, const Input *input)
{
	FeedSink changes = {{put_in_feed},
						slicer,
						feed_find(slicer->stream->changes, input->source),
						.row = row_allocate(list_length(input->columns) + FEED_COLUMN_COUNT)};

	if (streaming_isolates_truncates(slicer->run))
	{
		Changes *truncates = feed_begin(input->source, input->columns);

		slicer->truncates = lappend(slicer->truncates, truncates);
		changes.truncates = &truncates->rows->sink;
	}
	slicer->filling = changes.feed->rows;
	log_read_feed(batch, input, &changes.sink);
}

static void
read_logs(Slicer *slicer)
{
	FlowRun *run = slicer->run;
	ListCell *lc;

	foreach (lc, limits_next_batches(run))
	{
		Batch *batch = lfirst(lc);
		Input *input = input_find(run->inputs, batch->source);

		if (input->plain)
		{
			slicer->filling = changes_find(slicer->stream->changes, input->source)->rows;
			log_read(*batch, input, &slicer->sink);
		}
		if (input->feed)
			read_feed(slicer, *batch, input);
	}
}

/* Reads the batch and advances the state.  With a sink, each full slice is run into it at once. */
static Slicer
read_batch(FlowRun *run, RowSink *slices)
{
	Slicer slicer = {{put_in_slice}, run, begin_batch(run), slices};
	LoadDrain drain = {SLICE_ROWS, run_slice, &slicer};

	/* A load's first batch reads the streams that have no limit whole, which must happen once. */
	bool drains = slices != NULL && !slicer.stream->loading;

	if (limits_read_loads(run, slicer.stream->changes, drains ? &drain : NULL))
		read_logs(&slicer);
	slicer.stream->is_cut = !run->reads_all && (run->part_way || run->upstream_is_cut);
	stream_advance(slicer.stream);
	run->late += slicer.stream->late;
	return slicer;
}

/*
 * Reads what is new and takes it through the plan's operators.  The caller runs the root, and then
 * calls stream_end().
 */
StreamRun *
streaming_advance(FlowRun *run)
{
	return read_batch(run, NULL).stream;
}

/* A volatile part that reads no stream would give each slice other values. */
static bool
can_be_sliced(Query *query)
{
	ListCell *lc;

	foreach (lc, query_levels(query))
	{
		if (contain_volatile_functions(lfirst(lc)) && !query_reads_stream(lfirst(lc)))
			return false;
	}
	return query_reads_only_streams(query);
}

/* Runs the query on each feed's TRUNCATEs, once it has been run on the rest of the batch. */
static void
run_truncates(Slicer *slicer, RowSink *sink)
{
	ListCell *lc;

	foreach (lc, slicer->truncates)
	{
		Changes *truncates = lfirst(lc);

		if (truncates->rows->count == 0)
			continue;
		clear_changes(slicer->stream);
		store_replay(truncates->rows,
					 &feed_find(slicer->stream->changes, truncates->relid)->rows->sink);
		slicer->run->truncated_feed = truncates->relid;
		streaming_run_root(slicer->run, slicer->stream, sink);
	}
	changes_end(slicer->truncates);
}

/* Gives the query's rows for what the technique says is new, past the expectations. */
void
streaming_produce(FlowRun *run, RowSink *sink)
{
	StreamPlan *plan;
	Slicer slicer;
	bool sliced;

	if (run->flow->once)
	{
		flow_run_query(run, flow_conform(run, streams_replace(run->query->query, NIL), false),
					   sink);
		return;
	}
	plan = streaming_plan(run);
	sliced = plan->operators == NIL && plan->watermarks == NIL && can_be_sliced(run->query->query);
	sink = checker_before(run->checker, sink);
	slicer = read_batch(run, sliced ? sink : NULL);
	streaming_run_root(run, slicer.stream, sink);
	run_truncates(&slicer, sink);
	stream_end(slicer.stream);
}
