/*
 * deparse.c
 *	  From an analyzed query to text and back, with the same meaning.
 *
 * The session's settings have no part in either direction.
 */
#include "postgres.h"

#include "catalog/pg_namespace.h"
#include "catalog/pg_operator.h"
#include "nodes/nodeFuncs.h"
#include "parser/analyze.h"
#include "parser/parser.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"
#include "utils/syscache.h"

#include "util/deparse.h"
#include "util/identity.h"

static bool
add_operator_schemas(Node *node, List **schemas)
{
	if (node && IsA(node, Query))
		return query_tree_walker((Query *) node, add_operator_schemas, schemas, 0);
	if (node && (IsA(node, OpExpr) || IsA(node, DistinctExpr) || IsA(node, NullIfExpr)))
		*schemas = list_append_unique_oid(
			*schemas, GetSysCacheOid1(OPEROID, Anum_pg_operator_oprnamespace,
									  ObjectIdGetDatum(((OpExpr *) node)->opno)));
	return expression_tree_walker(node, add_operator_schemas, schemas);
}

/* USING, NULLIF, IS DISTINCT FROM and CASE have no place for their operator's schema. */
static char *
search_path_for(Query *query)
{
	List *schemas = list_make1_oid(PG_CATALOG_NAMESPACE);
	StringInfo path = makeStringInfo();
	ListCell *lc;

	add_operator_schemas((Node *) query, &schemas);
	foreach (lc, schemas)
		appendStringInfo(path, "%s, ", quote_identifier(get_namespace_name(lfirst_oid(lc))));
	appendStringInfoString(path, "pg_temp");
	return path->data;
}

/* Returns the GUC level to end. */
static int
fix_settings(const char *search_path)
{
	int guc_level = NewGUCNestLevel();

	settings_apply_portable();
	setting_apply("search_path", search_path);
	setting_apply("standard_conforming_strings", "on");
	setting_apply("transform_null_equals", "off");
	setting_apply("xmloption", "content");
	return guc_level;
}

Deparsed
deparse(Query *query)
{
	Deparsed deparsed = {.search_path = search_path_for(query)};
	int guc_level = fix_settings(deparsed.search_path);

	deparsed.sql = pg_get_querydef(copyObject(query), false);
	AtEOXact_GUC(false, guc_level);
	return deparsed;
}

/* As the current user.  Until PostgreSQL 16, this also rids a view's tree of the view itself. */
Query *
deparsed_analyze(Deparsed deparsed)
{
	int guc_level = fix_settings(deparsed.search_path);
	ParseState *pstate = make_parsestate(NULL);
	Query *query;

	pstate->p_sourcetext = deparsed.sql;
	query = transformTopLevelStmt(pstate, linitial(raw_parser(deparsed.sql, RAW_PARSE_DEFAULT)));
	free_parsestate(pstate);
	AtEOXact_GUC(false, guc_level);
	return query;
}

bool
deparsed_equal(Deparsed a, Deparsed b)
{
	return strcmp(a.sql, b.sql) == 0 && strcmp(a.search_path, b.search_path) == 0;
}
