/*
 * select.c
 *	  Making one of PostgreSQL's SELECTs of the clauses of one of Spark's.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/scansup.h"

#include "dialect/aggregates.h"
#include "dialect/parse.h"

/* A search through the items of a select list. */
typedef struct AggregateSearch
{
	List *aggregated; /* the names of the earlier items that have an aggregate */
	bool found_window;
} AggregateSearch;

static Node *
defer_as(const Parser *parser, PlaceholderKind kind, Node *expression, List *aliases)
{
	if (expression == NULL || parser->is_outline)
		return expression;
	return placeholder(kind, expression, aliases, exprLocation(expression));
}

/*
 * Returns a placeholder for an expression, which may be NULL.  It can name the aliases, which are
 * items of a select list, where no column has the name.
 */
Node *
defer(const Parser *parser, Node *expression, List *aliases)
{
	return defer_as(parser, PLACEHOLDER_COLUMNS_FIRST, expression, aliases);
}

/* Puts placeholders into the definition of a named window. */
void
defer_window(const Parser *parser, WindowDef *window)
{
	if (!parser->is_outline)
		window_defer(window, NIL);
}

/* Returns a FROM item for the query. */
Node *
from_subquery(SelectStmt *query, Alias *alias)
{
	RangeSubselect *item = makeNode(RangeSubselect);

	item->subquery = (Node *) query;
	item->alias = alias;
	return (Node *) item;
}

/* Returns a FROM item for the raw call. */
Node *
from_function(const Parser *parser, Node *call, Alias *alias)
{
	RangeFunction *item = makeNode(RangeFunction);

	item->functions = list_make1(list_make2(defer(parser, call, NIL), NIL));
	item->alias = alias;
	return (Node *) item;
}

/* Returns an alias for a FROM item to which the user has given none. */
Alias *
made_alias(Parser *parser, List *columns)
{
	return makeAlias(psprintf("unnamed %d", ++parser->names_made), columns);
}

/* Returns "SELECT value FROM item".  Without a value, nothing is selected. */
SelectStmt *
select_from(Node *value, Node *item)
{
	SelectStmt *query = makeNode(SelectStmt);

	if (value != NULL)
		query->targetList = list_make1(select_item(NULL, value, -1));
	query->fromClause = list_make1(item);
	return query;
}

/*
 * Returns a star.  The qualifier is a list of Strings, and the exceptions are ColumnRefs.  A plain
 * one is left to PostgreSQL if it has neither.
 */
Node *
star(List *qualifier, List *exceptions, bool is_plain, int location)
{
	ColumnRef *reference = makeNode(ColumnRef);

	reference->fields = qualifier;
	reference->location = location;
	if (!is_plain || qualifier != NIL || exceptions != NIL)
		return placeholder(PLACEHOLDER_STAR, (Node *) reference,
						   lappend(exceptions, makeNode(A_Star)), location);
	reference->fields = list_make1(makeNode(A_Star));
	return (Node *) reference;
}

/* Has a star give the columns that those Strings name before its others. */
void
star_lead_with(ColumnRef *reference, List *keys)
{
	if (placeholder_kind((Node *) reference) == PLACEHOLDER_NONE)
		reference->fields = ((ColumnRef *) star(NIL, NIL, false, reference->location))->fields;
	reference->fields = list_insert_nth(reference->fields, 2, keys);
}

static bool
has_star(List *items)
{
	ListCell *lc;

	foreach (lc, items)
	{
		if (lfirst_node(ResTarget, lc)->name == NULL)
			return true;
	}
	return false;
}

/* Returns the position that an expression in GROUP BY or ORDER BY stands for, or else NULL. */
static A_Const *
as_position(Node *expression)
{
	Const *literal = literal_in(expression);
	A_Const *position = makeNode(A_Const);

	if (literal == NULL || literal->consttype != INT4OID)
		return NULL;
	position->val.ival = *makeInteger(DatumGetInt32(literal->constvalue));
	position->location = literal->location;
	return position;
}

