# Which files a path stands for: globs, odd names, options, table formats, and files that come again.
use strict;
use warnings;

use Landing;
use PipelineTest;
use Test::More;

my $node = new_node('main', extra => [ '-E', 'UTF8', '--locale=C' ], conf => [ "timezone = 'UTC'", "statement_timeout = '30s'", 'client_min_messages = warning' ]);
my $folder;

# Gives each file one row, with its position in the list.
sub numbered { my $n = 0; return new_folder(map { $_ => "n\n" . ++$n . "\n" } @_); }
sub reader { my ($path, $options) = @_; return "read_files('$folder$path', schema => 'n int'" . ($options ? ", $options)" : ')'); }
sub rows_after { return outcome($node, "$_[0]; SELECT string_agg(n::text, ' ' ORDER BY n) FROM t"); }
sub defined_as { sql($node, 'DROP TABLE IF EXISTS t'); return rows_after("SELECT FROM pipeline.execute(\$q\$CREATE $_[0]\$q\$)"); }
sub batch { return defined_as('MATERIALIZED VIEW t AS SELECT n FROM ' . reader(@_)); }
sub stream { return defined_as('STREAMING TABLE t AS SELECT n FROM STREAM ' . reader(@_)); }
sub refreshed { return rows_after("SELECT FROM pipeline.refresh('t')"); }

# Globs.
$folder = numbered(qw(a.csv b1.csv é.csv x/ab.csv x/cde.csv x/y/cfh.csv k=1/z.csv));
for (
	[ '/?.csv', '1 3' ],
	[ '//?.csv', '1 3' ],
	[ '/[!a].csv', '3' ],
	[ '/[à-ü].csv', '3' ],
	[ '/[^a][[:digit:]].csv', '2' ],
	[ '/**/{ab,c{de,fh}}.csv', '4 5 6' ],
	[ '/{x/y,k=?}/', '6 7' ],
	[ '/x/**/c*', '5 6' ],
	[ '/*/*.csv', '4 5 7' ],
	[ '/{,x/}a*', '1 4' ],
	[ '/' . '{a,}' x 500 . '.csv', '1' ],
	[ '/' . '**/' x 500 . 'cfh.csv', '6' ])
{
	is(batch($_->[0]), $_->[1], 'the glob ' . substr($_->[0], 0, 30));
}
is(batch('', 'recursiveFileLookup => false'), '1 2 3 7', 'without recursion, only key=value folders are entered');
is(batch('/x*', 'recursiveFileLookup => false'), '4 5', 'and those that a glob matches');
is(batch('', "`cloudFiles.fileNamePattern` => 'c*', cloudFiles.format => 'csv'"), '5 6', 'other names for options');
like(batch('', "fileNamePattern => 'a', pathGlobFilter => 'b'"), qr/42601.*twice/, 'are the same option');
like(batch('/' . $_ x 4000), qr/54000.*glob/, "4000 times $_ is past a limit") for '{a,b}', '{', '[';
$folder = numbered('a' x 200 . '.csv');
is(batch('/' . '*a' x 100 . '*b'), '', 'stars do not backtrack');

# Names that look like globs.
$folder = numbered('in [2026]/a.csv', 'in [2026]/_held/b.csv', '{id}/r[1].csv', 'open [/c.csv', 'x\\y [1]/d/e.csv', 'why?/f.csv');
for (
	[ '/in [2026]', '1' ],
	[ '/in [2026]/*.csv', '1' ],
	[ '/in \\[2026\\]/', '1' ],
	[ '/in [2026]/_held', '2' ],
	[ '/{id}/r[1].csv', '3' ],
	[ '/*/r[1]*', '3' ],
	[ '/open [', '4' ],
	[ '/x\\y [1]/d', '5' ],
	[ '/why?', '6' ])
{
	is(stream($_->[0]), $_->[1], "the name $_->[0]");
}
is(batch('', "pathGlobFilter => 'r[1].csv'"), '3', 'a filter with such a name');
put("$folder/$_/g.csv", "n\n7\n") for 'in 2', 'whys';
like(batch('/in [2026]'), qr/WARNING.*in 2\/g\.csv.*\n1$/s, 'a real name goes before a glob, with a warning');
like(batch('/why?'), qr/WARNING.*Both are read.*\n6 7$/s, 'a wildcard stays one, with a warning');

