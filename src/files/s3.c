/*
 * s3.c
 *	  Objects in an S3 bucket.  The requests are made by the module in plugins/s3.
 *
 * An object is fetched a range at a time, each on the condition that its ETag is the same.  So no
 * transfer is left waiting while a slow query works, and a failed one is cheap to repeat.
 */
#include "postgres.h"

#include "common/cryptohash.h"
#include "common/md5.h"
#include "common/string.h"
#include "fmgr.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "files/listing.h"
#include "pg/identity.h"
#include "plugins/s3/client.h"

#define SCHEME "s3://"
#define DEFAULT_REGION "us-east-1"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"

/* The first range is short, as inference may want only the start. */
#define FIRST_RANGE_BYTES (1024 * 1024)
#define RANGE_BYTES (8 * 1024 * 1024)

typedef struct S3Source
{
	ByteSource source;
	const S3Bucket *bucket;
	S3Object object;
	int64 offset;		  /* of the next range */
	StringInfoData range; /* from its cursor on, not yet read */
} S3Source;

static const S3Client *
client(void)
{
	static const S3Client *(*entry)(void);

	if (entry == NULL)
		entry = (const S3Client *(*) (void) ) load_external_function(
			reader_plugin_path("pipeline_ext_s3" DLSUFFIX, "S3",
							   "libcurl4-openssl-dev (with libexpat1-dev and pkg-config)"),
			"pipeline_s3_client", true, NULL);
	return entry();
}

static bool
consists_of(const char *text, const char *characters)
{
	return text[0] != '\0' && text[strspn(text, characters)] == '\0';
}

/*
 * Returns the endpoint without a slash at the end, or NULL if there is none.  A region alone
 * stands for Amazon's endpoint there.
 */
static char *
checked_endpoint(const char *endpoint, const char *region)
{
	char *result;

	if (region && (!consists_of(region, NAME_CHARACTERS) || strlen(region) >= NAMEDATALEN))
		reader_refuse_option(ERRCODE_INVALID_PARAMETER_VALUE, "region", "a name such as eu-west-1");
	if (endpoint == NULL)
		return region ? psprintf("https://s3.%s.amazonaws.com", region) : NULL;
	result = pstrdup(endpoint);
	while (pg_str_endswith(result, "/"))
		result[strlen(result) - 1] = '\0';
	if ((strstr(result, "http://") != result && strstr(result, "https://") != result) ||
		strstr(result, ":///") || !consists_of(result, NAME_CHARACTERS ".:/[]~"))
		reader_refuse_option(ERRCODE_INVALID_PARAMETER_VALUE, "endpoint",
							 "an http:// or https:// address, without credentials or a query");
	return result;
}

/*
 * Returns what follows the path in the source's key, which tells the server or the endpoint.  It
 * refuses options that do not go together.
 */
char *
s3_key_suffix(const Reader *reader)
{
	const char *server = reader_option(reader, "server");
	char *endpoint =
		checked_endpoint(reader_option(reader, "endpoint"), reader_option(reader, "region"));

	if (server && endpoint)
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("option server cannot be given with endpoint or region"),
				errhint("Make them options of the foreign server."));
	if (server)
		return psprintf(" on server %s", server);
	if (endpoint)
		return psprintf(" at %s", endpoint);
	return "";
}

/*
 * Returns a credential, or NULL.  It is checked, since any role can write its own mapping and the
 * value goes into a header.
 */
static const char *
credential(List *options, const char *name)
{
	const char *value = pairs_get(options, name);

	if (value && (value[0] == '\0' || strpbrk(value, "\r\n")))
		reader_refuse_option(ERRCODE_INVALID_PARAMETER_VALUE, name, "one line of text");
	return value;
}

static void
set_credentials(S3Bucket *bucket, List *options)
{
	bucket->access_key_id = credential(options, "access_key_id");
	bucket->secret_access_key = credential(options, "secret_access_key");
	bucket->session_token = credential(options, "session_token");
	if ((bucket->access_key_id || bucket->secret_access_key || bucket->session_token) &&
		!(bucket->access_key_id && bucket->secret_access_key))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the user mapping needs both access_key_id and secret_access_key"));
}

/* In a URL, "." and ".." would lead to another key or out of the bucket. */
static char *
bucket_name(const char *path)
{
	char *name = pnstrdup(path + strlen(SCHEME), strcspn(path + strlen(SCHEME), "/"));
	char *slashed = psprintf("%s/", path);

	if (!consists_of(name, NAME_CHARACTERS "."))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_NAME),
			errmsg("the path does not start with a valid bucket name"),
			errhint("A bucket's name has only letters, digits, dots, hyphens and underscores."));
	if (strstr(slashed, "/./") || strstr(slashed, "/../"))
		ereport(ERROR, errcode(ERRCODE_INVALID_NAME),
				errmsg("path \"%s\" has a part that is \".\" or \"..\"", path));
	return name;
}

