# shellcheck shell=bash disable=SC2154
# Throwaway servers.  Each run has a temporary folder, $work, and the programs in $bindir.

# PostgreSQL refuses to run as root.
if ((EUID != 0)); then
	server_user=
elif id postgres &>/dev/null; then
	server_user=postgres
else
	server_user=nobody
fi

# Outside the checkout, which the server's user may not be able to read.
make_work_folder() {
	work=$(mktemp -d "${TMPDIR:-/tmp}/pipeline_ext.XXXXXX")
}

hand_over_work_folder() {
	[[ -z $server_user ]] || chown -R "$server_user:" "$work"
}

as_server_user() (
	cd "$work" || exit
	export HOME=$work TMPDIR=$work PATH=$bindir:$PATH
	[[ -n $server_user ]] || exec "$@"
	exec setpriv --reuid "$server_user" --regid "$(id -g "$server_user")" --clear-groups "$@"
)

# Arguments are lines for postgresql.conf.  Trust is safe: the socket's folder has mode 700.
start_server() {
	as_server_user initdb --no-sync -A trust -U postgres -E UTF8 --locale=C data >/dev/null
	{
		cat "$scripts/server.conf"
		printf '%s\n' "unix_socket_directories = '$work'" "$@"
	} >>"$work/data/postgresql.conf"
	resume_server
}

# Starts a server on the data that is there, with the programs that $bindir now names.
resume_server() {
	if ! as_server_user pg_ctl -s -w -D "$work/data" -l "$work/server.log" start </dev/null; then
		cat "$work/server.log" >&2
		die "the server did not start"
	fi
}

on_server() {
	as_server_user env PGHOST="$work" PGUSER=postgres "$@"
}

# Also stops the servers that an interrupted TAP test has left.
remove_work_folder() {
	local data
	while IFS= read -r data; do
		as_server_user pg_ctl -s -w -m immediate -D "$data" stop 2>/dev/null || true
	done < <(find "$work" -name postmaster.pid -printf '%h\n')
	rm -rf "$work"
}