static bool
has_aggregate(Node *node, AggregateSearch *search)
{
	if (node == NULL || IsA(node, SelectStmt))
		return false;
	if (list_member(search->aggregated, makeString(pstrdup(plain_name(node)))))
		return true;
	if (IsA(node, FuncCall) && ((FuncCall *) node)->over != NULL)
		search->found_window = true;
	else if (IsA(node, FuncCall) && call_is_aggregate((FuncCall *) node))
		return true;
	return raw_expression_tree_walker(node, has_aggregate, search);
}

/* Returns the positions that GROUP BY ALL stands for. */
static List *
all_groups(List *items)
{
	AggregateSearch search = {0};
	List *groups = NIL;
	ListCell *lc;

	if (has_star(items))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg(NOT_SUPPORTED, "GROUP BY ALL with a star"), errhint("Name the columns."));
	foreach (lc, items)
	{
		ResTarget *item = lfirst(lc);

		search.found_window = false;
		if (has_aggregate(item->val, &search) || search.found_window)
			search.aggregated = lappend(search.aggregated, makeString(item->name));
		else
			groups = lappend(groups, analyzed(int_const(foreach_current_index(lc) + 1)));
	}
	return groups;
}

static List *
defer_groups(const Parser *parser, List *groups, List *aliases)
{
	List *deferred = NIL;
	ListCell *lc;

	foreach (lc, groups)
	{
		Node *group = lfirst(lc);

		if (IsA(group, GroupingSet))
			((GroupingSet *) group)->content =
				defer_groups(parser, ((GroupingSet *) group)->content, aliases);
		else if (IsA(group, RowExpr))
			((RowExpr *) group)->args = defer_groups(parser, ((RowExpr *) group)->args, aliases);
		else if (as_position(group) != NULL)
			group = (Node *) as_position(group);
		else
			group = defer(parser, group, aliases);
		deferred = lappend(deferred, group);
	}
	return deferred;
}

/* A key that is a window of time can be named like its function, as if it were a column. */
static List *
window_aliases(List *groups)
{
	ListCell *lc;

	foreach (lc, groups)
	{
		if (name_is_among(operation_name(lfirst(lc)), TIME_WINDOWS))
			return list_make1(select_item(operation_name(lfirst(lc)), lfirst(lc), -1));
	}
	return NIL;
}

/* Returns the items that have a name, other than those with the name of one of the keys. */
static List *
aliases_among(List *items, List *keys)
{
	List *aliases = NIL;
	ListCell *lc;

	foreach (lc, items)
	{
		ResTarget *item = lfirst(lc);

		if (item->name != NULL && !list_member(keys, column_named(item->name, -1)))
			aliases = lappend(aliases, item);
	}
	return aliases;
}

/* An item can name those before it.  To be sorted under DISTINCT, it must be its own sort key. */
static List *
defer_items(const Parser *parser, List *items, List *aliases, bool as_sort_keys)
{
	List *deferred = NIL;
	ListCell *lc;

	foreach (lc, items)
	{
		ResTarget *item = lfirst(lc);
		Node *value = item->val;

		if (item->name != NULL)
		{
			if (as_sort_keys)
				value = operation("collate binary", list_make1(value), item->location);
			value =
				defer(parser, operation("select item", list_make1(value), item->location), aliases);
			aliases = lappend(list_copy(aliases), item);
		}
		deferred = lappend(deferred, select_item(item->name, value, item->location));
	}
	return deferred;
}

/* Returns the sort keys that ORDER BY ALL stands for, or else the given ones. */
static List *
expand_order(List *order, List *items)
{
	SortBy *first = order != NIL ? linitial(order) : NULL;
	List *expanded = NIL;

	if (list_length(order) != 1 || strcmp(plain_name(first->node), "all") != 0)
		return order;
	if (has_star(items))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg(NOT_SUPPORTED, "ORDER BY ALL with a star"), errhint("Name the columns."));
	for (int i = 1; i <= list_length(items); i++)
	{
		expanded = lappend(expanded, copyObject(first));
		llast_node(SortBy, expanded)->node = analyzed(int_const(i));
	}
	return expanded;
}

