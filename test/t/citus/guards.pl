# On Citus, a definition keeps rows that cannot be rebuilt, and the support functions refuse bad input.
use strict;
use warnings;

use CitusCluster;
use IPC::Run;
use PipelineTest;
use Test::More;

my ($node, @workers) = new_cluster();

sql($node, q{
	CREATE TABLE trips (fleet int, id int, fare int);
	SELECT create_distributed_table('trips', 'fleet');
	INSERT INTO trips SELECT 1 + n % 20, n, n FROM generate_series(1, 100) n;
	SELECT FROM pipeline.deploy('p', 'CREATE STREAMING TABLE paid AS SELECT * FROM STREAM(trips)', run => true);
	INSERT INTO paid VALUES (1, 999, 9)});

my $retyped = q{CREATE STREAMING TABLE paid AS SELECT fleet, id, 'x' || fare AS fare FROM STREAM(trips)};
for ([ 'a new type', $retyped ], [ 'a new kind', 'CREATE MATERIALIZED VIEW paid AS SELECT * FROM trips' ])
{
	my ($change, $source) = @$_;
	my $said = ($node->psql('postgres', "SELECT FROM pipeline.deploy('p', \$\$$source\$\$, allow_full_refresh => true)"))[2];

	like($said, qr/rows that users wrote/, "$change is refused for a row that no refresh has seen");
}
is(sql($node, 'SELECT count(*) FROM paid'), '101', 'the row is still there');
sql($node, "SELECT FROM pipeline.deploy('p', \$\$$retyped\$\$, allow_full_refresh => true, allow_data_loss => true, run => true)");
is(sql($node, 'SELECT count(*) FROM paid'), '100', 'until its loss is allowed');

# A new shard gets its driver's row in a transaction that may stay prepared.
split_shard($node, 'trips', 20);
my $driver = sql($node, "SELECT relation FROM pipeline_internal.auxiliary WHERE role = 'shards'");
my $worker = node_of($node, \@workers, 'trips', 20);
my $shard = sql($node, "SELECT shard_name('$driver', get_shard_id_for_distribution_column('$driver', 20))");
my $seed = "SET citus.enable_manual_changes_to_shards = on; DELETE FROM $shard WHERE is_note IS NULL";

sql($worker, "BEGIN; $seed; PREPARE TRANSACTION 'seeding'");
is(sqlstate($worker, "SET lock_timeout = '100ms'; $seed"), '55P03', 'a second seeding waits for the outcome of the first');
sql($worker, "COMMIT PREPARED 'seeding'");
refresh($node, 'paid');
is(sql($node, "SELECT count(*) FROM $driver"), sql($node, "SELECT count(*) FROM pg_dist_shard WHERE logicalrelid = 'trips'::regclass"), 'each shard has one row');

# Another node may have committed a split, and send rows here, while this one has only prepared it.
my $trips_id = sql($node, "SELECT get_shard_id_for_distribution_column('trips', 20)");
my $entry = sql($worker, "DELETE FROM pg_dist_shard s WHERE shardid = $trips_id RETURNING s");
my $write = "SET citus.enable_manual_changes_to_shards = on; INSERT INTO trips_$trips_id VALUES (20, 1000, 1)";

sql($worker, "BEGIN; INSERT INTO pg_dist_shard SELECT ('$entry'::pg_dist_shard).*; PREPARE TRANSACTION 'split'");
my $writer = IPC::Run::start([ 'psql', '-XAtq', '-d', $worker->connstr('postgres'), '-c', $write ]);
$worker->poll_query_until('postgres', "SELECT count(*) > 0 FROM pg_locks WHERE NOT granted");
sql($worker, "COMMIT PREPARED 'split'");
ok($writer->finish, 'a write to a new shard waits for its metadata');
refresh($node, 'paid');
is(sql($node, 'SELECT count(*) FROM paid WHERE id = 1000'), '1', 'and its row is streamed');

