/*
 * parser.c
 *	  The statements that pipeline.execute() takes.
 *
 * Queries and expressions are only delimited here.  PostgreSQL parses them later.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"

#include "ddl/cursor.h"
#include "util/relation.h"

#define QUERY_WORDS "select values table with"

static void
take_target(Cursor *cursor, Statement *statement)
{
	statement->place = rest_of(cursor);
	statement->target = take_relation(cursor);
}

static DatasetKind
take_kind(Cursor *cursor, const char *expected)
{
	if (take(cursor, "streaming"))
	{
		expect(cursor, "table");
		return DATASET_STREAMING_TABLE;
	}
	if (!take(cursor, "materialized"))
		syntax_error(cursor->fragment, cursor->next, expected);
	expect(cursor, "view");
	return DATASET_MATERIALIZED_VIEW;
}

/* Where the phrase next stands outside brackets, or else the end. */
static int
find_phrase(const Cursor *cursor, const char *phrase)
{
	Cursor ahead = *cursor;

	for (; peek(&ahead).kind != TOKEN_END && !looking_at(&ahead, phrase); ahead.next++)
	{
		if (token_is_among(peek(&ahead), "( ["))
			ahead.next = fragment_closing(ahead.fragment, ahead.next);
	}
	return ahead.next;
}

static bool
starts_query(Fragment fragment, int index)
{
	while (token_is(fragment_token(fragment, index), "("))
		index++;
	return token_is_among(fragment_token(fragment, index), QUERY_WORDS) &&
		   !token_is(fragment_token(fragment, index + 1), "time") &&
		   !token_is(fragment_token(fragment, index - 1), ".");
}

/* Where the query after an expression starts.  One in parentheses may be a part of it. */
static int
find_query(const Cursor *cursor)
{
	Fragment fragment = cursor->fragment;
	int bracketed = fragment.count;

	for (int i = cursor->next; i < fragment.count; i++)
	{
		if (token_is_among(fragment.tokens[i], "union intersect except") &&
			bracketed < fragment.count)
			break;
		if (token_is_among(fragment.tokens[i], "( ["))
		{
			bracketed = starts_query(fragment, i) ? i : bracketed;
			i = fragment_closing(fragment, i);
		}
		else if (starts_query(fragment, i) || token_is(fragment.tokens[i], "select"))
			return i;
	}
	return bracketed;
}

static FlowDefinition *
new_flow(const Cursor *cursor, FlowType type)
{
	FlowDefinition *flow = palloc0(sizeof(FlowDefinition));

	flow->place = rest_of(cursor);
	flow->type = type;
	return flow;
}

static void
take_query(Cursor *cursor, FlowDefinition *flow)
{
	flow->query = take_until(cursor, cursor->fragment.count, "a query");
}

/* What follows REPLACE.  Its expression ends at BY NAME, or else where the query starts. */
static void
take_replacement(Cursor *cursor, FlowDefinition *flow, bool before_by_name)
{
	int end;

	if (take(cursor, "using"))
	{
		flow->type = FLOW_REPLACE_USING;
		flow->keys = parse_names(take_brackets(cursor));
		expect(cursor, "sequence by");
	}
	else if (take(cursor, "where"))
		flow->type = FLOW_REPLACE_WHERE;
	else
		syntax_error(cursor->fragment, cursor->next, "WHERE or USING");
	end = before_by_name ? find_phrase(cursor, "by name") : cursor->fragment.count;
	if (end == cursor->fragment.count || find_phrase(cursor, "select") < end)
		end = find_query(cursor);
	if (flow->type == FLOW_REPLACE_USING)
		flow->sequence = parse_sequence(take_until(cursor, end, "an expression"));
	else
		flow->predicate = take_until(cursor, end, "a predicate");
}

/* What follows FLOW in CREATE STREAMING TABLE. */
static FlowDefinition *
take_inline_flow(Cursor *cursor)
{
	FlowDefinition *flow = new_flow(cursor, FLOW_APPEND);

	if (take(cursor, "auto"))
	{
		expect(cursor, "cdc");
		flow->once = take(cursor, "once");
		take_cdc(cursor, flow);
		return flow;
	}
	if (take(cursor, "insert"))
		flow->once = take(cursor, "once");
	else if (take(cursor, "replace"))
		take_replacement(cursor, flow, true);
	else
		syntax_error(cursor->fragment, cursor->next,
					 "INSERT, REPLACE WHERE, REPLACE USING or AUTO CDC");
	expect(cursor, "by name");
	take_query(cursor, flow);
	return flow;
}

static void
parse_cdc_into(Cursor *cursor, Statement *statement)
{
	expect(cursor, "into");
	take_target(cursor, statement);
	take_cdc(cursor, statement->flow);
}

