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
#include "catalog/upkeep.h"
#include "ddl/follow.h"
#include "ddl/table.h"
#include "refresh/refresh.h"
#include "util/attempt.h"
#include "util/identity.h"
#include "util/relation.h"

/* No one has asked for these waits, and the source's writers queue behind them. */
#define LOCK_TIMEOUT_IN_DDL "500ms"
#define LOCK_TIMEOUT_AFTER_UPDATE "20ms"

typedef struct Following
{
	Flow *flow;
	const char *lock_timeout;
} Following;

static void
sync_inputs(void *argument)
{
	Following *following = argument;
	Flow *flow = following->flow;
	Identity saved = identity_assume(relation_owner(flow->dataset));

	settings_apply(flow->settings);
	setting_apply("lock_timeout", following->lock_timeout);
	if (flow_follow_inputs(flow_open(dataset_get(flow->dataset), flow)))
		datasets_check_no_cycle(list_make1_oid(flow->dataset));
	identity_restore(saved);
}

/*
 * Makes capture follow what the flow needs now, because DDL may hold up writers and a refresh must
 * not.  If that cannot be done, the flow recomputes, or tells why it cannot.
 */
static void
follow_inputs(Flow *flow, const char *lock_timeout)
{
	ErrorData *error;

	/* In the middle of a restore, a source may lack its key or its privileges as yet. */
	if (flow_is_restored(flow) || !catalog_is_current() ||
		!lock_for_nowait(LOCK_DATASET, flow->dataset, ExclusiveLock))
		return;
	/* A refresh may have moved it on since it was read. */
	flow = flow_find(flow->dataset, flow->name);
	if (flow == NULL)
		return;
	error = attempt(sync_inputs, &(Following){flow, lock_timeout});
	if (error && ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_OPERATOR_INTERVENTION)
		ReThrowError(error);
}

/* Follows a change in what the flow's query means.  One that reads whole tables recomputes. */
void
stale_flow(Flow *flow, const char *reason)
{
	if (!flow_kind(flow->type)->streams)
		note_add_always(flow->dataset, NOTE_STALE, reason);
	follow_inputs(flow, LOCK_TIMEOUT_IN_DDL);
}

/* Follows a change of the table's keys or privileges, on which it rests how others read it. */
void
follow_readers_of(Oid source)
{
	ListCell *lc;

	foreach (lc, flow_list_readers(source))
	{
		if (!flow_kind(((Flow *) lfirst(lc))->type)->streams)
			follow_inputs(lfirst(lc), LOCK_TIMEOUT_IN_DDL);
	}
}

/* Returns whether the update that is about to commit has left work for update_tidy_up(). */
bool
update_needs_tidying(void)
{
	return log_prune_is_postponed() || flow_capture_is_postponed();
}

/*
 * Does what an update may not do itself, in a short transaction after its commit.  It prunes the
 * update's own changes from the logs, and starts the capture that the update has found lacking.
 */
void
update_tidy_up(void)
{
	ListCell *dataset;
	ListCell *lc;

	log_prune_postponed();
	foreach (dataset, flow_take_postponed_capture())
	{
		foreach (lc, flow_list(lfirst_oid(dataset)))
			follow_inputs(lfirst(lc), LOCK_TIMEOUT_AFTER_UPDATE);
	}
}

/* A composite's hash changes with its attributes.  A locator makes its index again when needed. */
static void
renew_hash_indexes(const Flow *flow)
{
	ListCell *lc;

	foreach (lc, lcons_oid(flow->dataset, list_concat(mirror_list(flow->dataset), flow->states)))
		table_drop_hash_indexes(lfirst_oid(lc));
	foreach (lc, flow_kind(flow->type)->streams ? flow->states : NIL)
		upkeep_reindex(lfirst_oid(lc));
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
