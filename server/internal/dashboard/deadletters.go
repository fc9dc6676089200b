package dashboard

import (
	"cmp"
	"errors"
	"net/http"
	"slices"

	"github.com/taskhub-go/durable/internal/deadletter"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/words"
)

const (
	lettersPerPage = 25
	letterIsGone   = "The dead letter was already retried or dropped, so nothing more was done."
)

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
	read := func(token string, wanted int) ([]deadletter.Letter, string, error) {
		return d.letters.Page(x.ctx, token, wanted)
	}
	return fillPage(token, lettersPerPage, maxReadsPerPage, read)
}

// describeDeadLetter names the message in place of its ID, which tells a person nothing.
func describeDeadLetter(d *Dashboard, x *exchange, p *formPage) error {
	free, err := d.takeReadSlot(x)
	if err != nil {
		return err
	}
	defer free()
	letter, err := d.letters.Get(x.ctx, p.Subject)
	if errors.Is(err, storage.ErrNoBlob) {
		return limit.Refuse(letterIsGone)
	}
	if err != nil {
		return err
	}
	p.Subject = cmp.Or(letter.Name, string(letter.Kind), "a message that cannot be decoded")
	if letter.Name != "" {
		p.Facts = append(p.Facts, fact{Label: "Kind of message", Text: string(letter.Kind)})
	}
	if letter.InstanceID != "" {
		p.Facts = append(p.Facts, fact{Label: "For", InstanceID: letter.InstanceID})
	}
	p.Facts = append(p.Facts, fact{Label: "Why it was set aside", Text: letter.Reason})
	if !letter.Unreadable {
		p.Facts = append(p.Facts, fact{Label: "When", Text: words.FormatTime(letter.Time)})
	}
	return nil
}
