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
)

// call is a request, read whole and taken apart.
type call struct {
	*http.Request
	body    []byte
	service string
	// resource is the name of the queue, table or container, in lower case, and rest the path after it.
	resource, rest string
	spelling, op   string
}

var (
	tablePath  = regexp.MustCompile(`(?s)^([^(]*)(.*)$`)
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
	// Azurite needs the account in the path. Moving it there spoils a proof by key, and no other.
	path, named := strings.CutPrefix(req.URL.Path, "/"+account)
	if !named {
		c.URL.Path, c.URL.RawPath = "/"+account+path, "/"+account+req.URL.EscapedPath()
		c.body = bytes.ReplaceAll(c.body, []byte(" https://"+req.Host+"/"), []byte(" https://"+req.Host+"/"+account+"/"))
	}
	path = strings.TrimPrefix(path, "/")
	c.resource, c.rest, _ = strings.Cut(path, "/")
	if service == "table" {
		match := tablePath.FindStringSubmatch(path)
		c.resource, c.rest = match[1], match[2]
	}
	c.op = service + " " + c.verb()
	c.spelling, c.resource = c.resource, strings.ToLower(c.resource)
	return c, nil
}

// The operations that the transport treats specially.
const (
	opReceive = "queue receive"
	opSend    = "queue send"
	opUpdate  = "queue update"
	opQuery   = "table query"
	opBatch   = "table transaction"
	opList    = "blob list"
)

// verb names the operation, and finds the table of one that does not have it in its path.
func (c *call) verb() string {
	switch {
	case c.URL.Query().Get("comp") == "list":
		return "list"
	case c.URL.Query().Get("comp") == "lease":
		return "lease"
	case c.URL.Query().Has("peekonly"):
		return "peek"
	case c.resource == "$batch":
		if match := batchTable.FindSubmatch(c.body); match != nil {
			c.resource = string(match[1])
		}
		return "transaction"
	case c.resource == "Tables" && c.Method == http.MethodPost:
		var table struct{ TableName string }
		_ = json.Unmarshal(c.body, &table) // Azurite refuses it otherwise
		c.resource = table.TableName
		return "create"
	case c.resource == "Tables":
		c.resource = strings.Trim(c.rest, "(')")
		return "drop"
	case c.service == "table" && c.rest == "()":
		return "query"
	case c.service != "table" && c.rest == "":
		return map[string]string{"PUT": "create", "DELETE": "drop", "GET": "properties"}[c.Method]
	case c.service == "queue":
		return map[string]string{"GET": "receive", "POST": "send", "PUT": "update", "DELETE": "delete"}[c.Method]
	default:
		return map[string]string{"GET": "get", "POST": "insert", "PUT": "put", "PATCH": "merge", "DELETE": "delete"}[c.Method]
	}
}

type reply struct {
	status int
	header http.Header
	body   []byte
}

func (r reply) String() string { return fmt.Sprintf("%d %.300s", r.status, r.body) }

// refuse returns an error as the service words it.
func (c *call) refuse(status int, code string) reply {
	body := "<?xml version=\"1.0\"?><Error><Code>" + code + "</Code></Error>"
	if c.service == "table" {
		body = `{"odata.error":{"code":"` + code + `","message":{"lang":"en-US","value":"refused"}}}`
	}
	return reply{status, http.Header{"X-Ms-Error-Code": {code}}, []byte(body)}
}

// forward makes the call to Azurite.
func forward(c *call) (r reply, err error) {
	u := *c.URL
	u.Scheme, u.Host = "http", emulator.hosts[c.service]
	header := c.Header.Clone()
	if c.service != "table" {
		header.Set("Test-Clock", strconv.FormatInt(time.Now().UnixMilli(), 10))
	}
	outside(func() {
		var resp *http.Response
		req := &http.Request{Method: c.Method, URL: &u, Host: c.Host, Header: header, ContentLength: int64(len(c.body))}
		if len(c.body) > 0 {
			req.Body = io.NopCloser(bytes.NewReader(c.body))
		}
		resp, err = emulator.client.Do(req)
		if err == nil {
			defer resp.Body.Close()
			r.status, r.header = resp.StatusCode, resp.Header
			r.body, err = io.ReadAll(resp.Body)
		}
	})
	return r, err
}
