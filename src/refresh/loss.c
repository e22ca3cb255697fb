/*
 * loss.c
 *	  The guard that keeps a table from losing rows that cannot be rebuilt.
 *
 * A rebuild may remove rows from a streaming table or its quarantine only if the table is known to
 * be rebuildable.  Each flow has to vouch for its rows, through its kind's at_risk(), and whatever
 * it does not know counts as a loss.  What a flow could not tell later is recorded as it happens.
 *
 * A definition takes away the flows that could tell before its rebuild starts.  So it asks them
 * first, and leaves their answers in notes that the rebuild takes in the same transaction.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "capture/checkpoint.h"
#include "capture/install.h"
#include "catalog/internal.h"
#include "citus/driver.h"
#include "citus/metadata.h"
#include "delta/inspect.h"
#include "flow/risk.h"
#include "pg/owner.h"
#include "pg/relation.h"
#include "query/casts.h"
#include "query/plan.h"
#include "refresh/loss.h"
#include "rows/match.h"
#include "target/guard.h"
#include "target/quarantine.h"

#define FULL_REFRESH "a full refresh of"

typedef const char *(*Question)(FlowRun *run);

struct LossCheck
{
	RowSink sink; /* counts the quarantine's rows that have not come back */
	const Dataset *dataset;
	bool redefined;		 /* loss_before_rebuild() has asked the flows that wrote the rows */
	const char *at_risk; /* of what the table holds, or NULL */
	const char *unread;	 /* of what is yet to reach it, or NULL */
	int64 removed;
	List *compared;		 /* the columns that tell the quarantine's rows apart */
	Netter *quarantined; /* the hashes of its rows */
};

typedef struct RowHasher
{
	RowSink sink;
	Matcher *matcher;
	RowSink *next;
} RowHasher;

/*
 * Raises the one error about data loss, unless "what" is NULL or the loss is allowed.  The action
 * is followed by the dataset's name, as in "a full refresh of" or "adopting".
 */
void
loss_refuse(const Dataset *dataset, const char *action, const char *what, bool allow_data_loss)
{
	if (what == NULL || allow_data_loss)
		return;
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("%s %s would lose rows that cannot be rebuilt", action, dataset->name),
			errdetail("It would put at risk %s.", what),
			errhint("To go ahead, pass allow_data_loss => true, or write ALLOW DATA LOSS."));
}

/*
 * Records that the table cannot be rebuilt until it has been, unless "what" is NULL.  The first
 * such fact is enough, and is the one that users are told.  The caller has locked the dataset.
 */
void
loss_record(Oid dataset, const char *what)
{
	if (what)
		note_add(dataset, NOTE_AT_RISK, what);
}

static void
record_unread(Oid dataset, const char *what)
{
	if (what)
		note_add(dataset, NOTE_UNREAD, what);
}

/* Asks about a flow at the active snapshot, which must see all that "now" covers. */
static const char *
ask_at(const Dataset *dataset, const Flow *flow, Checkpoint now, Question question)
{
	Identity saved = flow_assume_owner(flow);
	const char *answer;

	answer = question(risk_open(dataset, flow, now));
	identity_restore(saved);
	return answer;
}

static const char *
ask(const Dataset *dataset, const Flow *flow, Question question)
{
	const char *answer = ask_at(dataset, flow, checkpoint_push_snapshot(), question);

	PopActiveSnapshot();
	return answer;
}

/* Returns the first answer that one of the dataset's flows gives, or NULL. */
static const char *
ask_all(const Dataset *dataset, Question question)
{
	ListCell *lc;

	foreach (lc, flow_list(dataset->relid))
	{
		const char *answer = ask(dataset, lfirst(lc), question);

		if (answer)
			return answer;
	}
	return NULL;
}

/* Names a source's column.  The number tells it from one that has taken its name. */
static char *
column_label(Oid source, const char *column)
{
	return psprintf("column %d (%s) of %s", get_attnum(source, column), quote_identifier(column),
					relation_name(source));
}

/* Returns the labels of all the columns that the dataset's sources have. */
static List *
source_columns(const Dataset *dataset)
{
	List *labels = NIL;
	ListCell *flow;
	ListCell *input;
	ListCell *name;

	foreach (flow, flow_list(dataset->relid))
	{
		foreach (input, input_list(lfirst(flow)))
		{
			Oid source = ((Input *) lfirst(input))->source;

			if (!relation_exists(source))
				continue;
			foreach (name, desc_names(relation_desc(source)))
				labels = lappend(labels, column_label(source, lfirst(name)));
		}
	}
	return labels;
}

