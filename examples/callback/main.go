// Callback hands a video to a service that encodes it, and waits until that service calls back. The program plays the
// service too.
//
//	go run ./examples/callback
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

const (
	Publish = task.Orchestration[string, string]("Publish")
	Submit  = task.Activity[Job, struct{}]("Submit")
)

// Job is what the service gets. Its callback must bring both IDs back.
type Job struct{ InstanceID, JobID, Video string }

// Outcome is what the service reports: the URL of the encoded video, or an error.
type Outcome struct{ URL, Error string }

// finished names the event of one job, so that no other job's callback can end the wait.
func finished(jobID string) task.Event[Outcome] {
	return task.Event[Outcome]("Finished-" + jobID)
}

// encode is a step that the service completes.
func encode(ctx *task.Context, video string) (string, error) {
	job := Job{InstanceID: ctx.InstanceID(), JobID: ctx.NewID(), Video: video}
	_, err := Submit.Call(ctx, job, task.Retry{MaxAttempts: 10}).Await()
	if err != nil {
		return "", err
	}
	outcome, err := finished(job.JobID).Wait(ctx, task.Timeout(6*time.Hour)).Await()
	if err != nil {
		return "", err
	}
	if outcome.Error != "" {
		return "", fmt.Errorf("job %s: %s", job.JobID, outcome.Error)
	}
	return outcome.URL, nil
}

// publish submits a second job if the first one never reports.
func publish(ctx *task.Context, video string) (string, error) {
	url, err := encode(ctx, video)
	if errors.Is(err, task.ErrTimeout) {
		return encode(ctx, video)
	}
	return url, err
}

// complete is for the handler of the callback. After an error, the service must call again.
func complete(ctx context.Context, hub *taskhub.Hub, instanceID, jobID string, outcome Outcome) error {
	err := taskhub.Raise(ctx, hub, instanceID, finished(jobID), outcome, &taskhub.RaiseOptions{Key: jobID})
	if errors.Is(err, taskhub.ErrFinished) {
		return nil // The callback is a repeat, or comes too late.
	}
	return err
}

func registry() *task.Registry {
	reg := task.NewRegistry()
	Publish.Register(reg, publish)
	// A real Submit sends the job to the service. This one plays a service that calls back before it has replied.
	Submit.Register(reg, func(ctx context.Context, job Job) (struct{}, error) {
		outcome := Outcome{URL: "https://videos.example.com/" + job.Video + ".mp4"}
		err := complete(ctx, taskhub.From(ctx), job.InstanceID, job.JobID, outcome)
		return struct{}{}, err
	})
	return reg
}

func main() {
	err := run(context.Background(), os.Stdout)
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	hub, err := taskhub.Open(ctx, sqlite.File("callback.db"), nil)
	if err != nil {
		return err
	}
	defer hub.Close()
	_, err = hub.StartWorker(ctx, registry(), nil)
	if err != nil {
		return err
	}

	video, err := taskhub.Start(ctx, hub, Publish, "launch", nil)
	if err != nil {
		return err
	}
	url, err := video.Result(ctx)
	if err != nil {
		return err
	}
	fmt.Fprintln(out, "published", url)
	return nil
}