/* Returns the path's bucket with its address and credentials, having checked the user's rights. */
static S3Bucket *
bucket_of(const Reader *reader, const char *path)
{
	List *options = reader_server_options(reader, "pipeline_s3");
	S3Bucket *bucket = palloc(sizeof(S3Bucket));
	const char *region;

	if (reader_option(reader, "server") == NULL)
		options = reader->options;
	region = pairs_get(options, "region");
	*bucket =
		(S3Bucket){bucket_name(path), checked_endpoint(pairs_get(options, "endpoint"), region),
				   region ? region : DEFAULT_REGION, pairs_get(options, "ca_file")};
	if (bucket->endpoint == NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("neither an endpoint nor a region is given for \"%s\"", path),
				errhint("Give server => 'name', for a foreign server that has one of them."));
	set_credentials(bucket, options);
	return bucket;
}

/* Returns what follows the bucket in a path. */
static char *
name_of(const char *path)
{
	const char *slash = strchr(path + strlen(SCHEME), '/');

	return pstrdup(slash ? slash + 1 : "");
}

static S3Object
object_of(const FileInfo *file)
{
	return (S3Object){file->key, name_of(file->path), file->size, file->modified, file->version};
}

static FileInfo *
file_of(const S3Bucket *bucket, const S3Object *object)
{
	FileInfo *file = palloc(sizeof(FileInfo));

	*file = (FileInfo){.path = psprintf(SCHEME "%s/%s", bucket->name, object->name),
					   .size = object->size,
					   .modified = object->modified,
					   .version = object->etag,
					   .key = object->key,
					   .is_cold = object->is_cold && object->size > 0};
	return file;
}

/*
 * Returns whether an object of a listing only stands for a folder.  Consoles end its key with a
 * slash, and Hadoop with "_$folder$".  Other tools make an empty object of the folder's very name,
 * which is known by its lack of an extension or by the keys below it.
 */
static bool
is_folder_marker(List *objects, int position)
{
	const S3Object *object = list_nth(objects, position);
	const char *dot = strrchr(object->key, '.');
	size_t length = strlen(object->key);

	if (pg_str_endswith(object->key, "/") || pg_str_endswith(object->key, "_$folder$"))
		return true;
	if (object->size > 0)
		return false;
	if (dot == NULL || strchr(dot, '/'))
		return true;
	for (int i = position + 1; i < list_length(objects); i++)
	{
		const char *later = ((S3Object *) list_nth(objects, i))->key;

		if (strncmp(later, object->key, length) != 0)
			break;
		if (later[length] == '/')
			return true;
	}
	return false;
}

/* Consoles mark a folder with an empty object, so a folder goes before an object of its name. */
static List *
s3_list(const FileSearch *search)
{
	S3Bucket *bucket = bucket_of(search->reader, search->root);
	char *name = name_of(search->root);
	List *objects = client()->list(bucket, name_of(search->prefix));
	List *files = NIL;
	ListCell *lc;

	if (objects == NIL && name[0] &&
		strcmp(search->root, reader_option(search->reader, "path")) == 0)
	{
		S3Object *object =
			client()->find(bucket, pg_server_to_any(name, (int) strlen(name), PG_UTF8));

		if (object)
			objects = list_make1(object);
	}
	foreach (lc, objects)
	{
		if (!is_folder_marker(objects, foreach_current_index(lc)))
			files = lappend(files, file_of(bucket, lfirst(lc)));
	}
	return files;
}

static bool
s3_sample(const Reader *reader, const char *folder, List **paths)
{
	S3Bucket *bucket = bucket_of(reader, folder);
	List *objects;
	ListCell *lc;

	if (!client()->sample(bucket, psprintf("%s/", name_of(folder)), &objects))
		return false;
	foreach (lc, objects)
		*paths = lappend(*paths, file_of(bucket, lfirst(lc))->path);
	return true;
}

/* Fetches the next range.  Returns false if the object has changed. */
static bool
fetch_range(S3Source *s3)
{
	int size =
		(int) Min(s3->object.size - s3->offset, s3->offset == 0 ? FIRST_RANGE_BYTES : RANGE_BYTES);
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "pipeline_ext S3 range",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext old = MemoryContextSwitchTo(context);
	bool is_same;

	resetStringInfo(&s3->range);
	enlargeStringInfo(&s3->range, size - 1); /* no terminator is needed */
	is_same = client()->read(s3->bucket, &s3->object, s3->offset, s3->range.data, size);
	s3->range.len = is_same ? size : 0;
	s3->offset += s3->range.len;
	MemoryContextSwitchTo(old);
	MemoryContextDelete(context);
	return is_same;
}