# The items are those of code_request().
my $version = sql($node, "SELECT extversion FROM pg_extension WHERE extname = 'pipeline_ext'");
my $queue = sql($node, "SELECT relation FROM pipeline_internal.auxiliary WHERE role = 'queue'");
for (
	[ 'a request that ends early', "0, trips", '08P01' ],
	[ 'a definition without a signature', '7, paid, NULL, 1, 0, 0, 0, NULL, 0, 0, 0, 0, 0, 0, NULL, NULL, NULL, NULL, 0', '08P01' ],
	[ "a refill of a queue's own column", "8, $queue, NULL, 0, 0, 0, NULL, NULL, NULL, trips, 1, pipeline time", '42809' ])
{
	my ($what, $items, $state) = @$_;

	is(sqlstate($worker, "SELECT pipeline_support.on_shard('$shard'::regclass, '{$version, $items}')"), $state, "$what is refused");
}

sql($node, q{
	CREATE ROLE stranger LOGIN;
	GRANT CREATE ON SCHEMA public TO stranger;
	GRANT CREATE ON DATABASE postgres TO stranger;
	SET ROLE stranger;
	CREATE TABLE own (a int, b int);
	CREATE TABLE reused (a int, b int);
	CREATE TRIGGER fill AFTER INSERT ON own FOR EACH ROW EXECUTE FUNCTION pipeline_support.enqueue('public.reused');
	DROP TABLE reused;
	RESET ROLE;
	CREATE TABLE reused (a int, b int);
	SET ROLE stranger;
	ALTER TABLE own DROP b});
is(sqlstate($node, 'SELECT b FROM reused'), '00000', "a table that has taken a queue's name does not follow that one's source");

my $attach = "AFTER INSERT ON %s FOR EACH ROW EXECUTE FUNCTION pipeline_support.enqueue('$queue')";
is(sqlstate($node, sprintf "SET ROLE stranger; CREATE TRIGGER more $attach", 'own'), '42501', "a trigger cannot fill another role's queue");
is(sqlstate($node, sprintf "SET ROLE stranger; CREATE SCHEMA mine CREATE TABLE own (a int) CREATE TRIGGER more $attach", 'own'),
	'42501', 'even as a part of CREATE SCHEMA');

sql($node, sprintf "CREATE TABLE zones (zone int); SELECT create_reference_table('zones');"
	  . "SET citus.enable_unsafe_triggers = on; CREATE TRIGGER more $attach; INSERT INTO zones VALUES (1)", 'zones');
is(sql($node, "SELECT count(*) FROM $queue"), '0', 'a table without a distribution column fills no queue');

sql($node, q{
	CREATE TABLE secrets (fleet int, word text);
	SELECT create_distributed_table('secrets', 'fleet', colocate_with => 'none');
	GRANT SELECT, TRIGGER ON secrets TO stranger;
	SET ROLE stranger;
	SELECT pipeline.execute('CREATE STREAMING TABLE told AS SELECT * FROM STREAM(secrets)');
	SELECT pipeline.execute('CREATE STREAMING TABLE words AS SELECT word FROM STREAM(secrets)')});
split_shard($node, 'secrets', 1);
move_shard($node, \@workers, 'secrets', 1);
sql($node, q{INSERT INTO secrets SELECT n, 'open' FROM generate_series(1, 20) n});
refresh($node, $_) for qw(told words);
is_same_rows($node, 'told', 'TABLE secrets', "a stream reads another role's table after a split and a move");

my @queues = split /\n/, sql($node, "SELECT relation FROM pipeline_internal.auxiliary WHERE role = 'queue' AND source = 'secrets'::regclass");
my $holder = node_of($node, \@workers, 'secrets', 1);
my $secrets_shard = 'secrets_' . sql($node, "SELECT get_shard_id_for_distribution_column('secrets', 1)");
sql($node, 'CREATE ROLE meddler LOGIN; GRANT TRIGGER ON secrets TO meddler');
for my $events ('INSERT', 'INSERT OR UPDATE OR DELETE')
{
	is( sqlstate($holder, "SET citus.enable_manual_changes_to_shards = on; SET ROLE meddler; CREATE TRIGGER again AFTER $events ON $secrets_shard "
			  . "FOR EACH ROW EXECUTE FUNCTION pipeline_support.enqueue('$queues[0]')"),
		'42501', "a shard cannot be given a second trigger for its queue, after $events");
}

