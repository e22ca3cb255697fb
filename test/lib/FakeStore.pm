# Enough of S3 on loopback to show what MinIO does not.  The objects are the files of a folder.
package FakeStore;

use strict;
use warnings;

use Digest::MD5 'md5_hex';
use IO::Socket::INET;
use IO::Uncompress::Gunzip 'gunzip';
use Landing ();
use POSIX ();
use PostgreSQL::Test::Utils;

sub encoded { return $_[0] =~ s{([^A-Za-z0-9._~-])}{sprintf '%%%02X', ord $1}ger; }
sub decoded { return $_[0] =~ s{%(..)}{chr hex $1}ger; }

# The store ends when this process does.
sub new
{
	my ($class) = @_;
	my $listener = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 5, Timeout => 1) or die $!;
	my $self = bless { folder => Landing::new_folder(log => '', listable => ''), endpoint => 'http://127.0.0.1:' . $listener->sockport }, $class;
	my $parent = $$;

	return $self if fork // die $!;
	while (getppid == $parent)
	{
		my $client = $listener->accept or next;
		my $request = do { local $/ = "\r\n\r\n"; <$client> };
		my ($status, $body) = $self->answer($request);

		print $client "HTTP/1.0 $status Said\r\n\r\n$body";
	}
	return POSIX::_exit(0);
}

# An object's state is "archived" or "restored", or is not given.
sub put
{
	my ($self, $key, $bytes, $state) = @_;

	Landing::put("$self->{folder}/states/" . encoded($key), $state // '');
	return Landing::put("$self->{folder}/objects/" . encoded($key), $bytes);
}

sub remove { my ($self, $key) = @_; return unlink("$self->{folder}/objects/" . encoded($key)) || die $!; }

# Each of these, a status and a code, answers one of the next requests.
sub refuse { my ($self, @refusals) = @_; return Landing::put("$self->{folder}/refusals", join "\n", @refusals); }

# From now on, only prefixes that start with this one may be listed.
sub confine { my ($self, $prefix) = @_; return Landing::put("$self->{folder}/listable", $prefix); }

# Returns the requests since the last call, each as "list PREFIX" or "get KEY".
sub requests
{
	my ($self) = @_;
	my $log = slurp_file("$self->{folder}/log");

	Landing::put("$self->{folder}/log", '');
	return split /\n/, $log;
}

sub stored { my ($self, $what, $key) = @_; return slurp_file("$self->{folder}/$what/" . encoded($key)); }

sub entry
{
	my ($self, $key) = @_;
	my $bytes = $self->stored(objects => $key);

	return sprintf '<Contents><Key>%s</Key><Size>%d</Size><LastModified>2026-01-01T00:00:00Z</LastModified>'
	  . '<ETag>"%s"</ETag><StorageClass>%s</StorageClass></Contents>',
	  encoded($key), length $bytes, md5_hex($bytes), $self->stored(states => $key) ? 'GLACIER' : 'STANDARD';
}

sub answer
{
	my ($self, $request) = @_;
	my ($refusal, @later) = -e "$self->{folder}/refusals" ? split /\n/, slurp_file("$self->{folder}/refusals") : ();

	if ($refusal)
	{
		my ($status, $code) = split ' ', $refusal;

		$self->refuse(@later);
		return $status, "<Error><Code>$code</Code><Token-0>" . 'x' x 5000 . '</Token-0></Error>';
	}
	if (my ($prefix) = map { decoded($_) } $request =~ /[?&]prefix=(\S*)/)
	{
		my @keys = sort grep { index($_, $prefix) == 0 } map { decoded(s{.*/}{}r) } glob "$self->{folder}/objects/*";

		Landing::add("$self->{folder}/log", "list $prefix\n");
		return 403, '<Error><Code>AccessDenied</Code></Error>' if index($prefix, slurp_file("$self->{folder}/listable")) != 0;
		return 200, join '', '<ListBucketResult><EncodingType>url</EncodingType><IsTruncated>false</IsTruncated>',
		  (map { $self->entry($_) } @keys), '</ListBucketResult>';
	}
	my ($key) = map { decoded($_) } $request =~ m{^GET /\w+/(\S+)};
	my ($first, $last) = $request =~ /^Range: bytes=(\d+)-(\d+)/m;
	my $bytes = $self->stored(objects => $key);

	Landing::add("$self->{folder}/log", "get $key\n");
	return 403, '<Error><Code>InvalidObjectState</Code></Error>' if $self->stored(states => $key) eq 'archived';
	return 206, substr($bytes, $first, $last - $first + 1) if $bytes !~ /^\x1f\x8b/ || $request =~ /^Accept-Encoding: gzip/m;
	gunzip(\$bytes, \my $text);
	return 200, $text;
}

1;
