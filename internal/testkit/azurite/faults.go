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

// Faults is what Azure may do, and Azurite never does.
type Faults struct {
	// Pages makes some pages of rows and of blobs short, and some empty.
	Pages bool
	// Reorder reverses the messages of each receive.
	Reorder bool
	// Duplicate enqueues every message twice.
	Duplicate bool
}

// With [Faults.Pages], each request draws a number below pageDraws. A number up to longestShortPage becomes the size
// of its page.
const (
	pageDraws        = 12
	longestShortPage = 3
)

// forwardWithFaults is forward, with the account's faults.
func (a *Account) forwardWithFaults(c *call) (reply, error) {
	a.mu.Lock()
	m := a.faults
	size := a.rng.IntN(pageDraws)
	a.mu.Unlock()

	if c.op == opQuery || c.op == opList {
		switch {
		case !m.Pages || size > longestShortPage:
			a.setPage(c, anySize)
		case size == 0:
			return emptyPage(c), nil
		default:
			a.setPage(c, size)
		}
	}
	if c.op == opSend && m.Duplicate {
		if r, err := forward(c); err != nil {
			return r, err
		}
	}
	r, err := forward(c)
	if c.op == opReceive && m.Reorder && r.status == http.StatusOK {
		r.body = reverseMessages(r.body)
	}
	return r, err
}

var queueMessage = regexp.MustCompile(`(?s)<QueueMessage>.*?</QueueMessage>`)

func reverseMessages(body []byte) []byte {
	messages := queueMessage.FindAll(body, -1)
	slices.Reverse(messages)
	return slices.Concat([]byte("<QueueMessagesList>"), bytes.Join(messages, nil), []byte("</QueueMessagesList>"))
}

// fromTheStart is the token that an empty first page gives for the next.
const fromTheStart = "from-the-start"

// pageParameters returns the names under which a listing has its token and its page size.
func pageParameters(c *call) (token, size string) {
	if c.op == opList {
		return "marker", "maxresults"
	}
	return "NextPartitionKey", "$top"
}

var xmlText = strings.NewReplacer("&", "&amp;", "<", "&lt;")

// emptyPage returns a page whose token leads to the same place as the call's.
func emptyPage(c *call) reply {
	query := c.URL.Query()
	tokenName, _ := pageParameters(c)
	token := cmp.Or(query.Get(tokenName), fromTheStart)
	if c.op == opList {
		marker := "<NextMarker>" + xmlText.Replace(token) + "</NextMarker>"
		return okReply("<EnumerationResults><Blobs/>" + marker + "</EnumerationResults>")
	}
	r := okReply(`{"value":[]}`)
	r.header.Set("X-Ms-Continuation-Nextpartitionkey", token)
	if query.Has("NextRowKey") {
		r.header.Set("X-Ms-Continuation-Nextrowkey", query.Get("NextRowKey"))
	}
	return r
}

// anySize leaves a page as large as its caller has asked for.
const anySize = 0

// setPage removes fromTheStart from a listing, and has it ask for at most maxSize entries.
func (a *Account) setPage(c *call, maxSize int) {
	query := c.URL.Query()
	before := query.Encode()
	tokenName, sizeName := pageParameters(c)
	if query.Get(tokenName) == fromTheStart {
		query.Del(tokenName)
	}
	asked, err := strconv.Atoi(query.Get(sizeName))
	asksForMore := err != nil || asked > maxSize
	// Azurite loses rows when it pages over the empty partition key, which the partitions table has.
	canBePaged := !strings.HasSuffix(c.resource, "partitions")
	if maxSize != anySize && asksForMore && canBePaged {
		query.Set(sizeName, strconv.Itoa(maxSize))
	}

	after := query.Encode()
	if after == before {
		return
	}
	c.URL.RawQuery = strings.ReplaceAll(after, "+", "%20")
	if c.op == opList {
		a.sign(c.Request) // Only a blob request's Authorization header covers its query.
	}
}
