/*
 * baseline.c
 *	  Telling whether a table that is not captured has only grown since a flow's load.
 *
 * Nothing is logged of the tables that a stream is joined to or that a ONCE flow reads, and neither
 * their writers nor ordinary refreshes are to pay for that.  So a load counts their rows, and a
 * rebuild looks for any sign that a row has been updated or deleted since:
 *
 * - Fewer rows are left whose xmin is from before the load.
 * - A later row was written by an UPDATE, or is dead.
 * - The cumulative statistics count more updates and deletes, or have been reset.  They are needed
 *   only for a later row that has been pruned away already.
 * - They count more inserts than the table has gained rows.  This shows such a row while its
 *   deleter has yet to report to them.
 * - The table or a partition has other storage, or is gone, and the statistics count more inserts
 *   than there are later rows.  That tells TRUNCATE from VACUUM FULL.
 * - Rows may have been pruned away, and a session may have yet to report what it did.
 *   That does not matter if the statistics account for every row that the flow can have met.
 *
 * A sign can be false, as after a rollback.  That only costs a needless refusal.  A new row counts
 * as a change too, unless it can only add to the query's result.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/visibilitymap.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "rewrite/rewriteHandler.h"
#include "storage/bufmgr.h"
#include "storage/smgr.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "capture/install.h"
#include "catalog/internal.h"
#include "catalog/shared.h"
#include "delta/inspect.h"
#include "flow/baseline.h"
#include "pg/relation.h"
#include "pg/sql.h"
#include "query/query.h"
#include "source/stream.h"

/* This is a little longer than a busy session takes to report to the statistics. */
#define SAMPLE_INTERVAL (70 * USECS_PER_SEC)

/* A flow's progress has these for each table, as an array of bigint. */
typedef enum BaselineField
{
	BASELINE_SOURCE,
	BASELINE_STAMP,		  /* of the first transaction to start writing after the load */
	BASELINE_ROWS,		  /* that the load saw */
	BASELINE_NEWEST_LEAF, /* the highest OID among the table's leaves */
	BASELINE_STORAGE,	  /* the sum of their file numbers */
	BASELINE_REMOVALS,	  /* updates and deletes, as the statistics count them */
	BASELINE_INSERTS,	  /* as they count them */
	BASELINE_NET_INSERTS, /* those less the deletes */
	BASELINE_MAY_GROW,	  /* whether new rows could only add to the result of the load's query */
	BASELINE_RESET,		  /* when the statistics were last reset */
	BASELINE_TIME,		  /* of the load */
	BASELINE_DEAD_ITEMS,  /* line pointers that pruning has left for VACUUM */
	BASELINE_LSN,		  /* the end of the WAL at the load */
	BASELINE_READ_TIME,	  /* when the flow last read the table */
	BASELINE_READ_XID,	  /* the first transaction to start writing after that */

	/* Refreshes sample the end of the WAL, so that a page's LSN can be dated.  These start at 0. */
	BASELINE_SAMPLE_TIME,
	BASELINE_SAMPLE_LSN,
	BASELINE_PRIOR_SAMPLE_TIME,
	BASELINE_PRIOR_SAMPLE_LSN,
	BASELINE_FIELD_COUNT
} BaselineField;

/* What a scan finds, with regard to a load. */
typedef struct Evidence
{
	TransactionId first_later; /* the transactions from here on came after the load */
	TransactionId next;
	TransactionId first_unread; /* those from here on came after the last refresh too */
	bool ignores_own;			/* the table counts as it was before this transaction */
	int64 earlier_rows;
	int64 later_rows;
	int64 unread_rows; /* those of the later rows that they wrote */
	int64 own_removals;
	int64 own_inserts; /* since the load */
	bool later_row_changed;
} Evidence;

/* What a table's pages tell of rows that have been pruned away. */
typedef struct Traces
{
	int64 dead_items;	 /* which only VACUUM removes */
	XLogRecPtr vacuumed; /* none has removed any after this */
} Traces;

/* The OIDs of the streaming tables that a transaction has rebuilt, in its memory context. */
static List *rebuilt;
static FullTransactionId rebuilt_by;

