/*
 * plain.c
 *	  PostgreSQL's own statements and clauses, where they have parts in Spark's dialect.
 *
 * PostgreSQL analyzes a view, a function and a table's constraints itself.  So their queries and
 * expressions are translated first, and handed to it as its own SQL.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "parser/parse_type.h"
#include "parser/parser.h"
#include "utils/builtins.h"

#include "analyze/analyze.h"
#include "analyze/plain.h"
#include "dialect/dialect.h"
#include "pg/identity.h"
#include "query/casts.h"
#include "query/deparse.h"
#include "source/stream.h"
#include "syntax/cursor.h"

#define CONSTRAINT_WORDS "constraint check primary foreign unique exclude"

static bool
creates(Fragment statement, const char *what)
{
	Cursor cursor = {statement};

	return (take(&cursor, "create or replace") || take(&cursor, "create")) &&
		   looking_at(&cursor, what);
}

/*
 * Returns a view's query or a function's RETURN value if it is in the dialect, or else no tokens.
 */
Fragment
plain_spark_body(Fragment statement)
{
	int start = statement.count;

	if (fragment_is_spark(statement) && creates(statement, "view"))
		start = find_phrase(&(Cursor){statement}, "as") + 1;
	else if (fragment_is_spark(statement) && creates(statement, "function"))
		start = find_phrase(&(Cursor){statement}, "return") + 1;
	return fragment_slice(statement, Min(start, statement.count), statement.count);
}

/* Returns the statement's SQL, with a stand-in for a body that PostgreSQL could not parse. */
SqlText *
plain_outline(Fragment statement)
{
	Fragment body = plain_spark_body(statement);
	int count = statement.count - body.count;
	SqlText *text = sql_text_begin("");

	for (int i = 0; i < count; i++)
	{
		Cursor cursor = {statement, i};
		bool in_function = body.count > 0 && creates(statement, "function");

		if (in_function && (token_is(fragment_token(statement, i - 1), "returns") ||
							token_is_among(fragment_token(statement, i - 2), "( ,")))
			respell_type(fragment_slice(statement, i, count));

		/* These only describe one of Spark's functions. */
		if (in_function && looking_at(&cursor, "comment") &&
			fragment_token(statement, i + 1).kind == TOKEN_STRING)
			i++;
		else if (in_function && (take(&cursor, "not deterministic") ||
								 take(&cursor, "deterministic") || take(&cursor, "contains sql")))
			i = cursor.next - 1;
		else
			sql_text_add(text, statement, i, NULL);
	}
	if (body.count > 0)
		sql_text_add(text, statement, count, creates(statement, "view") ? " SELECT " : " NULL ");
	sql_text_add(text, statement, statement.count, NULL);
	return text;
}

static Node *
parse_select(const char *sql)
{
	return linitial_node(RawStmt, raw_parser(sql, RAW_PARSE_DEFAULT))->stmt;
}

/* The text has to be read under the settings that it was printed for, and so sets them. */
static Node *
translate_view(ViewStmt *view, Fragment body)
{
	Query *query = casts_unmark(analyze_query(body, &(QueryScope){0}));
	Deparsed text;

	if (query_reads_stream(query))
		not_supported(body, 0, "a stream in a view that is not temporary");
	dialect_check_outputs(query);
	text = deparse(query);
	view->query = parse_select(text.sql);
	settings_apply_portable();
	setting_apply("search_path", text.search_path);
	return (Node *) view;
}

/* Returns whether the function has a parameter of that name that is declared as a tinyint. */
static bool
is_tinyint_parameter(Fragment statement, const char *name)
{
	int end = find_phrase(&(Cursor){statement}, "returns");

	for (int i = 0; i + 1 < end; i++)
	{
		if (token_is_name(statement.tokens[i]) &&
			strcmp(token_name(statement.tokens[i]), name) == 0 &&
			token_is_among(statement.tokens[i + 1], "tinyint byte"))
			return true;
	}
	return false;
}

static void
add_parameter(StringInfo columns, Fragment statement, const FunctionParameter *parameter)
{
	Oid oid;
	int32 typmod;
	char *value;

	typenameTypeIdAndMod(NULL, parameter->argType, &oid, &typmod);
	value = psprintf("NULL::%s", format_type_extended(oid, typmod, FORMAT_TYPE_TYPEMOD_GIVEN));
	if (is_tinyint_parameter(statement, parameter->name))
		value = psprintf(SPARK_SCHEMA "._tinyint(%s, false)", value);
	appendStringInfo(columns, "%s%s AS %s", columns->len > 0 ? ", " : "", value,
					 quote_identifier(parameter->name));
}

static bool
has_option(const CreateFunctionStmt *function, const char *name)
{
	ListCell *lc;

	foreach (lc, function->options)
	{
		if (strcmp(lfirst_node(DefElem, lc)->defname, name) == 0)
			return true;
	}
	return false;
}

/* Returns the index after the name and modifiers of the type that starts at that index. */
static int
type_end(Fragment declaration, int first)
{
	if (token_is(fragment_token(declaration, first + 1), "("))
		return fragment_closing(declaration, first + 1) + 1;
	return first + 1;
}

/* Spark casts a value to its declared type by its own rules.  The type starts at that index. */
static Fragment
cast_to_declared(Fragment value, Fragment declaration, int first)
{
	Fragment type = fragment_slice(declaration, first, type_end(declaration, first));

	return fragment_wrap("cast(", value, psprintf("AS %s)", fragment_written_text(type)));
}

