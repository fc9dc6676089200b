package history

// Status is where an instance stands in its life.
type Status string

// The statuses.
const (
	Pending    Status = "Pending" // started, but its code has not run yet
	Running    Status = "Running"
	Completed  Status = "Completed"
	Failed     Status = "Failed"
	Terminated Status = "Terminated"

	// These two are found in hubs that the Durable Task Framework has written.

	Suspended Status = "Suspended"
	Canceled  Status = "Canceled"

	// ContinuedAsNew ends an execution, never an instance, which stays Running.
	ContinuedAsNew Status = "ContinuedAsNew"
)

// Finished reports whether an instance with this status has ended.
func (s Status) Finished() bool {
	return s == Completed || s == Failed || s == Terminated || s == Canceled
}

// Live reports whether an instance with this status exists and has not ended.
func (s Status) Live() bool { return s != "" && !s.Finished() }
