/*
 * kafka.c
 *	  read_kafka().
 */
#include "postgres.h"

#include "reader/reader.h"

static const ReaderOption options[] = {{"bootstrapServers"}, {"subscribe"}, {NULL}};

static char *
kafka_key(const Reader *reader)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("read_kafka() is not supported by this version of pipeline_ext"));
}

const ReaderKind kafka_reader = {.name = "read_kafka", .options = options, .key = kafka_key};
