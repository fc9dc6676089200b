package task

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
)

type ledger struct {
	Counts, Other map[string]int
	Anything      any
	Scratch       int `json:"-"`
}

// changeLedger makes a change of some kind, and describes the state that it has found.
func changeLedger(ctx *EntityContext, l *ledger, change string) (string, error) {
	found := fmt.Sprintf("%#v %T", *l, l.Anything)
	if l.Counts == nil {
		l.Counts = map[string]int{}
	}
	l.Counts["changes"]++
	switch change {
	case "fail":
		return "", errors.New("no")
	case "panic":
		panic("no")
	case "share":
		l.Other = l.Counts
		l.Scratch = 1
	case "spoil":
		l.Counts["caf\xe9"] = 1
	case "mend":
		delete(l.Counts, "caf\xe9")
		l.Anything = nil
	case "interface":
		l.Anything = 1
	case "delete":
		ctx.Delete()
	default:
		l.Counts[change]++
	}
	return found, nil
}

func runChanges(t *testing.T, state history.Payload, changes ...string) executor.Batch {
	t.Helper()
	reg := NewRegistry()
	Operation[ledger, string, string]("Change").Register(reg, "Ledger", changeLedger)
	code, _ := reg.table().Entity("ledger")
	var operations []history.Message
	for _, change := range changes {
		e := history.Event{Name: "Change", Payload: history.TextPayload(`"` + change + `"`)}
		operations = append(operations, history.Message{Event: e})
	}
	all := executor.Batch{State: state}
	for len(all.Results) < len(operations) { // A batch ends early on a slow machine.
		batch, err := code(t.Context(), "@ledger@k", all.State, operations[len(all.Results):])
		if err != nil {
			t.Fatal(err)
		}
		all = executor.Batch{State: batch.State, Results: append(all.Results, batch.Results...)}
	}
	return all
}

func TestOperationsDoTheSameInABatchAsOneByOne(t *testing.T) {
	changes := []string{
		"a", "fail", "a", "share", "b", "panic", "spoil", "mend",
		"interface", "a", "fail", "mend", "delete", "c", "fail",
	}
	var single executor.Batch
	for _, change := range changes {
		batch := runChanges(t, single.State, change)
		single = executor.Batch{State: batch.State, Results: append(single.Results, batch.Results...)}
	}
	batched := runChanges(t, history.Payload{}, changes...)
	if diff := cmp.Diff(single, batched, cmpopts.IgnoreFields(Failure{}, "Stack")); diff != "" {
		t.Errorf("-one by one +in a batch:\n%s", diff)
	}
	if spoiled := batched.Results[slices.Index(changes, "spoil")]; spoiled.Failure == nil {
		t.Error("an operation has left a state that cannot be stored")
	}
}

func TestOperationsOfABatchPassTheStateOnWithoutEncodingIt(t *testing.T) {
	run := operationFunc[ledger, string, string](changeLedger).run
	m := history.Message{Event: history.Event{Payload: history.TextPayload(`"a"`)}}
	var state executor.State = executor.StoredState{}
	for range 2 {
		var err error
		state, _, err = run(t.Context(), "@ledger@k", state, m)
		if _, isDecoded := state.(decodedState[ledger]); !isDecoded || err != nil {
			t.Fatalf("the state is a %T: %v", state, err)
		}
	}
}

// optionalAmount has an IsZero that panics for the zero value. The option omitzero has the encoder call it.
type optionalAmount struct{ Cents *int }

func (a optionalAmount) IsZero() bool { return *a.Cents == 0 }

func TestOperationFailsIfEncodingItsStatePanics(t *testing.T) {
	type account struct {
		Amount optionalAmount `json:",omitzero"`
	}
	reg := NewRegistry()
	leaveZero := func(*EntityContext, *account, int) (int, error) { return 0, nil }
	Operation[account, int, int]("Touch").Register(reg, "Account", leaveZero)
	code, _ := reg.table().Entity("account")
	touch := history.Message{Event: history.Event{Name: "Touch", Payload: history.TextPayload("0")}}
	batch, err := code(t.Context(), "@account@k", history.Payload{}, []history.Message{touch})
	if err != nil {
		t.Fatal(err)
	}
	failure := batch.Results[0].Failure
	if failure == nil || failure.Type != string(executor.Panic) || !batch.State.IsZero() {
		t.Errorf("the failure is %v, and the state %q", failure, batch.State.Text())
	}
}
