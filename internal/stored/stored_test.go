package stored

import (
	"encoding/json"
	"errors"
	"reflect"
	"strconv"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/tracking"
)

// filler gives each field of a struct a value of its own.
type filler struct {
	text string
	// only is the position of the one field to fill, or 0 for all.
	only int
	// seen counts the fields so far.
	seen int
}

func (f *filler) fill(v reflect.Value, depth int) {
	_, isLeaf := v.Addr().Interface().(json.Marshaler)
	if v.Kind() == reflect.Struct && !isLeaf {
		for i := range v.NumField() {
			f.fill(v.Field(i), depth)
		}
		return
	}
	f.seen++
	if (f.only != 0 && f.only != f.seen) || depth > 2 {
		return
	}
	text := f.text + strconv.Itoa(f.seen)
	inner := &filler{text: f.text, seen: 100 * f.seen}
	switch p := v.Addr().Interface().(type) {
	case *time.Time:
		*p = time.Unix(int64(f.seen), 1000).UTC()
	case *history.Payload:
		forms := []history.Payload{history.TextPayload(text), history.TextPayload(""), history.BlobPayload(text)}
		*p = forms[(f.seen+len(f.text))%len(forms)]
	case *map[string]string:
		*p = map[string]string{text: text}
	case *map[string]int:
		*p = map[string]int{text: f.seen}
	default:
		switch v.Kind() {
		case reflect.String:
			v.SetString(text)
		case reflect.Bool:
			v.SetBool(true)
		case reflect.Pointer:
			v.Set(reflect.New(v.Type().Elem()))
			inner.fill(v.Elem(), depth+1)
		case reflect.Slice:
			v.Set(reflect.MakeSlice(v.Type(), 1, 1))
			inner.fill(v.Index(0), depth)
		default:
			v.SetInt(int64(f.seen))
		}
	}
}

// agree checks this package against encoding/json, with all fields set and then with each one alone. It compares
// decoded values, since the two may escape text differently.
func agree[T any](t *testing.T, text string, encode func([]byte, *T) ([]byte, error)) {
	counter := &filler{}
	counter.fill(reflect.ValueOf(new(T)).Elem(), 0)
	for only := range counter.seen + 1 {
		var v, want, got, quick T
		f := &filler{text: text, only: only}
		f.fill(reflect.ValueOf(&v).Elem(), 0)
		standard, _ := json.Marshal(&v)
		encoded, err := encode(nil, &v)
		err = errors.Join(err, json.Unmarshal(standard, &want), json.Unmarshal(encoded, &got), Decode(encoded, &quick))
		if err != nil {
			t.Fatalf("%s: %v", encoded, err)
		}
		if diff := cmp.Diff(want, got) + cmp.Diff(want, quick); diff != "" {
			t.Fatalf("%T differs from its tags:\n%s", v, diff)
		}
	}
}

func FuzzEncodersAgreeWithTheTags(f *testing.F) {
	for _, text := range []string{"", "a", "{{", `"\`, "<é\u2028\x00\n>", "\xff\xc3"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		agree(t, text, AppendEvent)
		agree(t, text, AppendMessage)
		agree(t, text, AppendHead)
	})
}

func TestATimeThatCannotBeReadBackIsRefused(t *testing.T) {
	head := tracking.Head{Instance: tracking.Instance{StartAt: time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC)}}
	if text, err := AppendHead(nil, &head); err == nil {
		t.Errorf("it was encoded as %s", text)
	}
}
