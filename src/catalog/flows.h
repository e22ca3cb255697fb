/*
 * flows.h
 *	  The catalog of flows, what they read, and how far they have read it.
 *
 * A materialized view has one flow, of type FLOW_VIEW.
 */
#ifndef PIPELINE_FLOWS_H
#define PIPELINE_FLOWS_H

#include "access/transam.h"
#include "datatype/timestamp.h"
#include "nodes/pg_list.h"
#include "utils/snapshot.h"

#include "pg/sql.h"

typedef enum FlowType
{
	FLOW_APPEND,
	FLOW_REPLACE_WHERE,
	FLOW_REPLACE_USING,
	FLOW_VIEW,
	FLOW_AUTO_CDC,
	FLOW_SNAPSHOT
} FlowType;

/* A 64-bit transaction id with its era above it, so that those of an earlier era come first. */
typedef int64 Stamp;

/* A snapshot: the changes that a flow has read are those of the transactions that it saw. */
typedef struct Checkpoint
{
	Stamp horizon;		/* no transaction from here on was seen */
	Stamp *in_progress; /* nor were these, which are sorted */
	int in_progress_count;
	Stamp own_stamp;	   /* the transaction that took it, or zero */
	int64 own_position;	   /* how many log rows that one had written */
	const struct Cut *cut; /* how far it has read into a backlog beyond that, or NULL */
} Checkpoint;

/* A place in a backlog, whose entries are read by stamp and position.  See capture/portion.c. */
typedef struct Cut
{
	Checkpoint goal; /* where the backlog ends */
	int64 number;	 /* tells it from every other backlog */
	Stamp stamp;	 /* of the first entry that has not been read to its end */
	int64 position;
	int changes; /* how many of that entry's have been read */
} Cut;

/* How far a reader has cleaned up a change log. */
typedef struct LogMarks
{
	Stamp pruned; /* no row with a lower stamp is left */
	Stamp swept;  /* the room of those with a lower stamp has been offered to writers */
} LogMarks;

typedef struct Progress
{
	Checkpoint checkpoint;
	char *load_reason; /* why the next refresh has to read everything, or NULL */
	bool first_load;   /* that reason is that it has read nothing yet */
	char *missed;	   /* why changes since the checkpoint may be missing from the logs, or NULL */
	bool tracked;	   /* capture was whole at the checkpoint, and any state was up to date */
	List *pruned_sources;
	LogMarks *marks;	   /* for each of those */
	Oid range_clause;	   /* the REPLACE WHERE predicate that was last applied */
	List *range_values;	   /* and what its bounds came to, as text */
	double recompute_cost; /* microseconds for each row of the sources, or zero */
	int64 *break_even;	   /* two for each input, in thousandths of a row; see flow/cost.c */
	int break_even_count;
	int dear_changes;		  /* how many changes in a row have cost more than a recompute */
	TimestampTz *event_times; /* the highest that each watermarked stream has read */
	int event_time_count;
	TimestampTz watermark; /* as users are shown it; minus infinity for none */
	int64 rows_numbered;   /* by its outer joins */
	int64 *baselines;	   /* of the tables that it reads without capture; see flow/baseline.c */
	int baseline_length;
	bool polled;			 /* its result can change while no log does */
	bool only_clock;		 /* and then only because time passes, or Citus' tables change */
	bool awaits_start;		 /* its table was adopted, and it has not been told where to start */
	TimestampTz fresh_as_of; /* it reflected all earlier commits; minus infinity if none is known */

	/* These are for maxRowsPerTrigger.  See flow/limits.c. */
	Checkpoint *checked; /* the last refresh's snapshot if that stopped part-way, or else NULL */
	bool loading;		 /* it has existing rows yet to read, which no log has */
	TimestampTz load_start;
	bool upstream_is_cut; /* what it has read of a dataset ends where a batch was cut */
	bool holds_watermark; /* its watermark is not the one of event_times, but the following */
	Timestamp held_watermark;

	/* These are for change feeds.  See flow/feed_numbers.c. */
	int64 feed_offset;	 /* is added to each change's sequence number */
	int64 load_sequence; /* the number of the existing rows, in the load that is under way */
} Progress;

