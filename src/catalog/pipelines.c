/*
 * pipelines.c
 *	  The catalog of pipelines, and of what they have deployed besides datasets.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "miscadmin.h"
#include "utils/varlena.h"

#include "catalog/datasets.h"
#include "catalog/hooks.h"
#include "catalog/pipelines.h"
#include "catalog/shared.h"
#include "pg/compat.h"
#include "pg/relation.h"
#include "pg/sql.h"

static const char *const part_names[] = {"view", "index", "grant", "schema", "function", "comment"};

static Pipeline *
pipeline_from_row(const SqlRow *row)
{
	Pipeline *pipeline = palloc(sizeof(Pipeline));

	*pipeline =
		(Pipeline){row_oid(row, 0), row_text(row, 1), true, row_text(row, 2), row_text(row, 3)};
	return pipeline;
}

/* Returns the named pipeline, or NULL if there is none.  It checks no right. */
Pipeline *
pipeline_find(const char *name)
{
	List *rows = catalog_rows_by("pipeline", "pipeline_name_key", arg_text(name));

	if (rows == NIL)
		return NULL;
	return pipeline_from_row(linitial(rows));
}

/*
 * Returns the pipeline of an anchor, or a dataset as a pipeline of its own, even if it belongs to a
 * named one.  Returns NULL for any other relation.
 */
Pipeline *
pipeline_of(Oid relid)
{
	List *rows = catalog_rows("pipeline", arg_relation(relid));
	Dataset *dataset;
	Pipeline *pipeline;

	if (rows)
		return pipeline_from_row(linitial(rows));
	dataset = dataset_find(relid);
	if (dataset == NULL || dataset->name == NULL)
		return NULL;
	pipeline = palloc(sizeof(Pipeline));
	*pipeline = (Pipeline){relid, dataset->name};
	return pipeline;
}

/*
 * Returns the relation of that name, or InvalidOid.  A pipeline's name need not be valid as a
 * table's.
 */
static Oid
relation_if_named(const char *name)
{
	List *parts;

	if (!SplitIdentifierString(pstrdup(name), '.', &parts) || parts == NIL ||
		list_length(parts) > 3)
		return InvalidOid;
	return RangeVarGetRelid(makeRangeVarFromNameList(compat_parse_name(name)), NoLock, true);
}

/* Anyone can make a pipeline of any name, which must not take a dataset away from its owner. */
static bool
hides_own_dataset(const Pipeline *pipeline)
{
	Oid relid;

	if (!relation_exists(pipeline->relid) || compat_owns_relation(pipeline->relid, GetUserId()))
		return false;
	relid = relation_if_named(pipeline->name);
	return dataset_find(relid) && compat_owns_relation(relid, GetUserId());
}

static void
pipeline_check_owner(const Pipeline *pipeline)
{
	if (!relation_exists(pipeline->relid))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("\"%s\" has just been dropped", pipeline->name));
	if (!pipeline->named)
		relation_check_owner(pipeline->relid);
	else if (!compat_owns_relation(pipeline->relid, GetUserId()))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("must be owner of pipeline \"%s\"", pipeline->name));
}

/*
 * Returns the pipeline of that name, or else the dataset.  Raises an error if there is neither, or
 * if the current user does not own it.
 */
Pipeline *
pipeline_get(const char *name)
{
	Pipeline *pipeline = pipeline_find(name);

	if (pipeline == NULL || hides_own_dataset(pipeline))
	{
		Oid relid = relation_if_named(name);

		if (!OidIsValid(relid))
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
					errmsg("there is no pipeline or dataset named \"%s\"", name),
					errhint("The views pipeline.pipelines and pipeline.datasets list them."));
		relation_check_owner(relid);
		pipeline = pipeline_of(dataset_get(relid)->relid);
	}
	pipeline_check_owner(pipeline);
	return pipeline;
}

/* Returns the Pipelines whose anchors are among these relations. */
List *
pipeline_list_among(List *relids)
{
	List *rows = sql_query("SELECT * FROM pipeline_internal.pipeline WHERE anchor = ANY ($1)",
						   arg_relations(relids));
	ListCell *lc;

	foreach (lc, rows)
		lfirst(lc) = pipeline_from_row(lfirst(lc));
	return rows;
}

/* Returns the OIDs of the pipeline's datasets, in the order in which they are locked. */
List *
pipeline_datasets(const Pipeline *pipeline)
{
	List *relids = NIL;
	ListCell *lc;

	if (!pipeline->named)
		return list_make1_oid(pipeline->relid);
	foreach (lc, catalog_rows_by("dataset", "dataset_pipeline_idx", arg_relation(pipeline->relid)))
	{
		bool is_retired = row_bool(lfirst(lc), 2);

		if (!is_retired)
			relids = lappend_oid(relids, row_oid(lfirst(lc), 0));
	}
	list_sort(relids, list_oid_cmp);
	return relids;
}

/*
 * Checks that the current user owns the pipeline, and waits for others who update, deploy or
 * configure it.  Its datasets are locked later.
 */
void
pipeline_lock(const Pipeline *pipeline)
{
	pipeline_check_owner(pipeline);
	dataset_wait_turn(pipeline->relid, pipeline->name, NoLock);
	pipeline_check_owner(pipeline);
}

