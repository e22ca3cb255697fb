/*
 * status.c
 *	  pg_pipeline status: freshness, backlog and errors.
 */
#include "cli.h"

#define DATASETS_SQL                                                                               \
	"SELECT dataset, kind, " STATE_SQL " AS state, last_refresh, "                                 \
	"floor(extract(epoch FROM now() - last_refresh)) AS age_seconds, pending_changes, last_error " \
	"FROM pipeline.datasets WHERE pipeline = p.pipeline ORDER BY dataset"

static void
print_json(const Invocation *invocation, const char *names)
{
	puts(PQgetvalue(
		query(
			invocation->connection,
			"SELECT jsonb_pretty(jsonb_build_object('target', $2::text, 'pipelines', jsonb_agg("
			"  to_jsonb(p) || jsonb_build_object('datasets', (SELECT coalesce(jsonb_agg(d), '[]') FROM (" DATASETS_SQL
			") d))"
			"  ORDER BY array_position($1, pipeline)))) "
			"FROM pipeline.pipelines p WHERE pipeline = ANY ($1::text[])",
			names, invocation->target->name),
		0, 0));
}

static void
print_pipeline(PGconn *connection, const char *name)
{
	printf("Pipeline %s (%s):\n", name, printable(pipeline_settings(connection, name)));
	print_table(query(
		connection,
		"SELECT dataset, state, CASE WHEN age_seconds < 120 THEN age_seconds || ' s' WHEN age_seconds < 7200 THEN div(age_seconds, 60) || ' min' "
		"WHEN age_seconds < 172800 THEN div(age_seconds, 3600) || ' h' ELSE div(age_seconds, 86400) || ' days' END || ' ago' AS refreshed, "
		"pending_changes AS backlog, last_error AS error "
		"FROM (SELECT $1::text AS pipeline) p, LATERAL (" DATASETS_SQL ") d",
		name));
}

ExitCode
command_status(Invocation *invocation)
{
	const char *names;
	PGresult *failed;

	session_begin(invocation->connection);
	names = deployed_names(invocation);
	if (invocation->json)
		print_json(invocation, names);
	for (int i = 0; !invocation->json && i < invocation->pipelines.count; i++)
		print_pipeline(invocation->connection,
					   ((Pipeline *) invocation->pipelines.items[i])->deployed_name);
	failed =
		query(invocation->connection,
			  "SELECT FROM pipeline.datasets WHERE pipeline = ANY ($1) AND last_error IS NOT NULL",
			  names);
	command(invocation->connection, "COMMIT");
	return PQntuples(failed) > 0 ? EXIT_FAILED : EXIT_DONE;
}