static void
refuse_change(const S3Source *s3)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("file \"" SCHEME "%s/%s\" has changed while it was being read", s3->bucket->name,
				   s3->object.name));
}

static int
s3_read(ByteSource *source, char *buffer, int size)
{
	S3Source *s3 = (S3Source *) source;
	StringInfo range = &s3->range;

	if (range->cursor == range->len && s3->offset < s3->object.size && !fetch_range(s3))
		refuse_change(s3);
	size = Min(size, range->len - range->cursor);
	memcpy(buffer, range->data + range->cursor, size);
	range->cursor += size;
	return size;
}

static void
s3_close(ByteSource *source)
{
	pfree(((S3Source *) source)->range.data);
}

/* Takes the object as it is now, and fetches its start. */
static bool
follow_change(S3Source *s3, FileInfo *file)
{
	S3Object *object = client()->find(s3->bucket, s3->object.key);

	if (object == NULL)
		return false;
	s3->object = *object;
	file->size = object->size;
	file->modified = object->modified;
	file->version = MemoryContextStrdup(GetMemoryChunkContext(file->path), object->etag);
	return file->size == 0 || fetch_range(s3);
}

static ByteSource *
s3_open(const Reader *reader, FileInfo *file, bool fresh)
{
	S3Source *s3 = palloc(sizeof(S3Source));

	*s3 = (S3Source){{.read = s3_read, .close = s3_close, .fd = -1},
					 bucket_of(reader, file->path),
					 object_of(file)};
	if (fresh && strstr(s3->object.name, "\\x") && !strstr(file->key, "\\x"))
		ereport(WARNING,
				errmsg("the name of file \"%s\" has characters that the database's encoding lacks",
					   file->path),
				errdetail("The file is read, and its name and folders are given with escapes."));
	initStringInfo(&s3->range);
	if (file->size > 0 && !fetch_range(s3) && !(fresh && follow_change(s3, file)))
		refuse_change(s3);
	return &s3->source;
}

const FileStore s3_store = {
	.is_remote = true, .list = s3_list, .sample = s3_sample, .open = s3_open};

/*
 * Returns whether an object starts with all of an earlier version, of which only the ETag and the
 * size are known.  That can be told where the ETag is the MD5 of the bytes, as it is after a plain
 * upload.  Otherwise the answer is no.
 */
bool
s3_starts_as(const Reader *reader, FileInfo *file, const char *etag, int64 size)
{
	uint8 digest[MD5_DIGEST_LENGTH];
	char hex[2 * MD5_DIGEST_LENGTH + 1] = {0};
	char buffer[BLCKSZ];
	pg_cryptohash_ctx *md5;
	ByteSource *source;
	bool failed;
	int count;

	if (file->size < size || strlen(etag) != 2 * MD5_DIGEST_LENGTH)
		return false;
	source = s3_open(reader, file, false);
	md5 = pg_cryptohash_create(PG_MD5);
	failed = pg_cryptohash_init(md5) < 0;
	while (!failed && size > 0 && (count = s3_read(source, buffer, Min(size, BLCKSZ))) > 0)
	{
		failed = pg_cryptohash_update(md5, (uint8 *) buffer, count) < 0;
		size -= count;
	}
	failed = failed || pg_cryptohash_final(md5, digest, sizeof(digest)) < 0;
	pg_cryptohash_free(md5);
	s3_close(source);
	if (failed)
		return false;
	hex_encode((char *) digest, sizeof(digest), hex);
	return pg_strcasecmp(hex, etag) == 0;
}

/* Returns whether a file of any store is an object that must be restored before it can be read. */
bool
s3_is_archived(const Reader *reader, const FileInfo *file)
{
	S3Object object;

	if (!file->is_cold)
		return false;
	object = object_of(file);
	return client()->is_archived(bucket_of(reader, file->path), &object);
}

/* Returns the FileInfos without those of archived objects, of which it warns. */
List *
s3_without_archived(const Reader *reader, List *files)
{
	List *readable = NIL;
	const FileInfo *archived = NULL;
	ListCell *lc;

	foreach (lc, files)
	{
		if (s3_is_archived(reader, lfirst(lc)))
			archived = lfirst(lc);
		else
			readable = lappend(readable, lfirst(lc));
	}
	if (archived)
		ereport(WARNING, errmsg("file \"%s\" is archived, and is not read yet", archived->path),
				errdetail_plural("%d file waits to be restored.", "%d files wait to be restored.",
								 list_length(files) - list_length(readable),
								 list_length(files) - list_length(readable)),
				errhint(ARCHIVED_HINT));
	return readable;
}
