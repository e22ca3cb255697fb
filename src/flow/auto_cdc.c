/*
 * auto_cdc.c
 *	  The AUTO CDC flows: from a stream of events, and from snapshots.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "cdc/cdc.h"
#include "flow/flow.h"
#include "target/locator.h"
#include "target/mirror.h"
#include "util/identity.h"
#include "util/query.h"
#include "util/relation.h"
#include "util/sql.h"
#include "util/types.h"

/* After the table's columns, a flow's rows have these. */
enum HiddenColumn
{
	HIDDEN_DELETE,
	HIDDEN_TRUNCATE,
	HIDDEN_SEQUENCE
};

typedef struct EventReader
{
	RowSink sink;
	FlowRun *run;
	Cdc *cdc;
	int fields;
} EventReader;

static bool
has_option(const Flow *flow, const char *option)
{
	return pairs_get(flow->options, option) != NULL;
}

static List *
clause_columns(const Flow *flow)
{
	List *columns = NIL;
	ListCell *lc;

	foreach (lc, target_clause(flow->clause))
		columns = lappend_int(columns, lfirst_node(Var, lc)->varattno - 1);
	return columns;
}

/* The positions of the sequence's fields among a flow's query's columns. */
static List *
sequence_outputs(TupleDesc given)
{
	List *positions = NIL;

	for (int i = desc_without_hidden(given)->natts; i < given->natts; i++)
	{
		if (strncmp(NameStr(TupleDescAttr(given, i)->attname), SEQUENCE_COLUMN,
					strlen(SEQUENCE_COLUMN)) == 0)
			positions = lappend_int(positions, i);
	}
	return positions;
}

/* The table's columns that take the sequence's fields, or NIL. */
static List *
own_sequence(FlowRun *run, TupleDesc given)
{
	List *outputs = query_outputs(run->query->query);
	List *columns = NIL;
	ListCell *lc;

	foreach (lc, sequence_outputs(given))
	{
		int position = list_position(outputs, list_nth(outputs, lfirst_int(lc)));
		int column =
			position < run->query->desc->natts
				? desc_find(run->target->desc, NameStr(TupleDescAttr(given, position)->attname))
				: -1;

		if (column < 0)
			return NIL;
		columns = lappend_int(columns, column);
	}
	return columns;
}

/* A version's start and end are the last that a query gives, whatever they have been renamed to. */
static const char *
name_from_last(TupleDesc given, int distance)
{
	return NameStr(TupleDescAttr(given, desc_without_hidden(given)->natts - distance)->attname);
}

static CdcRules
rules_of(FlowRun *run)
{
	TupleDesc given = query_result_desc(run->query->query);
	TupleDesc table = run->target->desc;
	List *listed = clause_columns(run->flow);
	bool versions = has_option(run->flow, OPTION_VERSIONS);
	CdcRules rules = {run->target,
					  list_truncate(list_copy(listed), run->flow->key_count),
					  versions,
					  versions ? desc_find(table, name_from_last(given, 2)) : -1,
					  versions ? desc_find(table, name_from_last(given, 1)) : -1,
					  NIL,
					  has_option(run->flow, OPTION_IGNORE_NULLS),
					  desc_select(given, sequence_outputs(given)),
					  own_sequence(run, given)};

	rules.tracked = list_copy_tail(listed, run->flow->key_count);
	if (!has_option(run->flow, OPTION_TRACK_ONLY))
		rules.tracked = list_difference_int(run->target->compared, rules.tracked);
	rules.tracked = list_difference_int(rules.tracked, list_make2_int(rules.start, rules.end));
	return rules;
}

static void
check_sortable(TupleDesc desc, const char *what)
{
	for (int i = 0; i < desc->natts; i++)
	{
		Oid type = TupleDescAttr(desc, i)->atttypid;

		if (!OidIsValid(lookup_type_cache(type, TYPECACHE_LT_OPR)->lt_opr))
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
					errmsg("the %s cannot be sorted, because it is of type %s", what,
						   format_type_be(type)),
					errhint("Cast it to a type that can be, in a temporary view if need be."));
	}
}

