cd "$ROOT"

# sleep waits until the latest order is held, which takes longer on a busy machine than the page allows.
sleep() {
	case $1 in
	2) untilHeld order-2 ;;
	1) untilHeld order-3 ;;
	*) command sleep "$1" ;;
	esac
}
untilHeld() {
	until [[ $(taskhub status "$1" --store ~/shop/taskhub.db) =~ Withdrawn|Completed ]]; do command sleep 0.05; done
}

# These two stand in for systemd. The unit's command really runs, and outlasts the block that starts it.
loginctl() { test "$1" = enable-linger; }
systemctl() {
	local unit=~/.config/systemd/user/$4.service
	if [ "$2" = enable ]; then
		(cd; $(sed -n "s|%h|$HOME|g; s|^ExecStart=||p" "$unit") & echo $! >~/service.pid)
	else
		stopService
	fi
}
stopService() {
	if [ -f ~/service.pid ]; then
		kill "$(cat ~/service.pid)"
		# The worker must have left the home folder before the test removes that.
		until [ "$(grep -c 'worker stopped' ~/log)" = "$(grep -c 'worker started' ~/log)" ]; do
			command sleep 0.05
		done
		rm ~/service.pid
	fi
}

# The page says that the kill repeats no charge, and "# prints" cannot say that a line comes only once.
exec 3>&1 >>~/output
finish() {
	stop
	stopService
	cat ~/output >&3
	test "$(grep -c 'charging for the teapot' ~/output)" = 1
}
trap finish EXIT
