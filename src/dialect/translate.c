/*
 * translate.c
 *	  From an expression of Spark's to an analyzed one of PostgreSQL's.
 *
 * PostgreSQL's analyzer calls this for each placeholder, when the columns in scope are known.  The
 * tree is translated from its leaves up, so each rule knows the types of its arguments.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "parser/analyze.h"
#include "parser/parse_clause.h"
#include "parser/parse_relation.h"
#include "utils/lsyscache.h"

#include "dialect/aggregates.h"
#include "dialect/dialect.h"
#include "query/query.h"

/* What lasts for a whole query. */
typedef struct Translation
{
	const DialectHost *host;
	List *values_columns; /* of VALUES, whose types have been found */
	List *values_types;	  /* a null constant of each of those */
} Translation;

/* Where an expression stands. */
typedef struct Scope
{
	ParseState *pstate;
	List *aliases;
	bool aliases_first;
} Scope;

/* The argument of the error context of a rule. */
typedef struct RuleContext
{
	ErrorContextCallback callback;
	ParseState *pstate;
	int location;
} RuleContext;

static Node *translate(const Scope *scope, Node *node);
static RowExpr *translate_star(ParseState *pstate, ColumnRef *star);

/* A rule's errors would otherwise have no position, or one in the SQL that the rule has written. */
static void
locate_error(void *argument)
{
	RuleContext *context = argument;

	errposition(0);
	parser_errposition(context->pstate, context->location);
}

static void
rule_context_push(RuleContext *context, ParseState *pstate, int location)
{
	*context = (RuleContext){{error_context_stack, locate_error, context}, pstate, location};
	error_context_stack = &context->callback;
}

/* Returns the item's name for the column.  One that differs only in case will do. */
static String *
column_spelling(const ParseNamespaceItem *item, const char *name)
{
	String *found = NULL;
	ListCell *lc;

	foreach (lc, item->p_names->colnames)
	{
		if (strcmp(strVal(lfirst(lc)), name) == 0)
			return lfirst(lc);
		if (pg_strcasecmp(strVal(lfirst(lc)), name) == 0)
			found = lfirst(lc);
	}
	return found;
}

/* The qualifier is no name, a table's, or one with a schema's and maybe a database's before it. */
static bool
item_answers_to(const ParseState *level, const ParseNamespaceItem *item, List *qualifier)
{
	int length = list_length(qualifier);

	if (item->p_lateral_only && !level->p_lateral_active)
		return false;
	if (length == 0)
		return item->p_cols_visible;
	if (!item->p_rel_visible || strcmp(item->p_names->aliasname, strVal(llast(qualifier))) != 0)
		return false;
	return length == 1 || (item->p_rte->rtekind == RTE_RELATION &&
						   strcmp(get_namespace_name(get_rel_namespace(item->p_rte->relid)),
								  strVal(list_nth(qualifier, length - 2))) == 0);
}

/*
 * Returns the column that the first of the names mean at that level of the query, and leaves those
 * of its fields.  Returns NULL if there is none.  As in Spark, a table comes before a struct.
 */
static Node *
find_column(const Scope *scope, const ParseState *level, List **names, int location)
{
	for (int length = Min(list_length(*names), 4) - 1; length >= 0; length--)
	{
		List *qualifier = list_truncate(list_copy(*names), length);
		ListCell *lc;

		foreach (lc, level->p_namespace)
		{
			String *column = column_spelling(lfirst(lc), strVal(list_nth(*names, length)));
			ColumnRef *reference;

			if (column == NULL || !item_answers_to(level, lfirst(lc), qualifier))
				continue;
			reference = makeNode(ColumnRef);
			reference->fields = lappend(qualifier, column);
			reference->location = location;
			*names = list_copy_tail(*names, length + 1);
			return native_raw(scope->pstate, (Node *) reference);
		}
	}
	return NULL;
}

