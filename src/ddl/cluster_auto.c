#include "postgres.h"

#include "ddl/cluster_auto.h"

List *
cluster_choose_columns(const Dataset *dataset)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("CLUSTER BY AUTO is not supported by this version of pipeline_ext"));
}
