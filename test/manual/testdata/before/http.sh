# The reader keeps the first block's worker running through the whole page.
eval "$(declare -f stop | sed 1s/stop/stop_all/)"
trap stop_all EXIT
stop() { :; }
