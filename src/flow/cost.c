/*
 * cost.c
 *	  REFRESH POLICY AUTO: which way is cheaper, going by what this flow's refreshes have cost.
 */
#include "postgres.h"

#include "flow/maintain.h"
#include "util/relation.h"

/* A change below either of these is always applied. */
#define FEW_ROWS 5000
#define SMALL_SHARE 0.005

/* Until it is measured, a changed row is taken to cost as much as this many in a recompute. */
#define FIRST_GUESS 3

/* Each recompute makes the last measurement count for less, so that it is repeated in the end. */
#define DOUBT 0.8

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
source_rows(FlowRun *run)
{
	double rows = 0;
	ListCell *lc;

	foreach (lc, run->inputs)
		rows += relation_estimate_rows(((Input *) lfirst(lc))->source);
	return Max(rows, 1);
}

/* Returns why, or NULL. */
const char *
cost_prefers_recompute(FlowRun *run, List *pending)
{
	Progress *progress = &run->flow->progress;
	double changed = changed_rows(pending);
	double stored;
	double ratio;

	if (run->dataset->policy != POLICY_AUTO || changed < FEW_ROWS)
		return NULL;
	stored = source_rows(run);
	ratio = progress->change_cost > 0 && progress->recompute_cost > 0
				? Max(progress->change_cost / progress->recompute_cost, 1)
				: FIRST_GUESS;
	if (changed < SMALL_SHARE * stored || changed * ratio < stored)
		return NULL;
	progress->change_cost *= DOUBT;
	return psprintf(
		"that is expected to be cheaper than applying %.0f changed rows to sources of about %.0f",
		changed, stored);
}

/* With few rows, the time would be nearly all overhead. */
void
cost_record_recompute(FlowRun *run, int64 microseconds)
{
	double stored = maintain_obstacle(run) ? 0 : source_rows(run);

	run->flow->progress.recompute_cost = stored >= FEW_ROWS ? (double) microseconds / stored : 0;
}

void
cost_record_changes(FlowRun *run, List *pending, int64 microseconds)
{
	Progress *progress = &run->flow->progress;
	double changed = changed_rows(pending);

	if (changed >= FEW_ROWS)
		progress->change_cost = (double) microseconds / changed;
}
