/*
 * flow.c
 *	  Defining a flow, or stating one again.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"

#include "analyze/analyze.h"
#include "analyze/cdc_query.h"
#include "analyze/references.h"
#include "capture/checkpoint.h"
#include "catalog/internal.h"
#include "catalog/shared.h"
#include "catalog/side_texts.h"
#include "change/compare.h"
#include "change/state_inputs.h"
#include "define/define.h"
#include "define/table.h"
#include "dialect/dialect.h"
#include "pg/identity.h"
#include "pg/owner.h"
#include "pg/relation.h"
#include "query/casts.h"
#include "query/query.h"
#include "refresh/loss.h"
#include "source/stream.h"

static bool
is_cdc(FlowType type)
{
	return type == FLOW_AUTO_CDC || type == FLOW_SNAPSHOT;
}

static bool
has_keys(FlowType type)
{
	return type == FLOW_REPLACE_USING || is_cdc(type);
}

/*
 * Analyzes a flow's query as the current user, once all that it reads has its new columns.  The
 * dataset is invalid if it does not exist yet.
 */
Query *
analyze_flow_query(Execution *execution, FlowDefinition *definition, Oid dataset)
{
	if (execution->waiting != NIL)
		downstream_follow_under(execution, relations_named_by(definition->query));
	execution->scope.dataset = dataset;
	if (is_cdc(definition->type))
		return cdc_query(&execution->scope, definition);
	if (definition->is_test)
		return analyze_test_query(definition->query, &execution->scope);
	return analyze_query(definition->query, &execution->scope);
}

/*
 * Applies the settings affecting results that the flow was defined under, except those that the
 * text or the call sets.  Without a definition, they are those of the table's first flow.
 */
void
flow_keep_settings(Execution *execution, Oid dataset, const FlowDefinition *definition)
{
	List *flows = flow_list(dataset);
	List *stated = execution->settings;
	Flow *flow = flows != NIL ? linitial(flows) : NULL;

	if (definition != NULL)
	{
		flow = flow_find(dataset, definition->name);
		stated = list_concat_copy(stated, definition->settings);
	}
	if (flow != NULL)
		execution->scope.kept_settings = settings_keep(flow->settings, stated);
}

static void
check_can_share_table(const Dataset *dataset, const FlowDefinition *definition, const Flow *other)
{
	const FlowKind *kind = flow_kind(definition->type);

	if (kind->exclusive || flow_kind(other->type)->exclusive)
		ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("%s has flow \"%s\" already", dataset->name, other->name),
				errdetail("A %s flow must be its table's only flow.",
						  kind->exclusive ? kind->label : flow_kind(other->type)->label),
				errhint("Combine the queries with UNION ALL, or drop the other flow."));
	if (is_cdc(other->type) != is_cdc(definition->type))
		ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("%s has flow \"%s\" already", dataset->name, other->name),
				errdetail("An AUTO CDC flow can share its table only with others like it."),
				errhint("For a backfill, use AUTO CDC ONCE."));
}

/* Returns what to call the query of a flow that reads whole tables. */
static const char *
batch_query_label(FlowType type)
{
	if (type == FLOW_VIEW)
		return flow_kind(type)->label;
	return type == FLOW_SNAPSHOT ? "snapshot" : "REPLACE WHERE flow";
}

static void
check_definition(const Dataset *dataset, const FlowDefinition *definition, Query *query)
{
	const FlowKind *kind = flow_kind(definition->type);
	ListCell *lc;

	if (definition->once && definition->type != FLOW_APPEND && !is_cdc(definition->type))
		ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("a %s flow cannot be ONCE", kind->label));
	if (!kind->streams && query_reads_stream(casts_unmark(query)))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
			errmsg("the query of a %s cannot read a stream", batch_query_label(definition->type)),
			errhint("Name the table without STREAM."), error_at(definition->query, 0));
	foreach (lc, flow_list(dataset->relid))
	{
		if (strcmp(((Flow *) lfirst(lc))->name, definition->name) != 0)
			check_can_share_table(dataset, definition, lfirst(lc));
	}
}

/* Returns the settings that a flow is to run under, as it is now being defined. */
static List *
stated_settings(const Execution *execution, const FlowDefinition *definition)
{
	return settings_capture(list_concat_copy(execution->settings, definition->settings));
}

