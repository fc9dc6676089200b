package history

import (
	"strings"
	"time"
)

// Address names an instance, and optionally narrows it to one run.
//
//json:label stored/address
type Address struct {
	InstanceID string `json:"instanceId,omitzero"`
	// Incarnation names the instance from its start until it is purged or its
	// ID is reused. It survives continue-as-new. Empty means whichever is live.
	Incarnation string `json:"incarnation,omitzero"`
	// ExecutionID names one history. Empty means whichever is current.
	ExecutionID string `json:"executionId,omitzero"`
}

// Parent is the step that started a child orchestration, and that gets its outcome.
//
//json:label stored/parent
type Parent struct {
	Address
	Name string `json:"name,omitzero"`
	Step int    `json:"step,omitzero"`
	// Ancestors holds the incarnations of the parent's own ancestors, from the root down and with
	// spaces between them. It has at most the first eight.
	Ancestors string `json:"ancestors,omitzero"`
	// Places names the ancestors that hold places under limits, which the child may borrow: for each key at most the
	// nearest eight. It has pairs of a key's digest and an incarnation, with a colon inside each and spaces between
	// them.
	Places string `json:"places,omitzero"`
	// RootKey is the digest of the key of the root's limit, if the root has one.
	RootKey string `json:"rootKey,omitzero"`
	// Unshielded says that a cancel of the parent is to reach the child, even from a later execution.
	Unshielded bool `json:"unshielded,omitzero"`
	// AtEnd and BeginBy are as in the step's [Event]. They say when the child is no longer to begin.
	AtEnd   bool      `json:"atEnd,omitzero"`
	BeginBy time.Time `json:"beginBy,omitzero"`
	// CalledAt orders the calls that the parent's executions make under one ID, even if their workers' clocks differ.
	// It is zero for a child whose ID was generated.
	CalledAt time.Time `json:"calledAt,omitzero"`
}

// Lineage returns the incarnations of the parent and of the ancestors that it records. It is empty for nil.
func (p *Parent) Lineage() []string {
	if p == nil {
		return nil
	}
	return strings.Fields(p.Ancestors + " " + p.Incarnation)
}
