/*
 * convert.c
 *	  Making a row of a record.
 *
 * Without _rescued_data, a value that does not fit is an error.  Otherwise it is rescued, and so
 * is a field that has no column.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "common/string.h"
#include "funcapi.h"
#include "mb/pg_wchar.h"
#include "parser/parse_coerce.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/jsonb.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "files/records.h"
#include "files/values.h"
#include "util/attempt.h"
#include "util/types.h"

#define MAX_SHOWN_BYTES 100

typedef struct Column
{
	char *key; /* NULL for the reader's own */
	Form_pg_attribute attribute;
	Oid type; /* its base type */
	char category;
	bool declared;
	FmgrInfo input;
	Oid input_parameter;
	struct Column *element; /* of an array */
} Column;

struct Converter
{
	const Reader *reader;
	Notation notation;
	Column *columns;
	int count;
	List *keys;
	int rescued; /* these two are columns, or -1 */
	int metadata;
	bool rescues;

	OpenFile *file;
	Datum file_metadata;
	const char *names[MAX_FIELDS + 1]; /* by position, as last seen, */
	int places[MAX_FIELDS + 1];		   /* and the column of each, or -1 */
	StringInfoData misfits;			   /* JSON */
};

typedef struct Conversion
{
	Converter *converter;
	Column *column;
	const Field *field;
	Datum value;
} Conversion;

static void
describe_column(Column *column, Oid type)
{
	Oid function;

	column->type = getBaseType(type);
	column->category = TypeCategory(column->type);
	getTypeInputInfo(type, &function, &column->input_parameter);
	fmgr_info(function, &column->input);
	if (!OidIsValid(get_element_type(type)))
		return;
	column->element = memcpy(palloc(sizeof(Column)), column, sizeof(Column));
	column->element->element = NULL;
	describe_column(column->element, get_element_type(type));
}

Converter *
converter_create(const Reader *reader)
{
	Converter *converter = palloc0(sizeof(Converter));

	converter->reader = reader;
	converter->notation = notation_of(reader);
	converter->count = reader->desc->natts;
	converter->columns = palloc0(converter->count * sizeof(Column));
	converter->rescued =
		reader_option(reader, "schema") ? -1 : desc_find(reader->desc, RESCUED_COLUMN);
	converter->rescues = converter->rescued >= 0;
	converter->metadata = desc_find(reader->desc, METADATA_COLUMN);
	initStringInfo(&converter->misfits);
	for (int i = 0; i < converter->count; i++)
	{
		Column *column = &converter->columns[i];

		column->attribute = TupleDescAttr(reader->desc, i);
		if (i != converter->rescued && i != converter->metadata)
			converter->keys = lappend(converter->keys,
									  column->key = field_key(NameStr(column->attribute->attname)));
		else if (column->attribute->atttypid !=
				 (i == converter->rescued ? JSONBOID : metadata_type()))
			ereport(
				ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("column \"%s\" is the reader's own", NameStr(column->attribute->attname)));
		column->declared =
			column->key &&
			(!converter->rescues || column_is_hinted(reader_option(reader, "hinted"), column->key));
		describe_column(column, column->attribute->atttypid);
	}
	return converter;
}

List *
converter_names(const Converter *converter)
{
	return converter->keys;
}

void
converter_start_file(Converter *converter, OpenFile *file)
{
	FileInfo *info = &file->part->file;
	MemoryContext old = MemoryContextSwitchTo(file->context);

	converter->file = file;
	memset(converter->names, 0, sizeof(converter->names));
	if (converter->metadata >= 0)
		converter->file_metadata = HeapTupleGetDatum(heap_form_tuple(
			lookup_rowtype_tupdesc_copy(metadata_type(), -1),
			(Datum[]){CStringGetTextDatum(info->path),
					  CStringGetTextDatum(strrchr(info->path, '/') + 1), Int64GetDatum(info->size),
					  TimestampTzGetDatum(info->modified)},
			(bool[4]){0}));
	MemoryContextSwitchTo(old);
}

static int
find_column(const Converter *converter, const char *name)
{
	char *key = field_key(name);

	for (int i = 0; i < converter->count; i++)
	{
		if (converter->columns[i].key && strcmp(converter->columns[i].key, key) == 0)
			return i;
	}
	return -1;
}

/* Records mostly have their fields in one order. */
static int
column_at(Converter *converter, int position, const char *name)
{
	const char **last = &converter->names[position];

	if (*last && (converter->file->records->same_names || strcmp(*last, name) == 0))
		return converter->places[position];
	if (*last)
		pfree(unconstify(char *, *last));
	*last = MemoryContextStrdup(converter->file->context, name);
	return converter->places[position] = find_column(converter, name);
}

