/*
 * match.c
 *	  Hashing and comparing some columns of a row.
 *
 * The hashes are stored in indexes, through image_hash() and key_hash(), so they must not change.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "util/compat.h"
#include "util/match.h"
#include "util/query.h"
#include "util/types.h"

#define NULL_HASH UINT64CONST(0x9e3779b97f4a7c15)

typedef struct MatchColumn
{
	int position;
	Oid collation;
	TypeCacheEntry *type;
	bool by_image; /* how it is hashed */
} MatchColumn;

struct Matcher
{
	MatchMode mode;
	int count;
	MatchColumn columns[FLEXIBLE_ARRAY_MEMBER];
};

/* The bytes that make a value what it is. */
typedef struct Image
{
	const char *data;
	size_t length;
	int64 inline_data;
} Image;

typedef void (*PartVisitor)(int position, Datum value, Oid type, Oid collation, void *argument);

static void image_of(Datum value, TypeCacheEntry *type, Image *image);
static uint64 hash_value(const MatchColumn *column, Datum value);

static TypeCacheEntry *
base_type(Oid type, int flags)
{
	return lookup_type_cache(getBaseType(type), flags);
}

static bool
has_fields(TypeCacheEntry *type)
{
	if (IsTrueArrayType(type))
		return has_fields(base_type(type->typelem, 0));
	return type->typtype == TYPTYPE_COMPOSITE;
}

/* Calls back with each field or element that is not NULL, so a field that is added changes nothing.
 */
static void
visit_parts(Datum value, TypeCacheEntry *type, PartVisitor visit, void *argument)
{
	Row parts;
	int count;

	check_stack_depth();
	if (IsTrueArrayType(type))
	{
		TypeCacheEntry *element = base_type(type->typelem, 0);

		deconstruct_array(DatumGetArrayTypeP(value), type->typelem, element->typlen,
						  element->typbyval, element->typalign, &parts.values, &parts.isnull,
						  &count);
		for (int i = 0; i < count; i++)
		{
			if (!parts.isnull[i])
				visit(i, parts.values[i], type->typelem, InvalidOid, argument);
		}
	}
	else
	{
		HeapTupleHeader header = DatumGetHeapTupleHeader(value);
		HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(header), .t_data = header};
		TupleDesc desc = lookup_rowtype_tupdesc(HeapTupleHeaderGetTypeId(header),
												HeapTupleHeaderGetTypMod(header));

		parts = row_allocate(desc->natts);
		heap_deform_tuple(&tuple, desc, parts.values, parts.isnull);
		for (int i = 0; i < desc->natts; i++)
		{
			Form_pg_attribute field = TupleDescAttr(desc, i);

			if (!parts.isnull[i] && !field->attisdropped)
				visit(i, parts.values[i], field->atttypid, field->attcollation, argument);
		}
		ReleaseTupleDesc(desc);
	}
}

static void
append_image(int position, Datum value, Oid type, Oid collation, void *bytes)
{
	Image part;

	image_of(value, base_type(type, 0), &part);
	appendStringInfo(bytes, "%d:%zu:", position, part.length);
	appendBinaryStringInfo(bytes, part.data, (int) part.length);
}

/* A composite's header and its fields' compression tell where it came from, not what it is. */
static void
image_of_parts(Datum value, TypeCacheEntry *type, Image *image)
{
	StringInfo bytes = makeStringInfo();

	if (IsTrueArrayType(type))
	{
		ArrayType *array = DatumGetArrayTypeP(value);

		/* The lower bounds follow the dimensions. */
		appendStringInfo(bytes, "%d:", ARR_NDIM(array));
		appendBinaryStringInfo(bytes, (char *) ARR_DIMS(array),
							   2 * ARR_NDIM(array) * (int) sizeof(int));
		value = PointerGetDatum(array);
	}
	visit_parts(value, type, append_image, bytes);
	image->data = bytes->data;
	image->length = bytes->len;
}

static void
image_of(Datum value, TypeCacheEntry *type, Image *image)
{
	if (type->typbyval)
	{
		image->inline_data = 0;
		store_att_byval(&image->inline_data, value, type->typlen);
		image->data = (const char *) &image->inline_data;
		image->length = type->typlen;
	}
	else if (has_fields(type))
		image_of_parts(value, type, image);
	else if (type->typlen == -1)
	{
		struct varlena *flat = (struct varlena *) DatumGetPointer(value);

		if (VARATT_IS_COMPRESSED(flat) || VARATT_IS_EXTERNAL(flat))
			flat = PG_DETOAST_DATUM_PACKED(value);

		image->data = VARDATA_ANY(flat);
		image->length = VARSIZE_ANY_EXHDR(flat);
	}
	else
	{
		image->data = DatumGetPointer(value);
		image->length = type->typlen > 0 ? (size_t) type->typlen : strlen(image->data);
	}
}

static MatchColumn
match_column(int position, Oid type, Oid collation, MatchMode mode)
{
	MatchColumn column = {position, collation,
						  base_type(type, mode == MATCH_KEY
											  ? TYPECACHE_EQ_OPR_FINFO | TYPECACHE_HASH_PROC_FINFO
											  : 0)};

	column.by_image = mode == MATCH_IMAGE || (!OidIsValid(column.type->hash_proc) &&
											  type_equal_means_identical(type, -1, collation));
	return column;
}

