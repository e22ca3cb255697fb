/*
 * kafka_offsets.c
 *	  A flow's place in each Kafka partition, and the offsets that it reads next.
 */
#include "postgres.h"

#include "reader/kafka.h"

/* As a first offset: the flow has read from an earlier partition of this name and number. */
#define EARLIER_PARTITION (-1)

/* How far back a skip looks for a landmark, as the last offsets may be transactions' markers. */
#define LANDMARK_SEARCH_OFFSETS 16

bool
kafka_starts_at_end(const Reader *reader)
{
	return strcmp(reader_option(reader, "startingOffsets"), "latest") == 0;
}

static int
compare_partition(const ReadPartition *place, const KafkaRange *range)
{
	int order = strcmp(place->topic, range->topic);

	return order != 0 ? order : place->partition - range->partition;
}

static int
compare_place_with_cell(const void *place, const void *cell)
{
	return compare_partition(place, lfirst((const ListCell *) cell));
}

/* Its position among the ranges, or -1. */
static int
find_range(List *ranges, const ReadPartition *place)
{
	ListCell *cell = ranges ? bsearch(place, ranges->elements, list_length(ranges),
									  sizeof(ListCell), compare_place_with_cell)
							: NULL;

	return cell ? list_cell_number(ranges, cell) : -1;
}

/* What the place's partition holds, or NULL if it does not exist. */
static KafkaRange *
held_at(List *ranges, const ReadPartition *place)
{
	int position = find_range(ranges, place);

	return position >= 0 ? list_nth(ranges, position) : NULL;
}

/* The places whose landmarks show another partition, of those with so many offsets to read. */
static List *
find_replaced(const Reader *reader, List *places, List *ranges, int64 min_unread)
{
	List *checkable = NIL;
	ListCell *lc;

	foreach (lc, places)
	{
		ReadPartition *place = lfirst(lc);
		KafkaRange *held = held_at(ranges, place);

		if (held && place->landmark.offset >= held->start &&
			held->end - place->next_offset >= min_unread)
			checkable = lappend(checkable, place);
	}
	return kafka_replaced_places(reader, checkable);
}

static ReadPartition *
place_at(const KafkaRange *range, int64 offset)
{
	ReadPartition *place = palloc(sizeof(ReadPartition));

	*place = (ReadPartition){pstrdup(range->topic), range->partition, offset, offset,
							 GAP_BEFORE(offset)};
	return place;
}

static void
report_loss(const Reader *reader, const ReadPartition *place, const char *detail)
{
	bool fails = reader_flag(reader, "failOnDataLoss");

	ereport(fails ? ERROR : WARNING, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("messages in partition %d of Kafka topic \"%s\" may have been lost unread",
				   place->partition, place->topic),
			errdetail_internal("%s", detail),
			fails ? errhint("To go on with those that are left, set failOnDataLoss => false.") : 0);
}

/* Moves a place that is not in what the partition holds, if that is allowed.  Tells if it did. */
static bool
recover_place(const Reader *reader, ReadPartition *place, const KafkaRange *held, bool is_replaced)
{
	bool has_read = place->first_offset < place->next_offset;
	int64 start = held ? held->start : 0;

	if (is_replaced || place->next_offset > (held ? held->end : 0))
	{
		report_loss(
			reader, place,
			psprintf("The flow is at offset " INT64_FORMAT
					 ", which %s. The topic was made again or cut short.",
					 place->next_offset,
					 is_replaced ? "follows other messages than before" : "does not exist"));
		place->first_offset = EARLIER_PARTITION;
	}
	else if (place->next_offset < start)
		report_loss(reader, place,
					psprintf("Offsets " INT64_FORMAT " to " INT64_FORMAT " have expired.",
							 place->next_offset, start - 1));
	else
		return false;
	place->next_offset = start;
	place->landmark = GAP_BEFORE(start);
	if (!has_read)
		place->first_offset = start;
	return true;
}

/*
 * The flow's place in each of the ranges.  Those that are new or have moved are saved at once,
 * since an empty batch is not recorded.
 */
static List *
settle_places(const Reader *reader, int32 flow, List *ranges)
{
	int32 id = reader_id(reader);
	List *stored = read_partition_list(flow, id);
	List *replaced = find_replaced(reader, stored, ranges, 1);
	ReadPartition **found = palloc0(list_length(ranges) * sizeof(ReadPartition *));
	List *places = NIL;
	ListCell *lc;

	foreach (lc, stored)
	{
		int position = find_range(ranges, lfirst(lc));

		if (recover_place(reader, lfirst(lc), held_at(ranges, lfirst(lc)),
						  list_member_ptr(replaced, lfirst(lc))))
			read_partition_save(flow, id, lfirst(lc));
		if (position >= 0)
			found[position] = lfirst(lc);
	}
	foreach (lc, ranges)
	{
		KafkaRange *range = lfirst(lc);
		ReadPartition *place = found[foreach_current_index(lc)];

		if (place == NULL)
		{
			/* All that an added partition ever held was for the flow to read. */
			place = place_at(range, stored ? 0 : range->start);
			(void) recover_place(reader, place, range, false);
			read_partition_save(flow, id, place);
		}
		places = lappend(places, place);
	}
	return places;
}

