/*
 * datasets.c
 *	  The catalog of datasets, their expectations and their notes.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_proc.h"
#include "commands/extension.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "catalog/datasets.h"
#include "catalog/flows.h"
#include "catalog/manifest.h"
#include "catalog/replication.h"
#include "catalog/shared.h"
#include "pg/dependencies.h"
#include "pg/identity.h"
#include "pg/relation.h"
#include "pg/sql.h"
#include "pg/wakeup.h"

#define SELECT_DATASET "SELECT * FROM pipeline_internal.dataset "

enum DatasetColumn
{
	DATASET_RELATION,
	DATASET_PIPELINE,
	DATASET_RETIRED,
	DATASET_KIND,
	DATASET_POLICY,
	DATASET_ELEMENTS,
	DATASET_CONSTRAINTS,
	DATASET_PROPERTIES,
	DATASET_COMMENT,
	DATASET_QUARANTINE,
	DATASET_CLUSTER_INDEX,
	DATASET_CLUSTER_AUTO,
	DATASET_SEQUENCE_TYPE,
	DATASET_LAST_ERROR,
	DATASET_FORMAT,
	DATASET_RETAIN,
	DATASET_RETAIN_ON,
	DATASET_RETAIN_ZONE,
	DATASET_PARTITION_EVERY,
	DATASET_TEST,
	DATASET_TEST_ACTION,
	DATASET_FAILING_ROWS
};

enum RevisionColumn
{
	REVISION_DATASET,
	REVISION_LAST_REFRESH,
	REVISION_VERSION
};

enum NoteColumn
{
	NOTE_COLUMN_DATASET,
	NOTE_COLUMN_ID,
	NOTE_COLUMN_KIND,
	NOTE_COLUMN_DETAIL
};

const char *const dataset_kind_names[] = {"streaming_table", "materialized_view"};
const char *const test_action_names[] = {"fail", "warn"};
static const char *const policy_names[] = {"auto", "incremental", "incremental strict", "full"};
static const char *const action_names[] = {"keep", "drop", "fail", "quarantine"};
static const char *const note_names[] = {
	"user_write",	   "user_delete",	"at_risk",	   "stale",			"reload",	   "adopted",
	"returns",		   "former_column", "erased",	   "source_erased", "feed_offset", "shapes",
	"declared_shapes", "unread",		"former_rows", "former_source", "former_join"};

static Test
test_from_row(const SqlRow *row)
{
	Test test = {row_text(row, DATASET_TEST), .failing_rows = -1};

	if (test.name != NULL)
		test.action = catalog_decode(test_action_names, lengthof(test_action_names),
									 row_text(row, DATASET_TEST_ACTION));
	if (!row_is_null(row, DATASET_FAILING_ROWS))
		test.failing_rows = row_bigint(row, DATASET_FAILING_ROWS);
	return test;
}

static Dataset *
dataset_from_row(const SqlRow *row)
{
	Dataset *dataset = palloc0(sizeof(Dataset));
	SqlRow *revision = catalog_last_row("revision", arg_relation(row_oid(row, DATASET_RELATION)));

	dataset->relid = row_oid(row, DATASET_RELATION);
	if (relation_exists(dataset->relid))
		dataset->name = relation_name(dataset->relid);
	dataset->pipeline = row_oid(row, DATASET_PIPELINE);
	dataset->kind = catalog_decode(dataset_kind_names, lengthof(dataset_kind_names),
								   row_text(row, DATASET_KIND));
	dataset->policy =
		catalog_decode(policy_names, lengthof(policy_names), row_text(row, DATASET_POLICY));
	dataset->elements = row_text(row, DATASET_ELEMENTS);
	dataset->constraints = row_texts(row, DATASET_CONSTRAINTS);
	dataset->properties = row_texts(row, DATASET_PROPERTIES);
	dataset->comment = row_text(row, DATASET_COMMENT);
	dataset->quarantine = row_oid(row, DATASET_QUARANTINE);
	dataset->cluster_index = row_text(row, DATASET_CLUSTER_INDEX);
	dataset->cluster_auto = row_bool(row, DATASET_CLUSTER_AUTO);
	dataset->sequence_type = row_oid(row, DATASET_SEQUENCE_TYPE);
	dataset->has_failed = !row_is_null(row, DATASET_LAST_ERROR);
	dataset->format = catalog_format_of(row, DATASET_FORMAT);

	/* The catalog of 0.1.0 ends before these. */
	if (row->width > DATASET_PARTITION_EVERY)
	{
		dataset->retention =
			(Retention){row_interval(row, DATASET_RETAIN), row_text(row, DATASET_RETAIN_ON),
						row_text(row, DATASET_RETAIN_ZONE)};
		dataset->partition_every = row_interval(row, DATASET_PARTITION_EVERY);
		dataset->test = test_from_row(row);
	}
	if (revision != NULL)
	{
		dataset->last_refresh = row_bigint(revision, REVISION_LAST_REFRESH);
		dataset->version = row_bigint(revision, REVISION_VERSION);
	}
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

