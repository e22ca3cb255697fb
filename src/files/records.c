/*
 * records.c
 *	  Going through one file's records, with errors that say where they are.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/memutils.h"

#include "files/records.h"

#define HEX_DIGITS "0123456789abcdefABCDEF"

FilePart *
part_of_whole(const FileInfo *file)
{
	FilePart *part = palloc(sizeof(FilePart));

	*part = (FilePart){*file, 0, PG_INT64_MAX};
	return part;
}

/* As much of file, line and column as is known. */
char *
file_place(const OpenFile *file)
{
	char *place = psprintf("file \"%s\"", file->part->file.path);

	if (file->records && file->records->line > 0)
		place = psprintf("%s, %s " INT64_FORMAT, place,
						 file->input->format->is_text ? "line" : "row", file->records->line);
	if (file->column)
		place = psprintf("%s, column \"%s\"", place, file->column);
	return place;
}

/* Clients show a detail, and often not a context. */
static void
say_where(void *file)
{
	char *place = file_place(file);
	int code = geterrcode();

	if (code == ERRCODE_CHARACTER_NOT_IN_REPERTOIRE)
		errhint("Give the file's encoding, as in encoding => 'windows-1252', or save it as UTF-8.");
	if (ERRCODE_TO_CATEGORY(code) == ERRCODE_DATA_EXCEPTION)
		errdetail("In %s.", place);
	else
		errcontext("%s", place);
}

/* Errors name the file until file_leave(). */
void
file_enter(OpenFile *file)
{
	file->callback = (ErrorContextCallback){error_context_stack, say_where, file};
	error_context_stack = &file->callback;
}

void
file_leave(OpenFile *file)
{
	error_context_stack = file->callback.previous;
}

/* Spark and Hive write a space as %20, and have a word for NULL. */
static char *
folder_value(const char *text, int length)
{
	StringInfo value = makeStringInfo();

	for (int i = 0; i < length; i++)
	{
		bool escaped = text[i] == '%' && i + 2 < length && strspn(text + i + 1, HEX_DIGITS) >= 2;

		appendStringInfoChar(
			value, (char) (escaped ? strtol(pnstrdup(text + i + 1, 2), NULL, 16) : text[i]));
		i += escaped ? 2 : 0;
	}
	pg_verifymbstr(value->data, value->len, false);
	return length == 0 || strcmp(value->data, "__HIVE_DEFAULT_PARTITION__") == 0 ? NULL
																				 : value->data;
}

static List *
folder_fields(const char *relative)
{
	List *fields = NIL;

	for (const char *end; (end = strchr(relative, '/')) != NULL; relative = end + 1)
	{
		const char *equals = memchr(relative, '=', end - relative);
		Field *field;

		if (equals == NULL || equals == relative)
			continue;
		field = palloc(sizeof(Field));
		*field = (Field){pnstrdup(relative, equals - relative),
						 folder_value(equals + 1, (int) (end - equals - 1)), FIELD_TEXT};
		fields = lappend(fields, field);
	}
	return fields;
}

static OpenFile *
open_part(const Reader *reader, FilePart *part, List *known, bool parsed)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "pipeline_ext file", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old = MemoryContextSwitchTo(context);
	OpenFile *file = palloc(sizeof(OpenFile));

	*file = (OpenFile){context, part};
	file_enter(file);
	file->input = input_open(reader, &part->file, !part->opened);
	part->opened = true;
	file->input->start = part->start;
	file->input->end = part->end;
	file->folders = folder_fields(part->file.path + strlen(files_root(reader)));
	if (parsed)
		file->records = file->input->format->begin(file->input, known);
	file_leave(file);
	MemoryContextSwitchTo(old);
	return file;
}

OpenFile *
file_open(const Reader *reader, FilePart *part, List *known)
{
	return open_part(reader, part, known, true);
}

/* At its end, the part learns exactly what was read, and must have read the same before. */
void
file_close(OpenFile *file, bool at_end)
{
	FilePart *part = file->part;
	FileInput *input = file->input;

	if (file->records && input->format->end)
		input->format->end(file->records);
	if (at_end)
	{
		input_skip_to(input, part->end);
		if (part->measured && (part->end != input->offset || part->checksum != input->checksum))
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("file \"%s\" has changed while it was being read", part->file.path));
		part->read = part->measured = true;
		part->end = input->offset;
		part->checksum = input->checksum;
	}
	input_close(input);
	MemoryContextDelete(file->context);
}

/* For a part that the query has had no need to read. */
void
part_measure(const Reader *reader, FilePart *part)
{
	file_close(open_part(reader, part, NIL, false), true);
}
