# The plan node of a reader, who may run it, and what a flow does when its source is gone.
use strict;
use warnings;

use Landing;
use PipelineTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = new_node('main');
my $folder = new_folder('old/a.csv' => "n\n1\n", 'old/b.csv' => "n\n2\n");
my $files = "read_files('$folder/old', schema => 'n int')";

sub values_of { return sql($node, "SELECT string_agg(n::text, ' ' ORDER BY n) FROM $_[0]"); }

for (
	[ whole_row => "SELECT r::text AS n FROM $files r", '(1) (2)' ],
	[ no_column => "SELECT count(*) AS n FROM $files", '2' ],
	[ rescanned => "SELECT (SELECT sum(n) FROM $files WHERE n <= g) AS n FROM generate_series(1, 2) g", '1 3' ],
	[ sideways => "SELECT s.n FROM generate_series(2, 3) g LEFT JOIN LATERAL (SELECT coalesce(n * g, g) AS n FROM $files) s ON true", '2 3 4 6' ])
{
	my ($view, $query, $expected) = @$_;

	execute($node, "CREATE MATERIALIZED VIEW $view AS $query");
	is(values_of($view), $expected, "scan: $view");
}

my $direct = "SELECT * FROM pipeline_support.read_files(false, ARRAY['path', '$folder/old']) r (n int)";
like(outcome($node, $direct), qr/0A000.*only in the definition of a dataset/, 'a query of its own cannot scan a reader');
like(outcome($node, "SELECT FROM pipeline.refresh('no_column'); $direct"), qr/0A000/, 'nor can one after a refresh');

execute($node, "CREATE STREAMING TABLE moved AS SELECT * FROM STREAM $files");
rename "$folder/old", "$folder/new" or die $!;
unlink "$folder/new/a.csv" or die $!;
my $restate = "SELECT FROM pipeline.execute(\$\$CREATE OR REFRESH STREAMING TABLE moved AS "
  . "SELECT * FROM STREAM read_files('$folder/new', schema => 'n int')\$\$, allow_full_refresh => true";
like(outcome($node, "$restate)"), qr/55000.*would lose rows.*out of reach/s, 'the rows of a folder that is gone are at risk');
put("$folder/new/a.csv", "n\n1\n");
put("$folder/new/c.csv", "n\n3\n");
sql($node, "$restate)");
is(values_of('moved'), '1 2 3', 'the flow can follow its files to another folder');

execute($node, "CREATE STREAMING TABLE filled (n int); CREATE FLOW backfill AS INSERT ONCE INTO filled BY NAME "
	  . "SELECT n FROM read_files('$folder/new', maxFilesPerTrigger => 1)");
refresh($node, 'filled');
is(values_of('filled'), '1 2 3', 'a backfill reads all its files');
unlink "$folder/new/a.csv" or die $!;
my $rebuild = "SELECT FROM pipeline.refresh('filled', full_refresh => true";
like(outcome($node, "$rebuild)"), qr/55000.*would lose rows.*a\.csv/s, 'and a full refresh misses one that is gone');
sql($node, "$rebuild, allow_data_loss => true)");
is(values_of('filled'), '2 3', 'unless that is allowed');

done_testing();