/* Does the same for an alias, which stands for its expression. */
static Node *
find_alias(const Scope *scope, List **names)
{
	ListCell *lc;

	foreach (lc, scope->aliases)
	{
		ResTarget *item = lfirst(lc);
		Node *value;

		if (strcmp(item->name, strVal(linitial(*names))) != 0)
			continue;
		value = translate(&(Scope){scope->pstate, list_truncate(list_copy(scope->aliases),
																foreach_current_index(lc))},
						  item->val);
		if (scope->pstate->p_expr_kind == EXPR_KIND_SELECT_TARGET &&
			contain_volatile_functions(value))
			refuse(psprintf("using the random value \"%s\" in its own select list", item->name),
				   "Compute it in a subquery.");
		*names = list_copy_tail(*names, 1);
		return as_output(value);
	}
	return NULL;
}

static Node *
translate_name(const Scope *scope, ColumnRef *reference)
{
	List *names = reference->fields;
	Node *value = NULL;
	RuleContext context;
	ListCell *lc;

	if (scope->aliases_first || name_is_among(strVal(linitial(names)), TIME_WINDOWS))
		value = find_alias(scope, &names);
	for (ParseState *level = scope->pstate; level != NULL && value == NULL;
		 level = level->parentParseState)
	{
		value = find_column(scope, level, &names, reference->location);
		if (value == NULL && level == scope->pstate)
			value = find_alias(scope, &names);
	}
	if (value == NULL)
		errorMissingColumn(scope->pstate, list_length(names) > 1 ? strVal(linitial(names)) : NULL,
						   strVal(list_nth(names, list_length(names) > 1)), reference->location);
	rule_context_push(&context, scope->pstate, reference->location);
	if (IsA(value, Var))
		value = with_known_precision(scope->pstate, value);
	foreach (lc, names)
		value = field_of(scope->pstate, value, strVal(lfirst(lc)));
	error_context_stack = context.callback.previous;
	return value;
}

static List *
translate_all(const Scope *scope, List *nodes)
{
	List *values = NIL;
	ListCell *lc;

	foreach (lc, nodes)
		values = lappend(values, translate(scope, lfirst(lc)));
	return values;
}

/* Returns a subquery that stands for the values which IN looks among. */
static Node *
first_output(const SubLink *link)
{
	SubLink *output = makeNode(SubLink);

	output->subLinkType = EXPR_SUBLINK;
	output->subselect = link->subselect;
	return (Node *) output;
}

static Node *
translate_sublink(const Scope *scope, SubLink *link)
{
	Node *tested;

	/* The analyzer writes into the node, and an alias may be translated more than once. */
	link = copyObject(link);
	if (link->testexpr != NULL && strcmp(operation_name(link->testexpr), "row of") == 0)
	{
		RowExpr *row = makeNode(RowExpr);

		row->args = all_analyzed(translate_all(scope, ((FuncCall *) link->testexpr)->args));
		row->row_format = COERCE_IMPLICIT_CAST;
		row->location = link->location;
		link->testexpr = (Node *) row;
	}
	else if (link->testexpr != NULL)
		link->testexpr = analyzed(translate(scope, link->testexpr));
	tested = link->testexpr;
	link = castNode(SubLink, native_raw(scope->pstate, (Node *) link));
	if (link->subLinkType == ARRAY_SUBLINK &&
		kind_of(linitial(query_outputs((Query *) link->subselect))) == KIND_ARRAY)
		refuse("a lambda function that returns an array", "Put the array in a struct().");
	if (tested != NULL && !IsA(tested, RowExpr))
	{
		check_same_shape(scope->pstate, list_make2(placeholder_content(tested), link));
		check_comparable(scope->pstate, placeholder_content(tested), first_output(link), false);
	}
	return (Node *) link;
}

