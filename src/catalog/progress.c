/*
 * progress.c
 *	  The catalog of how far each flow has read.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "lib/stringinfo.h"

#include "catalog/flows.h"
#include "catalog/shared.h"
#include "pg/sql.h"

enum ProgressColumn
{
	PROGRESS_FLOW,
	PROGRESS_HORIZON,
	PROGRESS_IN_PROGRESS,
	PROGRESS_OWN_STAMP,
	PROGRESS_OWN_POSITION,
	PROGRESS_LOAD_REASON,
	PROGRESS_TRACKED,
	PROGRESS_PRUNED_SOURCES,
	PROGRESS_MARKS,
	PROGRESS_RANGE_CLAUSE,
	PROGRESS_RANGE_VALUES,
	PROGRESS_RECOMPUTE_COST,
	PROGRESS_UNUSED,
	PROGRESS_POLLED,
	PROGRESS_UNPLACED,
	PROGRESS_EVENT_TIMES,
	PROGRESS_WATERMARK,
	PROGRESS_ROWS_NUMBERED,
	PROGRESS_VERSION,
	PROGRESS_FIRST_LOAD,
	PROGRESS_MISSED,
	PROGRESS_BREAK_EVEN,
	PROGRESS_DEAR_CHANGES,
	PROGRESS_BASELINES,
	PROGRESS_FRESH_AS_OF,
	PROGRESS_ONLY_CLOCK,
	PROGRESS_BATCHES
};

/*
 * The column "batches" has these.  A flow that is part-way has its checked snapshot after them, and
 * then its cut's goal if it has one.
 */
enum BatchesField
{
	BATCHES_LOADING,
	BATCHES_LOAD_START,
	BATCHES_UPSTREAM_IS_CUT,
	BATCHES_HOLDS_WATERMARK,
	BATCHES_HELD_WATERMARK,
	BATCHES_CUT_NUMBER,
	BATCHES_CUT_STAMP,
	BATCHES_CUT_POSITION,
	BATCHES_CUT_CHANGES,
	BATCHES_FEED_OFFSET,
	BATCHES_LOAD_SEQUENCE,
	BATCHES_FIELD_COUNT
};

/* A snapshot there has this many numbers, and then its transactions in progress. */
#define PACKED_CHECKPOINT_HEADER 4

static Checkpoint
checkpoint_from_row(const SqlRow *row)
{
	Checkpoint checkpoint = {0};

	checkpoint.horizon = row_bigint(row, PROGRESS_HORIZON);
	checkpoint.in_progress = row_bigints(row, PROGRESS_IN_PROGRESS, &checkpoint.in_progress_count);
	checkpoint.own_stamp = row_bigint(row, PROGRESS_OWN_STAMP);
	checkpoint.own_position = row_bigint(row, PROGRESS_OWN_POSITION);
	return checkpoint;
}

/* The column has two stamps for each source: how far its log is pruned, and how far swept. */
static LogMarks *
marks_from_row(const SqlRow *row, int source_count)
{
	int stamp_count;
	Stamp *stamps = row_bigints(row, PROGRESS_MARKS, &stamp_count);
	LogMarks *marks = palloc(source_count * sizeof(LogMarks));

	if (stamp_count != 2 * source_count)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("flow %d has %d marks for %d change logs", row_int(row, PROGRESS_FLOW),
					   stamp_count, source_count));
	for (int i = 0; i < source_count; i++)
	{
		marks[i].pruned = *stamps++;
		marks[i].swept = *stamps++;
	}
	return marks;
}

static SqlArg
arg_marks(const Progress *progress)
{
	Stamp *stamps = palloc(2 * sizeof(Stamp) * list_length(progress->pruned_sources));
	int count = 0;

	for (int i = 0; i < list_length(progress->pruned_sources); i++)
	{
		stamps[count++] = progress->marks[i].pruned;
		stamps[count++] = progress->marks[i].swept;
	}
	return arg_bigints(stamps, count);
}

/* Reads a snapshot from the numbers, and returns those that follow it. */
static int64 *
unpack_checkpoint(int64 *numbers, Checkpoint *checkpoint)
{
	*checkpoint = (Checkpoint){.horizon = numbers[0],
							   .own_stamp = numbers[1],
							   .own_position = numbers[2],
							   .in_progress_count = (int) numbers[3],
							   .in_progress = numbers + PACKED_CHECKPOINT_HEADER};
	return checkpoint->in_progress + checkpoint->in_progress_count;
}

static void
pack_checkpoint(StringInfo numbers, const Checkpoint *checkpoint)
{
	int64 header[PACKED_CHECKPOINT_HEADER] = {checkpoint->horizon, checkpoint->own_stamp,
											  checkpoint->own_position,
											  checkpoint->in_progress_count};

	appendBinaryStringInfo(numbers, (char *) header, sizeof(header));
	if (checkpoint->in_progress_count > 0)
		appendBinaryStringInfo(numbers, (char *) checkpoint->in_progress,
							   checkpoint->in_progress_count * (int) sizeof(Stamp));
}

