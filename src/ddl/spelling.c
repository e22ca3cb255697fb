/*
 * spelling.c
 *	  From a query or expression as the user wrote it to one that PostgreSQL can parse.
 *
 * Streams and Lakeflow's spellings are rewritten token by token.  All else is copied.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"

#include "ddl/cursor.h"
#include "ddl/spelling.h"
#include "ddl/temporary.h"
#include "source/stream.h"

#define SINGULAR_UNITS "second minute hour day month year"
#define OTHER_UNITS                                                                                \
	"microsecond microseconds millisecond milliseconds seconds minutes hours days week weeks months years"

typedef struct Respelling
{
	Cursor cursor;
	SqlText *text;
	List *temporary_views;
	Respelled found;
} Respelling;

static Token
ahead(const Respelling *state, int distance)
{
	return fragment_token(state->cursor.fragment, state->cursor.next + distance);
}

/* Writes SQL in the place of the next tokens. */
static void
replace(Respelling *state, int count, const char *sql)
{
	sql_text_add(state->text, state->cursor.fragment, state->cursor.next, sql);
	state->cursor.next += count;
}

static void
copy_range(Respelling *state, int from, int to)
{
	appendStringInfoChar(&state->text->sql, ' ');
	for (int i = from; i < to; i++)
		sql_text_add(state->text, state->cursor.fragment, i, NULL);
}

/* PostgreSQL would read INTERVAL '3' MINUTES as three seconds with an alias. */
static bool
respell_interval(Respelling *state)
{
	int sign = token_is_among(ahead(state, 1), "- +");
	Token amount = ahead(state, 1 + sign);
	Token unit = ahead(state, 2 + sign);

	if (!token_is(ahead(state, 0), "interval") ||
		(amount.kind != TOKEN_NUMBER && amount.kind != TOKEN_STRING))
		return false;
	if (!token_is_among(unit, OTHER_UNITS) &&
		!(amount.kind == TOKEN_NUMBER && token_is_among(unit, SINGULAR_UNITS)))
		return false;
	if (amount.value[strspn(amount.value, "0123456789.+- ")] != '\0')
		return false;
	replace(state, 3 + sign,
			psprintf("INTERVAL %s ",
					 quote_literal_cstr(psprintf("%s%s %s", sign ? ahead(state, 1).value : "",
												 amount.value, unit.value))));
	return true;
}

static bool
respell_clock(Respelling *state)
{
	if (!looking_at(&state->cursor, "current_date ( )") &&
		!looking_at(&state->cursor, "current_timestamp ( )"))
		return false;
	replace(state, 3, psprintf("%s ", ahead(state, 0).sql));
	return true;
}

static bool
respell_star_except(Respelling *state)
{
	Cursor cursor = {state->cursor.fragment, state->cursor.next + 2};
	List *names;
	ListCell *lc;

	/* "t.* EXCEPT (SELECT ...)" is a set operation. */
	if (!looking_at(&state->cursor, "* except (") ||
		token_is_among(ahead(state, 3), "select with table ("))
		return false;
	names = script_split(take_brackets(&cursor), ",");
	foreach (lc, names)
	{
		Cursor name = {*(Fragment *) lfirst(lc)};

		take_identifier(&name, "a column's name");
		expect_end(&name, "\",\" or \")\"");
	}
	replace(state, cursor.next - state->cursor.next,
			psprintf("\"" EXCEPT_MARKER "%d\".*", list_length(state->found.exceptions)));
	state->found.exceptions = lappend(state->found.exceptions, names);
	return true;
}

/* Returns whether the stream skips changes, given whether it did so far. */
static bool
take_stream_options(Cursor *cursor, bool skip_changes)
{
	ListCell *lc;

	refuse_unbuilt(cursor, "watermark");
	if (!take(cursor, "with"))
		return skip_changes;
	foreach (lc, script_split(take_brackets(cursor), ","))
	{
		Cursor option = {*(Fragment *) lfirst(lc)};
		char *name = take_loose_text(&option, "an option");

		if (pg_strcasecmp(name, "readchangefeed") == 0)
			not_supported(option.fragment, 0, "READCHANGEFEED");
		if (pg_strcasecmp(name, "skipchangecommits") != 0)
			ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
					errmsg("unrecognized stream option \"%s\"", name),
					errhint("The only option is SKIPCHANGECOMMITS."), error_at(option.fragment, 0));
		skip_changes = true;
		if (take(&option, "=") &&
			!parse_bool(take_loose_text(&option, "true or false"), &skip_changes))
			syntax_error(option.fragment, option.next - 1, "true or false");
		expect_end(&option, "\",\" or \")\"");
	}
	refuse_unbuilt(cursor, "watermark");
	return skip_changes;
}

