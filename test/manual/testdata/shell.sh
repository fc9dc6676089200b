# The setting in which a page's commands run. A few would take minutes or need other machines, and are only checked.
set -eo pipefail
exec 2>>"$HOME/log"
trap 'echo "failed: $BASH_COMMAND" >&2' ERR

# kill waits for the process to end. Otherwise stop could send a worker a second signal, which cuts its drain short.
kill() {
	builtin kill "$@"
	wait "${!#}" 2>/dev/null || true
}

# stop ends what a block has left running.
stop() {
	builtin kill $(jobs -p) 2>/dev/null || true
	wait
}
trap stop EXIT

# ready waits until so many workers have logged, where a person would.
workers=0
ready() {
	workers=$((workers + 1))
	until [ "$(grep -c 'worker started' "$HOME/log")" -ge $workers ]; do
		builtin kill -0 $!
		sleep 0.05
	done
}

make() {
	command make -C "$ROOT" --dry-run "$@" >/dev/null
	if [ "$1" = dist ]; then
		command go run -C "$ROOT" ./internal/release/dist -o "$PWD/dist" "$PLATFORM"
	fi
}
# go runs the tests of a module that a page has made. Of the clone's own tests, it checks only that they exist.
go() {
	if [ "$1" = test ] && { [ ! -f go.mod ] || [ "$PWD" -ef "$ROOT" ]; }; then
		command go list -C "$ROOT" "$2"
	else
		command go "$@"
	fi
}
npx() { grep -q "\"azurite\": \"${1#azurite@}\"" "$ROOT/test/azurite/package.json"; }
docker() { test -f "$3"; }
kubectl() { test -f "$3/kustomization.yaml"; }
curl() { command curl --silent --show-error --fail --noproxy '*' "$@"; }
command -v sha256sum >/dev/null || sha256sum() { shasum -a 256 "$@"; }
