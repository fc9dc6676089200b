package sim

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// program is an orchestration as data. It continues as new between its phases.
type program [][]step

type kind string

const (
	call     kind = "call"     // an activity that fails Fails times, and has Tries attempts, or NewTries
	broken   kind = "broken"   // an activity that fails the instance, until a client mends it
	abandon  kind = "abandon"  // an activity and a timer that nothing awaits
	nap      kind = "nap"      // a timer
	race     kind = "race"     // an activity against a timer; the winner decides what is done next
	collect  kind = "collect"  // Count events from a client
	gate     kind = "gate"     // the client's last event; no other may be left over
	fork     kind = "fork"     // Branches, side by side; with Hasty the first error ends it
	child    kind = "child"    // Child, under ID if that is set; with Note it also sends its parent an event
	detach   kind = "detach"   // Child, as an instance that nothing waits for
	signal   kind = "signal"   // to Entities[0], which passes it on to Entities[1] if there is one
	ask      kind = "ask"      // a call to Entities[0]; with Fails it is undone
	transact kind = "transact" // under a lock: an entry in each of Entities, Branches[0], and another entry in each

	abandonChild kind = "abandonChild" // Child, which nothing awaits
	linger       kind = "linger"       // a wait that only a terminate ends, if the input says Lingers
	patched      kind = "patched"      // an activity that only the new build calls, behind a patch
	unsendable   kind = "unsendable"   // every way of sending, with a value that must be refused

	// These begin something, sleep for After, cancel its future and then await that.

	cancelCalls kind = "cancelCalls" // Copies activities
	cancelChild kind = "cancelChild" // Child
	cancelAsk   kind = "cancelAsk"   // a call to Entities[0]
	cancelNap   kind = "cancelNap"   // a timer
)

type step struct {
	Kind kind
	// N is unique in a plan, and rises along each line of steps.
	N                int
	Fails, Tries     int           `json:",omitzero"`
	Count, Pad       int           `json:",omitzero"`
	Takes            time.Duration `json:",omitzero"`
	After            time.Duration `json:",omitzero"`
	NewTries, Copies int           `json:",omitzero"`
	// Shielded has an abandoned call made under WithoutCancel.
	Shielded    bool     `json:",omitzero"`
	Hasty, Note bool     `json:",omitzero"`
	ID          string   `json:",omitzero"`
	Entities    []string `json:",omitzero"`
	Branches    [][]step `json:",omitzero"`
	Child       program  `json:",omitzero"`
	Routing     routing  `json:",omitzero"`
}

// says returns what, by the model, a step adds to the output of its instance.
func (s step) says() string {
	switch s.Kind {
	case call:
		if s.dependsOnBuild() {
			return fmt.Sprint(s.N, ":either")
		}
		if s.Fails >= s.Tries {
			return fmt.Sprint(s.N, ":failed")
		}
		return fmt.Sprint(s.N, ":attempt", s.Fails+1)
	case broken:
		return fmt.Sprint(s.N, ":attempt1")
	case ask:
		return fmt.Sprint(s.N, ":undone=", s.Fails > 0)
	case fork, transact:
		var branches []string
		for _, b := range s.Branches {
			branches = append(branches, program{b}.output())
		}
		return fmt.Sprint(s.N, ":", branches)
	case child:
		return fmt.Sprint(s.N, ":(", s.Child.output(), ")")
	default:
		return fmt.Sprint(s.N, ":", s.Kind)
	}
}

// dependsOnBuild reports whether a call succeeds under the retry policy of only one of the builds.
func (s step) dependsOnBuild() bool { return (s.Fails < s.Tries) != (s.Fails < s.NewTries) }

func (p program) output() string {
	var said []string
	for _, s := range slices.Concat(p...) {
		said = append(said, s.says())
	}
	return strings.Join(said, " ")
}

// lineOf numbers a branch. The main line of an instance has the number of the step that started it.
func lineOf(branch []step) int { return -branch[0].N }

// walk visits the steps that one instance takes, each with the number of its line.
func (p program) walk(line int, visit func(s step, line int)) {
	for _, s := range slices.Concat(p...) {
		visit(s, line)
		for _, b := range s.Branches {
			if s.Kind == fork {
				program{b}.walk(lineOf(b), visit)
			} else {
				program{b}.walk(line, visit)
			}
		}
	}
}

// has reports whether the program or a child that it waits for has such a step.
func (p program) has(k kind) (found bool) {
	p.walk(0, func(s step, _ int) { found = found || s.Kind == k || (s.Kind == child && s.Child.has(k)) })
	return found
}

// find returns the program of the instance that step n starts, or for zero p itself.
func (p program) find(n int) (found program) {
	if n == 0 {
		return p
	}
	p.walk(0, func(s step, _ int) {
		if s.N == n {
			found = s.Child
		} else if found == nil && s.Child != nil {
			found = s.Child.find(n)
		}
	})
	return found
}

// alwaysStarts reports whether the instance of step n, or for zero p itself, runs whatever the timing.
func (p program) alwaysStarts(n int) bool {
	found := n == 0
	p.walk(0, func(s step, _ int) {
		if s.Kind == child || s.Kind == detach {
			found = found || s.N == n || s.Child.alwaysStarts(n)
		}
	})
	return found
}

