/*
 * layout.c
 *	  Creating and altering a change log and its row type.
 *
 * The row type has base types without modifiers, so that it is in the way of no ALTER DOMAIN and
 * a longer varchar is no change.  An attribute's comment has its Coverage, which a dump keeps.
 */
#include "postgres.h"

#include "access/heaptoast.h"
#include "access/relation.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "commands/comment.h"
#include "common/string.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "capture/layout.h"
#include "capture/log.h"
#include "capture/zones.h"
#include "catalog/internal.h"
#include "catalog/shared.h"
#include "util/identity.h"
#include "util/relation.h"
#include "util/sql.h"
#include "util/types.h"

#define SPARE_NAME "pipeline spare"
#define LOST_SUFFIX ", earlier values lost"

typedef enum Fate
{
	FATE_KEEP,
	FATE_REST, /* unread; dropping it would use up one of the type's 1,600 attribute numbers */
	FATE_RESTART,
	FATE_PAD,
	FATE_WIDEN,
	FATE_DROP
} Fate;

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

/* Not through the type cache: before PostgreSQL 18, each catalog change visits all its entries. */
static TupleDesc
logged_desc(Oid log)
{
	Relation type = relation_open(get_typ_typrelid(log_row_type(log)), AccessShareLock);
	TupleDesc desc = CreateTupleDescCopyConstr(RelationGetDescr(type));

	relation_close(type, AccessShareLock);
	return desc;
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
				 "rows %s[] NOT NULL, layout integer, "
				 "places bigint[], seal_base bigint, seal_time timestamptz) "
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

Coverage
layout_coverage(TupleDesc logged, int position)
{
	char *comment =
		GetComment(get_typ_typrelid(logged->tdtypeid), RelationRelationId, position + 1);
	char *rest;
	int32 since;

	if (comment == NULL)
		return (Coverage){0};
	since = strtoint(comment, &rest, 10);
	return (Coverage){since, strcmp(rest, LOST_SUFFIX) == 0};
}

/* The positions of the source's columns that can be read from every entry. */
List *
layout_complete_columns(Oid log, TupleDesc table)
{
	TupleDesc desc = logged_desc(log);
	List *positions = NIL;

	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute logged = TupleDescAttr(desc, i);
		int own = logged->attisdropped ? -1 : desc_find(table, NameStr(logged->attname));

		if (own >= 0 && getBaseType(TupleDescAttr(table, own)->atttypid) == logged->atttypid &&
			layout_coverage(desc, i).since == 0)
			positions = lappend_int(positions, own);
	}
	return positions;
}

static void
set_coverage(Oid log, Form_pg_attribute column, Coverage coverage)
{
	sql_run_as_extension("COMMENT ON COLUMN %s.%s IS '%d%s'", row_type_name(log),
						 column_name(column), coverage.since,
						 coverage.earlier_lost ? LOST_SUFFIX : "");
}

/* Is a value written to the length or scale that its column declares? */
static bool
is_padded(Form_pg_attribute column)
{
	Oid element = get_element_type(column->atttypid);
	Oid type = OidIsValid(element) ? element : column->atttypid;

	return column->atttypmod >= 0 && (type == NUMERICOID || type == BPCHAROID);
}

static Fate
fate_of(TupleDesc desc, int position, TupleDesc table, List *columns, Retyping retyping)
{
	Form_pg_attribute logged = TupleDescAttr(desc, position);
	const char *name = NameStr(logged->attname);
	int own = desc_find(table, name);
	bool rests;
	Oid type;

	if (logged->attisdropped)
		return FATE_KEEP;
	if (own < 0)
		return FATE_DROP;
	type = getBaseType(TupleDescAttr(table, own)->atttypid);
	rests = layout_coverage(desc, position).since == NOT_LOGGED;
	if (find_column(columns, logged) == NULL)
		return type != logged->atttypid ? FATE_DROP : rests ? FATE_KEEP : FATE_REST;
	if (rests || strings_contain(retyping.replaced, name))
		return type != logged->atttypid ? FATE_DROP : FATE_RESTART;
	if (type != logged->atttypid)
		return type_is_widened(logged->atttypid, -1, type, -1) ? FATE_WIDEN : FATE_DROP;
	return strings_contain(retyping.widened, name) && is_padded(TupleDescAttr(table, own))
			   ? FATE_PAD
			   : FATE_KEEP;
}

