package dashboard

import (
	"net/http"
	"slices"

	"github.com/taskhub-go/durable/internal/deadletter"
)

const lettersPerPage = 25

type deadLettersPage struct {
	Rows  []deadletter.Letter
	Pager pager
}

func (d *Dashboard) showDeadLetters(x *exchange) error {
	free, err := d.takeReadSlot(x)
	if err != nil {
		return err
	}
	rows, next, err := d.letters.Page(x.ctx, pageToken(x.query), lettersPerPage)
	free()
	if err != nil {
		return err
	}
	slices.SortStableFunc(rows, func(a, b deadletter.Letter) int { return b.Time.Compare(a.Time) })
	p := deadLettersPage{Rows: rows, Pager: pageByToken("dead-letters", nil, x.query["page"], next)}
	x.frame.Title = "Dead letters"
	return render(x, http.StatusOK, "deadletters", p)
}
