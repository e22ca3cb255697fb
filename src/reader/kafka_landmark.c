/*
 * kafka_landmark.c
 *	  Telling a partition from a later one of the same name and number, by one of its messages.
 *
 * Offsets start again when a topic is made again, and neither every broker nor librdkafka before
 * 2.3 gives topics an ID.  An offset without a message serves as well, since it never gets one.
 */
#include "postgres.h"

#include "port/pg_bswap.h"
#include "port/pg_crc32c.h"
#include "utils/memutils.h"

#include "reader/kafka.h"

/* The same on every machine, as a dump carries it. */
Landmark
kafka_landmark(const KafkaMessage *message)
{
	uint64 timestamp = pg_hton64(message->timestamp);
	pg_crc32c crc;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, &timestamp, sizeof(timestamp));
	if (message->key)
		COMP_CRC32C(crc, VARDATA(message->key), VARSIZE_ANY_EXHDR(message->key));
	if (message->value)
		COMP_CRC32C(crc, VARDATA(message->value), VARSIZE_ANY_EXHDR(message->value));
	FIN_CRC32C(crc);
	return (Landmark){message->offset, crc};
}

static void *
read_landmarks(KafkaClient *client, List *ranges)
{
	Landmark *landmarks = palloc(list_length(ranges) * sizeof(Landmark));
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "Kafka message", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);

	for (int i = 0; i < list_length(ranges); i++)
	{
		KafkaRange *range = list_nth(ranges, i);
		KafkaMessage message;

		landmarks[i] = NO_LANDMARK;
		if (range->start == range->end)
			continue;
		kafka_routines()->start(client, range);
		for (; kafka_routines()->next(client, &message); MemoryContextReset(context))
			landmarks[i] = kafka_landmark(&message);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return landmarks;
}

/* The last message in each of the ranges. */
Landmark *
kafka_find_landmarks(const Reader *reader, List *ranges)
{
	return ranges ? kafka_with_client(reader, read_landmarks, ranges) : NULL;
}

/*
 * Those of the places where another message has the landmark's offset, which the partition must
 * hold.  If none has it, compaction may have taken it.
 */
List *
kafka_replaced_places(const Reader *reader, List *places)
{
	List *ranges = NIL;
	List *replaced = NIL;
	Landmark *found;
	ListCell *lc;

	foreach (lc, places)
	{
		ReadPartition *place = lfirst(lc);
		KafkaRange *range = palloc(sizeof(KafkaRange));

		*range = (KafkaRange){place->topic, place->partition, place->landmark.offset,
							  place->landmark.offset + 1};
		ranges = lappend(ranges, range);
	}
	found = kafka_find_landmarks(reader, ranges);
	for (int i = 0; i < list_length(places); i++)
	{
		ReadPartition *place = list_nth(places, i);

		if (found[i].offset >= 0 && found[i].checksum != place->landmark.checksum)
			replaced = lappend(replaced, place);
	}
	return replaced;
}