// events returns how many events the program takes before its gate.
func (p program) events() (n int) {
	p.walk(0, func(s step, _ int) { n += s.Count })
	return n
}

var entityKeys = []string{"x", "y", "z"}

// author makes random programs.
type author struct {
	*rand.Rand
	last int
}

// scope is what a line of steps may hold.
type scope struct {
	depth int
	// top is the main line of an instance that a client tends. One that is frail may fail and be rewound.
	top, frail, locked bool
	// lingers says that a recursive terminate is to come, so an abandoned child may wait for ever.
	lingers bool
}

func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func (a *author) program(in scope) (p program) {
	for range oneOf(a.Rand, 1, 1, 2, 3-in.depth) {
		p = append(p, a.line(in))
	}
	return p
}

func (a *author) line(in scope) (steps []step) {
	for range 1 + a.IntN(4-in.depth) {
		steps = append(steps, a.step(in))
	}
	return steps
}

func (a *author) next(k kind) step {
	a.last++
	return step{Kind: k, N: a.last}
}

// cancelAfter is zero for a future that is canceled in the episode that makes it.
func (a *author) cancelAfter() time.Duration {
	return oneOf(a.Rand, 0, time.Millisecond, time.Millisecond, 50*time.Millisecond, time.Second)
}

func (a *author) step(in scope) step {
	kinds := []kind{call, call, call, nap}
	if in.frail {
		kinds = append(kinds, broken, broken, broken)
	}
	if a.IntN(2) == 0 {
		kinds = append(kinds, oneOf(a.Rand, patched, patched, unsendable, cancelNap))
	}
	if !in.locked {
		kinds = append(kinds, abandon, race, signal, signal, ask, oneOf(a.Rand, cancelCalls, cancelAsk))
	}
	if !in.locked && in.depth < 2 {
		kinds = append(kinds, fork, child, child, detach, transact, oneOf(a.Rand, abandonChild, cancelChild))
	}
	if !in.locked && in.depth < 2 && in.lingers {
		kinds = append(kinds, abandonChild, abandonChild, abandonChild)
	}
	if in.top {
		kinds = append(kinds, collect, collect, collect)
	}
	s, inner := a.next(oneOf(a.Rand, kinds...)), scope{depth: in.depth + 1, frail: in.frail, lingers: in.lingers}
	entities := func(most int) []string {
		keys := slices.Clone(entityKeys)
		a.Shuffle(len(keys), func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
		return keys[:1+a.IntN(most)]
	}
	switch s.Kind {
	case call:
		s.Fails, s.Tries, s.Pad = oneOf(a.Rand, 0, 0, 0, 1, 2), oneOf(a.Rand, 1, 1, 2, 3), oneOf(a.Rand, 0, 0, 0, 3000)
		s.Takes = oneOf(a.Rand, 0, 0, 0, 30*time.Millisecond, 700*time.Millisecond, 6*time.Second)
		s.NewTries = oneOf(a.Rand, s.Tries, s.Tries, 1, 3)
	case nap, abandon, race:
		s.Takes = oneOf(a.Rand, time.Millisecond, 50*time.Millisecond, time.Second, 4*time.Second)
		s.Shielded = s.Kind == abandon && a.IntN(3) == 0
	case cancelCalls:
		s.After, s.Copies, s.Takes = a.cancelAfter(), oneOf(a.Rand, 1, 2, 7), oneOf(a.Rand, 0, 700*time.Millisecond)
	case cancelChild:
		s.After, s.Child = a.cancelAfter(), a.program(scope{depth: 2})
	case cancelAsk:
		s.After, s.Entities = a.cancelAfter(), entities(1)
	case cancelNap:
		// Only a timer that is more than a minute away is withdrawn.
		s.After, s.Takes = a.cancelAfter(), oneOf(a.Rand, time.Second, time.Second, 65*time.Second)
	case abandonChild:
		s.Child, s.Shielded = a.program(scope{depth: inner.depth, lingers: in.lingers}), a.IntN(3) == 0
		if in.lingers && a.IntN(4) > 0 {
			last := &s.Child[len(s.Child)-1]
			*last = append(*last, a.next(linger))
		}
	case collect:
		s.Count = 1 + a.IntN(3)
	case fork:
		for s.Hasty = a.IntN(2) == 0; len(s.Branches) < 2 || a.IntN(3) == 0; {
			s.Branches = append(s.Branches, a.line(inner))
		}
	case child:
		// A rewind would find such a child replaced, or miss an event that came while it had failed.
		s.Child = a.program(inner)
		if !in.frail {
			s.ID, s.Note = oneOf(a.Rand, "", "", "shared"+fmt.Sprint(in.depth)), a.IntN(3) == 0
		}
	case detach:
		s.Child = a.program(scope{depth: 2})
	case signal:
		s.Entities = entities(2)
	case ask:
		s.Entities, s.Fails = entities(1), oneOf(a.Rand, 0, 0, 1)
	case transact:
		inner.locked, inner.depth = true, 3
		s.Entities, s.Branches = entities(3), [][]step{a.line(inner)}
	}
	return s
}
