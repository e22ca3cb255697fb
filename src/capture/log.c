/*
 * log.c
 *	  Reading a source's change log.
 */
#include "postgres.h"

#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "capture/checkpoint.h"
#include "capture/layout.h"
#include "capture/scan.h"
#include "util/compat.h"
#include "util/match.h"
#include "util/relation.h"

typedef struct Count
{
	Stamp first_unseen;
	ChangeCounts counts;
} Count;

typedef struct LoggedColumn
{
	int position;
	NullableDatum absent; /* its value in rows that were logged before it was added */
	bool absent_is_unknown;
} LoggedColumn;

typedef struct ReadScan
{
	Oid source;
	TupleDesc desc;		   /* of the log's row type */
	LoggedColumn *columns; /* those to pass on */
	int width;
	bool inserts_only;
	RowSink *sink;
	TupleTableSlot *logged;
	int logged_width; /* up to the last column that is passed on */
	Row passed[2];
	Matcher *matcher;
	MemoryContext row_context;
} ReadScan;

/* InvalidOid if the log has been dropped. */
Oid
log_row_type(Oid log)
{
	return get_element_type(get_atttype(log, LOG_ROWS + 1));
}

static void
count_changes(TupleTableSlot *entry, void *argument)
{
	text *letters = DatumGetTextPP(entry->tts_values[LOG_KINDS]);
	const char *kinds = VARDATA_ANY(letters);
	int count = VARSIZE_ANY_EXHDR(letters);
	Count *tally = argument;
	ChangeCounts *counts = &tally->counts;

	for (int i = 0; i < count; i++)
	{
		counts->inserts += kinds[i] == CHANGE_INSERT;
		counts->deletes += kinds[i] == CHANGE_DELETE;
		counts->updates += kinds[i] == CHANGE_UPDATE_NEW;
		counts->truncates += kinds[i] == CHANGE_TRUNCATE;
		counts->partitions_gone += kinds[i] == CHANGE_PARTITION_GONE;
		counts->gaps += kinds[i] == CHANGE_GAP;
		counts->discards += kinds[i] == CHANGE_DISCARDED &&
							tally->first_unseen <= DatumGetInt64(entry->tts_values[LOG_POSITION]);
	}
}

/* The active snapshot must see all that the batch's later checkpoint covers. */
ChangeCounts
log_count(Batch batch)
{
	Count count = {checkpoint_first_unseen(batch.after)};

	scan_batch(batch, count_changes, &count);
	return count.counts;
}

int64
change_total(ChangeCounts counts)
{
	return counts.inserts + counts.deletes + counts.updates + counts.truncates +
		   counts.partitions_gone + counts.gaps + counts.discards;
}

static void
refuse_column(Oid source, const char *column, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("pending changes of %s lack the values of column \"%s\"", relation_name(source),
				   column),
			errdetail("The column was added or given another type after they were made."),
			errhint("%s", hint));
}

static Row
next_row(ReadScan *scan, ArrayIterator iterator, Row row)
{
	HeapTupleData tuple = {0};
	Datum composite;
	bool isnull;

	if (!array_iterate(iterator, &composite, &isnull) || isnull)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("change log of %s lacks a row", relation_name(scan->source)));
	tuple.t_data = DatumGetHeapTupleHeader(composite);
	tuple.t_len = HeapTupleHeaderGetDatumLength(tuple.t_data);
	slot_getsomeattrs(ExecStoreHeapTuple(&tuple, scan->logged, false), scan->logged_width);
	for (int i = 0; i < scan->width; i++)
	{
		LoggedColumn *column = &scan->columns[i];
		bool absent = column->position >= (int) HeapTupleHeaderGetNatts(tuple.t_data);

		if (absent && column->absent_is_unknown)
			refuse_column(
				scan->source, NameStr(TupleDescAttr(scan->desc, column->position)->attname),
				"Refresh with the definition that does not use the column, and then state the new one.");
		row.values[i] = absent ? column->absent.value : scan->logged->tts_values[column->position];
		row.isnull[i] = absent ? column->absent.isnull : scan->logged->tts_isnull[column->position];
	}
	ExecClearTuple(scan->logged);
	return row;
}

