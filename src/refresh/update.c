/*
 * update.c
 *	  Updating a pipeline: its datasets upstream first, at one snapshot.
 *
 * Whatever a refresh does before its snapshot is done for all the datasets first.  Each then takes
 * the shared snapshot with a new command id, so it sees what those before it have written.
 */
#include "postgres.h"

#include "utils/snapmgr.h"

#include "catalog/events.h"
#include "catalog/schedules.h"
#include "refresh/refresh.h"
#include "util/attempt.h"
#include "util/relation.h"

typedef struct UpdateRun
{
	Update *update;
	bool goes_on; /* past a dataset that fails */
	List *relids; /* sorted */
	RefreshRequest *requests;
	RefreshRequest *current;
	List *stopped;	  /* OIDs of those that failed or were skipped */
	ErrorData *error; /* the first */
} UpdateRun;

static void
announce(const FlowResult *result)
{
	StringInfo kept_out = makeStringInfo();

	if (result->dropped > 0)
		appendStringInfo(kept_out, ", " INT64_FORMAT " dropped", result->dropped);
	if (result->quarantined > 0)
		appendStringInfo(kept_out, ", " INT64_FORMAT " quarantined", result->quarantined);
	ereport(NOTICE, errmsg_plural("%s, flow \"%s\": %s, %lld row inserted and %lld deleted%s",
								  "%s, flow \"%s\": %s, %lld rows inserted and %lld deleted%s",
								  result->inserted, result->dataset, result->flow,
								  technique_names[result->technique], (long long) result->inserted,
								  (long long) result->deleted, kept_out->data));
}

static void
get_ready(void *argument)
{
	refresh_get_ready(argument);
}

static void
refresh(void *argument)
{
	RefreshRequest *request = argument;
	List *results = refresh_dataset(request);
	ListCell *lc;

	foreach (lc, request->update->notices ? results : NIL)
		announce(lfirst(lc));
}

/* A cancel is meant for the whole update. */
static void
perform(UpdateRun *run, RefreshRequest *request, void (*action)(void *argument))
{
	bool was_reported = run->update->reported;
	ErrorData *error = NULL;

	run->current = request;
	if (run->goes_on && list_length(run->relids) > 1)
		error = attempt(action, request);
	else
		action(request);
	if (error && ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_OPERATOR_INTERVENTION)
		ReThrowError(error);
	run->current = NULL;
	if (error == NULL)
		return;
	run->update->reported = was_reported;
	report_failure(request, error);
	if (run->update->notices)
		ereport(NOTICE, errmsg("%s failed: %s", relation_name(request->relid), error->message));
	run->stopped = lappend_oid(run->stopped, request->relid);
	run->error = run->error ? run->error : error;
}

static Oid
stopped_source(UpdateRun *run, Oid relid)
{
	ListCell *lc;

	foreach (lc, run->stopped ? input_list_sources(relid) : NIL)
	{
		if (list_member_oid(run->stopped, lfirst_oid(lc)))
			return lfirst_oid(lc);
	}
	return InvalidOid;
}

static void
refresh_or_skip(UpdateRun *run, RefreshRequest *request)
{
	Oid source = stopped_source(run, request->relid);

	if (list_member_oid(run->stopped, request->relid))
		return;
	if (!OidIsValid(source))
	{
		perform(run, request, refresh);
		return;
	}
	report_skip(request, source);
	if (run->update->notices)
		ereport(NOTICE, errmsg("%s is skipped, because %s was not updated",
							   relation_name(request->relid), relation_name(source)));
	run->stopped = lappend_oid(run->stopped, request->relid);
}

/* A full refresh of a whole pipeline spares the tables that allow none. */
static void
lock_datasets(UpdateRun *run)
{
	Update *update = run->update;
	ListCell *lc;

	pipeline_lock(update->pipeline);
	run->relids =
		update->selected ? list_copy(update->selected) : pipeline_datasets(update->pipeline);
	list_sort(run->relids, list_oid_cmp);
	list_deduplicate_oid(run->relids);
	run->requests = palloc(list_length(run->relids) * sizeof(RefreshRequest));
	foreach (lc, run->relids)
	{
		Dataset *dataset = dataset_lock(lfirst_oid(lc));
		bool spared =
			update->pipeline->named && update->selected == NIL && !dataset_allows_reset(dataset);

		run->requests[foreach_current_index(lc)] =
			(RefreshRequest){.relid = dataset->relid,
							 .full = update->full && !spared,
							 .allow_data_loss = update->allow_data_loss,
							 .update = update,
							 .update_id = update->id};
	}
}

static RefreshRequest *
request_for(UpdateRun *run, Oid relid)
{
	RefreshRequest *request = run->requests;

	while (request->relid != relid)
		request++;
	return request;
}

static void
refresh_all(void *argument)
{
	UpdateRun *run = argument;
	Snapshot snapshot = NULL;
	ListCell *lc;

	run->update->behind = false;
	lock_datasets(run);
	if (!run->update->quiet)
		report_update_start(run->update);
	if (list_length(run->relids) > 1)
	{
		for (int i = 0; i < list_length(run->relids); i++)
			perform(run, &run->requests[i], get_ready);
		snapshot = RegisterSnapshot(GetTransactionSnapshot());
	}
	foreach (lc, snapshot ? datasets_upstream_first(run->relids) : run->relids)
	{
		RefreshRequest *request = request_for(run, lfirst_oid(lc));

		request->snapshot = snapshot;
		refresh_or_skip(run, request);
	}
	UnregisterSnapshot(snapshot);
}

static void
record_outcome(UpdateRun *run)
{
	report_update_end(run->update, run->error);
	if (run->error)
		schedule_record_failure(run->update->pipeline->relid);
	else if (run->update->selected == NIL)
		schedule_forget_failures(run->update->pipeline->relid);
}

/* For a caller that cannot commit: a failure is raised at once. */
void
update_run(Update *update)
{
	UpdateRun run = {update};

	update->id = event_new_update_id();
	update->reported = false;
	refresh_all(&run);
	record_outcome(&run);
}

/* Returns NULL, or the first error.  That is recorded, and the caller commits before raising it. */
ErrorData *
update_attempt(Update *update)
{
	UpdateRun run = {update, .goes_on = true};
	ErrorData *error;

	pipeline_lock(update->pipeline);
	update->id = event_new_update_id();
	update->reported = false;
	error = attempt(refresh_all, &run);
	if (error)
	{
		update->reported = false;
		run.error = error;
		if (run.current)
			report_failure(run.current, error);
	}
	record_outcome(&run);
	return run.error;
}
