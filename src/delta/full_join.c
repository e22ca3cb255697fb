/*
 * full_join.c
 *	  A FULL JOIN as a LEFT JOIN, and the rows of a RIGHT JOIN that found no partner.
 *
 * Each half has a side that is never null, which gives its stage a key.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parsetree.h"

#include "delta/inspect.h"
#include "delta/stage.h"
#include "util/compat.h"
#include "util/query.h"

/* Where the tree has a FULL JOIN that is not itself on a nullable side; or NULL. */
static Node **
find_full_join(Node **place)
{
	JoinExpr *join = (JoinExpr *) *place;
	Node **found = NULL;
	ListCell *lc;

	check_stack_depth();
	if (IsA(*place, FromExpr))
	{
		foreach (lc, ((FromExpr *) *place)->fromlist)
			found = found ? found : find_full_join((Node **) &lfirst(lc));
	}
	if (!IsA(*place, JoinExpr))
		return found;
	if (join->jointype == JOIN_FULL)
		return place;
	if (join->jointype != JOIN_RIGHT)
		found = find_full_join(&join->larg);
	return found || join->jointype == JOIN_LEFT ? found : find_full_join(&join->rarg);
}

/* "nulling" has the outer joins that can make the tree's items null. */
static List *
items_are_null(Query *query, Node *tree, Bitmapset *nulling)
{
	JoinExpr *join = (JoinExpr *) tree;
	Bitmapset *with_join;

	check_stack_depth();
	if (IsA(tree, RangeTblRef))
	{
		int item = ((RangeTblRef *) tree)->rtindex;
		Var *row = makeWholeRowVar(rt_fetch(item, query->rtable), item, 0, false);

		compat_set_nulling(row, nulling);
		return list_make1(expr_null_test((Expr *) row, IS_NULL));
	}
	with_join = bms_add_member(bms_copy(nulling), castNode(JoinExpr, tree)->rtindex);
	return list_concat(
		items_are_null(query, join->larg,
					   join->jointype == JOIN_RIGHT || join->jointype == JOIN_FULL ? with_join
																				   : nulling),
		items_are_null(query, join->rarg,
					   join->jointype == JOIN_LEFT || join->jointype == JOIN_FULL ? with_join
																				  : nulling));
}

static Query *
half(Query *query, JoinType type)
{
	Node **place;
	JoinExpr *join;
	Bitmapset *nullable = NULL;
	ListCell *lc;

	query = copyObject(query);
	place = find_full_join((Node **) &query->jointree);
	join = (JoinExpr *) *place;
	join->jointype = rt_fetch(join->rtindex, query->rtable)->jointype = type;
	if (type == JOIN_RIGHT)
		*place = (Node *) makeFromExpr(list_make1(join),
									   (Node *) make_ands_explicit(items_are_null(
										   query, join->larg, bms_make_singleton(join->rtindex))));
	foreach (lc, jointree_items(type == JOIN_LEFT ? join->rarg : join->larg, true))
		nullable = bms_add_member(nullable, lfirst_int(lc));
	return compat_forget_nulling(query, join->rtindex, nullable);
}

/* Two queries whose rows together are the query's, or NIL if it has no such join. */
List *
split_full_join(Query *query)
{
	if (find_full_join((Node **) &query->jointree) == NULL)
		return NIL;
	return list_make2(half(query, JOIN_LEFT), half(query, JOIN_RIGHT));
}
