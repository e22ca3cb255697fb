/*
 * operators.c
 *	  Spark's operators and conditionals.
 *
 * Each becomes PostgreSQL's own, on operands that are cast as Spark casts them, so that the planner
 * and the engine see what they would in a query of PostgreSQL's.
 */
#include "postgres.h"

#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "dialect/build.h"

/* A quotient has at least this scale, and a result that is too long keeps as much. */
#define LEAST_SCALE 6

/* A quotient is computed to this many more digits before it is rounded. */
#define GUARD_DIGITS 20

/* PostgreSQL's operators take these two types as they are, and compute what Spark does. */
static bool
needs_no_cast(Node *value, SqlType type)
{
	TypeKind from = kind_of(value);
	TypeKind to = type_kind(type.oid);

	if (to == KIND_DECIMAL)
		return from == KIND_INTEGER || from == KIND_DECIMAL;
	return from == to && (to == KIND_INTEGER || to == KIND_STRING || to == KIND_TIMESTAMP);
}

static Node *
operand(ParseState *pstate, Node *value, SqlType type)
{
	return needs_no_cast(value, type) ? value : cast_to(pstate, value, type.oid);
}

/* A literal that is compared to a type which Spark lacks, such as uuid, is read as that type. */
static SqlType
compared_type(List *values)
{
	List *others = NIL;
	ListCell *lc;

	foreach (lc, values)
	{
		if (constant_text(lfirst(lc)) == NULL)
			others = lappend(others, lfirst(lc));
	}
	if (others != NIL && kind_of(linitial(others)) == KIND_OTHER)
		return common_type(others);
	return common_type(values);
}

static bool
reads_as_number(const char *text)
{
	char *end;

	(void) strtod(text, &end);
	return end != text && end[strspn(end, " ")] == '\0';
}

/*
 * Refuses a comparison whose result would depend on whether jsonb holds a string or a number.
 * Spark compares a number and a string as numbers.
 */
void
check_comparable(ParseState *pstate, Node *a, Node *b, bool is_ordered)
{
	Node *other = kind_of(a) == KIND_JSON ? b : a;
	char *literal = constant_text(other);

	if (kind_of(a) != KIND_JSON && kind_of(b) != KIND_JSON)
		return;
	if (kind_of(other) == KIND_JSON && (is_untyped_part(pstate, a) || is_untyped_part(pstate, b)))
		refuse("comparing uncast parts of values in JSON",
			   "Cast one to its type, as in doc.name::string.");
	if (kind_of(other) == KIND_STRING && (literal != NULL ? reads_as_number(literal) : is_ordered))
		refuse("comparing a value in JSON with a string that may be a number",
			   "Cast the value to its type, as in doc.zip::string.");
}

static Node *
comparison(const Call *call)
{
	SqlType type = compared_type(call->arguments);
	Node *a = operand(call->pstate, argument(call, 0), type);
	Node *b = operand(call->pstate, argument(call, 1), type);

	check_comparable(call->pstate, argument(call, 0), argument(call, 1),
					 call_is(call, "< <= > >="));
	check_same_shape(call->pstate, list_make2(a, b));
	if (call_is(call, "<=> equal_null"))
		return native(call->pstate, "$1 IS NOT DISTINCT FROM $2", a, b);
	if (call_is(call, "nullif"))
		return native(call->pstate,
					  a == argument(call, 0) && exprType(a) == exprType(b)
						  ? "NULLIF($1, $2)"
						  : "CASE WHEN ($1 = $2) IS NOT TRUE THEN $3 END",
					  a, b, argument(call, 0));
	if (!call_is(call, "= <>"))
	{
		if (type_kind(type.oid) == KIND_JSON || type_kind(type.oid) == KIND_ARRAY)
			refuse_call(call);
		a = in_binary_order(call->pstate, a);
		b = in_binary_order(call->pstate, b);
	}
	return native(call->pstate, psprintf("$1 %s $2", call->name), a, b);
}

/* A value of PIVOT is cast to the type of its column. */
static Node *
pivot_match(const Call *call)
{
	Node *value = spark_cast(call->pstate, argument(call, 1), type_of(argument(call, 0)), false);

	return comparison(
		&(Call){call->pstate, call->raw, "<=>", list_make2(argument(call, 0), value)});
}