/* The positions are those of the items.  After a star they are left to PostgreSQL. */
static List *
defer_order(const Parser *parser, List *order, List *items, List *aliases)
{
	ListCell *lc;

	order = expand_order(order, items);
	foreach (lc, order)
	{
		SortBy *key = lfirst(lc);
		A_Const *position = as_position(key->node);
		int number = position != NULL ? intVal(&position->val) : 0;

		if (position != NULL && (number < 1 || number > list_length(items) ||
								 has_star(list_truncate(list_copy(items), number))))
		{
			key->node = (Node *) position;
			continue;
		}
		if (position != NULL)
			key->node = list_nth_node(ResTarget, items, number - 1)->val;
		key->node = defer_as(
			parser, position != NULL ? PLACEHOLDER_COLUMNS_FIRST : PLACEHOLDER_ALIASES_FIRST,
			operation("sort key", list_make1(key->node), key->location), aliases);
	}
	return order;
}

/* Returns items that name the outputs of the query, as the first of its SELECTs gives them. */
static List *
outputs_by_name(SelectStmt *query)
{
	List *outputs = NIL;
	ListCell *lc;

	while (query->op != SETOP_NONE)
		query = query->larg;
	foreach (lc, query->targetList)
	{
		char *name = lfirst_node(ResTarget, lc)->name;

		outputs = lappend(outputs, select_item(name, name ? column_named(name, -1) : NULL, -1));
	}
	return outputs;
}

/*
 * Returns the query's rows in that order.  Its keys can name only the query's outputs.
 * The star also gives a set operation's decimals their precision.
 */
SelectStmt *
select_in_order(Parser *parser, SelectStmt *query, List *order)
{
	SelectStmt *outer = select_from(star(NIL, NIL, query->op == SETOP_NONE, -1),
									from_subquery(query, made_alias(parser, NIL)));

	outer->sortClause = defer_order(parser, order, outputs_by_name(query), NIL);
	return outer;
}

static Node *
conjunction(List *conditions)
{
	if (conditions == NIL)
		return NULL;
	return operation("and", conditions, exprLocation(linitial(conditions)));
}

/* Adds the value to the select list under a name of its own, and returns that name. */
static Node *
add_hidden_item(Parser *parser, SelectParts *parts, Node *value, List **hidden)
{
	char *name = psprintf("qualify %d", ++parser->names_made);

	parts->items = lappend(parts->items, select_item(name, value, exprLocation(value)));
	*hidden = lappend(*hidden, column_named(name, -1));
	return column_named(name, exprLocation(value));
}

/*
 * Returns whether the value is the alias of a window function.  If so, the item is made to refuse a
 * column of that name, which Spark might take instead.
 */
static bool
names_window_item(List *items, Node *value)
{
	ListCell *lc;

	foreach (lc, aliases_among(items, NIL))
	{
		ResTarget *item = lfirst(lc);

		if (strcmp(item->name, plain_name(value)) != 0)
			continue;
		if (IsA(item->val, FuncCall) && ((FuncCall *) item->val)->over != NULL)
			item->val = operation("qualify alias", list_make2(item->val, value), item->location);
		return strcmp(operation_name(item->val), "qualify alias") == 0;
	}
	return false;
}

/*
 * Returns QUALIFY's condition in terms of the select list, to which it adds what is missing.  A
 * comparison with a constant stays outside, because "row_number() <= 3" is maintained from that.
 */
static Node *
lift_condition(Parser *parser, SelectParts *parts, Node *condition, List **hidden)
{
	const char *name = operation_name(condition);
	List *operands = name[0] != '\0' ? ((FuncCall *) condition)->args : NIL;
	ListCell *lc;

	if (operands == NIL)
		return add_hidden_item(parser, parts, condition, hidden);
	if (strcmp(name, "and") != 0 &&
		!(name_is_among(name, "= < <= > >=") &&
		  (literal_in(linitial(operands)) != NULL || literal_in(llast(operands)) != NULL)))
		return add_hidden_item(parser, parts, condition, hidden);
	foreach (lc, operands)
	{
		if (literal_in(lfirst(lc)) == NULL && !names_window_item(parts->items, lfirst(lc)))
			lfirst(lc) = lift_condition(parser, parts, lfirst(lc), hidden);
	}
	return condition;
}

