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
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
)

// These policies change the SDK's requests, before they are signed, where it
// cannot say what the layout needs or where Azure or Azurite would misread it.

// emptyKey stands in for the empty PartitionKey, which the SDK refuses to put in
// a URL. No escaped ID has this form.
const emptyKey = "^empty"

func mendTableRequest(req *policy.Request) (*http.Response, error) {
	if strings.HasSuffix(req.Raw().URL.Path, "/$batch") {
		return intercept(withBody(req, mendKeys))
	}
	return withBody(req, func(body []byte) []byte {
		return toASCII(body, func(out []byte, r rune) []byte {
			for _, unit := range utf16.AppendRune(nil, r) {
				out = fmt.Appendf(out, `\u%04x`, unit)
			}
			return out
		})
	})
}

// mendKeys removes emptyKey from a transaction, and doubles the quotes in the
// keys of its URLs, as the SDK does only elsewhere.
func mendKeys(body []byte) []byte {
	out := make([]byte, 0, len(body))
	for line := range bytes.Lines(body) {
		if bytes.HasSuffix(line, []byte(" HTTP/1.1\r\n")) { // a line of JSON ends in a brace
			line = bytes.ReplaceAll(line, []byte("%27"), []byte("%27%27"))
			line = bytes.Replace(line, []byte("(PartitionKey='"+url.PathEscape(emptyKey)+"',"), []byte("(PartitionKey='',"), 1)
		} else {
			line = bytes.Replace(line, []byte(`"PartitionKey":"`+emptyKey+`"`), []byte(`"PartitionKey":""`), 1)
		}
		out = append(out, line...)
	}
	return out
}

func mendQueueRequest(req *policy.Request) (*http.Response, error) { return withBody(req, compactXML) }

// compactXML undoes the needless escaping of quotes, of which JSON has many: it is
// not known whether escapes count towards a message's size.
func compactXML(body []byte) []byte {
	body = bytes.ReplaceAll(bytes.ReplaceAll(body, []byte("&#34;"), []byte(`"`)), []byte("&#39;"), []byte("'"))
	return toASCII(body, func(out []byte, r rune) []byte { return fmt.Appendf(out, "&#%d;", r) })
}

// toASCII escapes every other character. Azurite decodes a body piece by piece,
// and spoils a character that is split between two.
func toASCII(body []byte, escape func(out []byte, r rune) []byte) []byte {
	out := make([]byte, 0, len(body))
	for _, r := range string(body) {
		if r < utf8.RuneSelf {
			out = append(out, byte(r))
		} else {
			out = escape(out, r)
		}
	}
	return out
}

func withBody(req *policy.Request, change func([]byte) []byte) (*http.Response, error) {
	if req.Body() == nil {
		return req.Next()
	}
	body, err := io.ReadAll(req.Body())
	if err == nil {
		err = req.SetBody(streaming.NopCloser(bytes.NewReader(change(body))), req.Raw().Header.Get("Content-Type"))
	}
	if err != nil {
		return nil, err
	}
	return req.Next()
}
