/*
 * datasets.c
 *	  The catalog of datasets, their expectations and their notes.
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "catalog/datasets.h"
#include "catalog/shared.h"
#include "util/identity.h"
#include "util/relation.h"
#include "util/sql.h"
#include "util/wakeup.h"

#define LAST_VERSION                                                                               \
	"SELECT version FROM pipeline_internal.revision WHERE dataset = $1 ORDER BY version DESC LIMIT 1"
#define SELECT_DATASET "SELECT * FROM pipeline_internal.dataset "
#define RETIRED_COLUMN 2

const char *const dataset_kind_names[] = {"streaming_table", "materialized_view"};
static const char *const policy_names[] = {"auto", "incremental", "incremental strict", "full"};
static const char *const action_names[] = {"keep", "drop", "fail", "quarantine"};
static const char *const note_names[] = {"user_write", "user_delete", "at_risk", "unread",
										 "stale",	   "reload",	  "adopted", "returns"};

static Dataset *
dataset_from_row(const SqlRow *row)
{
	Dataset *dataset = palloc0(sizeof(Dataset));
	SqlRow *revision = catalog_last_row("revision", arg_relation(row_oid(row, 0)));

	dataset->relid = row_oid(row, 0);
	dataset->name = relation_exists(dataset->relid) ? relation_name(dataset->relid) : NULL;
	dataset->pipeline = row_oid(row, 1);
	dataset->kind =
		catalog_decode(dataset_kind_names, lengthof(dataset_kind_names), row_text(row, 3));
	dataset->policy = catalog_decode(policy_names, lengthof(policy_names), row_text(row, 4));
	dataset->elements = row_text(row, 5);
	dataset->constraints = row_texts(row, 6);
	dataset->properties = row_texts(row, 7);
	dataset->comment = row_text(row, 8);
	dataset->quarantine = row_oid(row, 9);
	dataset->cluster_index = row_text(row, 10);
	dataset->cluster_auto = row_bool(row, 11);
	dataset->sequence_type = row_oid(row, 12);
	dataset->has_failed = !row_is_null(row, 13);
	dataset->last_refresh = revision ? row_bigint(revision, 1) : 0;
	dataset->version = revision ? row_bigint(revision, 2) : 0;
	return dataset;
}

static List *
datasets_from_rows(List *rows)
{
	ListCell *lc;

	foreach (lc, rows)
		lfirst(lc) = dataset_from_row(lfirst(lc));
	return rows;
}

/* NULL if the relation is not a dataset. */
Dataset *
dataset_find(Oid relid)
{
	SqlRow *row = catalog_last_row("dataset", arg_relation(relid));

	return row && !row_bool(row, RETIRED_COLUMN) ? dataset_from_row(row) : NULL;
}

Dataset *
dataset_get(Oid relid)
{
	Dataset *dataset = dataset_find(relid);

	if (dataset == NULL || dataset->name == NULL)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("%s is not a streaming table or materialized view of pipeline_ext",
					   relation_name(relid)),
				errhint("The view pipeline.datasets lists them."));
	return dataset;
}

/* A snapshot from before the dataset's last refresh or definition cannot build on it. */
static void
check_snapshot_is_current(const Dataset *dataset)
{
	List *seen = sql_query_at(GetTransactionSnapshot(), LAST_VERSION,
							  (SqlArg[]){arg_relation(dataset->relid), {0}});

	if (seen == NIL || row_bigint(linitial(seen), 0) != dataset->version)
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("could not serialize access due to a concurrent refresh or definition of %s",
					   dataset->name),
				errhint("The transaction might succeed if retried."));
}

static void
describe_wait(void *name)
{
	errcontext("waiting for a lock on %s", (char *) name);
}

/* Also for a pipeline.  PostgreSQL's messages for a timeout do not say what was waited for. */
void
dataset_wait_turn(Oid relid, const char *name, LOCKMODE table_mode)
{
	ErrorContextCallback callback = {error_context_stack, describe_wait, unconstify(char *, name)};

	error_context_stack = &callback;
	lock_for(LOCK_DATASET, relid, ExclusiveLock);
	if (table_mode != NoLock)
		LockRelationOid(relid, table_mode);
	error_context_stack = callback.previous;
}

