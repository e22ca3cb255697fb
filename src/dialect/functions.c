/*
 * functions.c
 *	  Calls of Spark's functions, and of the user's own.
 *
 * Most of Spark's are in the dialect's schema, each declared for the types that Spark computes it
 * on.  The overload and the casts of its arguments are chosen here, by Spark's rules.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_namespace.h"
#include "optimizer/optimizer.h"
#include "parser/parse_collate.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "dialect/aggregates.h"
#include "dialect/build.h"

#define IMPOSSIBLE 1000000

/* Spark does not cast the first argument of these. */
#define UNCAST_FUNCTIONS                                                                           \
	"bit_count format_number timestamp_micros timestamp_millis timestamp_seconds unix_date unix_micros unix_millis unix_seconds"

static const struct
{
	const char *names;
	const char *hint;
} substitutes[] = {
	{"approx_count_distinct", "Write count(DISTINCT value), which is exact."},
	{"percentile_approx approx_percentile",
	 "Write percentile_disc(fraction) WITHIN GROUP (ORDER BY value), which is exact."},
	{"monotonically_increasing_id", "Use an identity column, or row_number()."},
	{"input_file_name", "Write _metadata.file_path."},
	{"inline inline_outer", "Use explode(), and name the fields of its values."},
	{"stack", "Write a UNION ALL."},
	{"identifier", "Write the name with a parameter, as in ${schema}.orders."},
};

static FuncCandidateList
find_candidates(List *name, int arguments)
{
	return FuncnameGetCandidates(name, arguments, NIL, arguments >= 0, arguments >= 0, false, true);
}

static List *
library_name(const char *name)
{
	return list_make2(makeString(SPARK_SCHEMA), makeString(pstrdup(name)));
}

/* Returns whether the dialect's schema has one of Spark's functions of that name. */
bool
library_has(const char *name)
{
	return name[0] != '_' && find_candidates(library_name(name), -1) != NULL;
}

static int
number_rank(Oid type)
{
	static const Oid order[] = {INT2OID, INT4OID, INT8OID, NUMERICOID, FLOAT4OID, FLOAT8OID};
	int rank = 0;

	while (order[rank] != type)
		rank++;
	return rank;
}

/* A string, a NULL or a value in JSON can be anything.  Spark takes the widest type first. */
static int
untyped_cost(Oid to)
{
	if (to == TEXTOID)
		return 1;
	return to == FLOAT8OID || to == TIMESTAMPTZOID ? 10 : 12 - (to == INT8OID);
}

/* Returns how unwilling Spark is to cast an argument to a parameter's type. */
static int
cast_cost(Oid from, Oid to)
{
	TypeKind source = type_kind(from);
	TypeKind target = type_kind(to);

	if (from == to)
		return 0;
	if (to == ANYARRAYOID || to == ANYCOMPATIBLEARRAYOID)
		return source == KIND_ARRAY ? 1 : IMPOSSIBLE;
	if (to == ANYOID || IsPolymorphicType(to))
		return 1;
	if (source == KIND_ARRAY && target == KIND_ARRAY)
		return 1 + cast_cost(get_element_type(from), get_element_type(to));
	if (source == KIND_NULL || source == KIND_JSON ||
		(source == KIND_STRING && target != KIND_ARRAY))
		return untyped_cost(to);
	if (kind_is_number(source) && kind_is_number(target))
		return number_rank(to) > number_rank(from) ? 1 + number_rank(to) : 26 - number_rank(to);
	if ((source == KIND_DATE || source == KIND_TIMESTAMP) &&
		(target == KIND_DATE || target == KIND_TIMESTAMP))
		return to == TIMESTAMPTZOID ? 2 : 3 + (to == DATEOID);
	if (target == KIND_STRING && source != KIND_ARRAY && source != KIND_INTERVAL)
		return 30;
	return IMPOSSIBLE;
}

static FuncCandidateList
cheapest_candidate(const Call *call, FuncCandidateList candidate)
{
	FuncCandidateList best = NULL;
	int lowest = IMPOSSIBLE;

	for (; candidate != NULL; candidate = candidate->next)
	{
		int cost = 0;

		for (int i = 0; i < list_length(call->arguments); i++)
			cost += cast_cost(type_of(argument(call, i)).oid, candidate->args[i]);
		if (cost < lowest)
		{
			best = candidate;
			lowest = cost;
		}
	}
	return best;
}

