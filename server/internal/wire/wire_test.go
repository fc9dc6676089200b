package wire

import "testing"

// An SDK's replay pairs a stored call with its answer by the request ID, so how that is derived is a stored format.
func TestRequestIDsNeverChange(t *testing.T) {
	if got, want := guid("an execution", "3"), "ae6034bf-9ee7-7723-3530-30213c4030c1"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
