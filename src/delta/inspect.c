/*
 * inspect.c
 *	  What a rewritten query reads, and whether its result depends on anything else.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "capture/install.h"
#include "delta/inspect.h"
#include "reader/reader.h"
#include "source/stream.h"
#include "util/compat.h"
#include "util/query.h"
#include "util/relation.h"

/* Inlining CTEs that each use the last one twice would double the query each time. */
#define MAX_INLINED_CTES 500

/* Built-in functions that are STABLE only because of settings, which a flow fixes.  Prefixes end in
 * *. */
static const char *const settings_only[] = {
	"anytextcat",
	"array_to_json",
	"array_to_string",
	"concat",
	"concat_ws",
	"convert*",
	"date",
	"date_*",
	"extract",
	"format",
	"generate_series",
	"in_range",
	"interval_pl_timestamptz",
	"json*",
	"length",
	"make_timestamptz",
	"money",
	"numeric",
	"overlaps",
	"phraseto_tsquery",
	"plainto_tsquery",
	"quote_literal",
	"quote_nullable",
	"row_to_json",
	"textanycat",
	"time",
	"timestamp",
	"timestamp_*",
	"timestamptz",
	"timestamptz_*",
	"timezone",
	"to_char",
	"to_date",
	"to_json",
	"to_jsonb",
	"to_number",
	"to_timestamp",
	"to_tsquery",
	"to_tsvector",
	"ts_headline",
	"ts_match_*",
	"websearch_to_tsquery",
	"array_in",
	"array_out",
	"cash_*",
	"domain_in",
	"enum_in",
	"enum_out",
	"interval_in",
	"interval_out",
	"multirange_in",
	"multirange_out",
	"range_in",
	"range_out",
	"record_in",
	"record_out",
	"time_in",
	"timetz_in",
	"xml",
	"xml_in",
};

static const char *const clock_functions[] = {"now", "transaction_timestamp", "statement_timestamp",
											  "age"};

typedef struct Search
{
	char *reason; /* the first hidden input that is not the clock */
	char *clock;  /* something that reads the clock */
} Search;

typedef struct Inlining
{
	CommonTableExpr *cte;
	int depth;
	int *budget;
} Inlining;

static bool
reads_tables_walker(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, RangeTblEntry))
		return rte_is_table((RangeTblEntry *) node) ||
			   ((RangeTblEntry *) node)->rtekind == RTE_NAMEDTUPLESTORE;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, reads_tables_walker, context,
								 QTW_EXAMINE_RTES_BEFORE);
	return expression_tree_walker(node, reads_tables_walker, context);
}

/* Takes an expression, a query or a range table entry.  CTEs must have been inlined. */
bool
reads_tables(Node *node)
{
	if (node && IsA(node, RangeTblEntry))
		return range_table_entry_walker((RangeTblEntry *) node, reads_tables_walker, NULL,
										QTW_EXAMINE_RTES_BEFORE);
	return reads_tables_walker(node, NULL);
}

static bool
refers_outside(Node *node, int *depth)
{
	bool found;

	if (node && IsA(node, Var))
		return (int) ((Var *) node)->varlevelsup >= *depth;
	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, refers_outside, depth);
	(*depth)++;
	found = query_tree_walker((Query *) node, refers_outside, depth, 0);
	(*depth)--;
	return found;
}

/* Does a subquery, or a FROM item, use the columns of something outside it? */
bool
is_correlated(Node *node)
{
	int depth = 0;

	if (IsA(node, RangeTblEntry))
		return range_table_entry_walker((RangeTblEntry *) node, refers_outside, &depth, 0);
	return refers_outside(node, &depth);
}

/* The range table indexes of what a FROM clause, or a part of one, joins. */
List *
jointree_items(Node *jointree, bool with_joins)
{
	JoinExpr *join = (JoinExpr *) jointree;
	List *items = IsA(jointree, JoinExpr) && with_joins ? list_make1_int(join->rtindex) : NIL;
	ListCell *lc;

	check_stack_depth();
	if (IsA(jointree, RangeTblRef))
		return list_make1_int(((RangeTblRef *) jointree)->rtindex);
	foreach (lc, IsA(jointree, JoinExpr) ? list_make2(join->larg, join->rarg)
										 : castNode(FromExpr, jointree)->fromlist)
		items = list_concat(items, jointree_items(lfirst(lc), with_joins));
	return items;
}

static char *
reading_obstacle(RangeTblEntry *rte, const Bitmapset *selected)
{
	const char *obstacle = capture_obstacle(rte->relid, rte->inh);
	int first = bms_next_member(selected, -1);

	if (obstacle == NULL && rte->securityQuals != NIL)
		obstacle = "has row security that applies to the dataset's owner";
	if (obstacle == NULL && rte->tablesample && !rte_is_stream(rte))
		obstacle = "is sampled";
	if (obstacle == NULL && first >= 0 && first + FirstLowInvalidHeapAttributeNumber < 0)
		obstacle =
			psprintf("is read with its system column %s",
					 get_attname(rte->relid,
								 (AttrNumber) (first + FirstLowInvalidHeapAttributeNumber), false));
	return obstacle ? psprintf("%s %s", relation_name(rte->relid), obstacle) : NULL;
}

