/*
 * update.c
 *	  Refreshes that leave a record when they fail, and the order of several.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/resowner.h"

#include "catalog/events.h"
#include "refresh/refresh.h"
#include "util/relation.h"

typedef struct Ordering
{
	List *wanted;
	List *path; /* the datasets being visited, each a source of the one before */
	List *visited;
	List *ordered;
} Ordering;

/*
 * Returns NULL and the results, or else the error, which has been recorded.  The caller commits
 * that record before it raises the error.
 */
ErrorData *
update_attempt(RefreshRequest *request, List **results)
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *volatile error = NULL;

	request->is_update = true;
	request->update_id = event_new_update_id();
	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(context);
	PG_TRY();
	{
		*results = refresh_dataset(request);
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
	if (error)
		report_failure(request, error);
	return error;
}

static void
refuse_cycle(Ordering *ordering, Oid relid)
{
	StringInfo cycle = makeStringInfo();
	ListCell *lc;

	foreach (lc, ordering->path)
	{
		if (cycle->len > 0 || lfirst_oid(lc) == relid)
			appendStringInfo(cycle, "%s reads ", relation_name(lfirst_oid(lc)));
	}
	ereport(ERROR, errcode(ERRCODE_INVALID_RECURSION),
			errmsg("datasets cannot read each other in a cycle"),
			errdetail("%s%s.", cycle->data, relation_name(relid)));
}

static void
visit(Ordering *ordering, Oid relid)
{
	ListCell *lc;

	check_stack_depth();
	if (list_member_oid(ordering->path, relid))
		refuse_cycle(ordering, relid);
	if (list_member_oid(ordering->visited, relid))
		return;
	ordering->visited = lappend_oid(ordering->visited, relid);
	ordering->path = lappend_oid(ordering->path, relid);
	foreach (lc, input_list_sources(relid))
		visit(ordering, lfirst_oid(lc));
	ordering->path = list_delete_last(ordering->path);
	if (list_member_oid(ordering->wanted, relid))
		ordering->ordered = lappend_oid(ordering->ordered, relid);
}

/* Each comes after those that it reads, directly or not.  A cycle is an error. */
List *
datasets_upstream_first(List *relids)
{
	Ordering ordering = {relids};
	ListCell *lc;

	foreach (lc, relids)
		visit(&ordering, lfirst_oid(lc));
	return ordering.ordered;
}