static void
examine_tuple(Evidence *evidence, HeapTupleHeader tuple, bool visible)
{
	TransactionId xmin = HeapTupleHeaderGetRawXmin(tuple);
	bool removed = !visible && !(tuple->t_infomask & HEAP_XMAX_INVALID) &&
				   !HEAP_XMAX_IS_LOCKED_ONLY(tuple->t_infomask);

	if (evidence->ignores_own)
	{
		if (removed && TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetUpdateXid(tuple)))
		{
			evidence->own_removals++;
			removed = false;
			visible = true;
		}
		if (TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(tuple)))
		{
			if (TransactionIdFollowsOrEquals(xmin, evidence->first_later) &&
				!(tuple->t_infomask & HEAP_UPDATED))
				evidence->own_inserts++;
			return;
		}
	}

	/* Freezing keeps the raw xmin.  The differences are modulo 2^32. */
	if (xmin - evidence->first_later >= evidence->next - evidence->first_later)
		evidence->earlier_rows += visible;
	else if (removed || (visible && (tuple->t_infomask & HEAP_UPDATED)))
		evidence->later_row_changed = true;
	else if (visible)
	{
		evidence->later_rows++;
		if (TransactionIdFollowsOrEquals(xmin, evidence->first_unread))
			evidence->unread_rows++;
	}
}

/* Scans all versions of the rows, and judges them by the active snapshot. */
static void
examine_leaves(Evidence *evidence, List *leaves)
{
	ListCell *lc;

	foreach (lc, leaves)
	{
		Relation leaf = table_open(lfirst_oid(lc), AccessShareLock);
		TupleTableSlot *slot = table_slot_create(leaf, NULL);
		TableScanDesc scan = table_beginscan(leaf, SnapshotAny, 0, NULL);

		Assert(TTS_IS_BUFFERTUPLE(slot));
		while (table_scan_getnextslot(scan, ForwardScanDirection, slot))
		{
			CHECK_FOR_INTERRUPTS();
			examine_tuple(evidence, ExecFetchSlotHeapTuple(slot, false, NULL)->t_data,
						  table_tuple_satisfies_snapshot(leaf, slot, GetActiveSnapshot()));
		}
		table_endscan(scan);
		ExecDropSingleTupleTableSlot(slot);
		table_close(leaf, NoLock);
	}
}

/*
 * Returns the last point in the WAL at which a VACUUM can have removed a row from the leaf, given
 * the newest LSN of its pages.  The statistics would not tell of a VACUUM that was canceled.  A
 * leaf without a visibility map has had none.  A page that was truncated away is gone with its LSN,
 * but it was marked all-visible first, so the map's LSN stands for it.
 */
static XLogRecPtr
latest_possible_vacuum(Relation leaf, BlockNumber pages, XLogRecPtr newest)
{
	Buffer map = InvalidBuffer;

	if (!smgrexists(RelationGetSmgr(leaf), VISIBILITYMAP_FORKNUM))
		return InvalidXLogRecPtr;
	if (!RelationNeedsWAL(leaf))
		return PG_UINT64_MAX;
	(void) visibilitymap_get_status(leaf, pages, &map);
	if (!BufferIsValid(map))
		return PG_UINT64_MAX;
	LockBuffer(map, BUFFER_LOCK_SHARE);
	newest = Max(newest, BufferGetLSNAtomic(map));
	UnlockReleaseBuffer(map);
	return newest;
}

/* Reads all pages of the leaves, which are locked. */
static Traces
find_traces(List *leaves)
{
	BufferAccessStrategy strategy = GetAccessStrategy(BAS_BULKREAD);
	Traces traces = {0};
	ListCell *lc;

	foreach (lc, leaves)
	{
		Relation leaf = table_open(lfirst_oid(lc), NoLock);
		BlockNumber pages = RelationGetNumberOfBlocks(leaf);
		XLogRecPtr newest = InvalidXLogRecPtr;

		for (BlockNumber number = 0; number < pages; number++)
		{
			Buffer buffer;
			Page page;

			CHECK_FOR_INTERRUPTS();
			buffer = ReadBufferExtended(leaf, MAIN_FORKNUM, number, RBM_NORMAL, strategy);
			LockBuffer(buffer, BUFFER_LOCK_SHARE);
			page = BufferGetPage(buffer);
			for (OffsetNumber item = PageGetMaxOffsetNumber(page); item > 0; item--)
				traces.dead_items += ItemIdIsDead(PageGetItemId(page, item));
			newest = Max(newest, BufferGetLSNAtomic(buffer));
			UnlockReleaseBuffer(buffer);
		}
		newest = latest_possible_vacuum(leaf, pages, newest);
		traces.vacuumed = Max(traces.vacuumed, newest);
		table_close(leaf, NoLock);
	}
	FreeAccessStrategy(strategy);
	return traces;
}

/*
 * Returns a time before which the other sessions have reported all that they did since the load.
 * A session reports only between transactions: within ten seconds if it stays idle, and within a
 * minute if it keeps busy.
 */