/* Tells of a column that the flows used to read, and that its table no longer has. */
static const char *
risk_of_former_columns(const Dataset *dataset)
{
	List *former = note_list(dataset->relid, NOTE_FORMER_COLUMN);
	List *present;
	ListCell *lc;

	if (former == NIL)
		return NULL;
	present = source_columns(dataset);
	foreach (lc, former)
	{
		if (!strings_contain(present, lfirst(lc)))
			return psprintf("values from %s, which is gone", (char *) lfirst(lc));
	}
	return NULL;
}

static const char *
recorded_risk(const Dataset *dataset)
{
	const char *what = note_find(dataset->relid, NOTE_AT_RISK);

	if (what == NULL && note_find(dataset->relid, NOTE_USER_WRITE))
		return "rows that users wrote";
	if (what == NULL && relation_exists(dataset->quarantine) && !guard_sees_quarantine(dataset) &&
		relation_has_rows(dataset->quarantine, false))
		return "rows that users may have written to its quarantine";
	return what;
}

/* Returns whether users have written to a distributed table since its shards were refreshed. */
static bool
shards_have_user_writes(const Dataset *dataset)
{
	Identity saved;
	bool found;

	if (!dataset_runs_by_shard(dataset->relid))
		return false;
	saved = owner_assume(dataset->relid);
	citus_use_one_connection();
	found = driver_has_notes(driver_get(dataset->relid, dataset->relid));
	identity_restore(saved);
	return found;
}

static const char *
risk_before_definition(FlowRun *run)
{
	run->redefining = true;
	return risk_of_flow(run);
}

/*
 * Returns what a definition's rebuild could lose of the table and its quarantine, or NULL if they
 * are known to be rebuildable.  It writes nothing.  The current user must have the owner's rights.
 */
const char *
loss_at_risk(const Dataset *dataset)
{
	const char *what;

	if (dataset->kind != DATASET_STREAMING_TABLE)
		return note_find(dataset->relid, NOTE_AT_RISK);
	what = recorded_risk(dataset);
	if (what == NULL && shards_have_user_writes(dataset))
		what = "rows that users wrote";
	if (what || note_find(dataset->relid, NOTE_FORMER_ROWS))
		return what;
	what = risk_of_former_columns(dataset);
	if (what)
		return what;
	return ask_all(dataset, risk_before_definition);
}

/*
 * Returns both risks in one phrase, or NULL if there is no open state.  That state is at risk only
 * because of the other, so users are told both.
 */
static const char *
with_open_state(const char *at_risk, const char *open_state)
{
	if (open_state == NULL)
		return NULL;
	return psprintf("%s, and so %s", at_risk, open_state);
}

static int64
count_rows(Oid relid)
{
	Identity saved = owner_assume(relid);
	Target *table = target_open_whole(relid);
	int64 count = target_count(table, NULL);

	target_close(table);
	identity_restore(saved);
	return count;
}

static int64
count_rows_with_quarantine(const Dataset *dataset)
{
	int64 count;

	checkpoint_push_snapshot();
	count = count_rows(dataset->relid);
	if (relation_exists(dataset->quarantine))
		count += count_rows(dataset->quarantine);
	PopActiveSnapshot();
	return count;
}

/* Returns the names of what the flows stream from or backfill from, or else of what they join. */
static List *
source_names(const Dataset *dataset, bool joined)
{
	List *names = NIL;
	ListCell *lc;

	foreach (lc, flow_list(dataset->relid))
		names = list_concat(names, risk_source_names(lfirst(lc), joined));
	return names;
}

/*
 * Must be called before a definition changes anything of a streaming table that it is going to
 * rebuild, and the rebuild must follow in the same transaction.  The caller has locked the dataset
 * and excluded its users' writes.
 */
void
loss_before_rebuild(const Dataset *dataset)
{
	Oid relid = dataset->relid;
	const char *at_risk;
	ListCell *lc;

	if (note_find(relid, NOTE_FORMER_ROWS))
		return;
	loss_record(relid, loss_at_risk(dataset));
	record_unread(relid, ask_all(dataset, risk_of_skipping));
	at_risk = recorded_risk(dataset);
	if (at_risk)
		record_unread(relid, with_open_state(at_risk, ask_all(dataset, risk_of_open_state)));
	foreach (lc, source_names(dataset, false))
		note_add_always(relid, NOTE_FORMER_SOURCE, lfirst(lc));
	foreach (lc, source_names(dataset, true))
		note_add_always(relid, NOTE_FORMER_JOIN, lfirst(lc));
	note_add(relid, NOTE_FORMER_ROWS, psprintf(INT64_FORMAT, count_rows_with_quarantine(dataset)));
}

