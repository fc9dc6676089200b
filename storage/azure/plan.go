package azure

import (
	"cmp"
	"slices"

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// plan is a change, as the writes that make it. Making one does no I/O.
type plan struct {
	key  string
	head tracking.Head
	next state // with the old ETag
	// writes are those to other rows than the sentinel, but for the surplus,
	// which is the range of events to delete.
	writes  []write
	surplus [2]int
	// rows and own are the blobs of the events, and of the rest.
	rows, own spill
}

// newPlan takes the rows of the seen set that repacks has asked for.
func newPlan(id string, old state, c tracking.Change, seen []tableRow, read fetch) (*plan, error) {
	p := &plan{key: storage.EscapeID(id), head: c.Head, next: old, surplus: [2]int{c.Head.Length, old.Events}}
	p.next.Token, p.next.Stamp, p.next.Events, p.next.DTFxRow = ids.New(), ids.Now(), c.Head.Length, nil
	p.next.Trim = old.DTFxRow != nil // the framework leaves rows of earlier executions
	if c.Keep() < old.Events || old.Base == "" || repacks(old, c) != "" {
		p.next.Base = p.next.Token
	}
	p.own.folder = blobFolder(id, c.Head.Instance)
	if err := p.addEvents(old, c); err != nil {
		return nil, err
	}
	if repacks(old, c) != "" {
		writes, err := repack(p.key, p.next.Token, seen, c, read, &p.own)
		p.writes, p.next.Loose = append(p.writes, writes...), 0
		return p, err
	}
	if len(c.Seen) == 0 {
		return p, nil
	}
	row := newRow(p.key, looseKey(old.Loose))
	p.writes, p.next.Loose = append(p.writes, upsert(row)), old.Loose+1
	return p, setExtra(row, c.Seen, chunksAlone, &p.own)
}

func (p *plan) addEvents(old state, c tracking.Change) error {
	execution := c.Head.Instance.ExecutionID
	p.rows.folder = p.own.folder + "rows-" + ids.Derive(execution)[:16] + "/"
	if c.Keep() > 0 {
		p.rows.folder = cmp.Or(old.Spill, p.rows.folder)
	} else if old.Spill != p.rows.folder {
		p.next.Spill, p.next.Stale = "", old.Spill
	}
	for i, e := range c.Events {
		row, err := eventRow(p.key, c.Keep()+i, execution, e, &p.rows)
		if err != nil {
			return err
		}
		p.writes = append(p.writes, upsert(row))
	}
	if len(p.rows.blobs) > 0 {
		p.next.Spill = p.rows.folder
	}
	return nil
}

// opening is the transaction that commits a plan, and what must be stored before it.
type opening struct {
	state  state
	writes []write
	blobs  []storage.Blob
}

// open puts as much as fits beside the sentinel, and the rest in its backlog.
// The surplus is left to that too, unless it is known to be there.
func (p *plan) open(surplusKnown bool) (opening, error) {
	o := opening{state: p.next, writes: p.writes}
	if from, to := p.surplus[0], p.surplus[1]; from < to && !o.state.Trim {
		all := slices.Clip(p.writes)
		for n := from; n < min(to, from+transactionWrites); n++ {
			all = append(all, remove(p.key, eventKey(n)))
		}
		o.state.Trim = !surplusKnown || fitting(all) < len(all)
		if !o.state.Trim {
			o.writes = all
		}
	}
	if fitting(o.writes) < len(o.writes) {
		o.state.Journal, o.state.Writes = p.own.folder+"journal-"+p.next.Token+".json.gz", len(o.writes)
		o.blobs, o.writes = []storage.Blob{{Name: o.state.Journal, Data: storage.Compress(encode(o.writes))}}, nil
	}
	sentinel, err := o.state.replacement(p.key, p.head, &p.own)
	o.writes, o.blobs = append([]write{sentinel}, o.writes...), slices.Concat(o.blobs, p.rows.blobs, p.own.blobs)
	return o, err
}
