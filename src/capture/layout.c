/*
 * layout.c
 *	  Creating and altering a change log and its row type.
 *
 * The row type has base types without modifiers, so that it is in the way of no ALTER DOMAIN and
 * a longer varchar is no change.
 */
#include "postgres.h"

#include "access/heaptoast.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "commands/comment.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "capture/layout.h"
#include "capture/log.h"
#include "capture/zones.h"
#include "catalog/internal.h"
#include "util/identity.h"
#include "util/relation.h"
#include "util/sql.h"
#include "util/types.h"

#define SPARE_NAME "\"pipeline spare\""

static const char *
column_name(Form_pg_attribute column)
{
	return quote_identifier(NameStr(column->attname));
}

static char *
logged_type(Form_pg_attribute column)
{
	return type_sql(getBaseType(column->atttypid), -1, InvalidOid);
}

static TupleDesc
logged_desc(Oid log)
{
	return lookup_rowtype_tupdesc_copy(log_row_type(log), -1);
}

static char *
row_type_name(Oid log)
{
	return type_sql(log_row_type(log), -1, InvalidOid);
}

/* A publication of all tables needs a key to delete by.  Without one, writers are spared it. */
void
layout_allow_publishing(Oid log)
{
	const char *key;

	if (!sql_query(
			"SELECT FROM pg_publication, pg_class c WHERE puballtables AND c.oid = $1 AND relreplident = 'd'",
			arg_relation(log)))
		return;
	key = quote_identifier(internal_name(log, "key"));
	sql_run_as_extension("CREATE UNIQUE INDEX %s ON %s (stamp, position)", key, relation_name(log));
	sql_run_as_extension("ALTER TABLE %s REPLICA IDENTITY USING INDEX %s", relation_name(log), key);
}

Oid
layout_create(Oid source, List *columns)
{
	char *type = quote_qualified_identifier(INTERNAL_SCHEMA, internal_name(source, "row"));
	StringInfo attributes = makeStringInfo();
	ListCell *lc;
	Oid log;

	foreach (lc, columns)
		appendStringInfo(attributes, "%s%s %s", attributes->len ? ", " : "",
						 column_name(lfirst(lc)), logged_type(lfirst(lc)));
	sql_run_as_extension("CREATE TYPE %s AS (%s)", type, attributes->data);
	log = internal_create_table(
		internal_name(source, "log"),
		psprintf("(stamp bigint NOT NULL, position bigint NOT NULL, kinds text NOT NULL, "
				 "rows %s[] NOT NULL, places bigint[], seal_base bigint, seal_time timestamptz) "
				 "USING heap WITH (toast_tuple_target = %d)",
				 type, (int) TOAST_TUPLE_TARGET_MAIN));

	/* Writers should not pay for compression, nor ANALYZE copy their values anywhere. */
	sql_run_as_extension(
		"ALTER TABLE %s ALTER rows SET STORAGE EXTERNAL, ALTER rows SET STATISTICS 0, "
		"ALTER places SET STORAGE EXTERNAL, ALTER places SET STATISTICS 0",
		relation_name(log));
	sql_run_as_extension("CREATE INDEX ON %s USING " ZONES_METHOD " (stamp)", relation_name(log));
	layout_allow_publishing(log);
	return log;
}

static Form_pg_attribute
find_column(List *columns, Form_pg_attribute logged)
{
	ListCell *lc;

	foreach (lc, columns)
	{
		if (strcmp(NameStr(((Form_pg_attribute) lfirst(lc))->attname), NameStr(logged->attname)) ==
			0)
			return lfirst(lc);
	}
	return NULL;
}

bool
layout_matches(Oid log, List *columns)
{
	TupleDesc desc = logged_desc(log);
	int matched = 0;

	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute logged = TupleDescAttr(desc, i);
		Form_pg_attribute column = find_column(columns, logged);

		if (logged->attisdropped)
			continue;
		if (column == NULL || getBaseType(column->atttypid) != logged->atttypid)
			return false;
		matched++;
	}
	return matched == list_length(columns);
}

/* An attribute of a type in use cannot change its own type, so its values move to a new one. */
static void
widen_attribute(Oid log, Form_pg_attribute column)
{
	TupleDesc desc = logged_desc(log);
	StringInfo fields = makeStringInfo();
	char *type = row_type_name(log);

	for (int i = 0; i < desc->natts; i++)
	{
		if (!TupleDescAttr(desc, i)->attisdropped)
			appendStringInfo(fields, "(rows[i]).%s, ", column_name(TupleDescAttr(desc, i)));
	}
	sql_run_as_extension("ALTER TYPE %s ADD ATTRIBUTE " SPARE_NAME " %s", type,
						 logged_type(column));
	sql_run_as_extension(
		"UPDATE %s SET rows = ARRAY(SELECT ROW(%s(rows[i]).%s)::%s FROM generate_subscripts(rows, 1) i ORDER BY i)",
		relation_name(log), fields->data, column_name(column), type);
	sql_run_as_extension("ALTER TYPE %s DROP ATTRIBUTE %s", type, column_name(column));
	sql_run_as_extension("ALTER TYPE %s RENAME ATTRIBUTE " SPARE_NAME " TO %s", type,
						 column_name(column));
}

/* Rows already logged lack a new attribute.  Returns the names of those dropped. */
List *
layout_alter(Oid log, List *columns)
{
	TupleDesc desc = logged_desc(log);
	List *dropped = NIL;
	ListCell *lc;

	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute logged = TupleDescAttr(desc, i);
		Form_pg_attribute column = find_column(columns, logged);

		if (logged->attisdropped || (column && getBaseType(column->atttypid) == logged->atttypid))
			continue;
		if (column && type_is_widened(logged->atttypid, -1, getBaseType(column->atttypid), -1))
			widen_attribute(log, column);
		else
		{
			sql_run_as_extension("ALTER TYPE %s DROP ATTRIBUTE %s", row_type_name(log),
								 column_name(logged));
			dropped = lappend(dropped, NameStr(logged->attname));
		}
	}
	desc = logged_desc(log);
	foreach (lc, columns)
	{
		Form_pg_attribute column = lfirst(lc);

		if (desc_find(desc, NameStr(column->attname)) >= 0)
			continue;
		sql_run_as_extension("ALTER TYPE %s ADD ATTRIBUTE %s %s", row_type_name(log),
							 column_name(column), logged_type(column));
		if (column->atthasdef || column->attidentity ||
			strings_contain(dropped, NameStr(column->attname)))
			sql_run_as_extension(
				"COMMENT ON COLUMN %s.%s IS 'rows that were logged earlier lack its value'",
				row_type_name(log), column_name(column));
	}
	return dropped;
}

/* Would NULL be wrong for the rows that lack the attribute?  Its comment says so. */
bool
layout_lacks_earlier_values(TupleDesc logged, int position)
{
	return GetComment(get_typ_typrelid(logged->tdtypeid), RelationRelationId, position + 1) != NULL;
}

void
layout_rename(Oid log, const char *from, const char *to)
{
	if (desc_find(logged_desc(log), from) >= 0)
		sql_run_as_extension("ALTER TYPE %s RENAME ATTRIBUTE %s TO %s", row_type_name(log),
							 quote_identifier(from), quote_identifier(to));
}

void
layout_drop(Oid log)
{
	ObjectAddress type = {TypeRelationId, log_row_type(log), 0};

	internal_drop(log);
	if (OidIsValid(type.objectId))
	{
		performDeletion(&type, DROP_CASCADE, PERFORM_DELETION_INTERNAL | PERFORM_DELETION_QUIETLY);
		CommandCounterIncrement();
	}
}