static char *
rows_no_longer_read(const char *source)
{
	return psprintf("rows from %s, which it no longer reads", source);
}

static List *
readings_of(Query *analyzed)
{
	return inspect_readings(linitial(QueryRewrite(analyzed)));
}

/* Records what an input had that its successor, which may be NULL, no longer reads. */
static void
record_former_input(Oid dataset, const Input *former, const Input *input)
{
	ListCell *lc;

	if (input == NULL)
	{
		loss_record(dataset, rows_no_longer_read(relation_name(former->source)));
		return;
	}
	foreach (lc, former->columns)
	{
		if (!strings_contain(input->columns, lfirst(lc)))
			note_add_always(dataset, NOTE_FORMER_COLUMN, column_label(former->source, lfirst(lc)));
	}
}

/*
 * Must be called before a flow's query is replaced in place by the analyzed one given.  Its rows
 * outlast the old query, and so does their need for all that it read.
 */
void
loss_before_restating(const Flow *flow, Query *query)
{
	bool reads_once = flow_kind(flow->type)->streams || flow->once;
	List *readings;
	ListCell *lc;

	/* A new flow has no definition yet. */
	if (!reads_once || flow->definition == NULL || flow->progress.first_load ||
		note_find(flow->dataset, NOTE_FORMER_ROWS))
		return;
	loss_record(flow->dataset, risk_of_query(flow));
	if (!relation_exists(flow->query))
		return;
	readings = readings_of(casts_unmark(copyObject(query)));
	foreach (lc, readings_of(internal_view_query(flow->query)))
	{
		Input *former = &((Reading *) lfirst(lc))->input;

		record_former_input(flow->dataset, former, input_find(readings, former->source));
	}
}

/* Must be called before a flow gives up its checkpoint and keeps its rows. */
void
loss_before_reset(const Dataset *dataset, const Flow *flow)
{
	if (flow_kind(flow->type)->streams || flow->once)
		loss_record(dataset->relid, ask(dataset, flow, risk_of_restart));
}

/*
 * Moves the checkpoint of a flow that has been redefined and is going to be rebuilt.  The sources
 * may have moved on since loss_before_rebuild(), while the definition waited for locks.
 */
void
loss_restart_flow(Flow *flow)
{
	Flow before = *flow;

	flow_redefined(flow);
	PushActiveSnapshot(GetLatestSnapshot());
	record_unread(flow->dataset, ask_at(dataset_get(flow->dataset), &before,
										flow->progress.checkpoint, risk_of_skipping));
	PopActiveSnapshot();
}

static const char *
unread_by_now(const Dataset *dataset, const Flow *flow)
{
	Checkpoint now = checkpoint_latest();
	const char *unread;

	PushActiveSnapshot(GetLatestSnapshot());
	unread = ask_at(dataset, flow, now, risk_of_removal);
	PopActiveSnapshot();
	return unread;
}

/*
 * Refuses to retire or drop a flow while only the logs have some of the rows that it is to read.
 * So that the answer holds until the commit, it locks out the writers of the flow's streams.
 */
void
loss_check_unread(const Flow *flow, bool allow_data_loss)
{
	Dataset *dataset = dataset_get(flow->dataset);
	ListCell *lc;

	if (allow_data_loss)
		return;
	foreach (lc, input_list(flow))
	{
		Input *input = lfirst(lc);

		if (input->captured && input->stream && relation_exists(input->source))
		{
			lock_for(LOCK_READERS, input->source, ExclusiveLock);
			capture_lock_out_writers(input->source);
		}
	}
	loss_refuse(dataset, psprintf("removing flow \"%s\" from", flow->name),
				unread_by_now(dataset, flow), false);
}

/* Does the same for each flow of a dataset that is to be retired. */
void
loss_check_retiring(Oid dataset, bool allow_data_loss)
{
	ListCell *lc;

	foreach (lc, flow_list(dataset))
		loss_check_unread(lfirst(lc), allow_data_loss);
}

