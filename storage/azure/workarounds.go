package azure

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
)

// The policies in this file change the SDK's requests before they are signed. They step in where the SDK cannot say
// what the layout needs, and where Azure or Azurite would misread it.

// emptyKey stands in for the empty PartitionKey, which the SDK refuses to put in a URL. No escaped ID has this form.
const emptyKey = "^empty"

func fixTableRequest(req *policy.Request) (*http.Response, error) {
	isTransaction := strings.HasSuffix(req.Raw().URL.Path, "/$batch")
	if !isTransaction {
		return sendChanged(req, asciiJSON)
	}
	resp, err := sendChanged(req, fixKeys)
	if err != nil || resp.StatusCode >= http.StatusMultipleChoices {
		return resp, err
	}
	return nil, replyAsError(resp)
}

func fixQueueRequest(req *policy.Request) (*http.Response, error) {
	return sendChanged(req, compactXML)
}

// sendChanged changes a request's body, if it has one, and passes the request on.
func sendChanged(req *policy.Request, change func([]byte) []byte) (*http.Response, error) {
	if req.Body() == nil {
		return req.Next()
	}
	body, err := io.ReadAll(req.Body())
	if err != nil {
		return nil, err
	}
	if err := req.SetBody(reader(change(body)), req.Raw().Header.Get("Content-Type")); err != nil {
		return nil, err
	}
	return req.Next()
}

var (
	emptyKeyInURL  = []byte("(PartitionKey='" + url.PathEscape(emptyKey) + "',")
	emptyKeyInJSON = []byte(`"PartitionKey":"` + emptyKey + `"`)
)

// fixKeys removes emptyKey from a transaction. It also doubles the quotes in the keys of the transaction's URLs, which
// the SDK does only in other requests.
func fixKeys(body []byte) []byte {
	out := make([]byte, 0, len(body))
	for line := range bytes.Lines(body) {
		// No line of JSON can pass for a request line, since it ends in a brace.
		isRequestLine := bytes.HasSuffix(line, []byte(" HTTP/1.1\r\n"))
		if isRequestLine {
			line = bytes.ReplaceAll(line, []byte("%27"), []byte("%27%27"))
			line = bytes.Replace(line, emptyKeyInURL, []byte("(PartitionKey='',"), 1)
		} else {
			line = bytes.Replace(line, emptyKeyInJSON, []byte(`"PartitionKey":""`), 1)
		}
		out = append(out, line...)
	}
	return out
}

// compactXML undoes the needless escaping of quotes, of which JSON has many, since escapes may count towards a
// message's size. It also makes the body ASCII.
func compactXML(body []byte) []byte {
	body = bytes.ReplaceAll(body, []byte("&#34;"), []byte(`"`))
	body = bytes.ReplaceAll(body, []byte("&#39;"), []byte("'"))
	return toASCII(body, func(out []byte, r rune) []byte { return fmt.Appendf(out, "&#%d;", r) })
}

func asciiJSON(body []byte) []byte {
	return toASCII(body, func(out []byte, r rune) []byte {
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
		return out
	})
}

// toASCII escapes every character that is not ASCII. Azurite decodes a body piece by piece, and spoils a character
// that is split between two pieces.
func toASCII(body []byte, appendEscape func(out []byte, r rune) []byte) []byte {
	out := make([]byte, 0, len(body))
	for _, r := range string(body) {
		if r < utf8.RuneSelf {
			out = append(out, byte(r))
		} else {
			out = appendEscape(out, r)
		}
	}
	return out
}
