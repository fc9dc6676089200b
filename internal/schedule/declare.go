package schedule

import (
	"maps"
	"slices"
	"time"
)

// A variant is one definition of a declared schedule. Code does not say which of two variants is the newer, so the hub
// goes by the order in which it first saw them. Every worker keeps noting its variants on the board, and the newest
// variant that a live worker has is in force. So an old worker that restarts in a rolling deploy changes nothing, and a
// rollback takes effect once the newer workers are gone. A schedule is retired once no live worker has any variant.
//
// The board decides, and the records follow. Each decision has a revision, so that a record never follows an earlier
// decision after a later one.

// maxVariants bounds the variants of one schedule whose order is remembered.
const maxVariants = 8

// Declarations is the part of the board that is about declared schedules.
//
//json:label stored/declarations
type Declarations struct {
	// Revision is that of the latest decision.
	Revision int64                  `json:"revision,omitzero"`
	ByName   map[string]Declaration `json:"byName,omitempty"`
}

// Declaration is what the board has of one schedule.
//
//json:label stored/declaration
type Declaration struct {
	// Variants is in the order in which the hub first saw them.
	Variants []Variant `json:"variants"`
	// InForce is the digest of the variant that counts. It is empty for a schedule that is to be retired.
	InForce  string `json:"inForce,omitzero"`
	Revision int64  `json:"revision"`
}

// Variant is one definition of a schedule.
//
//json:label stored/declared-variant
type Variant struct {
	Digest string `json:"digest"`
	// SeenAt changes several times in each Term, for as long as a worker has the variant.
	SeenAt time.Time     `json:"seenAt"`
	Term   time.Duration `json:"term"`
}

func (d Declaration) positionOf(digest string) int {
	return slices.IndexFunc(d.Variants, func(v Variant) bool { return v.Digest == digest })
}

// Declarer is one worker's part in deciding. It times the other workers' variants by how long it has watched them
// itself, so neither their clocks nor a time without any worker can make a variant seem gone.
type Declarer struct {
	// Term is that of the worker's own variants.
	Term time.Duration
	// Own holds the digests of the worker's schedules, by name.
	Own map[string]string
	// MayRetire says that the worker runs orchestrations. One that does not knows nothing of the code that does.
	MayRetire bool

	watched map[variantKey]watchedVariant
}

type variantKey struct{ name, digest string }

type watchedVariant struct {
	// seenAt is the variant's SeenAt, and since is when the worker first read that value.
	seenAt, since time.Time
	// wasRenewed says that the worker has seen the value change.
	wasRenewed bool
}

// Watch takes in a board that has just been read.
func (w *Declarer) Watch(all Declarations, now time.Time) {
	watched := map[variantKey]watchedVariant{}
	for name, d := range all.ByName {
		for _, v := range d.Variants {
			key := variantKey{name, v.Digest}
			known, isKnown := w.watched[key]
			if !known.seenAt.Equal(v.SeenAt) || !isKnown {
				known = watchedVariant{seenAt: v.SeenAt, since: now, wasRenewed: isKnown}
			}
			watched[key] = known
		}
	}
	w.watched = watched
}

// Forget starts the watch afresh. It is for a worker that has not been able to read the board, which the others may
// not have been able to write either.
func (w *Declarer) Forget() { w.watched = nil }

func (w *Declarer) areGone(name string, variants []Variant, now time.Time) bool {
	mayBeLive := func(v Variant) bool {
		known := w.watched[variantKey{name, v.Digest}]
		return !known.seenAt.Equal(v.SeenAt) || now.Sub(known.since) < v.Term
	}
	return !slices.ContainsFunc(variants, mayBeLive)
}

// Decide returns the declarations with the worker's notes and decisions, and reports whether they have changed.
func (w *Declarer) Decide(all Declarations, now time.Time) (_ Declarations, changed bool) {
	all.ByName = maps.Clone(all.ByName)
	if all.ByName == nil {
		all.ByName = map[string]Declaration{}
	}
	putInForce := func(d *Declaration, digest string) {
		// The time keeps the revisions rising even after a damaged board has been replaced.
		all.Revision = max(all.Revision+1, now.UnixMicro())
		d.InForce = digest
		d.Revision = all.Revision
		changed = true
	}
	for name, digest := range w.Own {
		d, renewed := w.renew(name, all.ByName[name], digest, now)
		changed = changed || renewed
		own := d.positionOf(digest)
		if own < 0 {
			continue
		}
		outranks := own > d.positionOf(d.InForce) || w.areGone(name, d.Variants[own+1:], now)
		if d.InForce != digest && outranks {
			putInForce(&d, digest)
		}
		all.ByName[name] = d
	}
	for name, d := range all.ByName {
		if w.Own[name] == "" && w.MayRetire && d.InForce != "" && w.areGone(name, d.Variants, now) {
			putInForce(&d, "")
			all.ByName[name] = d
		}
	}
	return all, changed
}

// renew notes that the worker has a variant, unless another worker has just done so. It adds none to a list that is
// full of live ones, since one that lost its place would come back as the newest, and so on for ever.
func (w *Declarer) renew(name string, d Declaration, digest string, now time.Time) (_ Declaration, changed bool) {
	own := Variant{Digest: digest, SeenAt: now, Term: w.Term}
	i := d.positionOf(digest)
	if i >= 0 && now.Sub(d.Variants[i].SeenAt).Abs() < min(d.Variants[i].Term, w.Term)/4 {
		return d, false
	}
	d.Variants = slices.Clone(d.Variants)
	if i >= 0 {
		d.Variants[i] = own
		return d, true
	}
	if len(d.Variants) >= maxVariants {
		stale := slices.IndexFunc(d.Variants, func(v Variant) bool { return !w.isLive(name, v, now) })
		if stale < 0 {
			return d, false
		}
		d.Variants = slices.Delete(d.Variants, stale, stale+1)
	}
	d.Variants = append(d.Variants, own)
	return d, true
}

// isLive reports whether some worker is known to have a variant. A variant can be neither live nor gone.
func (w *Declarer) isLive(name string, v Variant, now time.Time) bool {
	isRenewed := w.watched[variantKey{name, v.Digest}].wasRenewed && !w.areGone(name, []Variant{v}, now)
	return isRenewed || now.Sub(v.SeenAt) < v.Term
}

// Standing is what a worker knows of the declarations that are in force, by name. It is nil until the worker has read
// the board.
type Standing map[string]decision

type decision struct {
	revision int64
	// isLive says that some worker is known to have the variant that is in force.
	isLive bool
}

// Standing returns what the worker knows after it has watched and decided.
func (w *Declarer) Standing(all Declarations, now time.Time) Standing {
	s := Standing{}
	for name, d := range all.ByName {
		inForce := d.positionOf(d.InForce)
		s[name] = decision{d.Revision, inForce >= 0 && w.isLive(name, d.Variants[inForce], now)}
	}
	return s
}

// Confirms reports whether a schedule may start its due times. A declared one must wait while it may be about to be
// changed or retired, as just after a deploy that had stopped all workers.
func (s Standing) Confirms(name string, state *State) bool {
	known := s[name]
	switch {
	case !state.isInCode():
		return true
	case s == nil:
		return false
	case known.revision < state.Revision:
		return true // Another worker has declared it since this one read the board.
	default:
		return known.isLive && known.revision == state.Revision
	}
}
