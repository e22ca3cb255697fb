/*
 * flow.h
 *	  One flow's part in a refresh, and the kinds of flow.
 *
 * Everything here runs as the dataset's owner, under the flow's settings.
 */
#ifndef PIPELINE_FLOW_H
#define PIPELINE_FLOW_H

#include "capture/log.h"
#include "delta/delta.h"
#include "delta/inspect.h"
#include "query/deparse.h"
#include "reader/reader.h"
#include "source/load.h"
#include "stateful/stateful.h"
#include "target/diff.h"
#include "target/expect.h"

#define SNAPSHOT_REASON "FROM SNAPSHOT compares the query's whole result with the table"

typedef enum Technique
{
	TECHNIQUE_NO_OP,
	TECHNIQUE_INCREMENTAL,
	TECHNIQUE_RECOMPUTE
} Technique;

/* A flow's stored query, worked out.  It lives in its PlanCache. */
typedef struct FlowQuery
{
	PlanCache *cache; /* NULL for a query that is not stored */
	Query *query;	  /* rewritten */
	TupleDesc desc;
	List *readings;
	List *readers;		 /* of files and topics, those that stream */
	char *obstacle;		 /* why the tables' changes do not tell whether the result has changed */
	bool polled;		 /* it reads the clock or a source that is not captured */
	DeltaPlan *delta;	 /* NULL with an obstacle, or if it reads streams */
	StreamPlan *streams; /* NULL until streaming_plan() is called */
	bool privileges_followed; /* by its logs and state, since it was worked out */

	/* These are for a query that reads Citus' tables. */
	struct Colocation *colocation; /* NULL for any other */
	struct Partials *partials;	   /* if set, the query above combines those */
	Deparsed shard_text;		   /* once the shards have been sent it */
} FlowQuery;

/* What a table's log holds for a flow. */
typedef struct Pending
{
	Input *input;
	ChangeCounts counts;
	bool is_netted; /* they have been read, and these rows were left */
	int64 net_rows;
} Pending;

typedef struct FlowKind FlowKind;

typedef struct FlowRun
{
	Dataset *dataset;
	Flow *flow;
	const FlowKind *kind;
	FlowQuery *query;
	List *inputs;	 /* as the catalog has them */
	bool on_shards;	 /* it is refreshed on each shard of its table, and reads nothing here */
	char *untracked; /* why the query's tables are not captured, or NULL */

	/* Set for a refresh. */
	Target *target;
	List *runs;			/* of all the table's flows */
	struct Cdc *pooled; /* in the first, the events of AUTO CDC flows that are being rebuilt */
	Checker *checker;
	Checkpoint before; /* its batch is what this did not cover */
	Checkpoint now;
	List *batches;	 /* of its readers */
	List *queued;	 /* a QueuedInput for each distributed table that it streams */
	Query *override; /* selects a predicate for REPLACE WHERE, for this refresh alone */
	bool allow_data_loss;
	bool redefining; /* it is asked what is at risk before a definition's rebuild */
	char *stale;	 /* why the query may mean something else now, or NULL */
	char *missed;	 /* why changes may be missing from the logs, or NULL */
	bool whole;		 /* capture is working now */
	bool saves_time; /* it recomputes only because that is expected to be cheaper */

	bool reads_all;		  /* no maxRowsPerTrigger applies */
	bool upstream_is_cut; /* a dataset that it reads ends where a batch was cut */
	Oid truncated_feed;	  /* a table whose TRUNCATE the query is being run on; see batch.c */

	/* The outcome. */
	Checkpoint through; /* its next checkpoint */
	bool part_way;		/* a load or a backlog goes on in the next refresh */
	bool loading;		/* that is a load */
	bool leaves_news;	/* that load or backlog ends before this refresh's snapshot */
	Technique technique;
	const char *reason;
	bool found_changes; /* in a log, even if they do not concern it */
	int64 inserted;
	int64 deleted;
	int64 late; /* rows behind the watermark, or that changes would have added outside the range */
	int64 expired;	 /* rows that were too old to write */
	int64 rescued;	 /* rows with values that fit no column */
	int64 conflicts; /* different upserts of one key and sequence */
	int64 quarantined_on_shards;
	const char *at_risk; /* rows that the sources have lost with this batch, or NULL */
	const char *lost;	 /* rows that it has removed from outside its range, or NULL */
	RowSink *observer;	 /* may be set, to be given what a recompute writes */
} FlowRun;

struct FlowKind
{
	const char *label;
	bool streams;	/* it reads streams, not whole tables */
	bool exclusive; /* it is its table's only flow */
	bool deletes;	/* from its table */

	/* Refuses a definition that cannot work, and may tell how it will be refreshed. */
	void (*check)(FlowRun *run, bool announce);
	void (*prepare)(FlowRun *run); /* before any flow of the refresh runs; may be NULL */
	void (*refresh)(FlowRun *run);

	/* For a full refresh: gives all the rows that the flow would write to an empty table. */
	void (*produce)(FlowRun *run, RowSink *sink);

	/* Required.  Tells why its rows could not be rebuilt, or NULL if they can be.  See risk.h. */
	const char *(*at_risk)(FlowRun *run);

	/* Called when the flow has read everything and its rows are written.  May be NULL. */
	void (*loaded)(FlowRun *run);

	/* Frees the state that RETAIN has made useless by that time.  May be NULL. */
	void (*expire_state)(FlowRun *run, TimestampTz now);

