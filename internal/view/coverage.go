package view

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/taskhub-go/durable/taskhub"
)

// This file works out which of the live workers can run which code.

// CodeKind is a sort of code.
type CodeKind string

// The sorts of code.
const (
	Orchestration CodeKind = "orchestration"
	Activity      CodeKind = "activity"
	Entity        CodeKind = "entity"
)

var codeKinds = []CodeKind{Orchestration, Activity, Entity}

// Code names something that a worker may be able to run.
type Code struct {
	Kind CodeKind
	Name string
	// Version is that of an orchestration, unless AnyVersion is set.
	Version    string
	AnyVersion bool
	// Queue is that of an activity.
	Queue string
}

// Compare orders code by kind, and then by name.
func (c Code) Compare(other Code) int {
	return cmp.Or(
		slices.Index(codeKinds, c.Kind)-slices.Index(codeKinds, other.Kind),
		cmp.Compare(c.Name, other.Name),
		cmp.Compare(c.Version, other.Version),
		cmp.Compare(c.Queue, other.Queue),
	)
}

// Coverage says which workers have some code. A worker has what its SDK workers have. One that stands by, or that
// would never be given such code, is in none of the lists.
type Coverage struct {
	Code
	// Have and Lack hold the IDs of workers. Unknown is for those with an SDK worker that does not list its names.
	Have, Lack, Unknown []string
}

// IsMissing reports whether surely no worker has the code.
func (c Coverage) IsMissing() bool { return len(c.Have)+len(c.Unknown) == 0 }

// Workers counts the workers that may be given the code.
func (c Coverage) Workers() int { return len(c.Have) + len(c.Lack) + len(c.Unknown) }

// CoverageOf returns which of the workers have some code.
func CoverageOf(code Code, workers []taskhub.WorkerInfo) Coverage {
	c := Coverage{Code: code}
	for _, w := range workers {
		if w.StandsBy {
			continue
		}
		isCandidate := mayBeGiven(w.Code, code)
		has := isCandidate && lists(w.Code, code, false)
		mayHave := false
		for _, sdk := range w.SDKWorkers {
			takesAnything := sdk.Unlisted && (code.Kind != Activity || slices.Contains(sdk.Code.Queues, code.Queue))
			mayHave = mayHave || takesAnything
			if mayBeGiven(sdk.Code, code) {
				isCandidate = true
				has = has || lists(sdk.Code, code, sdk.IgnoresCase)
			}
		}
		// An SDK worker is not offered a version that the Go code has dropped, unless it lists that.
		_, goHasName := w.Code.Orchestrations[code.Name]
		isDropped := code.Kind == Orchestration && goHasName
		switch {
		case has:
			c.Have = append(c.Have, w.ID)
		case mayHave && !isDropped:
			c.Unknown = append(c.Unknown, w.ID)
		case isCandidate:
			c.Lack = append(c.Lack, w.ID)
		}
	}
	return c
}

// mayBeGiven reports whether a worker takes activities from the code's queue or, for other code, holds partitions.
func mayBeGiven(own taskhub.WorkerCode, code Code) bool {
	if code.Kind == Activity {
		return len(own.Activities) > 0 && slices.Contains(own.Queues, code.Queue)
	}
	return len(own.Orchestrations)+len(own.Entities) > 0
}

func lists(own taskhub.WorkerCode, code Code, ignoresCase bool) bool {
	matches := func(want string) func(string) bool {
		return func(text string) bool { return text == want || (ignoresCase && strings.EqualFold(text, want)) }
	}
	switch code.Kind {
	case Activity:
		return slices.ContainsFunc(own.Activities, matches(code.Name))
	case Entity:
		return slices.ContainsFunc(own.Entities, matches(code.Name))
	default:
		for name, versions := range own.Orchestrations {
			anyWillDo := code.AnyVersion || len(versions) == 0
			if matches(code.Name)(name) && (anyWillDo || slices.ContainsFunc(versions, matches(code.Version))) {
				return true
			}
		}
		return false
	}
}

// AllCoverage returns the coverage of all that any of the workers lists, in order.
func AllCoverage(workers []taskhub.WorkerInfo) (all []Coverage) {
	listed := map[Code]bool{}
	for _, w := range workers {
		addListed(listed, w.Code)
		for _, sdk := range w.SDKWorkers {
			addListed(listed, sdk.Code)
		}
	}
	for _, code := range slices.SortedFunc(maps.Keys(listed), Code.Compare) {
		all = append(all, CoverageOf(code, workers))
	}
	return all
}

func addListed(listed map[Code]bool, own taskhub.WorkerCode) {
	for name, versions := range own.Orchestrations {
		if len(versions) == 0 {
			listed[Code{Kind: Orchestration, Name: name, AnyVersion: true}] = true
		}
		for _, version := range versions {
			listed[Code{Kind: Orchestration, Name: name, Version: version}] = true
		}
	}
	for _, name := range own.Activities {
		for _, queue := range own.Queues {
			listed[Code{Kind: Activity, Name: name, Queue: queue}] = true
		}
	}
	for _, name := range own.Entities {
		listed[Code{Kind: Entity, Name: name}] = true
	}
}
