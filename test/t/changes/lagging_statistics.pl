# The guard notices a joined row whose deleter, and perhaps its inserter too, has yet to report to the statistics.
use strict;
use warnings;

use PipelineTest;
use Test::More;

my $node = new_node('main');
sql($node, 'CREATE TABLE sale (shop int); CREATE TABLE shop (id int)');
sql($node, q{SELECT pipeline.execute('CREATE STREAMING TABLE sold AS SELECT id FROM STREAM(sale) JOIN shop ON id = shop')});
sql($node, 'INSERT INTO shop VALUES (1); INSERT INTO sale VALUES (1)');
sql($node, q{SELECT pipeline.refresh('sold')});
$node->poll_query_until('postgres', q{SELECT pg_stat_get_tuples_inserted('shop'::regclass) = 1}) or die;

# A session reports only while it is outside a transaction, so this one keeps its count.
my $in = q{SELECT pg_stat_force_next_flush();} . "\n"
  . q{BEGIN \; DELETE FROM shop \; COMMIT \; BEGIN \; SELECT pg_advisory_lock(1);} . "\n";
my $out = '';
my $deleter = IPC::Run::start([ 'psql', '-XAq', '-d', $node->connstr('postgres') ], '<', \$in, '>', \$out);
$deleter->pump_nb while length $in;
$node->poll_query_until('postgres', q{SELECT count(*) = 1 FROM pg_locks WHERE locktype = 'advisory'}) or die;
sql($node, 'VACUUM shop');
is(sql($node, q{SELECT pg_relation_size('shop'), pg_stat_get_tuples_deleted('shop'::regclass)}), '0|0', 'the row has left no trace');

my (undef, undef, $error) = $node->psql('postgres', q{SELECT pipeline.refresh('sold', full_refresh => true)});
like($error, qr/would lose rows/, 'and the full refresh is refused all the same');
$deleter->kill_kill;

# Here the statistics have nothing at all, and VACUUM leaves nothing.
sql($node, 'CREATE TABLE till (id int)');
sql($node, q{SELECT pipeline.execute('CREATE STREAMING TABLE rung AS SELECT id FROM STREAM(sale) JOIN till ON id = shop')});
my $writer = $node->background_psql('postgres');
$writer->query_safe('BEGIN \; INSERT INTO till VALUES (2) \; INSERT INTO sale VALUES (2) \; COMMIT AND CHAIN');
refresh($node, 'rung');
$writer->query_safe('DELETE FROM till \; COMMIT AND CHAIN');
sql($node, 'VACUUM till');
is(sql($node, q{SELECT pg_relation_size('till'), pg_stat_get_tuples_inserted('till'::regclass)}), '0|0', 'a row has come and gone unseen');
(undef, undef, $error) = $node->psql('postgres', q{SELECT pipeline.refresh('rung', full_refresh => true)});
like($error, qr/would lose rows.*may lag behind a busy session/s, 'and what it was joined to is kept');

# A VACUUM that is canceled reports nothing either.  This one waits for the lock that it needs to shorten the table.
sql($node, 'CREATE TABLE booth (id int PRIMARY KEY)');
sql($node, q{SELECT pipeline.execute('CREATE STREAMING TABLE served AS SELECT id FROM STREAM(sale) JOIN booth ON id = shop')});
$writer->query_safe('INSERT INTO booth VALUES (4) \; INSERT INTO sale VALUES (4) \; COMMIT AND CHAIN');
refresh($node, 'served');
$writer->query_safe('DELETE FROM booth \; COMMIT AND CHAIN \; LOCK booth IN ACCESS SHARE MODE');
my $vacuum = IPC::Run::start([ 'psql', '-XAq', '-d', $node->connstr('postgres'), '-c', 'VACUUM booth' ], '>&', \$out);
$node->poll_query_until('postgres', q{SELECT pg_cancel_backend(pid) FROM pg_stat_progress_vacuum WHERE relid = 'booth'::regclass AND phase = 'truncating heap'}) or die;
$vacuum->finish;
is(sql($node, q{SELECT pg_stat_get_vacuum_count('booth'::regclass)}), 0, 'a VACUUM has gone unrecorded');
(undef, undef, $error) = $node->psql('postgres', q{SELECT pipeline.refresh('served', full_refresh => true)});
like($error, qr/would lose rows.*may lag behind a busy session/s, 'and the row that it removed is not forgotten');

# A busy session is no obstacle where no row can have vanished.
my $priced = q{CREATE OR REFRESH STREAMING TABLE priced AS SELECT price * %d AS price FROM STREAM(sale), tariff};
sql($node, 'CREATE TABLE tariff AS SELECT 1 AS price; VACUUM tariff');
execute($node, sprintf $priced, 1);
is(sqlstate($node, sprintf "SELECT pipeline.execute('$priced; REFRESH TABLE priced FULL')", 2), '00000', 'an untouched table is still known');
$writer->quit;

# A session that began after the last refresh cannot have given the flow a row.
sql($node, 'INSERT INTO tariff VALUES (5); INSERT INTO sale VALUES (3)');
refresh($node, 'priced');
$node->poll_query_until('postgres', q{SELECT pg_stat_get_tuples_inserted('tariff'::regclass) = 2}) or die;
$writer = $node->background_psql('postgres');
$writer->query_safe('BEGIN');
sql($node, 'VACUUM FULL tariff');
is(sqlstate($node, sprintf "SELECT pipeline.execute('$priced', refresh => false); SELECT pipeline.refresh('priced', true)", 4),
	'00000', 'so it casts no doubt on a rewritten table');
$writer->quit;

# Nor does it on an earlier VACUUM, while the refreshes go on.
my $taxed = q{CREATE OR REFRESH STREAMING TABLE taxed AS SELECT duty * %d AS duty FROM STREAM(sale), duty};
sql($node, 'CREATE TABLE duty AS SELECT 1 AS duty');
execute($node, sprintf $taxed, 1);
sql($node, 'VACUUM duty; INSERT INTO sale VALUES (5)');
refresh($node, 'taxed');
$writer = $node->background_psql('postgres');
$writer->query_safe('INSERT INTO sale VALUES (6); BEGIN');
refresh($node, 'taxed');
is(sqlstate($node, sprintf "SELECT pipeline.execute('$taxed; REFRESH TABLE taxed FULL')", 2),
	'00000', 'a VACUUM from before the busy session is no obstacle');
$writer->quit;

# Nor does it on a vacuumed dataset that the same call redefines.
my $rated = q{
	CREATE OR REFRESH MATERIALIZED VIEW rate AS SELECT %d AS rate;
	CREATE OR REFRESH STREAMING TABLE rated AS SELECT rate FROM STREAM(sale), rate %s};
execute($node, sprintf $rated, 1, '');
$node->poll_query_until('postgres', q{SELECT pg_stat_get_tuples_inserted('rate'::regclass) = 1}) or die;
sql($node, 'VACUUM rate');
$writer = $node->background_psql('postgres');
$writer->query_safe('BEGIN');
is(sqlstate($node, sprintf "SELECT pipeline.execute('$rated', allow_full_refresh => true)", 2, 'GROUP BY rate'),
	'00000', 'the rows that the call itself inserts are accounted for');
$writer->quit;

done_testing();