static void
batches_from_row(const SqlRow *row, Progress *progress)
{
	int count;
	int64 *fields = row_bigints(row, PROGRESS_BATCHES, &count);
	int64 *rest;
	Cut *cut;

	if (count == 0)
		return;
	Assert(count >= BATCHES_FIELD_COUNT);
	progress->loading = fields[BATCHES_LOADING];
	progress->load_start = fields[BATCHES_LOAD_START];
	progress->upstream_is_cut = fields[BATCHES_UPSTREAM_IS_CUT];
	progress->holds_watermark = fields[BATCHES_HOLDS_WATERMARK];
	progress->held_watermark = fields[BATCHES_HELD_WATERMARK];
	progress->feed_offset = fields[BATCHES_FEED_OFFSET];
	progress->load_sequence = fields[BATCHES_LOAD_SEQUENCE];
	if (count == BATCHES_FIELD_COUNT)
		return;
	progress->checked = palloc(sizeof(Checkpoint));
	rest = unpack_checkpoint(fields + BATCHES_FIELD_COUNT, progress->checked);
	if (rest == fields + count)
		return;
	cut = palloc(sizeof(Cut));
	*cut = (Cut){.number = fields[BATCHES_CUT_NUMBER],
				 .stamp = fields[BATCHES_CUT_STAMP],
				 .position = fields[BATCHES_CUT_POSITION],
				 .changes = (int) fields[BATCHES_CUT_CHANGES]};
	(void) unpack_checkpoint(rest, &cut->goal);
	progress->checkpoint.cut = cut;
}

static SqlArg
arg_batches(const Progress *progress)
{
	const Cut *cut = progress->checkpoint.cut;
	int64 fields[BATCHES_FIELD_COUNT] = {[BATCHES_LOADING] = progress->loading,
										 [BATCHES_LOAD_START] = progress->load_start,
										 [BATCHES_UPSTREAM_IS_CUT] = progress->upstream_is_cut,
										 [BATCHES_HOLDS_WATERMARK] = progress->holds_watermark,
										 [BATCHES_HELD_WATERMARK] = progress->held_watermark,
										 [BATCHES_FEED_OFFSET] = progress->feed_offset,
										 [BATCHES_LOAD_SEQUENCE] = progress->load_sequence};
	StringInfoData numbers;

	Assert(progress->checked || (cut == NULL && !progress->loading));
	if (!progress->checked && !progress->upstream_is_cut && !progress->holds_watermark &&
		progress->feed_offset == 0)
		return (SqlArg){INT8ARRAYOID, .isnull = true};
	if (cut)
	{
		fields[BATCHES_CUT_NUMBER] = cut->number;
		fields[BATCHES_CUT_STAMP] = cut->stamp;
		fields[BATCHES_CUT_POSITION] = cut->position;
		fields[BATCHES_CUT_CHANGES] = cut->changes;
	}
	initStringInfo(&numbers);
	appendBinaryStringInfo(&numbers, (char *) fields, sizeof(fields));
	if (progress->checked)
		pack_checkpoint(&numbers, progress->checked);
	if (cut)
		pack_checkpoint(&numbers, &cut->goal);
	return arg_bigints((int64 *) numbers.data, numbers.len / (int) sizeof(int64));
}

static Progress
progress_from_row(const SqlRow *row)
{
	Progress progress = {checkpoint_from_row(row), .fresh_as_of = DT_NOBEGIN};

	progress.load_reason = row_text(row, PROGRESS_LOAD_REASON);
	progress.tracked = row_bool(row, PROGRESS_TRACKED);
	progress.pruned_sources = row_oids(row, PROGRESS_PRUNED_SOURCES);
	progress.marks = marks_from_row(row, list_length(progress.pruned_sources));
	progress.range_clause = row_oid(row, PROGRESS_RANGE_CLAUSE);
	progress.range_values = row_texts(row, PROGRESS_RANGE_VALUES);
	progress.recompute_cost = row_float(row, PROGRESS_RECOMPUTE_COST);
	progress.polled = row_bool(row, PROGRESS_POLLED);
	progress.awaits_start = row_bool(row, PROGRESS_UNPLACED);
	progress.event_times = row_bigints(row, PROGRESS_EVENT_TIMES, &progress.event_time_count);
	progress.watermark = row_bigint(row, PROGRESS_WATERMARK);
	progress.rows_numbered = row_bigint(row, PROGRESS_ROWS_NUMBERED);
	/* Datasets can be watched before ALTER EXTENSION UPDATE has added these. */
	if (catalog_is_current())
	{
		progress.first_load = row_bool(row, PROGRESS_FIRST_LOAD);
		progress.missed = row_text(row, PROGRESS_MISSED);
		progress.break_even = row_bigints(row, PROGRESS_BREAK_EVEN, &progress.break_even_count);
		progress.dear_changes = row_int(row, PROGRESS_DEAR_CHANGES);
		progress.baselines = row_bigints(row, PROGRESS_BASELINES, &progress.baseline_length);
		progress.fresh_as_of = row_bigint(row, PROGRESS_FRESH_AS_OF);
		progress.only_clock = row_bool(row, PROGRESS_ONLY_CLOCK);
		batches_from_row(row, &progress);
	}
	return progress;
}