/* Returns a setting that changes and that the flow's state may depend on, or NULL. */
static const char *
setting_under_state(const Flow *flow, List *settings)
{
	const char *setting = settings_first_difference(flow->settings, settings);

	if (setting == NULL || pairs_get(flow->settings, setting) == NULL ||
		!flow_has_read_streams(flow) || !relation_exists(flow->query))
		return NULL;
	return state_depends_on_settings(flow) ? setting : NULL;
}

/* Returns what keeps the flow from going on as defined, in words to follow its name, or NULL. */
static const char *
why_rebuilt(const Execution *execution, const Flow *flow, const FlowDefinition *definition,
			Query *query)
{
	const char *reason;
	const char *setting;

	if (flow->type != definition->type || flow->once != definition->once)
		return "becomes another kind of flow";
	if (!flow_kind(flow->type)->streams)
		return NULL;
	reason = stream_shape_change(flow, query);
	if (reason != NULL)
		return reason;
	setting = setting_under_state(flow, stated_settings(execution, definition));
	if (setting != NULL)
		return psprintf("has another %s, on which its keys or aggregates may depend", setting);
	return NULL;
}

/*
 * Checks a flow's definition against the locked dataset, and plans a rebuild if that replaces a
 * flow which cannot take it in place.  Returns what the query asks of a table without declared
 * columns.
 */
ColumnRequest
flow_prepare_restatement(Execution *execution, const Dataset *dataset,
						 const FlowDefinition *definition, Query *query)
{
	RelationChange *change = change_for(&execution->plan, dataset->relid);
	List *before = NIL;
	ColumnRequest request;
	Flow *flow;

	reattach_queries(execution, dataset->relid);
	check_definition(dataset, definition, query);
	flow = flow_find(dataset->relid, definition->name);
	if (flow != NULL)
	{
		const char *reason = why_rebuilt(execution, flow, definition, query);

		if (reason != NULL)
			require_rebuild(execution, dataset, psprintf("flow \"%s\" %s", flow->name, reason));
		before = flow_take_former_outputs(execution, flow);
	}
	request = columns_request(dataset, definition->name, before, query_result_desc(query));

	/* A flow that comes back to a table may find other types upstream than it left. */
	if (flow == NULL)
		request.follows = !note_find(dataset->relid, NOTE_ADOPTED);
	else
		request.follows = before != NIL && change->inputs < COLUMN_REPLACED;
	request.afresh = change->changes_kind && request.shared == NIL;
	if (before == NIL && flow != NULL && relation_exists(flow->query))
		request.before = columns_from_desc(relation_desc(flow->query));
	return request;
}

static Query *
analyze_flow_clause(const Dataset *dataset, const FlowDefinition *definition)
{
	Query *clause;
	List *others;
	List *outputs;
	ListCell *lc;

	if (definition->type == FLOW_REPLACE_WHERE)
		return analyze_clause(dataset->relid, list_make1(fragment_keep(definition->predicate)),
							  CLAUSE_PREDICATE);
	if (!has_keys(definition->type))
		return NULL;
	others = is_cdc(definition->type) ? cdc_listed_names(&definition->cdc) : definition->sequence;
	clause = analyze_clause(dataset->relid, list_concat_copy(definition->keys, others),
							CLAUSE_KEYS_AND_SEQUENCE);
	outputs = query_outputs(casts_unmark(clause));
	for (int i = 0; i < list_length(definition->keys); i++)
	{
		Fragment *key = list_nth(definition->keys, i);

		if (!IsA(list_nth(outputs, i), Var))
			syntax_error(*key, 0, "the name of a key column");
		if (list_member(list_truncate(list_copy(outputs), i), list_nth(outputs, i)))
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
					errmsg("key %s is given twice", key->tokens[0].sql), error_at(*key, 0));
	}

	/* Spark orders the strings of a sequence as it does any others. */
	for_each_from (lc, clause->targetList, list_length(definition->keys))
	{
		TargetEntry *field = lfirst(lc);

		if (definition->type == FLOW_REPLACE_USING && fragment_is_spark(definition->query))
			field->expr = (Expr *) in_binary_order(NULL, (Node *) field->expr);
	}
	return clause;
}