/* It has no word for OR REFRESH, and so means it. */
static void
parse_apply_changes(Cursor *cursor, Statement *statement)
{
	statement->type = STATEMENT_CREATE_FLOW;
	statement->may_exist = true;
	statement->flow = new_flow(cursor, FLOW_AUTO_CDC);
	expect(cursor, "changes");
	parse_cdc_into(cursor, statement);
}

static void
parse_create_flow(Cursor *cursor, Statement *statement)
{
	FlowDefinition *flow = statement->flow = new_flow(cursor, FLOW_APPEND);

	statement->type = STATEMENT_CREATE_FLOW;
	flow->name = take_identifier(cursor, "the flow's name");
	if (take(cursor, "comment"))
		flow->comment = take_string(cursor);
	expect(cursor, "as");
	if (take(cursor, "auto") || looking_at(cursor, "apply"))
	{
		expect(cursor, looking_at(cursor, "apply") ? "apply changes" : "cdc");
		flow->once = take(cursor, "once");
		parse_cdc_into(cursor, statement);
		return;
	}
	expect(cursor, "insert");
	flow->once = take(cursor, "once");
	expect(cursor, "into");
	if (!looking_at(cursor, "once by name") && !looking_at(cursor, "once ."))
		flow->once |= take(cursor, "once");
	take_target(cursor, statement);
	expect(cursor, "by name");
	if (take(cursor, "replace"))
		take_replacement(cursor, flow, false);
	take_query(cursor, flow);
}

static bool
take_clustering(Cursor *cursor, Statement *statement)
{
	ListCell *lc;

	if (take(cursor, "cluster by auto"))
		return statement->cluster_auto = true;
	if (take(cursor, "cluster by none"))
		return true;
	if (!take(cursor, "cluster by") && !take(cursor, "partitioned by"))
		return false;
	foreach (lc, parse_names(take_brackets(cursor)))
		statement->cluster_by =
			lappend(statement->cluster_by, token_name(((Fragment *) lfirst(lc))->tokens[0]));
	return true;
}

static bool
take_clause(Cursor *cursor, Statement *statement)
{
	if (take(cursor, "comment"))
		statement->comment = take_string(cursor);
	else if (take(cursor, "tblproperties"))
		statement->properties = take_properties(cursor);
	else if (take(cursor, "refresh"))
	{
		expect(cursor, "policy");
		statement->policy = take_policy(cursor);
	}
	else
		return take_clustering(cursor, statement) || take_schedule(cursor, &statement->timing);
	return true;
}

static void
take_clauses(Cursor *cursor, Statement *statement)
{
	List *seen = NIL;

	for (int first = cursor->next; take_clause(cursor, statement); first = cursor->next)
	{
		Token word = cursor->fragment.tokens[first];
		char *clause = token_is(word, "trigger")	   ? "schedule"
					   : token_is(word, "partitioned") ? "cluster"
													   : word.value;

		if (strings_contain(seen, clause))
			ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
					errmsg("clause %s is given twice", word.sql),
					error_at(cursor->fragment, first));
		seen = lappend(seen, clause);
	}
}

static void
parse_create_dataset(Cursor *cursor, Statement *statement)
{
	bool is_view;

	statement->type = STATEMENT_CREATE_DATASET;
	statement->kind = take_kind(cursor, "STREAMING TABLE, MATERIALIZED VIEW or FLOW");
	is_view = statement->kind == DATASET_MATERIALIZED_VIEW;
	statement->may_skip = take(cursor, "if not exists");
	take_target(cursor, statement);
	if (looking_at(cursor, "("))
		parse_elements(statement, take_brackets(cursor));
	take_clauses(cursor, statement);
	if (take(cursor, "as"))
	{
		statement->flow = new_flow(cursor, is_view ? FLOW_VIEW : FLOW_APPEND);
		take_query(cursor, statement->flow);
	}
	else if (is_view)
		syntax_error(cursor->fragment, cursor->next,
					 "COMMENT, TBLPROPERTIES, CLUSTER BY, REFRESH POLICY, SCHEDULE or AS");
	else if (take(cursor, "flow"))
		statement->flow = take_inline_flow(cursor);
	expect_end(cursor, "COMMENT, TBLPROPERTIES, CLUSTER BY, REFRESH POLICY, SCHEDULE, AS or FLOW");
}

static void
parse_temporary_view(Cursor *cursor, Statement *statement)
{
	statement->type = STATEMENT_CREATE_TEMPORARY_VIEW;
	expect(cursor, "view");
	statement->place = rest_of(cursor);
	statement->target = makeRangeVar(NULL, take_identifier(cursor, "the view's name"), -1);
	if (take(cursor, "comment"))
		take_string(cursor);
	expect(cursor, "as");
	statement->flow = new_flow(cursor, FLOW_VIEW);
	take_query(cursor, statement->flow);
}

