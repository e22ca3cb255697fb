/*
 * client.h
 *	  What the module that links libcurl offers to read_files().
 */
#ifndef PIPELINE_S3_CLIENT_H
#define PIPELINE_S3_CLIENT_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

/* The caller has checked that each field is fit for a URL or a header. */
typedef struct S3Bucket
{
	const char *name;
	const char *endpoint; /* without a slash at the end */
	const char *region;
	const char *ca_file;	   /* NULL for the system's */
	const char *access_key_id; /* NULL for anonymous access */
	const char *secret_access_key;
	const char *session_token; /* may be NULL */
} S3Bucket;

#define ARCHIVED_HINT "Restore it, or leave it out with modifiedAfter or pathGlobFilter."

typedef struct S3Object
{
	char *key;	/* as the store has it */
	char *name; /* the key in the database's encoding, with escapes for what that lacks */
	int64 size;
	TimestampTz modified;
	char *etag;	  /* without quotes */
	bool is_cold; /* its storage class is an archive's */
} S3Object;

/*
 * Prefixes are in the database's encoding.  No call leaves a transfer open, whether it returns or
 * fails.
 */
typedef struct S3Client
{
	/* Returns the S3Objects whose keys start with the prefix. */
	List *(*list)(const S3Bucket *bucket, const char *prefix);

	/* Gives those on the first page.  Returns false if the credentials may not list that prefix. */
	bool (*sample)(const S3Bucket *bucket, const char *prefix, List **objects);

	/* Returns the object with that key, which is as the store has it, or NULL if there is none. */
	S3Object *(*find)(const S3Bucket *bucket, const char *key);

	/* Returns whether the object has to be restored before it can be read. */
	bool (*is_archived)(const S3Bucket *bucket, const S3Object *object);

	/* Reads exactly that many bytes, or returns false if the object has another ETag now. */
	bool (*read)(const S3Bucket *bucket, const S3Object *object, int64 offset, char *buffer,
				 int size);
} S3Client;

/* The module's one entry point. */
extern PGDLLEXPORT const S3Client *pipeline_s3_client(void);

#endif
