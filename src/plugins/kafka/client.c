/*
 * client.c
 *	  librdkafka in a backend.
 *
 * The library starts its threads with every signal blocked, and they run no code of ours: the one
 * callback is made by rd_kafka_poll(), in the backend's thread.  All that the library allocates
 * hangs on the client, so an error may be raised anywhere.
 *
 * The client joins no consumer group, and so has nowhere to commit an offset.
 */
#include "postgres.h"

#include <librdkafka/rdkafka.h>

#include "lib/ilist.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "reader/kafka_client.h"

PG_MODULE_MAGIC;

/* Interrupts are served between waits.  A request that is not answered gets longer each time. */
#define POLL_MS 100
#define FIRST_REQUEST_MS 250
#define LONGEST_REQUEST_MS 4000

struct KafkaClient
{
	dlist_node node;
	MemoryContextCallback cleanup;
	int timeout_ms;
	char trouble[512]; /* the last that the library has reported */
	rd_kafka_conf_t *conf;
	rd_kafka_t *handle;
	rd_kafka_topic_t *topic;
	const rd_kafka_metadata_t *metadata;
	rd_kafka_topic_partition_list_t *offsets;
	rd_kafka_message_t *message;
	KafkaRange unread;
	bool fetching;
};

typedef struct Patience
{
	TimestampTz deadline;
	int request_ms;
} Patience;

/* The caller's settings come after these, and the caller knows which it may change. */
static const char *const defaults[][2] = {{"isolation.level", "read_committed"},
										  {"allow.auto.create.topics", "false"},
										  {"enable.auto.commit", "false"},
										  {"enable.auto.offset.store", "false"},
										  {"auto.offset.reset", "error"},
										  {"enable.partition.eof", "true"},
										  {"sasl.mechanism", "PLAIN"},
										  {"client.id", "pipeline_ext"},
										  {"check.crcs", "true"},
										  {"fetch.wait.max.ms", "10"},
										  {"fetch.error.backoff.ms", "100"},
										  {"queued.max.messages.kbytes", "32768"},
										  {"queued.min.messages", "200000"},
										  {"reconnect.backoff.max.ms", "1000"}};

static dlist_head clients = DLIST_STATIC_INIT(clients);

#define release(object, destroy) ((object) ? destroy(object) : (void) 0, (object) = NULL)

static void
release_topic(KafkaClient *client)
{
	release(client->message, rd_kafka_message_destroy);
	release(client->metadata, rd_kafka_metadata_destroy);
	if (client->fetching)
		(void) rd_kafka_consume_stop(client->topic, client->unread.partition);
	client->fetching = false;
	release(client->topic, rd_kafka_topic_destroy);
}

static void
disconnect(KafkaClient *client)
{
	release_topic(client);
	release(client->offsets, rd_kafka_topic_partition_list_destroy);
	release(client->handle, rd_kafka_destroy);
	release(client->conf, rd_kafka_conf_destroy);
}

static void
forget_client(void *client)
{
	disconnect(client);
	dlist_delete(&((KafkaClient *) client)->node);
}

/* No thread may be running when exit() takes the TLS library down. */
static void
disconnect_all(int code, Datum argument)
{
	dlist_iter iterator;

	dlist_foreach (iterator, &clients)
		disconnect(dlist_container(KafkaClient, node, iterator.cur));
}

static void
note_trouble(rd_kafka_t *handle, int error, const char *reason, void *argument)
{
	KafkaClient *client = argument;

	/* That all are down says less than why the last one is. */
	if (error != RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN)
		strlcpy(client->trouble, reason, sizeof(client->trouble));
}

static void
configure(KafkaClient *client, const char *name, const char *value)
{
	char reason[256];

	if (rd_kafka_conf_set(client->conf, name, value, reason, sizeof(reason)) != RD_KAFKA_CONF_OK)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid value for Kafka setting \"%s\"", name),
				strstr(name, "password") ? 0 : errdetail_internal("%s", reason));
}

static KafkaClient *
client_open(List *settings, int timeout_ms)
{
	KafkaClient *client = palloc(sizeof(KafkaClient));
	char reason[512];

	*client = (KafkaClient){.cleanup = {forget_client, client}, .timeout_ms = timeout_ms};
	dlist_push_head(&clients, &client->node);
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &client->cleanup);
	client->conf = rd_kafka_conf_new();
	rd_kafka_conf_set_log_cb(client->conf, NULL);
	rd_kafka_conf_set_error_cb(client->conf, note_trouble);
	rd_kafka_conf_set_opaque(client->conf, client);
	/* Before 2.2 the library lacks this one, and pauses for up to a second once it is far ahead. */
	(void) rd_kafka_conf_set(client->conf, "fetch.queue.backoff.ms", "10", NULL, 0);
	for (size_t i = 0; i < lengthof(defaults); i++)
		configure(client, defaults[i][0], defaults[i][1]);
	for (int i = 0; i < list_length(settings); i += 2)
		configure(client, list_nth(settings, i), list_nth(settings, i + 1));
	client->handle = rd_kafka_new(RD_KAFKA_CONSUMER, client->conf, reason, sizeof(reason));
	if (client->handle == NULL)
		ereport(ERROR, errcode(ERRCODE_SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION),
				errmsg("could not start a Kafka client"), errdetail_internal("%s", reason));
	client->conf = NULL; /* the handle has taken it */
	return client;
}

