/*
 * text.c
 *	  Text files: a record for each line.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"

#include "files/files.h"

typedef struct TextRecords
{
	Records records;
	FileInput *input;
	Field field;
} TextRecords;

static Records *
text_begin(FileInput *input, List *known)
{
	TextRecords *text = palloc(sizeof(TextRecords));

	*text = (TextRecords){{1, &text->field, input_skip_to(input, input->start), true},
						  input,
						  {"value", NULL, FIELD_TYPED, TEXTOID}};
	return &text->records;
}

static bool
text_next(Records *records)
{
	TextRecords *text = (TextRecords *) records;
	int searched = 0;
	char *newline = NULL;
	char *bytes;
	int count;

	records->line++;
	while (newline == NULL && (count = input_peek(text->input, searched + 1, &bytes)) > searched)
	{
		newline = memchr(bytes + searched, '\n', count - searched);
		searched = newline ? (int) (newline - bytes) : count;
		if (searched > MAX_RECORD_BYTES)
			refuse_long_record(
				text->input, records->line,
				"Check that the file is text, and that its lines end in LF or CRLF.");
	}
	if (newline == NULL && searched == 0)
		return false;
	count = searched - (searched > 0 && bytes[searched - 1] == '\r');
	pg_verify_mbstr(PG_UTF8, bytes, count, false);
	text->field.value = pg_any_to_server(pnstrdup(bytes, count), count, PG_UTF8);
	input_read(text->input, NULL, searched + (newline != NULL));
	return true;
}

const FileFormat lines_format = {"text", ".txt .text .log ", true, text_begin, text_next};
