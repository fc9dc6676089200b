package view

import (
	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/taskhub"
)

// ResetPlan is what a reset would do.
//
//json:label output/reset-plan
type ResetPlan struct {
	InstanceID string      `json:"instanceId"`
	Version    string      `json:"version,omitzero"`
	Steps      []ResetStep `json:"steps"`
	Notes      []string    `json:"notes,omitzero"`
	PlanToken  string      `json:"planToken"`
}

// ResetStep is a step in a [ResetPlan].
//
//json:label output/reset-step
type ResetStep struct {
	Step      int                 `json:"step"`
	Kind      history.Kind        `json:"eventType"`
	Name      string              `json:"name,omitzero"`
	Target    string              `json:"target,omitzero"`
	Key       string              `json:"key,omitzero"`
	Action    taskhub.ResetAction `json:"action"`
	Succeeded bool                `json:"succeeded"`
	Failure   *history.Failure    `json:"failure,omitzero"`
	Canceled  bool                `json:"canceled,omitzero"`
}

// OfResetPlan returns the view of the plan for an instance.
func OfResetPlan(instanceID string, plan taskhub.ResetPlan) ResetPlan {
	v := ResetPlan{InstanceID: instanceID, Version: string(plan.Version), Notes: plan.Notes, PlanToken: plan.Token}
	for _, step := range plan.Steps {
		v.Steps = append(v.Steps, ResetStep(step))
	}
	return v
}

// stepNouns names the kinds of step for a person.
var stepNouns = map[history.Kind]string{
	history.TaskScheduled:   "activity",
	history.ChildCreated:    "orchestration",
	history.TimerCreated:    "timer",
	history.EventSent:       "event",
	history.RequestAnswered: "reply",
	history.EntityCalled:    "operation",
	history.EntitySignaled:  "signal",
	history.LockRequested:   "lock",
	history.LockReleased:    "unlock",
	history.TerminationSent: "terminate",
}

// Noun names the kind of the step for a person.
func (s ResetStep) Noun() string { return stepNouns[s.Kind] }

// Outcome says for a person what has come of the step so far.
func (s ResetStep) Outcome() string {
	switch {
	case s.Succeeded:
		return "done"
	case s.Failure != nil:
		return "failed: " + s.Failure.Message
	case s.Canceled:
		return "canceled"
	default:
		return "open"
	}
}

// CountRunningAgain counts the steps from the cut on.
func (p ResetPlan) CountRunningAgain() (count int) {
	for _, step := range p.Steps {
		if step.Action == taskhub.StepRunsAgain {
			count++
		}
	}
	return count
}
