package schedule

import (
	"maps"
	"slices"
	"time"
)

// Code has no order of versions, so the hub goes by what it has seen. Every worker keeps noting on the board which
// version of each schedule it declares. Of the versions that live workers have, the one that the hub first saw latest is
// in force. So an old worker that restarts in a rolling deploy changes nothing, and a rollback takes effect once the
// newer workers are gone. A schedule is retired once no live worker has any version of it.
//
// The board decides, and the records follow. Each decision has a revision, so that a record never follows an earlier
// decision after a later one.

// maxVersions bounds the versions of one schedule whose order is remembered.
const maxVersions = 4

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
	// Versions is in the order in which the hub first saw them.
	Versions []Version `json:"versions"`
	// InForce is the digest of the version that counts. It is empty for a schedule that is to be retired.
	InForce  string `json:"inForce,omitzero"`
	Revision int64  `json:"revision"`
}

// Version is one definition of a schedule.
//
//json:label stored/declared-version
type Version struct {
	Digest string `json:"digest"`
	// SeenAt changes several times in each Term, for as long as a worker has the version.
	SeenAt time.Time     `json:"seenAt"`
	Term   time.Duration `json:"term"`
}

func (d Declaration) positionOf(digest string) int {
	return slices.IndexFunc(d.Versions, func(v Version) bool { return v.Digest == digest })
}

// Declarer is one worker's part in deciding. It times the other workers' versions by how long it has watched them
// itself, so neither their clocks nor a time without any worker can make a version seem gone.
type Declarer struct {
	// Term is that of the worker's own versions.
	Term time.Duration
	// Own holds the digests of the worker's schedules, by name.
	Own map[string]string
	// MayRetire says that the worker runs orchestrations. One that does not knows nothing of the code that does.
	MayRetire bool

	watched map[versionKey]watchedVersion
}

type versionKey struct{ name, digest string }

type watchedVersion struct {
	// seenAt is the version's SeenAt, and since is when the worker first read that value.
	seenAt, since time.Time
	// wasRenewed says that the worker has seen the value change.
	wasRenewed bool
}

// Watch takes in a board that has just been read.
func (w *Declarer) Watch(all Declarations, now time.Time) {
	watched := map[versionKey]watchedVersion{}
	for name, d := range all.ByName {
		for _, v := range d.Versions {
			key := versionKey{name, v.Digest}
			known, isKnown := w.watched[key]
			if !known.seenAt.Equal(v.SeenAt) || !isKnown {
				known = watchedVersion{seenAt: v.SeenAt, since: now, wasRenewed: isKnown}
			}
			watched[key] = known
		}
	}
	w.watched = watched
}

// Forget starts the watch afresh. It is for a worker that has not been able to read the board, which the others may
// not have been able to write either.
func (w *Declarer) Forget() { w.watched = nil }

func (w *Declarer) areGone(name string, versions []Version, now time.Time) bool {
	mayBeLive := func(v Version) bool {
		known := w.watched[versionKey{name, v.Digest}]
		return !known.seenAt.Equal(v.SeenAt) || now.Sub(known.since) < v.Term
	}
	return !slices.ContainsFunc(versions, mayBeLive)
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
		d, renewed := w.renew(all.ByName[name], digest, now)
		changed = changed || renewed
		own := d.positionOf(digest)
		outranks := own > d.positionOf(d.InForce) || w.areGone(name, d.Versions[own+1:], now)
		if d.InForce != digest && outranks {
			putInForce(&d, digest)
		}
		all.ByName[name] = d
	}
	for name, d := range all.ByName {
		if w.Own[name] == "" && w.MayRetire && d.InForce != "" && w.areGone(name, d.Versions, now) {
			putInForce(&d, "")
			all.ByName[name] = d
		}
	}
	return all, changed
}

// renew notes that the worker has a version, unless another worker has just done so.
func (w *Declarer) renew(d Declaration, digest string, now time.Time) (_ Declaration, changed bool) {
	own := Version{Digest: digest, SeenAt: now, Term: w.Term}
	i := d.positionOf(digest)
	if i >= 0 && now.Sub(d.Versions[i].SeenAt).Abs() < min(d.Versions[i].Term, w.Term)/4 {
		return d, false
	}
	d.Versions = slices.Clone(d.Versions)
	if i >= 0 {
		d.Versions[i] = own
		return d, true
	}
	if len(d.Versions) >= maxVersions {
		stalest := slices.MinFunc(d.Versions, func(a, b Version) int { return a.SeenAt.Compare(b.SeenAt) })
		d.Versions = slices.DeleteFunc(d.Versions, func(v Version) bool { return v.Digest == stalest.Digest })
	}
	d.Versions = append(d.Versions, own)
	return d, true
}

// Standing is what a worker knows of the declarations that are in force.
type Standing map[string]standing

type standing struct {
	revision int64
	// isLive says that some worker is known to have the version.
	isLive bool
}

// Standing returns what the worker knows after it has watched and decided.
func (w *Declarer) Standing(all Declarations, now time.Time) Standing {
	s := Standing{}
	for name, d := range all.ByName {
		isLive := false
		if i := d.positionOf(d.InForce); i >= 0 {
			v := d.Versions[i]
			isRenewed := w.watched[versionKey{name, v.Digest}].wasRenewed && !w.areGone(name, d.Versions[i:i+1], now)
			isLive = isRenewed || now.Sub(v.SeenAt) < v.Term
		}
		s[name] = standing{d.Revision, isLive}
	}
	return s
}

// Confirms reports whether a schedule may start its due times. A declared one must wait while it may be about to be
// changed or retired, as just after a deploy that had stopped all workers. The nil Standing confirms no declared one.
func (s Standing) Confirms(name string, state *State) bool {
	if !state.isInCode() {
		return true
	}
	known, isKnown := s[name]
	if !isKnown || known.revision < state.Revision {
		return s != nil // Another worker has declared it since.
	}
	return known.isLive && known.revision == state.Revision
}
