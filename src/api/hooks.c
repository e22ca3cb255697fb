#include "postgres.h"

#include "fmgr.h"
PG_FUNCTION_INFO_V1(pipeline_add_event_hook);
Datum
pipeline_add_event_hook(PG_FUNCTION_ARGS)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("this function is not supported by this version of pipeline_ext"));
}
PG_FUNCTION_INFO_V1(pipeline_remove_event_hook);
Datum
pipeline_remove_event_hook(PG_FUNCTION_ARGS)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("this function is not supported by this version of pipeline_ext"));
}
