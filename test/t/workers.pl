# Background workers serve SCHEDULE EVERY.
use strict;
use warnings;

use PipelineTest;
use Test::More;

my $node = new_node('main', preload => 'pipeline_ext', conf => [ 'autovacuum = off', 'log_min_messages = debug1' ]);
my $definition = 'CREATE STREAMING TABLE copy SCHEDULE EVERY 1 SECOND AS SELECT 100 / id AS share FROM STREAM(source)';

# The launcher's start of a worker is logged at DEBUG1.
sub let_workers_come
{
	$node->wait_for_log(qr/starting background worker process "pipeline_ext worker"/, -s $node->logfile) for 1 .. 3;
	return;
}

sql($node, 'CREATE TABLE source (id int); CREATE TABLE divisor AS SELECT 0 AS n');
execute($node, $definition);
sql($node, 'INSERT INTO source VALUES (1), (2)');
wait_until($node, 'count(*) = 2 FROM copy', 'a worker refreshes');

let_workers_come();
my $next_xid = 'SELECT pg_snapshot_xmax(pg_current_snapshot())';
my $before = sql($node, $next_xid);
let_workers_come();
is(sql($node, $next_xid), $before, 'idle workers write nothing');

execute($node, q{
	CREATE STREAMING TABLE fragile SCHEDULE EVERY 1 SECOND AS SELECT id / n AS id FROM STREAM(source), divisor WHERE id > 2
});
sql($node, 'INSERT INTO source VALUES (4)');
wait_until($node, "last_error ~ 'division by zero' FROM pipeline.datasets WHERE dataset = 'public.fragile'", 'a failure shows');
is(sql($node, "SELECT DISTINCT level FROM pipeline.event_log('fragile') WHERE details #>> '{update_progress,state}' = 'FAILED'"),
	'ERROR', 'and is in the event log');
sql($node, 'INSERT INTO source VALUES (1)');
wait_until($node, 'count(*) = 4 FROM copy', 'other datasets go on');
sql($node, 'UPDATE divisor SET n = 1');
wait_until($node, "last_error IS NULL FROM pipeline.datasets WHERE dataset = 'public.fragile'", 'the refresh is retried');
is_bag($node, 'fragile', 'VALUES (4)', 'and reads the row once');

for my $mode (qw(fast immediate))
{
	$node->stop($mode);
	$node->start;
	sql($node, 'INSERT INTO source VALUES (5)');
	wait_until($node, '(SELECT count(*) FROM copy) = count(*) FROM source', "schedules go on after a $mode shutdown");
}

sql($node, 'CREATE DATABASE original');
sql($node, 'CREATE EXTENSION pipeline_ext; CREATE TABLE source (id int)', 'original');
execute($node, $definition, 'original');
sql($node, 'INSERT INTO source VALUES (1)', 'original');
wait_until($node, 'count(*) = 1 FROM copy', 'workers serve a new database', 'original');
is(sqlstate($node, 'CREATE DATABASE clone TEMPLATE original'), '00000', 'which can be a template');
is(sqlstate($node, 'DROP DATABASE original'), '00000', 'and can be dropped');
sql($node, 'INSERT INTO source VALUES (2)', 'clone');
wait_until($node, 'count(*) = 2 FROM copy', 'the copy keeps its schedules', 'clone');

# A worker that is in the middle of a refresh.
sql($node, 'CREATE TABLE naps (seconds int)', 'clone');
execute($node, 'CREATE STREAMING TABLE slow SCHEDULE EVERY 1 SECOND AS SELECT pg_sleep(seconds)::text FROM STREAM(naps)', 'clone');
sql($node, 'INSERT INTO naps VALUES (600)', 'clone');
wait_until($node, "count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'", 'a long refresh has begun');
is(sqlstate($node, 'DROP DATABASE clone'), '00000', 'a busy worker gives way to DROP DATABASE');

execute($node, 'ALTER STREAMING TABLE copy DROP SCHEDULE');
sql($node, 'INSERT INTO source VALUES (50)');
wait_until($node, 'count(*) = 1 FROM fragile WHERE id = 50', 'a worker has come by');
is(sql($node, 'SELECT count(*) FROM copy WHERE share = 2'), 0, 'and has left a dataset without a schedule alone');

$node->append_conf('postgresql.conf', "shared_preload_libraries = ''");
$node->restart;
is(sqlstate($node, "SELECT pipeline.execute('ALTER STREAMING TABLE copy ADD SCHEDULE EVERY 1 HOUR')"),
	'55000', 'a schedule needs the library preloaded');

done_testing();
