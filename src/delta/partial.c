/*
 * partial.c
 *	  Splitting aggregates into partials that can follow changes, and an expression over them.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "delta/partial.h"
#include "util/identity.h"
#include "util/match.h"
#include "util/query.h"
#include "util/types.h"

/* How to keep a sum, by the type of the sum. */
typedef struct Arithmetic
{
	Oid type;
	Oid add;
	Oid subtract; /* invalid if that would not undo an addition exactly */
} Arithmetic;

static const Arithmetic arithmetics[] = {
	{INT8OID, F_INT8PL, F_INT8MI},		 {NUMERICOID, F_NUMERIC_ADD, F_NUMERIC_SUB},
	{MONEYOID, F_CASH_PL, F_CASH_MI},	 {FLOAT4OID, F_FLOAT4PL, InvalidOid},
	{FLOAT8OID, F_FLOAT8PL, InvalidOid}, {INTERVALOID, F_INTERVAL_PL, InvalidOid},
};

static Partial
partial_of(Aggref *aggregate, MergeRule rule)
{
	return (Partial){.aggregate = aggregate, .rule = rule, .count = -1, .scales = -1, .lowest = -1};
}

/* Returns its index among the stage's partials. */
static int
add_partial(Stage *stage, Partial partial)
{
	ListCell *lc;

	foreach (lc, stage->partials)
	{
		if (equal(((Partial *) lfirst(lc))->aggregate, partial.aggregate))
			return foreach_current_index(lc);
	}
	stage->partials =
		lappend(stage->partials, memcpy(palloc(sizeof(Partial)), &partial, sizeof(Partial)));
	return list_length(stage->partials) - 1;
}

static Expr *
partial_column(Stage *stage, int index)
{
	Aggref *aggregate = ((Partial *) list_nth(stage->partials, index))->aggregate;

	return (Expr *) makeVar(1, (AttrNumber) (stage->key_count + index + 1), aggregate->aggtype, -1,
							aggregate->aggcollid, 0);
}

static bool
is_numeric_arithmetic(Node *node)
{
	Oid function = IsA(node, OpExpr) ? get_opcode(((OpExpr *) node)->opno) : InvalidOid;

	return function == F_NUMERIC_ADD || function == F_NUMERIC_SUB || function == F_NUMERIC_MUL;
}

/* Does the numeric have the same number of decimals in every row? */
static bool
has_fixed_scale(Node *value)
{
	check_stack_depth();
	if (is_numeric_arithmetic(value))
		return has_fixed_scale(get_leftop(value)) && has_fixed_scale(get_rightop(value));
	if (IsA(value, FuncExpr) && exprTypmod(value) < 0)
		return ((FuncExpr *) value)->funcid == F_NUMERIC_INT2 ||
			   ((FuncExpr *) value)->funcid == F_NUMERIC_INT4 ||
			   ((FuncExpr *) value)->funcid == F_NUMERIC_INT8;
	return IsA(value, Const) || exprTypmod(value) >= 0;
}

/* "value IS NOT NULL" for a value that a sum computes anyway, without computing it again. */
static Node *
operands_are_present(Node *value)
{
	check_stack_depth();
	if (is_numeric_arithmetic(value))
		return make_and_qual(operands_are_present(get_leftop(value)),
							 operands_are_present(get_rightop(value)));
	return (Node *) expr_null_test((Expr *) value, IS_NOT_NULL);
}

static int
add_count(Stage *stage, Expr *argument, Expr *filter)
{
	return add_partial(
		stage, partial_of(expr_aggregate("pg_catalog", "count", argument, filter), MERGE_COUNT));
}

/* The stored keys must be some row's, even where equal keys can be written in several ways. */
static void
add_spellings(Stage *stage, List *keys)
{
	Expr *hash = match_hash_call(keys, MATCH_IMAGE);
	Partial lowest = partial_of(expr_aggregate("pg_catalog", "min", hash, NULL), MERGE_SPELLING);
	Partial highest = partial_of(expr_aggregate("pg_catalog", "max", hash, NULL), MERGE_SPELLING);

	lowest.combine = F_INT8LT;
	highest.combine = F_INT8GT;
	highest.lowest = add_partial(stage, lowest);
	add_partial(stage, highest);
}

/* Adds those that every group has.  The first counts its rows. */
void
partials_begin(Stage *stage, List *keys)
{
	List *loose_keys = NIL;

	add_count(stage, NULL, NULL);
	for (int i = 0; i < stage->key_count; i++)
	{
		Var *key = list_nth(keys, i);

		if (!type_equal_means_identical(key->vartype, key->vartypmod, key->varcollid))
			loose_keys = lappend(loose_keys, key);
	}
	if (loose_keys != NIL && !stage->only_gains)
		add_spellings(stage, loose_keys);
}

static int
add_count_of_summed(Stage *stage, Expr *argument, Expr *filter)
{
	if (!is_numeric_arithmetic((Node *) argument))
		return add_count(stage, argument, filter);
	return add_count(
		stage, NULL,
		(Expr *) make_and_qual((Node *) filter, operands_are_present((Node *) argument)));
}

