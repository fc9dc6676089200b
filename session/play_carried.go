package session

import (
	"context"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/session/internal/instance"
)

// carriedTime is how long a turn goes on with further executions before it lets their results be committed.
const carriedTime = 250 * time.Millisecond

// playCarried follows an episode that may have continued as new, and runs the next executions while they use up the
// unread events. An execution that cannot run is left to a turn of its own, which meets the cause again and reports it.
func (p *player) playCarried(ctx context.Context) {
	// Code that has sent more than its Wake is likely to do so again, and would then only have to run twice.
	if len(p.checkpoint.Outgoing()) > 1 {
		return
	}
	carried := p.checkpoint.TakeCarried()
	if carried == nil {
		return
	}
	defer carried.Store()
	for began := time.Now(); time.Since(began) < carriedTime; {
		goesOn := p.playNextExecution(ctx, carried)
		if !goesOn {
			return
		}
	}
}

func (p *player) playNextExecution(ctx context.Context, carried *instance.Carried) (goesOn bool) {
	m, s, c := p.manager, p.session, p.checkpoint
	in, version := c.Instance(), p.turn.version()
	open, found := m.cfg.Executor.Orchestration(in.Name, version)
	if !found || m.watchdog.admit(orchestrationName(in.Name), in.ExecutionID) != nil {
		return false
	}
	code := open(m.cfg.CodeLog)
	stopper, ok := code.(executor.EarlyStopper)
	if !ok {
		code.Close()
		return false
	}
	stopper.StopAtContinueAsNew()
	s.code = m.watchExecution(s, code, in)

	out, err := s.code.Run(ctx, carried.Episode(version))
	if err != nil || needsOwnTurn(out) {
		s.closeCode()
		return false
	}
	out, err = p.admitOutcome(ctx, out)
	if err != nil {
		s.closeCode()
		return false
	}
	c.PinVersion(version)
	goesOn = carried.Record(out)
	if out.End != nil || !c.IsLive() {
		s.closeCode()
	}
	return goesOn
}

// needsOwnTurn reports whether an execution has taken steps and continued as new. In a shared turn no commit would ever
// name that execution, although its steps would take effect.
func needsOwnTurn(out executor.Outcome) bool {
	return len(out.Steps) > 0 && out.End != nil && out.End.Status == history.ContinuedAsNew
}
