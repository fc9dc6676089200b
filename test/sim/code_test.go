package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/task"
)

const (
	Play = task.Orchestration[input, output]("Play")
	Work = task.Activity[job, result]("Work")
	Mail = task.Event[letter]("Mail")
	Gate = task.Event[letter]("Gate")
	// Stray is an event that no code reads.
	Stray = task.Event[letter]("Stray")
	// Never is an event that nobody raises.
	Never = task.Event[letter]("Never")

	Book  = task.Entity[[]entry]("Book")
	Write = task.Operation[[]entry, entry, entry]("Write")
)

type input struct {
	// Run names one call to start, and is inherited. N is the step that started the instance, if any.
	Run string
	N   int
	// Tell is the instance that awaits a note from this one.
	Tell    string
	Program program
	SoFar   output
	// Build is that of the code which started the instance. Replaces says that it gave task.Replace.
	Build    build `json:",omitzero"`
	Replaces bool  `json:",omitzero"`
	// Lingers says that the client will terminate the run recursively, and is inherited.
	Lingers bool `json:",omitzero"`
}

type output struct {
	Said []string
	Mail []letter
}

type letter struct {
	Run string
	N   int
}

type job struct {
	Run     string
	Step    step
	Winner  string `json:",omitzero"`
	Padding string `json:",omitzero"`
	// Copy tells apart the activities of one step.
	Copy   int   `json:",omitzero"`
	Build  build `json:",omitzero"`
	Sample sample
}

type result struct {
	Text   string
	Build  build
	Sample sample
}

// entry is what an entity records of an operation.
type entry struct {
	Run string
	// Line and N are the sender's. Part tells apart the entries of one step.
	Line, N int
	Part    string `json:",omitzero"`
	// Relay names the entity that is to get a copy. Undo fails the operation after all that.
	Relay string `json:",omitzero"`
	Undo  bool   `json:",omitzero"`
}

const opens, closes, relayed, fromClient = "opens", "closes", "relayed", "client"

func write(ctx *task.EntityContext, book *[]entry, e entry) (entry, error) {
	*book = append(*book, e)
	if e.Relay != "" {
		if err := Write.Signal(ctx, Book.Key(e.Relay), entry{Run: e.Run, N: e.N, Part: relayed}); err != nil {
			return e, err
		}
	}
	if e.Undo {
		return e, errPlanned
	}
	return e, nil
}

const errPlanned = task.ErrorCode("Planned")

// work is the activity in both builds. Added is the field of its input that only the new build knows.
func (s *sim) work(ctx context.Context, p *process, j job, added string) (result, error) {
	info := task.Info(ctx)
	s.checkJob(info.InstanceID, j, added)
	mended := s.audit.ran(p.name, j, info)
	ctx, end := context.WithCancel(ctx)
	defer end()
	s.audit.checkLimitedRun(info, j.Step.Routing.Limit, func() bool { return ctx.Err() != nil })
	if err := poll.Sleep(ctx, j.Step.Takes); err != nil {
		return result{}, err
	}
	if info.Attempt <= j.Step.Fails || (j.Step.Kind == broken && !mended) {
		return result{}, errPlanned
	}
	if j.Step.Kind == unsendable {
		return result{Text: notUTF8}, nil
	}
	s.audit.locked(func() { s.audit.calls[j.name()].succeeded = true })
	text := fmt.Sprint(j.Run, "/", j.Step.N, ":attempt", info.Attempt, j.Padding)
	return result{text, p.build, sampleFor(j.Step.N)}, nil
}

// player interprets a program. It writes anything unexpected into the output, which then differs from the model's.
type player struct {
	build   build
	run     string
	lingers bool
	mail    []letter
}

func (b build) play(ctx *task.Context, in input) (output, error) {
	p := &player{b, in.Run, in.Lingers, in.SoFar.Mail}
	said, err := p.line(ctx, in.N, in.Program[0])
	in.SoFar = output{append(in.SoFar.Said, said...), p.mail}
	switch {
	case err != nil:
		return output{}, err
	case len(in.Program) > 1:
		in.Program = in.Program[1:]
		return Play.ContinueAsNew(ctx, in)
	case in.Tell != "":
		err = note(in.Run, in.N).Send(ctx, in.Tell, true)
	}
	return in.SoFar, err
}

func note(run string, n int) task.Event[bool] {
	return task.Event[bool](fmt.Sprint("Note ", run, "/", n))
}

func (p *player) line(ctx *task.Context, line int, steps []step) (said []string, _ error) {
	for _, s := range steps {
		text, err := p.step(ctx, line, s)
		if err != nil {
			return nil, err
		}
		said = append(said, text)
	}
	return said, nil
}

