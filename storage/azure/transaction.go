package azure

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"
)

// The service's bounds on a transaction. The one on size leaves room for the
// sentinel, which takes up to 1 MiB of the 4 MiB.
const (
	transactionWrites = 100
	transactionBytes  = 3<<20 - 64<<10
)

// write is one part of a transaction. Its JSON form is stored, in a journal.
//
//json:label azure/write
type write struct {
	Action aztables.TransactionType `json:"action"`
	Row    tableRow                 `json:"entity"`
	etag   string
}

func upsert(e tableRow) write { return write{Action: aztables.TransactionTypeInsertReplace, Row: e} }

func remove(partitionKey, rowKey string) write {
	return write{Action: aztables.TransactionTypeDelete, Row: newRow(partitionKey, rowKey)}
}

// size bounds the bytes that a write takes in a request: its headers and URL, and
// its columns as the SDK encodes them again.
func (w write) size() int {
	n := 2048 + 3*len(w.Row["PartitionKey"])
	for name, value := range w.Row {
		n += len(name) + len(value) + 4
		for _, escaped := range []string{"<", ">", "&"} {
			n += 5 * bytes.Count(value, []byte(escaped))
		}
	}
	return n
}

// fitting returns how many of the first writes fit in a transaction beside a sentinel.
func fitting(writes []write) int {
	size := 0
	for i, w := range writes {
		size += w.size()
		if i == transactionWrites-1 || (size > transactionBytes && i > 0) {
			return i
		}
	}
	return len(writes)
}

// transact applies all of the writes, which are to one partition, or none. It
// returns the new ETag of the first. A refusal names the write that caused it.
func (t table) transact(ctx context.Context, writes []write) (etag string, err error) {
	actions := make([]aztables.TransactionAction, len(writes))
	for i, w := range writes {
		actions[i] = aztables.TransactionAction{ActionType: w.Action, Entity: encode(w.Row), IfMatch: unlessZero(azcore.ETag(w.etag))}
	}
	_, err = t.client.SubmitTransaction(ctx, actions, nil)
	r, answered := errors.AsType[*reply](err)
	if !answered {
		return "", cmp.Or(explain(err), errors.New("a transaction has had no answer"))
	}
	// Without an ETag, the next write would be unconditional.
	etag, err = readOutcome(r.host, r.body, len(writes))
	if err == nil && etag == "" && writes[0].Action != aztables.TransactionTypeDelete {
		return "", fmt.Errorf("%s answered a transaction without an ETag", r.host)
	}
	return etag, err
}

// reply is the answer to a transaction. It travels as an error, past the SDK's reader: that reports neither
// the ETags nor the cause of a refusal, takes a part that it cannot read for success, and panics on an empty body.
type reply struct {
	host string
	body []byte
}

func (r *reply) Error() string { return "an answer from " + r.host }

func intercept(resp *http.Response, err error) (*http.Response, error) {
	if err != nil || resp.StatusCode >= http.StatusMultipleChoices {
		return resp, err
	}
	body, err := runtime.Payload(resp)
	return nil, cmp.Or(err, error(&reply{resp.Request.URL.Host, body}))
}

// The body is a multipart message with one HTTP response for each write, or one for the refusal.
var (
	statusLine = regexp.MustCompile(`\nHTTP/1\.1 (\d{3}) `)
	etagLine   = regexp.MustCompile(`(?mi)^ETag: *(.*?)\r?$`)
	position   = regexp.MustCompile(`(?:"value"\s*:\s*"|<Message>)(\d+):`)
)

func readOutcome(host string, body []byte, writes int) (etag string, err error) {
	parts := statusLine.FindAllSubmatchIndex(body, -1)
	for _, part := range parts {
		if status, _ := strconv.Atoi(string(body[part[2]:part[3]])); status >= http.StatusMultipleChoices {
			r := &refusal{host: host, status: status, code: codeIn(body[part[0]:])}
			if match := position.FindSubmatch(body[part[0]:]); match != nil {
				r.write, _ = strconv.Atoi(string(match[1]))
			}
			return "", r
		}
	}
	if len(parts) != writes {
		return "", fmt.Errorf("%s answered for %d writes of a transaction of %d", host, len(parts), writes)
	}
	if len(parts) > 1 {
		body = body[:parts[1][0]]
	}
	if match := etagLine.FindSubmatch(body); match != nil {
		etag = string(match[1])
	}
	return etag, nil
}
