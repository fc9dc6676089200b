package dashboard

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/tracking"
)

// entityFilter selects entities, as a person has written it. Key is the start of a key.
type entityFilter struct{ Name, Key string }

func entityFilterOf(query url.Values) entityFilter {
	return entityFilter{Name: strings.TrimSpace(query.Get("name")), Key: strings.TrimSpace(query.Get("key"))}
}

type entitiesPage struct {
	entityFilter
	Rows  []tracking.Instance
	Pager pager
}

func (d *Dashboard) showEntities(x *exchange) error {
	x.frame.Title = "Entities"
	p := entitiesPage{entityFilter: entityFilterOf(x.query)}
	if p.Name == "" && p.Key != "" {
		return render(x, http.StatusBadRequest, "entities", p)
	}
	rows, next, err := d.readEntities(x.ctx, p.entityFilter, pageToken(x.query))
	if err != nil {
		return err
	}
	p.Rows = rows
	p.Pager = pageByToken("entities", valuesOf("name", p.Name, "key", p.Key), x.query[trailParameter], next)
	return render(x, http.StatusOK, "entities", p)
}

func (d *Dashboard) readEntities(
	ctx context.Context, f entityFilter, token string,
) (entities []tracking.Instance, next string, _ error) {
	q := tracking.Query{IDPrefix: "@", Statuses: []history.Status{history.Running}}
	if f.Name != "" {
		q.IDPrefix = ids.Entity(words.ParseText(f.Name), words.ParseText(f.Key))
	}
	read := func(token string, wanted int) ([]tracking.Row, string, error) {
		// The store's own rows leave a large state in its blob.
		page, err := d.store.Instances().Rows(ctx, q, token, wanted)
		return page.Rows, page.Next, err
	}
	rows, next, err := fillPage(token, rowsPerPage, maxReadsPerPage, read)
	if errors.Is(err, tracking.ErrBadToken) {
		return nil, "", limit.Refuse("the address has no valid page; open the entities again")
	}
	for _, row := range rows {
		entities = append(entities, row.Instance)
	}
	return entities, next, err
}