static void
add_columns(Input *input, Bitmapset *selected)
{
	TupleDesc desc = relation_desc(input->source);
	bool whole_row = bms_is_member(-FirstLowInvalidHeapAttributeNumber, selected);
	List *columns = NIL;

	/* A virtual column is not logged.  The columns that it is computed from are. */
	for (int i = 0; i < desc->natts; i++)
	{
		if (compat_is_virtual(TupleDescAttr(desc, i)) &&
			bms_is_member(i + 1 - FirstLowInvalidHeapAttributeNumber, selected))
			pull_varattnos(relation_column_default(input->source, i), 1, &selected);
	}
	for (int i = 0; i < desc->natts; i++)
	{
		char *name = NameStr(TupleDescAttr(desc, i)->attname);

		if (!TupleDescAttr(desc, i)->attisdropped && !compat_is_virtual(TupleDescAttr(desc, i)) &&
			(whole_row || bms_is_member(i + 1 - FirstLowInvalidHeapAttributeNumber, selected) ||
			 strings_contain(input->columns, name)))
			columns = lappend(columns, name);
	}
	input->columns = columns;
	input->whole_row |= whole_row;
}

static List *
add_reading(List *readings, Query *query, RangeTblEntry *rte)
{
	Bitmapset *selected = compat_rte_rights(query, rte)->selectedCols;
	Reading *reading = (Reading *) input_find(readings, rte->relid);
	bool stream = rte_is_stream(rte);

	if (reading == NULL)
	{
		reading = palloc0(sizeof(Reading));
		reading->input.source = rte->relid;
		readings = lappend(readings, reading);
	}

	/* Where a table is read both ways, only the stream reads its changes. */
	if (stream && !reading->input.stream)
		*reading = (Reading){.input = {.source = rte->relid, .stream = true, .skip_changes = true}};
	if (stream && rte_stream_mode(rte) == STREAM_CHANGE_FEED)
		reading->input.feed = true;
	else if (stream)
	{
		reading->input.plain = true;
		reading->input.skip_changes &= rte_stream_mode(rte) == STREAM_SKIP_CHANGES;
	}
	if (stream || !reading->input.stream)
	{
		add_columns(&reading->input, bms_copy(selected));
		if (reading->obstacle == NULL)
			reading->obstacle = reading_obstacle(rte, selected);
	}
	return readings;
}

/* A Reading for each table.  None is marked as captured. */
List *
inspect_readings(Query *query)
{
	List *readings = NIL;
	ListCell *level;
	ListCell *lc;

	foreach (level, query_levels(query))
	{
		foreach (lc, lfirst_node(Query, level)->rtable)
		{
			if (rte_is_table(lfirst(lc)))
				readings = add_reading(readings, lfirst(level), lfirst(lc));
		}
	}
	return readings;
}

/* Makes a reading take more of its table's columns. */
void
inspect_add_columns(List *readings, Oid source, List *columns)
{
	Bitmapset *selected = NULL;
	ListCell *lc;

	foreach (lc, columns)
		selected =
			bms_add_member(selected, lfirst_int(lc) + 1 - FirstLowInvalidHeapAttributeNumber);
	add_columns(input_find(readings, source), selected);
}

static bool
name_is_among(const char *name, const char *const *patterns, size_t count)
{
	for (size_t i = 0; i < count; i++)
	{
		size_t length = strlen(patterns[i]);

		if (patterns[i][length - 1] == '*' ? strncmp(name, patterns[i], length - 1) == 0
										   : strcmp(name, patterns[i]) == 0)
			return true;
	}
	return false;
}

static bool
function_has_hidden_input(Oid function, void *context)
{
	Search *search = context;
	char volatility = OidIsValid(function) ? func_volatile(function) : PROVOLATILE_IMMUTABLE;
	char *name;

	if (volatility == PROVOLATILE_IMMUTABLE)
		return false;
	name = get_func_name(function);
	if (reader_kind_named(name))
		search->reason = psprintf("%s() reads from outside the database", name);
	else if (volatility == PROVOLATILE_VOLATILE)
		search->reason = psprintf("function %s() is volatile", name);
	else if (function >= FirstUnpinnedObjectId)
		search->reason = psprintf("function %s() is not IMMUTABLE, so it may read tables", name);
	else if (name_is_among(name, clock_functions, lengthof(clock_functions)))
		search->clock = psprintf("%s()", name);
	else if (!name_is_among(name, settings_only, lengthof(settings_only)))
		search->reason = psprintf("function %s() depends on more than its arguments", name);
	return search->reason != NULL;
}

