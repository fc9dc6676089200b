package server

import (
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

// This file has the routes of entities.

// entityID reads a name and a key from the route's arguments. A path cannot hold the empty key, so $ stands for it.
func (x *exchange) entityID() (rawEntityID, error) {
	name, key := x.args[0], x.args[1]
	if key == "$" {
		key = ""
	}
	return rawEntityID(ids.Entity(name, key)), limit.CheckEntityName(name)
}

func (s *Server) signal(x *exchange) error {
	id, err := x.entityID()
	if err != nil {
		return err
	}
	if err := checkSegment("entity key", id.Key()); err != nil {
		return err
	}
	send := func(input history.Payload) error {
		o := taskhub.SignalOptions{Key: x.idempotencyKey()}
		return taskhub.Signal(x.tracedContext(), s.hub, rawOperation(x.text("op")), id, input, &o)
	}
	if x.sendsJSON() {
		err = s.withJSON(x, send)
	} else {
		err = s.withBody(x, func(text history.Payload) error { return send(asJSONString(text)) })
	}
	return replyAccepted(x, err)
}

func asJSONString(text history.Payload) history.Payload {
	if text.IsZero() {
		return text
	}
	return history.TextPayload(string(replay.Quote(text.Text())))
}

func (s *Server) deleteEntity(x *exchange) error {
	id, err := x.entityID()
	if err != nil {
		return err
	}
	err = taskhub.DeleteEntity(x.tracedContext(), s.hub, id, &taskhub.SignalOptions{Key: x.idempotencyKey()})
	return replyAccepted(x, err)
}

func (s *Server) showEntity(x *exchange) error {
	id, err := x.entityID()
	if err != nil {
		return err
	}
	e, err := taskhub.GetEntity(x.Context(), s.hub, id, nil)
	if err != nil {
		return err
	}
	reply(x, http.StatusOK, replay.Embed(e.State))
	return nil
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
	from, to, err := x.timeRange("lastOperationTimeFrom", "lastOperationTimeTo")
	if err != nil {
		return err
	}
	f := entityFilter{idPrefix: entityPrefix, from: from, to: to}
	if len(x.args) > 0 {
		name := x.args[0]
		if err := limit.CheckEntityName(name); err != nil {
			return err
		}
		f.idPrefix = ids.Entity(name, "")
	}
	return replyPage(s, x, f.pageRequest(), func(in tracking.Instance, damage string) listedEntity {
		e := listedEntity{Updated: in.UpdatedAt, Damage: damage}
		e.ID.Name, e.ID.Key = ids.SplitEntity(in.ID)
		if x.flag("fetchState", false) {
			e.State = replay.Embed(in.Input)
		}
		return e
	})
}
