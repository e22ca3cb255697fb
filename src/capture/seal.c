/*
 * seal.c
 *	  The sequence numbers and the time of a transaction's changes, for change feeds.
 *
 * The numbers are positions in the WAL, taken just before the commit.  Whoever changes one of the
 * same rows next has to wait for that commit, and so gets higher ones.  An SQL sequence would
 * hand out no ranges, and would change what lastval() tells the writer.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "access/xloginsert.h"
#include "catalog/pg_control.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "capture/seal.h"

/* The era stands above the position, since a restore may go to a cluster with less WAL. */
#define POSITION_BITS 54
#define NO_STEP PG_INT64_MAX

/* What this transaction has put in a log that a change feed reads. */
typedef struct Steps
{
	LogTarget target;
	int64 lowest;
	int64 lowest_unsealed;
	int64 highest;
	CommandId truncated_in;
} Steps;

static List *logs; /* in TopTransactionContext */
static CommandId last_command;

static Steps *
steps_of(const LogTarget *target)
{
	MemoryContext old;
	ListCell *lc;
	Steps *steps;

	foreach (lc, logs)
	{
		if (((Steps *) lfirst(lc))->target.log == target->log)
			return lfirst(lc);
	}
	old = MemoryContextSwitchTo(TopTransactionContext);
	steps = palloc(sizeof(Steps));
	*steps = (Steps){*target, NO_STEP, NO_STEP, 0, InvalidCommandId};
	logs = lappend(logs, steps);
	MemoryContextSwitchTo(old);
	return steps;
}

void
seal_note(const LogTarget *target, ChangePlace place)
{
	Steps *steps = steps_of(target);

	steps->lowest = Min(steps->lowest, place_step(place));
	steps->lowest_unsealed = Min(steps->lowest_unsealed, place_step(place));
	steps->highest = Max(steps->highest, place_step(place));
	last_command = Max(last_command, place_command(place));
}

/* The latest that has a change in any such log. */
CommandId
seal_last_command(void)
{
	return last_command;
}

/* One TRUNCATE fires the trigger of each partition. */
bool
seal_is_first_truncate(const LogTarget *target, CommandId command)
{
	Steps *steps = steps_of(target);
	bool first = steps->truncated_in != command;

	steps->truncated_in = command;
	return first;
}

/* A log that has changes after its last seal, or NULL. */
const LogTarget *
seal_next_due(void)
{
	ListCell *lc;

	foreach (lc, logs)
	{
		if (((Steps *) lfirst(lc))->lowest_unsealed != NO_STEP)
			return &((Steps *) lfirst(lc))->target;
	}
	return NULL;
}

Seal
seal_begin(const LogTarget *target)
{
	return (Seal){(int64) GetXLogInsertRecPtr() - steps_of(target)->lowest_unsealed,
				  GetCurrentTimestamp()};
}

/* Takes the WAL past the seal's numbers.  Mostly, logging the seal has done that already. */
void
seal_end(const LogTarget *target, Seal seal)
{
	static char padding[512];
	Steps *steps = steps_of(target);
	int64 reached = (int64) XactLastRecEnd;

	while (reached <= seal.base + steps->highest)
	{
		XLogBeginInsert();
		XLogRegisterData(padding, sizeof(padding));
		reached = (int64) XLogInsert(RM_XLOG_ID, XLOG_NOOP);
	}
	steps->lowest_unsealed = NO_STEP;
}

/* A subtransaction that aborts may take seals of its parents' changes with it. */
void
seal_undo_all(void)
{
	ListCell *lc;

	foreach (lc, logs)
	{
		Steps *steps = lfirst(lc);

		steps->lowest_unsealed = steps->lowest;
		steps->truncated_in = InvalidCommandId;
	}
}

void
seal_forget_all(void)
{
	logs = NIL;
	last_command = FirstCommandId;
}

/* Always above zero, which is left for the rows that a feed starts with. */
int64
seal_sequence(Seal seal, Stamp stamp, ChangePlace place)
{
	int64 restores = stamp_era(stamp) - 1;
	int64 position = seal.base + place_step(place);

	if (position >> POSITION_BITS != 0 || restores >> (63 - POSITION_BITS) != 0)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("the sequence numbers of change feeds are used up"),
				errdetail("They allow for 16 PB of WAL, and for 511 restores one after another."));
	return (restores << POSITION_BITS) + position;
}