/* STREAM only confirms what the view is. */
static void
check_view_streams(const Cursor *cursor, Fragment name, const TemporaryView *view)
{
	if (!query_reads_stream(view->query))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot read \"%s\" as a stream", view->name),
				errdetail("The temporary view reads no stream."),
				errhint("Write STREAM(...) in the view's query too."), error_at(name, 0));
	if (looking_at(cursor, "with ("))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a stream of a temporary view takes no options"),
				errhint("Give them to the stream in the view's query."),
				error_at(cursor->fragment, cursor->next));
}

static void
skip_alias(Cursor *cursor)
{
	if (!take(cursor, "as") && !token_can_be_alias(peek(cursor)))
		return;
	take_identifier(cursor, "an alias");
	if (looking_at(cursor, "("))
		take_brackets(cursor);
}

/* Called where a table may stand. */
static bool
respell_stream(Respelling *state)
{
	Cursor *cursor = &state->cursor;
	bool bracketed = token_is(ahead(state, 1), "(");
	Fragment name;
	RangeVar *relation;
	bool skip_changes;
	int from;

	if (!token_is(ahead(state, 0), "stream") || !token_can_be_alias(ahead(state, 1 + bracketed)))
		return false;
	replace(state, 1 + bracketed, "");
	name = rest_of(cursor);
	from = cursor->next;
	relation = take_relation(cursor);
	if (looking_at(cursor, "("))
		not_supported(name, 0, psprintf("a stream from %s()", relation->relname));
	name = fragment_slice(name, 0, cursor->next - from);
	copy_range(state, from, cursor->next);
	if (bracketed)
		expect(cursor, ")");
	if (temporary_view_find(state->temporary_views, relation))
	{
		check_view_streams(cursor, name, temporary_view_find(state->temporary_views, relation));
		appendStringInfoChar(&state->text->sql, ' ');
		return true;
	}
	state->found.streams = lappend(state->found.streams, fragment_keep(name));
	skip_changes = take_stream_options(cursor, false);
	from = cursor->next;
	skip_alias(cursor);
	copy_range(state, from, cursor->next);
	appendStringInfoString(&state->text->sql,
						   stream_marker_sql(take_stream_options(cursor, skip_changes)));
	return true;
}

/* Up to the closing bracket or the end.  "in_from" tells that the brackets stand where a table may.
 */
static void
respell_level(Respelling *state, bool in_from)
{
	bool at_table = in_from;
	bool in_select = false;

	check_stack_depth();
	while (ahead(state, 0).kind != TOKEN_END && !token_is_among(ahead(state, 0), ") ]"))
	{
		Token token = ahead(state, 0);
		bool is_label = token_is_among(ahead(state, -1), ". as");
		bool was_at_table = at_table;

		at_table = false;
		if (token_is(token, ";"))
			syntax_error(state->cursor.fragment, state->cursor.next,
						 "one query or expression, without a semicolon");
		if ((was_at_table && respell_stream(state)) || respell_star_except(state) ||
			(!is_label && (respell_interval(state) || respell_clock(state))))
			continue;
		if (token_is_among(token, "( ["))
		{
			replace(state, 1, NULL);
			respell_level(state, was_at_table);
			if (ahead(state, 0).kind == TOKEN_END)
				syntax_error(state->cursor.fragment, state->cursor.next, "a closing bracket");
		}
		else if (!is_label)
		{
			in_select |= token_is(token, "select");
			if (token_is(token, "from") && in_select && !token_is(ahead(state, -1), "distinct"))
				in_from = at_table = true;
			else if (
				token_is_among(
					token,
					"select values where group having window order limit offset fetch for union intersect except") ||
				(was_at_table && token_is(token, "with")))
				in_from = false;
			else
				at_table = in_from && token_is_among(token, ", join");
		}
		replace(state, 1, NULL);
	}
}

/* Adds the fragment to the text.  Its brackets are balanced, so it cannot reach outside itself. */
Respelled
respell(SqlText *text, Fragment fragment, List *temporary_views)
{
	Respelling state = {{fragment}, text, temporary_views};

	respell_level(&state, false);
	expect_end(&state.cursor, "no closing bracket without an opening one");

	/* An error at what follows is at the fragment's end. */
	sql_text_add(text, fragment, fragment.count, NULL);
	return state.found;
}
