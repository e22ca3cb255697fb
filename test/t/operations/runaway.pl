# An owner can stop an update that runs away, by hand or with a flow's statement_timeout.
use strict;
use warnings;

use PipelineTest;
use Test::More;

my $node = new_node('main', preload => 'pipeline_ext');
my $source = 'CREATE STREAMING TABLE slow AS SELECT pg_sleep(seconds)::text FROM STREAM(delays)';
my $sleeping = "EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep')";

sub as_owner { return sql($node, "SET ROLE owner; SET statement_timeout = '60s'; $_[0]"); }
sub await    { return $node->poll_query_until('postgres', "SELECT $_[0]") || die "timed out waiting for $_[0]"; }

# Starts the statement as a superuser, whom the owner may not signal.
sub start
{
	my $session = $node->background_psql('postgres', on_error_stop => 0);

	$session->query_until(qr/started/, "\\echo started\n$_[0];\n");
	return $session;
}

sub outcome
{
	my $session = shift;
	my $state = $session->query('\echo :SQLSTATE');

	$session->quit;
	return $state;
}

sql($node, 'CREATE ROLE owner; CREATE ROLE stranger; GRANT CREATE ON SCHEMA public TO owner');
as_owner("CREATE TABLE delays (seconds int); SELECT pipeline.deploy('p', '$source'); INSERT INTO delays VALUES (600)");

as_owner("SELECT pipeline.configure('p', continuous => true)");
await($sleeping);
is(sqlstate($node, "SET ROLE stranger; SELECT pipeline.configure('p', paused => true)"), '42501', 'a stranger cannot pause it');
isnt(sqlstate($node, "SELECT pipeline.configure('p', schedule => 'NEVER EVER', paused => true)"), '00000', 'nor can a wrong call');
is(sql($node, "SELECT $sleeping"), 't', 'and neither cancels anything');
as_owner("SELECT pipeline.configure('p', paused => true)");
is(sql($node, "SELECT $sleeping"), 'f', "pausing cancels a worker's update");
like(sql($node, "SELECT last_error FROM pipeline.datasets"), qr/canceling/, 'which is recorded');

my $first = start("CALL pipeline.run('p')");
await($sleeping);
my $second = start("BEGIN; CALL pipeline.run('p')");
await('EXISTS (SELECT FROM pg_locks WHERE NOT granted)');
as_owner("SELECT pipeline.configure('p', paused => true)");
is(outcome($first),  '57014', "pausing cancels another role's CALL");
is(outcome($second), '57014', 'and one that was queued behind it');

$first = start("SELECT pipeline.refresh('slow')");
await($sleeping);
is(sqlstate($node, "SET lock_timeout = 200; SELECT pipeline.configure('slow', paused => true)"), '55P03', 'a plain refresh is waited for');
is(sql($node, "SELECT count(pg_cancel_backend(pid)) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"), 1, 'and not canceled');
outcome($first);

as_owner("SELECT pipeline.deploy('quick', 'CREATE MATERIALIZED VIEW one AS SELECT 1 AS one')");
$first = start("BEGIN; CALL pipeline.run('quick'); SELECT pg_sleep(600)");
await($sleeping);
is(sqlstate($node, "SET lock_timeout = 200; SELECT pipeline.drop_pipeline('quick')"), '55P03', 'so is a transaction whose update is over');
is(sql($node, "SELECT count(pg_cancel_backend(pid)) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"), 1, 'and its next statement is left alone');
outcome($first);

$first = start("CALL pipeline.run('slow')");
await($sleeping);
as_owner("SELECT pipeline.drop_pipeline('p', drop_tables => true)");
is(outcome($first), '57014', 'dropping a pipeline cancels an update of one of its datasets');

for my $statement ("SELECT pipeline.execute('ALTER MATERIALIZED VIEW lone DROP SCHEDULE')", 'DROP TABLE lone')
{
	as_owner("SELECT pipeline.create_materialized_view('lone', 'SELECT pg_sleep(seconds)::text FROM delays', refresh => false)");
	$first = start("CALL pipeline.run('lone')");
	await($sleeping);
	as_owner($statement);
	is(outcome($first), '57014', "so does $statement");
}

as_owner(q{
	SELECT pipeline.create_materialized_view('needed', 'SELECT pg_sleep(seconds)::text FROM delays', refresh => false);
	CREATE VIEW dependent AS TABLE needed});
