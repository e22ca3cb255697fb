/*
 * latest.c
 *	  SCD type 1 where NULLs overwrite: a key's highest event decides alone.
 */
#include "postgres.h"

#include "cdc/events.h"

typedef struct Latest
{
	Cdc *cdc;
	Writer *writer;
	RowSink *inserts;
	Held best;		  /* the batch's highest */
	Held user_delete; /* the highest row that users have deleted, if its sequence is known */
	Held entry;		  /* as remembered */
	Held standing;	  /* the stored row, or else the delete, as an event */
	List *rows;		  /* ctids; more than one only if users have added some */
} Latest;

static void
choose_best(Latest *latest, EventSort *events)
{
	Cdc *cdc = latest->cdc;

	latest->best.present = latest->user_delete.present = false;
	for (; events->in_key; events_advance(events))
	{
		Row event = events->next.row;

		if (event.isnull[cdc->sequence] || event_is_truncated(cdc, event))
			continue;
		if (event_kind(cdc, event) == EVENT_USER_DELETE)
			hold(&latest->user_delete, event_bare(cdc, event, EVENT_DELETE));
		else if (!latest->best.present || event_order(cdc, event, latest->best.row) > 0 ||
				 event_wins_tie(cdc, event, latest->best.row))
			hold(&latest->best, event);
	}
}

/* The row's sequence is its own in a lean table, and else its entry's.  It may have none. */
static void
hold_row(Latest *latest, Row row)
{
	Cdc *cdc = latest->cdc;
	Row event = event_make(cdc, row, EVENT_UPSERT, NULL);

	for (int i = cdc->sequence; (cdc->lean || latest->entry.present) && i < cdc->desc->natts; i++)
	{
		Row from = cdc->lean ? row : latest->entry.row;
		int column = cdc->lean ? list_nth_int(cdc->rules.own_sequence, i - cdc->sequence) : i;

		event.values[i] = from.values[column];
		event.isnull[i] = from.isnull[column];
	}
	hold(&latest->standing, event);
}

/* An upsert whose row is gone stands as a delete, so a repeat of it brings nothing back. */
static void
find_standing(Latest *latest, Row key)
{
	Cdc *cdc = latest->cdc;
	TupleTableSlot *slot;

	latest->rows = NIL;
	latest->entry.present = latest->standing.present = false;
	if (!cdc->lean)
		memory_find_latest(cdc, key, &latest->entry);
	if (cdc->rows)
		locator_seek(cdc->rows, key);
	while (cdc->rows && (slot = locator_next(cdc->rows)) != NULL)
	{
		if (latest->rows == NIL)
			hold_row(latest, row_of_slot(slot));
		latest->rows = lappend(latest->rows, memcpy(palloc(sizeof(ItemPointerData)), &slot->tts_tid,
													sizeof(ItemPointerData)));
	}
	if (cdc->lean && (latest->rows == NIL || !latest->best.present ||
					  event_kind(cdc, latest->best.row) == EVENT_DELETE))
		memory_find_latest(cdc, key, &latest->entry);
	if (latest->rows == NIL && latest->entry.present)
		hold(&latest->standing, event_bare(cdc, latest->entry.row, EVENT_DELETE));
}

static void
delete_rows(Latest *latest)
{
	ListCell *lc;

	foreach (lc, latest->rows)
		writer_delete(latest->writer, lfirst(lc));
}

/* Without an event, nothing is left of the key. */
static void
replace(Latest *latest, const Row *event)
{
	Cdc *cdc = latest->cdc;
	bool upserts = event && event_kind(cdc, *event) == EVENT_UPSERT;

	if (!upserts || list_length(latest->rows) != 1 ||
		!matcher_same(cdc->same_row, *event, latest->standing.row))
	{
		delete_rows(latest);
		if (upserts)
			sink_put(latest->inserts, *event, 1);
	}
	if (latest->entry.present)
		memory_remove(cdc->latest, latest->entry.row);
	if (event && !(upserts && cdc->lean))
		memory_add(cdc->latest, *event);
}

static void
apply_key(EventSort *events, void *argument)
{
	Latest *latest = argument;
	Cdc *cdc = latest->cdc;
	Held *best = &latest->best;
	int order;

	choose_best(latest, events);
	find_standing(latest, events->key.row);
	if (latest->rows == NIL && latest->user_delete.present &&
		(!best->present || event_order(cdc, latest->user_delete.row, best->row) >= 0))
		best = &latest->user_delete;
	order = !best->present			   ? -1
			: latest->standing.present ? event_order(cdc, best->row, latest->standing.row)
									   : 1;
	if (order > 0 || (order == 0 && event_wins_tie(cdc, best->row, latest->standing.row)))
		replace(latest, &best->row);
	else if (latest->standing.present && !latest->standing.row.isnull[cdc->sequence] &&
			 event_is_truncated(cdc, latest->standing.row))
		replace(latest, NULL);
}

/* The writer may be NULL if no stored row counts. */
void
apply_latest(Cdc *cdc, Writer *writer, RowSink *inserts)
{
	Latest latest = {
		cdc, writer, inserts, held_begin(cdc), held_begin(cdc), held_begin(cdc), held_begin(cdc)};

	events_for_each_key(cdc->batch, apply_key, &latest);
}