static Node *
translate_values_item(const Scope *scope, Node *value, FuncCall *column)
{
	Translation *translation = scope->pstate->p_ref_hook_state;
	int position = 0;

	while (position < list_length(translation->values_columns) &&
		   list_nth(translation->values_columns, position) != column)
		position++;
	if (position == list_length(translation->values_columns))
	{
		SqlType type = common_type(translate_all(scope, column->args));

		position = list_length(translation->values_columns);
		translation->values_columns = lappend(translation->values_columns, column);
		translation->values_types =
			lappend(translation->values_types, makeNullConst(type.oid, type.typmod, InvalidOid));
	}
	return as_output(spark_cast(scope->pstate, translate(scope, value),
								type_of(list_nth(translation->values_types, position)), false));
}

static const Rule *
find_rule(const Rule *rule, const char *name)
{
	while (rule->names != NULL && !name_is_among(name, rule->names))
		rule++;
	return rule->names != NULL ? rule : NULL;
}

/* The parser has given the names with spaces to what is not a function. */
static Node *
apply_rule(const Call *call)
{
	static const Rule *const tables[] = {operator_rules, nested_rules, function_rules,
										 aggregate_rules};
	const char *name = operation_name((Node *) call->raw);

	if (strcmp(name, "select item") == 0)
		return as_output(argument(call, 0));
	if (strcmp(name, "sort key") == 0)
		return sort_key(call->pstate, as_output(argument(call, 0)));
	if (strcmp(name, "collate binary") == 0)
		return in_binary_order(call->pstate, argument(call, 0));
	if (strcmp(name, "row of") == 0)
		refuse("a row of values in this place", "Compare each value, or use struct().");
	for (size_t i = 0; i < lengthof(tables); i++)
	{
		const Rule *rule = find_rule(tables[i], name);

		if (rule == NULL)
			continue;
		if (list_length(call->arguments) < rule->fewest ||
			list_length(call->arguments) > rule->most)
			refuse_call(call);
		if (tables[i] != aggregate_rules)
			check_no_clauses(call);
		return rule->translate(call);
	}
	return call_function(call);
}

/* A star gives its columns, and in a struct each comes after its name. */
static List *
translate_arguments(const Scope *scope, FuncCall *raw)
{
	List *values = NIL;
	ListCell *lc;

	foreach (lc, raw->args)
	{
		RowExpr *row;

		if (placeholder_kind(lfirst(lc)) != PLACEHOLDER_STAR)
		{
			values = lappend(values, translate(scope, lfirst(lc)));
			continue;
		}
		row = translate_star(scope->pstate, lfirst(lc));
		for (int i = 0; i < list_length(row->args); i++)
		{
			if (strcmp(operation_name((Node *) raw), "named_struct") == 0)
				values = lappend(values, string_const(strVal(list_nth(row->colnames, i))));
			values = lappend(values, list_nth(row->args, i));
		}
	}
	return values;
}

/* Translates an item of the select list that QUALIFY has been taken to mean by that name. */
static Node *
translate_qualified_item(const Scope *scope, Node *value, ColumnRef *name)
{
	List *names = name->fields;

	if (find_column(scope, scope->pstate, &names, name->location) != NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg(NOT_SUPPORTED, "a name in QUALIFY that is both a column's and an alias"),
				errhint("Choose another alias."),
				parser_errposition(scope->pstate, name->location));
	return translate(scope, value);
}

/* Gives the arguments the types that Spark has for them, where PostgreSQL holds them in others. */
static void
prepare_arguments(Call *call)
{
	bool has_decimal = false;
	ListCell *lc;

	if (call_is(call, "isnull isnotnull") || strcmp(call->name, "select item") == 0)
		return;
	foreach (lc, call->arguments)
	{
		lfirst(lc) = unwrapped_array(call->pstate, lfirst(lc));
		has_decimal |= kind_of(lfirst(lc)) == KIND_DECIMAL;
	}
	if (!has_decimal || find_rule(operator_rules, call->name) == NULL)
		return;
	foreach (lc, call->arguments)
	{
		if (is_tinyint(call->pstate, lfirst(lc)))
			lfirst(lc) = native_cast(lfirst(lc), decimal_type(TINYINT_DIGITS, 0));
	}
}

