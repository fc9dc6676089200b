package azure

import (
	"errors"
	"strings"
	"testing"

	"github.com/taskhub-go/durable/internal/testkit/corpus"
	"github.com/taskhub-go/durable/tracking"
)

// These are the parts of a reply, each with the boundary before it.
const (
	partStart   = "--c\r\nContent-Type: application/http\r\n\r\n"
	donePart    = partStart + "HTTP/1.1 204 No Content\r\nETag: W/\"1\"\r\n\r\n\r\n"
	refusedPart = partStart + "HTTP/1.1 412 No\r\n\r\n" + `{"code":"ConditionNotMet","value":"1:x"}` + "\r\n"
)

// inChangeSet returns the body of a reply that has these parts.
func inChangeSet(parts ...string) string {
	const start, end = "--b\r\nContent-Type: multipart/mixed; boundary=c\r\n\r\n", "--c--\r\n--b--\r\n"
	return start + strings.Join(parts, "") + end
}

// outcomeOf reads the body of a reply to a transaction of two writes.
func outcomeOf(body string) (etag string, _ error) {
	r := reply{host: "host", results: readResults("multipart/mixed; boundary=b", strings.NewReader(body))}
	return r.outcome(2)
}

func TestTransactionReplyGivesTheFirstETag(t *testing.T) {
	second := strings.Replace(donePart, `"1"`, `"2"`, 1)
	whole := inChangeSet(donePart, second)
	for what, body := range map[string]string{
		"a whole reply": whole,
		"a reply whose headers end at the boundary": strings.ReplaceAll(whole, "\r\n\r\n\r\n", "\r\n\r\n"),
	} {
		same(t, "ETag of "+what, must(outcomeOf(body))(t), `W/"1"`)
	}
}

func TestTransactionReplyNamesTheRefusedWrite(t *testing.T) {
	for what, body := range map[string]string{
		"in a change set":      inChangeSet(refusedPart),
		"outside a change set": strings.Replace(refusedPart, "--c", "--b", 1) + "--b--\r\n",
	} {
		_, err := outcomeOf(body)
		refused(t, asConflict(err), tracking.ErrConflict, "412 ConditionNotMet")
		r, _ := errors.AsType[*refusal](err)
		same(t, "index of a write refused "+what, r.writeIndex, 1)
	}
}

func TestTransactionReplyThatIsCutOffIsNoSuccess(t *testing.T) {
	whole := inChangeSet(donePart, donePart)
	for length := range strings.Index(whole, "--c--") + 1 {
		_, err := outcomeOf(whole[:length])
		refused(t, err, nil, "writes of a transaction of 2")
	}
}

// A transaction counts as done only if each of its writes is answered for.
func FuzzTransactionReply(f *testing.F) {
	samples := []string{
		inChangeSet(donePart, donePart),
		inChangeSet(donePart, refusedPart),
		inChangeSet(refusedPart),
		inChangeSet(donePart),
	}
	corpus.Fuzz(f, func(t *testing.T, text string) {
		_, err := outcomeOf(text)
		lacksAnswers := strings.Count(text, "\nHTTP/1.1 ") < 2
		hasRefusal := strings.Contains(text, "\nHTTP/1.1 412 ")
		if err == nil && (lacksAnswers || hasRefusal) {
			t.Fatal("it was taken for a success")
		}
	}, samples...)
}