	/* A kind that reads whole tables tells why it is always recomputed, and what it keeps equal. */
	const char *(*obstacle)(FlowRun *run);
	Expr *(*range)(FlowRun *run);
};

extern const FlowKind append_flow;
extern const FlowKind replace_where_flow;
extern const FlowKind replace_using_flow;
extern const FlowKind view_flow;
extern const FlowKind auto_cdc_flow;
extern const FlowKind snapshot_flow;
extern const char *const technique_names[];

/* flow.c */
extern const FlowKind *flow_kind(FlowType type);
extern bool flow_is_defined(const Flow *flow);
extern Identity flow_assume_owner(const Flow *flow);
extern FlowRun *flow_open(Dataset *dataset, Flow *flow);
extern FlowRun *flow_open_for_changes(Dataset *dataset, Flow *flow);
extern List *flow_supplied_columns(List *flows);
extern FlowQuery *flow_query_analyze(Query *analyzed);
extern Query *flow_conform(FlowRun *run, Query *query, bool weighted);
extern void flow_run_query(FlowRun *run, Query *query, RowSink *sink);
extern void flow_take_counts(FlowRun *run, const Writer *writer);
extern void flow_check_clause_is_on_outputs(FlowRun *run, List *exprs, const char *what);

/* conform.c */
extern void flow_conform_state(FlowRun *run);

/* inputs.c */
extern char *flow_stream_obstacle(const Reading *reading);
extern List *flow_choose_inputs(FlowRun *run);
extern bool flow_sync_inputs(FlowRun *run, bool defining);
extern bool flow_follow_inputs(FlowRun *run);
extern List *flow_sources_to_follow(FlowRun *run);
extern bool flow_capture_is_postponed(void);
extern List *flow_take_postponed_capture(void);

/* pending.c */
extern void flow_check_capture(FlowRun *run);
extern void flow_check_detaching(FlowRun *run);
extern const char *flow_find_missed(FlowRun *run);
extern Batch flow_batch(FlowRun *run, const Input *input);
extern Batch flow_unchecked(const Flow *flow, Oid source, const Checkpoint *through);
extern ChangeCounts flow_count_changes(FlowRun *run, const Input *input);
extern const char *flow_pending_changes(FlowRun *run, List **pending);

/* advance.c */
extern void flow_advance(FlowRun *run);
extern void flow_prune(FlowRun *run, bool will_be_saved);
extern void flow_start(Flow *flow);
extern void flow_restart(Flow *flow, const char *reason);
extern void flow_redefined(Flow *flow);

/* hidden_rows.c */
extern char *hidden_rows_obstacle(const FlowQuery *query);

/* restored.c */
extern void restored_check_finished(const Flow *flow);
extern void restored_check_era(const Flow *flow);
extern bool restored_confirm_flow(const Flow *flow);
extern Oid restored_confirm_table(Oid relid);
extern char *restored_find_loss(const Flow *flow);
extern const char *restored_find_lost_source(const Flow *flow, const Checkpoint *now);

/* explain.c */
extern List *explain_query(Query *analyzed);
extern List *explain_flow(FlowRun *run);

/* batch.c */
extern StreamPlan *streaming_plan(FlowRun *run);
extern void streaming_check(FlowRun *run, bool announce);
extern bool streaming_updates_in_place(FlowRun *run);
extern bool streaming_isolates_truncates(FlowRun *run);
extern StreamRun *streaming_advance(FlowRun *run);
extern void streaming_run_root(FlowRun *run, StreamRun *stream, RowSink *sink);
extern void streaming_produce(FlowRun *run, RowSink *sink);

/* streaming.c */
extern bool streaming_choose_technique(FlowRun *run);
extern void streaming_check_pending(const Flow *flow);
extern void streaming_check_swap(FlowRun *run, const Input *wanted);

/* limits.c */
extern void limits_start(FlowRun *run, bool full);
extern bool limits_apply(const FlowRun *run, const Input *input);
extern bool limits_read_loads(FlowRun *run, List *changes, const LoadDrain *drain);
extern List *limits_next_batches(FlowRun *run);
extern int64 limits_rows_to_load(const Flow *flow);

/* readers.c */
extern List *flow_stored_readers(const Flow *flow, bool only_streams);
extern List *readers_of_streams(Query *query);
extern void readers_plan(FlowRun *run, bool full);
extern bool readers_have_news(const FlowRun *run);
extern bool readers_record(FlowRun *run);
extern const char *readers_find_loss(const Flow *flow);
extern void readers_skip_existing(const Flow *flow);

/* totals.c */
extern void totals_check(FlowRun *run, const StreamPlan *plan);
extern void totals_check_reload(FlowRun *run);
extern void totals_refresh(FlowRun *run);

/* forget.c */
extern int64 forget_deleted_keys(List *runs, bool afresh);
extern int64 forget_matching_rows(FlowRun *run, Expr *predicate);
extern void forget_expired_keys(FlowRun *run, TimestampTz now);
extern void forget_leave_flow(const Flow *flow);

/* replace_using.c */
extern const Flow *replace_using_remembering_flow(const Dataset *dataset);
extern void replace_using_note_erased(const Flow *flow, const Target *target, RowStore *rows);

/* replace_where.c */
extern Expr *replace_where_applied(const Flow *flow);
extern void replace_where_remember(FlowRun *run);
extern List *replace_where_lock_tables(const FlowRun *run);

#endif
