# Replaying a change feed in the order of its sequence gives the source, whatever the writers do.
use strict;
use warnings;

use Cwd;
use PipelineTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = new_node('main');
my @tables = qw(strict_key deferred_key parted);

seed();

# A trigger that fires before capture changes some rows again, and another makes room for inserts.
sql($node, q{
	CREATE TABLE strict_key (id int PRIMARY KEY, v int, note text);
	CREATE TABLE deferred_key (id int PRIMARY KEY DEFERRABLE INITIALLY DEFERRED, v int, note text);
	CREATE TABLE parted (id int PRIMARY KEY, v int, note text) PARTITION BY HASH (id);
	CREATE TABLE part_0 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
	CREATE TABLE part_1 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 1);
	CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS $$
	BEGIN
		EXECUTE format(TG_ARGV[0], TG_RELID::regclass) USING coalesce(NEW.id, OLD.id);
		RETURN NEW;
	END $$;
	CREATE FUNCTION noise() RETURNS text LANGUAGE sql
	RETURN (SELECT string_agg(md5(n::text), '') FROM generate_series(1, 400) n)
});
for my $table (@tables)
{
	sql($node, qq{
		INSERT INTO $table SELECT n, n FROM generate_series(1, 20) n;
		CREATE TRIGGER a_again AFTER INSERT OR UPDATE ON $table FOR EACH ROW WHEN (NEW.v % 5 = 0)
		EXECUTE FUNCTION meddle('UPDATE %s SET v = v + 1 WHERE id IN (\$1, \$1 + 1)');
		CREATE TRIGGER a_undelete AFTER DELETE ON $table FOR EACH ROW WHEN (OLD.v % 7 = 0 AND pg_trigger_depth() = 0)
		EXECUTE FUNCTION meddle('INSERT INTO %s VALUES (\$1, 1)');
		CREATE TRIGGER make_room BEFORE INSERT ON $table FOR EACH ROW
		EXECUTE FUNCTION meddle('DELETE FROM %s WHERE id = \$1')
	});
	execute($node, "CREATE STREAMING TABLE ${table}_feed AS SELECT * FROM STREAM($table) WITH (READCHANGEFEED)");
}

sub random_statement
{
	my ($table) = @_;
	my ($id, $other, $v) = (int rand 30, int rand 30, int rand 100);
	my @deferred = (
		"UPDATE $table SET id = id + 1",
		"UPDATE $table SET id = $id + $other - id WHERE id IN ($id, $other)",
		"UPDATE $table SET id = $other, note = 'wins' WHERE id = $id; "
		  . "DELETE FROM $table WHERE id = $other AND ctid <> (SELECT " . pick('min', 'max') . "(ctid) FROM $table WHERE id = $other)");

	return "SET CONSTRAINTS ALL IMMEDIATE; TRUNCATE $table; SET CONSTRAINTS ALL DEFERRED" if rand() < 0.02;
	return pick(
		"INSERT INTO $table VALUES ($id, $v, " . pick('NULL', "'x'", 'noise()') . ')',
		"INSERT INTO $table SELECT n, n + $v FROM generate_series($id, $id + " . pick(3, 3, 200) . ') n',
		"UPDATE $table SET v = v + $v WHERE id % 3 = $id % 3",
		"UPDATE $table SET id = $other WHERE id = $id AND NOT EXISTS (SELECT FROM $table WHERE id = $other)",
		"DELETE FROM $table WHERE id BETWEEN $id AND $id + 2",
		"SELECT FROM $table WHERE id = $id FOR UPDATE",
		"SELECT FROM pipeline.refresh('${table}_feed')",
		$table eq 'deferred_key' ? @deferred : ());
}

sub random_block
{
	my ($table, $depth) = @_;
	return join '; ', map {
		$depth < 2 && rand() < 0.3
		  ? "SAVEPOINT s; " . random_block($table, $depth + 1) . pick('', '; ROLLBACK TO s') . '; RELEASE s'
		  : random_statement($table)
	} 0 .. rand 4;
}

sub change
{
	my ($server) = @_;
	sql($server, join '', map { my $table = $_; map { 'BEGIN; ' . random_block($table, 0) . pick(('; COMMIT;') x 5, '; ROLLBACK;') } 1 .. 4 } @tables);
}