static int
add_sum(Stage *stage, Expr *argument, Expr *filter)
{
	Partial sum = partial_of(expr_aggregate("pg_catalog", "sum", argument, filter), MERGE_NEVER);

	for (size_t i = 0; i < lengthof(arithmetics); i++)
	{
		if (arithmetics[i].type != sum.aggregate->aggtype)
			continue;
		sum.combine = arithmetics[i].add;
		sum.subtract = arithmetics[i].subtract;
		sum.rule = OidIsValid(sum.subtract) ? MERGE_SUM : MERGE_ADD_ONLY;
	}
	sum.count = add_count_of_summed(stage, argument, filter);

	/* A sum of numerics shows as many decimals as the longest of those still in it. */
	if (!stage->only_gains && exprType((Node *) argument) == NUMERICOID &&
		!has_fixed_scale((Node *) argument))
		sum.scales = add_partial(
			stage, partial_of(expr_aggregate(SUPPORT_SCHEMA, "count_scales", argument, filter),
							  MERGE_SCALES));
	return add_partial(stage, sum);
}

static Expr *
argument_of(Aggref *aggregate)
{
	return linitial_node(TargetEntry, aggregate->args)->expr;
}

/* Divides as the aggregate's own final function does. */
static Expr *
add_average(Stage *stage, Aggref *average)
{
	Expr *argument = argument_of(average);
	Expr *summed = average->aggtype == FLOAT8OID ? expr_cast(argument, FLOAT8OID, -1) : argument;
	Expr *sum = partial_column(stage, add_sum(stage, summed, average->aggfilter));
	Expr *count = partial_column(stage, add_count_of_summed(stage, summed, average->aggfilter));

	if (average->aggtype == NUMERICOID)
		return expr_call(F_NUMERIC_DIV, list_make2(expr_cast(sum, NUMERICOID, -1),
												   expr_cast(count, NUMERICOID, -1)));
	return expr_call(average->aggtype == FLOAT8OID ? F_FLOAT8DIV : F_INTERVAL_DIV,
					 list_make2(sum, expr_cast(count, FLOAT8OID, -1)));
}

/* Valid for min, max and their like. */
static Oid
sort_operator(Aggref *aggregate)
{
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(aggregate->aggfnoid));
	Oid opno;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", aggregate->aggfnoid);
	opno = ((Form_pg_aggregate) GETSTRUCT(tuple))->aggsortop;
	ReleaseSysCache(tuple);
	return opno;
}

/*
 * Takes an aggregate over the stage's input, and gives its value as an expression on the stage's
 * table.
 */
Expr *
partials_add_aggregate(Stage *stage, Aggref *aggregate)
{
	bool plain = aggregate->aggfnoid < FirstUnpinnedObjectId && aggregate->aggdistinct == NIL &&
				 aggregate->aggorder == NIL;
	const char *name = plain ? get_func_name(aggregate->aggfnoid) : "";
	Expr *filter = aggregate->aggfilter;
	Partial partial = partial_of(aggregate, MERGE_NEVER);

	if (strcmp(name, "count") == 0)
		return partial_column(
			stage, add_count(stage, aggregate->args ? argument_of(aggregate) : NULL, filter));
	if (strcmp(name, "sum") == 0)
		return partial_column(stage, add_sum(stage, argument_of(aggregate), filter));
	if (strcmp(name, "avg") == 0)
		return add_average(stage, aggregate);
	if (aggregate->aggorder == NIL && OidIsValid(sort_operator(aggregate)))
	{
		partial.rule = MERGE_EXTREME;
		partial.combine = get_opcode(sort_operator(aggregate));
	}
	return partial_column(stage, add_partial(stage, partial));
}

static const char *
role_of(const Partial *partial)
{
	switch (partial->rule)
	{
		case MERGE_COUNT:
			return "count";
		case MERGE_SCALES:
			return "scales";
		case MERGE_SUM:
		case MERGE_ADD_ONLY:
			return "sum";
		case MERGE_SPELLING:
			return partial->lowest < 0 ? "lowest spelling" : "highest spelling";
		default:
			return "value";
	}
}

/* Labels the partials that have been added since the last call as belonging to that owner. */
void
partials_label(Stage *stage, const char *owner)
{
	ListCell *lc;

	for_each_from (lc, stage->partials, list_length(stage->labels) - stage->key_count)
		stage->labels =
			lappend(stage->labels, makeString(psprintf("%s of %s", role_of(lfirst(lc)), owner)));
}

static const Partial *
first_with_rule(const Stage *stage, MergeRule rule)
{
	ListCell *lc;

	foreach (lc, stage->partials)
	{
		if (((Partial *) lfirst(lc))->rule == rule)
			return lfirst(lc);
	}
	return NULL;
}

/* Do ordinary changes make it compute a group from its rows? */
bool
partials_need_rows(const Stage *stage)
{
	return first_with_rule(stage, MERGE_NEVER) || first_with_rule(stage, MERGE_ADD_ONLY) ||
		   first_with_rule(stage, MERGE_EXTREME);
}

char *
partials_describe(const Stage *stage)
{
	const Partial *never = first_with_rule(stage, MERGE_NEVER);

	if (never)
		return psprintf("groups: one that changes is computed from its rows, for %s(%s)",
						get_func_name(never->aggregate->aggfnoid),
						never->aggregate->aggdistinct ? "DISTINCT" : "");
	return psprintf("groups: changes are added to stored totals%s%s",
					first_with_rule(stage, MERGE_EXTREME)
						? "; one that loses its minimum or maximum is computed from its rows"
						: "",
					first_with_rule(stage, MERGE_ADD_ONLY)
						? "; one that loses a float or an interval is summed again"
						: "");
}

/* Do mere inserts make some stage compute a group from its rows? */
bool
delta_rereads_groups(DeltaPlan *plan)
{
	ListCell *lc;

	foreach (lc, plan->stages)
	{
		if (first_with_rule(lfirst(lc), MERGE_NEVER))
			return true;
	}
	return false;
}
