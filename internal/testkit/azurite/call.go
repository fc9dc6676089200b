package azurite

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/taskhub-go/durable/internal/testkit/outside"
)

// call is a request, read whole and taken apart.
type call struct {
	*http.Request
	body    []byte
	service string
	// op is as in [Request.Op].
	op string
	// spelling is the name of the queue, table or container as the request has it, and resource the same in lower case.
	spelling, resource string
	// rest is the path after the resource's name.
	rest string
}

// These are the operations that the transport treats specially.
const (
	opReceive = "queue receive"
	opSend    = "queue send"
	opUpdate  = "queue update"
	opQuery   = "table query"
	opBatch   = "table transaction"
	opList    = "blob list"
)

func (c *call) creates() bool { return strings.HasSuffix(c.op, " create") }
func (c *call) drops() bool   { return strings.HasSuffix(c.op, " drop") }

var (
	// tablePath splits a table's name from the keys in brackets.
	tablePath = regexp.MustCompile(`(?s)^([^(]*)(.*)$`)
	// batchTable finds the table in the first request line of a transaction.
	batchTable = regexp.MustCompile(`(?m)^[A-Z]+ \S+?/(\w+)[(? ]`)
)

func readCall(req *http.Request, account, service string) (*call, error) {
	c := &call{Request: req.Clone(req.Context()), service: service}
	if req.Body != nil {
		var err error
		c.body, err = io.ReadAll(req.Body)
		if err != nil {
			return nil, err
		}
	}
	path, namesAccount := strings.CutPrefix(req.URL.Path, "/"+account)
	if !namesAccount {
		c.putAccountInPath(account)
	}
	path = strings.TrimPrefix(path, "/")

	var first string
	if service == "table" {
		match := tablePath.FindStringSubmatch(path)
		first, c.rest = match[1], match[2]
	} else {
		first, c.rest, _ = strings.Cut(path, "/")
	}
	c.op = service + " " + c.verb(first)
	c.spelling = c.resourceName(first)
	c.resource = strings.ToLower(c.spelling)
	return c, nil
}

// putAccountInPath moves the account to where Azurite needs it. That spoils a request that is signed with a key, and no
// other.
func (c *call) putAccountInPath(account string) {
	c.URL.RawPath = "/" + account + c.URL.EscapedPath()
	c.URL.Path = "/" + account + c.URL.Path
	root := " https://" + c.Host + "/"
	c.body = bytes.ReplaceAll(c.body, []byte(root), []byte(root+account+"/"))
}

// These name an operation by its method.
var (
	resourceVerbs = map[string]string{"PUT": "create", "DELETE": "drop", "GET": "properties"}
	messageVerbs  = map[string]string{"GET": "receive", "POST": "send", "PUT": "update", "DELETE": "delete"}
	itemVerbs     = map[string]string{
		"GET": "get", "POST": "insert", "PUT": "put", "PATCH": "merge", "DELETE": "delete",
	}
)

// verb names the operation, given the first segment of the path.
func (c *call) verb(first string) string {
	query := c.URL.Query()
	switch {
	case query.Get("comp") == "list":
		return "list"
	case query.Get("comp") == "lease":
		return "lease"
	case query.Has("peekonly"):
		return "peek"
	case first == "$batch":
		return "transaction"
	case first == "Tables" && c.Method == http.MethodPost:
		return "create"
	case first == "Tables":
		return "drop"
	case c.service == "table" && c.rest == "()":
		return "query"
	case c.service != "table" && c.rest == "":
		return resourceVerbs[c.Method]
	case c.service == "queue":
		return messageVerbs[c.Method]
	default:
		return itemVerbs[c.Method]
	}
}

// resourceName is the first segment of the path, except for the operations that name their table elsewhere.
func (c *call) resourceName(first string) string {
	switch c.op {
	case opBatch:
		if match := batchTable.FindSubmatch(c.body); match != nil {
			return string(match[1])
		}
	case "table create":
		var table struct{ TableName string }
		_ = json.Unmarshal(c.body, &table) // Azurite refuses an invalid body.
		return table.TableName
	case "table drop":
		return strings.Trim(c.rest, "(')")
	}
	return first
}

type reply struct {
	status int
	header http.Header
	body   []byte
}

func okReply(body string) reply { return reply{http.StatusOK, http.Header{}, []byte(body)} }

func (r reply) failed() bool { return r.status >= http.StatusMultipleChoices }

func (r reply) String() string { return fmt.Sprintf("%d %.300s", r.status, r.body) }

// refusal returns an error as the service words it.
func (c *call) refusal(status int, code string) reply {
	body := `<?xml version="1.0"?><Error><Code>` + code + `</Code></Error>`
	if c.service == "table" {
		body = `{"odata.error":{"code":"` + code + `","message":{"lang":"en-US","value":"refused"}}}`
	}
	return reply{status, http.Header{"X-Ms-Error-Code": {code}}, []byte(body)}
}

// busyInside returns the reply to a transaction that the service has accepted, and then been too busy for.
func (c *call) busyInside() reply {
	lines := []string{
		"--batch",
		"Content-Type: multipart/mixed; boundary=changeset",
		"",
		"--changeset",
		"Content-Type: application/http",
		"",
		"HTTP/1.1 503 Service Unavailable",
		"",
		string(c.refusal(http.StatusServiceUnavailable, "ServerBusy").body),
		"--changeset--",
		"--batch--",
		"",
	}
	header := http.Header{"Content-Type": {"multipart/mixed; boundary=batch"}}
	return reply{http.StatusAccepted, header, []byte(strings.Join(lines, "\r\n"))}
}

// forward makes the call to Azurite.
func forward(c *call) (r reply, err error) {
	u := *c.URL
	u.Scheme = "http"
	u.Host = emulator.hosts[c.service]
	req := &http.Request{
		Method:        c.Method,
		URL:           &u,
		Host:          c.Host,
		Header:        c.Header.Clone(),
		ContentLength: int64(len(c.body)),
	}
	if len(c.body) > 0 {
		req.Body = io.NopCloser(bytes.NewReader(c.body))
	}
	// The preloaded script has Azurite take this header for the time, so that it follows the fake clock.
	if c.service != "table" {
		req.Header.Set("Test-Clock", strconv.FormatInt(time.Now().UnixMilli(), 10))
	}
	outside.Do(func() { r, err = roundTrip(req) })
	return r, err
}

func roundTrip(req *http.Request) (reply, error) {
	resp, err := emulator.client.Do(req)
	if err != nil {
		return reply{}, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return reply{resp.StatusCode, resp.Header, body}, err
}
