/*
 * operator.h
 *	  The operators of a stream plan, and their state.  For this folder alone.
 */
#ifndef PIPELINE_OPERATOR_H
#define PIPELINE_OPERATOR_H

#include "access/genam.h"

#include "pg/compat.h"
#include "state/table.h"
#include "stateful/stateful.h"
#include "target/writer.h"

/* This is the lag of what is not an event time. */
#define UNTIMED (-1)

/* The first column of a state: the watermark that frees the row, or NULL if none will. */
#define EXPIRY 0

typedef struct Watermark
{
	Query *times; /* the event times that its stream reads */
	Node *label;
	int64 delay;
	Oid type;
} Watermark;

typedef struct State
{
	Query *input; /* what its rows come from */
	TupleDesc desc;
	char *signature; /* this and the labels, one for each column, are stored: see StateLayout */
	List *labels;
	List *exprs; /* what each column after the expiry holds, in terms that outlast a restatement */
	List *
		outputs; /* its column for each of the operator's outputs, or -1; NIL if it has no values */
	bool expires;		 /* it is indexed by expiry, */
	List *sequenced;	 /* by the hash of these columns and then expiry, */
	List *hashed;		 /* by expiry and then the hash of these, */
	List *probed;		 /* and by any one of these */
	bool sort_by_expiry; /* as its rows come in no order */
	Oid table;
} State;

typedef struct Operator Operator;

struct Operator
{
	void (*advance)(Operator *op, StreamRun *run, RowSink *output);
	const char *what; /* to follow "has other" */
	char *description;
	const char *warning; /* why its state only grows, or NULL */
	List *shape;		 /* what its state's meaning rests on, */
	Node *timing;		 /* and what its expiries do */
	List *states;
	char *name; /* of its output */
	TupleDesc desc;
	List *lags; /* for each output column, an int64 *: how far behind the watermark it may be */
	bool keeps_keys;  /* its state has the keys of all that it has output, for ever */
	bool passes_rows; /* its output has the columns of its state's input */
};

/* What a state's rows tell of the dataset's.  See trace.c. */
typedef struct StateTrace
{
	Operator *op;
	State *state;
	List *values; /* the dataset's columns, over the state's or over the output of totals */
	List *keys;	  /* those by which a user's delete names its rows, or NIL */
} StateTrace;

/* A query's GROUP BY, without the expressions over its result. */
typedef struct Grouping
{
	Query *rows;  /* a NULL time, the keys, and then what the aggregates take */
	List *keys;	  /* as the query has them */
	List *lifted; /* the aggregates, over the rows */
	List *labels; /* of the rows' columns after the first */
	int window;	  /* the column of a key that is a tumbling or sliding window, or 0 */
} Grouping;

/* A state, open for one batch. */
typedef struct StateRun
{
	RowSink sink; /* takes rows to keep; those that the batch frees go straight to "freed" */
	State *state;
	Target *table;
	Writer *writer;
	Timestamp before;
	Timestamp after;
	RowSink *freed; /* may be NULL */
} StateRun;

/* operator.c */
extern Query *operator_add(StreamPlan *plan, Operator *op, List *outputs);
extern void operator_add_lag(Operator *op, int64 lag);
extern Operator *operator_of_item(const StreamPlan *plan, const RangeTblEntry *rte);
extern COMPAT_NORETURN void refuse_over_stream(const char *what, const char *hint);
extern void stream_execute(StreamRun *run, const char *name, Query *query, List *stores,
						   RowSink *sink);
extern Query *store_query(const char *name, TupleDesc desc);

/* event_time.c */
extern void watermarks_find(StreamPlan *plan, Query *query);
extern void watermark_advance(StreamRun *run);
extern int64 event_time_lag(const StreamPlan *plan, Query *query, Node *expr);
extern Timestamp time_plus(Timestamp time, int64 span);
extern Node *expr_label(Query *query, Node *expr);
extern Node *timing_label(Query *query, Node *time, int64 span);
extern Datum constant_argument(FuncExpr *call, int position);

/* state.c */
extern State *state_add(Operator *op, const char *signature, Query *rows, List *labels,
						List *exprs);
extern Query *state_query(const State *state);
extern Query *state_query_with_ctid(const State *state);
extern StateRun *state_open(State *state, StreamRun *stream, int64 lag, RowSink *freed);
extern IndexScanDesc state_scan_begin(StateRun *run, bool by_key);
extern bool state_scan_next(IndexScanDesc scan, ScanDirection direction, TupleTableSlot *slot);
extern void state_scan_end(IndexScanDesc scan);
extern void state_scan_span(IndexScanDesc scan, int64 prefix, Timestamp above, Timestamp through);
extern void state_scan_key(IndexScanDesc scan, Row row, int64 hash);
extern void state_visit_expired(StateRun *run,
								void (*visit)(StateRun *run, TupleTableSlot *row, void *argument),
								void *argument);
extern void state_free_expired(StateRun *run);
extern void state_close(StateRun *run);

/* tables.c */
extern StateShape state_shape(const State *state);
extern Oid state_conform(const State *state, Oid dataset, Oid stored, List *labels);
extern List *stream_plan_states(const StreamPlan *plan);
extern void states_bind(StreamRun *run);

/* trace.c */
extern List *trace_states(const StreamPlan *plan, Target *target, TupleDesc names);
extern List *trace_substitute(List *values, List *definitions);

/* unkept.c */
extern bool misses_unkept_column(const StreamPlan *before, const StreamPlan *after);

/* grouping.c */
extern Query *grouping_over(const Grouping *grouping, Query *rows);
extern void grouping_give_time(Grouping *grouping, int key);
extern void grouping_aggregate(const Grouping *grouping, Operator *op, StreamRun *run,
							   RowStore *closed, RowSink *output);
extern State *grouping_state(Operator *op, Grouping *grouping, Query *query);

/* The operators.  Each takes its part off the query. */
extern Operator *windows_operator(Grouping *grouping, Query *query, int key, int64 lag);
extern Operator *sessions_operator(Grouping *grouping, Query *query, int key, int64 lag);
extern Operator *totals_operator(Grouping *grouping, Query *query);
extern List *totals_conform(const StreamPlan *plan, Oid dataset, List *tables);
extern List *totals_bind(StreamRun *run, List *tables);
extern Query *totals_groups(const StreamPlan *plan);
extern List *totals_key_columns(const StreamPlan *plan, int first);
extern int64 totals_remove_groups(const StreamPlan *plan, RowStore *groups, List *keys);
extern void grouping_take_time_filter(Query *query);
extern Query *cut_grouping(StreamPlan *plan, Query *query);
extern Query *cut_distinct(StreamPlan *plan, Query *query);
extern void cut_join(StreamPlan *plan, Query *query, Node **link, bool under_where);

#endif
