# A dump restored into another cluster needs no repair.
use strict;
use warnings;

use PipelineTest;
use PostgreSQL::Test::Utils;
use Shop;
use Test::More;

my $folder = PostgreSQL::Test::Utils::tempdir;
my @nodes = map { new_node($_, preload => 'pipeline_ext') } qw(first second);
my $copies = 0;

# Returns the new database's name.
sub copy_database
{
	my ($format, $from, $database, $to) = @_;
	my $copy = 'copy_' . ++$copies;
	my $dump = "$folder/$copy";

	sql($to, "CREATE DATABASE $copy");
	command_ok([ 'pg_dump', '-F', $format, '--no-sync', '-f', $dump, $from->connstr($database) ], "$format dump");
	command_ok(
		$format eq 'plain'
		? [ 'psql', '-Xq', '-v', 'ON_ERROR_STOP=1', '-f', $dump, '-d', $to->connstr($copy) ]
		: [ 'pg_restore', '--exit-on-error', '-j', 4, '-d', $to->connstr($copy), $dump ],
		"$format restore");
	return $copy;
}

# The dump's transaction ids lie in the second cluster's future.
sql($nodes[0], 'DO $$ BEGIN FOR i IN 1..5000 LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END $$');
Shop::create($nodes[0]);
Shop::change($nodes[0]);
refresh($nodes[0], 'sales_copy');
Shop::change($nodes[0]);

for my $format (qw(plain directory))
{
	my $once = copy_database($format, $nodes[0], 'postgres', $nodes[1]);

	# Only one reader moves on, so the second dump has checkpoints and changes from two clusters.
	Shop::change($nodes[1], $once);
	refresh($nodes[1], 'latest', $once);
	my $twice = copy_database($format, $nodes[1], $once, $nodes[0]);

	for ([ $nodes[1], $once, "$format, once" ], [ $nodes[0], $twice, "$format, twice" ])
	{
		my ($node, $database, $name) = @$_;

		Shop::check($node, "$name: pending changes are read once", $database);
		Shop::change($node, $database);
		Shop::check($node, "$name: capture goes on", $database);
		is(sql($node, 'SELECT sum(retained_changes) FROM pipeline.change_logs', $database), 0, "$name: logs are pruned");
		Shop::drop_datasets($node, "$name: DROP TABLE leaves nothing behind", $database);
	}
}

sql($nodes[0], 'CREATE DATABASE scheduled');
sql($nodes[0], 'CREATE EXTENSION pipeline_ext; CREATE TABLE source (id int)', 'scheduled');
execute($nodes[0], 'CREATE STREAMING TABLE copy SCHEDULE EVERY 1 SECOND AS SELECT id FROM STREAM(source)', 'scheduled');
my $offset = -s $nodes[1]->logfile;
my $restored = copy_database('plain', $nodes[0], 'scheduled', $nodes[1]);

execute($nodes[1], 'CREATE STREAMING TABLE witness SCHEDULE EVERY 1 SECOND AS SELECT id FROM STREAM(source)', $restored);
for my $count (1, 2)
{
	sql($nodes[1], "INSERT INTO source VALUES ($count)", $restored);
	wait_until($nodes[1], "count(*) = $count FROM witness", 'a worker serves the restored database', $restored);
}
is(sql($nodes[1], "SELECT paused, (SELECT count(*) FROM copy) FROM pipeline.datasets WHERE dataset = 'public.copy'", $restored),
	't|0', 'but not a restored schedule');
ok($nodes[1]->log_contains(qr/schedule of public\.copy is paused/, $offset), 'the server log says so');
sql($nodes[1], "CALL pipeline.run('copy'); INSERT INTO source VALUES (3)", $restored);
wait_until($nodes[1], 'count(*) = 3 FROM copy', 'run resumes it', $restored);

done_testing();