/* Arithmetic on tinyints is done on smallints, and has to overflow earlier. */
static bool
gives_tinyint(const Call *call, Node *result)
{
	ListCell *lc;

	if (exprType(result) != INT2OID ||
		!call_is(
			call,
			"+ - * % mod pmod try_add try_subtract try_multiply try_mod negative abs & | ^ ~ round bround"))
		return false;
	foreach (lc, call->arguments)
	{
		if (type_of(lfirst(lc)).oid == INT2OID && !is_tinyint(call->pstate, lfirst(lc)))
			return false;
	}
	return true;
}

static Node *
translate_call(const Scope *scope, FuncCall *raw)
{
	Call call = {scope->pstate, raw, strVal(llast(raw->funcname)), NIL, scope->aliases};
	Scope inner = *scope;
	RuleContext context;
	Node *result;

	if (strcmp(operation_name((Node *) raw), "values item") == 0)
		return translate_values_item(scope, linitial(raw->args), lsecond(raw->args));
	if (inner.aliases_first && raw->over == NULL && call_is_aggregate(raw))
		inner.aliases_first = false;
	if (strcmp(operation_name((Node *) raw), "qualify alias") == 0)
		return translate_qualified_item(scope, linitial(raw->args), lsecond(raw->args));
	call.arguments = translate_arguments(&inner, raw);
	rule_context_push(&context, scope->pstate, raw->location);
	prepare_arguments(&call);
	result = apply_rule(&call);
	if (gives_tinyint(&call, result))
		result = as_tinyint(scope->pstate, result, strncmp(call.name, "try_", strlen("try_")) == 0);
	error_context_stack = context.callback.previous;
	return result;
}

static Node *
translate(const Scope *scope, Node *node)
{
	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	if (placeholder_kind(node) == PLACEHOLDER_ANALYZED)
		return copyObject(placeholder_content(node));
	if (IsA(node, ColumnRef))
		return translate_name(scope, (ColumnRef *) node);
	if (IsA(node, SubLink))
		return translate_sublink(scope, (SubLink *) node);
	return translate_call(scope, castNode(FuncCall, node));
}

/* Returns the column that a qualified name in EXCEPT means. */
static Node *
excepted_column(ParseState *pstate, ColumnRef *exception)
{
	List *fields = exception->fields;
	Node *column = find_column(&(Scope){pstate}, pstate, &fields, exception->location);

	if (column == NULL)
		errorMissingColumn(pstate, strVal(linitial(fields)), strVal(llast(fields)),
						   exception->location);
	if (fields != NIL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg(NOT_SUPPORTED, "a struct's field in EXCEPT"),
				errhint("Leave the column out, and make a struct() of the other fields."),
				parser_errposition(pstate, exception->location));
	return column;
}

static void
leave_out(ParseState *pstate, RowExpr *row, ColumnRef *exception)
{
	const char *name = strVal(llast(exception->fields));
	Node *column = list_length(exception->fields) > 1 ? excepted_column(pstate, exception) : NULL;
	int before = list_length(row->args);

	for (int i = before - 1; i >= 0; i--)
	{
		if (pg_strcasecmp(strVal(list_nth(row->colnames, i)), name) != 0 ||
			(column != NULL && !equal(column, list_nth(row->args, i))))
			continue;
		row->args = list_delete_nth_cell(row->args, i);
		row->colnames = list_delete_nth_cell(row->colnames, i);
	}
	if (list_length(row->args) == before)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("column \"%s\" in EXCEPT does not exist", name),
				parser_errposition(pstate, exception->location));
}

