/*
 * update.c
 *	  Refreshes that leave a record when they fail, and the order of several.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "catalog/events.h"
#include "refresh/refresh.h"
#include "util/attempt.h"
#include "util/relation.h"

typedef struct Ordering
{
	List *wanted;
	Oid checked; /* the dataset that must not be in a cycle, if any */
	List *path;	 /* the datasets being visited, each a source of the one before */
	List *visited;
	List *ordered;
} Ordering;

static void
refresh_for_update(void *argument)
{
	RefreshRequest *request = argument;

	request->results = refresh_dataset(request);
}

/* Returns NULL, or the error, which has been recorded.  The caller commits that before raising it.
 */
ErrorData *
update_attempt(RefreshRequest *request)
{
	ErrorData *error;

	request->is_update = true;
	request->update_id = event_new_update_id();
	error = attempt(refresh_for_update, request);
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
		appendStringInfo(cycle, "%s reads ", relation_name(lfirst_oid(lc)));
	ereport(ERROR, errcode(ERRCODE_INVALID_RECURSION),
			errmsg("datasets cannot read each other in a cycle"),
			errdetail("%s%s.", cycle->data, relation_name(relid)));
}

static void
visit(Ordering *ordering, Oid relid)
{
	ListCell *lc;

	check_stack_depth();
	if (relid == ordering->checked && ordering->path != NIL)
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

/* Each comes after those that it reads, directly or not. */
List *
datasets_upstream_first(List *relids)
{
	Ordering ordering = {relids};
	ListCell *lc;

	foreach (lc, relids)
		visit(&ordering, lfirst_oid(lc));
	return ordering.ordered;
}

void
dataset_check_no_cycle(Oid relid)
{
	visit(&(Ordering){.checked = relid}, relid);
}
