/*
 * unclaimed.c
 *	  Finding a pipeline's objects when the catalog has no row for them.
 *
 * That is how a schema-only dump restores them.
 */
#include "postgres.h"

#include "commands/defrem.h"
#include "miscadmin.h"

#include "catalog/unclaimed.h"
#include "util/compat.h"
#include "util/sql.h"

/*
 * Returns an anchor that was made for a pipeline of this name, that no pipeline has now, and whose
 * owner's rights the current user has; or InvalidOid.
 */
Oid
unclaimed_anchor(const char *pipeline)
{
	List *rows = sql_query_all(
		"SELECT oid, relname::text, substring(relname FROM '_(pipeline_[0-9]+)$') FROM pg_class "
		"WHERE relnamespace = 'pipeline_internal'::regnamespace AND relkind = 'v' AND relnatts = 0 "
		"AND oid NOT IN (SELECT anchor FROM pipeline_internal.pipeline) ORDER BY oid");
	ListCell *lc;

	foreach (lc, rows)
	{
		Oid relid = row_oid(lfirst(lc), 0);
		char *name = row_text(lfirst(lc), 1);
		char *label = row_text(lfirst(lc), 2);

		if (label != NULL && strcmp(name, makeObjectName(pipeline, NULL, label)) == 0 &&
			compat_owns_relation(relid, GetUserId()))
			return relid;
	}
	return InvalidOid;
}

/* Returns the names of the current user's schemas that are no pipeline's private schema. */
List *
unclaimed_schemas(void)
{
	List *rows = sql_query(
		"SELECT array_agg(nspname::text ORDER BY oid) FROM pg_namespace WHERE nspowner = $1::oid "
		"AND NOT EXISTS (SELECT FROM pipeline_internal.pipeline WHERE private_schema = nspname)",
		arg_relation(GetUserId()));

	return row_texts(linitial(rows), 0);
}