static bool
holds_item(Node *tree, int index)
{
	JoinExpr *join = (JoinExpr *) tree;

	check_stack_depth();
	if (IsA(tree, RangeTblRef))
		return ((RangeTblRef *) tree)->rtindex == index;
	return join->rtindex == index || holds_item(join->larg, index) || holds_item(join->rarg, index);
}

/*
 * Returns the names of an item's columns in the order of Spark's t.*.  Each join with USING moves
 * its keys to the front, and those that its result does not show come before all that it shows.
 */
static List *
star_order(ParseState *pstate, int index, List *shown)
{
	List *hidden = NIL;
	ListCell *lc;

	foreach (lc, pstate->p_joinexprs)
	{
		JoinExpr *join = lfirst(lc);
		bool is_left = join != NULL && holds_item(join->larg, index);
		List *keys;

		if (join == NULL || !(is_left || holds_item(join->rarg, index)))
			continue;
		keys = list_intersection(join->usingClause, shown);
		shown = list_difference(shown, keys);
		if (join->jointype != JOIN_FULL && is_left == (join->jointype != JOIN_RIGHT))
			shown = list_concat(keys, shown);
		else
			hidden = list_concat(keys, hidden);
	}
	return list_concat(hidden, shown);
}

/* Puts the columns with those names first, in that order. */
static void
move_to_front(RowExpr *row, List *names)
{
	int placed = 0;
	ListCell *lc;

	foreach (lc, names)
	{
		for (int i = placed; i < list_length(row->args); i++)
		{
			String *name = list_nth(row->colnames, i);
			Node *column = list_nth(row->args, i);

			if (pg_strcasecmp(strVal(name), strVal(lfirst(lc))) != 0)
				continue;
			row->colnames = list_insert_nth(list_delete_nth_cell(row->colnames, i), placed, name);
			row->args = list_insert_nth(list_delete_nth_cell(row->args, i), placed++, column);
			break;
		}
	}
}

/* Answers a star with a row of its columns, which the analyzer expands. */
static RowExpr *
translate_star(ParseState *pstate, ColumnRef *star)
{
	ColumnRef *qualifier = (ColumnRef *) placeholder_content((Node *) star);
	ParseNamespaceItem *table = NULL;
	ParseExprKind outer = pstate->p_expr_kind;
	RowExpr *row;
	ListCell *lc;

	/* A select list's star is expanded outside any expression. */
	pstate->p_expr_kind = EXPR_KIND_SELECT_TARGET;
	foreach (lc, pstate->p_namespace)
	{
		if (qualifier->fields != NIL && item_answers_to(pstate, lfirst(lc), qualifier->fields))
			table = lfirst(lc);
	}
	if (table != NULL || qualifier->fields == NIL)
		row = ((Translation *) pstate->p_ref_hook_state)
				  ->host->star_columns(pstate, qualifier->fields, star->location);
	else
		row = fields_of(pstate, translate_name(&(Scope){pstate}, qualifier));
	if (table != NULL)
		move_to_front(row, star_order(pstate, table->p_rtindex, list_copy(row->colnames)));
	for (int i = 2; i < list_length(star->fields) - 1; i++)
	{
		Node *part = list_nth(star->fields, i);

		if (IsA(part, ColumnRef))
			leave_out(pstate, row, (ColumnRef *) part);
		else if (table != NULL || qualifier->fields == NIL)
			move_to_front(row, (List *) part);
	}
	foreach (lc, row->args)
	{
		/* Each set operation is read through a star, so this checks its structs. */
		check_same_shape(pstate, list_make1(lfirst(lc)));
		lfirst(lc) = with_known_precision(pstate, lfirst(lc));
	}
	pstate->p_expr_kind = outer;
	return row;
}

