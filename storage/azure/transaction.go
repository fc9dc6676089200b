package azure

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"
)

const (
	// transactionWrites is the service's bound on the writes of a transaction.
	transactionWrites    = 100
	writesBesideSentinel = transactionWrites - 1
	// bytesBesideSentinel is what is left of a transaction's 4 MiB by a sentinel, which takes up to 1 MiB.
	bytesBesideSentinel = 3<<20 - 64<<10
)

// write is one part of a transaction. Its JSON form is stored, in a journal.
//
//json:label azure/write
type write struct {
	Action aztables.TransactionType `json:"action"`
	Row    tableRow                 `json:"entity"`
	// etag is the write's condition, unless it is empty. No write in a journal has one.
	etag string
}

func upsert(row tableRow) write {
	return write{Action: aztables.TransactionTypeInsertReplace, Row: row}
}

func remove(partitionKey, rowKey string) write {
	return write{Action: aztables.TransactionTypeDelete, Row: newRow(partitionKey, rowKey)}
}

// size bounds the bytes that a write takes in a request.
func (w write) size() int {
	const (
		headerBytes      = 2048
		urlBytesPerByte  = len("%XX")
		punctuationBytes = len(`"":,`)
		// The SDK encodes each column again, and then escapes <, > and &.
		escapeBytes = len(`\u003c`) - len("<")
	)
	n := headerBytes + urlBytesPerByte*len(w.Row["PartitionKey"])
	for name, value := range w.Row {
		n += len(name) + len(value) + punctuationBytes
		for _, escaped := range []string{"<", ">", "&"} {
			n += escapeBytes * bytes.Count(value, []byte(escaped))
		}
	}
	return n
}

// countThatFit returns how many of the first writes fit in a transaction beside a sentinel. The first always does.
func countThatFit(writes []write) int {
	size := 0
	for i, w := range writes {
		size += w.size()
		isTooLarge := i > 0 && size > bytesBesideSentinel
		if i == writesBesideSentinel || isTooLarge {
			return i
		}
	}
	return len(writes)
}

func fitsInTransaction(writes []write) bool { return countThatFit(writes) == len(writes) }

// transact applies all of the writes, which are to one partition, or none. It returns the new ETag of the first.
func (t table) transact(ctx context.Context, writes []write) (etag string, _ error) {
	actions := make([]aztables.TransactionAction, len(writes))
	for i, w := range writes {
		actions[i] = aztables.TransactionAction{
			ActionType: w.Action,
			Entity:     encode(w.Row),
			IfMatch:    unlessZero(azcore.ETag(w.etag)),
		}
	}
	// fixTableRequest returns every reply as an error, so that the SDK does not parse it.
	_, err := t.client.SubmitTransaction(ctx, actions, nil)
	if err == nil {
		return "", errors.New("a transaction has had no answer")
	}
	r, answered := errors.AsType[*reply](err)
	if !answered {
		return "", safeError(err)
	}
	etag, err = r.outcome(len(writes))
	if err != nil {
		return "", err
	}
	// Without an ETag, the next write would be unconditional.
	if etag == "" && writes[0].Action != aztables.TransactionTypeDelete {
		return "", fmt.Errorf("%s answered a transaction without an ETag", r.host)
	}
	return etag, nil
}

// reply is the service's answer to a transaction, whether that has succeeded or not.
//
// It travels as an error, to get past the SDK's reader. That reader reports neither the ETags nor the cause of a
// refusal, takes a part that it cannot read for a success, and panics on an empty body.
type reply struct {
	host    string
	results []writeResult
}

func (r *reply) Error() string { return "an answer from " + r.host }

// replyAsError returns a *reply, unless the body cannot be read.
func replyAsError(resp *http.Response) error {
	body, err := runtime.Payload(resp)
	if err != nil {
		return err
	}
	results := readResults(resp.Header.Get("Content-Type"), bytes.NewReader(body))
	return &reply{host: resp.Request.URL.Host, results: results}
}

// outcome returns the ETag of the first write, or the refusal. A transaction has succeeded only if the reply says so
// of every write.
func (r *reply) outcome(writes int) (etag string, _ error) {
	for _, result := range r.results {
		if result.status >= http.StatusMultipleChoices {
			return "", &refusal{
				host:       r.host,
				status:     result.status,
				code:       codeIn(result.body),
				writeIndex: writeIndexIn(result.body),
			}
		}
	}
	if len(r.results) != writes {
		return "", fmt.Errorf("%s answered for %d writes of a transaction of %d", r.host, len(r.results), writes)
	}
	return r.results[0].etag, nil
}

// writeIndex finds the number that starts the message of a refusal, in JSON or XML.
var writeIndex = regexp.MustCompile(`(?:"value"\s*:\s*"|<Message>)(\d+):`)

func writeIndexIn(body []byte) int {
	match := writeIndex.FindSubmatch(body)
	if match == nil {
		return 0
	}
	index, _ := strconv.Atoi(string(match[1])) // The match has only digits.
	return index
}

// writeResult is one of the HTTP responses inside a reply. A reply has one for each write, or one for the refusal.
type writeResult struct {
	status int
	etag   string
	body   []byte
}

// readResults returns the responses in a multipart body, and in the multipart bodies nested in it. It leaves out any
// that it cannot read, so a damaged reply has too few to pass for a success.
func readResults(contentType string, body io.Reader) []writeResult {
	_, params, err := mime.ParseMediaType(contentType)
	if err != nil {
		return nil
	}
	var results []writeResult
	parts := multipart.NewReader(body, params["boundary"])
	for {
		part, err := parts.NextRawPart()
		if err != nil {
			return results
		}
		partType := part.Header.Get("Content-Type")
		if strings.HasPrefix(partType, "multipart/") {
			results = append(results, readResults(partType, part)...)
		} else if result, ok := readResult(part); ok {
			results = append(results, result)
		}
	}
}

// resultBufferBytes holds the headers of a usual response. The default size would cost 4 KiB for each write.
const resultBufferBytes = 512

func readResult(part io.Reader) (writeResult, bool) {
	// The line break before a boundary belongs to the boundary, but may also be the one that ends the headers.
	text := io.MultiReader(part, strings.NewReader("\r\n"))
	resp, err := http.ReadResponse(bufio.NewReaderSize(text, resultBufferBytes), nil)
	if err != nil {
		return writeResult{}, false
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body) // A refusal that is cut off is still a refusal.
	return writeResult{status: resp.StatusCode, etag: resp.Header.Get("ETag"), body: body}, resp.Proto == "HTTP/1.1"
}
