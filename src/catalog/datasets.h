/*
 * datasets.h
 *	  The catalog of datasets, their expectations and their notes.
 */
#ifndef PIPELINE_DATASETS_H
#define PIPELINE_DATASETS_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"
#include "storage/lockdefs.h"

#include "pg/identity.h"

typedef enum DatasetKind
{
	DATASET_STREAMING_TABLE,
	DATASET_MATERIALIZED_VIEW
} DatasetKind;

typedef enum RefreshPolicy
{
	POLICY_AUTO,
	POLICY_INCREMENTAL,
	POLICY_STRICT,
	POLICY_FULL
} RefreshPolicy;

#define PROPERTY_ADOPT "pipelines.adopt"
#define PROPERTY_FUTURE_SKEW "pipelines.watermark.maxFutureSkew"
#define PROPERTY_TOMBSTONE_SECONDS "pipelines.cdc.tombstoneGCThresholdInSeconds"
#define PROPERTY_RESET_ALLOWED "pipelines.reset.allowed"

/* No statement can set this.  It marks a shard's dataset, and has its definition's signature. */
#define PROPERTY_SHARD "pipelines.shard"

/* How long a streaming table keeps its rows. */
typedef struct Retention
{
	Interval *period; /* NULL for ever */
	char *column;	  /* NULL while the table has no columns, if the clause names none */
	char *zone;		  /* in which days begin, and times without a zone are meant */
} Retention;

typedef enum TestAction
{
	TEST_FAIL,
	TEST_WARN
} TestAction;

/* What makes a private materialized view a test. */
typedef struct Test
{
	char *name; /* NULL if it is not one */
	TestAction action;
	int64 failing_rows; /* at its last check; negative if it has had none since it was defined */
} Test;

typedef struct Dataset
{
	Oid relid;
	char *name;	  /* qualified and quoted */
	Oid pipeline; /* its anchor, or the dataset itself if it is standalone */
	DatasetKind kind;
	RefreshPolicy policy;
	char *elements;	   /* the declared columns and constraints as SQL, or NULL */
	List *constraints; /* the names that those constraints got */
	List *properties;  /* key, value, key, value... */
	char *comment;
	Oid quarantine;
	char *cluster_index; /* its name, or NULL */
	bool cluster_auto;
	Interval *partition_every; /* NULL without a PARTITION BY clause, whose column the table has */
	Oid sequence_type;		   /* made for its versions, if the sequence is a STRUCT */
	int format;				   /* in which it is stored */
	Retention retention;
	Test test;
	int64 version;
	TimestampTz last_refresh; /* zero for never */
	bool awaits_placement;	  /* it is being defined, and may yet be distributed; never stored */
	bool has_failed;		  /* since its last refresh */
} Dataset;

/* Returns whether the dataset is one shard of a distributed one, or of its partial totals. */
static inline bool
dataset_is_shard(const Dataset *dataset)
{
	return pairs_get(dataset->properties, PROPERTY_SHARD) != NULL;
}

typedef enum ViolationAction
{
	VIOLATION_KEEP,
	VIOLATION_DROP,
	VIOLATION_FAIL,
	VIOLATION_QUARANTINE
} ViolationAction;

typedef struct Expectation
{
	char *name;
	ViolationAction action;
	char *condition;
	Oid clause; /* a view that selects the condition from the dataset; invalid until it is bound */
} Expectation;

/* A dataset that another reads inside a function, and that is therefore none of its inputs. */
typedef struct HiddenRead
{
	Oid reader;
	Oid source;
} HiddenRead;

typedef enum NoteKind
{
	NOTE_USER_WRITE,  /* a user inserted or updated rows */
	NOTE_USER_DELETE, /* a user deleted rows */
	NOTE_AT_RISK,	  /* the rows in the detail cannot be rebuilt; see loss_record() */
	NOTE_STALE,		  /* what the query means has changed, as the detail says */
	NOTE_RELOAD,	  /* its state is of no use any more, so it is loaded again under any policy */
	NOTE_ADOPTED,	  /* it was a plain table */
	NOTE_RETURNS,	  /* a deploy took away the flow in the detail, or else all of them */
	NOTE_FORMER_COLUMN, /* a source's column that gave it values, and is no longer read */
	NOTE_ERASED,		/* erase() has removed something that its sources may still have */
	NOTE_SOURCE_ERASED, /* it follows an erasure, after which its statistics are to be renewed */
	NOTE_FEED_OFFSET,	/* it has read a change feed; see flow/feed_numbers.c */

	/* These are for the definitions that read it in Spark's dialect.  See dialect/columns.c. */
	NOTE_SHAPES,
	NOTE_DECLARED_SHAPES, /* those of them that its list of columns gives */

	/* A definition leaves these for the rebuild that it is about to do.  See refresh/loss.c. */
	NOTE_UNREAD,		/* the rebuild passes over the rows in the detail */
	NOTE_FORMER_ROWS,	/* how many rows the table and its quarantine had */
	NOTE_FORMER_SOURCE, /* the name of something that its flows read */
	NOTE_FORMER_JOIN	/* the same for what they only joined to a stream */
} NoteKind;

extern const char *const dataset_kind_names[];
extern const char *const test_action_names[];

extern Dataset *dataset_find(Oid relid);
extern Dataset *dataset_get(Oid relid);
extern void dataset_check_definition(const Dataset *dataset);
extern void dataset_check_snapshot(const Dataset *dataset);
extern Dataset *dataset_above(Oid partition);
extern Oid dataset_behind(Oid relid);
extern bool table_has_guard(Oid relid);
extern List *dataset_list(void);
extern List *dataset_list_among(List *relids);
extern List *dataset_list_opaque(Oid pipeline, bool only_tests);
extern List *dataset_list_hidden_reads(List *relids);
extern Dataset *dataset_find_retired(Oid relid);
extern void dataset_save(const Dataset *dataset);
extern void dataset_save_retention(const Dataset *dataset);
extern void dataset_save_test(Oid relid, const Test *test);
extern void dataset_record_test(Oid relid, int64 failing_rows, bool is_undone);
extern void dataset_record_refresh(const Dataset *dataset, TimestampTz started);
extern void dataset_record_failure(Oid relid, const char *message);
extern void dataset_retire(Oid relid);
extern void dataset_forget_relations(List *relids);
extern const char *dataset_kind_label(DatasetKind kind);
extern bool property_is_on(List *properties, const char *key, bool otherwise);
extern bool dataset_allows_reset(const Dataset *dataset);

/* locking.c */
extern void dataset_queue(Oid relid, const char *name, LOCKMODE table_mode);
extern void dataset_wait_turn(Oid relid, const char *name, LOCKMODE table_mode);
extern Dataset *dataset_lock(Oid relid);

extern List *expectation_list(Oid dataset);
extern void expectation_replace_all(Oid dataset, List *expectations);

extern void note_add(Oid dataset, NoteKind kind, const char *detail);
extern void note_add_always(Oid dataset, NoteKind kind, const char *detail);
extern void note_user_write(Oid dataset, NoteKind kind);
extern char *note_find(Oid dataset, NoteKind kind);
extern List *note_list(Oid dataset, NoteKind kind);
extern char *note_take(Oid dataset, NoteKind kind);
extern bool note_take_visible(Oid dataset, NoteKind kind);

#endif
