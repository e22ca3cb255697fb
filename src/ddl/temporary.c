/*
 * temporary.c
 *	  Temporary views, which the rest of their text can read.
 *
 * None is ever created.  The analyzer is given them as ephemeral relations, which come after a
 * query's CTEs and before tables, and each use is then replaced by the view's query.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"

#include "ddl/temporary.h"
#include "util/identity.h"
#include "util/query.h"

/* NULL if the name is something else's. */
TemporaryView *
temporary_view_find(List *views, const RangeVar *name)
{
	ListCell *lc;

	foreach (lc, name->schemaname ? NIL : views)
	{
		if (strcmp(((TemporaryView *) lfirst(lc))->name, name->relname) == 0)
			return lfirst(lc);
	}
	return NULL;
}

/* Those that have read an earlier view of the name go on reading that one. */
void
temporary_view_add(QueryScope *scope, const RangeVar *name, Fragment text, Query *query)
{
	TemporaryView *earlier = temporary_view_find(scope->temporary_views, name);
	TemporaryView *view = palloc(sizeof(TemporaryView));
	List *known = scope->temporary_views;

	*view = (TemporaryView){name->relname,		query,		   text, settings_capture(NIL), known,
							list_length(known), scope->changes};
	scope->temporary_views =
		lappend(earlier ? list_delete_ptr(list_copy(known), earlier) : known, view);
}

QueryEnvironment *
temporary_views_environment(List *views)
{
	QueryEnvironment *environment = create_queryEnv();
	ListCell *lc;

	foreach (lc, views)
	{
		TemporaryView *view = lfirst(lc);
		EphemeralNamedRelation relation = palloc0(sizeof(EphemeralNamedRelationData));

		relation->md.name = view->name;
		relation->md.tupdesc = query_result_desc(view->query);
		relation->md.enrtype = ENR_NAMED_TUPLESTORE;
		register_ENR(environment, relation);
	}
	return environment;
}

void
temporary_views_expand(Query *query, List *views)
{
	ListCell *level;
	ListCell *lc;

	foreach (level, views ? query_levels(query) : NIL)
	{
		foreach (lc, lfirst_node(Query, level)->rtable)
		{
			RangeTblEntry *rte = lfirst(lc);
			TemporaryView *view;

			if (rte->rtekind != RTE_NAMEDTUPLESTORE)
				continue;
			view = temporary_view_find(views, makeRangeVar(NULL, rte->enrname, -1));
			rte_become_subquery(lfirst(level), rte, copyObject(view->query));

			/* The analyzer keeps the alias only in eref, and deparsing needs it. */
			rte->alias = copyObject(rte->eref);
		}
	}
}