typedef struct Flow
{
	int32 id;
	Oid dataset;
	char *name;
	FlowType type;
	bool once;
	char *definition;
	char *comment;
	Oid query;	/* a view; invalid once a CASCADE has taken it */
	Oid clause; /* a view on the dataset: the predicate, or the keys and then the sequence or
				   tracked columns */
	int key_count;
	List *options; /* of AUTO CDC: name, value... */
	List *settings;
	bool marks_casts; /* it has been stated since 0.1.0; see query/casts.c */
	List *states;	  /* OIDs of tables */
	Progress progress;
} Flow;

/* As an input's max_rows, this has the rest of a load read at once. */
#define NO_ROW_LIMIT PG_INT64_MAX

/* A relation that a flow reads. */
typedef struct Input
{
	Oid source;
	bool captured;
	bool stream;
	bool skip_changes;
	bool whole_row;
	List *columns;	/* names of those that the flow needs in the change log */
	bool plain;		/* a stream takes its inserts */
	bool feed;		/* a stream takes its change feed */
	int64 max_rows; /* that a refresh is to read of its stream, or zero */
} Input;

extern const char *const flow_type_names[];

/* flows.c */
extern bool flow_exists(int32 id);
extern List *flow_list(Oid dataset);
extern List *flow_list_at(Snapshot snapshot, Oid dataset);
extern Flow *flow_find(Oid dataset, const char *name);
extern Flow *flow_get(Oid dataset, const char *name);
extern List *flow_list_readers(Oid source);
extern List *flow_list_using_views(List *relids);
extern void flow_save(const Flow *flow);
extern void flow_follow_table_rename(Oid dataset, const char *from, const char *to);
extern void flow_remove(const Flow *flow);

/* progress.c */
extern void flow_read_progress(Flow *flow, const SqlRow *row);
extern void flow_save_progress(const Flow *flow);
extern Checkpoint *flow_checkpoint_at(Snapshot snapshot, int32 flow);
extern bool flows_are_cut(Snapshot snapshot, Oid dataset);
extern bool flow_is_restored(const Flow *flow);
extern void flow_set_canary(const Flow *flow);
extern bool flow_has_canary(const Flow *flow);

/* inputs.c */
extern List *input_list(const Flow *flow);
extern List *input_list_at(Snapshot snapshot, const Flow *flow);
extern List *input_list_captured(Oid source);
extern Input *input_find(List *inputs, Oid source);
extern List *input_list_sources(Oid dataset);
extern List *input_list_in_schema(Oid schema);
extern List *input_list_reader_ids(Oid source);
extern List *input_list_checkpoints(Oid source);
extern bool input_is_captured(int32 flow, Oid source);
extern void input_replace_all(const Flow *flow, List *inputs);
extern char *input_name(const Flow *flow, Oid source);
extern void input_set_name(const Flow *flow, Oid source, const char *name);
extern void input_take_present_names(const Flow *flow);
extern List *input_list_namesakes(Oid relid);
extern void input_rename_column(Oid source, const char *from, const char *to);
extern List *input_forget_sources(List *relids);

/* Returns a negative number, zero or a positive one for an entry before, at or after the cut. */
static inline int
cut_compare(const Cut *cut, Stamp stamp, int64 position)
{
	if (stamp != cut->stamp)
		return stamp < cut->stamp ? -1 : 1;
	return (position > cut->position) - (position < cut->position);
}

static inline Stamp
make_stamp(int32 era, FullTransactionId xid)
{
	return ((int64) era << 48) + (int64) U64FromFullTransactionId(xid);
}

static inline int32
stamp_era(Stamp stamp)
{
	return (int32) (stamp >> 48);
}

/* Returns whether the stamp is no transaction's, but one that capture/handover.c has made. */
static inline bool
stamp_is_handover(Stamp stamp)
{
	return stamp_era(stamp) == 0;
}

#endif