static Node *
translate_function(CreateFunctionStmt *function, Fragment statement)
{
	Fragment body = plain_spark_body(statement);
	StringInfo columns = makeStringInfo();
	SelectStmt *select;
	bool is_immutable;
	ListCell *lc;

	if (function->returnType == NULL || function->returnType->setof ||
		token_is(body.tokens[0], "select"))
		not_supported(body, 0, "a function in Spark's dialect that returns a query");
	foreach (lc, function->parameters)
	{
		if (lfirst_node(FunctionParameter, lc)->name != NULL)
			add_parameter(columns, statement, lfirst(lc));
	}

	body = cast_to_declared(body, statement, find_phrase(&(Cursor){statement}, "returns") + 1);
	select = (SelectStmt *) parse_select(
		psprintf("SELECT " SPARK_SCHEMA "._returned(%s)",
				 spark_expression_sql(body, columns->data, &is_immutable)));
	castNode(ReturnStmt, function->sql_body)->returnval =
		linitial_node(ResTarget, select->targetList)->val;

	/* Spark infers this, and a view that calls the function is incremental only with it. */
	if (is_immutable && !has_option(function, "volatility"))
		function->options = lappend(
			function->options, makeDefElem("volatility", (Node *) makeString("immutable"), -1));
	return (Node *) function;
}

/*
 * Returns a copy of the parsed outline with the body in it, or the outline itself if that is all.
 * The caller has begun a GUC level, in which it is to run the result.
 */
Node *
plain_translate(Node *outline, Fragment statement)
{
	Fragment body = plain_spark_body(statement);

	if (body.count == 0)
		return outline;
	if (IsA(outline, ViewStmt))
		return translate_view((ViewStmt *) copyObject(outline), body);
	return translate_function(castNode(CreateFunctionStmt, copyObject(outline)), statement);
}

/* Returns a select list with a NULL for each of the declared columns. */
static char *
declared_columns(List *elements)
{
	StringInfo columns = makeStringInfo();
	ListCell *lc;

	foreach (lc, elements)
	{
		Fragment *element = lfirst(lc);

		if (element->count < 2 || token_is_among(element->tokens[0], CONSTRAINT_WORDS))
			continue;
		appendStringInfo(columns, "%sNULL::%s AS %s", columns->len > 0 ? ", " : "",
						 fragment_text(fragment_slice(*element, 1, type_end(*element, 1))),
						 element->tokens[0].sql);
	}
	return columns->data;
}

/* Returns the index after the expression that starts at that index, or zero if none does. */
static int
expression_end(Fragment element, int start)
{
	static const char *const clauses[] = {"not null",	 "comment",		"constraint", "check",
										  "primary key", "foreign key", "references", "unique"};
	Cursor cursor = {element, start};
	int end = element.count;

	if (token_is_among(fragment_token(element, start - 2), "check as") &&
		token_is(element.tokens[start - 1], "("))
		return fragment_closing(element, start - 1);
	if (!token_is(element.tokens[start - 1], "default") ||
		token_is(fragment_token(element, start - 2), "by"))
		return 0;
	for (size_t i = 0; i < lengthof(clauses); i++)
		end = Min(end, find_phrase(&cursor, clauses[i]));
	return end;
}

/* Returns PostgreSQL's SQL for the element's expression between those indexes. */
static char *
translate_expression(Fragment element, int start, int end, const char *columns)
{
	Fragment value = fragment_slice(element, start, end);
	bool is_default = token_is(element.tokens[start - 1], "default");
	bool is_generated = !is_default && token_is(element.tokens[start - 2], "as");
	bool is_immutable;
	char *sql;

	if ((is_default || is_generated) && !token_is(element.tokens[2], "<"))
		value = cast_to_declared(value, element, 1);
	sql = spark_expression_sql(value, columns, &is_immutable);
	if (is_generated && !is_immutable)
		refuse_feature(&(Cursor){element, start},
					   "a generated column that depends on the time zone or the clock",
					   "Compute it in the query.");
	return sql;
}

/*
 * Returns the elements with each CHECK, DEFAULT and generated value in PostgreSQL's SQL.  A
 * tinyint, which is held in a smallint, gets a CHECK of its range.
 */
List *
plain_translate_elements(List *elements)
{
	List *translated = NIL;
	ListCell *lc;

	foreach (lc, elements)
	{
		Fragment *element = fragment_keep(fragment_wrap("", *(Fragment *) lfirst(lc), ""));

		for (int i = 2; i < element->count && fragment_is_spark(*element); i++)
		{
			int end = expression_end(*element, i);
			char *sql;

			if (end <= i)
				continue;
			sql = translate_expression(*element, i, end, declared_columns(elements));
			for (; i < end; i++)
			{
				element->tokens[i] = (Token){TOKEN_STRING, sql, sql, element->tokens[i].start,
											 element->tokens[i].end};
				sql = "";
			}
		}
		if (fragment_token(*element, 1).is_spark &&
			token_is_among(element->tokens[1], "tinyint byte") &&
			!token_is_among(element->tokens[0], CONSTRAINT_WORDS))
			*element = fragment_wrap("", *element,
									 psprintf("CHECK (%s BETWEEN -128 AND 127)",
											  quote_identifier(token_name(element->tokens[0]))));
		translated = lappend(translated, element);
	}
	return translated;
}
