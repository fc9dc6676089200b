package world

import (
	"fmt"
	"slices"
	"time"

	"github.com/taskhub-go/durable/taskhub"
)

// HubInfo describes the hub's partitions and queues.
func (p *Process) HubInfo() taskhub.Info {
	p.World.Helper()
	info, err := p.Info(p.World.Ctx(), nil)
	p.World.OK(err)
	return info
}

// Queued returns how many messages the queues hold. If it finds none it counts again, since the queues are counted in
// turn, and work may pass from one to another meanwhile.
func (p *Process) Queued() int {
	if n := p.countMessages(); n > 0 {
		return n
	}
	return p.countMessages()
}

func (p *Process) countMessages() int {
	info := p.HubInfo()
	n := info.WorkItems
	for _, partition := range info.Partitions {
		n += partition.Messages
	}
	return n
}

// UntilQuiet waits until the queues are empty.
func (p *Process) UntilQuiet() {
	p.World.Helper()
	p.World.Until("the queues are empty", func() bool { return p.Queued() == 0 })
}

// PartitionsByOwner returns how many partitions each worker holds.
func (p *Process) PartitionsByOwner() map[string]int {
	held := map[string]int{}
	for _, partition := range p.HubInfo().Partitions {
		held[partition.Owner]++
	}
	return held
}

// AllDeadLetters returns the hub's dead letters.
func (p *Process) AllDeadLetters() (all []taskhub.DeadLetter) {
	p.World.Helper()
	for d, err := range p.DeadLetters(p.World.Ctx(), nil) {
		p.World.OK(err)
		all = append(all, d)
	}
	return all
}

// Problems runs the doctor, and returns its findings by instance ID. Each finding begins with whether it can be
// repaired and whether it has been.
func (p *Process) Problems(repair bool) map[string]string {
	p.World.Helper()
	found := map[string]string{}
	note := func(problem taskhub.Problem) {
		const format = "repairable=%v repaired=%v %s;"
		found[problem.InstanceID] += fmt.Sprintf(format, problem.Repairable, problem.Repaired, problem.Text)
	}
	_, err := p.Doctor(p.World.Ctx(), &taskhub.DoctorOptions{Repair: repair, OnProblem: note})
	p.World.OK(err)
	return found
}

// CheckHealthy checks that the doctor finds no problem.
func (p *Process) CheckHealthy() {
	p.World.Helper()
	Same(p.World, "problems", p.Problems(false), nil)
}

// Job describes a maintenance job.
func (p *Process) Job(name taskhub.JobName) taskhub.Job {
	p.World.Helper()
	jobs, err := p.Jobs(p.World.Ctx(), nil)
	p.World.OK(err)
	return jobs[slices.IndexFunc(jobs, func(j taskhub.Job) bool { return j.Name == name })]
}

// UntilJobRan waits until a job is idle and its last run has ended at or after a time. It returns that run.
func (p *Process) UntilJobRan(name taskhub.JobName, since time.Time) *taskhub.JobRun {
	p.World.Helper()
	var job taskhub.Job
	p.World.Until(string(name)+" has run", func() bool {
		job = p.Job(name)
		isIdle := !job.Queued && job.Running == nil
		return isIdle && job.Last != nil && !job.Last.FinishedAt.Before(since)
	})
	return job.Last
}

// MustRunJob asks for a run of a job, waits for it to succeed, and returns its summary.
func (p *Process) MustRunJob(name taskhub.JobName) string {
	p.World.Helper()
	p.World.OK(p.RunJob(p.World.Ctx(), name, nil))
	last := p.UntilJobRan(name, time.Time{})
	Same(p.World, "error of "+string(name), last.Error, "")
	return last.Summary
}
