package dashboard

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/bulk"
	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// The page of causes reads up to tens of thousands of rows, so it is not refreshed by itself.

const (
	maxShownNames     = 30
	maxCausesPerName  = 8
	maxShownOfOneName = 200
)

type causesPage struct {
	Filter filter
	ReadAt time.Time
	// Partial says that there are more instances than were read.
	Partial         bool
	Failed, Stalled int
	// Names has the name with the most top-level instances first. OtherNames counts those that are left out.
	Names      []*nameCauses
	OtherNames int
}

// nameCauses is what is wrong with the instances of one name.
type nameCauses struct {
	Name string
	// TopLevel counts those of the instances that have no parent.
	Count, TopLevel int
	Causes          []causeRow
	// OtherCauses counts the smaller groups that are left out, and OtherCount their instances. Others leads to them.
	OtherCauses, OtherCount int
	Others                  string
}

type causeRow struct {
	taskhub.CauseGroup
	// List is the address of the group's instances.
	List    string
	Buttons []button
}

func (d *Dashboard) showCauses(x *exchange) error {
	p := causesPage{Filter: filterOf(x.query), ReadAt: time.Now()}
	q, err := p.Filter.query(p.ReadAt)
	if err != nil {
		return err
	}
	free, err := d.takeReadSlot(x)
	if err != nil {
		return err
	}
	causes, err := d.Hub.Causes(x.ctx, q, nil)
	free()
	if err != nil {
		return err
	}
	p.setCauses(causes, d.isReadOnly())
	x.frame.Title = "Problems"
	return render(x, http.StatusOK, "causes", p)
}

func (p *causesPage) setCauses(causes taskhub.Causes, isReadOnly bool) {
	p.Partial = causes.Partial
	maxCauses := maxCausesPerName
	if p.Filter.Name != "" {
		maxCauses = maxShownOfOneName
	}
	byName := map[string]*nameCauses{}
	for _, g := range causes.Groups {
		if g.Cause.Stalled {
			p.Stalled += g.Count
		} else {
			p.Failed += g.Count
		}
		ofName := p.Filter
		ofName.Name = words.FormatText(g.Name)
		name := byName[g.Name]
		if name == nil {
			name = &nameCauses{Name: g.Name, Others: Address("causes", ofName.values())}
			byName[g.Name] = name
			p.Names = append(p.Names, name)
		}
		name.Count += g.Count
		name.TopLevel += g.Count - g.Children
		if len(name.Causes) == maxCauses {
			name.OtherCauses++
			name.OtherCount += g.Count
			continue
		}
		name.Causes = append(name.Causes, newCauseRow(g, ofName, isReadOnly))
	}
	slices.SortStableFunc(p.Names, func(a, b *nameCauses) int {
		return cmp.Or(cmp.Compare(b.TopLevel, a.TopLevel), cmp.Compare(b.Count, a.Count))
	})
	p.OtherNames = max(len(p.Names)-maxShownNames, 0)
	p.Names = p.Names[:len(p.Names)-p.OtherNames]
}

// newCauseRow returns the row of a group, which is among the instances that f selects.
func newCauseRow(g taskhub.CauseGroup, f filter, isReadOnly bool) causeRow {
	f.Cause = g.Cause.ID
	f.Status = strings.ToLower(string(history.Failed))
	if g.Cause.Stalled {
		f.Status = stalledGroup
	}
	row := causeRow{CauseGroup: g, List: Address("", f.values())}
	if isReadOnly {
		return row
	}
	for _, verb := range usualRepairs(g) {
		row.Buttons = append(row.Buttons, button{Label: title(verb.Name), Link: bulkLink(confirmPage, verb, f)})
	}
	return row
}

// usualRepairs returns the verbs that a group gets buttons for. The list of its instances has the others.
func usualRepairs(g taskhub.CauseGroup) []*bulk.Verb {
	switch {
	case isEntity(tracking.Instance{ID: g.Example}):
		return nil
	case !g.Cause.Stalled && g.Children == g.Count:
		return nil
	case !g.Cause.Stalled:
		return []*bulk.Verb{bulk.Rewind, bulk.Restart}
	case bulk.HasStoppedRewind(tracking.Instance{Stalled: g.Cause.Pattern}):
		return []*bulk.Verb{bulk.Rewind, bulk.Terminate}
	default:
		return []*bulk.Verb{bulk.Terminate}
	}
}
