/*
 * backlog.c
 *	  Counting the changes that wait in the logs.
 */
#include "postgres.h"

#include "utils/snapmgr.h"

#include "capture/checkpoint.h"
#include "refresh/refresh.h"

static int64
changes_between(Oid source, const Checkpoint *after, const Checkpoint *through)
{
	return change_total(log_count((Batch){source, after, through}));
}

/* The changes that its flows have yet to read.  Unknown if none of them reads a change log. */
int64
dataset_pending_changes(Oid relid, bool *unknown)
{
	Checkpoint now = checkpoint_push_snapshot();
	int64 total = 0;
	ListCell *flow;
	ListCell *lc;

	*unknown = true;
	foreach (flow, flow_list(relid))
	{
		foreach (lc, input_list(lfirst(flow)))
		{
			Input *input = lfirst(lc);

			if (!input->captured)
				continue;
			total +=
				changes_between(input->source, &((Flow *) lfirst(flow))->progress.checkpoint, &now);
			*unknown = false;
		}
	}
	PopActiveSnapshot();
	return total;
}

/* The changes that the source's log holds, and the dataset with most of them to read, if any has.
 */
int64
source_backlog(Oid source, Oid *slowest_reader)
{
	Checkpoint now = checkpoint_push_snapshot();
	int64 retained = changes_between(source, &(Checkpoint){0}, &now);
	int64 most = 0;
	ListCell *lc;

	*slowest_reader = InvalidOid;
	foreach (lc, flow_list_readers(source))
	{
		Flow *flow = lfirst(lc);
		Input *input = input_find(input_list(flow), source);
		int64 unread = input && input->captured
						   ? changes_between(source, &flow->progress.checkpoint, &now)
						   : 0;

		if (unread > most)
			*slowest_reader = flow->dataset;
		most = Max(most, unread);
	}
	PopActiveSnapshot();
	return retained;
}
