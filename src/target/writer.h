/*
 * writer.h
 *	  The one writer of a dataset, its state and its quarantine.
 */
#ifndef PIPELINE_WRITER_H
#define PIPELINE_WRITER_H

#include "storage/itemptr.h"

#include "target/target.h"

typedef struct DirectWriter DirectWriter;

typedef struct Writer
{
	RowSink sink; /* takes rows to insert */
	Target *target;
	int64 inserted;
	int64 deleted;
	DirectWriter *direct; /* NULL if the writes go through SQL */
	RowStore *fresh;	  /* rows held back until the deletes are done, each with its number */
	RowStore *gone;		  /* ctids held back */
	Row numbered;
	struct Sorter *sorter; /* comes before all else, if the target is clustered */
	RowSink sorted;
	bool may_update;
} Writer;

extern Writer *writer_begin(Target *target, bool may_delete);
extern void writer_delete(Writer *writer, ItemPointer tid);
extern void writer_replace(Writer *writer, ItemPointer tid, Row row);
extern void writer_finish(Writer *writer);

/* For writer.c alone. */
extern DirectWriter *direct_begin(Target *target);
extern RowSink *direct_sink(DirectWriter *writer);
extern void direct_delete(DirectWriter *writer, ItemPointer tid);
extern void direct_update(DirectWriter *writer, ItemPointer tid, Row row);
extern void direct_finish(DirectWriter *writer);
extern bool is_surrogate(Target *target, int column);
extern void statements_write(Target *target, RowStore *gone, RowStore *fresh);
extern bool statements_are_writing(Oid relid);

#define ROW_NUMBER_COLUMN "pipeline number"

#endif
