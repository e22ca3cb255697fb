# shellcheck shell=bash
# Installing the Debian packages that are missing.

as_root() {
	if ((EUID == 0)); then
		"$@"
	else
		command -v sudo >/dev/null || die "this needs root or sudo: $*"
		sudo "$@"
	fi
}

is_installed() {
	[[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed ]]
}

apt_install() {
	as_root env DEBIAN_FRONTEND=noninteractive \
		apt-get install -y -qq -o Dpkg::Use-Pty=0 --no-install-recommends --no-upgrade "$@" >/dev/null
}

# A server package creates and starts a cluster, unless postgresql-common is told not to.
apt_install_without_cluster() (
	setting=/etc/postgresql-common/createcluster.d/pipeline_ext.conf
	is_installed postgresql-common || apt_install postgresql-common
	trap 'as_root rm -f "$setting"' EXIT
	as_root mkdir -p "${setting%/*}"
	echo 'create_main_cluster = false' | as_root tee "$setting" >/dev/null
	apt_install "$@"
)

# Elsewhere than on Debian and its relatives, installing is left to the user.
install_packages() {
	local package missing=()
	command -v apt-get >/dev/null || return 0
	for package; do
		is_installed "$package" || missing+=("$package")
	done
	((${#missing[@]})) || return 0

	say "Installing missing Debian packages: ${missing[*]}"
	as_root apt-get update -qq >&2
	if [[ " ${missing[*]}" == *" postgresql-"[0-9]* ]]; then
		apt_install_without_cluster "${missing[@]}"
	else
		apt_install "${missing[@]}"
	fi
}

default_debian_major() {
	apt-cache depends postgresql 2>/dev/null | sed -n 's/^ *Depends: postgresql-\([0-9]*\)$/\1/p'
}

# The major version of Debian's PostgreSQL to use: PG_CONFIG's, if that is one of Debian's.
debian_major() {
	local bindir
	bindir=$("${PG_CONFIG:-pg_config}" --bindir 2>/dev/null) || true
	if [[ $bindir =~ ^/usr/lib/postgresql/([0-9]+)/bin$ ]]; then
		echo "${BASH_REMATCH[1]}"
		return
	fi
	if [[ -z $(default_debian_major) ]]; then
		say "Updating apt's package lists, to find Debian's PostgreSQL"
		as_root apt-get update -qq >&2
	fi
	default_debian_major | grep . || die "apt knows no postgresql package"
}

# Installs a compiler, PostgreSQL and the packages given, in whose names @ is the major version.
# Sets PG_CONFIG, and debian_pg_config to Debian's own, which other builds borrow test tools from.
install_postgresql() {
	local major
	PG_CONFIG=${PG_CONFIG:-pg_config}
	debian_pg_config=
	if [[ $PG_CONFIG != pg_config ]] && ! command -v "$PG_CONFIG" >/dev/null; then
		die "PG_CONFIG is $PG_CONFIG, which is not a program"
	fi
	if command -v apt-get >/dev/null; then
		major=$(debian_major)
		install_packages make gcc libc6-dev \
			"postgresql-$major" "postgresql-server-dev-$major" zlib1g-dev libpq-dev libyaml-dev "${@//@/$major}"
		# shellcheck disable=SC2034
		debian_pg_config=/usr/lib/postgresql/$major/bin/pg_config
	fi
	PG_CONFIG=$(command -v "$PG_CONFIG") || die "install PostgreSQL 15 or later, or set PG_CONFIG"
	[[ $PG_CONFIG == /* ]] || PG_CONFIG=$PWD/$PG_CONFIG
}
