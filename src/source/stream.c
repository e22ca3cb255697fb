/*
 * stream.c
 *	  How a stored query marks the tables that it reads as streams.
 *
 * STREAM(t) is stored as "t TABLESAMPLE pipeline_support.stream(options)".  That is the one place
 * in PostgreSQL's grammar for an extension to annotate a table, so the mark survives a dump.  The
 * options are the mode's name, and then a comma and maxRowsPerTrigger if that is given.
 */
#include "postgres.h"

#include "access/tsmapi.h"
#include "catalog/pg_type.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"

#include "pg/identity.h"
#include "pg/names.h"
#include "query/query.h"
#include "reader/reader.h"
#include "source/feed.h"
#include "source/stream.h"
#include "source/table.h"

static const char *const mode_options[] = {"", "skipchangecommits", "readchangefeed"};

static void
refuse_to_sample(PlannerInfo *root, RelOptInfo *relation, List *arguments, BlockNumber *pages,
				 double *tuples)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("a stream can be read only by the refresh of a streaming table"));
}

PG_FUNCTION_INFO_V1(pipeline_stream);
Datum
pipeline_stream(PG_FUNCTION_ARGS)
{
	TsmRoutine *method = makeNode(TsmRoutine);

	method->parameterTypes = list_make1_oid(TEXTOID);
	method->SampleScanGetSampleSize = refuse_to_sample;
	PG_RETURN_POINTER(method);
}

/* Returns the mode that an option of a stream selects, or STREAM_INSERTS for an unknown option. */
StreamMode
stream_mode_named(const char *option)
{
	for (size_t mode = 0; mode < lengthof(mode_options); mode++)
	{
		if (pg_strcasecmp(option, mode_options[mode]) == 0)
			return (StreamMode) mode;
	}
	return STREAM_INSERTS;
}

/* Returns the SQL that marks a table as a stream.  It follows the table's name and alias. */
char *
stream_marker_sql(StreamMode mode, int64 max_rows)
{
	const char *options = mode_options[mode];

	if (max_rows > 0)
		options = psprintf("%s," INT64_FORMAT, options, max_rows);
	return psprintf(" TABLESAMPLE " SUPPORT_SCHEMA ".stream('%s') ", options);
}

/* Returns whether the entry is a table that is marked as a stream. */
bool
rte_is_stream(const RangeTblEntry *rte)
{
	return rte->rtekind == RTE_RELATION && rte->tablesample &&
		   rte->tablesample->tsmhandler == support_function("stream", 1, (Oid[]){INTERNALOID});
}

static char *
options_of(const RangeTblEntry *rte)
{
	Const *options = linitial(rte->tablesample->args);

	if (!IsA(options, Const) || options->constisnull)
		return "";
	return TextDatumGetCString(options->constvalue);
}

/* Returns the mode of an entry for which rte_is_stream() is true. */
StreamMode
rte_stream_mode(const RangeTblEntry *rte)
{
	char *options = options_of(rte);

	return stream_mode_named(pnstrdup(options, strcspn(options, ",")));
}

/* Returns the maxRowsPerTrigger of such an entry, or zero if it has none. */
int64
rte_stream_max_rows(const RangeTblEntry *rte)
{
	char *comma = strchr(options_of(rte), ',');
	int64 max_rows = comma ? strtoi64(comma + 1, NULL, 10) : 0;

	return Max(max_rows, 0);
}

static bool
reads_table(Query *query, bool as_stream)
{
	ListCell *lc;

	foreach (lc, query_all_rtes(query))
	{
		RangeTblEntry *rte = lfirst(lc);

		if (rte_is_table(rte) && rte_is_stream(rte) == as_stream)
			return true;
		if (!rte_is_table(rte) && rte_is_reader(rte, as_stream))
			return true;
	}
	return false;
}

/* Returns whether any level of the query reads a table, files or a topic as a stream. */
bool
query_reads_stream(Query *query)
{
	return reads_table(query, true);
}

/* Returns whether no level of the query reads a table, files or a topic except as a stream. */
bool
query_reads_only_streams(Query *query)
{
	return !reads_table(query, false);
}

static void
replace_stream(Query *query, int item, List *changes)
{
	RangeTblEntry *rte = rt_fetch(item, query->rtable);
	StreamMode mode = rte_stream_mode(rte);

	rte->tablesample = NULL;
	if (mode == STREAM_CHANGE_FEED)
		feed_replace(query, item, changes);
	else if (changes_find(changes, rte->relid))
		rte_become_subquery(query, rte, changes_query(changes_find(changes, rte->relid), false));
}

/*
 * Returns a copy of the query in which each stream reads its table's Changes from the list.  One
 * that has none there reads the whole table.
 */
Query *
streams_replace(Query *query, List *changes)
{
	ListCell *level;
	ListCell *lc;

	query = copyObject(query);
	foreach (level, query_levels(query))
	{
		foreach (lc, lfirst_node(Query, level)->rtable)
		{
			if (rte_is_stream(lfirst(lc)))
				replace_stream(lfirst(level), foreach_current_index(lc) + 1, changes);
		}
	}
	return query;
}

/* Returns a copy of the query whose change feeds give the existing rows that sequence number. */
Query *
streams_number_existing(Query *query, int64 sequence)
{
	ListCell *level;
	ListCell *lc;

	query = copyObject(query);
	foreach (level, query_levels(query))
	{
		foreach (lc, lfirst_node(Query, level)->rtable)
		{
			if (rte_is_stream(lfirst(lc)) && rte_stream_mode(lfirst(lc)) == STREAM_CHANGE_FEED)
				feed_number_existing(lfirst(level), foreach_current_index(lc) + 1, sequence);
		}
	}
	return query;
}