/*
 * Returns whether loss_check_retiring() would refuse as things stand.  The dataset need not be
 * locked, and no writer is held up.
 */
bool
loss_forbids_retiring(const Dataset *dataset)
{
	ListCell *lc;

	foreach (lc, flow_list(dataset->relid))
	{
		if (unread_by_now(dataset, lfirst(lc)) != NULL)
			return true;
	}
	return false;
}

/* Returns the names of the sources that loss_before_rebuild() has found. */
FormerSources
loss_former_sources(const Dataset *dataset)
{
	return (FormerSources){note_list(dataset->relid, NOTE_FORMER_SOURCE),
						   note_list(dataset->relid, NOTE_FORMER_JOIN)};
}

/* Returns the names of all that a dataset or a plain view reads. */
static List *
present_sources(Oid relid)
{
	Dataset *dataset = dataset_find(relid);
	List *names = NIL;
	ListCell *lc;

	if (dataset)
		return list_concat(source_names(dataset, false), source_names(dataset, true));
	if (get_rel_relkind(relid) != RELKIND_VIEW)
		return NIL;
	foreach (lc, readings_of(internal_view_query(relid)))
		names = lappend(names, relation_name(((Reading *) lfirst(lc))->input.source));
	return names;
}

/*
 * Tells which of a table's former sources its successor, a dataset or a plain view, does not read.
 * A join that merely goes takes no source away from the rows, but one that is replaced does.
 */
const char *
loss_of_sources(FormerSources former, Oid successor)
{
	List *present = present_sources(successor);
	List *needed = former.read;
	List *all = list_concat_copy(former.read, former.joined);
	ListCell *lc;

	foreach (lc, present)
	{
		if (!strings_contain(all, lfirst(lc)))
			needed = all;
	}
	foreach (lc, needed)
	{
		if (!strings_contain(present, lfirst(lc)))
			return rows_no_longer_read(lfirst(lc));
	}
	return NULL;
}

static const char *
replaced_source(const Dataset *dataset)
{
	return loss_of_sources(loss_former_sources(dataset), dataset->relid);
}

/* Returns whether a redefined table's rebuild is sure to pass the guard, whatever it removes. */
bool
loss_is_ruled_out(const Dataset *dataset)
{
	return dataset->kind != DATASET_STREAMING_TABLE ||
		   (recorded_risk(dataset) == NULL && !shards_have_user_writes(dataset) &&
			note_find(dataset->relid, NOTE_UNREAD) == NULL && replaced_source(dataset) == NULL &&
			ask_all(dataset, risk_of_streams) == NULL);
}

static void
put_hash(RowSink *sink, Row row, int64 weight)
{
	RowHasher *hasher = (RowHasher *) sink;
	Datum hash = Int64GetDatum(matcher_hash(hasher->matcher, row));
	bool isnull = false;

	sink_put(hasher->next, (Row){&hash, &isnull}, weight);
}

/* Gives the sink a hash of each row of the quarantine, which may gain columns between two calls. */
static void
hash_quarantine(LossCheck *check, RowSink *sink)
{
	Identity saved = owner_assume(check->dataset->quarantine);
	Target *quarantine = target_open_whole(check->dataset->quarantine);
	RowHasher hasher = {{put_hash}, .next = sink};

	if (check->compared == NIL)
	{
		check->compared =
			list_delete_int(quarantine->compared, desc_find(quarantine->desc, VIOLATIONS_COLUMN));
		check->compared =
			list_delete_int(check->compared, desc_find(quarantine->desc, QUARANTINED_AT_COLUMN));
	}
	hasher.matcher = matcher_create(quarantine->desc, check->compared, MATCH_IMAGE);
	plan_run(plan_query(target_scan(quarantine, NULL)), NIL, &hasher.sink, false);
	target_close(quarantine);
	identity_restore(saved);
}

static void
count_removed(RowSink *sink, Row row, int64 weight)
{
	((LossCheck *) sink)->removed += Max(weight, 0);
}

/*
 * Starts to guard the full refresh of a streaming table.  It must come before the readers'
 * positions are forgotten.
 */
