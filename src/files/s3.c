/*
 * s3.c
 *	  S3.
 */
#include "postgres.h"

#include "files/files.h"

static List *
s3_list(const Reader *reader, const char *path)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("S3 is not supported by this version of pipeline_ext"));
}

const FileStore s3_store = {s3_list};