/* A version ends with another's start, and a snapshot's with the time. */
static void
check_version_columns(FlowRun *run, const CdcRules *rules)
{
	TupleDesc table = run->target->desc;
	Form_pg_attribute start = TupleDescAttr(table, rules->start);
	Form_pg_attribute end = TupleDescAttr(table, rules->end);
	Form_pg_attribute given = TupleDescAttr(run->query->desc, run->query->desc->natts - 2);

	if (!column_types_match(start, end) ||
		(run->flow->type == FLOW_SNAPSHOT && start->atttypid != TIMESTAMPTZOID) ||
		(!column_types_match(given, start) &&
		 !type_is_widened(given->atttypid, given->atttypmod, start->atttypid, start->atttypmod)))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("columns " START_COLUMN " and " END_COLUMN
					   " must both be of the sequence's type, %s",
					   format_type_with_typemod(given->atttypid, given->atttypmod)),
				errhint("State the table again, with both columns of that type."));
}

/* A composite type cannot widen with its source, and the query would round the sequence to fit. */
static void
check_versions_hold_sequence(FlowRun *run, const CdcRules *rules)
{
	Oid type = TupleDescAttr(run->query->desc, run->query->desc->natts - 2)->atttypid;
	TupleDesc fields = lookup_rowtype_tupdesc_copy(type, -1);

	for (int i = 0; i < Min(fields->natts, rules->sequence->natts); i++)
	{
		Form_pg_attribute field = TupleDescAttr(fields, i);
		Form_pg_attribute given = TupleDescAttr(rules->sequence, i);

		if (!type_is_widened(given->atttypid, given->atttypmod, field->atttypid, field->atttypmod))
			ereport(
				ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the sequence of flow \"%s\" of %s has become wider than type %s",
					   run->flow->name, run->dataset->name, format_type_be(type)),
				errdetail("Field \"%s\" is of type %s, and events now give %s.",
						  NameStr(field->attname),
						  format_type_with_typemod(field->atttypid, field->atttypmod),
						  format_type_with_typemod(given->atttypid, given->atttypmod)),
				errhint(
					"State the table's flows again, in one call with allow_full_refresh => true. If it declares " START_COLUMN
					" and " END_COLUMN ", first declare them of a wider type."));
	}
}

static const char *
disagreement(const Flow *flow, const Flow *other)
{
	TupleDesc own = relation_desc(flow->query);
	TupleDesc others = relation_desc(other->query);
	bool same;

	if (flow->key_count != other->key_count || !equal(clause_columns(flow), clause_columns(other)))
		return "KEYS and TRACK HISTORY";
	if (!pairs_equal(flow->options, other->options))
		return "SCD TYPE, TRACK HISTORY and IGNORE NULL UPDATES";
	if (has_option(flow, OPTION_VERSIONS) &&
		(strcmp(name_from_last(own, 1), name_from_last(others, 1)) != 0 ||
		 strcmp(name_from_last(own, 2), name_from_last(others, 2)) != 0))
		return "names for " START_COLUMN " and " END_COLUMN;
	own = desc_select(own, sequence_outputs(own));
	others = desc_select(others, sequence_outputs(others));
	same = own->natts == others->natts;
	for (int i = 0; same && i < own->natts; i++)
		same = column_types_match(TupleDescAttr(own, i), TupleDescAttr(others, i));
	return same ? NULL : "type of sequence";
}

static void
check_flows_agree(FlowRun *run)
{
	ListCell *lc;

	foreach (lc, flow_list(run->dataset->relid))
	{
		Flow *other = lfirst(lc);
		const char *difference =
			other->id != run->flow->id && other->type == FLOW_AUTO_CDC && flow_is_defined(other)
				? disagreement(run->flow, other)
				: NULL;

		if (difference)
			ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
					errmsg("flows \"%s\" and \"%s\" of %s must have the same %s", run->flow->name,
						   other->name, run->dataset->name, difference),
					errdetail("Flows that share a table share one order of events."));
	}
}

