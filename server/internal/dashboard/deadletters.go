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
	rows, next, err := d.readDeadLetters(x, pageToken(x.query))
	if err != nil {
		return err
	}
	slices.SortStableFunc(rows, func(a, b deadletter.Letter) int { return b.Time.Compare(a.Time) })
	p := deadLettersPage{Rows: rows, Pager: pageByToken("dead-letters", nil, x.query["page"], next)}
	x.frame.Title = "Dead letters"
	return render(x, http.StatusOK, "deadletters", p)
}

func (d *Dashboard) readDeadLetters(x *exchange, token string) (_ []deadletter.Letter, next string, _ error) {
	free, err := d.takeReadSlot(x)
	if err != nil {
		return nil, "", err
	}
	defer free()
	return d.letters.Page(x.ctx, token, lettersPerPage)
}