/* Returns whether it has changed.  The range last applied is kept until the next refresh. */
static bool
store_clause(Execution *execution, const Dataset *dataset, Flow *flow,
			 const FlowDefinition *definition)
{
	Query *clause = analyze_flow_clause(dataset, definition);
	bool same_kind = flow->type == definition->type;
	List *options = cdc_options(&definition->cdc);

	if (same_kind && pairs_equal(flow->options, options) &&
		flow->key_count == list_length(definition->keys) &&
		(clause == NULL || stored_query_stays(dataset->relid, flow->clause, clause)))
		return false;
	if (same_kind && has_keys(flow->type) && OidIsValid(flow->query))
		require_rebuild(
			execution, dataset,
			psprintf("flow \"%s\" has %s", flow->name,
					 is_cdc(flow->type)
						 ? "other keys, or another SCD TYPE, TRACK HISTORY or IGNORE NULL UPDATES"
						 : "other keys or another sequence"));
	if (has_keys(flow->type))
		table_drop_hash_indexes(dataset->relid);
	if (flow->clause != flow->progress.range_clause)
		internal_drop(flow->clause);
	if (!same_kind)
	{
		internal_drop(flow->progress.range_clause);
		flow->progress.range_clause = InvalidOid;
	}
	flow->clause = InvalidOid;
	if (clause != NULL)
		flow->clause = internal_create_view(
			dataset->relid, definition->type == FLOW_REPLACE_WHERE ? "range" : "keys", clause);
	flow->key_count = list_length(definition->keys);
	flow->options = options;
	return true;
}

/* Lays the state of a flow that goes on in place out as the new query needs it. */
static void
carry_state(Flow *flow, Query *query)
{
	Identity saved = owner_assume(flow->dataset);

	checkpoint_push_snapshot();
	stream_plan_carry_state(stream_plan_as_typed(internal_view_query(flow->query)),
							stream_plan_as_typed(query), flow);
	PopActiveSnapshot();
	identity_restore(saved);
}

/* Returns whether it has changed. */
static bool
store_flow_query(Execution *execution, const Dataset *dataset, Flow *flow, Query *query)
{
	if (stored_query_stays(dataset->relid, flow->query, query) || same_but_for_order(flow, query))
		return false;
	if (flow->states != NIL && flow_kind(flow->type)->streams && !flow->once &&
		!change_for(&execution->plan, dataset->relid)->rebuilds)
		carry_state(flow, query);
	loss_before_restating(flow, query);
	internal_drop(flow->query);
	flow->query = internal_create_view(dataset->relid, "query", query);
	return true;
}

/* Names are bound already, so another search path is no change to speak of. */
static bool
settings_differ(List *a, List *b)
{
	return !pairs_equal(pairs_set(list_copy(a), "search_path", ""),
						pairs_set(list_copy(b), "search_path", ""));
}

static void
note_flow(Execution *execution, const Flow *flow, const char *what)
{
	change_note(&execution->plan, flow->dataset, psprintf("flow \"%s\" %s", flow->name, what));
}

static Flow *
new_flow(Execution *execution, const Dataset *dataset, const FlowDefinition *definition)
{
	Flow *flow = palloc(sizeof(Flow));

	*flow = (Flow){.id = catalog_next_number(),
				   .dataset = dataset->relid,
				   .name = definition->name,
				   .type = definition->type};
	flow->progress.awaits_start = flow_might_repeat_rows(execution, flow);
	return flow;
}

/* Returns whether a setting that affects results has changed. */
static bool
store_settings(Execution *execution, const Dataset *dataset, Flow *flow,
			   const FlowDefinition *definition)
{
	List *settings = stated_settings(execution, definition);
	const char *setting = settings_first_difference(flow->settings, settings);
	bool is_new = flow->settings == NIL;

	if (setting != NULL && !is_new && flow_kind(flow->type)->streams)
		ereport(NOTICE, errmsg("flow \"%s\" of %s now runs with %s = %s; its earlier rows had %s",
							   flow->name, dataset->name, setting, pairs_get(settings, setting),
							   pairs_get(flow->settings, setting)));
	if (!is_new && settings_differ(flow->settings, settings))
		note_flow(execution, flow, "changes");
	if (!strings_equal(flow->settings, settings))
		CacheInvalidateRelcacheByRelid(flow->query);
	flow->settings = settings;
	return setting != NULL;
}