/*
 * Returns the dataset as last committed, or NULL if the relation is not one.  It does not lock it.
 * The name is NULL if the table has just been dropped.
 */
Dataset *
dataset_find(Oid relid)
{
	SqlRow *row = catalog_last_row("dataset", arg_relation(relid));

	if (row == NULL || row_bool(row, DATASET_RETIRED))
		return NULL;
	return dataset_from_row(row);
}

/* Returns the dataset that the relation is a partition of, at any depth, or NULL. */
Dataset *
dataset_above(Oid partition)
{
	Dataset *dataset = NULL;
	Oid relid = partition;

	while (dataset == NULL && OidIsValid(relid = relation_partition_parent(relid)))
		dataset = dataset_find(relid);
	return dataset;
}

static void
refuse_lost_definition(Oid relid)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("%s was restored without its whole definition", relation_name(relid)),
			errhint("Deploy or execute the text that defines it. The table keeps its rows."));
}

/* Raises an error if a restore has left out some of the dataset's flows or expectations. */
void
dataset_check_definition(const Dataset *dataset)
{
	if (manifest_lacks_definition(dataset->relid))
		refuse_lost_definition(dataset->relid);
}

/* Returns whether the table, which may be any, has a guard trigger.  It takes no lock. */
bool
table_has_guard(Oid relid)
{
	return sql_query("SELECT FROM pg_trigger WHERE tgrelid = $1 AND tgfoid = $2",
					 arg_relation(relid), arg_relation(catalog_function("guard"))) != NIL;
}

/* Does what dataset_find() does, but raises an error if the relation is not a dataset. */
Dataset *
dataset_get(Oid relid)
{
	Dataset *dataset = dataset_find(relid);

	if (dataset == NULL && dataset_above(relid) != NULL)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("%s is a partition of a dataset", relation_name(relid)),
				errhint("Name the dataset, which is %s.", dataset_above(relid)->name));
	if (dataset == NULL && table_has_guard(relid) && dataset_behind(relid) == relid)
		refuse_lost_definition(relid);
	if (dataset == NULL || dataset->name == NULL)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("%s is not a streaming table or materialized view of pipeline_ext",
					   relation_name(relid)),
				errhint("The view pipeline.datasets lists them."));
	return dataset;
}

/*
 * Raises a serialization failure if the transaction's snapshot is from before the dataset's last
 * refresh or definition, and so cannot build on it.
 */
void
dataset_check_snapshot(const Dataset *dataset)
{
	SqlRow *seen =
		catalog_last_row_at(GetTransactionSnapshot(), "revision", arg_relation(dataset->relid));

	if (seen == NULL || row_bigint(seen, REVISION_VERSION) != dataset->version)
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("could not serialize access due to a concurrent refresh or definition of %s",
					   dataset->name),
				errhint("The transaction might succeed if retried."));
}