static char *
field_json(const Field *field)
{
	StringInfoData json;

	if (field->kind == FIELD_NUMBER || field->kind == FIELD_BOOLEAN ||
		field->kind == FIELD_NESTED || field->type == JSONBOID)
		return field->value;
	if (field->kind == FIELD_TYPED)
		return typed_field_json(field);
	initStringInfo(&json);
	escape_json(&json, field->value);
	return json.data;
}

static void
misfit(Converter *converter, const Field *field, const Column *column, const char *option)
{
	int shown = pg_mbcliplen(field->value, (int) strlen(field->value), MAX_SHOWN_BYTES);

	if (converter->rescues)
	{
		escape_json(&converter->misfits, field_key(field->name));
		appendStringInfo(&converter->misfits, ": %s, ", field_json(field));
	}
	else if (field->kind == FIELD_STRAY)
		ereport(
			ERROR, errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
			errmsg("a record has %s fields than its header",
				   strstr(field->name, "extra") ? "more" : "far fewer"),
			errhint(
				"Check the option sep, the quotes around values that hold it, and any lines below the table."));
	else if (column)
		ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
				errmsg("\"%.*s\" is not clearly a value of type %s", shown, field->value,
					   format_type_be(column->type)),
				option ? errhint("%s", option_hint(option)) : 0);
}

static bool
starts_with_iso_date(const char *text)
{
	return strspn(text, "0123456789") == 4 && text[4] == '-';
}

static bool
is_number_type(Oid type)
{
	return type == INT4OID || type == INT8OID || type == NUMERICOID || type == FLOAT8OID ||
		   type == FLOAT4OID || type == INT2OID;
}

/* The type's input function decides, once nothing is left for it to guess. */
static Guess
declared_text(const Converter *converter, const Column *column, const Field *field)
{
	const Notation *notation = &converter->notation;
	bool is_written = field->kind == FIELD_TEXT || field->kind == FIELD_STRING;
	Guess guess = {column->type, field->value};

	if (column->type == DATEOID || column->type == TIMESTAMPOID || column->type == TIMESTAMPTZOID)
	{
		if ((notation->date_format || notation->timestamp_format ||
			 !starts_with_iso_date(field->value)) &&
			!strstr(field->value, "infinity"))
			guess = guess_time(notation, field->value);
	}
	else if (is_written && is_number_type(column->type) &&
			 (notation->decimal ||
			  field->value[1 + strspn(field->value + 1, "0123456789.")] != '\0'))
		guess = guess_number(notation, field->value, true);
	if (OidIsValid(guess.type) || guess.option)
		return guess;
	guess.option = guess_value(notation, field).option;
	if (is_number_type(column->type) &&
		(guess.option == NULL || column->type == FLOAT8OID || column->type == FLOAT4OID ||
		 column->type == NUMERICOID) &&
		(guess.option == NULL || strcmp(field->value, "NaN") == 0))
		return (Guess){column->type, field->value};
	return (Guess){.option = guess.option					? guess.option
							 : is_number_type(column->type) ? NULL
							 : column->type == DATEOID		? "dateFormat"
															: "timestampFormat"};
}

static Datum
input_value(Column *column, char *text)
{
	return InputFunctionCall(&column->input, text, column->input_parameter,
							 column->attribute->atttypmod);
}

static Datum
array_of_json(Column *column, char *json)
{
	Jsonb *items = DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum(json)));
	ArrayBuildState *array =
		initArrayResult(get_element_type(column->type), CurrentMemoryContext, false);

	for (uint32 i = 0; i < JB_ROOT_COUNT(items); i++)
	{
		JsonbValue *item = getIthJsonbValueFromContainer(&items->root, i);
		Jsonb *whole = JsonbValueToJsonb(item);
		char *text = item->type == jbvString
						 ? pnstrdup(item->val.string.val, item->val.string.len)
						 : JsonbToCString(NULL, &whole->root, (int) VARSIZE(whole));

		accumArrayResult(array, input_value(column->element, item->type == jbvNull ? NULL : text),
						 item->type == jbvNull, array->element_type, CurrentMemoryContext);
	}
	return makeArrayResult(array, CurrentMemoryContext);
}

static void
convert(void *argument)
{
	Conversion *conversion = argument;
	const Field *field = conversion->field;

	conversion->value =
		conversion->column->element && field->kind == FIELD_NESTED && field->value[0] == '['
			? array_of_json(conversion->column, field->value)
			: input_value(conversion->column, field->value);
}

