package azurite

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"time"
)

// entry is a line of a dump: a queue, table or container, or one thing in it.
type entry struct {
	Service  string `json:"service"`
	Resource string `json:"resource"`

	Message string `json:"message,omitzero"`
	// Hidden says that the message was not due.
	Hidden bool                       `json:"hidden,omitzero"`
	Row    map[string]json.RawMessage `json:"row,omitzero"`
	Blob   string                     `json:"blob,omitzero"`
	// Header has the blob's metadata, type and encoding, as a request to store it does.
	Header http.Header `json:"header,omitzero"`
	Data   []byte      `json:"data,omitzero"`
}

// longestDelay is how long a queue can hide a message.
const longestDelay = 7 * 24 * time.Hour

// Dump returns all that the account holds, as JSON Lines, but for leases and the counts of
// deliveries. It empties the queues, and lets a week pass to do so: it needs the fake clock.
func (a *Account) Dump() []byte {
	a.SetFaults(Faults{})
	var entries []entry
	for _, service := range services {
		for _, name := range a.Resources(service) {
			entries = append(entries, entry{Service: service, Resource: name})
		}
	}
	for _, name := range a.Resources("blob") {
		entries = append(entries, a.dumpBlobs(name)...)
	}
	for _, name := range a.Resources("table") {
		entries = append(entries, a.dumpRows(name)...)
	}
	// The first pass takes the messages that are due, and the second those that were hidden.
	for _, hidden := range []bool{false, true} {
		for _, name := range a.Resources("queue") {
			entries = append(entries, a.drain(name, hidden)...)
		}
		time.Sleep(longestDelay)
	}
	var out bytes.Buffer
	for _, e := range entries {
		a.must(json.NewEncoder(&out).Encode(e))
	}
	return out.Bytes()
}

func (a *Account) dumpBlobs(container string) (entries []entry) {
	var list struct {
		Names []string `xml:"Blobs>Blob>Name"`
	}
	body, _ := a.request("blob", http.MethodGet, container+"?restype=container&comp=list", nil, nil)
	a.must(xml.Unmarshal(body, &list))
	for _, name := range list.Names {
		data, header := a.request("blob", http.MethodGet, blobPath(container, name), nil, nil)
		e := entry{Service: "blob", Resource: container, Blob: name, Data: data, Header: http.Header{}}
		for key, values := range header {
			if key == "Content-Type" || key == "Content-Encoding" {
				e.Header["X-Ms-Blob-"+key] = values
			} else if strings.HasPrefix(key, "X-Ms-Meta-") {
				e.Header[key] = values
			}
		}
		entries = append(entries, e)
	}
	return entries
}

func blobPath(container, name string) string { return container + "/" + url.PathEscape(name) }

func (a *Account) dumpRows(table string) (entries []entry) {
	var list struct{ Value []map[string]json.RawMessage }
	body, header := a.request("table", http.MethodGet, table+"()", nil, nil)
	a.must(json.Unmarshal(body, &list))
	if header.Get("X-Ms-Continuation-NextRowKey") != "" {
		a.t.Fatalf("table %s has more than one page", table)
	}
	for _, row := range list.Value {
		maps.DeleteFunc(row, func(column string, _ json.RawMessage) bool {
			return strings.HasPrefix(column, "odata.") || column == "Timestamp" || column == "Timestamp@odata.type"
		})
		entries = append(entries, entry{Service: "table", Resource: table, Row: row})
	}
	return entries
}

type xmlMessage struct {
	XMLName     xml.Name `xml:"QueueMessage"`
	MessageText string
	ID          string `xml:"MessageId,omitempty"`
	PopReceipt  string `xml:",omitempty"`
}

func (a *Account) drain(queue string, hidden bool) (entries []entry) {
	for {
		var list struct{ QueueMessage []xmlMessage }
		receive := queue + "/messages?numofmessages=32&visibilitytimeout=60"
		body, _ := a.request("queue", http.MethodGet, receive, nil, nil)
		a.must(xml.Unmarshal(body, &list))
		if len(list.QueueMessage) == 0 {
			return entries
		}
		for _, m := range list.QueueMessage {
			path := queue + "/messages/" + m.ID + "?popreceipt=" + url.QueryEscape(m.PopReceipt)
			a.request("queue", http.MethodDelete, path, nil, nil)
			entries = append(entries, entry{Service: "queue", Resource: queue, Message: m.MessageText, Hidden: hidden})
		}
	}
}

// Restore fills an empty account from a dump. A message that was not due is hidden for a week.
func (a *Account) Restore(dump []byte) {
	for line := range bytes.Lines(dump) {
		var e entry
		a.must(json.Unmarshal(line, &e))
		switch {
		case e.Blob != "":
			e.Header.Set("X-Ms-Blob-Type", "BlockBlob")
			a.request("blob", http.MethodPut, blobPath(e.Resource, e.Blob), e.Header, e.Data)
		case e.Row != nil:
			row, err := json.Marshal(e.Row)
			a.must(err)
			a.request("table", http.MethodPost, e.Resource, nil, row)
		case e.Message != "":
			a.restoreMessage(e)
		case e.Service == "table":
			a.request("table", http.MethodPost, "Tables", nil, fmt.Appendf(nil, `{"TableName":%q}`, e.Resource))
		case e.Service == "blob":
			a.request("blob", http.MethodPut, e.Resource+"?restype=container", nil, nil)
		default:
			a.request("queue", http.MethodPut, e.Resource, nil, nil)
		}
	}
}

func (a *Account) restoreMessage(e entry) {
	message, err := xml.Marshal(xmlMessage{MessageText: e.Message})
	a.must(err)
	var delay time.Duration
	if e.Hidden {
		delay = longestDelay
	}
	path := fmt.Sprintf("%s/messages?messagettl=-1&visibilitytimeout=%d", e.Resource, delay/time.Second)
	a.request("queue", http.MethodPost, path, nil, message)
}

// SetColumn overwrites one column of a row, as damage to a table would. The keys need no escaping.
func (a *Account) SetColumn(table, partitionKey, rowKey, column, text string) {
	body, err := json.Marshal(map[string]string{"PartitionKey": partitionKey, "RowKey": rowKey, column: text})
	a.must(err)
	path := fmt.Sprintf("%s(PartitionKey='%s',RowKey='%s')", table, partitionKey, rowKey)
	a.request("table", http.MethodPatch, path, http.Header{"If-Match": {"*"}}, body)
}

// request returns the body and the header of the reply, and fails the test on a refusal.
func (a *Account) request(service, method, path string, header http.Header, body []byte) ([]byte, http.Header) {
	req := httptest.NewRequest(method, a.endpoint(service)+"/"+path, bytes.NewReader(body))
	maps.Copy(req.Header, header)
	if service == "table" {
		req.Header.Set("Accept", "application/json;odata=minimalmetadata")
		req.Header.Set("Content-Type", "application/json")
	}
	a.sign(req)
	resp, err := a.Transport(nil).Do(req)
	a.must(err)
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	a.must(err)
	if resp.StatusCode >= http.StatusMultipleChoices {
		a.t.Fatalf("%s %s: %d %s", method, path, resp.StatusCode, answer)
	}
	return answer, resp.Header
}

func (a *Account) must(err error) {
	a.t.Helper()
	if err != nil {
		a.t.Fatal(err)
	}
}
