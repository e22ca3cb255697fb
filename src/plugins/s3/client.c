/*
 * client.c
 *	  ListObjectsV2 and GetObject.
 *
 * The bucket goes in the URL's path, so the endpoint alone decides which host is asked.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "common/string.h"
#include "fmgr.h"
#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "plugins/s3/request.h"

PG_MODULE_MAGIC;

#define PAGE_KEYS 1000
#define PAGE_BYTES ((size_t) 8 * 1024 * 1024) /* a key has up to 3 kB when it is encoded */
#define LISTING "/ListBucketResult"

typedef struct Listing
{
	const S3Bucket *bucket;
	const char *prefix; /* as the store has it */
	int page_keys;
	bool may_be_denied; /* then it is empty */
	char *token;		/* of the next page; NULL before the first and after the last */
	List *objects;
} Listing;

static char *
key_of_name(const char *name)
{
	return pg_server_to_any(name, (int) strlen(name), PG_UTF8);
}

/* Appends as much of the UTF-8 text as the database's encoding has, and returns that length. */
static int
append_converted(StringInfo name, const char *text)
{
	int encoding = GetDatabaseEncoding();
	int length = pg_encoding_verifymbstr(PG_UTF8, text, (int) strlen(text));
	int room = length * MAX_CONVERSION_GROWTH + 1;
	Oid conversion;

	if (encoding == PG_UTF8 || encoding == PG_SQL_ASCII || pg_is_ascii(text))
	{
		appendBinaryStringInfo(name, text, length);
		return length;
	}
	conversion = FindDefaultConversionProc(PG_UTF8, encoding);
	if (!OidIsValid(conversion))
		elog(ERROR, "there is no conversion from UTF8 to %s", GetDatabaseEncodingName());
	enlargeStringInfo(name, room);
	length =
		pg_do_encoding_conversion_buf(conversion, PG_UTF8, encoding, (unsigned char *) text, length,
									  (unsigned char *) name->data + name->len, room, true);
	name->len += (int) strlen(name->data + name->len);
	return length;
}

/* Returns the key in the database's encoding.  Each byte that does not convert is written \xE9. */
static char *
name_of_key(const char *key)
{
	StringInfoData buffer;
	char *name;

	initStringInfo(&buffer);
	while (*key != '\0')
	{
		key += append_converted(&buffer, key);
		if (*key != '\0')
			appendStringInfo(&buffer, "\\x%02X", (unsigned char) *key++);
	}
	name = pstrdup(buffer.data);
	pfree(buffer.data);
	return name;
}

/* Returns an ETag without its quotes, and without the mark of a weak one. */
static char *
unquoted(const char *etag)
{
	size_t length;

	if (strncmp(etag, "W/\"", 3) == 0)
		etag += 2;
	length = strlen(etag);
	return length >= 2 && etag[0] == '"' ? pnstrdup(etag + 1, length - 2) : pstrdup(etag);
}

static void
check_listing(const Listing *listing, bool is_valid)
{
	if (!is_valid)
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg("the listing of \"s3://%s/%s\" from %s is not valid", listing->bucket->name,
					   name_of_key(listing->prefix), listing->bucket->endpoint),
				errhint("The endpoint must be that of an S3 API with ListObjectsV2."));
}

/* The parameters are in the order that a signature needs. */
static char *
page_url(const Listing *listing)
{
	char *continuation = "";

	if (listing->token)
		continuation = psprintf("continuation-token=%s&", url_encode(listing->token));
	return psprintf("%s/%s?%sencoding-type=url&list-type=2&max-keys=%d&prefix=%s",
					listing->bucket->endpoint, listing->bucket->name, continuation,
					listing->page_keys, url_encode(listing->prefix));
}

/* Sets the next page's elements.  Returns false if the listing may be denied, and is. */
static bool
fetch_page(const Listing *listing, List **page)
{
	S3Request request = {listing->bucket, name_of_key(listing->prefix), page_url(listing),
						 .body = palloc(PAGE_BYTES), .room = PAGE_BYTES};

	request_send(&request);
	if (request.status == 403 && listing->may_be_denied)
		return false;
	if (request.status != 200)
		request_report_refusal(&request);
	*page = xml_elements(request.body, request.length);
	return true;
}

static S3Object *
make_object(const Listing *listing, List *fields, bool is_encoded)
{
	S3Object *object = palloc(sizeof(S3Object));
	char *key = xml_text(fields, LISTING "/Contents/Key");
	char *size = xml_text(fields, LISTING "/Contents/Size");
	char *modified = xml_text(fields, LISTING "/Contents/LastModified");
	char *etag = xml_text(fields, LISTING "/Contents/ETag");
	char *class = xml_text(fields, LISTING "/Contents/StorageClass");

	key = is_encoded ? url_decode(key) : pstrdup(key);
	check_listing(listing, key[0] && isdigit((unsigned char) size[0]) && modified[0] &&
							   pg_is_ascii(etag) && !strpbrk(etag, "\r\n"));
	object->key = key;
	object->name = name_of_key(key);
	object->size = pg_strtoint64(size);
	object->modified =
		DatumGetTimestampTz(DirectFunctionCall3(timestamptz_in, CStringGetDatum(modified),
												ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1)));
	object->etag = unquoted(etag);
	object->is_cold = strcmp(class, "GLACIER") == 0 || strcmp(class, "DEEP_ARCHIVE") == 0;
	check_listing(listing, strncmp(object->key, listing->prefix, strlen(listing->prefix)) == 0 &&
							   (object->etag[0] || object->size == 0));
	return object;
}

