/*
 * columns.c
 *	  The record of the shapes that the columns of a dataset or a reader have.
 *
 * It is the name of a struct with a field for each column that has one.  A dataset keeps it in a
 * note, and a reader in its option "shapes".  For a column that is an array of jsonb or smallint,
 * it has the shape of the elements.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "parser/parse_relation.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "dialect/columns.h"
#include "dialect/documents.h"
#include "files/records.h"
#include "pg/attempt.h"
#include "pg/identity.h"

#define SAMPLE_ROWS 100000

/* The parsing of a declared type. */
typedef struct Declaration
{
	char *text;
	Shape *shape;
} Declaration;

/* A reading of a reader's first rows. */
typedef struct Sample
{
	Reader reader;
	List *columns; /* the positions of those that are looked at */
	List *shapes;  /* of their values so far */
} Sample;

static Shape *
parse_record(const char *text)
{
	Shape *shapes = text != NULL ? shape_parse(text) : NULL;

	return shapes != NULL && shapes->kind == SHAPE_STRUCT ? shapes
														  : shape_with_fields(SHAPE_STRUCT);
}

/* Returns the shape of a column of the FROM item, or NULL if none is recorded for it. */
Shape *
recorded_shape(const RangeTblEntry *rte, const Var *column)
{
	bool is_smallint = column->vartype == INT2OID || column->vartype == INT2ARRAYOID;
	Shape *shape = NULL;

	if (column->varattno < 1 || !type_has_shapes(column->vartype))
		return NULL;
	if (rte->rtekind == RTE_RELATION)
		shape = shape_part_named(dataset_shapes(rte->relid, NOTE_SHAPES),
								 get_attname(rte->relid, column->varattno, false));
	else if (rte_is_reader(rte, false))
	{
		Reader *reader = reader_of_item(rte);

		shape =
			shape_part_named(parse_record(pairs_get(reader->options, "shapes")),
							 NameStr(TupleDescAttr(reader->desc, column->varattno - 1)->attname));
	}
	if (shape == NULL || (is_smallint ? shape->kind != SHAPE_TINYINT : shape->kind < SHAPE_ARRAY))
		return NULL;
	return shape;
}

/* Returns the dataset's NOTE_SHAPES or NOTE_DECLARED_SHAPES, which may have no fields. */
Shape *
dataset_shapes(Oid dataset, NoteKind kind)
{
	return parse_record(note_find(dataset, kind));
}

/* Replaces one of those.  The caller has locked the dataset. */
void
dataset_save_shapes(Oid dataset, NoteKind kind, const Shape *shapes)
{
	if (shapes_equal(dataset_shapes(dataset, kind), shapes))
		return;
	(void) note_take(dataset, kind);
	if (shapes->names != NIL)
		note_add_always(dataset, kind, shape_text(shapes));
}

/* Follows the renaming of a dataset's column. */
void
dataset_rename_shape(Oid dataset, const char *from, const char *to)
{
	static const NoteKind kinds[] = {NOTE_SHAPES, NOTE_DECLARED_SHAPES};

	for (size_t i = 0; i < lengthof(kinds); i++)
	{
		Shape *shapes = dataset_shapes(dataset, kinds[i]);
		ListCell *lc;

		foreach (lc, shapes->names)
		{
			if (strcmp(lfirst(lc), from) == 0)
				lfirst(lc) = pstrdup(to);
		}
		dataset_save_shapes(dataset, kinds[i], shapes);
	}
}

static void
parse_declaration(void *argument)
{
	Declaration *declaration = argument;

	declaration->shape = shape_parse(declaration->text);
}