/* Every aggregate is marked IMMUTABLE, whatever it is made of. */
static bool
aggregate_has_hidden_input(Oid function, Search *search)
{
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(function));
	Oid step;
	Oid final;

	if (!HeapTupleIsValid(tuple))
		return false;
	step = ((Form_pg_aggregate) GETSTRUCT(tuple))->aggtransfn;
	final = ((Form_pg_aggregate) GETSTRUCT(tuple))->aggfinalfn;
	ReleaseSysCache(tuple);
	return function_has_hidden_input(step, search) || function_has_hidden_input(final, search);
}

static bool
find_hidden_input(Node *node, Search *search)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, find_hidden_input, search, 0);
	/* 'now' and 'today' are times too. */
	if (IsA(node, CoerceViaIO) && TypeCategory(exprType(node)) == TYPCATEGORY_DATETIME &&
		IsA(strip_implicit_coercions((Node *) ((CoerceViaIO *) node)->arg), Const))
		search->clock = "a cast from a constant text to a time";
	if (IsA(node, SQLValueFunction))
	{
		if (((SQLValueFunction *) node)->op <= SVFOP_LOCALTIMESTAMP_N)
			search->clock = ((SQLValueFunction *) node)->op == SVFOP_CURRENT_DATE
								? "current_date"
								: "current_timestamp or its like";
		else
			search->reason = "the query reads a property of the session, such as current_user";
		return search->reason != NULL;
	}
	if ((IsA(node, Aggref) && aggregate_has_hidden_input(((Aggref *) node)->aggfnoid, search)) ||
		(IsA(node, WindowFunc) &&
		 aggregate_has_hidden_input(((WindowFunc *) node)->winfnoid, search)))
		return true;
	return check_functions_in_node(node, function_has_hidden_input, search) ||
		   expression_tree_walker(node, find_hidden_input, search);
}

/* What makes the result depend on more than the tables that are named and the settings; or NULL. */
char *
inspect_hidden_inputs(Node *node)
{
	Search search = {0};

	if (!find_hidden_input(node, &search) && search.clock)
		return psprintf(
			"%s reads the clock, other than as one side of a comparison in WHERE, like \"at > now() - interval '1 day'\"",
			search.clock);
	return search.reason;
}

bool
inspect_reads_only_clock(Node *node)
{
	Search search = {0};

	return !find_hidden_input(node, &search) && search.clock;
}

/* OFFSET 0 keeps conditions from outside away from the rows that it filters, as MATERIALIZED did.
 */
static void
inline_reference(RangeTblEntry *rte, Inlining *inlining)
{
	Query *query = copyObject(castNode(Query, inlining->cte->ctequery));

	IncrementVarSublevelsUp((Node *) query, inlining->depth, 1);
	if (inlining->cte->ctematerialized == CTEMaterializeAlways && query->limitOffset == NULL)
		query_fence(query);
	*rte = (RangeTblEntry){.type = T_RangeTblEntry,
						   .rtekind = RTE_SUBQUERY,
						   .subquery = query,
						   .eref = rte->eref,
						   .inFromCl = true};
	*inlining->budget -= list_length(query_levels(query));
}

static bool
inline_references(Node *node, Inlining *inlining)
{
	if (node == NULL)
		return false;
	if (IsA(node, RangeTblEntry))
	{
		RangeTblEntry *rte = (RangeTblEntry *) node;

		if (rte->rtekind == RTE_CTE && (int) rte->ctelevelsup == inlining->depth &&
			strcmp(rte->ctename, inlining->cte->ctename) == 0)
			inline_reference(rte, inlining);
		return *inlining->budget < 0;
	}
	if (IsA(node, Query))
	{
		bool too_large;

		inlining->depth++;
		too_large =
			query_tree_walker((Query *) node, inline_references, inlining, QTW_EXAMINE_RTES_AFTER);
		inlining->depth--;
		return too_large;
	}
	return expression_tree_walker(node, inline_references, inlining);
}

static bool
inline_all(Node *node, int *budget)
{
	Query *query = (Query *) node;

	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, inline_all, budget);
	for (int i = list_length(query->cteList) - 1; i >= 0; i--)
	{
		Inlining inlining = {list_nth(query->cteList, i), -1, budget};

		if (inlining.cte->cterecursive)
			continue;
		query->cteList = list_delete_nth_cell(query->cteList, i);
		if (inline_references(node, &inlining))
			return true;
	}
	return query_tree_walker(query, inline_all, budget, 0);
}

/* A copy with each CTE but the recursive ones in the place of its references; NULL if too large. */
Query *
inline_ctes(Query *query)
{
	int budget = MAX_INLINED_CTES;

	query = copyObject(query);
	return inline_all((Node *) query, &budget) ? NULL : query;
}