/* Checks that the user owns the dataset, and queues behind others who refresh or define it. */
Dataset *
dataset_lock(Oid relid)
{
	Dataset *dataset;

	relation_check_owner(relid);
	dataset_wait_turn(relid, relation_name(relid), RowExclusiveLock);
	relation_check_owner(relid);
	dataset = dataset_get(relid);
	if (IsolationUsesXactSnapshot())
		check_snapshot_is_current(dataset);
	return dataset;
}

List *
dataset_list(void)
{
	return datasets_from_rows(sql_query_all(SELECT_DATASET "WHERE NOT retired ORDER BY relation"));
}

List *
dataset_list_among(List *relids)
{
	return datasets_from_rows(
		sql_query(SELECT_DATASET "WHERE relation = ANY ($1) AND NOT retired ORDER BY relation",
				  arg_relations(relids)));
}

/* What a table was until its pipeline retired it, or NULL. */
Dataset *
dataset_find_retired(Oid relid)
{
	SqlRow *row = catalog_last_row("dataset", arg_relation(relid));

	return row && row_bool(row, RETIRED_COLUMN) ? dataset_from_row(row) : NULL;
}

/* With a time of zero, the last refresh stays as it is. */
static void
add_revision(Oid relid, TimestampTz refreshed)
{
	sql_query(
		"WITH replaced AS (DELETE FROM pipeline_internal.revision WHERE dataset = $1 "
		"AND version = (" LAST_VERSION ") RETURNING last_refresh) "
		"INSERT INTO pipeline_internal.revision VALUES ($1, CASE WHEN $3 THEN $2 ELSE (TABLE replaced) END)",
		arg_relation(relid), arg_time(refreshed), arg_bool(refreshed != 0));
}

void
dataset_save(const Dataset *dataset)
{
	sql_query(
		"INSERT INTO pipeline_internal.dataset (relation, kind, policy, elements, constraints, "
		"properties, comment, quarantine, pipeline, cluster_auto, cluster_index, sequence_type) "
		"VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12::oid) "
		"ON CONFLICT (relation) DO UPDATE SET kind = $2, policy = $3, elements = $4, constraints = $5, "
		"properties = $6, comment = $7, quarantine = $8, pipeline = $9, cluster_auto = $10, "
		"cluster_index = $11, sequence_type = $12::oid, retired = false",
		arg_relation(dataset->relid), arg_text(dataset_kind_names[dataset->kind]),
		arg_text(policy_names[dataset->policy]), arg_text(dataset->elements),
		arg_texts(dataset->constraints), arg_texts(dataset->properties), arg_text(dataset->comment),
		arg_relation(dataset->quarantine), arg_relation(dataset->pipeline),
		arg_bool(dataset->cluster_auto), arg_text(dataset->cluster_index),
		arg_relation(dataset->sequence_type));
	add_revision(dataset->relid, 0);
}

void
dataset_record_refresh(const Dataset *dataset, TimestampTz started)
{
	add_revision(dataset->relid, started);
	if (dataset->has_failed)
		dataset_record_failure(dataset->relid, NULL);
}

void
dataset_record_failure(Oid relid, const char *message)
{
	sql_query("UPDATE pipeline_internal.dataset SET last_error = $2 WHERE relation = $1",
			  arg_relation(relid), arg_text(message));
}

/* Keeps what it takes to define the table again. */
void
dataset_retire(Oid relid)
{
	sql_query(
		"WITH expectations AS (DELETE FROM pipeline_internal.expectation WHERE dataset = $1), "
		"revisions AS (DELETE FROM pipeline_internal.revision WHERE dataset = $1), "
		"notes AS (DELETE FROM pipeline_internal.note WHERE dataset = $1) "
		"UPDATE pipeline_internal.dataset SET retired = true, last_error = NULL WHERE relation = $1",
		arg_relation(relid));
}

