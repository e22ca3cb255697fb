/*
 * windows.c
 *	  Tumbling and sliding windows: rows wait until their window closes, and are then aggregated.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "source/window.h"
#include "stateful/operator.h"

typedef struct Windows
{
	Operator op;
	Grouping *grouping;
	Windowing windowing;
	int64 lag;
} Windows;

typedef struct WindowsRun
{
	RowSink sink;
	Windows *windows;
	TupleDesc window_desc;
	StateRun *state;
	Row row;
	int64 late;
} WindowsRun;

static void
put_in_windows(RowSink *sink, Row row, int64 weight)
{
	WindowsRun *run = (WindowsRun *) sink;
	Windowing windowing = run->windows->windowing;
	int column = run->windows->grouping->window;
	Timestamp time = row.isnull[EXPIRY] ? DT_NOBEGIN : DatumGetTimestamp(row.values[EXPIRY]);
	Timestamp end = DT_NOBEGIN;

	if (window_fits(windowing.size, time))
		end = window_last_start(windowing, time) + windowing.size;
	if (end <= run->state->before)
		run->late++;
	row_assign(run->row, row, run->state->state->desc->natts);
	run->row.isnull[column] = false;
	for (; end > time && end > run->state->before; end -= windowing.slide)
	{
		run->row.values[EXPIRY] = Int64GetDatum(end);
		run->row.values[column] = window_datum(run->window_desc, end - windowing.size, end);
		sink_put(&run->state->sink, run->row, 1);
	}
}

static void
windows_advance(Operator *op, StreamRun *stream, RowSink *output)
{
	Windows *windows = (Windows *) op;
	State *state = linitial(op->states);
	RowStore *closed = store_begin(STORE_PREFIX "closed", state->desc, false);
	WindowsRun run = {{put_in_windows},
					  windows,
					  lookup_rowtype_tupdesc_copy(
						  TupleDescAttr(state->desc, windows->grouping->window)->atttypid, -1),
					  state_open(state, stream, windows->lag, &closed->sink),
					  row_allocate(state->desc->natts)};

	state_free_expired(run.state);
	stream_execute(stream, op->name, windows->grouping->rows, NIL, &run.sink);
	state_close(run.state);
	stream->late += run.late;
	grouping_aggregate(windows->grouping, op, stream, closed, output);
}

/* Returns the operator for a grouping whose key of that index is a window with that lag. */
Operator *
windows_operator(Grouping *grouping, Query *query, int key, int64 lag)
{
	Windows *windows = palloc0(sizeof(Windows));
	FuncExpr *call = list_nth(grouping->keys, key);

	windows->op.advance = windows_advance;
	windows->op.description =
		"windows: rows are kept until the watermark passes their window's end";
	windows->grouping = grouping;
	grouping->window = key + 1;
	windows->windowing = windowing_of(constant_argument(call, 1),
									  constant_argument(call, list_length(call->args) - 1));
	windows->lag = lag;
	windows->op.timing = timing_label(query, (Node *) call, lag);
	grouping_state(&windows->op, grouping, query)->expires = true;
	grouping_give_time(grouping, key);
	return &windows->op;
}