func (p *player) step(ctx *task.Context, line int, s step) (string, error) {
	plain, e := fmt.Sprint(s.N, ":", s.Kind), entry{Run: p.run, Line: line, N: s.N}
	switch s.Kind {
	case call, broken:
		return p.call(ctx, job{Step: s, Padding: strings.Repeat("~", s.Pad)})
	case abandon:
		p.startWork(contextFor(ctx, s), job{Step: s})
		ctx.Timer(s.Takes)
		return plain, nil
	case abandonChild:
		// The call has a branch of its own, since a branch with an open child may take no lock.
		task.Go(ctx, func(ctx *task.Context) (output, error) {
			return Play.Call(contextFor(ctx, s), p.childInput(s), s.Routing.forChild()...).Await()
		})
		return plain, nil
	case linger:
		if !p.lingers {
			return plain, nil
		}
		_, err := Never.Wait(ctx).Await()
		return plain, err
	case patched:
		return plain, p.patched(ctx, s)
	case unsendable:
		return cmp.Or(p.sendUnsendable(ctx, s), plain), ctx.Err()
	case cancelCalls, cancelChild, cancelAsk, cancelNap:
		return plain, p.cancelFutures(ctx, s, e)
	case nap:
		due := ctx.Now().Add(s.Takes)
		if err := ctx.Sleep(s.Takes); err != nil || ctx.Now().Before(due) {
			return "the timer was early", err
		}
		return plain, nil
	case race:
		return plain, p.race(ctx, s, e)
	case collect:
		for range s.Count {
			l, err := Mail.Wait(ctx).Await()
			p.mail = append(p.mail, l)
			if err != nil {
				return "", err
			}
		}
		return plain, nil
	case gate:
		if l, err := Gate.Wait(ctx).Await(); err != nil || l.Run != p.run {
			return "the gate was another run's", err
		}
		if _, err := Mail.Wait(ctx, task.Timeout(time.Second)).Await(); !errors.Is(err, task.ErrTimeout) {
			return "one event too many", err
		}
		return plain, nil
	case fork:
		return p.fork(ctx, s)
	case child:
		return p.child(ctx, s)
	case detach:
		_, err := Play.Start(ctx, p.childInput(s), s.Routing.forStart()...)
		return plain, err
	case signal:
		if len(s.Entities) > 1 {
			e.Relay = s.Entities[1]
		}
		return plain, Write.Signal(ctx, Book.Key(s.Entities[0]), e)
	case ask:
		e.Undo = s.Fails > 0
		if e.Undo {
			e.Relay = entityKeys[0]
		}
		got, err := Write.Call(ctx, Book.Key(s.Entities[0]), e).Await()
		if undone := errors.Is(err, errPlanned); undone || got == e {
			return fmt.Sprint(s.N, ":undone=", undone), nil
		}
		return fmt.Sprint("the answer to ", got), err
	default:
		return p.transact(ctx, s, e)
	}
}

func contextFor(ctx *task.Context, s step) *task.Context {
	if s.Shielded {
		return ctx.WithoutCancel()
	}
	return ctx
}

func (p *player) childInput(s step) input {
	return input{Run: p.run, N: s.N, Program: s.Child, Build: p.build, Lingers: p.lingers}
}

func (p *player) call(ctx *task.Context, j job) (string, error) {
	s := j.Step
	got, err := p.startWork(ctx, j, p.build.retry(s)).await()
	said := strings.TrimSuffix(strings.TrimPrefix(checkedText(got, s.N), p.run+"/"), j.Padding)
	switch {
	case err != nil && ctx.Err() != nil:
		return "", ctx.Err()
	case errors.Is(err, errPlanned) && s.Kind == call:
		said = fmt.Sprint(s.N, ":failed")
	case err != nil:
		return "", err
	}
	followsAPolicy := err != nil || said == fmt.Sprint(s.N, ":attempt", s.Fails+1)
	if s.dependsOnBuild() && followsAPolicy {
		return fmt.Sprint(s.N, ":either"), nil
	}
	return said, nil
}

func (p *player) patched(ctx *task.Context, s step) error {
	if p.build == oldBuild || !ctx.Patched(fmt.Sprint("patch ", s.N)) {
		return nil
	}
	_, err := p.startWork(ctx, job{Step: s}).await()
	return err
}