static void
use_topic(KafkaClient *client, const char *topic)
{
	release_topic(client);
	client->topic = rd_kafka_topic_new(client->handle, topic, NULL);
	if (client->topic == NULL)
		elog(ERROR, "could not open Kafka topic \"%s\": %s", topic,
			 rd_kafka_err2str(rd_kafka_last_error()));
}

static Patience
patience_begin(const KafkaClient *client)
{
	return (Patience){TimestampTzPlusMilliseconds(GetCurrentTimestamp(), client->timeout_ms),
					  FIRST_REQUEST_MS};
}

/* Returns the milliseconds that are left. */
static long
check_patience(KafkaClient *client, const Patience *patience, rd_kafka_resp_err_t error)
{
	long left = TimestampDifferenceMilliseconds(GetCurrentTimestamp(), patience->deadline);

	(void) rd_kafka_poll(client->handle, 0);
	CHECK_FOR_INTERRUPTS();
	if (left <= 0)
		ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
				errmsg("could not read from Kafka within %d ms", client->timeout_ms),
				errdetail_internal("%s",
								   client->trouble[0] ? client->trouble : rd_kafka_err2str(error)),
				errhint("Check that the brokers are up, or raise the option timeoutMs."));
	return left;
}

/* Most errors pass, as while a leader is elected, so all but a refusal are tried again. */
static bool
should_retry(KafkaClient *client, Patience *patience, rd_kafka_resp_err_t error)
{
	long left;

	if (error == RD_KAFKA_RESP_ERR_NO_ERROR)
		return false;
	if (error == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("Kafka denies access to a subscribed topic"),
				errhint("The Kafka user needs the rights Describe and Read on each."));
	if (error == RD_KAFKA_RESP_ERR__TIMED_OUT)
		patience->request_ms = Min(patience->request_ms * 2, LONGEST_REQUEST_MS);
	else
		pg_usleep(POLL_MS * 1000L);
	left = check_patience(client, patience, error);
	patience->request_ms = (int) Min(patience->request_ms, left);
	return true;
}

static rd_kafka_resp_err_t
request_metadata(KafkaClient *client, int wait_ms)
{
	rd_kafka_resp_err_t error;

	release(client->metadata, rd_kafka_metadata_destroy);
	error = rd_kafka_metadata(client->handle, false, client->topic, &client->metadata, wait_ms);
	if (error)
		return error;
	if (client->metadata->topic_cnt != 1)
		return RD_KAFKA_RESP_ERR__BAD_MSG;
	error = client->metadata->topics[0].err;
	return error == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART ? RD_KAFKA_RESP_ERR_NO_ERROR : error;
}

static int
count_partitions(KafkaClient *client, const char *topic)
{
	Patience patience = patience_begin(client);

	use_topic(client, topic);
	while (should_retry(client, &patience, request_metadata(client, patience.request_ms)))
		continue;
	return client->metadata->topics[0].err ? 0 : client->metadata->topics[0].partition_cnt;
}

/* The protocol takes either end for a time.  Under read_committed, END is the last stable one. */
static rd_kafka_resp_err_t
request_offsets(KafkaClient *client, List *ranges, int64 which, int wait_ms)
{
	rd_kafka_resp_err_t error;
	ListCell *lc;

	release(client->offsets, rd_kafka_topic_partition_list_destroy);
	client->offsets = rd_kafka_topic_partition_list_new(list_length(ranges));
	foreach (lc, ranges)
	{
		KafkaRange *range = lfirst(lc);

		rd_kafka_topic_partition_list_add(client->offsets, range->topic, range->partition)->offset =
			which;
	}
	error = rd_kafka_offsets_for_times(client->handle, client->offsets, wait_ms);
	for (int i = 0; !error && i < client->offsets->cnt; i++)
	{
		const rd_kafka_topic_partition_t *answer = &client->offsets->elems[i];
		KafkaRange *range = list_nth(ranges, i);

		error = answer->err || answer->offset >= 0 ? answer->err
												   : RD_KAFKA_RESP_ERR_OFFSET_NOT_AVAILABLE;
		*(which == RD_KAFKA_OFFSET_END ? &range->end : &range->start) = answer->offset;
	}
	return error;
}

static void
find_offsets(KafkaClient *client, List *ranges, int64 which)
{
	Patience patience = patience_begin(client);

	while (ranges != NIL &&
		   should_retry(client, &patience,
						request_offsets(client, ranges, which, patience.request_ms)))
		continue;
}

