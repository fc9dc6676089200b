package cli

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/tracking"
)

// instanceView is an instance under --json. Its first eight fields are named as
// in the Durable Functions HTTP API.
type instanceView struct {
	InstanceID      string          `json:"instanceId"`
	Name            string          `json:"name"`
	RuntimeStatus   history.Status  `json:"runtimeStatus"`
	Input           json.RawMessage `json:"input"`
	CustomStatus    json.RawMessage `json:"customStatus"`
	Output          json.RawMessage `json:"output"`
	CreatedTime     time.Time       `json:"createdTime"`
	LastUpdatedTime time.Time       `json:"lastUpdatedTime"`

	ScheduledStartTime time.Time         `json:"scheduledStartTime,omitzero"`
	CompletedTime      time.Time         `json:"completedTime,omitzero"`
	Stalled            string            `json:"stalled,omitzero"`
	Failure            *history.Failure  `json:"failure,omitzero"`
	Tags               map[string]string `json:"tags,omitzero"`
	ParentInstanceID   string            `json:"parentInstanceId,omitzero"`
}

func viewInstance(in tracking.Instance) instanceView {
	v := instanceView{
		InstanceID: in.ID, Name: in.Name, RuntimeStatus: in.Status,
		Input: embed(in.Input), CustomStatus: embed(in.CustomStatus), Output: embed(in.Output),
		CreatedTime: in.CreatedAt, LastUpdatedTime: in.UpdatedAt, ScheduledStartTime: in.StartAt, CompletedTime: in.FinishedAt,
		Stalled: in.Stalled, Failure: in.Failure, Tags: in.Tags,
	}
	if in.Status == history.Terminated {
		v.Output = quote(in.Output.Text())
	} else if in.Failure != nil {
		v.Output = quote(in.Failure.Message)
	}
	if in.Parent != nil {
		v.ParentInstanceID = in.Parent.InstanceID
	}
	return v
}

// embed returns a payload as JSON: itself if it is JSON, or else a string.
func embed(p history.Payload) json.RawMessage {
	if text := []byte(p.Text()); json.Valid(text) {
		return text
	} else if p.IsZero() {
		return nil
	}
	return quote(p.Text())
}

func quote(text string) json.RawMessage {
	quoted, _ := json.Marshal(text) // a string always encodes
	return quoted
}

// shownPayload is how much of a payload a person is shown.
const shownPayload = 2000

func describeInstance(in tracking.Instance) string {
	v := viewInstance(in)
	var tags []string
	for _, key := range slices.Sorted(maps.Keys(in.Tags)) {
		tags = append(tags, key+"="+printable(in.Tags[key]))
	}
	show := func(p history.Payload) string {
		text := brief(p.Text(), shownPayload)
		if text != p.Text() {
			text += fmt.Sprintf(" (%d bytes; --json shows all)", len(p.Text()))
		}
		return printable(text)
	}
	output, failure, stack := [2]string{"Output", show(in.Output)}, "", ""
	if in.Status == history.Terminated {
		output[0] = "Reason"
	} else if in.Failure != nil {
		failure = brief(in.Failure.Message, shownPayload)
		for f := in.Failure; f != nil && stack == ""; f = f.Cause {
			stack = f.Stack
		}
	}
	return fields(
		[2]string{"ID", in.ID}, [2]string{"Name", in.Name}, [2]string{"Status", string(in.Status)}, [2]string{"Stalled", in.Stalled},
		[2]string{"Parent", v.ParentInstanceID}, [2]string{"Tags", strings.Join(tags, ", ")},
		[2]string{"Created", clock(in.CreatedAt)}, [2]string{"Starts", clock(in.StartAt)},
		[2]string{"Updated", clock(in.UpdatedAt)}, [2]string{"Finished", clock(in.FinishedAt)},
		[2]string{"Input", show(in.Input)}, [2]string{"Custom status", show(in.CustomStatus)}, output,
		[2]string{"Error", failure}, [2]string{"Stack", stack},
	)
}

// eventView is an event under --json.
type eventView struct {
	Position   int              `json:"position"`
	EventType  history.Kind     `json:"eventType"`
	Timestamp  time.Time        `json:"timestamp"`
	Step       *int             `json:"step,omitzero"`
	Name       string           `json:"name,omitzero"`
	Attempt    int              `json:"attempt,omitzero"`
	InstanceID string           `json:"instanceId,omitzero"`
	FireAt     time.Time        `json:"fireAt,omitzero"`
	Status     history.Status   `json:"status,omitzero"`
	Payload    json.RawMessage  `json:"payload,omitzero"`
	Failure    *history.Failure `json:"failure,omitzero"`
}

// eventViewer returns a function to call on each event in turn. It gives a reply the name of its step.
func eventViewer() func(history.Event) eventView {
	position, names := -1, map[int]string{}
	return func(e history.Event) eventView {
		position++
		v := eventView{
			Position: position, EventType: e.Kind, Timestamp: e.Time, Name: e.Name, Attempt: e.Attempt,
			InstanceID: e.Target.InstanceID, FireAt: e.FireAt, Status: e.Status, Payload: embed(e.Payload), Failure: e.Failure,
		}
		switch {
		case e.Kind.IsStep():
			v.Step, names[e.Step] = &e.Step, e.Name
		case e.Kind.Answers() != "":
			v.Step, v.Name = &e.Step, names[e.Step]
			delete(names, e.Step)
		case e.Kind == history.ExecutionTerminated || e.Status == history.Terminated:
			v.Payload = quote(e.Payload.Text())
		}
		return v
	}
}

func (v eventView) cells() []string {
	step, details := "", []string{string(v.Status)}
	if v.Step != nil {
		step = fmt.Sprint(*v.Step)
	}
	if v.Attempt > 1 {
		details = append(details, fmt.Sprintf("attempt %d", v.Attempt))
	}
	if v.EventType == history.ChildCreated {
		details = append(details, "as "+v.InstanceID)
	}
	if !v.FireAt.IsZero() {
		details = append(details, "at "+clock(v.FireAt))
	}
	if v.Failure != nil {
		details = append(details, brief(v.Failure.Message, 100))
	} else {
		details = append(details, brief(string(v.Payload), 60))
	}
	details = slices.DeleteFunc(details, func(s string) bool { return s == "" })
	return []string{
		fmt.Sprint(v.Position), v.Timestamp.Format("2006-01-02 15:04:05.000Z"), string(v.EventType), step, v.Name, strings.Join(details, "  "),
	}
}