# As AUTO CDC has it, a delete wins a tie.
sub check
{
	my ($server, $name) = @_;
	for my $table (@tables)
	{
		refresh($server, "${table}_feed");
		is_bag($server, $table, qq{
			SELECT id, v, note FROM (
				SELECT DISTINCT ON (id) * FROM ${table}_feed
				WHERE _change_sequence > ALL (SELECT _change_sequence FROM ${table}_feed WHERE _change_type = 'truncate')
				ORDER BY id, _change_sequence DESC, _change_type) latest
			WHERE _change_type <> 'delete'}, "$table: $name");
	}
}

for my $round (1 .. 20)
{
	change($node);
	check($node, "round $round");
	is( sql($node, qq{
			SELECT count(*) FROM (
				SELECT _change_type AS type, lag(_change_type, 1, 'delete') OVER w AS earlier,
					_change_sequence - lag(_change_sequence) OVER w AS rise
				FROM ${_}_feed
				WHERE _change_sequence > ALL (SELECT _change_sequence FROM ${_}_feed WHERE _change_type = 'truncate')
				WINDOW w AS (PARTITION BY id ORDER BY _change_sequence)) steps
			WHERE rise = 0 OR (type = 'insert') <> (earlier = 'delete') OR (type = 'update_postimage') <> (earlier = 'update_preimage')}),
		0, "$_: each key's changes follow from each other") for qw(strict_key parted);
	sql($node, "SELECT FROM pipeline.refresh('" . pick(@tables) . "_feed', full_refresh => true, allow_data_loss => true)") if $round % 7 == 0;
}

# The copy's cluster has written less WAL.
my $folder = PostgreSQL::Test::Utils::tempdir;
my $copy = new_node('copy', bare => 1);

sql($node, 'SELECT pg_switch_wal()');

# The dump comes in the middle of a load in batches, after a reset.
sql($node, q{CREATE TABLE item (id int PRIMARY KEY, v text); INSERT INTO item VALUES (1, 'a'), (2, 'a'), (3, 'a')});
execute($node, q{
	CREATE STREAMING TABLE mirror FLOW AUTO CDC FROM STREAM(item) WITH (READCHANGEFEED, maxRowsPerTrigger = 2)
	KEYS (id) SEQUENCE BY _change_sequence COLUMNS id, v});
sql($node, q{UPDATE item SET v = 'b'} . q{; SELECT FROM pipeline.refresh('mirror')} x 5);
sql($node, q{
	UPDATE item SET v = 'c'; SELECT pipeline.reset_checkpoint('mirror', 'mirror'); SELECT FROM pipeline.refresh('mirror');
	INSERT INTO item VALUES (4, 'd'); UPDATE item SET v = 'd' WHERE id = 1});
change($node);
command_ok([ 'pg_dump', '--no-sync', '-f', "$folder/dump", $node->connstr('postgres') ], 'dump');
command_ok([ 'psql', '-Xq', '-v', 'ON_ERROR_STOP=1', '-f', "$folder/dump", '-d', $copy->connstr('postgres') ], 'restore');
change($copy);
check($copy, 'after a restore');
sql($copy, q{UPDATE item SET v = 'e' WHERE id = 2} . q{; SELECT FROM pipeline.refresh('mirror')} x 5);
is_bag($copy, 'mirror', 'TABLE item', 'a reset holds across a restore');

my $upgraded = new_node('upgraded', bare => 1);
my $bindir = sql($node, "SELECT setting FROM pg_config WHERE name = 'BINDIR'");
my $start = getcwd;

change($node);
$_->stop for $node, $upgraded;
chdir $folder or die "chdir: $!";
command_ok(
	[
		'pg_upgrade', '--no-sync', '-b', $bindir, '-B', $bindir, '-d', $node->data_dir, '-D', $upgraded->data_dir,
		'-s', $upgraded->host, '-p', $node->port, '-P', $upgraded->port
	],
	'pg_upgrade');
chdir $start or die "chdir: $!";
$upgraded->start;
change($upgraded);
check($upgraded, 'after an upgrade');

done_testing();