/* Returns the type that the elements and values for "anycompatible" parameters are cast to. */
static SqlType
compatible_type(const Call *call, const Oid *parameters)
{
	List *examples = NIL;
	ListCell *lc;

	for (int i = 0; i < list_length(call->arguments); i++)
	{
		SqlType type = type_of(argument(call, i));

		if (parameters[i] == ANYCOMPATIBLEARRAYOID)
			type = element_type(type);
		if (IsPolymorphicTypeFamily2(parameters[i]))
			examples = lappend(examples, makeNullConst(type.oid, type.typmod, InvalidOid));
	}

	/* Here Spark casts no string to another type. */
	foreach (lc, examples)
	{
		if (kind_of(lfirst(lc)) == KIND_STRING &&
			type_kind(common_type(examples).oid) != KIND_STRING)
			refuse_call(call);
	}
	return common_type(examples);
}

/* One of the user's own functions rounds its decimals itself. */
static List *
cast_arguments(const Call *call, const Oid *parameters, bool is_own)
{
	List *cast = NIL;

	for (int i = 0; i < list_length(call->arguments); i++)
	{
		Node *value = argument(call, i);
		SqlType type = plain_type(parameters[i]);

		if (type.oid == ANYCOMPATIBLEARRAYOID)
			type = array_type(compatible_type(call, parameters));
		else if (IsPolymorphicTypeFamily2(type.oid))
			type = compatible_type(call, parameters);
		else if (type.oid == NUMERICOID && !is_own && kind_is_number(kind_of(value)) &&
				 kind_of(value) != KIND_DECIMAL)
			type = decimal_type(decimal_of(type_of(value)).precision,
								decimal_of(type_of(value)).scale);
		if (type.oid != ANYOID && !IsPolymorphicType(type.oid))
			value = spark_cast(call->pstate, value, type, false);
		cast = lappend(cast, value);
	}
	return cast;
}

static bool
is_taken_uncast(Node *value, Oid parameter)
{
	TypeKind kind = kind_of(value);

	if (kind == KIND_TIMESTAMP)
		return type_of(value).oid == parameter;
	return kind == KIND_NULL || kind == KIND_JSON || kind == type_kind(parameter);
}

static Node *
call_library(const Call *call, const char *name)
{
	FuncCandidateList best =
		cheapest_candidate(call, find_candidates(library_name(name), list_length(call->arguments)));
	List *arguments;
	Node *result;

	if (best == NULL ||
		(call_is(call, UNCAST_FUNCTIONS) && !is_taken_uncast(argument(call, 0), best->args[0])))
		refuse_call(call);
	arguments = cast_arguments(call, best->args, false);
	result = native_call(call->pstate, library_name(name), arguments);

	/* A function that takes any type keeps the precision of decimals. */
	if (arguments != NIL && IsPolymorphicType(best->args[0]) &&
		(exprType(result) == NUMERICOID || exprType(result) == NUMERICARRAYOID))
		return native_cast(result,
						   (SqlType){exprType(result), type_of(linitial(arguments)).typmod});
	return result;
}

/* PostgreSQL resolves the call, and reads a literal as whatever the function takes. */
static Node *
call_own(const Call *call)
{
	FuncCandidateList only = find_candidates(call->raw->funcname, list_length(call->arguments));
	List *arguments = NIL;
	ListCell *lc;

	if (only != NULL && only->next == NULL && !call->raw->agg_within_group &&
		cheapest_candidate(call, only) != NULL)
		return with_known_precision(
			call->pstate,
			call_with_clauses(call, call->raw->funcname, cast_arguments(call, only->args, true)));
	foreach (lc, call->arguments)
	{
		char *text = constant_text(lfirst(lc));

		if (text != NULL)
			arguments = lappend(arguments, makeConst(UNKNOWNOID, -1, InvalidOid, -2,
													 CStringGetDatum(text), false, false));
		else
			arguments = lappend(arguments, lfirst(lc));
	}
	return with_known_precision(call->pstate,
								call_with_clauses(call, call->raw->funcname, arguments));
}

