#!/bin/sh
# Says which programs the tests need and this machine lacks. It fails if the tests cannot run without one of them.
# With the argument --packages it prints only the names of their packages in Debian, and does not fail.
cd "$(dirname "$0")/.." || exit
mode=$1
status=0

# has reports whether any of its arguments is a program.
has() {
	for program in "$@"; do
		if command -v "$program" >/dev/null; then
			return 0
		fi
	done
	return 1
}

# required and optional take what is missing, the tests that need it, and its package in Debian.
required() {
	report "$1 is missing, and $2 cannot run without it." "$3"
	[ "$mode" = --packages ] || status=1
}
optional() {
	report "$1 is missing, so $2 are skipped." "$3"
}
report() {
	if [ "$mode" = --packages ]; then
		echo "$2"
	else
		echo "$1 On Debian: apt-get install $2" >&2
	fi
}

has "$(go env CC | cut -d ' ' -f 1)" || required "A C compiler" "the race detector" "gcc libc6-dev"
for tool in bash git curl openssl; do
	has $tool || required $tool "the tests of the manual" $tool
done
has npm || optional "Node.js 20" "the tests of Azure, the JavaScript SDK and the dashboard's pages" "nodejs npm"
has "${CHROMIUM:-chromium}" || optional Chromium "the tests in a browser" chromium
has "$PGTEST_BIN/initdb" bin/postgresql/bin/initdb /usr/lib/postgresql/*/bin/initdb initdb ||
	optional PostgreSQL "the tests on PostgreSQL" postgresql
has pgbouncer /usr/sbin/pgbouncer || optional PgBouncer "the tests behind a pooler" pgbouncer
has bin/prometheus/usr/bin/promtool promtool || optional Prometheus "the tests of the alert rules" prometheus
exit $status
