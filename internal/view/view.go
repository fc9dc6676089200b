// Package view owns the JSON forms that the command line and the HTTP API share. Users' scripts read them, so their
// names never change.
package view

import (
	"encoding/json"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/replay"
	"github.com/taskhub-go/durable/tracking"
)

// Instance is an instance's status. Its first eight fields are named as in the Durable Functions HTTP API.
//
//json:label output/instance
type Instance struct {
	InstanceID      string          `json:"instanceId"`
	Name            string          `json:"name"`
	RuntimeStatus   history.Status  `json:"runtimeStatus"`
	Input           json.RawMessage `json:"input"`
	CustomStatus    json.RawMessage `json:"customStatus"`
	Output          json.RawMessage `json:"output"`
	CreatedTime     time.Time       `json:"createdTime"`
	LastUpdatedTime time.Time       `json:"lastUpdatedTime"`

	ScheduledStartTime time.Time          `json:"scheduledStartTime,omitzero"`
	CompletedTime      time.Time          `json:"completedTime,omitzero"`
	Stalled            string             `json:"stalled,omitzero"`
	Failure            *history.Failure   `json:"failure,omitzero"`
	Tags               map[string]string  `json:"tags,omitzero"`
	ParentInstanceID   string             `json:"parentInstanceId,omitzero"`
	Version            string             `json:"version,omitzero"`
	CancelRequested    bool               `json:"cancelRequested,omitzero"`
	LockedBy           string             `json:"lockedBy,omitzero"`
	UnreadEvents       map[string]int     `json:"unreadEvents,omitzero"`
	Priority           int                `json:"priority,omitzero"`
	Limit              *history.LimitKey  `json:"limit,omitzero"`
	Queue              string             `json:"queue,omitzero"`
	Scheduled          *history.Scheduled `json:"scheduled,omitzero"`
	Origin             *history.Origin    `json:"origin,omitzero"`
	OpenRequests       int                `json:"openRequests,omitzero"`
	// CancelTime is when the instance's time limit cancels it. TerminateTime is set once its grace period has begun.
	CancelTime    time.Time `json:"cancelTime,omitzero"`
	TerminateTime time.Time `json:"terminateTime,omitzero"`
	// WaitingFor and Streams are for the caller to fill in.
	Streams    []tracking.Stream `json:"streams,omitzero"`
	WaitingFor []tracking.Wait   `json:"waitingFor,omitzero"`
}

// Of returns the view of an instance.
func Of(in tracking.Instance) Instance {
	v := Instance{
		InstanceID:         in.ID,
		Name:               in.Name,
		RuntimeStatus:      in.Status,
		Input:              replay.Embed(in.Input),
		CustomStatus:       replay.Embed(in.CustomStatus),
		Output:             replay.Embed(in.Output),
		CreatedTime:        in.CreatedAt,
		LastUpdatedTime:    in.UpdatedAt,
		ScheduledStartTime: in.StartAt,
		CompletedTime:      in.FinishedAt,
		Stalled:            in.Stalled,
		Failure:            in.Failure,
		Tags:               in.Tags,
		Version:            in.Version,
		CancelRequested:    in.CancelRequested,
		LockedBy:           in.LockedBy,
		UnreadEvents:       in.Unread,
		Priority:           in.Priority,
		Limit:              in.Limit,
		Queue:              in.Queue,
		Scheduled:          in.Scheduled,
		Origin:             in.Origin,
		OpenRequests:       in.Requests,
	}
	if in.TimeLimit != nil {
		v.CancelTime = in.TimeLimit.CancelAt
		v.TerminateTime = in.TimeLimit.TerminateAt
	}
	// The reason of a terminate and the message of a failure are plain text, even where they look like JSON.
	if in.Status == history.Terminated {
		v.Output = replay.Quote(in.Output.Text())
	} else if in.Failure != nil {
		v.Output = replay.Quote(in.Failure.Message)
	}
	if in.Parent != nil {
		v.ParentInstanceID = in.Parent.InstanceID
	}
	return v
}

// Exported is an instance of an export.
//
//json:label output/exported
type Exported struct {
	Instance
	History []replay.Event `json:"history,omitzero"`
	// Damage says why the payloads and the history are missing.
	Damage string `json:"damage,omitzero"`
}

// Export returns the view of an instance, with its history if withHistory is set. An empty history is then written
// too, as an empty list.
func Export(in tracking.Instance, events []history.Event, withHistory bool, damage error) *Exported {
	v := &Exported{Instance: Of(in)}
	if damage != nil {
		v.Damage = damage.Error()
	} else if withHistory {
		v.History = make([]replay.Event, len(events))
		export := replay.Exporter()
		for i, e := range events {
			v.History[i] = export(e)
		}
	}
	return v
}