/* Passes on the change at the head of "kinds", and returns how many it has taken. */
static int
pass_change(ReadScan *scan, ArrayIterator iterator, const char *kinds, int count)
{
	bool added = kinds[0] == CHANGE_INSERT || kinds[0] == CHANGE_UPDATE_NEW;
	Datum skipped;
	bool isnull;

	if (!added && kinds[0] != CHANGE_DELETE && kinds[0] != CHANGE_UPDATE_OLD)
		return 1;
	if (scan->inserts_only && kinds[0] != CHANGE_INSERT)
		array_iterate(iterator, &skipped, &isnull);
	else if (kinds[0] != CHANGE_UPDATE_OLD || count < 2 || kinds[1] != CHANGE_UPDATE_NEW)
		sink_put(scan->sink, next_row(scan, iterator, scan->passed[0]), added ? 1 : -1);
	else
	{
		Row old = next_row(scan, iterator, scan->passed[0]);
		Row new = next_row(scan, iterator, scan->passed[1]);

		/* Many updates are of other columns. */
		if (!matcher_same(scan->matcher, old, new))
		{
			sink_put(scan->sink, old, -1);
			sink_put(scan->sink, new, 1);
		}
		return 2;
	}
	return 1;
}

static void
read_changes(TupleTableSlot *entry, void *argument)
{
	ReadScan *scan = argument;
	text *letters = DatumGetTextPP(entry->tts_values[LOG_KINDS]);
	const char *kinds = VARDATA_ANY(letters);
	int count = VARSIZE_ANY_EXHDR(letters);
	ArrayMetaState element = {.typlen = -1, .typbyval = false, .typalign = TYPALIGN_DOUBLE};
	ArrayType *array = DatumGetArrayTypeP(entry->tts_values[LOG_ROWS]);
	ArrayIterator iterator;

	element.element_type = ARR_ELEMTYPE(array);
	iterator = array_create_iterator(array, 0, &element);
	for (int i = 0; i < count;)
	{
		MemoryContext old = MemoryContextSwitchTo(scan->row_context);

		i += pass_change(scan, iterator, kinds + i, count - i);
		MemoryContextSwitchTo(old);
		MemoryContextReset(scan->row_context);
	}
}

static LoggedColumn
find_column(ReadScan *scan, TupleDesc table, const char *name)
{
	LoggedColumn column = {desc_find(scan->desc, name)};
	int own = desc_find(table, name);

	if (column.position < 0 || own < 0 ||
		getBaseType(TupleDescAttr(table, own)->atttypid) !=
			TupleDescAttr(scan->desc, column.position)->atttypid)
		refuse_column(scan->source, name, "A full refresh rebuilds the dataset from its sources.");
	column.absent.value = getmissingattr(table, own + 1, &column.absent.isnull);
	column.absent_is_unknown = !TupleDescAttr(table, own)->atthasmissing &&
							   layout_lacks_earlier_values(scan->desc, column.position);
	return column;
}

/* Passes on the input's columns of the batch's rows, with weights of 1 and -1. */
void
log_read(Batch batch, const Input *input, RowSink *sink)
{
	ReadScan scan = {.source = batch.source, .inserts_only = input->stream, .sink = sink};
	TupleDesc table = relation_desc(batch.source);
	List *positions = NIL;
	ListCell *lc;

	scan.desc = lookup_rowtype_tupdesc_copy(log_row_type(change_log_find(batch.source)), -1);
	scan.columns = palloc(list_length(input->columns) * sizeof(LoggedColumn));
	foreach (lc, input->columns)
	{
		scan.columns[scan.width] = find_column(&scan, table, lfirst(lc));

		/* A row that is taken whole is taken as it was inserted. */
		scan.columns[scan.width].absent_is_unknown &= !input->whole_row;
		positions = lappend_int(positions, scan.columns[scan.width++].position);
		scan.logged_width = Max(scan.logged_width, llast_int(positions) + 1);
	}
	scan.logged = MakeSingleTupleTableSlot(scan.desc, &TTSOpsHeapTuple);
	scan.passed[0] = row_allocate(scan.width);
	scan.passed[1] = row_allocate(scan.width);
	scan.matcher = matcher_create_whole(desc_select(scan.desc, positions));
	scan.row_context = row_context_create();
	scan_batch_in_order(batch, read_changes, &scan);
	MemoryContextDelete(scan.row_context);
}