static int
compare_lengths(const ListCell *a, const ListCell *b)
{
	const KafkaRange *x = lfirst(a);
	const KafkaRange *y = lfirst(b);

	return (x->end - x->start > y->end - y->start) - (x->end - x->start < y->end - y->start);
}

/* In equal shares.  What a short range leaves goes to the longer.  Tells if any was cut. */
static bool
share_limit(List *ranges, int64 limit)
{
	List *by_length = list_copy(ranges);
	bool is_cut = false;
	ListCell *lc;

	list_sort(by_length, compare_lengths);
	foreach (lc, by_length)
	{
		KafkaRange *range = lfirst(lc);
		int64 share = limit / (list_length(by_length) - foreach_current_index(lc));

		if (range->end - range->start > share)
		{
			range->end = range->start + share;
			is_cut = true;
		}
		limit -= range->end - range->start;
	}
	return is_cut;
}

static void
skip_ranges(const Reader *reader, int32 flow, List *ranges)
{
	int32 id = reader_id(reader);
	List *tails = NIL;
	Landmark *landmarks;
	ListCell *lc;

	foreach (lc, ranges)
	{
		KafkaRange *range = lfirst(lc);
		KafkaRange *tail = palloc(sizeof(KafkaRange));

		*tail = *range;
		tail->start = Max(range->start, range->end - LANDMARK_SEARCH_OFFSETS);
		tails = lappend(tails, tail);
	}
	landmarks = kafka_find_landmarks(reader, tails);
	foreach (lc, ranges)
	{
		ReadPartition *place = place_at(lfirst(lc), ((KafkaRange *) lfirst(lc))->end);

		if (landmarks[foreach_current_index(lc)].offset >= 0)
			place->landmark = landmarks[foreach_current_index(lc)];
		read_partition_save(flow, id, place);
	}
}

ReaderBatch *
kafka_plan(Reader *reader, int32 flow, BatchMode mode)
{
	KafkaBatch *batch = palloc(sizeof(KafkaBatch));
	int64 limit = mode == BATCH_ALL ? 0 : reader_count(reader, "maxOffsetsPerTrigger");
	List *ranges = kafka_list_ranges(reader, false);
	ListCell *lc;

	if (mode != BATCH_NEXT && kafka_starts_at_end(reader))
		skip_ranges(reader, flow, ranges);
	*batch = (KafkaBatch){{reader, flow, true}, ranges, settle_places(reader, flow, ranges)};
	foreach (lc, ranges)
	{
		KafkaRange *range = lfirst(lc);
		ReadPartition *place = list_nth(batch->places, foreach_current_index(lc));

		range->start = place->next_offset;
		batch->batch.is_empty &= range->start == range->end;
	}
	batch->batch.has_more = limit > 0 && share_limit(ranges, limit);
	return &batch->batch;
}

void
kafka_record(ReaderBatch *batch)
{
	int32 id = reader_id(batch->reader);
	ListCell *range_cell;
	ListCell *place_cell;

	forboth (range_cell, ((KafkaBatch *) batch)->ranges, place_cell, ((KafkaBatch *) batch)->places)
	{
		KafkaRange *range = lfirst(range_cell);
		ReadPartition *place = lfirst(place_cell);

		place->next_offset = range->end;
		if (range->start < range->end)
			read_partition_save(batch->flow, id, place);
	}
}

void
kafka_skip_existing(Reader *reader, int32 flow)
{
	skip_ranges(reader, flow, kafka_list_ranges(reader, false));
}

const char *
kafka_find_loss(Reader *reader, int32 flow)
{
	List *places = read_partition_list(flow, reader_id(reader));
	List *ranges = places && !kafka_starts_at_end(reader) ? kafka_list_ranges(reader, true) : NIL;
	List *replaced = find_replaced(reader, places, ranges, 0);
	ListCell *lc;

	foreach (lc, places)
	{
		ReadPartition *place = lfirst(lc);
		KafkaRange *held = held_at(ranges, place);

		if (place->first_offset < place->next_offset &&
			(held == NULL || place->first_offset < held->start || place->next_offset > held->end ||
			 list_member_ptr(replaced, place)))
			return psprintf(
				"rows from Kafka messages that are gone or would be skipped, as in partition %d of topic \"%s\"",
				place->partition, place->topic);
	}
	return NULL;
}
