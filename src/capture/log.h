/*
 * log.h
 *	  A source's change log: its layout, and reading and pruning it.  See the README here.
 */
#ifndef PIPELINE_LOG_H
#define PIPELINE_LOG_H

#include "access/transam.h"
#include "utils/relcache.h"

#include "catalog/flows.h"
#include "util/rows.h"

enum LogColumn
{
	LOG_STAMP,
	LOG_POSITION,
	LOG_KINDS,
	LOG_ROWS,
	LOG_COLUMN_COUNT
};

typedef enum ChangeKind
{
	/* These come with a row. */
	CHANGE_INSERT = 'i',
	CHANGE_DELETE = 'd',
	CHANGE_UPDATE_OLD = 'o',
	CHANGE_UPDATE_NEW = 'n',

	CHANGE_TRUNCATE = 't',
	CHANGE_PARTITION_GONE = 'p', /* detached or dropped, with rows */
	CHANGE_GAP = 'g',			 /* changes of any kind may be missing */
	CHANGE_DISCARDED = 'x'		 /* those up to the stamp that stands in its position are */
} ChangeKind;

typedef struct ChangeCounts
{
	int64 inserts;
	int64 deletes;
	int64 updates;
	int64 truncates;
	int64 partitions_gone;
	int64 gaps;
	int64 discards;
} ChangeCounts;

/* The changes that one checkpoint covers and an earlier one does not. */
typedef struct Batch
{
	Oid source;
	const Checkpoint *after;
	const Checkpoint *through;
} Batch;

extern Oid log_row_type(Oid log);
extern ChangeCounts log_count(Batch batch);
extern int64 change_total(ChangeCounts counts);
extern void log_read(Batch batch, const Input *input, RowSink *sink);

/* prune.c */
extern Stamp log_prune(Batch batch, Stamp from);

/* discard.c */
extern Stamp log_discard(Oid source, int64 limit);

static inline Stamp
make_stamp(int32 era, FullTransactionId xid)
{
	return ((int64) era << 48) + (int64) U64FromFullTransactionId(xid);
}

#endif
