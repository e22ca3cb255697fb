#include "postgres.h"

#include "fmgr.h"
PG_FUNCTION_INFO_V1(pipeline_running_refreshes);
Datum
pipeline_running_refreshes(PG_FUNCTION_ARGS)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("this function is not supported by this version of pipeline_ext"));
}