/* Returns the result of a choice among values, with the precision that PostgreSQL forgets. */
static Node *
with_precision(Node *result, SqlType type)
{
	if (type.oid == NUMERICOID || type.oid == NUMERICARRAYOID)
		return native_cast(result, type);
	return result;
}

static Node *
null_if(const Call *call)
{
	return with_precision(comparison(call), type_of(argument(call, 0)));
}

static Node *
membership(const Call *call)
{
	SqlType type;
	List *operands = NIL;
	ListCell *lc;

	type = compared_type(call->arguments);
	check_same_shape(call->pstate, call->arguments);
	for_each_from (lc, call->arguments, 1)
	{
		check_comparable(call->pstate, argument(call, 0), lfirst(lc), false);
		operands = lappend(operands, analyzed(operand(call->pstate, lfirst(lc), type)));
	}
	return native_raw(call->pstate,
					  (Node *) makeSimpleA_Expr(
						  AEXPR_IN, "=", analyzed(operand(call->pstate, argument(call, 0), type)),
						  (Node *) operands, -1));
}

static Node *
condition(const Call *call, Node *value)
{
	if (kind_is_number(kind_of(value)))
		refuse("a number as a condition", "Compare it with 0.");
	return cast_to(call->pstate, value, BOOLOID);
}

static Node *
connective(const Call *call)
{
	List *operands = NIL;
	ListCell *lc;

	foreach (lc, call->arguments)
		operands = lappend(operands, condition(call, lfirst(lc)));
	if (call_is(call, "not"))
		return (Node *) makeBoolExpr(NOT_EXPR, operands, -1);
	if (list_length(operands) == 1)
		return linitial(operands);
	return (Node *) makeBoolExpr(call_is(call, "and") ? AND_EXPR : OR_EXPR, operands, -1);
}

static Node *
null_test(const Call *call)
{
	/* SQL's test of a row looks at its fields. */
	if (type_is_rowtype(exprType(argument(call, 0))))
		return native(call->pstate,
					  call_is(call, "isnull") ? "pg_catalog.num_nulls($1) = 1"
											  : "pg_catalog.num_nulls($1) = 0",
					  argument(call, 0));
	return native(call->pstate, call_is(call, "isnull") ? "$1 IS NULL" : "$1 IS NOT NULL",
				  argument(call, 0));
}

static Node *
like(const Call *call)
{
	Node *value = cast_to(call->pstate, argument(call, 0), TEXTOID);
	Node *pattern = cast_to(call->pstate, argument(call, 1), TEXTOID);

	if (call_is(call, "ilike"))
	{
		value = native(call->pstate, LIBRARY "lower($1)", value);
		pattern = native(call->pstate, LIBRARY "lower($1)", pattern);
	}
	if (list_length(call->arguments) == 2)
		return native(call->pstate, "$1 LIKE $2", value, pattern);
	return native(call->pstate, "$1 LIKE $2 ESCAPE $3", value, pattern, argument(call, 2));
}

/* The arguments are conditions and their results, and then maybe the result for the rest. */
static Node *
choice(const Call *call)
{
	CaseExpr *choice = makeNode(CaseExpr);
	int count = list_length(call->arguments);
	List *results = NIL;
	SqlType type;

	for (int i = 0; i < count; i++)
	{
		if (i % 2 == 1 || i == count - 1)
			results = lappend(results, argument(call, i));
	}
	type = common_type(results);
	results = all_analyzed(cast_alike(call->pstate, results));
	for (int i = 0; i + 1 < count; i += 2)
	{
		CaseWhen *when = makeNode(CaseWhen);

		when->expr = (Expr *) analyzed(
			call_is(call, "nvl2") ? native(call->pstate, "$1 IS NOT NULL", argument(call, i))
								  : condition(call, argument(call, i)));
		when->result = list_nth(results, i / 2);
		choice->args = lappend(choice->args, when);
	}
	if (count % 2 == 1)
		choice->defresult = llast(results);
	return with_precision(native_raw(call->pstate, (Node *) choice), type);
}

