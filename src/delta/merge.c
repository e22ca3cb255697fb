/*
 * merge.c
 *	  Merging a group's change into what it remembers.
 *
 * A change has the keys and then, for each partial, its value over the inserted rows and over the
 * deleted ones.  The deleted rows are always among the stored and the inserted ones.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "fmgr.h"
#include "utils/fmgrprotos.h"
#include "utils/numeric.h"

#include "delta/partial.h"

struct Merger
{
	Stage *stage;
	FmgrInfo *combine; /* by partial */
	FmgrInfo *subtract;
};

/* One partial of one group. */
typedef struct Operands
{
	NullableDatum value; /* as stored, and then as merged */
	NullableDatum inserted;
	NullableDatum deleted;
	Row before; /* the group's earlier partials, merged */
} Operands;

Merger *
merger_create(Stage *stage)
{
	Merger *merger = palloc(sizeof(Merger));
	ListCell *lc;

	merger->stage = stage;
	merger->combine = palloc(list_length(stage->partials) * sizeof(FmgrInfo));
	merger->subtract = palloc(list_length(stage->partials) * sizeof(FmgrInfo));
	foreach (lc, stage->partials)
	{
		Partial *partial = lfirst(lc);

		if (OidIsValid(partial->combine))
			fmgr_info(partial->combine, &merger->combine[foreach_current_index(lc)]);
		if (OidIsValid(partial->subtract))
			fmgr_info(partial->subtract, &merger->subtract[foreach_current_index(lc)]);
	}
	return merger;
}

static NullableDatum
column_of(const Row *row, int column)
{
	return row ? (NullableDatum){row->values[column], row->isnull[column]}
			   : (NullableDatum){0, true};
}

static void
merge_count(Operands *operands)
{
	int64 stored = operands->value.isnull ? 0 : DatumGetInt64(operands->value.value);

	operands->value =
		(NullableDatum){Int64GetDatum(stored + DatumGetInt64(operands->inserted.value) -
									  DatumGetInt64(operands->deleted.value)),
						false};
}

static void
merge_scales(Operands *operands)
{
	Datum scales = operands->value.isnull
					   ? operands->inserted.value
					   : scales_combine(operands->value.value, operands->inserted.value, 1);

	operands->value = (NullableDatum){scales_combine(scales, operands->deleted.value, -1), false};
}

static bool
can_subtract(const Partial *partial, Datum deleted)
{
	if (partial->rule != MERGE_SUM)
		return false;
	return partial->aggregate->aggtype != NUMERICOID ||
		   !(numeric_is_nan(DatumGetNumeric(deleted)) || numeric_is_inf(DatumGetNumeric(deleted)));
}

static bool
merge_sum(const Partial *partial, FmgrInfo *add, FmgrInfo *subtract, Operands *operands)
{
	NullableDatum *sum = &operands->value;

	if (DatumGetInt64(operands->before.values[partial->count]) == 0)
	{
		sum->isnull = true;
		return true;
	}
	if (sum->isnull)
		*sum = operands->inserted;
	else if (!operands->inserted.isnull)
		sum->value = FunctionCall2(add, sum->value, operands->inserted.value);
	if (operands->deleted.isnull)
		return true;
	if (sum->isnull || !can_subtract(partial, operands->deleted.value))
		return false;
	sum->value = FunctionCall2(subtract, sum->value, operands->deleted.value);
	if (partial->scales >= 0)
		sum->value = DirectFunctionCall2(
			numeric_round, sum->value,
			Int32GetDatum(scales_highest(operands->before.values[partial->scales])));
	return true;
}

static bool
beats(const Partial *partial, FmgrInfo *comparison, NullableDatum a, NullableDatum b)
{
	return !a.isnull &&
		   (b.isnull || DatumGetBool(FunctionCall2Coll(comparison, partial->aggregate->inputcollid,
													   a.value, b.value)));
}

static bool
merge_extreme(const Partial *partial, FmgrInfo *comparison, Operands *operands)
{
	if (beats(partial, comparison, operands->inserted, operands->value))
		operands->value = operands->inserted;
	if (operands->deleted.isnull)
		return true;
	if (partial->rule == MERGE_EXTREME)
		return beats(partial, comparison, operands->value, operands->deleted);

	/* If all rows spell the keys alike, those that remain spell them as they are stored. */
	return partial->lowest < 0 || DatumGetInt64(operands->before.values[partial->lowest]) ==
									  DatumGetInt64(operands->value.value);
}

static bool
merge_partial(Merger *merger, int index, Operands *operands)
{
	Partial *partial = list_nth(merger->stage->partials, index);

	switch (partial->rule)
	{
		case MERGE_COUNT:
			merge_count(operands);
			return true;
		case MERGE_SCALES:
			merge_scales(operands);
			return true;
		case MERGE_SUM:
		case MERGE_ADD_ONLY:
			return merge_sum(partial, &merger->combine[index], &merger->subtract[index], operands);
		case MERGE_EXTREME:
		case MERGE_SPELLING:
			return merge_extreme(partial, &merger->combine[index], operands);
		case MERGE_NEVER:
			break;
	}
	return false;
}

/*
 * "stored" is NULL for a new group.  Returns false if the group has to be computed from its rows;
 * the keys and the count of rows are merged even so.
 */
bool
merge_group(Merger *merger, const Row *stored, Row change, Row merged)
{
	int keys = merger->stage->key_count;
	Row partials = {merged.values + keys, merged.isnull + keys};

	row_assign(merged, stored ? *stored : change, keys);
	for (int i = 0; i < list_length(merger->stage->partials); i++)
	{
		Operands operands = {column_of(stored, keys + i), column_of(&change, keys + 2 * i),
							 column_of(&change, keys + 2 * i + 1), partials};

		if (!merge_partial(merger, i, &operands))
			return false;
		partials.values[i] = operands.value.value;
		partials.isnull[i] = operands.value.isnull;
	}
	return true;
}