/* Clears references to dropped relations. */
void
dataset_forget_relations(List *relids)
{
	sql_query(
		"WITH expectations AS (UPDATE pipeline_internal.expectation SET clause = NULL WHERE clause = ANY ($1)), "
		"retired AS (DELETE FROM pipeline_internal.dataset WHERE relation = ANY ($1) AND retired) "
		"UPDATE pipeline_internal.dataset SET quarantine = NULL WHERE quarantine = ANY ($1) AND relation <> ALL ($1)",
		arg_relations(relids));
}

const char *
dataset_kind_label(DatasetKind kind)
{
	return kind == DATASET_STREAMING_TABLE ? "streaming table" : "materialized view";
}

bool
property_is_on(List *properties, const char *key, bool otherwise)
{
	const char *value = pairs_get(properties, key);
	bool on;

	return value && parse_bool(value, &on) ? on : otherwise;
}

bool
dataset_allows_reset(const Dataset *dataset)
{
	return property_is_on(dataset->properties, PROPERTY_RESET_ALLOWED, true);
}

List *
expectation_list(Oid dataset)
{
	List *rows = catalog_rows("expectation", arg_relation(dataset));
	ListCell *lc;

	foreach (lc, rows)
	{
		SqlRow *row = lfirst(lc);
		Expectation *expectation = palloc(sizeof(Expectation));

		expectation->name = row_text(row, 2);
		expectation->action =
			catalog_decode(action_names, lengthof(action_names), row_text(row, 3));
		expectation->condition = row_text(row, 4);
		expectation->clause = row_oid(row, 5);
		lfirst(lc) = expectation;
	}
	return rows;
}

void
expectation_replace_all(Oid dataset, List *expectations)
{
	ListCell *lc;

	sql_query("DELETE FROM pipeline_internal.expectation WHERE dataset = $1",
			  arg_relation(dataset));
	foreach (lc, expectations)
	{
		Expectation *expectation = lfirst(lc);

		sql_query("INSERT INTO pipeline_internal.expectation VALUES ($1, $2, $3, $4, $5, $6)",
				  arg_relation(dataset), arg_int(foreach_current_index(lc)),
				  arg_text(expectation->name), arg_text(action_names[expectation->action]),
				  arg_text(expectation->condition), arg_relation(expectation->clause));
	}
}

/* For a caller whose locks keep a refresh from taking the note that it finds. */
void
note_add(Oid dataset, NoteKind kind, const char *detail)
{
	if (note_find(dataset, kind) == NULL)
		note_add_always(dataset, kind, detail);
}

void
note_add_always(Oid dataset, NoteKind kind, const char *detail)
{
	if (kind != NOTE_AT_RISK && kind != NOTE_UNREAD)
		wakeup_at_commit();
	sql_query("INSERT INTO pipeline_internal.note (dataset, kind, detail) "
			  "SELECT relation, $2, $3 FROM pipeline_internal.dataset WHERE relation = $1",
			  arg_relation(dataset), arg_text(note_names[kind]), arg_text(detail));
}

/* The detail of a note of that kind, or NULL. */
char *
note_find(Oid dataset, NoteKind kind)
{
	List *rows = sql_query(
		"SELECT detail FROM pipeline_internal.note WHERE dataset = $1 AND kind = $2 LIMIT 1",
		arg_relation(dataset), arg_text(note_names[kind]));

	return rows ? row_text(linitial(rows), 0) : NULL;
}

/* The details of all of that kind. */
List *
note_list(Oid dataset, NoteKind kind)
{
	return row_texts(
		linitial(sql_query(
			"SELECT array_agg(detail) FROM pipeline_internal.note WHERE dataset = $1 AND kind = $2",
			arg_relation(dataset), arg_text(note_names[kind]))),
		0);
}

/* As note_find(), and removes all of that kind. */
char *
note_take(Oid dataset, NoteKind kind)
{
	List *rows;

	if (catalog_last_row("note", arg_relation(dataset)) == NULL)
		return NULL;
	rows = sql_query(
		"DELETE FROM pipeline_internal.note WHERE dataset = $1 AND kind = $2 RETURNING detail",
		arg_relation(dataset), arg_text(note_names[kind]));
	return rows ? row_text(linitial(rows), 0) : NULL;
}