/* With two arguments, this reads bytes.  With more, it is a CASE in which NULLs are equal. */
static Node *
decode(const Call *call)
{
	int count = list_length(call->arguments);
	Call branches = {call->pstate, call->raw, "case"};

	if (count == 2 && kind_of(argument(call, 0)) != KIND_BINARY)
		refuse_call(call);
	if (count == 2)
		return native(call->pstate, LIBRARY "_decode($1, $2)", argument(call, 0),
					  cast_to(call->pstate, argument(call, 1), TEXTOID));
	for (int i = 1; i + 1 < count; i += 2)
	{
		Call test = {call->pstate, call->raw, "<=>",
					 list_make2(copyObject(argument(call, 0)), argument(call, i))};

		branches.arguments = lappend(branches.arguments, comparison(&test));
		branches.arguments = lappend(branches.arguments, argument(call, i + 1));
	}

	/* The missing default is a string, and so has a say in the result's type. */
	branches.arguments =
		lappend(branches.arguments, count % 2 == 0 ? llast(call->arguments)
												   : native(call->pstate, "NULL::pg_catalog.text"));
	return choice(&branches);
}

static Node *
first_not_null(const Call *call)
{
	CoalesceExpr *choice = makeNode(CoalesceExpr);

	choice->args = all_analyzed(cast_alike(call->pstate, call->arguments));
	return native_raw(call->pstate, (Node *) choice);
}

/* Spark defines these two by coalesce() and nullif(), with an int. */
static Node *
with_zero(const Call *call)
{
	Call longer = {call->pstate, call->raw, "nullif", list_make2(argument(call, 0), int_const(0))};

	return call_is(call, "nullifzero") ? null_if(&longer) : first_not_null(&longer);
}

static Node *
extreme(const Call *call)
{
	MinMaxExpr *choice = makeNode(MinMaxExpr);
	TypeKind kind = type_kind(common_type(call->arguments).oid);
	ListCell *lc;

	if (kind == KIND_JSON || kind == KIND_ARRAY)
		refuse_call(call);

	/* Here Spark casts no string to another type. */
	foreach (lc, call->arguments)
	{
		if (kind_of(lfirst(lc)) == KIND_STRING && kind != KIND_STRING)
			refuse_call(call);
	}
	choice->op = call_is(call, "least") ? IS_LEAST : IS_GREATEST;
	foreach (lc, cast_alike(call->pstate, call->arguments))
		choice->args = lappend(choice->args, analyzed(in_binary_order(call->pstate, lfirst(lc))));
	return native_raw(call->pstate, (Node *) choice);
}

/* Next to a decimal, an integer that is written out has only the digits that it needs. */
static Decimal
decimal_operand(Node *value, Node *other)
{
	Const *literal = (Const *) value;
	int64 number;

	if (kind_of(value) == KIND_NULL)
		return decimal_of(type_of(other));
	if (!IsA(value, Const) || literal->location < 0 || kind_of(value) != KIND_INTEGER)
		return decimal_of(type_of(value));
	number = literal->consttype == INT8OID ? DatumGetInt64(literal->constvalue)
										   : DatumGetInt32(literal->constvalue);
	return (Decimal){(int) strlen(psprintf(INT64_FORMAT, number)) - (number < 0), 0};
}

static SqlType
decimal_result(char symbol, Decimal a, Decimal b)
{
	int whole_a = a.precision - a.scale;
	int whole_b = b.precision - b.scale;
	int whole = Max(whole_a, whole_b) + 1;
	int scale = Max(a.scale, b.scale);

	if (a.precision == 0 || b.precision == 0)
		return plain_type(NUMERICOID);
	if (symbol == '*')
	{
		whole = whole_a + whole_b + 1;
		scale = a.scale + b.scale;
	}
	else if (symbol == '/')
	{
		whole = whole_a + b.scale;
		scale = Max(LEAST_SCALE, a.scale + b.precision + 1);
	}
	else if (symbol == '%')
		whole = Min(whole_a, whole_b);
	if (whole + scale > MAX_DECIMAL_PRECISION)
		scale = Max(MAX_DECIMAL_PRECISION - whole, Min(scale, LEAST_SCALE));
	return decimal_type(whole + scale, scale);
}