/* Returns all the Datasets that are not retired, in the order of their OIDs. */
List *
dataset_list(void)
{
	return datasets_from_rows(sql_query_all(SELECT_DATASET "WHERE NOT retired ORDER BY relation"));
}

/* Returns the dataset whose quarantine the relation is, or else the relation itself. */
Oid
dataset_behind(Oid relid)
{
	List *rows = catalog_rows_by("dataset", "dataset_quarantine_idx", arg_relation(relid));

	return rows != NIL ? row_oid(linitial(rows), 0) : relid;
}

/* Returns the Datasets among these relations, in the order of their OIDs. */
List *
dataset_list_among(List *relids)
{
	return datasets_from_rows(
		sql_query(SELECT_DATASET "WHERE relation = ANY ($1) AND NOT retired ORDER BY relation",
				  arg_relations(relids)));
}

/* Returns whether the function exists, is not IMMUTABLE, and is not one of the extension's. */
static bool
function_is_opaque(Oid function)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	bool is_immutable;

	if (!HeapTupleIsValid(tuple))
		return false;
	is_immutable = ((Form_pg_proc) GETSTRUCT(tuple))->provolatile == PROVOLATILE_IMMUTABLE;
	ReleaseSysCache(tuple);
	return !is_immutable && getExtensionOfObject(ProcedureRelationId, function) !=
								get_extension_oid("pipeline_ext", false);
}

static bool
flow_is_opaque(const Flow *flow)
{
	ListCell *lc;

	foreach (lc, view_dependencies(flow->query))
	{
		const ObjectAddress *used = lfirst(lc);

		if (used->classId == RelationRelationId && !relation_exists(used->objectId))
			return true;
		if (used->classId == ProcedureRelationId && function_is_opaque(used->objectId))
			return true;
	}
	return false;
}

static bool
dataset_is_opaque(Oid relid)
{
	ListCell *lc;

	foreach (lc, flow_list(relid))
	{
		if (flow_is_opaque(lfirst(lc)))
			return true;
	}
	return false;
}

/*
 * Returns the OIDs of the pipeline's datasets that may read more than their inputs, because they
 * call a user's function that is not IMMUTABLE.  The call may be in a view, an operator or an
 * aggregate.  One whose query has been dropped counts too, since its inputs are no longer known.
 */
List *
dataset_list_opaque(Oid pipeline, bool only_tests)
{
	List *relids = NIL;
	ListCell *lc;

	foreach (lc, catalog_rows_by("dataset", "dataset_pipeline_idx", arg_relation(pipeline)))
	{
		Oid relid = row_oid(lfirst(lc), DATASET_RELATION);

		if (only_tests && row_is_null(lfirst(lc), DATASET_TEST))
			continue;
		if (dataset_is_opaque(relid))
			relids = lappend_oid(relids, relid);
	}
	list_sort(relids, list_oid_cmp);
	return relids;
}

/*
 * Returns a HiddenRead for each other dataset that one of these seems to read inside a function.
 * PostgreSQL records nothing of a quoted body, so any relation or function counts whose name is a
 * word in it, or in a string of the dataset's definition, which the body may be given.
 */
