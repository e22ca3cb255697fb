/*
 * stream.c
 *	  How a stored query marks the tables that it reads as streams.
 *
 * STREAM(t) is stored as "t TABLESAMPLE pipeline_support.stream(options)".  That is the one place
 * in PostgreSQL's grammar for an extension to annotate a table, so the mark survives a dump.
 */
#include "postgres.h"

#include "access/tsmapi.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"

#include "source/stream.h"
#include "source/table.h"
#include "util/identity.h"
#include "util/query.h"

#define SKIP_OPTION "skipchangecommits"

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

/* What follows the table's name and alias. */
char *
stream_marker_sql(bool skip_changes)
{
	return psprintf(" TABLESAMPLE " SUPPORT_SCHEMA ".stream('%s') ",
					skip_changes ? SKIP_OPTION : "");
}

bool
rte_is_stream(const RangeTblEntry *rte)
{
	return rte->rtekind == RTE_RELATION && rte->tablesample &&
		   rte->tablesample->tsmhandler == support_function("stream", 1, (Oid[]){INTERNALOID});
}

bool
rte_skips_changes(const RangeTblEntry *rte)
{
	Const *options = linitial(rte->tablesample->args);

	return IsA(options, Const) && !options->constisnull &&
		   strstr(TextDatumGetCString(options->constvalue), SKIP_OPTION) != NULL;
}

static bool
reads_table(Query *query, bool as_stream)
{
	ListCell *level;
	ListCell *lc;

	foreach (level, query_levels(query))
	{
		foreach (lc, lfirst_node(Query, level)->rtable)
		{
			if (rte_is_table(lfirst(lc)) && rte_is_stream(lfirst(lc)) == as_stream)
				return true;
		}
	}
	return false;
}

bool
query_reads_stream(Query *query)
{
	return reads_table(query, true);
}

bool
query_reads_only_streams(Query *query)
{
	return !reads_table(query, false);
}

/* A copy in which each stream reads its table's Changes from the list, or else the whole table. */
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
			RangeTblEntry *rte = lfirst(lc);

			if (!rte_is_stream(rte))
				continue;
			rte->tablesample = NULL;
			if (changes_find(changes, rte->relid))
				rte_become_subquery(lfirst(level), rte,
									changes_query(changes_find(changes, rte->relid), false));
		}
	}
	return query;
}
