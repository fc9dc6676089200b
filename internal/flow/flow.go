// Package flow is the vocabulary of queues, priorities and limits that the parts of the engine share. It has no state.
//
// Each key of a limit has a record, which the engine keeps like an entity. The record gives out places, and package
// instance has its rules, in limit_turn.go.
package flow

import (
	"strconv"
	"strings"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/storage"
)

// PriorityOf returns the priority of a step or a start.
func PriorityOf(e *history.Event) int {
	if e.Priority == nil {
		return 0
	}
	return *e.Priority
}

// IsUsedBy reports whether a step or a start has a queue, a priority or a limit. Only a hub of the latest format may
// store such an event.
func IsUsedBy(e *history.Event) bool {
	hasQueue := e.Queue != "" && e.Queue != storage.DefaultQueueName
	return hasQueue || e.Priority != nil || e.Limit != nil
}

// Family names those whose activities share their turns in a queue. That is an instance without a parent, and its
// descendants. All such instances under one key of a limit are one family.
type Family string

// RecordPrefix starts the ID of the record of every key.
const RecordPrefix = ids.HubPrefix + "limit@"

// RecordsOf returns what the IDs of the records of one limit start with.
func RecordsOf(limitName string) string { return RecordPrefix + limitName + "@" }

// RecordID returns the ID of a key's record. It has a digest of the key, so that every store can hold it.
func RecordID(key *history.LimitKey) string { return RecordsOf(key.Name) + ids.Derive(key.Key) }

// IsRecord reports whether an ID is that of a key's record.
func IsRecord(id string) bool { return strings.HasPrefix(id, RecordPrefix) }

// RecordAddress returns the address for a message to a key's record.
func RecordAddress(key *history.LimitKey) history.Address {
	return history.Address{InstanceID: RecordID(key)}
}

// ActivityPlace returns the ID of the place of an activity's attempt. That of an instance's place has no colon.
func ActivityPlace(executionID string, step int) string {
	return executionID + ":" + strconv.Itoa(step)
}

// SplitActivityPlace is the inverse of [ActivityPlace]. It reports false for the place of an instance.
func SplitActivityPlace(id string) (executionID string, step int, isActivity bool) {
	colon := strings.LastIndexByte(id, ':')
	if colon < 0 {
		return "", 0, false
	}
	step, err := strconv.Atoi(id[colon+1:])
	return id[:colon], step, err == nil
}

// Use is how much of one key is used. Its JSON form is stored, as the Input of the status of the key's record.
//
//json:label stored/limit-use
type Use struct {
	Key     string `json:"key,omitzero"`
	InUse   int    `json:"inUse,omitzero"`
	Waiting int    `json:"waiting,omitzero"`
}