/* Returns the name, with its schema, of a function on the search path that is not PostgreSQL's. */
static List *
own_function_name(const Call *call)
{
	ListCell *lc;

	foreach (lc, fetch_search_path(false))
	{
		List *name = list_make2(makeString(get_namespace_name(lfirst_oid(lc))),
								makeString(pstrdup(call->name)));

		if (lfirst_oid(lc) != PG_CATALOG_NAMESPACE && find_candidates(name, -1) != NULL)
			return name;
	}
	return NIL;
}

static COMPAT_NORETURN void
refuse_function(const Call *call)
{
	const char *hint = "Define a function of that name, in SQL for example.";

	if (call->name[0] != '_' && find_candidates(call->raw->funcname, -1) != NULL)
		hint = psprintf("For PostgreSQL's function, write pg_catalog.%s().", call->name);
	for (size_t i = 0; i < lengthof(substitutes); i++)
	{
		if (call_is(call, substitutes[i].names))
			hint = substitutes[i].hint;
	}
	refuse(psprintf("function %s()", call->name), hint);
}

/* Translates a call for which no rule has been found. */
Node *
call_function(const Call *call)
{
	if (list_length(call->raw->funcname) > 1)
	{
		/* The rules trust a helper's call to be one that they have made. */
		if (call->name[0] == '_' &&
			strcmp(strVal(list_nth(call->raw->funcname, list_length(call->raw->funcname) - 2)),
				   SPARK_SCHEMA) == 0)
			refuse_function(call);
		return call_own(call);
	}
	if (library_has(call->name))
	{
		check_no_clauses(call);
		return call_library(call, call->name);
	}
	if (own_function_name(call) == NIL)
		refuse_function(call);

	/* The name alone could find one of PostgreSQL's. */
	if (find_candidates(list_make2(makeString("pg_catalog"), linitial(call->raw->funcname)), -1))
	{
		Call qualified = *call;

		qualified.raw = copyObject(call->raw);
		qualified.raw->funcname = own_function_name(call);
		return call_own(&qualified);
	}
	return call_own(call);
}

static Const *
evaluated(const Call *call, Node *value)
{
	Node *result;

	assign_expr_collations(call->pstate, value);
	result = eval_const_expressions(NULL, value);
	if (!IsA(result, Const))
		refuse(psprintf("%s() with this argument", call->name), "Give it a constant.");
	return (Const *) result;
}

/* A decimal's new precision and scale follow from the number of digits that is asked for. */
static Node *
rounding(const Call *call)
{
	Node *result = call_library(call, call_is(call, "ceiling") ? "ceil" : call->name);
	List *arguments = castNode(FuncExpr, result)->args;
	Decimal decimal = decimal_of(type_of(linitial(arguments)));
	int whole = decimal.precision - decimal.scale + 1;
	int digits = 0;

	if (exprType(result) != NUMERICOID || decimal.precision == 0)
		return result;
	if (list_length(arguments) == 2)
		digits = DatumGetInt32(evaluated(call, copyObject(lsecond(arguments)))->constvalue);
	else if (decimal.scale == 0 && !call_is(call, "round bround"))
		whole--;
	digits = Max(Min(digits, decimal.scale), -MAX_DECIMAL_PRECISION);
	if (digits < 0)
		return native_cast(result, decimal_type(Max(whole, 1 - digits), 0));
	return native_cast(result, decimal_type(whole + digits, digits));
}

/* Every part of a time is an integer but its seconds. */
static Node *
date_part(const Call *call)
{
	Node *result = call_library(call, "date_part");
	char *field = constant_text(argument(call, 0));

	if (field == NULL)
		refuse_call(call);
	(void) evaluated(
		call, native(call->pstate, LIBRARY "date_part($1, timestamp 'epoch')", argument(call, 0)));
	return native_cast(result, pg_ascii_tolower(field[0]) == 's' ? decimal_type(8, 6)
																 : plain_type(INT4OID));
}

/* The engine finds a group's rows by an index only under PostgreSQL's date_trunc() and cast. */
static Node *
date_trunc(const Call *call)
{
	Node *result = call_library(call, call->name);
	List *arguments = castNode(FuncExpr, result)->args;

	if (!IsA(linitial(arguments), Const))
		return result;
	if (kind_of(argument(call, 1)) == KIND_DATE)
		lsecond(arguments) = native_cast(argument(call, 1), plain_type(TIMESTAMPTZOID));
	return native(
		call->pstate, "pg_catalog.date_trunc($1, $2)",
		evaluated(call, native(call->pstate, LIBRARY "_time_unit($1)", linitial(arguments))),
		lsecond(arguments));
}