/* Returns a / b with enough digits to be rounded to that type. */
Node *
divide_decimals(ParseState *pstate, Node *a, Node *b, SqlType type)
{
	if (type.typmod < 0)
		return native(pstate, "$1::numeric / $2", a, b);
	return native(pstate, "pg_catalog.round($1::numeric, $2) / $3", a,
				  int_const(decimal_of(type).scale + GUARD_DIGITS), b);
}

/* Returns the type that the operands of arithmetic are cast to. */
static SqlType
arithmetic_type(const Call *call)
{
	TypeKind a = kind_of(argument(call, 0));
	TypeKind b = kind_of(llast(call->arguments));
	SqlType type = wider_type(type_of(argument(call, 0)), type_of(llast(call->arguments)));

	if (type_kind(type.oid) == KIND_JSON)
		return plain_type(NUMERICOID);
	if (type.oid == UNKNOWNOID ||
		(type_kind(type.oid) == KIND_STRING &&
		 (list_length(call->arguments) == 1 || a == KIND_NULL || b == KIND_NULL)))
		return plain_type(FLOAT8OID);
	if (!OidIsValid(type.oid) || !kind_is_number(type_kind(type.oid)))
		refuse_call(call);
	return type;
}

static Node *
apply_symbol(const Call *call, char symbol, Node *a, Node *b)
{
	if (call_is(call, "pmod"))
		return native(call->pstate, LIBRARY "_pmod($1, $2)", a, b);
	if (kind_of(a) == KIND_FLOAT && symbol == '%')
		return native(call->pstate, LIBRARY "_remainder($1, $2)", a, b);
	return native(call->pstate, psprintf("$1 %c $2", symbol), a, b);
}

static Node *
number_arithmetic(const Call *call, char symbol)
{
	ParseState *pstate = call->pstate;
	bool or_null = strncmp(call->name, "try_", strlen("try_")) == 0;
	SqlType type = arithmetic_type(call);
	Node *a = operand(pstate, argument(call, 0), type);
	Node *b = operand(pstate, argument(call, 1), type);
	bool has_decimal =
		kind_of(argument(call, 0)) == KIND_DECIMAL || kind_of(argument(call, 1)) == KIND_DECIMAL;

	if (or_null && (symbol == '/' || symbol == '%'))
		b = native(pstate, "NULLIF($1, 0)", b);
	if (symbol == '/' && (type.oid != NUMERICOID || !has_decimal))
		return native(pstate, "$1 / $2", cast_to(pstate, a, FLOAT8OID),
					  cast_to(pstate, b, FLOAT8OID));
	if (type.oid == NUMERICOID)
		type = decimal_result(symbol, decimal_operand(argument(call, 0), argument(call, 1)),
							  decimal_operand(argument(call, 1), argument(call, 0)));
	if (symbol == '/')
		return spark_cast(pstate, divide_decimals(pstate, a, b, type), type, or_null);
	if (or_null && type_kind(type.oid) == KIND_INTEGER)
		a = native_cast(a, plain_type(NUMERICOID));
	return spark_cast(pstate, apply_symbol(call, symbol, a, b), type, or_null);
}

/* Returns the literal that an interval is, or is a multiple of.  Returns NULL if there is none. */
static Interval *
interval_literal(Node *value)
{
	if (IsA(value, OpExpr) && (get_opcode(((OpExpr *) value)->opno) == F_INTERVAL_MUL ||
							   get_opcode(((OpExpr *) value)->opno) == F_INTERVAL_UM))
		return interval_literal(linitial(((OpExpr *) value)->args));
	if (!IsA(value, Const) || ((Const *) value)->constisnull)
		return NULL;
	return DatumGetIntervalP(((Const *) value)->constvalue);
}

static bool
may_have_days(Node *interval)
{
	Interval *literal = interval_literal(interval);

	return !IsA(interval, Const) || literal == NULL || literal->month != 0 || literal->day != 0;
}

