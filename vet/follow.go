package vet

import (
	"fmt"
	"go/token"
	"iter"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/tools/go/analysis"
)

// breach is one piece of code that breaks a rule if an orchestration reaches it.
type breach struct {
	Rule rule
	// What names the code, as in "time.Now".
	What string
	// Place is the line that a user can change. It is not valid for code in a library.
	Place token.Position
	// Chain names the functions that lead from the summary's function to the code.
	Chain []string
	// ReportedIn is the module of the package whose check has reported the breach, if any has.
	ReportedIn string
}

// finding tells breaches apart. A line is reported once for each rule that it breaks.
type finding struct {
	rule rule
	file string
	line int
}

func (b breach) finding() finding { return finding{b.Rule, b.Place.Filename, b.Place.Line} }

// placeOf returns no place in a library, so that a breach there is reported at the user's call.
func (u *unit) placeOf(pos token.Pos) token.Position {
	if u.isLibrary {
		return token.Position{}
	}
	return u.Fset.Position(pos)
}

// route is a chain of calls that ends at a node.
type route struct {
	node *node
	// caller is the route to the calling node, and pos is the place of its call. At the start, caller is nil.
	caller *route
	pos    token.Pos
	// rules are those whose breaches matter at the start.
	rules rule
}

// breaches yields what start and its callees do, each with a shortest chain, and the position of start's own call.
func (g *graph) breaches(start *node) iter.Seq2[breach, token.Pos] {
	return func(yield func(breach, token.Pos) bool) {
		seen := map[*node]rule{}
		for queue := []*route{{node: start, rules: allRules}}; len(queue) > 0; queue = queue[1:] {
			r := queue[0]
			if g.isLibrary && !start.isOrchestration() {
				r.rules &= rulesInLibrary(r.node)
			}
			r.rules &^= seen[r.node]
			if r.rules == noRule {
				continue
			}
			seen[r.node] |= r.rules
			for _, b := range r.node.Breaches {
				if b.Rule&r.rules != noRule && !yield(g.along(r, b)) {
					return
				}
			}
			for _, c := range r.node.calls {
				if !g.isIgnored(c.pos) {
					queue = append(queue, &route{node: c.callee, caller: r, pos: c.pos, rules: r.rules})
				}
			}
		}
	}
}

// rulesInLibrary returns the rules whose breaches matter to the caller of a library's function. A library may have
// locks, goroutines and a log of its own. And what it reads can change the caller's steps only through a result.
func rulesInLibrary(n *node) rule {
	rules := changingValues | inputOutput | sleep
	if n.signature == nil {
		return rules
	}
	errors, others := countResults(n.signature)
	switch {
	case others > 0:
		return rules
	case errors > 0:
		return inputOutput | sleep
	default:
		return sleep
	}
}

// along returns a breach at the end of a route as the route's start sees it, and the position of the first call.
func (g *graph) along(r *route, b breach) (_ breach, first token.Pos) {
	for ; r.caller != nil; r = r.caller {
		b.Chain = slices.Concat([]string{r.node.name}, b.Chain)
		if !b.Place.IsValid() {
			b.Place = g.placeOf(r.pos)
		}
		first = r.pos
	}
	return b, first
}

// reportBreaches reports what the package's orchestrations reach, and returns those findings.
func (g *graph) reportBreaches() map[finding]bool {
	reported := map[finding]bool{}
	for _, start := range g.orchestrations() {
		for b, first := range g.breaches(start) {
			isReportedElsewhere := b.ReportedIn != "" && b.ReportedIn == g.module
			if !b.Place.IsValid() || reported[b.finding()] || isReportedElsewhere {
				continue
			}
			reported[b.finding()] = true
			g.Report(analysis.Diagnostic{
				Pos: g.posOf(b.Place), Category: wordings[b.Rule].category, Message: g.describe(start, first, b),
			})
		}
	}
	return reported
}

// orchestrations returns first those that no other one calls, so that a chain starts as far out as it can.
func (g *graph) orchestrations() []*node {
	var all, callees []*node
	for _, n := range g.own {
		if n.isOrchestration() && g.isChecked(n.syntax.Pos()) {
			all = append(all, n)
			for _, c := range n.calls {
				callees = append(callees, c.callee)
			}
		}
	}
	isCalled := map[*node]bool{}
	for n := range reachable(callees...) {
		isCalled[n] = true
	}
	outer := slices.DeleteFunc(slices.Clone(all), func(n *node) bool { return isCalled[n] })
	inner := slices.DeleteFunc(all, func(n *node) bool { return !isCalled[n] })
	return append(outer, inner...)
}

func (g *graph) describe(start *node, firstCall token.Pos, b breach) string {
	origin := start.name
	if at := g.Fset.Position(firstCall); at.IsValid() {
		origin += fmt.Sprintf(" at %s:%d", filepath.Base(at.Filename), at.Line)
	}
	chain := strings.Join(slices.Concat([]string{origin}, b.Chain), " -> ")
	words := wordings[b.Rule]
	return fmt.Sprintf("%s %s; %s (in %s)", b.What, words.fault, words.remedy, chain)
}

// posOf turns a place back into a position. A driver need not have read the files of other packages, so a place in such
// a file gets an entry of its own in the file set.
func (u *unit) posOf(place token.Position) token.Pos {
	for _, syntax := range u.Files {
		file := u.Fset.File(syntax.FileStart)
		if place.Offset < file.Size() && file.Position(file.Pos(place.Offset)) == place {
			return file.Pos(place.Offset)
		}
	}
	file := u.Fset.AddFile(place.Filename, -1, 1)
	file.AddLineColumnInfo(0, place.Filename, place.Line, place.Column)
	return file.Pos(0)
}
