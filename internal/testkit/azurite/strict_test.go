package azurite

import (
	"fmt"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
)

func TestWhatAzureWouldRefuseIsRefused(t *testing.T) {
	row := func(columns string) string { return `{"PartitionKey":"p","RowKey":"r"` + columns + `}` }
	many := func(n int, format string) (s string) {
		for i := range n {
			s += fmt.Sprintf(format, i)
		}
		return s
	}
	remove := func(partition, key string) string {
		keys := "(PartitionKey='" + partition + "',RowKey='" + key + "')"
		return "DELETE https://h/a/T" + keys + " HTTP/1.1\r\nIf-Match: *\r\n\r\n\r\n"
	}
	filter := func(f string) string { return "table GET T()?$filter=" + url.QueryEscape(f) }
	const insert, batch, send = "table POST T", "table POST $batch", "queue POST q/messages?messagettl=-1"
	text := func(s string) string { return "<MessageText>" + s + "</MessageText>" }
	long := `"` + strings.Repeat("x", 30_000) + `"`

	for _, c := range []struct{ want, request, body string }{
		{"", batch, many(100, remove("it''s", "%d"))},
		{"101 writes", batch, many(101, remove("p", "%d"))},
		{"2 partitions", batch, remove("p", "r") + remove("q", "r")},
		{"to 1 rows", batch, remove("p", "r") + remove("p", "r")},
		{"bare quote", batch, remove("it%27s", "r")},
		{"bytes", batch, remove("p", "r") + strings.Repeat(" ", 4<<20)},
		{"invalid name", batch, "POST https://h/a/T HTTP/1.1\r\nAccept: x\r\n\r\n" + row(`,"a-b":1`)},
		{"", insert, row(many(17, `,"c%d":`+long))},
		{"bytes in 20 columns", insert, row(many(18, `,"c%d":`+long))},
		{"255 columns", insert, row(many(253, `,"c%d":1`))},
		{"too large", insert, row(`,"c":"` + strings.Repeat("😀", 16_385) + `"`)},
		{"no type", insert, row(`,"c":2147483648`)},
		{"invalid time", insert, row(`,"c":"0001-01-01T00:00:00Z","c@odata.type":"Edm.DateTime"`)},
		{"invalid time", insert, row(`,"c":"2030-01-01T00:00:00.12345678Z","c@odata.type":"Edm.DateTime"`)},
		{"PartitionKey", insert, `{"PartitionKey":"a#b","RowKey":""}`},
		{"", filter(many(15, "a eq '%d eq ' and ")), ""},
		{"16 comparisons", filter(many(16, "a eq %d and ")), ""},
		{"page of 1001", "table GET T()?$top=1001", ""},
		{"", send, text("x")},
		{"expire", "queue POST q/messages", text("x")},
		{"65540 bytes", send, text(strings.Repeat("&#34;", 13_108))},
		{"", "blob PUT c/a/b.gz", ""},
		{"no safe name", "blob PUT c/a./b", ""},
		{"no safe name", "blob PUT c/" + strings.Repeat("x", 1025), ""},
	} {
		words := strings.Fields(c.request)
		service, method, path := words[0], words[1], words[2]
		req := httptest.NewRequest(method, "https://h/a/"+path, strings.NewReader(c.body))
		call, err := readCall(req, "a", service)
		if err != nil {
			t.Fatal(err)
		}
		err = check(call)
		if (err == nil) != (c.want == "") || !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%.60s %.60q: error = %v, want %q", c.request, c.body, err, c.want)
		}
	}
}
