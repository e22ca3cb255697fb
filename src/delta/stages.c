/*
 * stages.c
 *	  The tables in which a plan's stages keep their results.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"

#include "catalog/internal.h"
#include "delta/group.h"
#include "target/diff.h"
#include "target/locator.h"
#include "util/query.h"
#include "util/relation.h"
#include "util/sql.h"
#include "util/types.h"

/* They belong to the dataset's owner, since analyzing them may run that role's functions. */
static Oid
create_table(Stage *stage, Oid dataset)
{
	StringInfo columns = makeStringInfo();
	Oid table;

	for (int i = 0; i < stage->desc->natts; i++)
		appendStringInfo(columns, "%sc%d %s", i > 0 ? ", " : "", i + 1,
						 column_type_sql(TupleDescAttr(stage->desc, i)));
	table = internal_create_table(internal_name(dataset, "state"),
								  psprintf("(%s) USING heap", columns->data));
	sql_run_as_extension("ALTER TABLE %s REPLICA IDENTITY FULL, OWNER TO %s", relation_name(table),
						 quote_identifier(GetUserNameFromId(relation_owner(dataset), false)));
	internal_attach(table, dataset);
	return table;
}

/* Returns their OIDs, for delta_bind(). */
List *
delta_create_tables(DeltaPlan *plan, Oid dataset)
{
	List *tables = NIL;
	ListCell *lc;

	foreach (lc, plan->stages)
		tables = lappend_oid(tables, create_table(lfirst(lc), dataset));
	return tables;
}

static bool
table_fits(Stage *stage, Oid table)
{
	TupleDesc desc = relation_exists(table) ? relation_desc(table) : NULL;
	bool fits = desc && desc->natts == stage->desc->natts;

	for (int i = 0; fits && i < desc->natts; i++)
		fits = column_types_match(TupleDescAttr(desc, i), TupleDescAttr(stage->desc, i));
	return fits;
}

static void
bind_query(Query *query, Stage *stage)
{
	ListCell *level;
	ListCell *lc;

	foreach (level, query_levels(query))
	{
		foreach (lc, lfirst_node(Query, level)->rtable)
		{
			RangeTblEntry *rte = lfirst(lc);
			Query *scan;

			if (rte->rtekind != RTE_NAMEDTUPLESTORE || strcmp(rte->enrname, stage->name) != 0)
				continue;
			scan = query_new();
			query_output_all(scan, query_from_table(scan, stage->table, false));
			rte_become_subquery(lfirst(level), rte, scan);
		}
	}
}

/* Makes the plan, which lives in the cache, read these tables.  False if they do not fit it. */
bool
delta_bind(DeltaPlan *plan, PlanCache *cache, List *tables)
{
	MemoryContext old;
	ListCell *stage;
	ListCell *table;
	ListCell *lc;

	if (list_length(tables) != list_length(plan->stages))
		return false;
	if (plan->bound)
		return true;
	forboth (stage, plan->stages, table, tables)
	{
		if (!table_fits(lfirst(stage), lfirst_oid(table)))
			return false;
	}
	old = MemoryContextSwitchTo(cache->context);
	forboth (stage, plan->stages, table, tables)
	{
		((Stage *) lfirst(stage))->table = lfirst_oid(table);
		plan_cache_depend_on_relation(cache, lfirst_oid(table));
		foreach (lc, plan->stages)
			bind_query(((Stage *) lfirst(lc))->input, lfirst(stage));
		bind_query(plan->root, lfirst(stage));
	}
	MemoryContextSwitchTo(old);
	plan->bound = true;
	return true;
}

void
delta_rebuild_stages(DeltaPlan *plan)
{
	ListCell *lc;

	foreach (lc, plan->stages)
	{
		Stage *stage = lfirst(lc);
		Target *table = target_open_whole(stage->table);
		Diff *diff = diff_begin(table, NULL);

		plan_run(plan_query(group_query(stage)), NIL, &diff->sink, false);
		diff_finish(diff);
		if (stage->key_count > 0)
			locator_ensure_index(table, group_key_columns(stage), MATCH_KEY);
		target_close(table);
		snapshot_see_own_writes();
	}
}

/*
 * Applies the sources' changes to the stages, and adds each stage's own to the list.  False if a
 * stage turns out to be out of step with its input; it must then be rebuilt.
 */
bool
delta_advance_stages(DeltaPlan *plan, PlanCache *cache, List **changes)
{
	ListCell *lc;

	foreach (lc, plan->stages)
	{
		Stage *stage = lfirst(lc);
		Changes *own;

		if (!linear_is_changed(stage->input, *changes))
			continue;
		own = group_advance(stage, cache, *changes);
		snapshot_see_own_writes();
		if (own == NULL)
			return false;
		*changes = changes_add(*changes, own);
	}
	return true;
}
