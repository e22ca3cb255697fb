/*
 * stale.c
 *	  Following DDL that changes what a stored query means.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/lsyscache.h"

#include "catalog/internal.h"
#include "catalog/mirrors.h"
#include "catalog/shared.h"
#include "ddl/follow.h"
#include "refresh/refresh.h"
#include "target/locator.h"
#include "util/attempt.h"
#include "util/identity.h"
#include "util/relation.h"
#include "util/sql.h"

static void
sync_inputs(void *argument)
{
	Flow *flow = argument;
	Identity saved = identity_assume(relation_owner(flow->dataset));

	settings_apply(flow->settings);
	if (flow_sync_inputs(flow_open(dataset_get(flow->dataset), flow), false))
		datasets_check_no_cycle(list_make1_oid(flow->dataset));
	identity_restore(saved);
}

/*
 * A flow that reads whole tables recomputes.  Capture follows now, because DDL may hold up writers
 * and a refresh should not.  If that cannot be done, the next refresh does it, or tells why not.
 */
void
stale_flow(Flow *flow, const char *reason)
{
	bool being_restored =
		flow->progress.checkpoint.horizon < make_stamp(catalog_era(), InvalidFullTransactionId);
	ErrorData *error;

	if (!flow_kind(flow->type)->streams)
		note_add_always(flow->dataset, NOTE_STALE, reason);
	if (being_restored || !lock_for_nowait(LOCK_DATASET, flow->dataset, ExclusiveLock))
		return;
	error = attempt(sync_inputs, flow);
	if (error && ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_OPERATOR_INTERVENTION)
		ReThrowError(error);
}

/* A composite's hash changes with its attributes.  A locator makes its index again when needed. */
static void
renew_hash_indexes(const Flow *flow)
{
	ListCell *lc;

	foreach (lc, lcons_oid(flow->dataset, list_concat(mirror_list(flow->dataset), flow->states)))
		locator_drop_indexes(lfirst_oid(lc));
	foreach (lc, flow_kind(flow->type)->streams ? flow->states : NIL)
		sql_run_as_extension("REINDEX TABLE %s", relation_name(lfirst_oid(lc)));
}

/* The object is a view, a function, a type or a generated column. */
void
stale_users_of(ObjectAddress object)
{
	List *views = internal_views_using(object);
	ListCell *lc;

	foreach (lc, views ? flow_list_using_views(views) : NIL)
	{
		if (object.classId == TypeRelationId && type_is_rowtype(object.objectId))
			renew_hash_indexes(lfirst(lc));
		stale_flow(lfirst(lc),
				   psprintf("%s has been changed", getObjectDescription(&object, false)));
	}
}
