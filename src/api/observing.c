/*
 * observing.c
 *	  The functions behind the views and pipeline.event_log().
 */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"

#include "api/call.h"
#include "refresh/refresh.h"
#include "util/relation.h"

PG_FUNCTION_INFO_V1(pipeline_owned_dataset);
Datum
pipeline_owned_dataset(PG_FUNCTION_ARGS)
{
	Oid relid = relation_named(call_text(fcinfo, 0));

	relation_check_owner(relid);
	PG_RETURN_OID(dataset_get(relid)->relid);
}

static bool
may_observe(Oid relid)
{
	return relation_exists(relid) &&
		   (compat_owns_relation(relid, GetUserId()) ||
			pg_class_aclcheck(relid, GetUserId(), ACL_SELECT) == ACLCHECK_OK);
}

/* How busy its sources are is for the dataset's owners and readers to know. */
PG_FUNCTION_INFO_V1(pipeline_pending_changes);
Datum
pipeline_pending_changes(PG_FUNCTION_ARGS)
{
	if (!may_observe(PG_GETARG_OID(0)))
		PG_RETURN_NULL();
	PG_RETURN_INT64(dataset_pending_changes(PG_GETARG_OID(0), &fcinfo->isnull));
}

/* For those who may read the source.  A reader that they may not see stays unnamed. */
PG_FUNCTION_INFO_V1(pipeline_change_log_backlog);
Datum
pipeline_change_log_backlog(PG_FUNCTION_ARGS)
{
	Oid source = PG_GETARG_OID(0);
	Datum values[2];
	bool isnull[2] = {false, false};
	TupleDesc desc;
	Oid slowest;

	if (!may_observe(source) || !relation_exists(change_log_find(source)))
		PG_RETURN_NULL();
	values[0] = Int64GetDatum(source_backlog(source, &slowest));
	values[1] = ObjectIdGetDatum(slowest);
	isnull[1] = !may_observe(slowest);
	get_call_result_type(fcinfo, NULL, &desc);
	return HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(desc), values, isnull));
}
