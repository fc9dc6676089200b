package azure

import (
	"encoding/json"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"

	"github.com/taskhub-go/durable/tracking"
)

// A record is one partition of the history table: a row for each event, rows for
// the seen set, and the sentinel, which holds the head. Every write to the partition
// is a transaction that holds the sentinel under its ETag.
const (
	sentinelKey  = "sentinel"
	commitColumn = "Commit"
	stampColumn  = "CheckpointCompletedTimestamp"
)

// state is the sentinel's account of its partition. With the ETag it is also the
// record's version, so that a commit needs no read.
//
//json:label azure/sentinel
type state struct {
	ETag string `json:"etag,omitzero"`
	// Token is new with each commit, and Base with each that changes or removes
	// a row. While Base stays the same, so do the rows that an earlier state counts.
	Token string `json:"token,omitzero"`
	Base  string `json:"base,omitzero"`
	// Stamp repeats stampColumn. The framework's workers change that and leave ours standing.
	Stamp time.Time `json:"stamp,omitzero"`
	// Events and Loose count the rows of events, and of recently seen IDs.
	Events int `json:"events,omitzero"`
	Loose  int `json:"loose,omitzero"`
	// Spill is the folder of the blobs that only the rows of events point at.
	Spill string `json:"spill,omitzero"`
	backlog

	// DTFxRow marks the version of a record that the framework wrote, and then holds
	// the ETag of its status row. Such a record may have any rows, and no sentinel.
	DTFxRow *string `json:"foreign,omitzero"`
}

// backlog is what a commit that was too large for one transaction has left to do.
//
//json:label azure/backlog
type backlog struct {
	// Journal is a blob of Writes writes, of which the first Done are applied.
	Journal string `json:"journal,omitzero"`
	Writes  int    `json:"writes,omitzero"`
	Done    int    `json:"done,omitzero"`
	// Trim says that there may be rows of events past the end.
	Trim bool `json:"trim,omitzero"`
	// Stale is a folder of blobs to delete.
	Stale string `json:"stale,omitzero"`
}

func (s state) finished() bool { return s.backlog == backlog{} }

func (s state) version() tracking.Revision {
	if s == (state{}) {
		return ""
	}
	return tracking.Revision(encode(s))
}

func stateOfVersion(v tracking.Revision) (s state, err error) {
	if v != "" && json.Unmarshal([]byte(v), &s) != nil {
		return s, tracking.ErrConflict
	}
	return s, nil
}

// stateOf reports false unless the sentinel exists and we were the last to write it.
func stateOf(sentinel tableRow) (s state, ours bool, err error) {
	if !sentinel.has(commitColumn) {
		return state{}, false, nil
	}
	if json.Unmarshal([]byte(sentinel.text(commitColumn)), &s) != nil {
		return state{}, false, corrupt(sentinel, commitColumn)
	}
	s.ETag = sentinel.etag()
	return s, s.Stamp.Equal(sentinel.time(stampColumn)) && s.finished() == column[bool](sentinel, "IsCheckpointComplete"), nil
}

// progress returns the write that stores s, and leaves the head as it is.
func (s state) progress(key string) write {
	w := write{Action: aztables.TransactionTypeUpdateMerge, Row: newRow(key, sentinelKey), etag: s.ETag}
	s.ETag = ""
	w.Row.setText(commitColumn, string(encode(s)))
	w.Row["IsCheckpointComplete"] = encode(s.finished())
	w.Row.setTime(stampColumn, s.Stamp)
	return w
}

// replacement returns the write that stores s with a new head.
func (s state) replacement(key string, head tracking.Head, blobs *spill) (write, error) {
	w := s.progress(key)
	w.Action = aztables.TransactionTypeUpdateReplace
	if s.ETag == "" {
		w.Action = aztables.TransactionTypeAdd
	}
	w.Row.setText("ExecutionId", head.Instance.ExecutionID)
	return w, setExtra(w.Row, head, chunksAlone, blobs)
}

func (s state) head(sentinel tableRow, read fetch) (tracking.Head, error) {
	head, err := getExtra[tracking.Head](sentinel, read)
	head.Revision = s.version()
	return head, err
}
