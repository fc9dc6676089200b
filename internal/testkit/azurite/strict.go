package azurite

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"
)

// check returns why Azure would refuse a request that Azurite may let pass.
func check(c *call) error {
	query := c.URL.Query()
	switch {
	case c.op == opBatch:
		return checkTransaction(c.body)
	case c.op == opQuery:
		return checkQuery(query)
	case c.op == "table insert" || c.op == "table put" || c.op == "table merge":
		_, err := checkEntity(c.body)
		return err
	case c.op == opSend && query.Get("messagettl") != "-1":
		return errors.New("the message would expire")
	case c.op == opSend || c.op == opUpdate:
		return checkMessage(c.body)
	case c.service == "blob":
		return checkBlob(c)
	}
	return nil
}

var (
	// A key in a URL is quoted, and has any quote of its own doubled.
	keysInURL   = regexp.MustCompile(`(?s)\(PartitionKey='((?:[^']|'')*)',RowKey='((?:[^']|'')*)'\)$`)
	identifier  = regexp.MustCompile(`^[\pL_][\pL\d_]*$`)
	quoted      = regexp.MustCompile(`'(?:[^']|'')*'`)
	comparison  = regexp.MustCompile(`\b(eq|ne|gt|ge|lt|le)\b`)
	dateLiteral = regexp.MustCompile(`datetime'([^']*)'`)
	dateTime    = regexp.MustCompile(`^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,7})?Z$`)
	guid        = regexp.MustCompile(`^[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}$`)
)

func checkTransaction(body []byte) error {
	type write struct {
		url    string
		entity []byte
	}
	var writes []write
	for line := range bytes.Lines(body) {
		if bytes.HasSuffix(line, []byte(" HTTP/1.1\r\n")) {
			writes = append(writes, write{url: string(bytes.Fields(line)[1])})
		} else if line[0] == '{' {
			writes[len(writes)-1].entity = line
		}
	}
	if len(writes) == 0 || len(writes) > 100 || len(body) > 4<<20 {
		return fmt.Errorf("it has %d writes and %d bytes", len(writes), len(body))
	}
	partitions, rows := map[string]bool{}, map[[2]string]bool{}
	for _, w := range writes {
		u, err := url.Parse(w.url)
		var keys [2]string
		if err == nil && w.entity != nil {
			keys, err = checkEntity(w.entity)
		}
		if err != nil {
			return err
		}
		if strings.Contains(u.Path, "(PartitionKey") {
			match := keysInURL.FindStringSubmatch(u.Path)
			if match == nil {
				return errors.New("a key in a URL has a bare quote")
			}
			keys = [2]string{strings.ReplaceAll(match[1], "''", "'"), strings.ReplaceAll(match[2], "''", "'")}
		}
		partitions[keys[0]], rows[keys] = true, true
	}
	if len(partitions) > 1 || len(rows) < len(writes) {
		return fmt.Errorf("its %d writes are to %d rows in %d partitions", len(writes), len(rows), len(partitions))
	}
	return nil
}

func units(s string) int { return len(utf16.Encode([]rune(s))) }

func checkEntity(body []byte) (keys [2]string, err error) {
	var columns map[string]json.RawMessage
	if err := json.Unmarshal(body, &columns); err != nil {
		return keys, err
	}
	size, count := 4, 0
	for name, value := range columns {
		if strings.Contains(name, "odata.") {
			continue
		}
		n, err := checkColumn(name, value, string(bytes.Trim(columns[name+"@odata.type"], `"`)))
		if err != nil {
			return keys, fmt.Errorf("column %s %w", name, err)
		}
		size, count = size+8+2*len(name)+n, count+1
	}
	for i, name := range []string{"PartitionKey", "RowKey"} {
		if json.Unmarshal(columns[name], &keys[i]) != nil || units(keys[i]) > 512 ||
			strings.ContainsAny(keys[i], `/\#?`) || strings.ContainsFunc(keys[i], unicode.IsControl) {
			return keys, fmt.Errorf("its %s is invalid", name)
		}
	}
	if size > 1<<20 || count > 254 {
		return keys, fmt.Errorf("a row has %d bytes in %d columns", size, count)
	}
	return keys, nil
}

// checkColumn returns the size of the value.
func checkColumn(name string, value json.RawMessage, kind string) (int, error) {
	var text string
	isText := json.Unmarshal(value, &text) == nil
	whole, notWhole := strconv.ParseInt(string(value), 10, 64)
	size := base64.RawStdEncoding.DecodedLen(len(strings.TrimRight(text, "=")))
	switch {
	case len(name) > 255 || !identifier.MatchString(name):
		return 0, errors.New("has an invalid name")
	case kind == "Edm.Binary" && size <= 64_000:
		return 4 + size, nil
	case kind == "Edm.DateTime":
		return 8, checkTime(text)
	case kind == "Edm.Binary" || units(text) > 32_000:
		return 0, errors.New("is too large")
	case isText:
		return 4 + 2*units(text), nil
	case notWhole == nil && (whole < math.MinInt32 || whole > math.MaxInt32), value[0] == '{', value[0] == '[':
		return 0, errors.New("has no type that fits it")
	default:
		return 8, nil
	}
}

func checkTime(text string) error {
	if t, err := time.Parse(time.RFC3339Nano, text); err != nil || t.Year() < 1601 || !dateTime.MatchString(text) {
		return fmt.Errorf("has the invalid time %s", text)
	}
	return nil
}

func checkQuery(query url.Values) error {
	filter := query.Get("$filter")
	if top, _ := strconv.Atoi(query.Get("$top")); top > 1000 {
		return fmt.Errorf("it asks for a page of %d", top)
	}
	if n := len(comparison.FindAllString(quoted.ReplaceAllString(filter, ""), -1)); n > 15 {
		return fmt.Errorf("its filter has %d comparisons", n)
	}
	for _, match := range dateLiteral.FindAllStringSubmatch(filter, -1) {
		if err := checkTime(match[1]); err != nil {
			return fmt.Errorf("its filter %w", err)
		}
	}
	return nil
}

// checkMessage counts escapes too, since Azure may.
func checkMessage(body []byte) error {
	_, text, _ := bytes.Cut(body, []byte("<MessageText>"))
	text, _, _ = bytes.Cut(text, []byte("</MessageText>"))
	if len(text) == 0 || len(text) > 64<<10 {
		return fmt.Errorf("the message has %d bytes", len(text))
	}
	return nil
}

func checkBlob(c *call) error {
	for _, header := range []string{"x-ms-lease-id", "x-ms-proposed-lease-id"} {
		// The SDK sets its headers in lower case.
		for _, id := range append(c.Header[header], c.Header.Values(header)...) {
			if !guid.MatchString(id) {
				return errors.New("a lease ID is no GUID")
			}
		}
	}
	if units(c.rest) > 1024 || strings.Count(c.rest, "/") >= 254 || strings.Contains(c.rest+"/", "./") || strings.HasSuffix(c.rest, "/") {
		return fmt.Errorf("%.80q is no safe name for a blob", c.rest)
	}
	return nil
}