static TimestampTz
reported_until(const int64 *baseline)
{
	pgstat_clear_snapshot();
	return DatumGetTimestampTz(row_datum(
		linitial(sql_query(
			"SELECT coalesce(min(greatest(backend_start, least(xact_start, query_start) - interval '1 min')), 'infinity') "
			"FROM pg_stat_get_activity(NULL) "
			"WHERE datid = $1::int8::oid AND pid <> pg_backend_pid() AND state IS NOT NULL "
			"AND backend_type NOT IN ('autovacuum worker', 'parallel worker', 'walsender') "
			"AND (state <> 'idle' OR state_change > greatest($2, clock_timestamp() - interval '11 s'))",
			arg_bigint(MyDatabaseId), arg_time(baseline[BASELINE_TIME]))),
		0));
}

/* Returns the latest point that the WAL is known to have reached before that time, if any. */
static XLogRecPtr
wal_end_before(const int64 *baseline, TimestampTz time)
{
	if (baseline[BASELINE_SAMPLE_TIME] < time)
		return (XLogRecPtr) baseline[BASELINE_SAMPLE_LSN];
	if (baseline[BASELINE_PRIOR_SAMPLE_TIME] < time)
		return (XLogRecPtr) baseline[BASELINE_PRIOR_SAMPLE_LSN];
	return InvalidXLogRecPtr;
}

/* Returns whether a row that came after the load may have been pruned away after that time. */
static bool
may_be_pruned_after(const int64 *baseline, List *leaves, TimestampTz time)
{
	Traces traces = find_traces(leaves);

	if (traces.vacuumed <= (XLogRecPtr) baseline[BASELINE_LSN])
		return traces.dead_items > baseline[BASELINE_DEAD_ITEMS];
	return traces.vacuumed > wal_end_before(baseline, time) || traces.dead_items > 0;
}

/* Fills in the storage, up to the baseline's newest leaf, and what the statistics say. */
static void
read_counters(int64 *baseline, List *leaves)
{
	SqlRow *row = linitial(sql_query(
		"SELECT sum(pg_relation_filenode(leaf)::int8) FILTER (WHERE leaf::oid::int8 <= $2)::int8, "
		"sum(pg_stat_get_tuples_updated(leaf) + pg_stat_get_xact_tuples_updated(leaf) + "
		"    pg_stat_get_tuples_deleted(leaf) + pg_stat_get_xact_tuples_deleted(leaf))::int8, "
		"greatest(pg_stat_get_bgwriter_stat_reset_time(), pg_stat_get_db_stat_reset_time($3::int8::oid)), "
		"sum(pg_stat_get_tuples_inserted(leaf) + pg_stat_get_xact_tuples_inserted(leaf))::int8, "
		"sum(pg_stat_get_tuples_deleted(leaf) + pg_stat_get_xact_tuples_deleted(leaf))::int8 "
		"FROM unnest($1) leaf",
		arg_relations(leaves), arg_bigint(baseline[BASELINE_NEWEST_LEAF]),
		arg_bigint(MyDatabaseId)));

	baseline[BASELINE_STORAGE] = row_bigint(row, 0);
	baseline[BASELINE_REMOVALS] = row_bigint(row, 1);
	baseline[BASELINE_RESET] = DatumGetTimestampTz(row_datum(row, 2));
	baseline[BASELINE_INSERTS] = row_bigint(row, 3);
	baseline[BASELINE_NET_INSERTS] = baseline[BASELINE_INSERTS] - row_bigint(row, 4);
}

/* Returns whether a tree of set operations, which may be NULL, has an EXCEPT. */
static bool
subtracts(const Node *node)
{
	const SetOperationStmt *operation = (const SetOperationStmt *) node;

	check_stack_depth();
	if (node == NULL || !IsA(node, SetOperationStmt))
		return false;
	return operation->op == SETOP_EXCEPT || subtracts(operation->larg) ||
		   subtracts(operation->rarg);
}

static bool
is_outer_join(const RangeTblEntry *entry)
{
	return entry->rtekind == RTE_JOIN && entry->jointype != JOIN_INNER;
}

/*
 * Returns whether new rows in the tables that the flow reads without capture can only add to its
 * result.  A stream's totals are taken to be added to as well.
 */
static bool
is_monotonic(const Flow *flow)
{
	ListCell *level;
	ListCell *lc;

	if (!relation_exists(flow->query))
		return false;
	foreach (level, query_levels(linitial(QueryRewrite(internal_view_query(flow->query)))))
	{
		Query *query = lfirst(level);

		if (query->hasSubLinks || query->hasWindowFuncs || query->limitCount || query->limitOffset)
			return false;
		if ((query->hasAggs || query->hasDistinctOn) && !query_reads_stream(query))
			return false;
		if (subtracts(query->setOperations))
			return false;
		foreach (lc, query->rtable)
		{
			if (is_outer_join(lfirst(lc)))
				return false;
		}
	}
	return true;
}

