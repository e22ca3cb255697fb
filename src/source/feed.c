/*
 * feed.c
 *	  A table's change feed, in a form that a query can read in the table's place.
 *
 * A feed is stored as its table's stream joined to one row, which holds what the feed's own columns
 * are for the existing rows.  So the query depends only on the columns that it reads, and a first
 * load runs it as it stands.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "pg/relation.h"
#include "query/query.h"
#include "source/feed.h"

static const struct
{
	const char *name;
	Oid type;
} feed_columns[FEED_COLUMN_COUNT] = {[FEED_TYPE] = {"_change_type", TEXTOID},
									 [FEED_TIMESTAMP] = {"_change_timestamp", TIMESTAMPTZOID},
									 [FEED_SEQUENCE] = {"_change_sequence", INT8OID}};

typedef struct PartnerSearch
{
	int table;
	int partner;
} PartnerSearch;

/* Returns the SQL of the join that follows a change feed's table and its stream marker. */
const char *
feed_join_sql(void)
{
	return "CROSS JOIN (SELECT 'insert'::pg_catalog.text AS _change_type, "
		   "pg_catalog.now() AS _change_timestamp, 0::bigint AS _change_sequence) \"pipeline change\"";
}

/* Raises an error if the table has a column with the name of one that a change feed adds. */
void
feed_check_columns(Oid relid)
{
	for (int i = 0; i < FEED_COLUMN_COUNT; i++)
	{
		if (get_attnum(relid, feed_columns[i].name) != InvalidAttrNumber)
			ereport(
				ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
				errmsg("cannot read the change feed of %s, because it has a column \"%s\"",
					   relation_name(relid), feed_columns[i].name),
				errdetail("A change feed adds a column of that name."),
				errhint(
					"Rename the column. If the table is a copy of a feed, read it without READCHANGEFEED."));
	}
}

/* Returns an empty change feed of the table, with the named columns and then the feed's own. */
Changes *
feed_begin(Oid relid, List *names)
{
	Changes *changes = changes_begin(relid, names, false);
	TupleDesc desc = desc_select(changes->desc, changes->columns);

	for (int i = 0; i < FEED_COLUMN_COUNT; i++)
		desc = desc_add(desc, feed_columns[i].name, feed_columns[i].type);
	store_end(changes->rows);
	changes->rows = store_begin(psprintf(CHANGES_PREFIX "%u feed", relid), desc, false);
	changes->feed = true;
	return changes;
}

/* Returns the table's change feed from the list of Changes, or NULL. */
Changes *
feed_find(List *changes, Oid relid)
{
	ListCell *lc;

	foreach (lc, changes)
	{
		if (((Changes *) lfirst(lc))->feed && ((Changes *) lfirst(lc))->relid == relid)
			return lfirst(lc);
	}
	return NULL;
}

static bool
find_partner(Node *node, PartnerSearch *search)
{
	JoinExpr *join = (JoinExpr *) node;

	if (node && IsA(node, JoinExpr) && IsA(join->larg, RangeTblRef) &&
		IsA(join->rarg, RangeTblRef) && ((RangeTblRef *) join->larg)->rtindex == search->table)
	{
		search->partner = ((RangeTblRef *) join->rarg)->rtindex;
		return true;
	}
	return expression_tree_walker(node, find_partner, search);
}

static bool
gives_feed_columns(const RangeTblEntry *rte)
{
	List *outputs;

	if (rte->rtekind != RTE_SUBQUERY)
		return false;
	outputs = query_outputs(rte->subquery);
	if (list_length(outputs) != FEED_COLUMN_COUNT)
		return false;
	for (int i = 0; i < FEED_COLUMN_COUNT; i++)
	{
		if (exprType(list_nth(outputs, i)) != feed_columns[i].type)
			return false;
	}
	return true;
}

/*
 * Returns the entry of the one row that the feed's table is joined to.  Raises an error if there is
 * none, since anyone can write the stream marker without it.
 */
static RangeTblEntry *
partner_of(Query *query, int item)
{
	PartnerSearch search = {item};

	if (!find_partner((Node *) query->jointree, &search) ||
		!gives_feed_columns(rt_fetch(search.partner, query->rtable)))
		ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("a change feed must be written as STREAM(table) WITH (READCHANGEFEED)"));
	return rt_fetch(search.partner, query->rtable);
}

/* Returns whether this level of a query uses the time or the sequence of a feed's changes. */
bool
feed_order_is_used(Query *query)
{
	List *clauses = list_make3(query->targetList, query->jointree, query->havingQual);
	ListCell *lc;

	foreach (lc, pull_vars_of_level((Node *) clauses, 0))
	{
		Var *var = lfirst_node(Var, lc);
		RangeTblEntry *rte = rt_fetch(var->varno, query->rtable);

		if (gives_feed_columns(rte) && var->varattno != FEED_TYPE + 1 &&
			strcmp(strVal(linitial(rte->eref->colnames)), feed_columns[FEED_TYPE].name) == 0)
			return true;
	}
	return false;
}

/* Makes the item, which is a change feed, give the existing rows that sequence number. */
void
feed_number_existing(Query *query, int item, int64 sequence)
{
	Query *row = partner_of(query, item)->subquery;

	list_nth_node(TargetEntry, row->targetList, FEED_SEQUENCE)->expr = (Expr *) makeConst(
		INT8OID, -1, InvalidOid, sizeof(int64), Int64GetDatum(sequence), false, FLOAT8PASSBYVAL);
}

/*
 * Makes the table's entry read the changes, with the feed's columns after its own.  The row that it
 * is joined to takes them from there.
 */
static void
read_changes(Query *query, int item, const Changes *changes)
{
	RangeTblEntry *partner = partner_of(query, item);
	RangeTblEntry *table = rt_fetch(item, query->rtable);
	Query *rows = changes_query(changes, false);

	query_output_all(rows, list_copy_tail(rte_columns(linitial(rows->rtable), 1, 0),
										  list_length(changes->columns)));
	rte_become_subquery(query, table, rows);
	partner->subquery = query_new();
	partner->lateral = true;
	query_output_all(partner->subquery,
					 list_copy_tail(rte_columns(table, item, 1), changes->desc->natts));
}

/*
 * Makes the item read its table's change feed from the list of Changes.  Does nothing if the list
 * lacks it.
 */
void
feed_replace(Query *query, int item, List *changes)
{
	Changes *feed = feed_find(changes, rt_fetch(item, query->rtable)->relid);

	if (feed)
		read_changes(query, item, feed);
}
