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
#include "util/identity.h"

#define SINGULAR_UNITS "second minute hour day month year"
#define OTHER_UNITS                                                                                \
	"microsecond microseconds millisecond milliseconds seconds minutes hours days week weeks months years"

typedef struct Respelling
{
	Cursor cursor;
	SqlText *text;
	List *temporary_views;
	Fragment window; /* the call of window() or session_window() in the SELECT at hand */
	int watermarks;
	Respelled found;
} Respelling;

static void respell_level(Respelling *state, bool in_from);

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
copy_part(Respelling *state, Fragment part)
{
	appendStringInfoChar(&state->text->sql, ' ');
	for (int i = 0; i < part.count; i++)
		sql_text_add(state->text, part, i, NULL);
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

/* Absent if there is none. */
static Fragment
take_alias(Cursor *cursor)
{
	int first = cursor->next;

	if (take(cursor, "as") ||
		(token_can_be_alias(peek(cursor)) && !looking_at(cursor, "watermark")))
	{
		take_identifier(cursor, "an alias");
		if (looking_at(cursor, "("))
			take_brackets(cursor);
	}
	return fragment_slice(cursor->fragment, first, cursor->next);
}

static void
respell_part(Respelling *state, Fragment part)
{
	Cursor outer = state->cursor;

	state->cursor = (Cursor){part};
	respell_level(state, false);
	state->cursor = outer;
}

/* What follows WATERMARK: the column, and then the delay.  Absent if the word is. */
static Fragment
take_watermark(Cursor *cursor)
{
	int first = cursor->next + 1;

	if (!take(cursor, "watermark"))
		return (Fragment){0};
	take_identifier(cursor, "a column's name");
	expect(cursor, "delay of interval");
	if (peek(cursor).kind != TOKEN_NUMBER && peek(cursor).kind != TOKEN_STRING)
		syntax_error(cursor->fragment, cursor->next, "a delay, such as 5 MINUTES");
	cursor->next++;
	if (token_is_among(peek(cursor), SINGULAR_UNITS " " OTHER_UNITS))
		cursor->next++;
	else if (cursor->fragment.tokens[cursor->next - 1].kind == TOKEN_NUMBER)
		syntax_error(cursor->fragment, cursor->next, "SECONDS, MINUTES, HOURS or DAYS");
	return fragment_slice(cursor->fragment, first, cursor->next);
}

/* Ends the brackets that the stream stands in.  See source/window.c. */
static void
add_watermark(Respelling *state, Fragment watermark)
{
	sql_text_add(state->text, watermark, 0,
				 psprintf(" JOIN (SELECT) \"pipeline watermark %d\" ON " SUPPORT_SCHEMA
						  ".watermark(",
						  ++state->watermarks));
	sql_text_add(state->text, watermark, 0, NULL);
	appendStringInfoString(&state->text->sql, ", ");
	respell_part(state, fragment_slice(watermark, 3, watermark.count));
	appendStringInfoString(&state->text->sql, ")) ");
}

/* Called where a table may stand.  The alias may come before the options and the watermark. */
static bool
respell_stream(Respelling *state)
{
	Cursor *cursor = &state->cursor;
	bool bracketed = token_is(ahead(state, 1), "(");
	int first = cursor->next + 1 + bracketed;
	Fragment watermark = {0};
	Fragment alias = {0};
	bool skip_changes = false;
	TemporaryView *view;
	RangeVar *relation;
	Fragment name;

	if (!token_is(ahead(state, 0), "stream") || !token_can_be_alias(ahead(state, 1 + bracketed)))
		return false;
	replace(state, 1 + bracketed, "");
	relation = take_relation(cursor);
	name = fragment_slice(cursor->fragment, first, cursor->next);
	if (looking_at(cursor, "("))
		not_supported(name, 0, psprintf("a stream from %s()", relation->relname));
	if (bracketed)
		expect(cursor, ")");
	view = temporary_view_find(state->temporary_views, relation);
	for (int pass = 0; pass < 2; pass++)
	{
		if (view)
			check_view_streams(cursor, name, view);
		skip_changes = take_stream_options(cursor, skip_changes);
		watermark = watermark.count > 0 ? watermark : take_watermark(cursor);
		alias = alias.count > 0 ? alias : take_alias(cursor);
	}
	appendStringInfoString(&state->text->sql, watermark.count > 0 ? " (" : "");
	copy_part(state, name);
	copy_part(state, alias);
	appendStringInfoString(&state->text->sql, view ? " " : stream_marker_sql(skip_changes));
	if (watermark.count > 0)
		add_watermark(state, watermark);
	if (view == NULL)
		state->found.streams = lappend(state->found.streams, fragment_keep(name));
	return true;
}

static bool
is_window_call(Fragment fragment, int index)
{
	return token_is_among(fragment_token(fragment, index), "window session_window") &&
		   token_is(fragment_token(fragment, index + 1), "(") &&
		   !token_is_among(fragment_token(fragment, index - 1), ". as");
}

/* The last in the SELECT that starts here, so GROUP BY's if it has one.  Absent if there is none.
 */
static Fragment
find_window_call(Cursor cursor)
{
	Fragment found = {0};

	for (; peek(&cursor).kind != TOKEN_END &&
		   !token_is_among(peek(&cursor), ") ] union intersect order");
		 cursor.next++)
	{
		if (is_window_call(cursor.fragment, cursor.next))
			found = fragment_slice(cursor.fragment, cursor.next,
								   fragment_closing(cursor.fragment, cursor.next + 1) + 1);
		if (token_is_among(peek(&cursor), "( ["))
			cursor.next = fragment_closing(cursor.fragment, cursor.next);
	}
	return found;
}

/* The word alone stands for the call, or else for a column.  WINDOW before a name is PostgreSQL's.
 */
static bool
respell_window(Respelling *state)
{
	Token word = ahead(state, 0);
	bool is_called = state->window.count > 0 && token_is(word, state->window.tokens[0].value);

	if (is_window_call(state->cursor.fragment, state->cursor.next))
		replace(state, 1, psprintf(" " SUPPORT_SCHEMA ".\"%s\"", word.value));
	else if ((!is_called && !token_is(word, "window")) ||
			 (token_can_be_alias(ahead(state, 1)) && token_is(ahead(state, 2), "as")))
		return false;
	else if (!is_called)
		replace(state, 1, "(\"window\")");
	else
	{
		Fragment call = state->window;

		replace(state, 1, "(");
		state->window = (Fragment){0};
		respell_part(state, call);
		state->window = call;
		appendStringInfoChar(&state->text->sql, ')');
	}
	return true;
}

/* Up to the closing bracket or the end.  "in_from" tells that the brackets stand where a table may.
 */
static void
respell_level(Respelling *state, bool in_from)
{
	bool at_table = in_from;
	bool in_select = false;
	Fragment outer_window = state->window;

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
			(!is_label &&
			 (respell_interval(state) || respell_clock(state) || respell_window(state))))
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
			if (token_is(token, "select"))
				state->window = find_window_call(state->cursor);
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
	state->window = outer_window;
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