static void
take_one(int64 *baseline, const Flow *flow, Oid source)
{
	FullTransactionId next = ReadNextFullTransactionId();
	Evidence evidence = {XidFromFullTransactionId(next), XidFromFullTransactionId(next)};
	List *leaves = relation_leaves(source, AccessShareLock);
	ListCell *lc;

	examine_leaves(&evidence, leaves);
	baseline[BASELINE_SOURCE] = source;
	baseline[BASELINE_STAMP] = make_stamp(catalog_era(), next);
	baseline[BASELINE_MAY_GROW] = is_monotonic(flow);
	baseline[BASELINE_ROWS] = evidence.earlier_rows;
	baseline[BASELINE_TIME] = GetCurrentStatementStartTimestamp();
	baseline[BASELINE_DEAD_ITEMS] = find_traces(leaves).dead_items;
	baseline[BASELINE_LSN] = (int64) GetXLogInsertRecPtr();
	baseline[BASELINE_READ_TIME] = GetCurrentTimestamp();
	baseline[BASELINE_READ_XID] = XidFromFullTransactionId(next);
	foreach (lc, leaves)
		baseline[BASELINE_NEWEST_LEAF] = Max(baseline[BASELINE_NEWEST_LEAF], lfirst_oid(lc));
	read_counters(baseline, leaves);
}

/* Only a table that could be captured is sure to be a heap whose rows are what the flow sees. */
static bool
can_be_examined(const FlowRun *run, const Input *input)
{
	return !input->captured && (!input->stream || run->flow->once) &&
		   ((Reading *) input_find(run->query->readings, input->source))->obstacle == NULL;
}

/*
 * Gives a flow that is loading a baseline for each table that it reads without capture, at the
 * active snapshot.  The caller saves the progress.
 */
void
baseline_take(FlowRun *run)
{
	Progress *progress = &run->flow->progress;
	ListCell *lc;

	progress->baselines = palloc0(list_length(run->inputs) * BASELINE_FIELD_COUNT * sizeof(int64));
	progress->baseline_length = 0;
	foreach (lc, run->inputs)
	{
		Input *input = lfirst(lc);

		if (!can_be_examined(run, input))
			continue;
		take_one(progress->baselines + progress->baseline_length, run->flow, input->source);
		progress->baseline_length += BASELINE_FIELD_COUNT;
	}
}

/* Samples the end of the WAL if that is due, and keeps the previous sample. */
static void
sample_wal(int64 *baseline)
{
	if (GetCurrentTimestamp() - baseline[BASELINE_SAMPLE_TIME] < SAMPLE_INTERVAL)
		return;
	baseline[BASELINE_PRIOR_SAMPLE_TIME] = baseline[BASELINE_SAMPLE_TIME];
	baseline[BASELINE_PRIOR_SAMPLE_LSN] = baseline[BASELINE_SAMPLE_LSN];
	baseline[BASELINE_SAMPLE_LSN] = (int64) GetXLogInsertRecPtr();
	baseline[BASELINE_SAMPLE_TIME] = GetCurrentTimestamp();
}

/*
 * Notes that the flow reads those tables again, at a snapshot that has been taken already.  The
 * caller saves the progress.
 */
void
baseline_note_read(FlowRun *run)
{
	Progress *progress = &run->flow->progress;

	for (int i = 0; i + BASELINE_FIELD_COUNT <= progress->baseline_length;
		 i += BASELINE_FIELD_COUNT)
	{
		progress->baselines[i + BASELINE_READ_TIME] = GetCurrentTimestamp();
		progress->baselines[i + BASELINE_READ_XID] = ReadNextTransactionId();
		sample_wal(progress->baselines + i);
	}
}

/* Returns NULL if there is none whose OIDs and transaction ids still mean anything. */
static const int64 *
find_baseline(const Progress *progress, Oid source, Stamp now)
{
	for (int i = 0; i + BASELINE_FIELD_COUNT <= progress->baseline_length;
		 i += BASELINE_FIELD_COUNT)
	{
		const int64 *baseline = progress->baselines + i;
		int64 age = now - baseline[BASELINE_STAMP];

		if (baseline[BASELINE_SOURCE] == source && age >= 0 && age <= PG_INT32_MAX)
			return baseline;
	}
	return NULL;
}

