package task

// These estimate the memory of a parked branch, which is mostly its stack, and of a call that waits for its reply.
const (
	branchBytes = 8 << 10
	callBytes   = 1 << 10
)

// Size implements [executor.Sized].
func (x *execution) Size() int { return branchBytes*len(x.branches) + callBytes*len(x.onReply) }
