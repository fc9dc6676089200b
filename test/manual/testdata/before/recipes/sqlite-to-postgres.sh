# The page's pause waits until the order does, which takes longer on a busy machine.
sleep() {
	if [ "$1" = 1 ]; then
		until [[ $(taskhub status order-1 --store shop.db) =~ 'event Approved' ]]; do command sleep 0.05; done
	else
		command sleep "$1"
	fi
}