/* Returns whether the text is one that the column's input function is sure to take. */
static bool
inferred_text(const Converter *converter, const Column *column, const Field *field, Guess *guess)
{
	bool is_inferred_type = column->type == INT8OID || column->type == NUMERICOID ||
							column->type == BOOLOID || column->type == DATEOID ||
							column->type == TIMESTAMPOID || column->type == TIMESTAMPTZOID;

	if (field->kind == FIELD_TYPED)
	{
		guess->type = typed_field_fits(field, column->type) ? column->type : InvalidOid;
		return true;
	}
	if (!is_inferred_type)
		return column->type == TEXTOID;
	*guess = guess_value(&converter->notation, field);
	if (guess->type != column->type && !(guess->type == INT8OID && column->type == NUMERICOID) &&
		!(guess->type == DATEOID && column->category == TYPCATEGORY_DATETIME) &&
		!(guess->type == TIMESTAMPOID && column->type == TIMESTAMPTZOID))
		guess->type = InvalidOid;
	return true;
}

/* pandas writes 12.0 in a column of integers that has a gap.  1.000 may be a thousand. */
static char *
without_zero_fraction(const Converter *converter, const Column *column, char *text)
{
	bool is_integer = column->type == INT2OID || column->type == INT4OID || column->type == INT8OID;

	return is_integer && converter->notation.decimal != ',' && pg_str_endswith(text, ".0") &&
				   text[0] != '.'
			   ? pnstrdup(text, strlen(text) - 2)
			   : text;
}

/* False if the column is left NULL. */
static bool
convert_field(Converter *converter, Column *column, const Field *given, Datum *value)
{
	Field field = *given;
	Conversion conversion = {converter, column, &field};
	Guess guess = {column->type, field.value};
	bool is_safe = !converter->rescues;
	ErrorData *error = NULL;

	if (column->category != TYPCATEGORY_STRING && field.kind != FIELD_TYPED &&
		(field.kind == FIELD_TEXT || column->type != JSONBOID) &&
		field.value[strspn(field.value, " \t")] == '\0')
		return false;
	guess.text = field.value = without_zero_fraction(converter, column, field.value);
	if (field.type == column->attribute->atttypid && column->attribute->atttypmod < 0)
		is_safe = true;
	else if ((column->type == JSONBOID || column->type == JSONOID) &&
			 (field.kind != FIELD_TEXT || !column->declared))
		guess.text = field_json(&field);
	else if (column->declared)
		guess = declared_text(converter, column, &field);
	else
		is_safe = inferred_text(converter, column, &field, &guess);
	field.value = guess.text;
	if (OidIsValid(guess.type) && is_safe)
		convert(&conversion);
	else if (OidIsValid(guess.type) && (error = attempt(convert, &conversion)) != NULL &&
			 !error_is_misfit(error))
		ReThrowError(error);
	if (!OidIsValid(guess.type) || error)
		misfit(converter, given, column, guess.option);
	*value = conversion.value;
	return OidIsValid(guess.type) && error == NULL;
}

/* Of two values for one column, the second has nowhere to go. */
static void
place_field(Converter *converter, const Field *field, int place, Row row)
{
	Column *column = place >= 0 ? &converter->columns[place] : NULL;

	converter->file->column = column ? column->key : NULL;
	if (column == NULL || (!row.isnull[place] && converter->rescues))
		misfit(converter, field, NULL, NULL);
	else if (column->attribute->atttypmod < 0 &&
			 plain_value(&converter->notation, column->attribute->atttypid, field,
						 &row.values[place]))
		row.isnull[place] = false;
	else
		row.isnull[place] = !convert_field(converter, column, field, &row.values[place]);
}

/* From the file's current record.  Returns whether anything in it was rescued. */
bool
converter_fill(Converter *converter, Row row)
{
	Records *records = converter->file->records;
	ListCell *lc;

	memset(row.isnull, true, converter->count);
	resetStringInfo(&converter->misfits);
	for (int i = 0; i < records->count; i++)
	{
		Field *field = &records->fields[i];

		if (field->value)
			place_field(converter, field,
						field->kind == FIELD_STRAY ? -1 : column_at(converter, i, field->name),
						row);
	}
	foreach (lc, converter->file->folders)
	{
		Field *field = lfirst(lc);
		int place = find_column(converter, field->name);

		if (field->value && (place < 0 || row.isnull[place]))
			place_field(converter, field, place, row);
	}
	converter->file->column = NULL;
	if (converter->metadata >= 0)
	{
		row.values[converter->metadata] = converter->file_metadata;
		row.isnull[converter->metadata] = false;
	}
	if (converter->misfits.len == 0)
		return false;
	appendStringInfoString(&converter->misfits, "\"_file_path\": ");
	escape_json(&converter->misfits, converter->file->part->file.path);
	row.values[converter->rescued] =
		DirectFunctionCall1(jsonb_in, CStringGetDatum(psprintf("{%s}", converter->misfits.data)));
	row.isnull[converter->rescued] = false;
	return true;
}
