package vet

// rule is a rule of replay. Each is one bit, so that a value can also be a set of rules.
type rule uint16

const (
	clock rule = 1 << iota
	sleep
	randomness
	environment
	inputOutput
	logging
	goroutine
	channel
	lock
	mapOrder

	noRule   rule = 0
	allRules      = ^noRule
	// changingValues are the rules about values that differ from one run to the next.
	changingValues = clock | randomness | environment
)

// wording holds the parts of a finding.
type wording struct {
	category string
	// fault is the rest of a sentence that starts with the offending code.
	fault, remedy string
}

var wordings = map[rule]wording{
	clock:       {"clock", "reads the real clock", "use ctx.Now()"},
	sleep:       {"sleep", "waits on the real clock", "use ctx.Sleep(d) or ctx.Timer(d)"},
	randomness:  {"randomness", "is random", "use ctx.NewID() for an ID, or else an activity"},
	environment: {"environment", "reads the environment", "pass the value in the input, or get it from an activity"},
	inputOutput: {"io", "does I/O", "do that in an activity"},
	logging:     {"log", "does I/O, and writes again on each replay", "use ctx.Slog() or ctx.Logger()"},
	goroutine:   {"goroutine", "starts a goroutine", "use task.Go or task.Map"},
	channel:     {"channel", "uses a channel", "use futures, task.First and events"},
	lock: {
		"lock", "blocks on a lock",
		"branches take turns and need none, so await their futures, or use task.Lock on an entity",
	},
	mapOrder: {"maporder", "takes steps in the order of a map", "go through slices.Sorted(maps.Keys(m))"},
}
