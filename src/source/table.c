/*
 * table.c
 *	  A table's changes, in a form that a query can read in the table's place.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"

#include "port/pg_bitutils.h"
#include "utils/fmgroids.h"

#include "source/table.h"
#include "util/compat.h"
#include "util/match.h"
#include "util/net.h"
#include "util/query.h"
#include "util/relation.h"

#define SIGN_BITS UINT64CONST(3)

/* Most batches have nothing to cancel.  The rows' hashes can tell that, and spare them a sort. */
typedef struct Screen
{
	RowSink sink;
	RowSink *next;
	Matcher *matcher;
	uint64
		*seen; /* a hash table: hashes, with the signs that they were seen with in the low bits */
	uint64 mask;
	bool may_cancel;
} Screen;

/* No changes yet, to the named columns. */
Changes *
changes_begin(Oid relid, List *names, bool weighted)
{
	Changes *changes = palloc0(sizeof(Changes));
	ListCell *lc;

	changes->relid = relid;
	changes->desc = relation_desc(relid);
	foreach (lc, names)
		changes->columns = lappend_int(changes->columns, desc_find(changes->desc, lfirst(lc)));
	changes->rows = store_begin(psprintf(CHANGES_PREFIX "%u", relid),
								desc_select(changes->desc, changes->columns), weighted);
	return changes;
}

static void
put_screened(RowSink *sink, Row row, int64 weight)
{
	Screen *screen = (Screen *) sink;
	uint64 hash = (uint64) matcher_hash(screen->matcher, row);
	uint64 entry = (hash & ~SIGN_BITS) | (weight > 0 ? 1 : 2);
	uint64 slot = (hash >> 2) & screen->mask;

	while (screen->seen[slot] != 0 && (screen->seen[slot] & ~SIGN_BITS) != (entry & ~SIGN_BITS))
		slot = (slot + 1) & screen->mask;
	screen->seen[slot] |= entry;
	screen->may_cancel |= (screen->seen[slot] & SIGN_BITS) == SIGN_BITS;
	sink_put(screen->next, row, weight);
}

/* Reads the batch as it is, and returns whether any inserted row may equal a deleted one. */
static bool
read_screened(Batch batch, const Input *input, Changes *changes, uint64 slots)
{
	TupleDesc desc = desc_select(changes->desc, changes->columns);
	Screen screen = {{put_screened},
					 &changes->rows->sink,
					 matcher_create_whole(desc),
					 MemoryContextAllocExtended(CurrentMemoryContext, slots * sizeof(uint64),
												MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO),
					 slots - 1};

	log_read(batch, input, &screen.sink);
	pfree(screen.seen);
	return screen.may_cancel;
}

/* What the table holds now, less what it held, in the input's columns. */
Changes *
changes_read_net(Batch batch, const Input *input, ChangeCounts counts)
{
	Changes *changes = changes_begin(batch.source, input->columns, true);
	uint64 slots = pg_nextpower2_64(2 * (counts.inserts + counts.deletes + 2 * counts.updates) + 1);
	bool screened = slots * sizeof(uint64) <= (uint64) work_mem * 1024;
	Netter *netter;

	if (counts.updates == 0 && (counts.inserts == 0 || counts.deletes == 0))
	{
		log_read(batch, input, &changes->rows->sink);
		return changes;
	}
	if (screened && !read_screened(batch, input, changes, slots))
		return changes;
	netter = net_begin_whole_rows(desc_select(changes->desc, changes->columns));
	if (screened)
		store_replay(changes->rows, net_sink(netter));
	else
		log_read(batch, input, net_sink(netter));
	store_clear(changes->rows);
	net_finish(netter, &changes->rows->sink, false);
	return changes;
}

/* Adds to a list, unless there are none. */
List *
changes_add(List *list, Changes *changes)
{
	if (changes->rows->count > 0)
		return lappend(list, changes);
	store_end(changes->rows);
	return list;
}

/* Never a change feed. */
Changes *
changes_find(List *changes, Oid relid)
{
	ListCell *lc;

	foreach (lc, changes)
	{
		if (((Changes *) lfirst(lc))->relid == relid && !((Changes *) lfirst(lc))->feed)
			return lfirst(lc);
	}
	return NULL;
}

List *
changes_stores(List *changes)
{
	List *stores = NIL;
	ListCell *lc;

	foreach (lc, changes)
		stores = lappend(stores, ((Changes *) lfirst(lc))->rows);
	return stores;
}

void
changes_end(List *changes)
{
	ListCell *lc;

	foreach (lc, changes)
		store_end(((Changes *) lfirst(lc))->rows);
}

/* Gives the query the table's columns in their positions: these values, and NULL for the rest. */
static void
output_as_table(Query *query, const Changes *changes, List *values)
{
	Expr **given = palloc0(changes->desc->natts * sizeof(Expr *));
	List *outputs = NIL;
	ListCell *column;
	ListCell *value;

	forboth (column, changes->columns, value, values)
		given[lfirst_int(column)] = lfirst(value);

	for (int i = 0; i < changes->desc->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(changes->desc, i);

		if (given[i])
			outputs = lappend(outputs, given[i]);
		else if (attribute->attisdropped)
			outputs = lappend(outputs, makeNullConst(INT4OID, -1, InvalidOid));
		else
			outputs = lappend(outputs, makeNullConst(attribute->atttypid, attribute->atttypmod,
													 attribute->attcollation));
	}
	foreach (value, outputs)
	{
		int i = foreach_current_index(value);
		Form_pg_attribute attribute = TupleDescAttr(changes->desc, i);
		Node *output = lfirst(value);

		if (attribute->attgenerated && compat_is_virtual(attribute))
			output = (Node *) expr_relabel(
				(Expr *) expr_substitute(relation_column_default(changes->relid, i), outputs),
				attribute->atttypid, attribute->atttypmod, attribute->attcollation);
		query_output(query, (Expr *) output, NULL);
	}
}

/* The changed rows, shaped like the table's, and then their weight if they have one. */
Query *
changes_query(const Changes *changes, bool negated)
{
	RowStore *rows = changes->rows;
	Query *query = query_new();
	List *values = query_from_store(query, rows->name, rows->desc, (double) rows->count);

	output_as_table(query, changes, values);
	if (rows->weighted)
		query_output(query,
					 negated ? expr_call(F_INT4UM, list_make1(llast(values))) : llast(values),
					 WEIGHT_COLUMN);
	return query;
}

/* The table's present rows in the shape of its weighted changes. */
Query *
changes_table_query(const Changes *changes, bool with_partitions)
{
	Query *query = query_new();
	List *all = query_from_table(query, changes->relid, with_partitions);
	List *values = NIL;
	ListCell *lc;

	foreach (lc, changes->columns)
		values = lappend(values, list_nth(all, lfirst_int(lc)));
	output_as_table(query, changes, values);
	query_output(query, expr_int(1), WEIGHT_COLUMN);
	return query;
}
