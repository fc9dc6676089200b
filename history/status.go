package history

// Status is where an instance stands in its life.
type Status string

// The statuses.
const (
	Pending    Status = "Pending" // The instance has been started, but its code has not run yet.
	Running    Status = "Running"
	Suspended  Status = "Suspended" // The instance keeps what reaches it, and runs no code.
	Completed  Status = "Completed"
	Failed     Status = "Failed"
	Terminated Status = "Terminated"
	Canceled   Status = "Canceled" // The instance was asked to cancel, and has returned that error.

	// ContinuedAsNew ends an execution, never an instance, which stays Running.
	ContinuedAsNew Status = "ContinuedAsNew"
)

// Finished reports whether an instance with this status has ended.
func (s Status) Finished() bool {
	return s == Completed || s == Failed || s == Terminated || s == Canceled
}

// Live reports whether an instance with this status exists and has not ended.
func (s Status) Live() bool { return s != "" && !s.Finished() }