// cancelFutures accepts both outcomes of each future, since its work may have begun before the cancel.
func (p *player) cancelFutures(ctx *task.Context, s step, e entry) error {
	var futures []cancelable
	switch s.Kind {
	case cancelCalls:
		for i := range s.Copies {
			f := p.startWork(ctx, job{Step: s, Copy: i})
			futures = append(futures, cancelableOf(f.future.Cancel, f.await))
		}
	case cancelChild:
		f := Play.Call(ctx, p.childInput(s), s.Routing.forChild()...)
		futures = append(futures, cancelableOf(f.Cancel, f.Await))
	case cancelAsk:
		f := Write.Call(ctx, Book.Key(s.Entities[0]), e)
		futures = append(futures, cancelableOf(f.Cancel, f.Await))
	default:
		f := ctx.Timer(s.Takes)
		futures = append(futures, cancelableOf(f.Cancel, f.Await))
	}
	if s.After > 0 {
		if err := ctx.Sleep(s.After); err != nil {
			return err
		}
	}
	for _, f := range futures {
		f.cancel()
	}
	for _, f := range futures {
		if err := f.await(); err != nil && !errors.Is(err, task.ErrCanceled) {
			return err
		}
	}
	return ctx.Err()
}

// cancelable is a future whose value does not matter.
type cancelable struct {
	cancel func()
	await  func() error
}

func cancelableOf[T any](cancel func(), await func() (T, error)) cancelable {
	return cancelable{cancel, func() error {
		_, err := await()
		return err
	}}
}

// race runs an activity against a timer, and its next step depends on the winner. A worker whose commit was refused may
// have seen the other one win.
func (p *player) race(ctx *task.Context, s step, e entry) error {
	runner := p.startWork(ctx, job{Step: s})
	first, err := task.First(ctx, runner.future, ctx.Timer(s.Takes))
	e.Part = "timer"
	if first == runner.future {
		e.Part = "activity"
	}
	if err == nil {
		err = Write.Signal(ctx, Book.Key(entityKeys[0]), e)
	}
	if err != nil {
		return err
	}
	followUp := p.startWork(ctx, job{Step: step{Kind: race, N: s.N}, Winner: e.Part})
	_, runnerErr := runner.await()
	_, followUpErr := followUp.await()
	return errors.Join(runnerErr, followUpErr)
}

func (p *player) fork(ctx *task.Context, s step) (string, error) {
	var branches []*task.Future[string]
	var open []task.Awaitable
	for _, b := range s.Branches {
		f := task.Go(ctx, func(ctx *task.Context) (string, error) {
			said, err := p.line(ctx, lineOf(b), b)
			return strings.Join(said, " "), err
		})
		branches, open = append(branches, f), append(open, f)
	}
	for s.Hasty && len(open) > 0 {
		first, err := task.First(ctx, open...)
		if err == nil {
			_, err = first.(*task.Future[string]).Await()
		}
		if err != nil {
			return "", err
		}
		open = slices.DeleteFunc(open, func(f task.Awaitable) bool { return f == first })
	}
	said, err := task.All(branches...)
	return fmt.Sprint(s.N, ":", said), err
}

func (p *player) child(ctx *task.Context, s step) (string, error) {
	in, options := p.childInput(s), s.Routing.forChild()
	if s.ID != "" {
		options = append(options, task.ID(s.ID))
	}
	if s.Note {
		in.Tell = ctx.InstanceID()
	}
	out, err := Play.Call(ctx, in, options...).Await()
	for errors.Is(err, task.ErrChildExists) {
		// The ID may be that of another parent's child, which keeps it even when it has finished.
		options = append(s.Routing.forChild(), task.ID(s.ID), task.Replace)
		in.Replaces = true
		if err = ctx.Sleep(5 * time.Second); err == nil {
			out, err = Play.Call(ctx, in, options...).Await()
		}
	}
	if err == nil && s.Note {
		_, err = note(p.run, s.N).Wait(ctx).Await()
	}
	return fmt.Sprint(s.N, ":(", strings.Join(out.Said, " "), ")"), err
}

func (p *player) transact(ctx *task.Context, s step, e entry) (string, error) {
	var books []task.Lockable
	for _, key := range s.Entities {
		books = append(books, Book.Key(key))
	}
	unlock, err := task.Lock(ctx, books...)
	if err != nil {
		return "", err
	}
	defer unlock()
	inEach := func(part string) (err error) {
		for i := 0; i < len(s.Entities) && err == nil; i++ {
			e.Part = part
			_, err = Write.Call(ctx, Book.Key(s.Entities[i]), e).Await()
		}
		return err
	}
	if err := inEach(opens); err != nil {
		return "", err
	}
	said, err := p.line(ctx, e.Line, s.Branches[0])
	if err != nil {
		return "", err
	}
	return fmt.Sprint(s.N, ":", said), inEach(closes)
}