/* Has the flows that read a streaming table follow its full refresh, within this transaction. */
void
baseline_note_rebuilt(Oid relid)
{
	MemoryContext old = MemoryContextSwitchTo(TopTransactionContext);

	if (!FullTransactionIdEquals(rebuilt_by, GetTopFullTransactionId()))
		rebuilt = NIL;
	rebuilt_by = GetTopFullTransactionId();
	rebuilt = list_append_unique_oid(rebuilt, relid);
	MemoryContextSwitchTo(old);
}

/*
 * Returns whether the table is a dataset that the flow is to follow through this transaction's
 * changes: any dataset while a definition is made, and else one that has passed the guard itself.
 * A materialized view that was merely refreshed has followed its sources, and may have lost rows.
 */
static bool
is_being_rebuilt(const FlowRun *run, Oid source)
{
	if (run->redefining)
		return dataset_find(source) != NULL;
	return FullTransactionIdIsValid(rebuilt_by) &&
		   FullTransactionIdEquals(rebuilt_by, GetTopFullTransactionIdIfAny()) &&
		   list_member_oid(rebuilt, source);
}

/*
 * Returns whether each later row that the flow can have met is still there.  That is so if all
 * their inserts have been reported, and are no more than the rows that are left.
 */
static bool
has_met_only_living_rows(const int64 *then, const int64 *now, const Evidence *evidence,
						 TimestampTz reported)
{
	int64 inserts = now[BASELINE_INSERTS] - then[BASELINE_INSERTS] - evidence->own_inserts;

	return then[BASELINE_READ_TIME] < reported &&
		   inserts <= evidence->later_rows - evidence->unread_rows;
}

/*
 * Returns whether the table shows no sign of a change that could take rows from the flow.  If the
 * only doubt is what other sessions may have yet to report, it sets "awaits_reports".
 */
bool
baseline_holds(FlowRun *run, Oid source, bool *awaits_reports)
{
	FullTransactionId next = ReadNextFullTransactionId();
	const int64 *then =
		find_baseline(&run->flow->progress, source, make_stamp(catalog_era(), next));
	int64 now[BASELINE_FIELD_COUNT];
	Evidence evidence = {.next = XidFromFullTransactionId(next)};
	TimestampTz reported;
	List *leaves;
	bool rewritten;

	if (then == NULL || !pgstat_track_counts || !relation_exists(source) ||
		capture_obstacle(source, true))
		return false;
	leaves = relation_leaves(source, AccessShareLock);
	memcpy(now, then, sizeof(now));

	/* This comes first, so that the counters have all that was reported until then. */
	reported = reported_until(then);
	read_counters(now, leaves);
	evidence.first_later = (TransactionId) then[BASELINE_STAMP];
	evidence.first_unread = (TransactionId) then[BASELINE_READ_XID];
	evidence.ignores_own = is_being_rebuilt(run, source);

	/* A definition that gives a dataset's column another type rewrites it. */
	rewritten = now[BASELINE_STORAGE] != then[BASELINE_STORAGE];
	if (rewritten && evidence.ignores_own &&
		TransactionIdIsCurrentTransactionId(relation_catalog_xmin(source)))
		return true;
	examine_leaves(&evidence, leaves);
	if (evidence.earlier_rows < then[BASELINE_ROWS] || evidence.later_row_changed)
		return false;
	if (rewritten && now[BASELINE_INSERTS] - then[BASELINE_INSERTS] != evidence.later_rows)
		return false;

	/* Rows that the load saw may have been reported after it. */
	if (!evidence.ignores_own &&
		now[BASELINE_NET_INSERTS] - Max(then[BASELINE_NET_INSERTS], then[BASELINE_ROWS]) >
			evidence.earlier_rows + evidence.later_rows - then[BASELINE_ROWS])
		return false;

	/* A row that the load did not see may have come from a transaction that began before it. */
	if (evidence.earlier_rows + evidence.later_rows > then[BASELINE_ROWS] &&
		!(then[BASELINE_MAY_GROW] && is_monotonic(run->flow)))
		return false;
	if (now[BASELINE_RESET] != then[BASELINE_RESET] ||
		now[BASELINE_REMOVALS] < then[BASELINE_REMOVALS] ||
		now[BASELINE_REMOVALS] - evidence.own_removals > then[BASELINE_REMOVALS])
		return false;
	if (TIMESTAMP_IS_NOEND(reported) || has_met_only_living_rows(then, now, &evidence, reported))
		return true;
	*awaits_reports = rewritten || may_be_pruned_after(then, leaves, reported);
	return !*awaits_reports;
}
