/*
 * attempt.c
 *	  Doing something that may fail, without failing the transaction.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/resowner.h"

#include "util/attempt.h"

/* Runs the action in a subtransaction.  Returns NULL, or the error once its work has been undone.
 */
ErrorData *
attempt(void (*action)(void *argument), void *argument)
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *volatile error = NULL;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(context);
	PG_TRY();
	{
		action(argument);
		ReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(context);
	CurrentResourceOwner = owner;
	return error;
}
