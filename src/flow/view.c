/*
 * view.c
 *	  The flow of a materialized view: the table equals the query.
 */
#include "postgres.h"

#include "catalog/internal.h"
#include "flow/flow.h"
#include "target/locator.h"
#include "util/relation.h"

/* Below this many changed rows either way is quick, and AUTO does not weigh them. */
#define ALWAYS_INCREMENTAL_ROWS 10000

/* A changed row is read, sorted and joined, which costs about this many plain rows. */
#define CHANGED_ROW_COST 3

static const char *
obstacle(FlowRun *run)
{
	return run->untracked ? run->untracked : flow_delta_plan(run)->obstacle;
}

static void
view_check(FlowRun *run, bool announce)
{
	const char *reason = obstacle(run);

	if (reason == NULL || run->dataset->policy == POLICY_FULL)
		return;
	if (run->dataset->policy != POLICY_AUTO)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("%s cannot be refreshed incrementally: %s", run->dataset->name, reason),
				errhint("Change the query, or use REFRESH POLICY AUTO to have it recomputed."));
	if (announce)
		ereport(NOTICE, errmsg("%s will be recomputed, not refreshed incrementally: %s",
							   run->dataset->name, reason));
}

static void
replace_state_tables(FlowRun *run, DeltaPlan *plan)
{
	ListCell *lc;

	foreach (lc, run->flow->states)
		internal_drop(lfirst_oid(lc));
	run->flow->states = delta_create_tables(plan, run->dataset->relid);
	flow_save(run->flow);
	if (!delta_bind(plan, run->query->cache, run->flow->states))
		elog(ERROR, "new state tables of %s do not fit its query", run->dataset->name);
	snapshot_see_own_writes();
}

static void
view_produce(FlowRun *run, RowSink *sink)
{
	Query *query = run->query->query;

	if (obstacle(run) == NULL && flow_delta_plan(run)->stages != NIL)
	{
		DeltaPlan *plan = flow_delta_plan(run);

		if (!delta_bind(plan, run->query->cache, run->flow->states))
			replace_state_tables(run, plan);
		delta_rebuild_stages(plan);
		query = plan->root;
	}
	flow_run_query(run, flow_conform(run, query, false), sink);
}

static void
view_loaded(FlowRun *run)
{
	if (obstacle(run) == NULL)
		locator_ensure_index(run->target, run->target->compared, MATCH_IMAGE);
}

static void
recompute(FlowRun *run, const char *reason)
{
	Diff *diff;

	if (run->dataset->policy == POLICY_STRICT && run->flow->progress.load_reason == NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("%s cannot be refreshed incrementally: %s", run->dataset->name, reason),
				errdetail("Its refresh policy is INCREMENTAL STRICT."),
				errhint("A full refresh recomputes it."));
	run->technique = TECHNIQUE_RECOMPUTE;
	run->reason = reason;
	diff = diff_begin(run->target, NULL);
	view_produce(run, &diff->sink);
	diff_finish(diff);
	flow_take_counts(run, diff->writer);
}

static const char *
why_recomputing_is_cheaper(FlowRun *run, List *pending)
{
	double changed = 0;
	double stored = 0;
	ListCell *lc;

	foreach (lc, pending)
	{
		ChangeCounts counts = ((Pending *) lfirst(lc))->counts;

		changed += (double) (counts.inserts + counts.deletes + 2 * counts.updates);
	}
	if (run->dataset->policy != POLICY_AUTO || changed < ALWAYS_INCREMENTAL_ROWS)
		return NULL;
	foreach (lc, run->inputs)
		stored += relation_estimate_rows(((Input *) lfirst(lc))->source);
	if (changed * CHANGED_ROW_COST < stored)
		return NULL;
	return psprintf("that is cheaper than applying %.0f changed rows to sources of about %.0f",
					changed, stored);
}

/* Returns false if the table lacks a row that the changes delete. */
static bool
write_changes(FlowRun *run, DeltaPlan *plan, List *changes)
{
	List *stores = changes_stores(changes);
	PlannedStmt *delta = plan_cache_find(run->query->cache, "result", stores);
	Netter *netter = net_begin(run->target->desc, run->target->compared);
	Patch *patch;
	int64 not_found;

	if (delta == NULL)
		delta = plan_cache_add(run->query->cache, "result", stores,
							   flow_conform(run, linear_delta(plan->root, changes), true));
	plan_run(delta, stores, net_sink(netter), true);
	patch = patch_begin(run->target);
	net_finish(netter, checker_before(run->checker, patch_sink(patch)), false);
	flow_take_counts(run, patch_finish(patch, &not_found));
	return not_found == 0 || run->checker->forgets;
}

/* Returns why that did not work, or NULL.  What it wrote is then put right by a recompute. */
static const char *
apply_changes(FlowRun *run, List *pending)
{
	DeltaPlan *plan = flow_delta_plan(run);
	List *changes = NIL;
	bool in_step;
	ListCell *lc;

	if (!delta_bind(plan, run->query->cache, run->flow->states))
		return "the tables that hold its state are gone";
	foreach (lc, pending)
	{
		Pending *table = lfirst(lc);

		changes = changes_add(
			changes, changes_read_net(flow_batch(run, table->input), table->input, table->counts));
	}
	in_step = delta_advance_stages(plan, run->query->cache, &changes) &&
			  (!linear_is_changed(plan->root, changes) || write_changes(run, plan, changes));
	changes_end(changes);
	if (in_step)
		return NULL;
	checker_restart(run->checker);
	snapshot_see_own_writes();
	return "it lacked rows that its sources' changes remove; a function that is marked IMMUTABLE may not be";
}

static void
view_refresh(FlowRun *run)
{
	List *pending;
	const char *reason = flow_pending_changes(run, &pending);

	if (reason == NULL && pending == NIL)
		return;
	if (reason == NULL)
		reason = obstacle(run);
	if (reason == NULL)
		reason = why_recomputing_is_cheaper(run, pending);
	if (reason == NULL)
		reason = apply_changes(run, pending);
	if (reason)
		recompute(run, reason);
	else
		run->technique = TECHNIQUE_INCREMENTAL;
}

const FlowKind view_flow = {
	.label = "materialized view",
	.exclusive = true,
	.check = view_check,
	.refresh = view_refresh,
	.produce = view_produce,
	.loaded = view_loaded,
};