static Node *
resolve_placeholder(ParseState *pstate, ColumnRef *reference)
{
	PlaceholderKind kind = placeholder_kind((Node *) reference);

	if (kind == PLACEHOLDER_NONE)
		return NULL;
	if (kind == PLACEHOLDER_ANALYZED)
		return copyObject(placeholder_content((Node *) reference));
	if (kind == PLACEHOLDER_STAR)
		return (Node *) translate_star(pstate, reference);
	return translate(
		&(Scope){pstate, list_copy_tail(reference->fields, 2), kind == PLACEHOLDER_ALIASES_FIRST},
		placeholder_content((Node *) reference));
}

/* Spark has casts that PostgreSQL lacks, so a query with these errors may well be right. */
static void
refuse_type_error(void *argument)
{
	int code = geterrcode();

	if (code == ERRCODE_COLLATION_MISMATCH)
	{
		errcode(ERRCODE_FEATURE_NOT_SUPPORTED);
		errhint("Spark's dialect has no COLLATE. Write this query in PostgreSQL's SQL.");
	}
	if (code != ERRCODE_DATATYPE_MISMATCH && code != ERRCODE_UNDEFINED_FUNCTION &&
		code != ERRCODE_AMBIGUOUS_FUNCTION && code != ERRCODE_CANNOT_COERCE)
		return;
	errcode(ERRCODE_FEATURE_NOT_SUPPORTED);
	errhint("Cast the values to the types that you mean.");
}

/* PostgreSQL has chosen the types of a set operation's columns, and may have chosen others. */
static void
check_set_operation(Query *query)
{
	ListCell *item;
	ListCell *lc;

	foreach (lc, query_outputs(query))
	{
		SqlType type = type_of(lfirst(lc));

		foreach (item, query->rtable)
		{
			Query *arm = lfirst_node(RangeTblEntry, item)->subquery;
			Node *given =
				arm != NULL ? list_nth(query_outputs(arm), foreach_current_index(lc)) : NULL;

			if (given != NULL && type.oid == FLOAT4OID && exprType(given) != FLOAT4OID)
				refuse("a set operation on a float and another type", "Cast both to double.");
		}
	}
}

/* A position after a star is left to PostgreSQL, which has sorted by the column as it is. */
static void
sort_as_spark(Query *query, SortGroupClause *clause)
{
	Node *column = get_sortgroupclause_expr(clause, query->targetList);
	Node *key = sort_key(NULL, column);
	TargetEntry *entry;

	if (key == column)
		return;
	Assert(query->distinctClause == NIL && query->setOperations == NULL);
	entry = makeTargetEntry((Expr *) copyObject(key),
							(AttrNumber) (list_length(query->targetList) + 1), NULL, true);
	query->targetList = lappend(query->targetList, entry);
	clause->tleSortGroupRef = assignSortGroupRef(entry, query->targetList);
}

/* These are the places where PostgreSQL has made a choice without asking for a translation. */
static void
check_level(Query *query)
{
	ListCell *lc;

	if (query->hasTargetSRFs && query->hasWindowFuncs)
		refuse("a generator beside a window function", "Move the generator to a LATERAL VIEW.");
	if (query->setOperations != NULL)
		check_set_operation(query);
	foreach (lc, query->sortClause)
		sort_as_spark(query, lfirst(lc));
}

/*
 * Analyzes a SELECT that has parts from dialect_parse_query() or dialect_parse_expression().  A
 * star may have left fields of rows in the result.
 */
Query *
dialect_analyze(ParseState *pstate, RawStmt *statement, const DialectHost *host)
{
	ErrorContextCallback callback = {error_context_stack, refuse_type_error};
	Translation translation = {host};
	Query *query;
	ListCell *lc;

	pstate->p_pre_columnref_hook = resolve_placeholder;
	pstate->p_ref_hook_state = &translation;
	error_context_stack = &callback;
	query = transformTopLevelStmt(pstate, statement);
	error_context_stack = callback.previous;
	foreach (lc, query_levels(query))
		check_level(lfirst(lc));
	return query;
}
