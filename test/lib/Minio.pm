# A MinIO server on loopback, and enough of a client to fill it.
package Minio;

use strict;
use warnings;

use Digest::SHA qw(hmac_sha256 hmac_sha256_hex sha256_hex);
use File::Spec;
use HTTP::Tiny;
use IO::Socket::INET;
use IPC::Run;
use POSIX 'strftime';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Time::HiRes 'usleep';

our $key_id = 'hush-key-id';
our $secret = 'hush/secret+key';

my %running;

END
{
	local $? = $?;
	$_->kill_kill(grace => 1) for values %running;
}

sub is_installed { return scalar grep { -x "$_/minio" } File::Spec->path; }

sub new
{
	my ($class) = @_;
	my $self = bless {
		folder => PostgreSQL::Test::Utils::tempdir(),
		address => '127.0.0.1:' . PostgreSQL::Test::Cluster::get_free_port(),
		http => HTTP::Tiny->new(proxy => undef, http_proxy => undef, https_proxy => undef, keep_alive => 0)
	}, $class;

	mkdir "$self->{folder}/$_" for qw(data certs);
	$self->start;
	return $self;
}

# With public.crt and private.key in the folder "certs", it speaks TLS.
sub start
{
	my ($self) = @_;
	my $is_secure = -e "$self->{folder}/certs/public.crt";
	local @ENV{qw(MINIO_ROOT_USER MINIO_ROOT_PASSWORD)} = ($key_id, $secret);
	local @ENV{qw(MINIO_UPDATE MINIO_BROWSER MINIO_CALLHOME_ENABLE)} = ('off') x 3;
	local $ENV{HOME} = $self->{folder};

	$running{$self} = IPC::Run::start(
		[ qw(minio server --quiet --address), $self->{address}, '--certs-dir', "$self->{folder}/certs", "$self->{folder}/data" ],
		'<', File::Spec->devnull, '>>', "$self->{folder}/log", '2>&1');
	for (1 .. 10 * $PostgreSQL::Test::Utils::timeout_default)
	{
		return if $is_secure ? IO::Socket::INET->new($self->{address}) : $self->request('GET', '')->{success};
		usleep(100_000);
	}
	die 'MinIO did not start: ' . slurp_file("$self->{folder}/log");
}

sub signal
{
	my ($self, $signal) = @_;
	return $running{$self}->signal($signal);
}

sub stop
{
	my ($self) = @_;
	$self->signal('KILL');
	return (delete $running{$self})->finish;
}

sub request
{
	my ($self, $method, $path, $content, $parameter) = @_;
	my $time = strftime('%Y%m%dT%H%M%SZ', gmtime);
	my @scope = (substr($time, 0, 8), 'us-east-1', 's3', 'aws4_request');
	my %headers = ('x-amz-content-sha256' => sha256_hex($content // ''), 'x-amz-date' => $time);
	my $names = join ';', 'host', sort keys %headers;
	my $query = $parameter ? "$parameter=" : '';
	my $key = "AWS4$secret";

	$path =~ s{([^A-Za-z0-9._~/-])}{sprintf '%%%02X', ord $1}ge;
	$key = hmac_sha256($_, $key) for @scope;
	my $canonical = join "\n", $method, "/$path", $query, "host:$self->{address}",
	  (map { "$_:$headers{$_}" } sort keys %headers), '', $names, $headers{'x-amz-content-sha256'};
	my $signature = hmac_sha256_hex(join("\n", 'AWS4-HMAC-SHA256', $time, join('/', @scope), sha256_hex($canonical)), $key);

	$headers{authorization} = 'AWS4-HMAC-SHA256 Credential=' . join('/', $key_id, @scope) . ", SignedHeaders=$names, Signature=$signature";
	return $self->{http}->request($method, "http://$self->{address}/$path" . ($query && "?$query"),
		{ headers => \%headers, content => $content // '' });
}

sub put
{
	my ($self, @arguments) = @_;
	my $response = $self->request('PUT', @arguments);
	return $response->{success} || die "PUT $arguments[0]: $response->{content}";
}

sub remove
{
	my ($self, $path) = @_;
	return $self->request('DELETE', $path)->{success} || die "DELETE $path failed";
}

1;
