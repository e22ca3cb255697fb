/*
 * follow_subscription.c
 *	  Following the end of a subscription that has brought datasets from another server.
 *
 * Their rows then show what the other server's flows had read, and no checkpoint here says how far
 * that was.  So each flow takes changes to have been missed.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"

#include "capture/install.h"
#include "catalog/logs.h"
#include "catalog/replication.h"
#include "catalog/shared.h"
#include "ddl/follow.h"
#include "util/relation.h"
#include "util/wakeup.h"

/* What was being replicated when the present command began. */
static bool catalog_was_fed;
static List *fed_datasets; /* OIDs, in TopMemoryContext */

static List *
list_fed_datasets(void)
{
	bool all = replication_feeds_catalog();
	List *relids = NIL;
	ListCell *lc;

	foreach (lc, dataset_list())
	{
		if (all || replication_feeds_dataset(lfirst(lc)))
			relids = lappend_oid(relids, ((Dataset *) lfirst(lc))->relid);
	}
	return relids;
}

/* Is called before a subscription is altered or dropped. */
void
follow_subscription_start(void)
{
	List *relids = list_fed_datasets();
	MemoryContext old = MemoryContextSwitchTo(TopMemoryContext);

	list_free(fed_datasets);
	fed_datasets = list_copy(relids);
	MemoryContextSwitchTo(old);
	catalog_was_fed = replication_feeds_catalog();
}

static void
distrust_checkpoints(Oid dataset)
{
	ListCell *lc;

	lock_for(LOCK_DATASET, dataset, ExclusiveLock);
	foreach (lc, flow_list(dataset))
	{
		Flow *flow = lfirst(lc);

		flow->progress.missed = "its table has been moved here by logical replication";
		flow_save_progress(flow);
	}
}

/* Is called after that. */
void
follow_subscription_end(void)
{
	ListCell *lc;

	CommandCounterIncrement();
	if (replication_feeds_catalog())
		return;
	if (catalog_was_fed)
	{
		catalog_check_version();
		foreach (lc, change_log_list_sources())
			capture_lock_out_writers(lfirst_oid(lc));
		replication_take_over_catalog();
		wakeup_at_commit();
		/* More may have arrived while the command was stopping the subscription's workers. */
		foreach (lc, dataset_list())
			distrust_checkpoints(((Dataset *) lfirst(lc))->relid);
		return;
	}
	foreach (lc, list_difference_oid(fed_datasets, list_fed_datasets()))
		distrust_checkpoints(lfirst_oid(lc));
}
