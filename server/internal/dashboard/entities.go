package dashboard

import (
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/tracking"
)

type entitiesPage struct {
	Name, Key string
	Rows      []tracking.Instance
	Pager     pager
}

func (d *Dashboard) showEntities(x *exchange) error {
	x.frame.Title = "Entities"
	p := entitiesPage{Name: strings.TrimSpace(x.query.Get("name")), Key: x.query.Get("key")}
	if p.Name == "" && p.Key != "" {
		return render(x, http.StatusBadRequest, "entities", p)
	}
	q := tracking.Query{IDPrefix: "@", Statuses: []history.Status{history.Running}}
	if p.Name != "" {
		q.IDPrefix = ids.Entity(p.Name, p.Key)
	}
	// The store's own rows leave a large state in its blob.
	page, err := d.store.Instances().Rows(x.ctx, q, pageToken(x.query), rowsPerPage)
	if errors.Is(err, tracking.ErrBadToken) {
		return limit.Refuse("the address has no valid page; open the entities again")
	}
	if err != nil {
		return err
	}
	for _, row := range page.Rows {
		p.Rows = append(p.Rows, row.Instance)
	}
	p.Pager = pageByToken("entities", url.Values{"name": {p.Name}, "key": {p.Key}}, x.query["page"], page.Next)
	return render(x, http.StatusOK, "entities", p)
}
