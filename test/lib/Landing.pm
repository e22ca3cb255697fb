# Folders of files for read_files() to read.
package Landing;

use strict;
use warnings;

use Exporter 'import';
use File::Basename;
use File::Path 'make_path';
use IO::Compress::Gzip;
use PostgreSQL::Test::Utils;

our @EXPORT = qw(new_folder put add gzipped outcome);

sub write_bytes
{
	my ($mode, $path, $bytes) = @_;

	make_path(dirname($path));
	open my $file, "$mode:raw", $path or die "$path: $!";
	print $file $bytes;
	close $file or die "$path: $!";
	return;
}

sub put { return write_bytes('>', @_); }
sub add { return write_bytes('>>', @_); }

# Takes names and contents.
sub new_folder
{
	my (%files) = @_;
	my $folder = PostgreSQL::Test::Utils::tempdir;

	put("$folder/$_", $files{$_}) for sort keys %files;
	return $folder;
}

sub gzipped
{
	my ($bytes) = @_;

	IO::Compress::Gzip::gzip(\$bytes, \my $packed, Minimal => 1) or die 'gzip';
	return $packed;
}

# All that psql says: the messages with their SQLSTATEs, and then the rows.
sub outcome
{
	my ($node, $text) = @_;
	my (undef, $rows, $messages) = $node->psql('postgres', "\\set VERBOSITY verbose\n$text");

	return join "\n", grep { length } $messages, $rows;
}

1;
