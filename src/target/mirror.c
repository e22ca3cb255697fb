/*
 * mirror.c
 *	  State tables that have some of their dataset's columns, by name.
 *
 * A table's comment tells its role, since that outlasts a dump.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "access/xact.h"
#include "commands/comment.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "catalog/flows.h"
#include "catalog/internal.h"
#include "target/mirror.h"
#include "target/writer.h"
#include "util/compat.h"
#include "util/relation.h"
#include "util/sql.h"
#include "util/types.h"

static const char *
role_of(Oid table)
{
	char *comment = GetComment(table, RelationRelationId, 0);

	return comment ? comment : "";
}

bool
is_mirror(Oid table)
{
	return strings_contain(list_make3(MIRROR_LATEST, MIRROR_HISTORY, MIRROR_USER_DELETES),
						   role_of(table));
}

/* InvalidOid if there is none. */
Oid
mirror_find(Oid dataset, const char *role)
{
	ListCell *flow;
	ListCell *lc;

	foreach (flow, flow_list(dataset))
	{
		foreach (lc, ((Flow *) lfirst(flow))->states)
		{
			if (strcmp(role_of(lfirst_oid(lc)), role) == 0)
				return lfirst_oid(lc);
		}
	}
	return InvalidOid;
}

/* A delete has NULL where a domain may allow none. */
static FormData_pg_attribute
mirrored(TupleDesc desc, int position)
{
	FormData_pg_attribute column;

	memcpy(&column, TupleDescAttr(desc, position), ATTRIBUTE_FIXED_PART_SIZE);
	column.atttypid = getBaseTypeAndTypmod(column.atttypid, &column.atttypmod);
	if (!OidIsValid(column.attcollation))
		column.attcollation = get_typcollation(column.atttypid);
	return column;
}

static void
alter_column(Oid table, const char *action, Form_pg_attribute column, const char *rest)
{
	sql_run_as_extension("ALTER TABLE %s %s %s %s", relation_name(table), action,
						 quote_identifier(NameStr(column->attname)), rest);
}

/* For the columns that both have.  One that is not merely widened loses its values. */
void
mirror_follow_types(Oid table, TupleDesc desc)
{
	TupleDesc own = relation_desc(table);

	for (int i = 0; i < own->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(own, i);
		int position = column->attisdropped ? -1 : desc_find(desc, NameStr(column->attname));
		FormData_pg_attribute wanted;

		if (position < 0)
			continue;
		wanted = mirrored(desc, position);
		if (column_types_match(column, &wanted))
			continue;
		if (type_is_widened(column->atttypid, column->atttypmod, wanted.atttypid, wanted.atttypmod))
			alter_column(table, "ALTER", column, psprintf("TYPE %s", column_type_sql(&wanted)));
		else
		{
			alter_column(table, "DROP", column, "");
			alter_column(table, "ADD", column, column_type_sql(&wanted));
		}
	}
}

/* Gives it those columns and no others. */
void
mirror_reshape(Oid table, TupleDesc desc)
{
	TupleDesc own;

	mirror_follow_types(table, desc);
	own = relation_desc(table);
	for (int i = 0; i < own->natts; i++)
	{
		if (!TupleDescAttr(own, i)->attisdropped &&
			desc_find(desc, NameStr(TupleDescAttr(own, i)->attname)) < 0)
			alter_column(table, "DROP", TupleDescAttr(own, i), "");
	}
	for (int i = 0; i < desc->natts; i++)
	{
		FormData_pg_attribute wanted = mirrored(desc, i);

		if (desc_find(own, NameStr(wanted.attname)) < 0)
			alter_column(table, "ADD", &wanted, column_type_sql(&wanted));
	}
}

/* The caller adds it to a flow's states. */
Oid
mirror_create(Oid dataset, const char *role, TupleDesc desc)
{
	Oid table = internal_create_state(dataset, CreateTemplateTupleDesc(0));

	CreateComments(table, RelationRelationId, 0, role);
	CommandCounterIncrement();
	mirror_reshape(table, desc);
	return table;
}

static void
copy_row(Writer *writer, TupleTableSlot *slot)
{
	TupleDesc desc = writer->target->desc;
	Row row = row_allocate(desc->natts);

	for (int i = 0; i < desc->natts; i++)
	{
		int position =
			desc_find(slot->tts_tupleDescriptor, NameStr(TupleDescAttr(desc, i)->attname));

		if (position >= 0)
			row.values[i] = slot_getattr(slot, position + 1, &row.isnull[i]);
	}
	sink_put(&writer->sink, row, 1);
}

static void
copy_all_rows(Writer *writer, Relation dataset)
{
	Snapshot latest = RegisterSnapshot(GetLatestSnapshot());
	TableScanDesc scan = table_beginscan(dataset, latest, 0, NULL);
	TupleTableSlot *slot = table_slot_create(dataset, NULL);
	MemoryContext row_context = row_context_create();

	while (table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		MemoryContext old = MemoryContextSwitchTo(row_context);

		CHECK_FOR_INTERRUPTS();
		copy_row(writer, slot);
		MemoryContextSwitchTo(old);
		MemoryContextReset(row_context);
	}
	MemoryContextDelete(row_context);
	ExecDropSingleTupleTableSlot(slot);
	table_endscan(scan);
	UnregisterSnapshot(latest);
}

/* Whether one of its columns differs between two of the dataset's rows. */
bool
mirror_sees_update(Oid table, TupleTableSlot *before, TupleTableSlot *after)
{
	Row old = row_of_slot(before);
	Row new = row_of_slot(after);

	for (int i = 0; i < before->tts_tupleDescriptor->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(before->tts_tupleDescriptor, i);

		if (get_attnum(table, NameStr(column->attname)) > 0 &&
			(old.isnull[i] != new.isnull[i] ||
			 (!old.isnull[i] &&
			  !datum_image_eq(old.values[i], new.values[i], column->attbyval, column->attlen))))
			return true;
	}
	return false;
}

/* Copies a row that a user has deleted; or with NULL all rows, which are about to be truncated. */
void
mirror_note_deletes(Oid table, Relation dataset, TupleTableSlot *row)
{
	Writer *writer;

	mirror_follow_types(table, RelationGetDescr(dataset));
	writer = writer_begin(target_open_whole(table), false);
	if (row)
		copy_row(writer, row);
	else
		copy_all_rows(writer, dataset);
	writer_finish(writer);
	target_close(writer->target);
}
