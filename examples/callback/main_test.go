package main

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/taskhub-go/durable/examples/internal/exampletest"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/task/tasktest"
	"github.com/taskhub-go/durable/taskhub"
)

// service takes jobs, and calls back when the test says so.
type service struct {
	kit  *tasktest.Kit
	jobs chan Job
	seen []Job
}

func newService(t *testing.T) *service {
	s := &service{kit: tasktest.New(t, registry()), jobs: make(chan Job, 2)}
	tasktest.Fake(s.kit, Submit, func(_ context.Context, job Job) (struct{}, error) {
		s.jobs <- job
		return struct{}{}, nil
	})
	return s
}

// callBack reports on the job with an index, so long after the start.
func (s *service) callBack(after time.Duration, index int, outcome Outcome) {
	s.kit.At(after, func(ctx context.Context, hub *taskhub.Hub, _ string) error {
		for len(s.jobs) > 0 {
			s.seen = append(s.seen, <-s.jobs)
		}
		job := s.seen[index]
		return complete(ctx, hub, job.InstanceID, job.JobID, outcome)
	})
}

func TestLateCallbackDoesNotCompleteTheNextJob(t *testing.T) {
	s := newService(t)
	s.callBack(7*time.Hour, 0, Outcome{URL: "late"})
	s.callBack(8*time.Hour, 0, Outcome{URL: "late again"})
	s.callBack(9*time.Hour, 1, Outcome{URL: "second"})
	url, err := tasktest.Run(s.kit, Publish, "launch")
	if err != nil || url != "second" || s.kit.Elapsed() != 9*time.Hour {
		t.Errorf("got %q and %v after %v", url, err, s.kit.Elapsed())
	}
}

func TestCallbackCanFailTheStep(t *testing.T) {
	s := newService(t)
	s.callBack(time.Hour, 0, Outcome{Error: "no sound"})
	_, err := tasktest.Run(s.kit, Publish, "launch")
	if err == nil || !strings.Contains(err.Error(), "no sound") {
		t.Errorf("got %v", err)
	}
}

func TestSilenceTimesOut(t *testing.T) {
	s := newService(t)
	_, err := tasktest.Run(s.kit, Publish, "launch")
	if !errors.Is(err, task.ErrTimeout) || s.kit.Elapsed() != 12*time.Hour {
		t.Errorf("got %v after %v", err, s.kit.Elapsed())
	}
}

func TestJobKeepsItsIDThroughACrash(t *testing.T) {
	dying := task.NewRegistry()
	Publish.Register(dying, publish)
	Submit.Register(dying, func(_ context.Context, job Job) (struct{}, error) {
		exampletest.Die(job.JobID)
		return struct{}{}, nil
	})
	hub, jobID := exampletest.Crash(t, dying, Publish, "launch", "launch")

	exampletest.Check(t, complete(t.Context(), hub, "launch", jobID, Outcome{URL: "while no worker ran"}))
	exampletest.StartWorker(t, hub, registry())
	url, err := taskhub.Find(hub, Publish, "launch").Result(t.Context())
	if err != nil || url != "while no worker ran" {
		t.Errorf("got %q and %v", url, err)
	}
	exampletest.Check(t, complete(t.Context(), hub, "launch", jobID, Outcome{URL: "after the end"}))
}

func TestProgram(t *testing.T) {
	exampletest.Prints(t, run, "published https://videos.example.com/launch.mp4\n")
}

func TestRecipe(t *testing.T) { exampletest.RecipeShowsProgram(t, "callback") }
