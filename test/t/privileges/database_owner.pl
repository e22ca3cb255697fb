# The database's owner can read a log only while it can read the source, with or without the preload.
use strict;
use warnings;

use PipelineTest;
use Test::More;

my $node = new_node('main');

# Each call is a new session, which without the preload has not loaded the library.
sub boss_reads
{
	my ($source) = @_;
	my $log = sql($node, "SELECT log FROM pipeline_internal.change_log WHERE source = '$source'::regclass");

	return sqlstate($node, "SET ROLE boss; SELECT FROM $log") eq '00000' ? 'yes' : 'no';
}

sub capture
{
	my ($source, $rights) = @_;
	return sql($node, "CREATE TABLE $source (note text); $rights;"
		  . "SELECT pipeline.execute('CREATE STREAMING TABLE ${source}_copy AS SELECT * FROM STREAM($source)')");
}

sql($node, q{
	CREATE ROLE heir; CREATE ROLE team; CREATE ROLE visitors; CREATE ROLE boss IN ROLE team, visitors;
	ALTER DATABASE postgres OWNER TO boss;
	CREATE SCHEMA teams AUTHORIZATION team;
	CREATE SCHEMA visited; GRANT USAGE ON SCHEMA visited TO visitors});
capture('owned', 'ALTER TABLE owned OWNER TO team');
capture('teams.housed', 'GRANT SELECT ON teams.housed TO team');
capture('visited.open', 'GRANT SELECT ON visited.open TO PUBLIC');
capture('granted', 'GRANT SELECT ON granted TO team');
capture('own', 'ALTER TABLE own OWNER TO boss');

sql($node, 'REASSIGN OWNED BY team TO heir');
is(boss_reads('owned'), 'no', 'a log is closed once its source has been reassigned');
is(boss_reads('teams.housed'), 'no', "or its source's schema");
sql($node, 'REVOKE visitors FROM boss');
is(boss_reads('visited.open'), 'no', 'or the membership that opened that schema is gone');
is(boss_reads('granted'), 'yes', 'a grant outlasts REASSIGN OWNED, and opens the log');
is(boss_reads('own'), 'yes', "so does a table of the owner's own");
sql($node, 'REASSIGN OWNED BY boss TO heir');
is(boss_reads('own'), 'no', 'until that is reassigned with the database');

$node->append_conf('postgresql.conf', "shared_preload_libraries = 'pipeline_ext'");
$node->restart;
sql($node, 'ALTER DATABASE postgres OWNER TO boss');
is(boss_reads('own'), 'no', 'with the preload, a new owner of the database is followed at once');
sql($node, 'GRANT heir TO boss');
is(boss_reads('owned'), 'yes', "and a membership in the source's owner is enough");
sql($node, 'REASSIGN OWNED BY heir TO visitors');
is(boss_reads('owned'), 'no', 'until REASSIGN OWNED');
sql($node, 'GRANT visitors TO boss');
is(boss_reads('owned'), 'yes', 'or again after a new membership');

$node->append_conf('postgresql.conf', "shared_preload_libraries = ''");
$node->restart;
refresh($node, 'owned_copy');
is(boss_reads('owned'), 'no', 'the first refresh without the preload takes that back');

done_testing();
