package view

import (
	"time"

	"github.com/taskhub-go/durable/taskhub"
)

// CauseGroup is the instances of one name that have failed, or are stalled, for one cause.
//
//json:label view/cause-group
type CauseGroup struct {
	Name     string    `json:"name"`
	Cause    string    `json:"cause"`
	Stalled  bool      `json:"stalled"`
	Type     string    `json:"type,omitzero"`
	Pattern  string    `json:"pattern"`
	Count    int       `json:"count"`
	Children int       `json:"children"`
	First    time.Time `json:"firstTime"`
	Last     time.Time `json:"lastTime"`
	Example  string    `json:"exampleInstanceId"`
}

// OfCauseGroup returns the view of a group.
func OfCauseGroup(g taskhub.CauseGroup) CauseGroup {
	return CauseGroup{
		Name:     g.Name,
		Cause:    g.Cause.ID,
		Stalled:  g.Cause.Stalled,
		Type:     g.Cause.Type,
		Pattern:  g.Cause.Pattern,
		Count:    g.Count,
		Children: g.Children,
		First:    g.First,
		Last:     g.Last,
		Example:  g.Example,
	}
}
