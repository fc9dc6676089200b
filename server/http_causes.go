package server

import (
	"net/http"

	"github.com/taskhub-go/durable/internal/view"
	"github.com/taskhub-go/durable/taskhub"
)

//json:label http/causes
type causesReply struct {
	Groups  []view.CauseGroup `json:"groups"`
	Partial bool              `json:"partial"`
}

func (s *Server) listCauses(x *exchange) error {
	q, canMatch, err := x.filter()
	if err != nil {
		return err
	}
	var causes taskhub.Causes
	if canMatch {
		causes, err = s.hub.Causes(x.Context(), q, nil)
	}
	if err != nil {
		return err
	}
	groups := make([]view.CauseGroup, len(causes.Groups))
	for i, g := range causes.Groups {
		groups[i] = view.OfCauseGroup(g)
	}
	reply(x, http.StatusOK, causesReply{groups, causes.Partial})
	return nil
}
