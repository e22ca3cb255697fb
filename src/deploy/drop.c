/*
 * drop.c
 *	  Dropping a pipeline, or some of its objects.
 */
#include "postgres.h"

#include "catalog/dependency.h"
#include "catalog/pg_proc.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "catalog/internal.h"
#include "catalog/shared.h"
#include "citus/metadata.h"
#include "deploy/deploy.h"
#include "deploy/source.h"
#include "pg/attempt.h"
#include "pg/dependencies.h"
#include "pg/identity.h"
#include "pg/relation.h"
#include "pg/sql.h"
#include "refresh/cancel.h"

/* The forecast must not wait for long, as the update that is to be canceled may hold a log. */
#define FORECAST_LOCK_TIMEOUT "1s"

typedef struct LossForecast
{
	List *datasets;
	bool loses_rows;
} LossForecast;

static void
delete_objects(void *objects)
{
	performMultipleDeletions(objects, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
}

/* A lock that the rehearsal took would end with it, and let in new dependents. */
static void
lock_and_add(ObjectAddresses *objects, ObjectAddress object)
{
	AcquireDeletionLock(&object, 0);
	add_exact_object_address(&object, objects);
}

/* Locks these objects for their drop, and raises an error if something else depends on them. */
static void
check_no_other_dependents(List *relids, List *functions)
{
	ObjectAddresses *objects = new_object_addresses();
	ListCell *lc;

	foreach (lc, relids)
		lock_and_add(objects, (ObjectAddress){RelationRelationId, lfirst_oid(lc), 0});
	foreach (lc, functions)
		lock_and_add(objects, (ObjectAddress){ProcedureRelationId, lfirst_oid(lc), 0});
	rehearse(delete_objects, objects);
}

/*
 * Drops the objects with these OIDs as the current user, or fails if others depend on them.
 * Functions and relations may depend on each other, and no one command drops both but by CASCADE.
 */
void
drop_together(List *views, List *tables, List *functions)
{
	int guc_level = NewGUCNestLevel();
	DropBehavior behavior = DROP_RESTRICT;
	ListCell *lc;

	if (functions != NIL)
	{
		check_no_other_dependents(list_concat_copy(views, tables), functions);
		behavior = DROP_CASCADE;
		setting_apply("client_min_messages", "warning");
	}
	drop_relations(OBJECT_VIEW, views, behavior);
	drop_relations(OBJECT_TABLE, tables, behavior);
	foreach (lc, functions)
	{
		if (get_func_name(lfirst_oid(lc)) != NULL)
			sql_run("DROP FUNCTION %s CASCADE", function_identity(lfirst_oid(lc)));
	}
	AtEOXact_GUC(false, guc_level);
}

static List *
functions_among(List *parts)
{
	List *functions = NIL;
	ListCell *lc;

	foreach (lc, parts)
	{
		Part *part = lfirst(lc);

		if (part->kind == PART_FUNCTION && OidIsValid(function_of_part(part)))
			functions = lappend_oid(functions, function_of_part(part));
	}
	return functions;
}

/* Drops the tables, the pipeline's views and functions, and its schemas if that empties them. */
static void
drop_with_parts(const Pipeline *pipeline, List *tables)
{
	List *parts = part_list(pipeline->relid);
	ListCell *lc;

	drop_together(views_left_over(parts, NIL), tables, functions_among(parts));
	foreach (lc, parts)
	{
		if (((Part *) lfirst(lc))->kind == PART_SCHEMA)
			(void) schema_drop_if_empty(((Part *) lfirst(lc))->object);
	}
}

/* Returns whether anything else depends on what dropping the pipeline would take. */
static bool
has_other_dependents(const Pipeline *pipeline, List *datasets, bool drop_tables)
{
	List *parts = drop_tables ? part_list(pipeline->relid) : NIL;
	List *relids = views_left_over(parts, NIL);
	List *dropped;
	List *altered;
	ListCell *lc;

	foreach (lc, datasets)
	{
		Dataset *dataset = lfirst(lc);

		if (drop_tables || dataset->test.name != NULL)
			relids =
				list_concat(lappend_oid(relids, dataset->relid), drop_list_belongings(dataset));
	}
	relids = list_difference_oid(relids, list_make1_oid(InvalidOid));
	return !foresee_drop(relids, functions_among(parts), DROP_RESTRICT, &dropped, &altered);
}

static void
foresee_loss(void *argument)
{
	LossForecast *forecast = argument;
	ListCell *lc;

	setting_apply("lock_timeout", FORECAST_LOCK_TIMEOUT);
	foreach (lc, forecast->datasets)
	{
		Dataset *dataset = lfirst(lc);

		if (!forecast->loses_rows && dataset->test.name == NULL)
			forecast->loses_rows = loss_forbids_retiring(dataset);
	}
}

/* Returns whether retiring the datasets is known to be refused.  It keeps no lock. */
static bool
would_lose_rows(List *datasets)
{
	LossForecast forecast = {datasets};
	ErrorData *error = attempt_keeping_if(foresee_loss, &forecast, &(bool){false});

	if (error != NULL && error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		ReThrowError(error);
	return forecast.loses_rows;
}

/*
 * Cancels the updates of a pipeline that is to be dropped.  A cancel cannot be undone, so if the
 * drop would be refused as things stand, they are left to finish.
 */
static void
cancel_unless_refused(const Pipeline *pipeline, bool drop_tables, bool allow_data_loss)
{
	List *datasets;
	ListCell *lc;

	catalog_check_version();
	datasets = dataset_list_among(pipeline_datasets(pipeline));
	foreach (lc, datasets)
	{
		if (relation_exists(((Dataset *) lfirst(lc))->relid))
			relation_check_owner(((Dataset *) lfirst(lc))->relid);
	}
	if (has_other_dependents(pipeline, datasets, drop_tables) ||
		(!drop_tables && !allow_data_loss && would_lose_rows(datasets)))
		return;
	cancel_updates(pipeline->relid);
	foreach (lc, pipeline_datasets(pipeline))
		cancel_updates(lfirst_oid(lc));
}

/*
 * Removes a pipeline, cancels its updates, and retires or drops its datasets.  Tables that were
 * retired before stay in either case, and so does a private schema that has any.
 */
void
drop_pipeline(Pipeline *pipeline, bool drop_tables, bool allow_data_loss)
{
	List *relids;
	ListCell *lc;

	citus_keep_one_connection();
	cancel_unless_refused(pipeline, drop_tables, allow_data_loss);
	pipeline_lock(pipeline);
	relids = pipeline_datasets(pipeline);
	foreach (lc, relids)
		dataset_lock(lfirst_oid(lc));
	(void) deploy_drop_tests(pipeline, NIL);
	relids = pipeline_datasets(pipeline);
	foreach (lc, relids)
	{
		loss_check_retiring(lfirst_oid(lc), drop_tables || allow_data_loss);
		drop_prepare(lfirst_oid(lc));
		retire_dataset(dataset_get(lfirst_oid(lc)));
	}
	if (drop_tables)
		drop_with_parts(pipeline, relids);
	if (pipeline->private_schema)
		(void) schema_drop_if_empty(pipeline->private_schema);
	internal_drop(pipeline->relid);
	drop_follow(list_make1_oid(pipeline->relid));
}
