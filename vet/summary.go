package vet

import (
	"go/types"
	"slices"
)

// summary is the fact that tells other packages what a call of a function does.
type summary struct {
	Breaches   []breach
	TakesSteps bool
	// OpenMethods names the methods that are called on interfaces and type parameters whose types are not known.
	OpenMethods []string
	// ReturnsMapOrder says that the result is a slice or a sequence in the order of a map.
	ReturnsMapOrder bool
	// CallsInMapOrder says that a function which the caller passes is called in the order of a map.
	CallsInMapOrder bool
}

func (*summary) AFact() {}

// mostBreaches bounds a summary. Any further breaches are reported once these are gone.
const mostBreaches = 100

// exportSummaries leaves a fact for each function and variable that other packages can reach.
func (g *graph) exportSummaries(reported map[finding]bool) {
	for o, n := range g.byObject {
		_, isFunc := o.(*types.Func)
		if o.Pkg() != g.Pkg || n == nil || (!o.Exported() && receiverOf(o) == nil) {
			continue
		}
		fact := n.summary
		fact.Breaches = g.distinctBreaches(n, reported)
		fact.TakesSteps = takesSteps(n)
		fact.OpenMethods = openMethods(n)
		if g.isLibrary && !n.isOrchestration() {
			fact.Breaches = mostTelling(fact.Breaches)
		}
		// A harmless function has a fact too, which shows that it calls no method of its arguments.
		if isFunc || len(fact.Breaches) > 0 || fact.TakesSteps {
			g.ExportObjectFact(o, &fact)
		}
	}
}

func (g *graph) distinctBreaches(n *node, reported map[finding]bool) (distinct []breach) {
	seen := map[finding]bool{}
	for b := range g.breaches(n) {
		if seen[b.finding()] {
			continue
		}
		seen[b.finding()] = true
		if reported[b.finding()] {
			b.ReportedIn = g.module
		}
		distinct = append(distinct, b)
		if len(distinct) == mostBreaches {
			break
		}
	}
	return distinct
}

// mostTelling keeps one breach of a library's function. A client that does I/O also reads the clock and its settings,
// and moving the call to an activity mends all of that.
func mostTelling(breaches []breach) []breach {
	for _, r := range []rule{inputOutput, sleep, randomness, clock, environment} {
		if i := slices.IndexFunc(breaches, func(b breach) bool { return b.Rule == r }); i >= 0 {
			return breaches[i : i+1]
		}
	}
	return nil
}