/* Returns whether a sort key is a position, ALL, or the name of an item. */
static bool
is_output(List *items, Node *key)
{
	ListCell *lc;

	foreach (lc, aliases_among(items, NIL))
	{
		if (strcmp(lfirst_node(ResTarget, lc)->name, plain_name(key)) == 0)
			return true;
	}
	return literal_in(key) != NULL || strcmp(plain_name(key), "all") == 0;
}

/* QUALIFY becomes the WHERE clause of an outer query, which also takes DISTINCT and ORDER BY. */
static SelectStmt *
assemble_qualified(Parser *parser, SelectParts *parts)
{
	List *distinct = parts->statement->distinctClause;
	List *order = parts->order;
	List *outputs = outputs_by_name(&(SelectStmt){.targetList = parts->items});
	List *hidden = NIL;
	Node *condition = lift_condition(parser, parts, parts->qualify, &hidden);
	SelectStmt *outer;
	ListCell *lc;

	foreach (lc, order)
	{
		SortBy *key = lfirst(lc);

		if (distinct == NIL && !is_output(outputs, key->node))
			key->node = add_hidden_item(parser, parts, key->node, &hidden);
	}
	parts->statement->distinctClause = parts->order = NIL;
	parts->qualify = NULL;
	outer = select_from(star(NIL, hidden, true, -1),
						from_subquery(select_assemble(parser, parts), made_alias(parser, NIL)));
	outer->whereClause = defer(parser, condition, NIL);
	outer->distinctClause = distinct;
	if (distinct != NIL && order != NIL)
		return select_in_order(parser, outer, order);
	outer->sortClause = defer_order(parser, order, outputs, NIL);
	return outer;
}

static bool
has_grouping_sets(List *groups)
{
	ListCell *lc;

	foreach (lc, groups)
	{
		if (IsA(lfirst(lc), GroupingSet))
			return true;
	}
	return false;
}

/* Spark leaves out the rows that have no time for a window(). */
static void
add_time_filters(SelectParts *parts)
{
	List *values = list_copy(parts->groups);
	ListCell *lc;

	foreach (lc, parts->items)
		values = lappend(values, lfirst_node(ResTarget, lc)->val);
	foreach (lc, values)
	{
		if (strcmp(operation_name(lfirst(lc)), "window") == 0 &&
			lfirst_node(FuncCall, lc)->args != NIL)
			parts->filters = list_append_unique(
				parts->filters,
				operation("window:timed", list_make1(linitial(lfirst_node(FuncCall, lc)->args)),
						  -1));
	}
}

/* Returns the SELECT that the parts make up, which has no LIMIT yet. */
SelectStmt *
select_assemble(Parser *parser, SelectParts *parts)
{
	SelectStmt *query = parts->statement;
	List *windows = window_aliases(parts->groups);
	List *having = parts->having != NULL ? list_make1(parts->having) : NIL;
	List *aliases;

	if (parts->groups_by_all && !parser->is_outline)
		parts->groups = all_groups(parts->items);
	parts->groups_by_all = false;
	if (parts->qualify != NULL)
		return assemble_qualified(parser, parts);
	if (query->distinctClause != NIL && parts->order != NIL && has_star(parts->items))
	{
		List *order = parts->order;

		parts->order = NIL;
		return select_in_order(parser, select_assemble(parser, parts), order);
	}

	add_time_filters(parts);

	/* Spark has no grand total of no rows. */
	if (has_grouping_sets(parts->groups))
		having = lappend(
			having, operation(">",
							  list_make2(operation("count", list_make1(analyzed(int_const(1))), -1),
										 analyzed(int_const(0))),
							  -1));
	aliases = list_concat_copy(windows, aliases_among(parts->items, NIL));
	query->targetList = defer_items(parser, parts->items, windows,
									query->distinctClause != NIL && parts->order != NIL);
	query->whereClause = defer(parser, conjunction(parts->filters), NIL);
	query->havingClause =
		defer_as(parser, PLACEHOLDER_ALIASES_FIRST, conjunction(having),
				 list_concat_copy(windows, aliases_among(parts->items, parts->groups)));
	query->groupClause = defer_groups(parser, parts->groups, aliases);
	query->sortClause = defer_order(parser, parts->order, parts->items, aliases);
	return query;
}