List *
dataset_list_hidden_reads(List *relids)
{
	List *rows = sql_query(
		"WITH RECURSIVE used (flow, class, object, is_hidden) AS ("
		"  SELECT id, 'pg_class'::regclass::oid, query::oid, false FROM pipeline_internal.flow WHERE dataset = ANY ($1) "
		"  UNION SELECT flow, refclassid, refobjid, is_hidden OR class = 'pg_proc'::regclass FROM used, LATERAL ("
		"    SELECT refclassid, refobjid FROM pg_rewrite r JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = r.oid "
		"    WHERE class = 'pg_class'::regclass AND ev_class = object "
		"    UNION ALL SELECT refclassid, refobjid FROM pg_depend "
		"    WHERE class <> 'pg_class'::regclass AND classid = class AND objid = object "
		"    UNION ALL SELECT named.* FROM pg_proc p JOIN pg_language l ON l.oid = prolang, "
		"      concat(prosrc, ARRAY(SELECT (regexp_matches(definition, $$'[^']*'$$, 'g'))[1] "
		"                           FROM pipeline_internal.flow WHERE id = flow)) text, "
		"      unnest(ARRAY(SELECT (regexp_matches(text || lower(text), '[[:alnum:]_$]+', 'g'))[1] "
		"        UNION SELECT (regexp_matches(text, '\"([^\"]+)\"', 'g'))[1])) word, LATERAL ("
		"      SELECT tableoid, oid FROM pg_class WHERE relname = word::name "
		"      UNION ALL SELECT tableoid, oid FROM pg_proc WHERE proname = word::name OFFSET 0) named "
		"    WHERE class = 'pg_proc'::regclass AND p.oid = object AND provolatile <> 'i' "
		"      AND lanname NOT IN ('c', 'internal') AND named.oid >= $2::oid OFFSET 0) next) "
		"SELECT DISTINCT f.dataset, d.relation FROM used JOIN pipeline_internal.flow f ON f.id = flow, "
		"  (SELECT relation, unnest(ARRAY[relation, quarantine])::oid AS part FROM pipeline_internal.dataset) d "
		"WHERE is_hidden AND class = 'pg_class'::regclass AND object = d.part AND d.relation <> f.dataset "
		"ORDER BY 1, 2",
		arg_relations(relids), arg_int(FirstNormalObjectId));
	ListCell *lc;

	foreach (lc, rows)
	{
		HiddenRead *read = palloc(sizeof(HiddenRead));

		*read = (HiddenRead){row_oid(lfirst(lc), 0), row_oid(lfirst(lc), 1)};
		lfirst(lc) = read;
	}
	return rows;
}

/* Returns the dataset that the table was until its pipeline retired it, or NULL. */
Dataset *
dataset_find_retired(Oid relid)
{
	SqlRow *row = catalog_last_row("dataset", arg_relation(relid));

	if (row == NULL || !row_bool(row, DATASET_RETIRED))
		return NULL;
	return dataset_from_row(row);
}

/* Gives the dataset a new version.  With a time of zero, the last refresh stays as it is. */
static void
add_revision(Oid relid, TimestampTz refreshed)
{
	SqlArg last_refresh = arg_time(refreshed);

	if (refreshed == 0)
	{
		SqlRow *last = catalog_last_row("revision", arg_relation(relid));

		if (last == NULL || row_is_null(last, REVISION_LAST_REFRESH))
			last_refresh.isnull = true;
		else
			last_refresh = arg_time(row_bigint(last, REVISION_LAST_REFRESH));
	}
	catalog_delete("revision", arg_relation(relid), true);
	catalog_insert("revision", arg_relation(relid), last_refresh,
				   arg_bigint(catalog_next_version()));
}

/*
 * Inserts or updates the dataset's row, and gives it a new version in the catalog.  A retired one
 * is in use again.  The caller has locked or created the dataset.
 */
void
dataset_save(const Dataset *dataset)
{
	catalog_check_version();
	replication_check_catalog_is_local();
	sql_query(
		"INSERT INTO pipeline_internal.dataset (relation, kind, policy, elements, constraints, "
		"properties, comment, quarantine, pipeline, cluster_auto, cluster_index, sequence_type, format, "
		"partition_every) "
		"VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12::oid, $13, $14) "
		"ON CONFLICT (relation) DO UPDATE SET kind = $2, policy = $3, elements = $4, constraints = $5, "
		"properties = $6, comment = $7, quarantine = $8, pipeline = $9, cluster_auto = $10, "
		"cluster_index = $11, sequence_type = $12::oid, partition_every = $14, retired = false",
		arg_relation(dataset->relid), arg_text(dataset_kind_names[dataset->kind]),
		arg_text(policy_names[dataset->policy]), arg_text(dataset->elements),
		arg_texts(dataset->constraints), arg_texts(dataset->properties), arg_text(dataset->comment),
		arg_relation(dataset->quarantine), arg_relation(dataset->pipeline),
		arg_bool(dataset->cluster_auto), arg_text(dataset->cluster_index),
		arg_relation(dataset->sequence_type), arg_int(CATALOG_FORMAT),
		arg_interval(dataset->partition_every));
	add_revision(dataset->relid, 0);
}