$first = start("CALL pipeline.run('needed')");
await($sleeping);
is(sqlstate($node, "SET lock_timeout = 200; SELECT pipeline.execute('DROP MATERIALIZED VIEW needed')"), '55P03', 'a drop that will be refused waits');
is(sqlstate($node, "SELECT pipeline.execute('DROP STREAMING TABLE needed CASCADE')"), '42809', 'one of the wrong kind fails');
is(sql($node, "SELECT $sleeping"), 't', 'and neither cancels the update');
as_owner("SELECT pipeline.execute('DROP MATERIALIZED VIEW needed CASCADE')");
is(outcome($first), '57014', 'as one that succeeds does');

as_owner(qq{
	CREATE TABLE passing (n int);
	SELECT pipeline.deploy('kept', \$\$
		CREATE FUNCTION twice(n int) RETURNS int IMMUTABLE RETURN 2 * n;
		CREATE STREAMING TABLE passed AS SELECT twice(n), pg_sleep(n)::text FROM STREAM(passing) WITH (SKIPCHANGECOMMITS);
		CREATE VIEW shown AS TABLE passed;
		CREATE TEST positive AS SELECT * FROM passed WHERE twice < 0 \$\$, run => true);
	INSERT INTO passing VALUES (600);
	DELETE FROM passing});
$first = start("CALL pipeline.run('kept')");
await($sleeping);
is(sqlstate($node, "SET lock_timeout = 200; SELECT pipeline.drop_pipeline('kept')"), '55P03', 'so does a drop_pipeline that would lose rows');
for my $query ('TABLE passed', 'TABLE shown', 'SELECT twice(1)')
{
	as_owner("CREATE VIEW dependent AS $query");
	is(sqlstate($node, "SET lock_timeout = 200; SELECT pipeline.drop_pipeline('kept', drop_tables => true)"),
		'55P03', "and one that a view of $query forbids");
	as_owner('DROP VIEW dependent');
}
is(sqlstate($node, q{SELECT pipeline.configure('kept', schedule => $$CRON '0 * * * *'$$, paused => true)}),
	'55000', 'a pause with a schedule that cannot be served fails');
is(sql($node, "SELECT $sleeping"), 't', 'and none of them cancels the update');
as_owner("SELECT pipeline.drop_pipeline('kept', drop_tables => true)");
is(outcome($first), '57014', 'which goes with the pipeline once nothing forbids that');

as_owner(qq{
	SELECT pipeline.deploy('p', \$\$
		CREATE MATERIALIZED VIEW before_it AS SELECT count(*) FROM delays;
		SET statement_timeout = '300ms'; $source;
		SET statement_timeout = 0; CREATE MATERIALIZED VIEW unlimited AS SELECT pg_sleep(0.5)::text FROM delays \$\$)});
is(sqlstate($node, "SELECT pipeline.refresh('slow')"), '57014', "a flow's statement_timeout holds for a refresh");
as_owner("SELECT pipeline.configure('p', continuous => true)");
wait_until($node, "EXISTS (SELECT FROM pipeline.datasets WHERE last_error ~ 'statement timeout')", 'and in a worker');
is(sql($node, 'SELECT count(*) FROM before_it, unlimited'), 1, 'where only its own dataset fails');
as_owner("SELECT pipeline.drop_pipeline('p', drop_tables => true)");

as_owner(q{
	SELECT pipeline.create_materialized_view('limited', 'SELECT count(*) FROM delays', settings => '{"statement_timeout": "1s"}');
	SELECT pipeline.create_materialized_view('generous', 'SELECT pg_sleep(seconds)::text FROM delays',
		settings => '{"statement_timeout": "1h"}', refresh => false)});
is(sqlstate($node, "SELECT pg_sleep(1.2) FROM pipeline.refresh('limited')"), '00000', "it ends with the flow's refresh");
is(sqlstate($node, "SET statement_timeout = '1500ms'; SELECT pg_sleep(60) FROM pipeline.refresh('limited')"),
	'57014', "the caller's own goes on afterwards");
is(sqlstate($node, "SET statement_timeout = 300; SELECT pipeline.refresh('generous')"), '57014', 'and is not extended');

done_testing();
