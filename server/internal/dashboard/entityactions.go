package dashboard

import (
	"context"
	"errors"

	"github.com/taskhub-go/durable/internal/flow"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// This file has the actions that end an entity, or the hub's own record of a limit's key.

// isUsersEntity leaves out the hub's own records, whose IDs look like those of entities.
func isUsersEntity(in tracking.Instance) bool { return isEntity(in) && !ids.IsHubRecord(in.ID) }

var terminateEntityAction = action{
	Verb:  "terminate-entity",
	Label: "Terminate",
	About: "The operations that wait for it fail, and its lock is broken, even if the holder is still at work. " +
		"Waiting signals become dead letters. The entity keeps its state, and runs the operations that come later.",
	Irreversible: true,
	Fields:       []field{{Name: "reason", Label: "Reason", Kind: "text", Hint: "The callers get it in their error."}},
	notice:       "Asked to terminate.",
	isOffered:    func(in tracking.Instance) bool { return isUsersEntity(in) && in.Status.Live() },
	do:           terminate,
}

var deleteEntityAction = action{
	Verb:  "delete-entity",
	Label: "Delete",
	About: "Its state is deleted for good. A later operation finds a new entity. " +
		"If it is stalled, is locked or has operations waiting, terminate it first.",
	Irreversible: true,
	notice:       "The entity was deleted.",
	ifGone:       "The entity is already gone, so nothing more was done.",
	isOffered:    isUsersEntity,
	do: func(ctx context.Context, hub *taskhub.Hub, f form) (string, error) {
		err := hub.Purge(ctx, f.id, &taskhub.PurgeOptions{EntityState: true, Expect: f.shownRun})
		if errors.Is(err, taskhub.ErrLive) {
			return "", limit.Refuse("the entity is locked or has operations waiting, so it was not deleted; " +
				"terminate it, and delete it once a worker has done that")
		}
		return link("entities"), err
	},
}

var terminateLimitRecordAction = action{
	Verb:  "terminate-limit-record",
	Label: "Terminate",
	About: "This is the hub's own record of one key of a limit. It forgets who holds its places and who waits, " +
		"so the bound may be exceeded until the holders have ended. " +
		"Run the command doctor --repair afterwards, so that those who wait ask again.",
	Irreversible: true,
	notice:       "Asked to terminate.",
	isOffered:    func(in tracking.Instance) bool { return flow.IsRecord(in.ID) && in.Stalled != "" },
	do:           terminate,
}

// removalLinks returns the addresses of the forms that terminate and purge an ID, whatever kind of thing has it.
// The record of a limit's key has no form that purges it.
func removalLinks(id string) (terminateLink, purgeLink string) {
	formLink := func(verb string) string { return link(actionPage, "do", verb, "id", id) }
	switch {
	case flow.IsRecord(id):
		return formLink(terminateLimitRecordAction.Verb), ""
	case ids.IsEntity(id):
		return formLink(terminateEntityAction.Verb), formLink(deleteEntityAction.Verb)
	default:
		return formLink("terminate"), formLink("purge")
	}
}
