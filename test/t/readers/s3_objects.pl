# What stores hold and answer besides plain objects, and which requests a flow makes.
use strict;
use warnings;

use FakeStore;
use Landing;
use PipelineTest;
use PostgreSQL::Test::Utils;
use Test::More;

my ($libraries) = run_command([ 'pg_config', '--pkglibdir' ]);
plan skip_all => 'pipeline_ext was built without libcurl or expat' unless grep { -e } glob "$libraries/pipeline_ext_s3.*";

my $store = FakeStore->new;
my $node = new_node('main', extra => [ '-E', 'LATIN1', '--locale=C' ]);

sub csv { return join "\n", 'n', @_, ''; }
sub reader { return "read_files('s3://lake/$_[0]', endpoint => '$store->{endpoint}', schema => 'n int'" . ($_[1] ? ", $_[1])" : ')'); }
sub rows_after { return outcome($node, "$_[0]; SELECT string_agg(n::text, ' ' ORDER BY n) FROM t"); }
sub defined_as { sql($node, 'DROP TABLE IF EXISTS t'); return rows_after("SELECT FROM pipeline.execute(\$q\$CREATE $_[0]\$q\$)"); }
sub batch { return defined_as('MATERIALIZED VIEW t AS SELECT n FROM ' . reader(@_)); }
sub stream { return defined_as('STREAMING TABLE t AS SELECT n FROM STREAM ' . reader(@_)); }
sub refreshed { return rows_after("SELECT FROM pipeline.refresh('t'" . ($_[0] // '') . ')'); }

# Objects that are skipped.
$store->put('skip/a.csv', csv(1));
$store->put('skip/b.csv', gzipped(csv(2)));
$store->put('skip/c.csv', csv(3), 'archived');
is(stream('skip', 'includeExistingFiles => false'), '', 'existing objects are skipped');
is_deeply([ grep { /^get/ } $store->requests ], [], 'without a download');
$store->put('skip/a.csv', csv(1, 4));
is(refreshed(), '4', 'lines that are added to one are read');
$store->put('skip/b.csv', gzipped(csv(2)) . gzipped("5\n"));
is(refreshed(), '4 5', 'also if it is packed');
$store->put('skip/c.csv', csv(6, 7));
like(refreshed(), qr/55000.*c\.csv" has changed/, 'and another change is an error');

# Archives.
$store->put('cold/a.csv', csv(1), 'archived');
$store->put('cold/b.csv', csv(2));
like(batch('cold'), qr/55000.*a\.csv.*archived/s, 'a batch read fails at an archived object');
like(stream('cold'), qr/WARNING.*a\.csv" is archived.*\n2$/s, 'a stream goes past it');
$store->put('cold/a.csv', csv(1), 'restored');
is(refreshed(), '1 2', 'and reads it when it is restored');
$store->put('cold/b.csv', csv(2), 'archived');
is(refreshed(), '1 2', 'an object that has been read may be archived');
like(refreshed(', full_refresh => true'), qr/55000.*b\.csv/s, 'but a full refresh would lose its rows');

# Keys.
$store->put("keys/$_", '') for 'k=1', 'k=1/', 'k=1_$folder$', 'v1.0', 'unused';
$store->put('keys/k=1/a.csv', csv(1));
$store->put('keys/v1.0/é.csv', csv(2));
$store->put($_, csv(3)) for 'keys/_東京.csv', "keys/_\xff.csv";
is(stream('keys'), '1 2', 'folder markers and hidden keys are passed over');
$store->put('keys/東京.csv', csv(4));
like(refreshed(), qr/WARNING.*\\xE6\\x9D\\xB1.*\n1 2 4$/s, 'a key that the encoding lacks is read');
is(refreshed(), '1 2 4', 'once');
$store->put('in [1]/a.csv', csv(1));
is(stream('in [1]'), '1', 'a name with brackets');
$store->requests;
is(stream('keys/k=*/*.csv'), '1', 'a glob');
is_deeply([ grep { /^list/ && $_ ne 'list keys/k=' } $store->requests ], [], 'lists only its start');

for ([ Delta => '_delta_log/0.json' ], [ Hudi => '.hoodie/hoodie.properties' ], [ Iceberg => 'metadata/v1.metadata.json' ])
{
	my ($format, $log) = @$_;

	$store->put("$format/t/$_", 'x') for $log, 'data/a.parquet';
	like(batch("$format/$_"), qr/0A000.*$format table/, "$format at '$_'") for '', 't', 't/data', 't/d*', 't/data/a.parquet';
}

# Credentials that reach a table's data but not its log.  The format lets this run without Arrow.
$store->put("closed/t/$_", csv(1)) for '_delta_log/0.json', 'k=1/a.parquet', 'k=2/a.csv';
$store->confine('closed/t/k=');
like(stream('closed/t/k=1', "format => 'csv'"), qr{WARNING.*could not tell whether.*a\.parquet.*closed/t/_delta_log.*\n1$}s, 'a log that may not be listed');
is(refreshed(), '1', 'is not reported without new files');
is(stream('closed/t/k=2'), '1', 'or for files that no such table has');
$store->confine('');

# Objects that come again.
$store->put('again/a.csv', csv(1));
stream('again');
$store->put('again/b.csv', csv(1));
like(refreshed(), qr/WARNING.*b\.csv" has the same contents/, 'a copy');
$store->remove('again/a.csv');
$store->put('again/old/a.csv.gz', gzipped(csv(1, 2)));
like(refreshed(), qr/WARNING.*a\.csv\.gz" starts with the contents/, 'an object that grew before it was moved and packed');

# Refusals.
stream('keys/k=1');
$store->refuse('503 SlowDown', '400 RequestTimeout', '500 InternalError', '429 TooManyRequests');
is(refreshed(), '1', 'passing failures are outlasted');
$store->refuse(('503 SlowDown') x 10);
like(outcome($node, "SET statement_timeout = '500ms'; SELECT pipeline.refresh('t')"), qr/57014/, 'the pauses can be cancelled');
for ('400 ExpiredToken', '400 InvalidToken', '401 Unauthorized', '403 InvalidAccessKeyId')
{
	$store->refuse($_);
	like(refreshed(), qr/42501.*status ${\ s{ }{, }r}/s, "$_ is a refused login");
}

done_testing();
