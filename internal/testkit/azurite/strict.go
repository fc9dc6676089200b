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
		_, err := checkRow(c.body)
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

// rowID is the keys of a row.
type rowID struct{ partitionKey, rowKey string }

// write is a part of a transaction. A delete has no row.
type write struct {
	url string
	row []byte
}

func checkTransaction(body []byte) error {
	writes := writesIn(body)
	if len(writes) == 0 || len(writes) > 100 || len(body) > 4<<20 {
		return fmt.Errorf("it has %d writes and %d bytes", len(writes), len(body))
	}
	partitions := map[string]bool{}
	rows := map[rowID]bool{}
	for _, w := range writes {
		id, err := checkWrite(w)
		if err != nil {
			return err
		}
		partitions[id.partitionKey] = true
		rows[id] = true
	}
	if len(partitions) > 1 || len(rows) < len(writes) {
		return fmt.Errorf("its %d writes are to %d rows in %d partitions", len(writes), len(rows), len(partitions))
	}
	return nil
}

func writesIn(transaction []byte) []write {
	var writes []write
	for line := range bytes.Lines(transaction) {
		if bytes.HasSuffix(line, []byte(" HTTP/1.1\r\n")) {
			writes = append(writes, write{url: string(bytes.Fields(line)[1])})
		} else if line[0] == '{' {
			writes[len(writes)-1].row = line
		}
	}
	return writes
}

// checkWrite returns the keys in the write's URL, or for an insert those in its row.
func checkWrite(w write) (rowID, error) {
	u, err := url.Parse(w.url)
	if err != nil {
		return rowID{}, err
	}
	var id rowID
	if w.row != nil {
		id, err = checkRow(w.row)
		if err != nil {
			return rowID{}, err
		}
	}
	if !strings.Contains(u.Path, "(PartitionKey") {
		return id, nil
	}
	match := keysInURL.FindStringSubmatch(u.Path)
	if match == nil {
		return rowID{}, errors.New("a key in a URL has a bare quote")
	}
	return rowID{strings.ReplaceAll(match[1], "''", "'"), strings.ReplaceAll(match[2], "''", "'")}, nil
}

// units returns the length of a text in UTF-16, in which the service measures it.
func units(s string) int { return len(utf16.Encode([]rune(s))) }

func checkRow(body []byte) (rowID, error) {
	var columns map[string]json.RawMessage
	if err := json.Unmarshal(body, &columns); err != nil {
		return rowID{}, err
	}
	// The size follows Azure's published formula.
	size := 4
	count := 0
	for name, value := range columns {
		if strings.Contains(name, "odata.") {
			continue
		}
		edmType := string(bytes.Trim(columns[name+"@odata.type"], `"`))
		valueSize, err := checkColumn(name, value, edmType)
		if err != nil {
			return rowID{}, fmt.Errorf("column %s %w", name, err)
		}
		size += 8 + 2*len(name) + valueSize
		count++
	}
	partitionKey, err := checkKey(columns, "PartitionKey")
	if err != nil {
		return rowID{}, err
	}
	rowKey, err := checkKey(columns, "RowKey")
	if err != nil {
		return rowID{}, err
	}
	if size > 1<<20 || count > 254 {
		return rowID{}, fmt.Errorf("a row has %d bytes in %d columns", size, count)
	}
	return rowID{partitionKey, rowKey}, nil
}

func checkKey(columns map[string]json.RawMessage, name string) (key string, _ error) {
	err := json.Unmarshal(columns[name], &key)
	hasForbiddenCharacter := strings.ContainsAny(key, `/\#?`) || strings.ContainsFunc(key, unicode.IsControl)
	if err != nil || units(key) > 512 || hasForbiddenCharacter {
		return "", fmt.Errorf("its %s is invalid", name)
	}
	return key, nil
}

// checkColumn returns the size of the value.
func checkColumn(name string, value json.RawMessage, edmType string) (int, error) {
	var text string
	err := json.Unmarshal(value, &text)
	isText := err == nil
	integer, err := strconv.ParseInt(string(value), 10, 64)
	overflowsInt32 := err == nil && (integer < math.MinInt32 || integer > math.MaxInt32)
	binarySize := base64.RawStdEncoding.DecodedLen(len(strings.TrimRight(text, "=")))
	switch {
	case len(name) > 255 || !identifier.MatchString(name):
		return 0, errors.New("has an invalid name")
	case edmType == "Edm.Binary" && binarySize <= 64_000:
		return 4 + binarySize, nil
	case edmType == "Edm.DateTime":
		return 8, checkTime(text)
	case edmType == "Edm.Binary" || units(text) > 32_000:
		return 0, errors.New("is too large")
	case isText:
		return 4 + 2*units(text), nil
	case overflowsInt32 || value[0] == '{' || value[0] == '[':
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
	withoutLiterals := quoted.ReplaceAllString(filter, "")
	if n := len(comparison.FindAllString(withoutLiterals, -1)); n > 15 {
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
	name := c.rest
	isTooLong := units(name) > 1024 || strings.Count(name, "/") >= 254
	hasSegmentEndingInDot := strings.Contains(name+"/", "./")
	if isTooLong || hasSegmentEndingInDot || strings.HasSuffix(name, "/") {
		return fmt.Errorf("%.80q is no safe name for a blob", name)
	}
	return nil
}