/* Stores the retention of a dataset that the caller has locked.  dataset_save() leaves it alone. */
void
dataset_save_retention(const Dataset *dataset)
{
	const Retention *retention = &dataset->retention;

	sql_query("UPDATE pipeline_internal.dataset SET retain = $2, retain_on = $3, retain_zone = $4 "
			  "WHERE relation = $1",
			  arg_relation(dataset->relid), arg_interval(retention->period),
			  arg_text(retention->column), arg_text(retention->zone));
	add_revision(dataset->relid, 0);
	wakeup_at_commit();
}

/* Makes a locked dataset a test that has yet to be checked.  dataset_save() leaves that alone. */
void
dataset_save_test(Oid relid, const Test *test)
{
	sql_query(
		"UPDATE pipeline_internal.dataset SET test = $2, test_action = $3, failing_rows = NULL "
		"WHERE relation = $1",
		arg_relation(relid), arg_text(test->name), arg_text(test_action_names[test->action]));
}

/* Stores a test's count.  A check whose update is undone leaves no revision to tell its time. */
void
dataset_record_test(Oid relid, int64 failing_rows, bool is_undone)
{
	sql_query("UPDATE pipeline_internal.dataset SET failing_rows = $2, "
			  "undone_check = CASE WHEN $3 THEN clock_timestamp() END WHERE relation = $1",
			  arg_relation(relid), arg_bigint(failing_rows), arg_bool(is_undone));
}

/*
 * Records a refresh that began at that time, and clears the last error.  The caller has locked the
 * dataset.
 */
void
dataset_record_refresh(const Dataset *dataset, TimestampTz started)
{
	add_revision(dataset->relid, started);
	if (dataset->has_failed)
		dataset_record_failure(dataset->relid, NULL);
}

/* Stores the message as the dataset's last error, or clears that if it is NULL. */
void
dataset_record_failure(Oid relid, const char *message)
{
	sql_query("UPDATE pipeline_internal.dataset SET last_error = $2 WHERE relation = $1",
			  arg_relation(relid), arg_text(message));
}

/*
 * Marks the dataset as retired, and removes its expectations, revisions and notes.  Its own row
 * stays, so that the table can be defined again, and so does the offset of the numbers in its rows.
 */
void
dataset_retire(Oid relid)
{
	if (catalog_is_current())
		catalog_delete("dataset_manifest", arg_relation(relid), false);
	sql_query(
		"WITH expectations AS (DELETE FROM pipeline_internal.expectation WHERE dataset = $1), "
		"revisions AS (DELETE FROM pipeline_internal.revision WHERE dataset = $1), "
		"notes AS (DELETE FROM pipeline_internal.note WHERE dataset = $1 AND kind <> $2) "
		"UPDATE pipeline_internal.dataset SET retired = true, last_error = NULL WHERE relation = $1",
		arg_relation(relid), arg_text(note_names[NOTE_FEED_OFFSET]));
}

/* Clears references to dropped relations. */
void
dataset_forget_relations(List *relids)
{
	sql_query(
		"WITH expectations AS (UPDATE pipeline_internal.expectation SET clause = NULL WHERE clause = ANY ($1)), "
		"retired AS (DELETE FROM pipeline_internal.dataset WHERE relation = ANY ($1) AND retired RETURNING relation), "
		"notes AS (DELETE FROM pipeline_internal.note WHERE dataset IN (TABLE retired)) "
		"UPDATE pipeline_internal.dataset SET quarantine = NULL WHERE quarantine = ANY ($1) AND relation <> ALL ($1)",
		arg_relations(relids));
}