static Node *
date_from(const Call *call)
{
	if (list_length(call->arguments) == 1)
		return spark_cast(call->pstate, argument(call, 0), plain_type(DATEOID),
						  call_is(call, "try_to_date"));
	return call_library(call, call->name);
}

/* With a unit, these are other names of timestampadd() and timestampdiff(). */
static Node *
date_arithmetic(const Call *call)
{
	bool adds = call_is(call, "date_add dateadd");
	Node *days = argument(call, 1);

	if (list_length(call->arguments) == 3 && !call_is(call, "date_sub"))
		return call_library(call, adds ? "timestampadd" : "timestampdiff");
	if (!adds && !call_is(call, "date_sub"))
		return call_library(call, "datediff");
	if (kind_of(days) == KIND_DECIMAL || kind_of(days) == KIND_FLOAT ||
		type_of(days).oid == INT8OID)
		refuse(psprintf("%s() with days of type %s", call->name, type_label(type_of(days))),
			   "Cast them to int.");
	return call_library(call, adds ? "date_add" : "date_sub");
}

/* The elements of an array in JSON are taken to be of the type that is looked for. */
static Node *
array_search(const Call *call)
{
	Call typed = *call;

	if (kind_of(argument(call, 0)) == KIND_JSON && kind_of(argument(call, 1)) != KIND_JSON)
		typed.arguments = list_make2(
			cast_to(call->pstate, argument(call, 0), array_type(type_of(argument(call, 1))).oid),
			argument(call, 1));
	return call_library(&typed, call->name);
}

/* Only the overloads for text[] order strings as Spark does, and jsonb has an order of its own. */
static Node *
array_order(const Call *call)
{
	Call typed = *call;
	Node *array = argument(call, 0);
	SqlType element;

	if (kind_of(array) != KIND_ARRAY)
		refuse_call(call);
	element = element_type(type_of(array));
	if (type_kind(element.oid) == KIND_JSON)
		refuse(psprintf("%s() of structs or of values in JSON", call->name),
			   "Use min_by(), max_by(), or listagg() WITHIN GROUP (ORDER BY ...).");
	if (type_kind(element.oid) == KIND_STRING)
		typed.arguments =
			lcons(cast_to(call->pstate, array, TEXTARRAYOID), list_copy_tail(call->arguments, 1));
	return call_library(&typed, call->name);
}

/* Spark casts whatever is not a bigint to an int here. */
static Node *
shift(const Call *call)
{
	Call typed = *call;

	if (type_of(argument(call, 0)).oid != INT8OID)
		typed.arguments =
			list_make2(cast_to(call->pstate, argument(call, 0), INT4OID), argument(call, 1));
	if (call_is(call, "<< shiftleft"))
		return call_library(&typed, "shiftleft");
	return call_library(&typed,
						call_is(call, ">> shiftright") ? "shiftright" : "shiftrightunsigned");
}

/* Spark's to_char() reads a string as a number. */
static Node *
formatted_time(const Call *call)
{
	if (kind_of(argument(call, 0)) != KIND_DATE && kind_of(argument(call, 0)) != KIND_TIMESTAMP)
		refuse_call(call);
	return call_library(call, "date_format");
}

static Node *
concatenation(const Call *call)
{
	TypeKind kind = kind_of(argument(call, 0));
	Node *result = NULL;
	ListCell *lc;

	foreach (lc, call->arguments)
	{
		if ((kind_of(lfirst(lc)) == KIND_ARRAY) != (kind == KIND_ARRAY))
			refuse_call(call);
		if (kind_of(lfirst(lc)) != kind)
			kind = KIND_STRING;
	}
	foreach (lc, kind == KIND_ARRAY ? cast_alike(call->pstate, call->arguments) : call->arguments)
	{
		Node *part = lfirst(lc);

		if (kind != KIND_ARRAY && kind != KIND_BINARY)
			part = cast_to(call->pstate, part, TEXTOID);
		if (result != NULL)
			part = native(call->pstate, kind == KIND_ARRAY ? LIBRARY "_concat($1, $2)" : "$1 || $2",
						  result, part);
		result = part;
	}
	if (exprType(result) == NUMERICARRAYOID)
		return native_cast(result, common_type(call->arguments));
	return result;
}

