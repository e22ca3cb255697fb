/*
 * feed_numbers.c
 *	  Keeping a change feed's sequence rising when a flow reads the existing rows again.
 *
 * Those rows must follow all that the table has had, so they take the WAL's present position.  They
 * must also precede every change that is yet to be read, but a writer that the snapshot does not
 * see may hold any lower number.  So from then on that position is added to the changes' numbers.
 *
 * The sum of these positions is the dataset's offset.  It is kept in a note, since the table's rows
 * outlast its flows, and since the numbers of all its flows have to compare with each other.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "common/int.h"
#include "utils/builtins.h"

#include "capture/handover.h"
#include "capture/trailer.h"
#include "flow/feed_numbers.h"

static bool
follows_feed(const FlowRun *run)
{
	ListCell *lc;

	foreach (lc, run->inputs)
	{
		Input *input = lfirst(lc);

		if (input->captured && input->feed)
			return true;
	}
	return false;
}

/* Returns the dataset's offset, or -1 if it has never read a feed. */
static int64
dataset_offset(const Dataset *dataset)
{
	const char *offset = note_find(dataset->relid, NOTE_FEED_OFFSET);

	if (offset == NULL)
		return -1;
	return pg_strtoint64(offset);
}

/* Returns the sum of a sequence number and an offset, or raises an error if it is too high. */
int64
feed_numbers_add(int64 sequence, int64 offset)
{
	int64 sum;

	if (pg_add_s64_overflow(sequence, offset, &sum))
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("the sequence numbers of this dataset's change feeds are used up"),
				errhint("Drop the dataset, and define it again."));
	return sum;
}

/*
 * Settles the flow's offset for this refresh, and the number of the existing rows if a load begins.
 * The refresh has taken its snapshot and listed its runs.  The caller saves the progress.
 */
void
feed_numbers_start(FlowRun *run, bool full)
{
	Progress *progress = &run->flow->progress;
	int64 offset;
	int64 position;

	if (!follows_feed(run))
		return;
	offset = dataset_offset(run->dataset);

	/* A backlog is not read in the order of its numbers, so all of it needs the same offset. */
	if (run->before.cut == NULL && !handover_is_pending(&run->before))
		progress->feed_offset = Max(progress->feed_offset, offset);
	if (progress->load_reason == NULL && !full)
		return;
	progress->load_sequence = 0;

	/* A new flow reads rows again only if it takes the place of another. */
	if (full || (progress->first_load && (offset < 0 || list_length(run->runs) > 1)))
		return;
	position = (int64) GetXLogInsertRecPtr();
	progress->load_sequence = feed_numbers_add(
		trailer_sequence((Trailer){position}, run->now.horizon, 0), progress->feed_offset);
	progress->feed_offset += position;
}

/* Hands the flow's offset on to its dataset, whose other flows take it at their next refresh. */
void
feed_numbers_finish(const FlowRun *run)
{
	int64 offset = run->flow->progress.feed_offset;

	if (!follows_feed(run) || offset <= dataset_offset(run->dataset))
		return;
	(void) note_take(run->dataset->relid, NOTE_FEED_OFFSET);
	note_add_always(run->dataset->relid, NOTE_FEED_OFFSET, psprintf(INT64_FORMAT, offset));
}
