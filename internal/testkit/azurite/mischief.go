package azurite

import (
	"bytes"
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Mischief is what Azure may do, and Azurite never does.
type Mischief struct {
	// Pages makes some pages of rows and of blobs short, and some empty.
	Pages bool
	// Reorder reverses the messages of each receive.
	Reorder bool
	// Duplicate enqueues every message twice.
	Duplicate bool
}

// fromTheStart is the token of an empty first page.
const fromTheStart = "from-the-start"

var queueMessage = regexp.MustCompile(`(?s)<QueueMessage>.*?</QueueMessage>`)

func (a *Account) misbehave(c *call) (reply, error) {
	a.mu.Lock()
	m, dice := a.mischief, a.rng.IntN(12)
	a.mu.Unlock()
	if !m.Pages {
		dice = -1
	}
	switch {
	case c.op == opQuery || c.op == opList:
		return a.page(c, dice)
	case c.op == opSend && m.Duplicate:
		if r, err := forward(c); err != nil {
			return r, err
		}
	}
	r, err := forward(c)
	if c.op == opReceive && m.Reorder && r.status == http.StatusOK {
		messages := queueMessage.FindAll(r.body, -1)
		slices.Reverse(messages)
		r.body = slices.Concat([]byte("<QueueMessagesList>"), bytes.Join(messages, nil), []byte("</QueueMessagesList>"))
	}
	return r, err
}

// page answers with an empty page if the dice show 0, and with one of at most so many entries for 1 to 3.
func (a *Account) page(c *call, dice int) (reply, error) {
	query, token, size := c.URL.Query(), "NextPartitionKey", "$top"
	if c.op == opList {
		token, size = "marker", "maxresults"
	}
	switch from := cmp.Or(query.Get(token), fromTheStart); {
	case dice == 0 && c.op == opList:
		return reply{http.StatusOK, http.Header{}, []byte("<EnumerationResults><Blobs/><NextMarker>" + xmlText.Replace(from) + "</NextMarker></EnumerationResults>")}, nil
	case dice == 0:
		header := http.Header{"X-Ms-Continuation-Nextpartitionkey": {from}}
		if query.Has("NextRowKey") {
			header.Set("X-Ms-Continuation-Nextrowkey", query.Get("NextRowKey"))
		}
		return reply{http.StatusOK, header, []byte(`{"value":[]}`)}, nil
	}
	before := query.Encode()
	if query.Get(token) == fromTheStart {
		query.Del(token)
	}
	// Azurite loses rows when it pages over the empty partition key.
	if asked, err := strconv.Atoi(query.Get(size)); dice > 0 && dice <= 3 && (err != nil || dice < asked) && !strings.HasSuffix(c.resource, "partitions") {
		query.Set(size, strconv.Itoa(dice))
	}
	if after := query.Encode(); after != before {
		c.URL.RawQuery = strings.ReplaceAll(after, "+", "%20")
		if c.op == opList {
			a.sign(c.Request) // only a blob request's signature covers its query
		}
	}
	return forward(c)
}

var xmlText = strings.NewReplacer("&", "&amp;", "<", "&lt;")