static List *
client_list_ranges(KafkaClient *client, List *topics)
{
	List *ranges = NIL;
	ListCell *lc;

	foreach (lc, topics)
	{
		int count = count_partitions(client, lfirst(lc));

		for (int partition = 0; partition < count; partition++)
		{
			KafkaRange *range = palloc(sizeof(KafkaRange));

			*range = (KafkaRange){lfirst(lc), partition};
			ranges = lappend(ranges, range);
		}
	}
	/* Both only grow, so in this order no range is upside down. */
	find_offsets(client, ranges, RD_KAFKA_OFFSET_BEGINNING);
	find_offsets(client, ranges, RD_KAFKA_OFFSET_END);
	return ranges;
}

static void
fail_to_read(const KafkaClient *client, rd_kafka_resp_err_t error)
{
	bool gone = error == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET;

	ereport(ERROR,
			errcode(gone ? ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE
					: error == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED
						? ERRCODE_INSUFFICIENT_PRIVILEGE
						: ERRCODE_IO_ERROR),
			errmsg("could not read partition %d of Kafka topic \"%s\" from offset " INT64_FORMAT,
				   client->unread.partition, client->unread.topic, client->unread.start),
			gone ? errdetail("The messages were removed while they were being read.")
				 : errdetail_internal("%s", rd_kafka_err2str(error)));
}

static void
client_start(KafkaClient *client, const KafkaRange *range)
{
	/* A partition that the library does not know of yet would wait for its next periodic look. */
	if (client->topic == NULL || strcmp(rd_kafka_topic_name(client->topic), range->topic) != 0)
		(void) count_partitions(client, range->topic);
	release(client->message, rd_kafka_message_destroy);
	if (client->fetching)
		(void) rd_kafka_consume_stop(client->topic, client->unread.partition);
	client->unread = *range;
	client->fetching = rd_kafka_consume_start(client->topic, range->partition, range->start) == 0;
	if (!client->fetching)
		fail_to_read(client, rd_kafka_last_error());
}

/* A message, or the news that the partition has no more. */
static rd_kafka_message_t *
receive(KafkaClient *client)
{
	release(client->message, rd_kafka_message_destroy);
	client->message = rd_kafka_consume(client->topic, client->unread.partition, 0);
	if (client->message == NULL)
	{
		Patience patience = patience_begin(client);

		while (
			!(client->message = rd_kafka_consume(client->topic, client->unread.partition, POLL_MS)))
			(void) check_patience(client, &patience, rd_kafka_last_error());
	}
	if (client->message->err && client->message->err != RD_KAFKA_RESP_ERR__PARTITION_EOF)
		fail_to_read(client, client->message->err);
	return client->message;
}

static bytea *
copy_bytes(const void *bytes, size_t length)
{
	return bytes ? (bytea *) cstring_to_text_with_len(bytes, (int) length) : NULL;
}

static List *
copy_headers(const KafkaClient *client)
{
	rd_kafka_headers_t *headers;
	rd_kafka_resp_err_t error = rd_kafka_message_headers(client->message, &headers);
	List *copies = NIL;
	const char *key;
	const void *value;
	size_t length;

	if (error && error != RD_KAFKA_RESP_ERR__NOENT)
		fail_to_read(client, error);
	for (size_t i = 0; !error && !rd_kafka_header_get_all(headers, i, &key, &value, &length); i++)
	{
		KafkaHeader *copy = palloc(sizeof(KafkaHeader));

		*copy = (KafkaHeader){pstrdup(key), copy_bytes(value, length)};
		copies = lappend(copies, copy);
	}
	return copies;
}

/*
 * The last offsets of a range may have no message: a transaction's marker, aborted or compacted
 * messages.  Then a later message ends it, or the partition's end does.  An end that comes too
 * early is a replica's that is behind, and is waited out.
 */
static bool
client_next(KafkaClient *client, KafkaMessage *message)
{
	while (client->unread.start < client->unread.end)
	{
		const rd_kafka_message_t *received;

		CHECK_FOR_INTERRUPTS();
		received = receive(client);
		if (received->offset >= client->unread.end)
			client->unread.start = client->unread.end;
		else if (!received->err && received->offset >= client->unread.start)
		{
			*message =
				(KafkaMessage){copy_bytes(received->key, received->key_len),
							   copy_bytes(received->payload, received->len), received->offset,
							   rd_kafka_message_timestamp(received, NULL), copy_headers(client)};
			client->unread.start = received->offset + 1;
			return true;
		}
	}
	return false;
}

const KafkaRoutines *
pipeline_kafka_routines(void)
{
	static const KafkaRoutines routines = {client_open, client_list_ranges, client_start,
										   client_next};
	static bool registered;

	if (!registered)
		on_proc_exit(disconnect_all, 0);
	registered = true;
	return &routines;
}