/* Flows that are all being restated disagree until the last is, so that waits for the final check.
 */
static void
check_rules(FlowRun *run, bool announce)
{
	CdcRules rules = rules_of(run);

	flow_check_clause_is_on_outputs(
		run, list_truncate(target_clause(run->flow->clause), run->flow->key_count), "KEYS");
	check_sortable(desc_select(run->target->desc, rules.keys), "key");
	check_sortable(rules.sequence, "sequence");
	if (rules.versions)
		check_version_columns(run, &rules);
	if (!announce)
		check_flows_agree(run);
}

static void
auto_cdc_check(FlowRun *run, bool announce)
{
	if (!run->flow->once)
		streaming_check(run, announce);
	check_rules(run, announce);
}

/* The event's columns that the sequence is made of, numbered as the expectations see them. */
static Bitmapset *
sequence_sources(FlowRun *run)
{
	List *outputs = query_outputs(run->query->query);
	TupleDesc given = query_result_desc(run->query->query);
	Bitmapset *used = expr_columns((Node *) list_select(outputs, sequence_outputs(given)));
	Bitmapset *columns = NULL;

	for (int i = 0; i < given->natts; i++)
	{
		Var *output = list_nth(outputs, i);

		if (IsA(output, Var) && bms_is_member(output->varattno - 1, used))
			columns = bms_add_member(
				columns,
				i < run->query->desc->natts
					? desc_find(run->target->desc, NameStr(TupleDescAttr(given, i)->attname))
					: run->target->desc->natts + i - run->query->desc->natts);
	}
	return columns;
}

/* A delete has only its keys and sequence to check, and a truncate only its sequence. */
static void
auto_cdc_prepare(FlowRun *run)
{
	CdcRules rules = rules_of(run);
	Bitmapset *known = sequence_sources(run);
	ListCell *lc;

	run->target->identity =
		rules.versions ? lappend_int(list_copy(rules.keys), rules.start) : rules.keys;
	if (rules.versions)
		check_version_columns(run, &rules);
	if (run->flow->type == FLOW_SNAPSHOT)
		return;
	check_flows_agree(run);
	if (rules.versions && rules.sequence->natts > 1)
		check_versions_hold_sequence(run, &rules);
	checker_exempt(run->checker, run->target->desc->natts + HIDDEN_TRUNCATE, known);
	foreach (lc, rules.keys)
		known = bms_add_member(known, lfirst_int(lc));
	checker_exempt(run->checker, run->target->desc->natts + HIDDEN_DELETE, known);
}

static void
put_event(RowSink *sink, Row row, int64 weight)
{
	EventReader *reader = (EventReader *) sink;
	Target *target = reader->run->target;
	Row hidden = {row.values + target->desc->natts, row.isnull + target->desc->natts};
	Row sequence = {hidden.values + HIDDEN_SEQUENCE, hidden.isnull + HIDDEN_SEQUENCE};

	if (memchr(sequence.isnull, true, reader->fields))
		ereport(
			ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
			errmsg("event for %s has a null sequence", reader->run->dataset->name),
			errdetail("Failing row contains %s.",
					  row_describe(row, target->desc, target->compared)),
			errhint(
				"To get past the row, state the definition again with an expectation that drops it."));
	cdc_add_event(reader->cdc, row,
				  row_bool(&hidden, HIDDEN_TRUNCATE) ? EVENT_TRUNCATE
				  : row_bool(&hidden, HIDDEN_DELETE) ? EVENT_DELETE
													 : EVENT_UPSERT,
				  sequence);
}

