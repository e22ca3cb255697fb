# shellcheck shell=bash
# What every script here starts with.

set -euo pipefail
shopt -s nullglob inherit_errexit
umask 022

scripts=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
root=$(cd "$scripts/../.." && pwd)
cd "$root" || exit

# The caller's libpq settings could lead a client to a real cluster.
for variable in $(compgen -e PG); do
	[[ $variable == PG_* ]] || unset "$variable"
done
unset MAKEFLAGS MAKELEVEL MFLAGS
export LC_ALL=C.UTF-8

say() {
	printf '== %s\n' "$*" >&2
}

die() {
	printf 'error: %s\n' "$*" >&2
	exit 1
}

# Prints a line for each released version: the version, its commit, its script and that one's checksum.
releases() {
	grep -v '^#' test/releases.txt
}

# pg_pipeline, like PostgreSQL's own programs, leaves its memory for the exit to free.
[[ -z ${SANITIZE:-} ]] || export ASAN_OPTIONS=detect_leaks=0:abort_on_error=1