static void
add_objects(Listing *listing, List *page)
{
	bool is_encoded = strcmp(xml_text(page, LISTING "/EncodingType"), "url") == 0;
	List *fields = NIL;
	ListCell *lc;

	foreach (lc, page)
	{
		XmlElement *element = lfirst(lc);

		fields = lappend(fields, element);
		if (strcmp(element->path, LISTING "/Contents") == 0)
		{
			listing->objects = lappend(listing->objects, make_object(listing, fields, is_encoded));
			list_free(fields);
			fields = NIL;
		}
	}
}

/* A listing must say that it is complete, or objects could be missed. */
static char *
next_token(const Listing *listing, List *page)
{
	char *token = xml_text(page, LISTING "/NextContinuationToken");

	if (strcmp(xml_text(page, LISTING "/IsTruncated"), "false") == 0)
		return NULL;
	check_listing(listing, token[0] && (!listing->token || strcmp(token, listing->token) != 0));
	return pstrdup(token);
}

/* Returns false if the listing may be denied, and is. */
static bool
add_page(Listing *listing)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "pipeline_ext S3 page", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old = MemoryContextSwitchTo(context);
	List *page = NIL;
	bool is_allowed = fetch_page(listing, &page);

	MemoryContextSwitchTo(old);
	add_objects(listing, page);
	listing->token = is_allowed ? next_token(listing, page) : NULL;
	MemoryContextDelete(context);
	return is_allowed;
}

static List *
list_objects(const S3Bucket *bucket, const char *prefix)
{
	Listing listing = {bucket, key_of_name(prefix), PAGE_KEYS};

	do
		add_page(&listing);
	while (listing.token);
	return listing.objects;
}

static bool
sample_objects(const S3Bucket *bucket, const char *prefix, List **objects)
{
	Listing listing = {bucket, key_of_name(prefix), PAGE_KEYS, .may_be_denied = true};
	bool is_allowed = add_page(&listing);

	*objects = listing.objects;
	return is_allowed;
}

/* Finds an object by listing one key, as a key sorts before all others that start with it. */
static S3Object *
find_object(const S3Bucket *bucket, const char *key)
{
	Listing listing = {bucket, key, 1};
	S3Object *first;

	do
		add_page(&listing);
	while (listing.token && listing.objects == NIL);
	if (listing.objects == NIL)
		return NULL;
	first = linitial(listing.objects);
	return strcmp(first->key, key) == 0 ? first : NULL;
}

static char *
object_url(const S3Bucket *bucket, const char *key)
{
	StringInfo url = makeStringInfo();

	appendStringInfo(url, "%s/%s", bucket->endpoint, bucket->name);
	for (const char *part = key; part;)
	{
		size_t length = strcspn(part, "/");

		appendStringInfo(url, "/%s", url_encode(pnstrdup(part, length)));
		part = part[length] ? part + length + 1 : NULL;
	}
	return url->data;
}

/*
 * Asks for a range of an object.  Some stores unpack an object whose Content-Encoding is gzip, and
 * then ignore the range, unless the request accepts gzip.
 */
static void
request_range(S3Request *request, const S3Object *object, int64 offset)
{
	request->key = object->name;
	request->url = object_url(request->bucket, object->key);
	request->headers = list_make3(psprintf("If-Match: \"%s\"", object->etag),
								  psprintf("Range: bytes=" INT64_FORMAT "-" INT64_FORMAT, offset,
										   offset + (int64) request->room - 1),
								  "Accept-Encoding: gzip");
	request_send(request);
}

/* A restored object keeps its storage class, so the store is asked for a byte of it. */
static bool
is_archived(const S3Bucket *bucket, const S3Object *object)
{
	char byte;
	S3Request request = {bucket, .body = &byte, .room = 1};

	request_range(&request, object, 0);
	return request_found_archived(&request);
}

/* The answer's ETag is compared too, in case a store ignores If-Match. */
static bool
read_range(const S3Bucket *bucket, const S3Object *object, int64 offset, char *buffer, int size)
{
	S3Request request = {bucket, .body = buffer, .room = size};

	request_range(&request, object, offset);
	if (request.status == 412 || request.status == 416)
		return false;
	if (request.status != 206 && !(request.status == 200 && size == object->size))
		request_report_refusal(&request);
	return request.length == (size_t) size &&
		   (request.etag == NULL || strcmp(unquoted(request.etag), object->etag) == 0);
}

/* Returns the module's routines. */
const S3Client *
pipeline_s3_client(void)
{
	static const S3Client client = {list_objects, sample_objects, find_object, is_archived,
									read_range};

	return &client;
}
