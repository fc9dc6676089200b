package history

import "time"

// Scheduled says which time of which schedule a run stands for.
//
//json:label stored/scheduled
type Scheduled struct {
	// Schedule is empty for a run that a client has given a time, and that belongs to no schedule.
	Schedule string    `json:"schedule,omitzero"`
	At       time.Time `json:"at"`
}
