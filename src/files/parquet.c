/*
 * parquet.c
 *	  Parquet.
 */
#include "postgres.h"

#include "files/files.h"

static Records *
parquet_begin(FileInput *input, List *known)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("Parquet is not supported by this version of pipeline_ext"));
}

const FileFormat parquet_format = {"parquet", ".parquet ", false, parquet_begin};