bool
layout_matches(Oid log, Oid source, List *columns, Retyping retyping)
{
	TupleDesc desc = logged_desc(log);
	TupleDesc table = relation_desc(source);
	int matched = 0;

	for (int i = 0; i < desc->natts; i++)
	{
		if (fate_of(desc, i, table, columns, retyping) != FATE_KEEP)
			return false;
		matched += find_column(columns, TupleDescAttr(desc, i)) != NULL;
	}
	return matched == list_length(columns);
}

/* Gives the attribute of that name the column's logged values, cast to the column's type. */
static void
cast_values(Oid log, Form_pg_attribute column, int32 typmod, Coverage coverage,
			const char *attribute)
{
	TupleDesc desc = logged_desc(log);
	StringInfo fields = makeStringInfo();

	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute logged = TupleDescAttr(desc, i);

		if (logged->attisdropped)
			continue;
		appendStringInfoString(fields, fields->len > 0 ? ", (rows[i])." : "(rows[i]).");
		if (strcmp(NameStr(logged->attname), attribute) == 0)
			appendStringInfo(fields, "%s::%s", column_name(column),
							 type_sql(logged->atttypid, typmod, InvalidOid));
		else
			appendStringInfoString(fields, column_name(logged));
	}
	sql_run_as_extension(
		"UPDATE %s SET rows = ARRAY(SELECT ROW(%s)::%s FROM generate_subscripts(rows, 1) i ORDER BY i) "
		"WHERE coalesce(layout, 0) >= %d",
		relation_name(log), fields->data, row_type_name(log), coverage.since);
}

/* An attribute of a type in use cannot change its own type, so its values move to a new one. */
static void
widen_attribute(Oid log, Form_pg_attribute column, int32 typmod, Coverage coverage)
{
	char *type = row_type_name(log);

	sql_run_as_extension("ALTER TYPE %s ADD ATTRIBUTE \"" SPARE_NAME "\" %s", type,
						 logged_type(column));
	cast_values(log, column, typmod, coverage, SPARE_NAME);
	sql_run_as_extension("ALTER TYPE %s DROP ATTRIBUTE %s", type, column_name(column));
	layout_rename(log, SPARE_NAME, NameStr(column->attname));
	if (coverage.since > 0)
		set_coverage(log, column, coverage);
}

static bool
fills_existing_rows(Form_pg_attribute column)
{
	return column->atthasdef || column->atthasmissing || column->attidentity ||
		   get_typdefault(column->atttypid) != NULL;
}

static void
add_attributes(Oid log, List *columns, List *lost)
{
	TupleDesc desc = logged_desc(log);
	ListCell *lc;

	foreach (lc, columns)
	{
		Form_pg_attribute column = lfirst(lc);
		bool was_lost = strings_contain(lost, NameStr(column->attname));

		if (desc_find(desc, NameStr(column->attname)) >= 0)
			continue;
		sql_run_as_extension("ALTER TYPE %s ADD ATTRIBUTE %s %s", row_type_name(log),
							 column_name(column), logged_type(column));
		if (was_lost || fills_existing_rows(column))
			set_coverage(log, column, (Coverage){catalog_next_number(), was_lost});
	}
}

/* Returns the names of the columns whose attributes were dropped with values in them. */
List *
layout_alter(Oid log, Oid source, List *columns, Retyping retyping)
{
	TupleDesc desc = logged_desc(log);
	TupleDesc table = relation_desc(source);
	List *lost = NIL;

	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute logged = TupleDescAttr(desc, i);
		Form_pg_attribute column = find_column(columns, logged);
		char *name = NameStr(logged->attname);
		Fate fate = fate_of(desc, i, table, columns, retyping);

		if (fate == FATE_DROP && layout_coverage(desc, i).since != NOT_LOGGED)
			lost = lappend(lost, name);
		if (fate == FATE_REST || fate == FATE_RESTART)
			set_coverage(log, logged,
						 (Coverage){fate == FATE_REST ? NOT_LOGGED : catalog_next_number(), true});
		else if (fate == FATE_DROP)
			sql_run_as_extension("ALTER TYPE %s DROP ATTRIBUTE %s", row_type_name(log),
								 column_name(logged));
		else if (column && fate == FATE_PAD)
			cast_values(log, column, column->atttypmod, layout_coverage(desc, i), name);
		else if (column && fate == FATE_WIDEN)
			widen_attribute(log, column,
							strings_contain(retyping.widened, name) ? column->atttypmod : -1,
							layout_coverage(desc, i));
	}
	add_attributes(log, columns, lost);
	return lost;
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