# Times and sizes.
$folder = numbered(map { "$_.csv" } 1 .. 4);
utime 0, 1767225600 + 3600 * $_, "$folder/$_.csv" for 1 .. 4;
is(batch('', "modifiedAfter => '2026-01-01 01:00', modifiedBefore => '2026-01-01T04:00:00Z'"), '2 3', 'both times are exclusive');
is(stream('', "modifiedAfter => '2026-01-01 04:30:00.000000 UTC+2'"), '3 4', 'UTC+2 is east of Greenwich');
like(stream('', "modifiedAfter => '$_'"), qr/22007.*modifiedAfter/, "$_ is refused") for 'yesterday', '01/02/2026', '2026-01-01 10:00 IST';
is(stream('', 'maxBytesPerTrigger => 9'), '1 2', 'a batch stays within maxBytesPerTrigger');
is(refreshed(), '1 2 3 4', 'and the next goes on');
is(stream('', "maxBytesPerTrigger => '1b'"), '1', 'a larger file is read alone');
is(stream('', "maxBytesPerTrigger => '1 KB', maxFilesPerTrigger => 3"), '1 2 3', 'the lower limit holds');
like(stream('', "maxBytesPerTrigger => '$_'"), qr/42804/, "the size $_ is refused") for qw(0 -1 1x 99999999999999t);

# Table formats.  The refusal comes before any file is opened.
for (
	[ Delta => '_delta_log/00000000000000000000.json' ],
	[ Hudi => '.hoodie/hoodie.properties' ],
	[ Iceberg => 'metadata/00001-5f2c.metadata.json' ])
{
	my ($format, $log) = @$_;

	$folder = new_folder("db/t/$log" => '{}', 'db/t/data/k=1/a.parquet' => 'PAR1', 'db/t2/a.csv' => "n\n1\n");
	like(batch($_), qr/0A000.*$format table "\Q$folder\E\/db\/t"/, "$format at '$_'") for '', '/db/t', '/db/t/data/k=1', '/*/*/data/**/*.parquet';
	like(stream('/db/t'), qr/0A000.*$format/, "$format in a stream");
	is(batch('/db', "pathGlobFilter => '*.csv'"), '1', "files beside a $format table are read");
}
$folder = new_folder('metadata/about.csv' => "n\n1\n");
is(stream(''), '1', 'a folder may be named metadata');
put("$folder/$_", '') for 'later/_delta_log/0.json', 'later/a.parquet';
like(refreshed(), qr/0A000.*Delta/, 'a table that comes later is noticed');

$folder = new_folder('_delta_log/0.json' => '{}', 'a.parquet' => "n\n1\n");
chmod 0, "$folder/_delta_log" or die $!;
like(batch('', "format => 'csv'"), qr/WARNING.*could not tell whether.*_delta_log/s, 'a log that may not be listed');
chmod 0700, "$folder/_delta_log" or die $!;

# Files that come again.
$folder = new_folder('a.csv' => "n\n1\n", (map { ("empty$_.csv" => '', "header$_.csv" => "n\n") } 1, 2));
is(stream(''), '1', 'files without rows may be alike');
rename "$folder/a.csv", "$folder/b.csv" or die $!;
is(refreshed(), '1', 'a renamed file is not read again');
is(sql($node, "SELECT path, rows FROM pipeline.files WHERE rows > 0"), "$folder/b.csv|1", 'and is known by its new name');
put("$folder/b.csv.gz", gzipped("n\n1\n2\n"));
unlink "$folder/b.csv" or die $!;
is(refreshed(), '1 2', 'of one that has grown and was packed, the new lines are read');
mkdir "$folder/k=1" or die $!;
rename "$folder/b.csv.gz", "$folder/k=1/b.csv.gz" or die $!;
like(refreshed(), qr/WARNING.*same contents.*\n1 1 2 2$/s, 'in a folder that gives a column, its rows are others');
$folder = new_folder('a.csv' => "n\n1\n");
stream('');
unlink "$folder/a.csv" or die $!;
put("$folder/b.csv", "n\n1\n");
like(refreshed(), qr/WARNING.*b\.csv" has the same contents as file ".*a\.csv".*\n1 1$/s, 'a new delivery of the same text is read');
is(refreshed(), '1 1', 'and reported once');
put("$folder/old/b.csv.gz", gzipped("n\n1\n"));
like(refreshed(), qr/WARNING.*b\.csv\.gz" has the same contents/, 'a packed copy');
like(batch(''), qr/WARNING.*has the same contents.*\n1 1$/s, 'in a batch read too');
$folder = new_folder('a.csv' => "n\n1\n");
stream('');
unlink "$folder/a.csv" or die $!;
put("$folder/rotated.csv", "n\n1\n2\n");
like(refreshed(), qr/WARNING.*rotated\.csv" starts with the contents of file ".*a\.csv"/, 'a file that grew before it was renamed');
put("$folder/other.csv", "n\n3\n4\n");
is(refreshed(), '1 1 2 3 4', 'other files bring no warning');
stream('', 'includeExistingFiles => false');
rename "$folder/other.csv", "$folder/moved.csv" or die $!;
is(refreshed(), '', 'a file that was skipped is known again too');

done_testing();
