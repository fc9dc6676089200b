package server

import (
	"cmp"
	"encoding/json"
	"net/http"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/replay"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// The routes of entities.

// entity reads $ as the empty key, which a path cannot hold.
func (x *exchange) entity() (rawEntityID, error) {
	name, key := x.args[0], x.args[1]
	if key == "$" {
		key = ""
	}
	return rawEntityID(ids.Entity(name, key)), limit.CheckEntityName(name)
}

func (s *Server) signal(x *exchange) error {
	id, err := x.entity()
	if err = cmp.Or(err, checkSegment("entity key", id.Key())); err != nil {
		return err
	}
	send := func(input history.Payload) error {
		o := taskhub.SignalOptions{Key: x.key()}
		return taskhub.Signal(x.traced(), s.hub, rawOperation(x.text("op")), id, input, &o)
	}
	if x.sendsJSON() {
		return accepted(x, s.withJSON(x, send))
	}
	return accepted(x, s.withBody(x, func(text history.Payload) error {
		if !text.IsZero() {
			text = history.TextPayload(string(replay.Quote(text.Text())))
		}
		return send(text)
	}))
}

func (s *Server) deleteEntity(x *exchange) error {
	id, err := x.entity()
	if err == nil {
		err = taskhub.DeleteEntity(x.traced(), s.hub, id, &taskhub.SignalOptions{Key: x.key()})
	}
	return accepted(x, err)
}

func (s *Server) showEntity(x *exchange) error {
	id, err := x.entity()
	if err != nil {
		return err
	}
	e, err := taskhub.GetEntity(x.Context(), s.hub, id, nil)
	if err == nil {
		reply(x, http.StatusOK, replay.Embed(e.State))
	}
	return err
}

//json:label http/entity-name
type entityName struct {
	Name string `json:"name"`
	Key  string `json:"key"`
}

//json:label http/listed-entity
type listedEntity struct {
	ID      entityName      `json:"entityId"`
	Updated time.Time       `json:"lastOperationTime"`
	State   json.RawMessage `json:"state"`
	// Damage says why the state cannot be read.
	Damage string `json:"damage,omitzero"`
}

func (s *Server) listEntities(x *exchange) error {
	f := entityFilter{prefix: "@"}
	var errs [3]error
	f.from, errs[0] = x.moment("lastOperationTimeFrom")
	f.to, errs[1] = x.moment("lastOperationTimeTo")
	if len(x.args) > 0 {
		f.prefix, errs[2] = ids.Entity(x.args[0], ""), limit.CheckEntityName(x.args[0])
	}
	if err := cmp.Or(errs[:]...); err != nil {
		return err
	}
	return replyPage(s, x, f.listing(), func(in tracking.Instance, damage string) listedEntity {
		e := listedEntity{Updated: in.UpdatedAt, Damage: damage}
		e.ID.Name, e.ID.Key = ids.SplitEntity(in.ID)
		if x.flag("fetchState", false) {
			e.State = replay.Embed(in.Input)
		}
		return e
	})
}
