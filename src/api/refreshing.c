/*
 * refreshing.c
 *	  The functions that refresh a dataset.
 */
#include "postgres.h"

#include "access/xact.h"

#include "executor/spi.h"
#include "miscadmin.h"

#include "api/call.h"
#include "ddl/define.h"
#include "util/relation.h"
#include "util/wakeup.h"

PG_FUNCTION_INFO_V1(pipeline_refresh);
Datum
pipeline_refresh(PG_FUNCTION_ARGS)
{
	RefreshRequest request = {.relid = PG_GETARG_OID(0),
							  .full = call_flag(fcinfo, 1),
							  .allow_data_loss = call_flag(fcinfo, 3)};

	call_require(fcinfo, 0, "dataset");
	if (!PG_ARGISNULL(2))
		request.override = analyze_override(request.relid, call_fragment(fcinfo, 2));
	return call_return_results(fcinfo, refresh_dataset(&request));
}

PG_FUNCTION_INFO_V1(pipeline_reset_checkpoint);
Datum
pipeline_reset_checkpoint(PG_FUNCTION_ARGS)
{
	call_require(fcinfo, 0, "dataset");
	call_require(fcinfo, 1, "flow");
	reset_checkpoint(PG_GETARG_OID(0), call_text(fcinfo, 1), call_flag(fcinfo, 2));
	PG_RETURN_VOID();
}

static void
announce(List *results)
{
	ListCell *lc;

	foreach (lc, results)
	{
		FlowResult *result = lfirst(lc);

		ereport(NOTICE, errmsg("%s, flow \"%s\": %s, " INT64_FORMAT
							   " rows inserted and " INT64_FORMAT " deleted",
							   result->dataset, result->flow, technique_names[result->technique],
							   result->inserted, result->deleted));
	}
}

/* A standalone dataset is a pipeline of one, so a selection can name only that one. */
static bool
is_selected(FunctionCallInfo fcinfo, const Dataset *dataset)
{
	List *names = call_texts(fcinfo, 2, "datasets");
	ListCell *lc;

	foreach (lc, names)
	{
		if (relation_named(lfirst(lc)) != dataset->relid)
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
					errmsg("\"%s\" is not a part of %s", (char *) lfirst(lc), dataset->name));
	}
	return PG_ARGISNULL(2) || names != NIL;
}

PG_FUNCTION_INFO_V1(pipeline_run);
Datum
pipeline_run(PG_FUNCTION_ARGS)
{
	RefreshRequest request = {
		.full = call_flag(fcinfo, 1), .allow_data_loss = call_flag(fcinfo, 3), .is_update = true};
	bool can_commit = fcinfo->context && IsA(fcinfo->context, CallContext) &&
					  !castNode(CallContext, fcinfo->context)->atomic && !IsSubTransaction();
	ErrorData *error = NULL;
	Dataset *dataset;

	call_require(fcinfo, 0, "name");
	PreventCommandIfReadOnly("pipeline.run()");
	dataset = dataset_lock(relation_named(call_text(fcinfo, 0)));
	request.relid = dataset->relid;
	if (!is_selected(fcinfo, dataset))
		PG_RETURN_VOID();
	if (dataset->paused)
		dataset_resume(dataset->relid);
	if (dataset->schedule_seconds > 0)
		wakeup_at_commit();
	if (can_commit)
		error = update_attempt(&request);
	else
		request.results = refresh_dataset(&request);
	if (error)
	{
		SPI_connect_ext(SPI_OPT_NONATOMIC);
		SPI_commit();
		SPI_finish();
		ReThrowError(error);
	}
	announce(request.results);
	PG_RETURN_VOID();
}
