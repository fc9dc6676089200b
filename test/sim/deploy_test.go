package sim

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/tracking"
)

// build is a version of the users' code. The new one differs from the old in all these ways:
//
//   - the inputs of its activities and children have the field Build, which the old one leaves out;
//   - the input and the result of its activity may have another field, which the old build cannot read;
//   - its retry policies have other delays, and some have another number of attempts;
//   - it has patches.
type build int

const (
	oldBuild build = iota
	newBuild
)

type newJob struct {
	job
	Added string `json:",omitzero"`
}

type newResult struct {
	result
	Added string `json:",omitzero"`
}

// NewWork is Work, as the new build declares it.
const NewWork = task.Activity[newJob, newResult](Work)

// added is what a build puts in the fields named Added. Most steps leave them out, so that the old build can also take
// over instances that the new one has advanced.
func (b build) added(step int) string {
	if b == newBuild && step%4 == 0 {
		return "added"
	}
	return ""
}

func (b build) retry(s step) task.Retry {
	if b == oldBuild {
		return task.Retry{MaxAttempts: max(s.Tries, 1), FirstDelay: 100 * time.Millisecond}
	}
	return task.Retry{MaxAttempts: max(s.NewTries, 1), FirstDelay: 150 * time.Millisecond, Backoff: 3}
}

func (s *sim) registry(p *process) *task.Registry {
	reg := task.NewRegistry()
	Play.Register(reg, p.build.play)
	Write.Register(reg, Book, write)
	s.registerTalk(reg)
	s.registerLedger(reg)
	Chime.Register(reg, chime)
	if s.Routes {
		for limit, bound := range bounds {
			limit.Register(reg, bound)
		}
	}
	if p.build == oldBuild {
		Work.Register(reg, func(ctx context.Context, j job) (result, error) {
			return s.work(ctx, p, j, "")
		})
		return reg
	}
	NewWork.Register(reg, func(ctx context.Context, j newJob) (newResult, error) {
		r, err := s.work(ctx, p, j.job, j.Added)
		return newResult{r, newBuild.added(j.Step.N)}, err
	})
	return reg
}

// workFuture is the future of an activity, whose type depends on the build.
type workFuture struct {
	future interface {
		task.Awaitable
		Cancel()
	}
	await func() (newResult, error)
}

// startWork calls the activity, and fills in the fields of the job that every call has.
func (p *player) startWork(ctx *task.Context, j job, options ...task.ActivityOption) workFuture {
	j.Run, j.Build, j.Sample = p.run, p.build, sampleFor(j.Step.N)
	options = append(options, j.Step.Routing.forActivity()...)
	if p.build == newBuild {
		f := NewWork.Call(ctx, newJob{j, newBuild.added(j.Step.N)}, options...)
		return workFuture{f, f.Await}
	}
	f := Work.Call(ctx, j, options...)
	return workFuture{f, func() (newResult, error) {
		r, err := f.Await()
		return newResult{result: r}, err
	}}
}

// deployment says which build new processes get.
type deployment struct {
	mu    sync.Mutex
	build build
	// replaced is closed when another build is deployed.
	replaced chan struct{}
}

func (d *deployment) current() (build, <-chan struct{}) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.build, d.replaced
}

// deploy changes to the other build. After the storm it only goes forward, so that everything can finish.
func (s *sim) deploy() {
	d := &s.deployment
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case d.build == oldBuild:
		d.build = newBuild
		s.count("deploy")
	case s.stormy():
		d.build = oldBuild
		s.count("rollback")
	default:
		return
	}
	s.trace.add("operator", "", "deploys build %d", d.build)
	close(d.replaced)
	d.replaced = make(chan struct{})
}

// keepDeploying deploys and rolls back all through the storm, and ends on the new build.
func (s *sim) keepDeploying() {
	for stormy := true; stormy; {
		if poll.Sleep(s.ctx, s.dice.upTo(30*time.Second)) != nil {
			return
		}
		stormy = s.stormy()
		s.deploy()
	}
}

// checkStop audits a commit that may have stopped a rewind to ask for force. Force excuses a step that runs twice, so a
// rewind must not ask for it because an input has changed with the build. The one exception is a build that comes after
// the catch-up, since only the catch-up finds out which inputs the kept steps have now. It needs a.mu.
func (a *auditor) checkStop(who string, l *life, was tracking.Instance) {
	if l.inst.Stalled == was.Stalled || !strings.Contains(l.inst.Stalled, "with another input") {
		return
	}
	isOther := func(b build) bool { return b != a.builds[who] }
	if !slices.ContainsFunc(l.caughtUpBy, isOther) {
		a.s.failf(l.inst.ID, "no step twice: a rewind does not know a step again: %s", l.inst.Stalled)
	}
}

// checkTodaysInputs audits the first commit in which the code of a rewound execution has run. Each activity that is
// then open must have the input that the committer's build gives it. It needs a.mu.
func (a *auditor) checkTodaysInputs(who string, was tracking.Instance, r *record) {
	x := a.executions[r.head.Instance.ExecutionID]
	if !x.awaitsCatchUp || was.ExecutionID != r.head.Instance.ExecutionID {
		return
	}
	if r.history[len(r.history)-1].Kind != history.OrchestratorCompleted {
		return // The script of the rewind is still held at the end of the history.
	}
	x.awaitsCatchUp = false
	a.noteReplaced(x.life)
	x.life.caughtUpBy = append(x.life.caughtUpBy, a.builds[who])
	for _, e := range r.history {
		if e.Kind != history.TaskScheduled || x.calls[e.Step].answered {
			continue
		}
		var j job
		a.s.ok(json.Unmarshal([]byte(e.Payload.Text()), &j))
		if j.Build != a.builds[who] {
			a.s.failf(was.ID, "rewind: activity %d of %s is repeated with the input of another build", j.Step.N, j.Run)
		}
	}
}
