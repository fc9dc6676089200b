// Package history is the vocabulary that every part of a hub shares: events,
// the messages that carry them, payloads, failures and statuses.
//
// An execution's history is a list of episodes. Each opens with
// [OrchestratorStarted], lists the events that arrived and then the steps that
// the orchestration took in answer, and closes with [OrchestratorCompleted].
// Events after the last episode have arrived but have not been played yet,
// because the instance is stalled or suspended, or its start time has not come.
// An entity has no history.
//
// The JSON form of these types is a stored format. It only ever gains fields
// and kinds, so a store may keep events as JSON.
package history