/* Returns the kind as messages name it. */
const char *
dataset_kind_label(DatasetKind kind)
{
	return kind == DATASET_STREAMING_TABLE ? "streaming table" : "materialized view";
}

/* Returns the value of a Boolean property, or "otherwise" if it is absent or is not a Boolean. */
bool
property_is_on(List *properties, const char *key, bool otherwise)
{
	const char *value = pairs_get(properties, key);
	bool on;

	if (value == NULL || !parse_bool(value, &on))
		return otherwise;
	return on;
}

/* Returns whether the dataset's properties allow a full refresh, as they do by default. */
bool
dataset_allows_reset(const Dataset *dataset)
{
	return property_is_on(dataset->properties, PROPERTY_RESET_ALLOWED, true);
}

/* Returns the dataset's Expectations, in the order of their definition. */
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

/* Stores these Expectations instead of the dataset's present ones.  It drops no view. */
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

/* Adds a note, also if the dataset has one of that kind already. */
void
note_add_always(Oid dataset, NoteKind kind, const char *detail)
{
	/* The other kinds leave a schedule nothing new to do. */
	if (kind != NOTE_AT_RISK && kind < NOTE_FORMER_COLUMN)
		wakeup_at_commit();
	sql_query("INSERT INTO pipeline_internal.note (dataset, id, kind, detail) "
			  "SELECT relation, $2, $3, $4 FROM pipeline_internal.dataset WHERE relation = $1",
			  arg_relation(dataset), arg_bigint(catalog_next_event()), arg_text(note_names[kind]),
			  arg_text(detail));
}

/*
 * Notes a user's write, unless there is such a note.  The caller has LOCK_USER_WRITES.  The id
 * comes from the transaction's, because a sequence would change what lastval() tells the writer.
 */
void
note_user_write(Oid dataset, NoteKind kind)
{
	Stamp stamp = make_stamp(catalog_era(), GetTopFullTransactionId());

	Assert(kind == NOTE_USER_WRITE || kind == NOTE_USER_DELETE);
	if (note_find(dataset, kind) || dataset_find(dataset) == NULL)
		return;
	wakeup_at_commit();
	catalog_insert("note", arg_relation(dataset),
				   arg_bigint(-(2 * stamp + (kind == NOTE_USER_DELETE))),
				   arg_text(note_names[kind]), arg_text(""));
}

/* Returns the details of the dataset's notes of that kind. */
List *
note_list(Oid dataset, NoteKind kind)
{
	List *details = NIL;
	ListCell *lc;

	foreach (lc, catalog_rows("note", arg_relation(dataset)))
	{
		if (strcmp(row_text(lfirst(lc), NOTE_COLUMN_KIND), note_names[kind]) == 0)
			details = lappend(details, row_text(lfirst(lc), NOTE_COLUMN_DETAIL));
	}
	return details;
}

/* Returns the detail of a note of that kind, or NULL. */
char *
note_find(Oid dataset, NoteKind kind)
{
	List *details = note_list(dataset, kind);

	return details ? linitial(details) : NULL;
}

/* Removes the dataset's notes of that kind, and returns what note_find() would have. */
char *
note_take(Oid dataset, NoteKind kind)
{
	List *rows;

	if (note_find(dataset, kind) == NULL)
		return NULL;
	rows = sql_query(
		"DELETE FROM pipeline_internal.note WHERE dataset = $1 AND kind = $2 RETURNING detail",
		arg_relation(dataset), arg_text(note_names[kind]));
	return rows ? row_text(linitial(rows), 0) : NULL;
}

/* Removes the dataset's notes of that kind that the active snapshot sees.  Returns whether any. */
bool
note_take_visible(Oid dataset, NoteKind kind)
{
	return note_find(dataset, kind) != NULL &&
		   sql_query_at(
			   GetActiveSnapshot(),
			   "DELETE FROM pipeline_internal.note WHERE dataset = $1 AND kind = $2 RETURNING 1",
			   (SqlArg[]){arg_relation(dataset), arg_text(note_names[kind]), {0}}) != NIL;
}