/* A date stays one if months or a literal of days are added to it.  Otherwise it gets a time. */
static Node *
add_interval(const Call *call, char symbol, Node *time, Node *interval)
{
	ParseState *pstate = call->pstate;
	Interval *literal = interval_literal(interval);
	char *sum = psprintf("$1 %c $2", symbol);

	if (IsA(interval, OpExpr) && get_opcode(((OpExpr *) interval)->opno) == F_INTERVAL_UM)
		return add_interval(call, symbol == '+' ? '-' : '+', time,
							linitial(((OpExpr *) interval)->args));
	if (kind_of(time) == KIND_DATE)
	{
		if (is_library_call(interval, "_days"))
			return native(pstate, sum, time, linitial(((FuncExpr *) interval)->args));
		if (is_library_call(interval, "make_ym_interval") ||
			(literal != NULL && literal->month != 0))
			return native_cast(native(pstate, sum, time, interval), plain_type(DATEOID));
		if (literal == NULL && !is_library_call(interval, "make_dt_interval"))
			refuse("adding a computed interval to a date",
				   "Cast the date to a timestamp, or use date_add() or add_months().");
		if (IsA(interval, Const) && literal != NULL && literal->time == 0)
			return native(pstate, sum, time, int_const(literal->day));
	}
	if (kind_of(time) != KIND_TIMESTAMP)
		time = cast_to(pstate, time, TIMESTAMPTZOID);

	/* Spark adds each 24 hours as a day of the calendar. */
	if (IsA(interval, Const) && literal != NULL)
		((Const *) interval)->constvalue =
			DirectFunctionCall1(interval_justify_hours, IntervalPGetDatum(literal));
	else
		interval = native(pstate, "pg_catalog.justify_hours($1)", interval);
	if (type_of(time).oid == TIMESTAMPTZOID && may_have_days(interval))
		sum = symbol == '+' ? LIBRARY "_add($1, $2)" : LIBRARY "_add($1, - $2)";
	return native(pstate, sum, time, interval);
}

static Node *
scale_interval(const Call *call, char symbol, Node *interval, Node *factor)
{
	Interval *literal = interval_literal(interval);

	if (symbol == '/' || kind_of(factor) != KIND_INTEGER)
	{
		/* PostgreSQL turns a fraction of a month into days, which Spark rounds away. */
		if (literal != NULL ? literal->month != 0 : is_library_call(interval, "make_ym_interval"))
			refuse("a fraction of an interval of months", "Use add_months().");
		if (literal == NULL)
			interval = native(call->pstate, LIBRARY "_divisible($1)", interval);
	}
	return native(call->pstate, psprintf("$1 %c $2", symbol), interval,
				  cast_to(call->pstate, factor, FLOAT8OID));
}

static bool
is_time(TypeKind kind)
{
	return kind == KIND_DATE || kind == KIND_TIMESTAMP;
}

/* Spark subtracts what the clocks show, whatever their changes in between. */
static Node *
time_difference(const Call *call)
{
	List *times = cast_alike(call->pstate, call->arguments);

	if (kind_of(linitial(times)) == KIND_DATE)
		return native(call->pstate, LIBRARY "_days($1 - $2)", linitial(times), lsecond(times));
	return native(call->pstate, "$1::timestamp - $2::timestamp", linitial(times), lsecond(times));
}

static Node *
time_arithmetic(const Call *call, char symbol, Node *a, Node *b)
{
	bool adds = symbol == '+' || symbol == '-';

	if ((symbol == '+' && (is_time(kind_of(b)) && !is_time(kind_of(a)))) ||
		(symbol == '*' && kind_of(a) != KIND_INTERVAL))
		return kind_of(b) == KIND_INTERVAL || symbol == '+' ? time_arithmetic(call, symbol, b, a)
															: NULL;
	if (adds && is_time(kind_of(a)) && kind_of(b) == KIND_INTERVAL)
		return add_interval(call, symbol, a, b);
	if (adds && kind_of(a) == KIND_STRING && kind_of(b) == KIND_INTERVAL)
		return cast_to(call->pstate, add_interval(call, symbol, a, b), TEXTOID);
	if (adds && kind_of(a) == KIND_DATE && kind_of(b) == KIND_INTEGER && exprType(b) != INT8OID)
		return native(call->pstate, psprintf("$1 %c $2", symbol), a, b);
	if (adds && kind_of(a) == KIND_INTERVAL && kind_of(b) == KIND_INTERVAL)
		return native(call->pstate, psprintf("$1 %c $2", symbol), a, b);
	if (symbol == '-' && (is_time(kind_of(a)) || is_time(kind_of(b))))
		return time_difference(call);
	if ((symbol == '*' || symbol == '/') && kind_of(a) == KIND_INTERVAL &&
		kind_is_number(kind_of(b)))
		return scale_interval(call, symbol, a, b);
	return NULL;
}