LossCheck *
loss_check_begin(const Dataset *dataset)
{
	LossCheck *check = palloc(sizeof(LossCheck));
	const char *former_rows = note_find(dataset->relid, NOTE_FORMER_ROWS);

	*check = (LossCheck){.sink = {count_removed},
						 .dataset = dataset,
						 .redefined = former_rows != NULL,
						 .at_risk = recorded_risk(dataset),
						 .unread = note_find(dataset->relid, NOTE_UNREAD)};
	if (check->redefined)
		check->removed = Max(pg_strtoint64(former_rows) - count_rows_with_quarantine(dataset), 0);
	if (check->at_risk == NULL && check->redefined)
		check->at_risk = replaced_source(dataset);
	if (check->at_risk == NULL && !check->redefined)
		check->at_risk = risk_of_former_columns(dataset);
	if (check->at_risk == NULL && !check->redefined)
		check->at_risk = ask_all(dataset, risk_of_readers);
	if (OidIsValid(dataset->quarantine))
	{
		check->quarantined =
			net_begin_whole_rows(desc_add(CreateTemplateTupleDesc(0), "hash", INT8OID));
		checkpoint_push_snapshot();
		hash_quarantine(check, net_sink(check->quarantined));
		PopActiveSnapshot();
	}
	return check;
}

/* Asks a flow of the full refresh, at its snapshot and before anything is rebuilt. */
void
loss_check_flow(LossCheck *check, FlowRun *run)
{
	if (check->at_risk == NULL && check->redefined)
		check->at_risk = risk_of_streams(run);
	else if (check->at_risk == NULL)
		check->at_risk = risk_of_flow(run);
	if (check->unread == NULL)
		check->unread = risk_of_skipping(run);
	if (check->unread == NULL && check->at_risk && !check->redefined)
		check->unread = with_open_state(check->at_risk, risk_of_open_state(run));
}

/* Adds a risk that has shown only since, unless it is NULL. */
void
loss_check_note(LossCheck *check, const char *at_risk)
{
	if (check->at_risk == NULL)
		check->at_risk = at_risk;
}

/*
 * Returns what the catalog knows to be at risk in the full refresh of a distributed table, or NULL.
 * Each shard guards its own rows.  Unread rows that a definition has given up are refused here.
 */
const char *
loss_known(const Dataset *dataset)
{
	const char *what = recorded_risk(dataset);

	loss_refuse(dataset, FULL_REFRESH, note_find(dataset->relid, NOTE_UNREAD), false);
	if (what != NULL)
		return what;
	if (note_find(dataset->relid, NOTE_FORMER_ROWS))
		return replaced_source(dataset);
	return risk_of_former_columns(dataset);
}

static const char *
with_removed(const char *at_risk, int64 removed)
{
	return psprintf("%s, and would remove or change " INT64_FORMAT " %s", at_risk, removed,
					removed == 1 ? "row" : "rows");
}

/*
 * Refuses the full refresh if it has lost anything, once the table and its quarantine are written.
 * One that has removed no row can lose only unread ones, but adopted rows are never taken on trust.
 */
void
loss_check_finish(LossCheck *check, int64 deleted)
{
	const Dataset *dataset = check->dataset;

	check->removed += deleted;
	if (check->quarantined)
	{
		snapshot_see_own_writes();
		hash_quarantine(check, sink_negated(net_sink(check->quarantined)));
		net_finish(check->quarantined, &check->sink, false);
	}
	if (check->at_risk && check->removed > 0)
		loss_refuse(dataset, FULL_REFRESH, with_removed(check->at_risk, check->removed), false);
	if (note_find(dataset->relid, NOTE_ADOPTED))
		loss_refuse(dataset, FULL_REFRESH, check->at_risk, false);
	loss_refuse(dataset, FULL_REFRESH, check->unread, false);
}

/* Refuses a materialized view's first refresh if it has removed rows that the view took over. */
void
loss_check_view(FlowRun *run)
{
	const char *at_risk = note_take(run->dataset->relid, NOTE_AT_RISK);

	if (at_risk && run->deleted > 0)
		loss_refuse(run->dataset, "this refresh of", with_removed(at_risk, run->deleted),
					run->allow_data_loss);
}

/* Forgets what was at risk in a table that now holds what its sources give, and nothing else. */
void
loss_forget(const Dataset *dataset)
{
	static const NoteKind kinds[] = {NOTE_AT_RISK,		NOTE_UNREAD,		NOTE_USER_WRITE,
									 NOTE_FORMER_ROWS,	NOTE_FORMER_SOURCE, NOTE_FORMER_JOIN,
									 NOTE_FORMER_COLUMN};

	for (size_t i = 0; i < lengthof(kinds); i++)
		note_take(dataset->relid, kinds[i]);
}
