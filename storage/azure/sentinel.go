package azure

import (
	"encoding/json"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"

	"github.com/taskhub-go/durable/tracking"
)

// A record is one partition of the history table: a row for each event, rows for the seen set, and the sentinel, which
// holds the head. Every write to the partition is a transaction that includes the sentinel, under its ETag.
const (
	sentinelKey = "sentinel"
	// commitColumn holds the state.
	commitColumn = "Commit"
	// stampColumn and completeColumn are the framework's.
	stampColumn    = "CheckpointCompletedTimestamp"
	completeColumn = "IsCheckpointComplete"
)

// state is what the sentinel says of its partition. With the ETag it is also the record's revision, so that a commit
// needs no read.
//
//json:label azure/sentinel
type state struct {
	// ETag is the sentinel's, and is empty if there is no sentinel.
	ETag string `json:"etag,omitzero"`
	// Token is new with each commit.
	Token string `json:"token,omitzero"`
	// Base is new with each commit that changes or removes a row. While Base stays the same, so do the rows that an
	// earlier state counts.
	Base string `json:"base,omitzero"`
	// Stamp repeats stampColumn. The framework's workers change that column and not this field, which shows that they
	// have written.
	Stamp time.Time `json:"stamp,omitzero"`
	// Events counts the rows of events, and Loose the loose rows of the seen set.
	Events int `json:"events,omitzero"`
	Loose  int `json:"loose,omitzero"`
	// Spill is the folder of the blobs that only the rows of events point at.
	Spill string `json:"spill,omitzero"`
	backlog

	// DTFxRow is set only in the revision of a record that the framework wrote, and is the ETag of its status row.
	// Such a record may have any rows, and no sentinel.
	DTFxRow *string `json:"foreign,omitzero"`
}

func (s state) finished() bool { return s.backlog == backlog{} }

func (s state) revision() tracking.Revision {
	if s == (state{}) {
		return ""
	}
	return tracking.Revision(encode(s))
}

func stateOfRevision(v tracking.Revision) (state, error) {
	var s state
	if v == "" {
		return s, nil
	}
	if err := json.Unmarshal([]byte(v), &s); err != nil {
		return state{}, tracking.ErrConflict
	}
	return s, nil
}

// stateOf decodes a sentinel. Ours is false if the sentinel is missing, or if the framework was the last to write it.
func stateOf(sentinel tableRow) (s state, ours bool, _ error) {
	if !sentinel.has(commitColumn) {
		return state{}, false, nil
	}
	if err := json.Unmarshal([]byte(sentinel.text(commitColumn)), &s); err != nil {
		return state{}, false, corrupt(sentinel, commitColumn)
	}
	s.ETag = sentinel.etag()
	sameStamp := s.Stamp.Equal(sentinel.time(stampColumn))
	sameProgress := s.finished() == column[bool](sentinel, completeColumn)
	return s, sameStamp && sameProgress, nil
}

// sentinelIn returns nil if none of the rows is the sentinel.
func sentinelIn(rows []tableRow) tableRow {
	for _, row := range rows {
		if row.rowKey() == sentinelKey {
			return row
		}
	}
	return nil
}

// progress returns the write that stores s, and leaves the head as it is.
func (s state) progress(key string) write {
	stored := s
	stored.ETag = ""
	row := newRow(key, sentinelKey)
	row.setText(commitColumn, string(encode(stored)))
	row[completeColumn] = encode(s.finished())
	row.setTime(stampColumn, s.Stamp)
	return write{Action: aztables.TransactionTypeUpdateMerge, Row: row, etag: s.ETag}
}

// replacement returns the write that stores s with a new head.
func (s state) replacement(key string, head tracking.Head, spilled *spill) (write, error) {
	w := s.progress(key)
	w.Action = aztables.TransactionTypeUpdateReplace
	if s.ETag == "" {
		w.Action = aztables.TransactionTypeAdd
	}
	w.Row.setText("ExecutionId", head.Instance.ExecutionID)
	err := setExtra(w.Row, head, chunksAlone, spilled)
	return w, err
}

// head decodes the sentinel's head. The result has its revision even with an error.
func (s state) head(sentinel tableRow, read blobReader) (tracking.Head, error) {
	head, err := getExtra[tracking.Head](sentinel, read)
	head.Revision = s.revision()
	return head, err
}