static void
parse_create(Cursor *cursor, Statement *statement)
{
	if (take(cursor, "or"))
	{
		if (!take(cursor, "replace"))
			expect(cursor, "refresh");
		else if (!token_is_among(peek(cursor), "materialized temporary temp") &&
				 !looking_at(cursor, "private materialized"))
			syntax_error(cursor->fragment, cursor->next - 1,
						 "OR REFRESH; only a materialized view can be replaced");
		statement->may_exist = true;
	}
	if (take(cursor, "temporary") || take(cursor, "temp"))
		parse_temporary_view(cursor, statement);
	else if (take(cursor, "flow"))
		parse_create_flow(cursor, statement);
	else
	{
		statement->is_private = take(cursor, "private");
		parse_create_dataset(cursor, statement);
	}
}

static void
parse_refresh(Cursor *cursor, Statement *statement)
{
	statement->type = STATEMENT_REFRESH;
	statement->kind = take(cursor, "table")
						  ? DATASET_STREAMING_TABLE
						  : take_kind(cursor, "STREAMING TABLE or MATERIALIZED VIEW");
	take_target(cursor, statement);
	if (take(cursor, "where"))
		statement->override =
			take_until(cursor, find_phrase(cursor, "allow data loss"), "a predicate");
	else
		statement->full = take(cursor, "full");
	statement->allow_data_loss = take(cursor, "allow data loss");
	expect_end(cursor, "FULL, WHERE or ALLOW DATA LOSS");
}

static void
parse_alter(Cursor *cursor, Statement *statement)
{
	statement->type = STATEMENT_SET_SCHEDULE;
	statement->kind = take_kind(cursor, "STREAMING TABLE or MATERIALIZED VIEW");
	take_target(cursor, statement);
	if (take_clustering(cursor, statement))
		statement->type = STATEMENT_SET_CLUSTER;
	else if (take(cursor, "drop"))
		expect(cursor, "schedule");
	else if (!(take(cursor, "add") || take(cursor, "alter")) ||
			 !take_schedule(cursor, &statement->timing))
		syntax_error(cursor->fragment, cursor->next,
					 "ADD SCHEDULE, ALTER SCHEDULE, DROP SCHEDULE or CLUSTER BY");
}

static void
parse_drop(Cursor *cursor, Statement *statement)
{
	if (take(cursor, "flow"))
	{
		statement->type = STATEMENT_DROP_FLOW;
		statement->may_skip = take(cursor, "if exists");
		statement->flow = new_flow(cursor, FLOW_APPEND);
		statement->flow->name = take_identifier(cursor, "the flow's name");
		expect(cursor, "on");
		take_target(cursor, statement);
		return;
	}
	statement->type = STATEMENT_DROP_DATASET;
	statement->kind = take_kind(cursor, "STREAMING TABLE, MATERIALIZED VIEW or FLOW");
	statement->may_skip = take(cursor, "if exists");
	take_target(cursor, statement);
	statement->cascade = take(cursor, "cascade");
}

static void
parse_set(Cursor *cursor, Statement *statement)
{
	statement->type = STATEMENT_SET;
	statement->place = rest_of(cursor);
	statement->key = take_loose_text(cursor, "a setting's or parameter's name");
	if (!take(cursor, "to"))
		expect(cursor, "=");
	statement->value = take_loose_text(cursor, "a value");
	while (take(cursor, ","))
		statement->value = psprintf("%s, %s", statement->value, take_loose_text(cursor, "a value"));
}

Statement *
parse_statement(Fragment fragment)
{
	Statement *statement = palloc0(sizeof(Statement));
	Cursor cursor = {fragment};

	if (take(&cursor, "create"))
		parse_create(&cursor, statement);
	else if (take(&cursor, "apply"))
		parse_apply_changes(&cursor, statement);
	else if (take(&cursor, "refresh"))
		parse_refresh(&cursor, statement);
	else if (take(&cursor, "alter"))
		parse_alter(&cursor, statement);
	else if (take(&cursor, "drop"))
		parse_drop(&cursor, statement);
	else if (take(&cursor, "set"))
		parse_set(&cursor, statement);
	else
		syntax_error(fragment, 0, "CREATE, APPLY CHANGES, REFRESH, ALTER, DROP or SET");
	expect_end(&cursor, "\";\"");
	if (statement->flow)
	{
		statement->flow->target = statement->target;
		statement->flow->creates_table = statement->type == STATEMENT_CREATE_DATASET;
	}
	return statement;
}