/* An argument may be an array, whose elements count as arguments. */
static Node *
concat_ws(const Call *call)
{
	Node *separator = cast_to(call->pstate, argument(call, 0), TEXTOID);
	List *parts = list_make1(separator);

	for (int i = 1; i < list_length(call->arguments); i++)
	{
		if (kind_of(argument(call, i)) == KIND_ARRAY)
			parts = lappend(parts, native(call->pstate, LIBRARY "_joined($1, $2)",
										  cast_to(call->pstate, argument(call, i), TEXTARRAYOID),
										  separator));
		else
			parts = lappend(parts, cast_to(call->pstate, argument(call, i), TEXTOID));
	}
	return native_call(call->pstate, list_make2(makeString("pg_catalog"), makeString("concat_ws")),
					   parts);
}

/* The engine has to see that these read the clock, or are volatile. */
static Node *
nullary(const Call *call)
{
	static const char *const meanings[][2] = {
		{"current_date curdate", "CURRENT_DATE"},
		{"current_timestamp now getdate", "CURRENT_TIMESTAMP"},
		{"localtimestamp", "LOCALTIMESTAMP"},
		{"current_user user", "CURRENT_USER::pg_catalog.text"},
		{"rand random", "pg_catalog.random()"},
		{"uuid", "pg_catalog.gen_random_uuid()::pg_catalog.text"},
	};
	size_t i = 0;

	while (!call_is(call, meanings[i][0]))
		i++;
	return native(call->pstate, meanings[i][1]);
}

static Node *
window_time(const Call *call)
{
	Node *time = argument(call, 0);

	return kind_of(time) == KIND_TIMESTAMP ? time : cast_to(call->pstate, time, TIMESTAMPTZOID);
}

/* The grouping of a stream takes this filter over, so that it can count the rows as late. */
static Node *
time_filter(const Call *call)
{
	return native(call->pstate, SUPPORT_SCHEMA ".has_time($1)", window_time(call));
}

static Node *
time_window(const Call *call)
{
	List *arguments = list_make1(window_time(call));

	for (int i = 1; i < list_length(call->arguments); i++)
		arguments = lappend(arguments, cast_to(call->pstate, argument(call, i), INTERVALOID));
	return native_call(call->pstate,
					   list_make2(makeString(SUPPORT_SCHEMA), makeString(pstrdup(call->name))),
					   arguments);
}

/* The arguments are the end alone, or the start, the end, the step and a number of partitions. */
static Node *
range(const Call *call)
{
	List *bounds = list_make3(int_const(0), argument(call, 0), int_const(1));
	ListCell *lc;

	for (int i = 0; list_length(call->arguments) > 1 && i < Min(list_length(call->arguments), 3);
		 i++)
		lfirst(list_nth_cell(bounds, i)) = argument(call, i);
	foreach (lc, bounds)
		lfirst(lc) = cast_to(call->pstate, lfirst(lc), INT8OID);
	return native(call->pstate,
				  "pg_catalog.generate_series($1, $2 - pg_catalog.sign($3)::bigint, $3)",
				  linitial(bounds), lsecond(bounds), lthird(bounds));
}

const Rule function_rules[] = {
	{"round bround floor ceil ceiling", 1, 2, rounding},
	{"extract date_part datepart", 2, 2, date_part},
	{"date_trunc", 2, 2, date_trunc},
	{"to_date try_to_date", 1, 2, date_from},
	{"date_add dateadd date_sub datediff date_diff timediff", 2, 3, date_arithmetic},
	{"array_contains array_position", 2, 2, array_search},
	{"array_min array_max array_sort sort_array", 1, 2, array_order},
	{"<< >> >>> shiftleft shiftright shiftrightunsigned", 2, 2, shift},
	{"to_char to_varchar", 2, 2, formatted_time},
	{"|| concat", 1, ANY_NUMBER, concatenation},
	{"concat_ws", 2, ANY_NUMBER, concat_ws},
	{"current_date curdate current_timestamp now getdate localtimestamp current_user user rand random uuid",
	 0, 0, nullary},
	{TIME_WINDOWS, 2, 3, time_window},
	{"window:timed", 1, 1, time_filter},
	{"range", 1, 4, range},
	{NULL},
};