static void
store_sequence_type(RelationChange *change, Dataset *dataset, Oid type)
{
	change->former_types = lappend_oid(change->former_types, dataset->sequence_type);
	dataset->sequence_type = type;
	dataset_save(dataset);
}

/*
 * Stores a flow of the locked dataset, whose table has its columns already, and starts capture for
 * it.  This follows flow_prepare_restatement().
 */
void
define_flow(Execution *execution, Dataset *dataset, FlowDefinition *definition, Query *query)
{
	RelationChange *change = change_for(&execution->plan, dataset->relid);
	Flow *flow;
	bool is_new;
	bool changed;
	FlowRun *run;

	if (fragment_is_spark(definition->query))
		dialect_check_stored(query, dataset->relid);

	/* Any query may read a temporary view that is in the dialect. */
	dialect_check_outputs(casts_unmark(query));
	shapes_update(execution, dataset->relid, definition->name, query);
	reattach_queries(execution, dataset->relid);
	flow = flow_find(dataset->relid, definition->name);
	is_new = flow == NULL;
	if (is_new)
		flow = new_flow(execution, dataset, definition);
	changed = store_clause(execution, dataset, flow, definition);
	changed |= store_flow_query(execution, dataset, flow, query);
	changed |= store_settings(execution, dataset, flow, definition);
	if (is_new)
		note_flow(execution, flow, "is added");
	else if (changed || !string_equal(flow->comment, definition->comment))
		note_flow(execution, flow, "changes");
	flow->type = definition->type;
	flow->once = definition->once;
	flow->marks_casts = true;
	flow->comment = definition->comment;
	flow->definition = fragment_stored_text(definition->cdc.text.count > 0 ? definition->cdc.text
																		   : definition->query);
	flow_save(flow);
	side_texts_save(flow, flow_side_texts(&execution->scope, definition));
	if (OidIsValid(definition->cdc.made_type))
		store_sequence_type(change, dataset, definition->cdc.made_type);

	/* What the other flows' plans leave to defaults depends on this one's columns. */
	if (changed)
		CacheInvalidateRelcacheByRelid(dataset->relid);
	CommandCounterIncrement();
	cdc_take_over_state(execution, dataset, flow, is_new);
	dataset->awaits_placement = true;
	run = flow_check(dataset, flow, changed && execution->plan.refusals == NIL);
	dataset->awaits_placement = false;

	/* Whatever reads the dataset next has to find it distributed already. */
	if (run->query->colocation != NULL)
		execution->waiting = list_append_unique_ptr(execution->waiting, change);
	input_take_present_names(flow);

	/* A deploy checks all its datasets at once. */
	if (execution->pipeline == NULL)
		datasets_check_no_cycle(list_make1_oid(dataset->relid));
	if (is_new)
		flow_start(flow);
	else if (change->rebuilds)
		loss_restart_flow(flow);
	else if (changed && !run->kind->streams && !flow->once)
		flow_redefined(flow);
	else if (changed && run->kind->streams && !flow->once)
		change->new_reading = true;
	if (changed)
		report_definition(run);
}

/* Runs CREATE FLOW. */
void
define_flow_statement(Execution *execution, Statement *statement)
{
	FlowDefinition *definition = statement->flow;
	Dataset *dataset = dataset_lock(RangeVarGetRelid(statement->target, NoLock, false));
	RelationChange *change = change_name(&execution->plan, dataset->relid, statement->location);
	Query *query;
	ColumnRequest request;

	dataset_check_kind(dataset, DATASET_STREAMING_TABLE);
	dataset_check_definition(dataset);
	if (!statement->may_exist && flow_find(dataset->relid, definition->name))
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
				errmsg("flow \"%s\" of %s already exists", definition->name, dataset->name),
				errhint("To change it, write CREATE OR REFRESH FLOW."),
				error_at(definition->location, 0));
	flow_keep_settings(execution, dataset->relid, definition);
	query = analyze_flow_query(execution, definition, dataset->relid);
	request = flow_prepare_restatement(execution, dataset, definition, query);
	if (elements_recall(dataset->elements)->columns == NIL)
		(void) columns_apply(execution, dataset, columns_plan(dataset, request));
	dataset_save(dataset);
	define_flow(execution, dataset, definition, query);
	change->defined = true;
	if (change->settings == NIL)
		change->settings = settings_capture(NIL);
}