static Node *
arithmetic(const Call *call)
{
	static const char *const names[] = {"+ try_add", "- try_subtract", "* try_multiply",
										"/ try_divide", "% mod pmod try_mod"};
	TypeKind a = kind_of(argument(call, 0));
	TypeKind b = kind_of(argument(call, 1));
	size_t i = 0;
	Node *result;

	while (!call_is(call, names[i]))
		i++;
	if (!is_time(a) && !is_time(b) && a != KIND_INTERVAL && b != KIND_INTERVAL)
		return number_arithmetic(call, names[i][0]);
	result = time_arithmetic(call, names[i][0], argument(call, 0), argument(call, 1));
	if (result == NULL)
		refuse_call(call);
	return result;
}

static Node *
integer_division(const Call *call)
{
	SqlType type = arithmetic_type(call);

	if (type_kind(type.oid) == KIND_FLOAT)
		refuse_call(call);
	return native(call->pstate,
				  type.oid == NUMERICOID ? "pg_catalog.div($1, $2)::bigint" : "$1::bigint / $2",
				  operand(call->pstate, argument(call, 0), type),
				  operand(call->pstate, argument(call, 1), type));
}

static Node *
sign_change(const Call *call)
{
	SqlType type = plain_type(INTERVALOID);
	Node *value;

	if (kind_of(argument(call, 0)) != KIND_INTERVAL)
		type = arithmetic_type(call);
	value = cast_to(call->pstate, argument(call, 0), type.oid);
	if (call_is(call, "abs") && type.oid == INTERVALOID)
		refuse_call(call);
	if (call_is(call, "positive"))
		return with_precision(native(call->pstate, "COALESCE($1)", value), type);
	return with_precision(
		native(call->pstate, call_is(call, "abs") ? "pg_catalog.abs($1)" : "- $1", value), type);
}

static Node *
bitwise(const Call *call)
{
	SqlType type = arithmetic_type(call);
	Node *a = cast_to(call->pstate, argument(call, 0), type.oid);

	if (type_kind(type.oid) != KIND_INTEGER)
		refuse_call(call);
	if (call_is(call, "~"))
		return native(call->pstate, "~ $1", a);
	return native(call->pstate, psprintf("$1 %s $2", call_is(call, "^") ? "#" : call->name), a,
				  cast_to(call->pstate, argument(call, 1), type.oid));
}

const Rule operator_rules[] = {
	{"= <> < <= > >= <=> equal_null", 2, 2, comparison},
	{"pivot:match", 2, 2, pivot_match},
	{"nullif", 2, 2, null_if},
	{"in", 2, ANY_NUMBER, membership},
	{"and or", 1, ANY_NUMBER, connective},
	{"not", 1, 1, connective},
	{"isnull isnotnull", 1, 1, null_test},
	{"like ilike", 2, 3, like},
	{"case", 2, ANY_NUMBER, choice},
	{"if iff nvl2", 3, 3, choice},
	{"decode", 2, ANY_NUMBER, decode},
	{"coalesce", 1, ANY_NUMBER, first_not_null},
	{"nullifzero zeroifnull", 1, 1, with_zero},
	{"nvl ifnull", 2, 2, first_not_null},
	{"greatest least", 2, ANY_NUMBER, extreme},
	{"+ - * / % mod pmod try_add try_subtract try_multiply try_divide try_mod", 2, 2, arithmetic},
	{"div", 2, 2, integer_division},
	{"negative positive abs", 1, 1, sign_change},
	{"& | ^", 2, 2, bitwise},
	{"~", 1, 1, bitwise},
	{NULL},
};