Matcher *
matcher_create(TupleDesc desc, List *columns, MatchMode mode)
{
	Matcher *matcher =
		palloc(offsetof(Matcher, columns) + list_length(columns) * sizeof(MatchColumn));
	ListCell *lc;

	matcher->mode = mode;
	matcher->count = list_length(columns);
	foreach (lc, columns)
	{
		Form_pg_attribute attribute = TupleDescAttr(desc, lfirst_int(lc));

		matcher->columns[foreach_current_index(lc)] =
			match_column(lfirst_int(lc), attribute->atttypid, attribute->attcollation, mode);
	}
	return matcher;
}

/* Multiplying by an odd number and folding the halves together are both one-to-one. */
static uint64
mix_bits(uint64 bits)
{
	bits = (bits + 1) * UINT64CONST(0xd6e8feb86659fd93);
	bits = (bits ^ (bits >> 32)) * UINT64CONST(0xd6e8feb86659fd93);
	return bits ^ (bits >> 32);
}

/* For the images of all columns. */
Matcher *
matcher_create_whole(TupleDesc desc)
{
	return matcher_create(desc, first_columns(desc->natts), MATCH_IMAGE);
}

static void
combine_hash(int position, Datum value, Oid type, Oid collation, void *argument)
{
	MatchColumn part = match_column(position, type, collation, MATCH_KEY);
	uint64 *hash = argument;

	*hash = hash_combine64(*hash, hash_value(&part, value));
}

static uint64
hash_value(const MatchColumn *column, Datum value)
{
	uint64 hash = 0;

	if (column->by_image)
	{
		Image image;

		image_of(value, column->type, &image);
		if (column->type->typbyval)
			return mix_bits((uint64) image.inline_data);
		return hash_bytes_extended((const unsigned char *) image.data, (int) image.length, 0);
	}
	if (has_fields(column->type))
		visit_parts(value, column->type, combine_hash, &hash);
	else if (OidIsValid(column->type->hash_proc))
		hash = DatumGetUInt32(
			FunctionCall1Coll(&column->type->hash_proc_finfo, column->collation, value));
	return hash;
}

/* Covers as many columns as the SQL functions can be given. */
int64
matcher_hash(Matcher *matcher, Row row)
{
	uint64 hash = 0;

	for (int i = 0; i < Min(matcher->count, FUNC_MAX_ARGS); i++)
	{
		MatchColumn *column = &matcher->columns[i];

		hash = hash_combine64(hash, row.isnull[column->position]
										? NULL_HASH
										: hash_value(column, row.values[column->position]));
	}
	return (int64) hash;
}

static bool
same_value(Matcher *matcher, MatchColumn *column, Datum a, Datum b)
{
	Image image_a;
	Image image_b;

	if (matcher->mode == MATCH_KEY)
		return DatumGetBool(
			FunctionCall2Coll(&column->type->eq_opr_finfo, column->collation, a, b));
	image_of(a, column->type, &image_a);
	image_of(b, column->type, &image_b);
	return image_a.length == image_b.length &&
		   memcmp(image_a.data, image_b.data, image_a.length) == 0;
}

bool
matcher_same(Matcher *matcher, Row a, Row b)
{
	for (int i = 0; i < matcher->count; i++)
	{
		MatchColumn *column = &matcher->columns[i];
		int at = column->position;

		if (a.isnull[at] != b.isnull[at] ||
			(!a.isnull[at] && !same_value(matcher, column, a.values[at], b.values[at])))
			return false;
	}
	return true;
}

Oid
match_hash_function(MatchMode mode)
{
	return support_function(mode == MATCH_IMAGE ? "image_hash" : "key_hash", 1, (Oid[]){ANYOID});
}

/* An expression that gives what matcher_hash() does. */
Expr *
match_hash_call(List *arguments, MatchMode mode)
{
	return (Expr *) makeFuncExpr(match_hash_function(mode), INT8OID,
								 list_truncate(list_copy(arguments), FUNC_MAX_ARGS), InvalidOid,
								 InvalidOid, COERCE_EXPLICIT_CALL);
}

static Matcher *
matcher_for_call(FmgrInfo *flinfo, MatchMode mode)
{
	MemoryContext old;
	List *arguments;
	Matcher *matcher;

	if (flinfo->fn_expr == NULL || !IsA(flinfo->fn_expr, FuncExpr))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("could not determine the types of the values to hash"));
	old = MemoryContextSwitchTo(flinfo->fn_mcxt);
	arguments = ((FuncExpr *) flinfo->fn_expr)->args;
	matcher = matcher_create(ExecTypeFromExprList(arguments), first_columns(list_length(arguments)),
							 mode);
	MemoryContextSwitchTo(old);
	return matcher;
}

static Datum
hash_arguments(FunctionCallInfo fcinfo, MatchMode mode)
{
	Datum values[FUNC_MAX_ARGS];
	bool isnull[FUNC_MAX_ARGS];

	if (fcinfo->flinfo->fn_extra == NULL)
		fcinfo->flinfo->fn_extra = matcher_for_call(fcinfo->flinfo, mode);
	for (int i = 0; i < PG_NARGS(); i++)
	{
		values[i] = PG_GETARG_DATUM(i);
		isnull[i] = PG_ARGISNULL(i);
	}
	PG_RETURN_INT64(matcher_hash(fcinfo->flinfo->fn_extra, (Row){values, isnull}));
}

PG_FUNCTION_INFO_V1(pipeline_image_hash);
Datum
pipeline_image_hash(PG_FUNCTION_ARGS)
{
	return hash_arguments(fcinfo, MATCH_IMAGE);
}

PG_FUNCTION_INFO_V1(pipeline_key_hash);
Datum
pipeline_key_hash(PG_FUNCTION_ARGS)
{
	return hash_arguments(fcinfo, MATCH_KEY);
}