/* The tables that the flows share come last among a flow's states, after its query's own. */
static void
read_events(FlowRun *run, Cdc *cdc)
{
	EventReader reader = {
		{put_event}, run, cdc, list_length(sequence_outputs(query_result_desc(run->query->query)))};

	while (run->flow->states != NIL && is_mirror(llast_oid(run->flow->states)))
		run->flow->states = list_delete_last(run->flow->states);
	if (run->technique != TECHNIQUE_NO_OP)
		streaming_produce(run, &reader.sink);
}

static void
finish(FlowRun *run, Cdc *cdc, RowSink *all_rows, List *runs)
{
	List *tables;
	CdcCounts counts = cdc_finish(cdc, all_rows, &tables);
	ListCell *lc;

	run->inserted += counts.inserted;
	run->deleted += counts.deleted;
	run->conflicts = counts.conflicts;
	foreach (lc, runs)
	{
		Flow *flow = ((FlowRun *) lfirst(lc))->flow;
		List *stored = flow_get(flow->dataset, flow->name)->states;

		flow->states = list_concat(flow->states, tables);
		if (!equal(flow->states, stored))
			flow_save(flow);
	}
	snapshot_see_own_writes();
}

static void
expire_tombstones(FlowRun *run)
{
	const char *seconds = pairs_get(run->dataset->properties, PROPERTY_TOMBSTONE_SECONDS);

	if (seconds && !has_option(run->flow, OPTION_VERSIONS))
		cdc_expire_tombstones(run->dataset->relid, GetCurrentStatementStartTimestamp() -
													   pg_strtoint32(seconds) * USECS_PER_SEC);
}

static void
auto_cdc_refresh(FlowRun *run)
{
	CdcRules rules = rules_of(run);
	bool shared = list_length(run->runs) > 1;
	Cdc *cdc;

	expire_tombstones(run);
	if (!streaming_choose_technique(run) && !cdc_memories_are_behind(&rules, shared))
		return;
	cdc = cdc_begin(&rules, false, shared);
	read_events(run, cdc);
	finish(run, cdc, NULL, list_make1(run));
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
		CdcRules rules = rules_of(run);

		first->pooled = cdc_begin(&rules, true, list_length(run->runs) > 1);
	}
	read_events(run, first->pooled);
	if (run == llast(run->runs))
		finish(run, first->pooled, sink, run->runs);
}

static void
auto_cdc_loaded(FlowRun *run)
{
	locator_ensure_index(run->target, rules_of(run).keys, MATCH_KEY);
}

const FlowKind auto_cdc_flow = {
	.label = "AUTO CDC",
	.streams = true,
	.deletes = true,
	.check = auto_cdc_check,
	.prepare = auto_cdc_prepare,
	.refresh = auto_cdc_refresh,
	.produce = auto_cdc_produce,
	.loaded = auto_cdc_loaded,
};

static void
snapshot_produce(FlowRun *run, RowSink *sink)
{
	CdcRules rules = rules_of(run);
	SnapshotLoad *load = snapshot_load_begin(&rules);
	CdcCounts counts;

	flow_run_query(run, flow_conform(run, run->query->query, false), snapshot_load_sink(load));
	counts = snapshot_load_finish(load, sink);
	run->inserted += counts.inserted;
	run->deleted += counts.deleted;
}

static void
snapshot_refresh(FlowRun *run)
{
	if (run->flow->once && run->flow->progress.load_reason == NULL)
		return;
	run->technique = TECHNIQUE_RECOMPUTE;
	run->reason = SNAPSHOT_REASON;
	snapshot_produce(run, NULL);
}

void
snapshot_note_history(const Flow *flow)
{
	if (has_option(flow, OPTION_VERSIONS) && relation_has_rows(flow->dataset, false))
		note_add(flow->dataset, NOTE_AT_RISK, "the history that FROM SNAPSHOT has recorded");
}

const FlowKind snapshot_flow = {
	.label = "AUTO CDC FROM SNAPSHOT",
	.exclusive = true,
	.deletes = true,
	.check = check_rules,
	.prepare = auto_cdc_prepare,
	.refresh = snapshot_refresh,
	.produce = snapshot_produce,
};
