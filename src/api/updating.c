/*
 * updating.c
 *	  The functions that update scripts call.
 */
#include "postgres.h"

#include "fmgr.h"

#include "catalog/migrate.h"
#include "util/give_way.h"

static void
lock_all(void *argument)
{
	migrate_lock_all();
}

PG_FUNCTION_INFO_V1(pipeline_lock_for_update);
Datum
pipeline_lock_for_update(PG_FUNCTION_ARGS)
{
	give_way(lock_all, NULL);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(pipeline_migrate);
Datum
pipeline_migrate(PG_FUNCTION_ARGS)
{
	migrate_all();
	PG_RETURN_VOID();
}