/* Returns NULL for a type without a shape, and for one such as a map whose keys are not strings. */
static Shape *
declared_shape(Fragment element, Token type)
{
	Declaration declaration = {pnstrdup(element.text + type.start, type.end - type.start)};
	ErrorData *error;

	if (!type.is_spark || !token_is_among(type, "array byte map struct tinyint"))
		return NULL;
	error = attempt(parse_declaration, &declaration);
	if (error != NULL && !error_is_about_text(error))
		ReThrowError(error);
	if (error != NULL)
		return NULL;
	if (declaration.shape->type.oid == INT2ARRAYOID)
		declaration.shape = linitial(declaration.shape->parts);
	if (declaration.shape->type.oid == JSONBOID || declaration.shape->kind == SHAPE_TINYINT)
		return declaration.shape;
	return NULL;
}

/* Adds to the record the columns that split_columns() has found in a list in the dialect. */
void
declare_shapes(Shape *shapes, List *elements)
{
	ListCell *lc;

	foreach (lc, elements)
	{
		Fragment element = *(Fragment *) lfirst(lc);
		Shape *shape = declared_shape(
			element, fragment_token(element, token_is(fragment_token(element, 1), ":") ? 2 : 1));

		if (shape == NULL || !token_is_name(element.tokens[0]))
			continue;
		shapes->names = lappend(shapes->names, token_name(element.tokens[0]));
		shapes->parts = lappend(shapes->parts, shape);
	}
}

/* Returns whether the row has told anything new. */
static bool
observe_row(Sample *sample, Row row)
{
	bool has_changed = false;
	ListCell *column;
	ListCell *lc;

	forboth (column, sample->columns, lc, sample->shapes)
	{
		Shape *before = lfirst(lc);

		if (!row.isnull[lfirst_int(column)] && !shape_is_variant(before))
			lfirst(lc) = shapes_merge(before, document_shape(row.values[lfirst_int(column)]));
		has_changed |= lfirst(lc) != before;
	}
	return has_changed;
}

static void
read_sample(void *argument)
{
	Sample *sample = argument;
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext row_context = row_context_create();
	Row row = row_allocate(sample->reader.desc->natts);
	void *scan = sample->reader.kind->begin(&sample->reader, NULL);
	bool has_row = true;

	for (int i = 0; i < SAMPLE_ROWS && has_row; i++)
	{
		bool has_changed;

		CHECK_FOR_INTERRUPTS();
		MemoryContextSwitchTo(row_context);
		has_row = sample->reader.kind->next(scan, row);
		has_changed = has_row && observe_row(sample, row);
		MemoryContextSwitchTo(caller);

		/* The shapes point into the memory of a row that has changed them. */
		if (has_changed)
			row_context = row_context_create();
		else
			MemoryContextReset(row_context);
	}
	sample->reader.kind->end(scan);
}

/*
 * Adds to the record the other jsonb columns of a reader of files, as its first rows show them.
 * This reads as the current user.  A file that cannot be read ends the sample, and is left for a
 * refresh to report.
 */
void
sample_shapes(Shape *shapes, const Reader *reader)
{
	Sample sample = {*reader};
	const char *rescued = rescued_column(reader);
	List *names = desc_names(reader->desc);
	ErrorData *error;
	ListCell *column;
	ListCell *lc;

	foreach (lc, names)
	{
		if (TupleDescAttr(reader->desc, foreach_current_index(lc))->atttypid != JSONBOID ||
			shape_part_named(shapes, lfirst(lc)) != NULL ||
			(rescued != NULL && strcmp(lfirst(lc), rescued) == 0))
			continue;
		sample.columns = lappend_int(sample.columns, foreach_current_index(lc));
		sample.shapes = lappend(sample.shapes, shape_of_type(plain_type(UNKNOWNOID)));
	}
	if (sample.columns == NIL)
		return;

	/* A stream does not warn of the values that it rescues. */
	sample.reader.stream = true;
	error = attempt(read_sample, &sample);
	if (error != NULL && !error_is_about_text(error) && error->sqlerrcode != ERRCODE_UNDEFINED_FILE)
		ReThrowError(error);
	forboth (column, sample.columns, lc, sample.shapes)
	{
		shapes->names = lappend(shapes->names, list_nth(names, lfirst_int(column)));
		shapes->parts = lappend(shapes->parts, settled_shape(lfirst(lc)));
	}
}
