/*
 * auto_cdc.c
 *	  The AUTO CDC flow that reads a stream of events.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/builtins.h"

#include "flow/cdc_rules.h"
#include "flow/cdc_updates.h"
#include "flow/risk.h"
#include "pg/identity.h"
#include "pg/relation.h"
#include "pg/sql.h"
#include "query/query.h"
#include "target/locator.h"

/* After the table's columns, a flow's rows have these. */
enum HiddenColumn
{
	HIDDEN_DELETE,
	HIDDEN_TRUNCATE,
	HIDDEN_SEQUENCE
};

typedef struct EventSink
{
	RowSink sink;
	FlowRun *run;
	Cdc *cdc;
	List *keys;
	int fields;
	UpdateLists *lists; /* NULL without COLUMNS TO UPDATE */
} EventSink;

static void
auto_cdc_check(FlowRun *run, bool announce)
{
	if (!run->flow->once)
		streaming_check(run, announce);
	cdc_check_rules(run, announce);
}

/* A delete has only its keys and sequence to check, and a truncate only its sequence. */
static void
auto_cdc_prepare(FlowRun *run)
{
	CdcRules rules = cdc_prepare_rules(run);
	Bitmapset *known = cdc_sequence_sources(run);
	ListCell *lc;

	checker_exempt(run->checker, run->target->desc->natts + HIDDEN_TRUNCATE, known);
	foreach (lc, rules.keys)
		known = bms_add_member(known, lfirst_int(lc));
	checker_exempt(run->checker, run->target->desc->natts + HIDDEN_DELETE, known);
}

/*
 * A change feed gives a TRUNCATE as a row of nulls.  Taken for one key's event, that would leave
 * the other keys as they were, and add a null one.  Where the query cannot be run on that row by
 * itself, any event of the batch that has no key may have come from it.
 */
static void
check_not_truncate(const EventSink *events, Row row)
{
	FlowRun *run = events->run;
	ListCell *lc;

	foreach (lc, events->keys)
	{
		if (!row.isnull[lfirst_int(lc)] && !streaming_isolates_truncates(run))
			return;
	}
	ereport(
		ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		errmsg("flow \"%s\" of %s cannot go on, because %s was truncated", run->flow->name,
			   run->dataset->name, relation_name(run->truncated_feed)),
		errhint(
			"With SCD TYPE 1, add APPLY AS TRUNCATE WHEN _change_type = 'truncate'. To keep the rows, filter that change out in a temporary view. A full refresh starts again from the source's rows."));
}

static void
put_event(RowSink *sink, Row row, int64 weight)
{
	EventSink *events = (EventSink *) sink;
	Target *target = events->run->target;
	Row hidden = row_tail(row, target->desc->natts);
	Row sequence = row_tail(hidden, HIDDEN_SEQUENCE);
	Datum updated;

	if (memchr(sequence.isnull, true, events->fields))
		ereport(
			ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
			errmsg("event for %s has a null sequence", events->run->dataset->name),
			errdetail("Failing row contains %s.",
					  row_describe(row, target->desc, target->compared)),
			errhint(
				"To get past the row, state the definition again with an expectation that drops it."));
	if (OidIsValid(events->run->truncated_feed) && !row_is_true(hidden, HIDDEN_TRUNCATE))
		check_not_truncate(events, row);
	if (row_is_true(hidden, HIDDEN_TRUNCATE))
		cdc_add_event(events->cdc, row, EVENT_TRUNCATE, sequence, NULL);
	else if (row_is_true(hidden, HIDDEN_DELETE))
		cdc_add_event(events->cdc, row, EVENT_DELETE, sequence, NULL);
	else if (events->lists != NULL && update_lists_read(events->lists, row, &updated))
		cdc_add_event(events->cdc, row, EVENT_UPSERT, sequence, &updated);
	else
		cdc_add_event(events->cdc, row, EVENT_UPSERT, sequence, NULL);
}

static void
read_events(FlowRun *run, Cdc *cdc)
{
	EventSink events = {{put_event},
						run,
						cdc,
						list_truncate(cdc_clause_columns(run->flow), run->flow->key_count),
						cdc_sequence_fields(query_result_desc(run->query->query))->natts,
						update_lists_begin(run)};

	if (run->technique != TECHNIQUE_NO_OP)
		streaming_produce(run, &events.sink);
}

static void
finish(FlowRun *run, Cdc *cdc, RowSink *all_rows)
{
	CdcCounts counts = cdc_finish(cdc, all_rows);

	run->inserted += counts.inserted;
	run->deleted += counts.deleted;
	run->conflicts = counts.conflicts;
	snapshot_see_own_writes();
}

static void
expire_tombstones(FlowRun *run, const CdcRules *rules)
{
	const char *seconds = pairs_get(run->dataset->properties, PROPERTY_TOMBSTONE_SECONDS);

	if (seconds && !rules->versions)
		cdc_expire_tombstones(rules, GetCurrentStatementStartTimestamp() -
										 pg_strtoint32(seconds) * USECS_PER_SEC);
}

/* A shard's rows cannot stand for their sequences, since users' writes go unseen after a move. */
static bool
keeps_all_keys(const FlowRun *run)
{
	return list_length(run->runs) > 1 || dataset_is_shard(run->dataset);
}

static void
auto_cdc_refresh(FlowRun *run)
{
	CdcRules rules = cdc_rules(run);
	bool shared = keeps_all_keys(run);
	Cdc *cdc;

	expire_tombstones(run, &rules);
	if (!streaming_choose_technique(run) && !cdc_state_is_behind(&rules, shared))
		return;
	cdc = cdc_begin(&rules, false, shared);
	read_events(run, cdc);
	finish(run, cdc, NULL);
	if (run->technique == TECHNIQUE_NO_OP)
		run->technique = TECHNIQUE_INCREMENTAL;
}

/* The flows pool their events, and the last gives the rows. */
static void
auto_cdc_produce(FlowRun *run, RowSink *sink)
{
	FlowRun *first = linitial(run->runs);

	if (run == first)
	{
		CdcRules rules = cdc_rules(run);

		first->pooled = cdc_begin(&rules, true, keeps_all_keys(run));
	}
	read_events(run, first->pooled);
	if (run == llast(run->runs))
		finish(run, first->pooled, sink);
}

static void
auto_cdc_loaded(FlowRun *run)
{
	locator_ensure_index(run->target, cdc_rules(run).keys, MATCH_KEY);
}

/* The flows share their state, and may keep their sequences in different columns. */
static void
auto_cdc_expire_state(FlowRun *run, TimestampTz now)
{
	CdcRules rules;
	ListCell *lc;

	if (run != llast(run->runs))
		return;
	foreach (lc, run->runs)
	{
		rules = cdc_rules(lfirst(lc));
		if (!cdc_retains_by_sequence(&rules))
			return;
	}
	cdc_expire_events(&rules, &run->dataset->retention, now);
}

const FlowKind auto_cdc_flow = {
	.label = "AUTO CDC",
	.streams = true,
	.deletes = true,
	.check = auto_cdc_check,
	.prepare = auto_cdc_prepare,
	.refresh = auto_cdc_refresh,
	.produce = auto_cdc_produce,
	.at_risk = risk_of_reading_once,
	.loaded = auto_cdc_loaded,
	.expire_state = auto_cdc_expire_state,
};
