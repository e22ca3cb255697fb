/*
 * cost.c
 *	  REFRESH POLICY AUTO: which way is cheaper, going by what this flow's refreshes have cost.
 *
 * One changed row can cost anything, from one probe to the whole view.  So each source has its own
 * break-even: the number of its changed rows that cost as much as a recompute.  The load of a
 * change is what it is expected to cost, in recomputes.
 */
#include "postgres.h"

#include "executor/instrument.h"
#include "utils/timestamp.h"

#include "flow/maintain.h"
#include "util/relation.h"

/* Until it is measured, the break-even is this share of all the sources' rows, but not too few. */
#define FIRST_SHARE (1.0 / 3)
#define FEW_ROWS 5000

/* Below this much work, time tells more about the machine and its caches than about the flow. */
#define FEW_BLOCKS 5000

/*
 * A refresh that costs less than this load is mostly overhead, which does not grow with the rows.
 */
#define TELLING_LOAD 0.125

/* Each recompute raises the break-evens, so that the other way is measured again in the end. */
#define DOUBT 1.25

/* Until a recompute has been measured, it is taken to cost this many microseconds for each row. */
#define FIRST_RECOMPUTE_COST 2.0

/*
 * Many rows share probes and pages, so each may be up to this many times cheaper than one of few.
 */
#define ECONOMY_OF_SCALE 2.0

/*
 * A row of a stage is taken to cost as much to rebuild as this many rows of a source cost to read.
 */
#define STAGE_ROW_COST 2

/* A break-even is stored in this unit, since one row may cost several recomputes. */
#define ROW 1000.0
#define MAX_BREAK_EVEN 1e17

static int64
blocks_used(void)
{
	return pgBufferUsage.shared_blks_hit + pgBufferUsage.shared_blks_read +
		   pgBufferUsage.temp_blks_written;
}

Meter
meter_start(void)
{
	return (Meter){GetCurrentTimestamp(), blocks_used()};
}

static double
source_rows(FlowRun *run)
{
	double rows = 0;
	ListCell *lc;

	foreach (lc, run->inputs)
		rows += relation_estimate_rows(((Input *) lfirst(lc))->source);
	return Max(rows, 1);
}

static double
stage_rows(FlowRun *run)
{
	double rows = 0;
	ListCell *lc;

	foreach (lc, run->flow->states)
		rows += relation_estimate_rows(lfirst_oid(lc));
	return rows;
}

/* Returns where the source's break-even is kept.  It is zero until something is known of it. */
static int64 *
stored_break_even(FlowRun *run, const Pending *pending)
{
	Progress *progress = &run->flow->progress;
	int position = 0;

	if (progress->break_even_count != list_length(run->inputs))
	{
		progress->break_even_count = list_length(run->inputs);
		progress->break_even = palloc0(progress->break_even_count * sizeof(int64));
	}
	while (list_nth(run->inputs, position) != pending->input)
		position++;
	return &progress->break_even[position];
}

/* The first guess costs a look at the size of every source, which a small change can do without. */
static double
break_even(FlowRun *run, const Pending *pending, bool is_small)
{
	int64 stored = *stored_break_even(run, pending);

	if (stored > 0)
		return (double) stored / ROW;
	return is_small ? FEW_ROWS : Max(FIRST_SHARE * source_rows(run), FEW_ROWS);
}

static double
changed_rows(List *pending)
{
	double rows = 0;
	ListCell *lc;

	foreach (lc, pending)
		rows += (double) change_rows(((Pending *) lfirst(lc))->counts);
	return rows;
}

static double
expected_load(FlowRun *run, List *pending, bool is_small)
{
	double load = 0;
	ListCell *lc;

	foreach (lc, pending)
		load += (double) change_rows(((Pending *) lfirst(lc))->counts) /
				break_even(run, lfirst(lc), is_small);
	return load;
}

/* A source whose part in the load is slight is left alone, as the measurement says little of it. */
static void
scale_break_evens(FlowRun *run, List *pending, double load, double factor)
{
	ListCell *lc;

	foreach (lc, pending)
	{
		double rows = break_even(run, lfirst(lc), false);

		if ((double) change_rows(((Pending *) lfirst(lc))->counts) / rows >= load / 10000)
			*stored_break_even(run, lfirst(lc)) =
				(int64) Min(Max(rows * factor * ROW, 1), MAX_BREAK_EVEN);
	}
}

/* Returns why a recompute is expected to cost less than applying the changes, or NULL. */
const char *
cost_prefers_recompute(FlowRun *run, List *pending)
{
	Progress *progress = &run->flow->progress;
	double changed = changed_rows(pending);
	double load;

	if (run->dataset->policy != POLICY_AUTO)
		return NULL;
	load = expected_load(run, pending, changed < FEW_ROWS / 2.0);
	if (load < 1)
		return NULL;
	load = expected_load(run, pending, false);
	if (load < 1)
		return NULL;
	scale_break_evens(run, pending, load, DOUBT);
	progress->cheaper_recomputes++;
	run->saves_time = true;
	return psprintf(
		"that is expected to be cheaper than applying %.0f changed rows to sources of about %.0f",
		changed, source_rows(run));
}

/* Stages and indexes that two changes in a row have had no use for are not worth keeping up. */
bool
cost_spares_state(FlowRun *run)
{
	return run->saves_time && run->flow->progress.cheaper_recomputes > 1;
}

/* A recompute of few rows is nearly all overhead, and would mislead once the sources have grown. */
void
cost_record_recompute(FlowRun *run, Meter meter)
{
	Progress *progress = &run->flow->progress;
	double microseconds = (double) (GetCurrentTimestamp() - meter.started);
	double rows = maintain_obstacle(run) ? 0 : source_rows(run);

	if (!run->saves_time)
		progress->cheaper_recomputes = 0;
	if (progress->load_reason)
		progress->break_even_count = 0;
	if (rows > 0 && (rows >= FEW_ROWS || run->saves_time))
		progress->recompute_cost = microseconds / (rows + STAGE_ROW_COST * stage_rows(run));
	else
		progress->recompute_cost = 0;
}

void
cost_record_changes(FlowRun *run, List *pending, Meter meter)
{
	Progress *progress = &run->flow->progress;
	double microseconds = (double) (GetCurrentTimestamp() - meter.started);
	bool is_small = changed_rows(pending) < FEW_ROWS;
	double per_row = progress->recompute_cost > 0 ? progress->recompute_cost : FIRST_RECOMPUTE_COST;
	double expected;
	double measured;

	progress->cheaper_recomputes = 0;
	if (run->dataset->policy != POLICY_AUTO ||
		(is_small && blocks_used() - meter.blocks < FEW_BLOCKS))
		return;
	expected = expected_load(run, pending, false);
	measured = microseconds / (per_row * source_rows(run));

	if (measured < 1)
		measured *= Max(measured, 1 / ECONOMY_OF_SCALE);

	/* Overhead only makes rows seem dearer than they are, so a lower cost is always believed. */
	if (expected > 0 && measured > 0 &&
		(measured >= TELLING_LOAD || measured < expected || !is_small))
		scale_break_evens(run, pending, expected, expected / measured);
}