/* Deletes the expression's columns from the Strings.  Returns true if one is not plainly named. */
static bool
delete_used_names(Node *node, List **names)
{
	if (node == NULL || placeholder_kind(node) != PLACEHOLDER_NONE)
		return node != NULL && placeholder_kind(node) != PLACEHOLDER_ANALYZED;
	if (IsA(node, SubLink) || (IsA(node, ColumnRef) && plain_name(node)[0] == '\0'))
		return true;
	if (!IsA(node, ColumnRef))
		return raw_expression_tree_walker(node, delete_used_names, names);
	*names = list_delete(*names, linitial(((ColumnRef *) node)->fields));
	return false;
}

/* Returns the names of a FROM item's columns, or NIL if its text does not show them. */
static List *
written_columns(Node *item)
{
	RangeSubselect *subquery = (RangeSubselect *) item;
	List *names = NIL;
	ListCell *lc;

	if (!IsA(item, RangeSubselect))
		return NIL;
	if (subquery->alias->colnames != NIL)
		return list_copy(subquery->alias->colnames);
	foreach (lc, outputs_by_name((SelectStmt *) subquery->subquery))
	{
		if (lfirst_node(ResTarget, lc)->name == NULL)
			return NIL;
		names = lappend(names, makeString(lfirst_node(ResTarget, lc)->name));
	}
	return names;
}

/* Returns the aggregate over the rows that match.  Without any, even a count is NULL. */
static Node *
pivot_cell(FuncCall *aggregate, Node *match)
{
	FuncCall *cell = copyObject(aggregate);
	FuncCall *rows = (FuncCall *) operation("count", list_make1(analyzed(int_const(1))), -1);

	cell->agg_filter = rows->agg_filter = match;
	if (strcmp(operation_name((Node *) cell), "count") != 0)
		return (Node *) cell;
	return operation(
		"case", list_make2(operation(">", list_make2(rows, analyzed(int_const(0))), -1), cell), -1);
}

/*
 * Returns the query that a PIVOT of the FROM item stands for, which groups by the columns that the
 * clause does not use.  Returns NULL if the text does not show which those are.
 */
SelectStmt *
select_pivoted(Parser *parser, Node *item, const Pivot *pivot)
{
	SelectParts parts = {select_from(NULL, item)};
	List *keys = written_columns(item);
	ListCell *lc;

	if (keys == NIL ||
		delete_used_names((Node *) list_make2(pivot->column, pivot->aggregates), &keys))
		return NULL;
	foreach (lc, keys)
	{
		parts.groups = lappend(parts.groups, column_named(strVal(lfirst(lc)), -1));
		parts.items =
			lappend(parts.items, select_item(strVal(lfirst(lc)), llast(parts.groups), -1));
	}
	foreach (lc, pivot->values)
	{
		ResTarget *value = lfirst(lc);
		Node *match =
			operation("pivot:match", list_make2(pivot->column, value->val), value->location);
		ListCell *other;

		foreach (other, pivot->aggregates)
		{
			ResTarget *aggregate = lfirst(other);
			char *name = value->name;

			if (list_length(pivot->aggregates) > 1)
				name = psprintf("%s_%s", name, aggregate->name);
			name = downcase_truncate_identifier(name, (int) strlen(name), false);
			parts.items = lappend(
				parts.items,
				select_item(name, pivot_cell((FuncCall *) aggregate->val, match), value->location));
		}
	}
	return select_assemble(parser, &parts);
}