/* Returns the progress of a flow that was restored without any.  It trusts nothing. */
static Progress
lost_progress(const Flow *flow)
{
	Progress progress = {.watermark = DT_NOBEGIN, .fresh_as_of = DT_NOBEGIN};

	progress.missed = "the database was restored without the rows of pipeline_internal.progress";

	/* Nothing tells whether a ONCE flow has run. */
	progress.awaits_start = flow->once;
	return progress;
}

/*
 * Sets the flow's progress from its row of that table, which is NULL if a restore has left it out.
 */
void
flow_read_progress(Flow *flow, const SqlRow *row)
{
	if (row != NULL)
		flow->progress = progress_from_row(row);
	else
		flow->progress = lost_progress(flow);
}

/* Stores the flow's checkpoint, and all else that a refresh changes. */
void
flow_save_progress(const Flow *flow)
{
	const Progress *progress = &flow->progress;
	const Checkpoint *checkpoint = &progress->checkpoint;

	catalog_check_version();
	catalog_delete("progress", arg_int(flow->id), true);
	catalog_insert("progress", arg_int(flow->id), arg_bigint(checkpoint->horizon),
				   arg_bigints(checkpoint->in_progress, checkpoint->in_progress_count),
				   arg_bigint(checkpoint->own_stamp), arg_bigint(checkpoint->own_position),
				   arg_text(progress->load_reason), arg_bool(progress->tracked),
				   arg_relations(progress->pruned_sources), arg_marks(progress),
				   arg_relation(progress->range_clause), arg_texts(progress->range_values),
				   arg_float(progress->recompute_cost), arg_float(0), arg_bool(progress->polled),
				   arg_bool(progress->awaits_start),
				   arg_bigints(progress->event_times, progress->event_time_count),
				   arg_time(progress->event_time_count > 0 ? progress->watermark : DT_NOBEGIN),
				   arg_bigint(progress->rows_numbered), arg_bigint(catalog_next_version()),
				   arg_bool(progress->first_load), arg_text(progress->missed),
				   arg_bigints(progress->break_even, progress->break_even_count),
				   arg_int(progress->dear_changes),
				   arg_bigints(progress->baselines, progress->baseline_length),
				   arg_time(progress->fresh_as_of), arg_bool(progress->only_clock),
				   arg_batches(progress));
}

/* Returns the flow's checkpoint at that snapshot, or with NULL the latest.  It may have none. */
Checkpoint *
flow_checkpoint_at(Snapshot snapshot, int32 flow)
{
	SqlRow *row = catalog_last_row_at(snapshot, "progress", arg_int(flow));
	Checkpoint *checkpoint;

	if (row == NULL)
		return NULL;
	checkpoint = palloc(sizeof(Checkpoint));
	*checkpoint = checkpoint_from_row(row);
	return checkpoint;
}

/*
 * Returns whether the relation is a dataset whose rows, at that snapshot, end where a batch was
 * cut, by one of its flows or by one further upstream.
 */
bool
flows_are_cut(Snapshot snapshot, Oid dataset)
{
	ListCell *lc;

	foreach (lc, catalog_rows("flow", arg_relation(dataset)))
	{
		SqlRow *row = catalog_last_row_at(snapshot, "progress", arg_int(row_int(lfirst(lc), 0)));
		Progress progress = {0};

		if (row)
			batches_from_row(row, &progress);
		if (progress.checked || progress.upstream_is_cut)
			return true;
	}
	return false;
}

/* Returns whether the flow's checkpoint is from before the database was restored or moved. */
bool
flow_is_restored(const Flow *flow)
{
	return stamp_era(flow->progress.checkpoint.horizon) < catalog_era();
}

/* Gives the flow a row in an unlogged table, which stays until a crash empties such tables. */
void
flow_set_canary(const Flow *flow)
{
	if (!flow_has_canary(flow))
		sql_query("INSERT INTO pipeline_internal.canary VALUES ($1) ON CONFLICT DO NOTHING",
				  arg_int(flow->id));
}

/* Returns whether the flow has been given a canary, and no crash has come since. */
bool
flow_has_canary(const Flow *flow)
{
	return catalog_last_row("canary", arg_int(flow->id)) != NULL;
}