/* Inserts a named pipeline's row, or updates its schemas.  The caller has locked or created it. */
void
pipeline_save(const Pipeline *pipeline)
{
	sql_query("INSERT INTO pipeline_internal.pipeline VALUES ($1, $2, $3, $4) "
			  "ON CONFLICT (anchor) DO UPDATE SET target_schema = $3, private_schema = $4",
			  arg_relation(pipeline->relid), arg_text(pipeline->name),
			  arg_text(pipeline->target_schema), arg_text(pipeline->private_schema));
}

/* Moves a standalone dataset and its events into the pipeline of that anchor. */
void
pipeline_absorb(Oid anchor, Oid dataset)
{
	sql_query(
		"WITH events AS (UPDATE pipeline_internal.event SET pipeline = $1 WHERE pipeline = $2), "
		"tallies AS (UPDATE pipeline_internal.tally SET pipeline = $1 WHERE dataset = $2 AND pipeline = $2) "
		"UPDATE pipeline_internal.dataset SET pipeline = $1 WHERE relation = $2",
		arg_relation(anchor), arg_relation(dataset));
}

/* Returns the OIDs of the views that name the functions of the pipeline's hooks. */
List *
pipeline_hook_calls(Oid relid)
{
	return row_oids(linitial(sql_query(
						"SELECT ARRAY(SELECT call FROM pipeline_internal.hook WHERE pipeline = $1)",
						arg_relation(relid))),
					0);
}

/*
 * Removes the catalog's rows about an anchor, or about a dataset as a pipeline of its own: parts,
 * retired datasets, schedule, tallies, events and hooks.  It drops no relation.
 */
void
pipeline_remove(Oid relid)
{
	sql_query(
		"WITH parts AS (DELETE FROM pipeline_internal.part WHERE pipeline = $1), "
		"retired AS (DELETE FROM pipeline_internal.dataset WHERE pipeline = $1 AND retired RETURNING relation), "
		"notes AS (DELETE FROM pipeline_internal.note WHERE dataset IN (TABLE retired)), "
		"schedules AS (DELETE FROM pipeline_internal.schedule WHERE subject = $1), "
		"tallies AS (DELETE FROM pipeline_internal.tally WHERE pipeline = $1), "
		"events AS (DELETE FROM pipeline_internal.event WHERE pipeline = $1) "
		"DELETE FROM pipeline_internal.pipeline WHERE anchor = $1",
		arg_relation(relid));
	hook_forget_relations(list_make1_oid(relid));
}

/* Returns the pipeline's Parts, in the order in which they were stored. */
List *
part_list(Oid pipeline)
{
	List *rows = sql_query(
		"SELECT kind, relation, definition, index, settings, object FROM pipeline_internal.part "
		"WHERE pipeline = $1 ORDER BY ordinal",
		arg_relation(pipeline));
	ListCell *lc;

	foreach (lc, rows)
	{
		SqlRow *row = lfirst(lc);
		Part *part = palloc(sizeof(Part));

		*part = (Part){catalog_decode(part_names, lengthof(part_names), row_text(row, 0)),
					   row_oid(row, 1),
					   row_text(row, 2),
					   row_text(row, 3),
					   row_texts(row, 4),
					   row_text(row, 5)};
		lfirst(lc) = part;
	}
	return rows;
}

/* Stores these Parts instead of the pipeline's present ones. */
void
part_replace_all(Oid pipeline, List *parts)
{
	ListCell *lc;

	sql_query("DELETE FROM pipeline_internal.part WHERE pipeline = $1", arg_relation(pipeline));
	foreach (lc, parts)
	{
		Part *part = lfirst(lc);

		sql_query("INSERT INTO pipeline_internal.part VALUES ($1, $2, $3, $4, $5, $6, $7, $8)",
				  arg_relation(pipeline), arg_int(foreach_current_index(lc)),
				  arg_text(part_names[part->kind]), arg_relation(part->relid),
				  arg_text(part->definition), arg_text(part->index), arg_texts(part->settings),
				  arg_text(part->object));
	}
}

/*
 * Removes the parts of the functions and schemas that a command has dropped, so that no pipeline
 * takes a later one of the same name for its own.  It is for an event trigger on sql_drop.
 */
void
part_forget_dropped_objects(void)
{
	ListCell *lc;

	if (!catalog_is_current())
		return;
	foreach (
		lc,
		sql_query_all(
			"SELECT object_type, CASE object_type WHEN 'schema' THEN object_name ELSE object_identity END "
			"FROM pg_event_trigger_dropped_objects() WHERE object_type IN ('schema', 'function') AND NOT is_temporary"))
		sql_query("DELETE FROM pipeline_internal.part WHERE kind = $1 AND object = $2",
				  arg_text(row_text(lfirst(lc), 0)), arg_text(row_text(lfirst(lc), 1)));
}

/* Removes the parts and hooks whose relations have been dropped. */
void
pipeline_forget_relations(List *relids)
{
	sql_query("DELETE FROM pipeline_internal.part WHERE relation = ANY ($1)",
			  arg_relations(relids));
	hook_forget_relations(relids);
}
