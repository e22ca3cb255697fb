/*
 * replace_where.c
 *	  The REPLACE WHERE flow: within a range the table equals the query, and outside it is left
 *alone.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/typcache.h"

#include "capture/checkpoint.h"
#include "catalog/internal.h"
#include "flow/flow.h"
#include "flow/range.h"
#include "target/locator.h"
#include "util/query.h"
#include "util/relation.h"

/* A varchar of this many characters fits in an index in any encoding. */
#define MAX_INDEXED_CHARACTERS 600

static Expr *
predicate_of(Oid clause)
{
	return linitial(target_clause(clause));
}

static void
check_predicate(FlowRun *run, Expr *predicate)
{
	flow_check_clause_is_on_outputs(run, list_make1(predicate), "REPLACE WHERE");
	if (range_has_volatile_test(predicate))
		ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("REPLACE WHERE must not apply a volatile function to a column"));
}

static void
replace_where_check(FlowRun *run, bool announce)
{
	check_predicate(run, predicate_of(run->flow->clause));
	if (run->dataset->policy == POLICY_INCREMENTAL || run->dataset->policy == POLICY_STRICT)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("a REPLACE WHERE flow cannot be refreshed incrementally"),
			errhint(
				"Use REFRESH POLICY AUTO. Each refresh then recomputes the range and writes the difference."));
}

/* The planner pushes the condition down to the sources wherever that gives the same rows. */
static void
produce_range(FlowRun *run, Range range, RowSink *sink)
{
	Query *query = query_new();

	query_output_all(query,
					 query_from_subquery(query, flow_conform(run, run->query->query, false)));
	query_filter(query, range.condition);
	flow_run_query(run, query, sink);
}

static void
remember_range(FlowRun *run, Range range)
{
	Progress *progress = &run->flow->progress;

	if (progress->range_clause != run->flow->clause)
		internal_drop(progress->range_clause);
	progress->range_clause = run->flow->clause;
	progress->range_values = range.values;
}

static void
check_history_is_kept(FlowRun *run, Expr *history, int64 before)
{
	int64 after;

	snapshot_see_own_writes();
	after = target_count(run->target, history);
	if (after < before)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("refreshing %s with this predicate would lose rows", run->dataset->name),
				errdetail("Outside the standing range it covers " INT64_FORMAT
						  " rows, and the query gives only " INT64_FORMAT
						  " in their place. The source may have expired the others.",
						  before, after),
				errhint("Narrow the predicate, or pass allow_data_loss => true."));
}

/* "standing", if not NULL, is the range that the table has been keeping up to date. */
static void
recompute(FlowRun *run, Range range, Expr *standing, const char *reason)
{
	Expr *history = standing && !run->allow_data_loss
						? make_andclause(list_make2(range.condition, expr_is_not_true(standing)))
						: NULL;
	int64 before = history ? target_count(run->target, history) : 0;
	Diff *diff = diff_begin(run->target, range.condition);

	run->technique = TECHNIQUE_RECOMPUTE;
	run->reason = reason;
	produce_range(run, range, &diff->sink);
	diff_finish(diff);
	flow_take_counts(run, diff->writer);
	if (before > 0)
		check_history_is_kept(run, history, before);
}

static void
refresh_override(FlowRun *run, Range standing)
{
	Expr *predicate = linitial(clause_expressions(run->override));

	check_predicate(run, predicate);
	recompute(run, range_evaluate(predicate), standing.condition,
			  "the predicate is overridden for this refresh");
}

static const char *
why_recompute(FlowRun *run, Range range, bool moved)
{
	List *pending;
	const char *reason = flow_pending_changes(run, &pending);
	bool written = note_take(run->dataset->relid, NOTE_USER_WRITE) != NULL;

	written |= note_take(run->dataset->relid, NOTE_USER_DELETE) != NULL;
	if (reason)
		return reason;
	if (moved || !range_is_settled(range))
		return moved ? "the range has moved" : "the predicate depends on more than the row";
	if (written)
		return "a user has written to the table";
	return pending ? "a REPLACE WHERE flow recomputes its range when a source changes" : NULL;
}

static void
replace_where_refresh(FlowRun *run)
{
	Progress *progress = &run->flow->progress;
	Range range = range_evaluate(predicate_of(run->flow->clause));
	bool moved = progress->range_clause != run->flow->clause ||
				 !strings_equal(progress->range_values, range.values);
	Expr *standing = NULL;
	const char *reason;

	if (run->override)
	{
		refresh_override(run, range);
		return;
	}
	reason = why_recompute(run, range, moved);
	if (reason == NULL)
		return;
	if (moved && OidIsValid(progress->range_clause))
		standing =
			range_recall(predicate_of(progress->range_clause), progress->range_values).condition;
	recompute(run, range, standing, reason);
	remember_range(run, range);
}

static void
replace_where_produce(FlowRun *run, RowSink *sink)
{
	Range range = range_evaluate(predicate_of(run->flow->clause));

	produce_range(run, range, sink);
	remember_range(run, range);
}

/* A long value would not fit in the index, and would fail the refresh. */
static bool
is_safe_to_index(Form_pg_attribute column)
{
	int32 typmod = column->atttypmod;
	Oid type = getBaseTypeAndTypmod(column->atttypid, &typmod);

	if (!OidIsValid(lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY)->btree_opf))
		return false;
	if (type == VARCHAROID || type == BPCHAROID)
		return typmod >= 0 && typmod <= MAX_INDEXED_CHARACTERS;
	return column->attlen > 0 || (type == NUMERICOID && typmod >= 0);
}

/* So that finding the stored range costs what the range does, not what the table does. */
static void
replace_where_loaded(FlowRun *run)
{
	if (run->flow->progress.load_reason == NULL)
		return;
	foreach_member (column, expr_columns((Node *) predicate_of(run->flow->clause)))
	{
		if (is_safe_to_index(TupleDescAttr(run->target->desc, column)))
			target_ensure_column_index(run->target, column);
	}
}

/* Before a full refresh: notes the rows outside the range, which it would not bring back. */
void
replace_where_note_history(const Flow *flow)
{
	Target *target;
	int64 outside;

	if (!relation_exists(flow->clause))
		return;
	target = target_open_whole(flow->dataset);
	checkpoint_push_snapshot();
	outside = target_count(target,
						   expr_is_not_true(range_evaluate(predicate_of(flow->clause)).condition));
	PopActiveSnapshot();
	target_close(target);
	if (outside > 0)
		note_add(flow->dataset, NOTE_AT_RISK,
				 psprintf(INT64_FORMAT " rows outside the REPLACE WHERE range", outside));
}

const FlowKind replace_where_flow = {
	.label = "REPLACE WHERE",
	.exclusive = true,
	.check = replace_where_check,
	.refresh = replace_where_refresh,
	.produce = replace_where_produce,
	.loaded = replace_where_loaded,
};