for (
	[ 'REVOKE SELECT ON secrets FROM stranger', 'GRANT SELECT ON secrets TO stranger' ],
	[ map { "ALTER TABLE secrets $_ ROW LEVEL SECURITY" } qw(ENABLE DISABLE) ])
{
	my ($bar, $admit) = @$_;

	sql($node, "$bar; INSERT INTO secrets SELECT n, 'hidden' FROM generate_series(1000001, 1000020) n; $admit");
	is(sql($node, "SELECT count(*) > 0, count(word), max(fleet) < 1000000 FROM $_"), 't|0|t', "after $bar, a queue gets no values")
	  for @queues;
	for my $dataset (qw(told words))
	{
		like(($node->psql('postgres', "SELECT pipeline.refresh('$dataset')"))[2], qr/could not read all of it/, "$dataset says what it missed");
		sql($node, "SELECT pipeline.refresh('$dataset', true, allow_data_loss => true)");
		is(sql($node, "SELECT count(*) FROM $dataset WHERE word = 'hidden'"), '20', 'and a full refresh has it');
	}
	sql($node, 'DELETE FROM secrets WHERE fleet > 1000000');
	sql($node, "SELECT pipeline.refresh('$_', true, allow_data_loss => true)") for qw(told words);
}

sql($node, q{
	CREATE TABLE unseen (fleet int);
	SELECT create_distributed_table('unseen', 'fleet', colocate_with => 'none');
	GRANT SELECT, TRIGGER ON unseen TO stranger;
	GRANT INSERT ON unseen TO meddler;
	SET ROLE stranger;
	SELECT pipeline.execute('CREATE STREAMING TABLE unloaded AS SELECT * FROM STREAM(unseen)', refresh => false);
	RESET ROLE;
	REVOKE SELECT ON unseen FROM stranger;
	SET ROLE meddler;
	INSERT INTO unseen VALUES (1000001)});
my $unseen = sql($node, "SELECT relation FROM pipeline_internal.auxiliary WHERE role = 'queue' AND source = 'unseen'::regclass");
is(sql($node, "SELECT count(*), max(fleet) < 1000000 FROM $unseen"), '1|t', 'nor does it get a key of a shard that was never refreshed');

# No small number is a key of these shards.
for (
	[ 'days', 'date', "'1234-05-06'" ],
	[ 'hosts', 'inet', "'192.0.2.1'" ],
	[ 'tenants', 'text', "'acme'" ])
{
	my ($table, $type, $key) = @$_;

	sql($node, qq{
		CREATE TABLE $table (key $type);
		SELECT create_distributed_table('$table', 'key', colocate_with => 'none');
		GRANT SELECT, TRIGGER ON $table TO stranger;
		SET ROLE stranger;
		SELECT pipeline.execute('CREATE STREAMING TABLE ${table}_copy AS SELECT * FROM STREAM($table)', refresh => '$type' <> 'date')});
	split_shard($node, $table, $key) if $table eq 'tenants';
	sql($node, "REVOKE SELECT ON $table FROM stranger; INSERT INTO $table VALUES ($key)");
	split_shard($node, $table, "'2020-01-01'") if $table eq 'days';
	move_shard($node, \@workers, $table, $key, $table eq 'tenants' ? 'force_logical' : 'block_writes');
	$queue = sql($node, "SELECT relation FROM pipeline_internal.auxiliary WHERE role = 'queue' AND source = '$table'::regclass");
	is(sql($node, "SELECT count(*), count(*) FILTER (WHERE key = $key) FROM $queue"), '1|0', "nor a key of $table");
	sql($node, "GRANT SELECT ON $table TO stranger");
	like(($node->psql('postgres', "SELECT pipeline.refresh('${table}_copy')"))[2], qr/could not read all of it/, 'whose gap stops the stream')
	  if $type ne 'date';
	sql($node, "SELECT pipeline.refresh('${table}_copy', true, allow_data_loss => true)");
	is_same_rows($node, "${table}_copy", "TABLE $table", 'and a full refresh has the row');
}

done_testing();
