package payload

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"net"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
)

type (
	money struct{ cents int }
	price struct {
		Currency string
		cents    int
	}
	account struct {
		Name    string
		mu      sync.Mutex
		balance map[string]int
	}
	catalog struct {
		Items       []string
		mu          sync.RWMutex
		cachedTotal int
		byName      map[string]int
		onChange    func()
		scratch     int `json:"-"`
	}
	lazy struct {
		Items []int
		once  sync.Once
		total int
	}
	stamped struct {
		time.Time
		Note string
	}
	stampedOf[T any] struct {
		time.Time
		Note T
	}
	base     struct{ ID int }
	Left     struct{ ID int }
	Right    struct{ ID int }
	shadowed struct {
		base
		ID int
	}
	node  struct{ Next *node }
	date  time.Time
	color int    // It is written as a word, and has no method to read that.
	level int    // It is read from a word, and has no method to write that.
	token string // It is written as stars.
	word  int    // It has MarshalText only.
	upper string // It is read in capitals.
	// withTotal writes a member that it has no field for.
	withTotal struct {
		A, B int
		At   time.Time
	}
	// sealed has private fields and both methods.
	sealed struct{ text string }
	// forgetful reads into a copy of itself.
	forgetful struct{ text string }
	// dated embeds a time, and has methods of its own.
	dated struct {
		time.Time
		Note string
	}
	// parity is a key that two values share a text for.
	parity int
)

func (color) MarshalJSON() ([]byte, error)    { return []byte(`"red"`), nil }
func (token) MarshalJSON() ([]byte, error)    { return []byte(`"***"`), nil }
func (word) MarshalText() ([]byte, error)     { return []byte("one"), nil }
func (l *level) UnmarshalText([]byte) error   { *l = 1; return nil }
func (u *upper) UnmarshalText(b []byte) error { *u = upper(strings.ToUpper(string(b))); return nil }
func (w withTotal) MarshalJSON() ([]byte, error) {
	return json.Marshal(map[string]any{"A": w.A, "B": w.B, "At": w.At, "Total": w.A + w.B})
}
func (s sealed) MarshalJSON() ([]byte, error)    { return json.Marshal(s.text) }
func (s *sealed) UnmarshalJSON(b []byte) error   { return json.Unmarshal(b, &s.text) }
func (f forgetful) MarshalJSON() ([]byte, error) { return json.Marshal(f.text) }
func (f forgetful) UnmarshalJSON(b []byte) error { return json.Unmarshal(b, &f.text) }
func (d dated) MarshalJSON() ([]byte, error)     { return json.Marshal([]any{d.Time, d.Note}) }
func (d *dated) UnmarshalJSON(b []byte) error    { return json.Unmarshal(b, &[]any{&d.Time, &d.Note}) }
func (p parity) MarshalText() ([]byte, error)    { return fmt.Append(nil, int(p)%2), nil }
func (p *parity) UnmarshalText(b []byte) error   { *p = parity(b[0] - '0'); return nil }

func mentions(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("error = %.300v, want one that mentions %q", err, part)
		}
	}
}

func typeRefused[T any](t *testing.T, parts ...string) {
	t.Helper()
	mentions(t, Check[T](), parts...)
	var zero T
	_, err := Encode("the input", zero)
	mentions(t, err, parts...)
}

func TestTypesThatLoseDataAreRefused(t *testing.T) {
	typeRefused[money](t, "payload.money", "field cents", "not exported")
	typeRefused[struct{ Lines []map[string]*money }](t, "field Lines[][].cents of payload.money")
	typeRefused[date](t, "field wall of payload.date")
	typeRefused[struct{ N atomic.Int64 }](t, "field N.v")
	typeRefused[struct{ Err error }](t, "field Err", "interface type error")
	typeRefused[fmt.Stringer](t, "interface")
	typeRefused[stamped](t, "field Note", "embedded time.Time")
	typeRefused[struct {
		*big.Int
		Unit string
	}](t, "field Unit", "embedded *big.Int")
	typeRefused[struct{ *base }](t, "field ID", "embedded pointer")
	typeRefused[struct {
		Left
		Right
		Name string
	}](t, "field ID", "shares the JSON name")
	typeRefused[word](t, "no UnmarshalText")
	typeRefused[map[word]int](t, "keys of type payload.word")
	typeRefused[map[float64]int](t, "keys of type float64")
	typeRefused[map[*big.Int]int](t, "keys of type *big.Int")
	typeRefused[struct{ C chan int }](t, "field C is a chan")
	typeRefused[[]complex128](t, "an element is a complex128")
}

func valueRefused[T any](t *testing.T, v T, parts ...string) {
	t.Helper()
	if err := Check[T](); err != nil {
		t.Error(err)
	}
	_, err := Encode("the input", v)
	mentions(t, err, parts...)
	if !errors.Is(err, limit.ErrInvalid) {
		t.Errorf("error = %v, want a refusal", err)
	}
}

func chain(length int) (first *node) {
	for range length {
		first = &node{first}
	}
	return first
}

func TestValuesThatWouldChangeAreRefused(t *testing.T) {
	const bad = "caf\xe9.txt"
	valueRefused(t, bad, "UTF-8", "[]byte")
	valueRefused(t, struct{ Files []string }{[]string{"a", bad}}, "field Files[]", "[]byte")
	valueRefused(t, map[string]int{bad: 1}, "a key", "[]byte")
	valueRefused(t, map[string]any{"k": []any{bad}}, "[]byte")
	valueRefused(t, json.RawMessage(`"`+bad+`"`), "[]byte")
	valueRefused(t, history.TextPayload(bad), "[]byte")
	valueRefused(t, []history.Payload{history.TextPayload(bad)}, "[]byte")
	valueRefused(t, sealed{bad}, "[]byte")
	valueRefused[any](t, sealed{bad}, "[]byte")
	valueRefused(t, struct {
		S string `json:",string"`
	}{bad}, "[]byte")

	valueRefused(t, price{"EUR", 1999}, "field cents of payload.price", `json:"-"`)
	valueRefused(t, &account{balance: map[string]int{"EUR": 1}}, "field balance")
	valueRefused(t, shadowed{base{1}, 2}, "field ID", "shares")
	valueRefused(t, url.URL{User: url.User("ada")}, "field User.username")
	valueRefused(t, struct {
		time.Time
		cents int
	}{time.Now(), 1}, "field cents")
	valueRefused(t, stampedOf[int]{time.Now(), 1}, "field Note")

	valueRefused[any](t, money{1}, "field cents")
	valueRefused[any](t, stamped{time.Now(), "note"}, "field Note")
	valueRefused(t, map[string]any{"err": errors.New("boom")},
		"an element is an error (*errors.errorString)", "send the text from its Error method")
	valueRefused(t, map[string]any{"id": int64(1<<53 + 1)}, "rounded")
	valueRefused[any](t, uint64(1152921504606847000), "rounded")
	valueRefused[any](t, json.Number("0.1234567890123456789012"), "round")
	valueRefused[any](t, big.NewInt(1<<53+1), "round")

	valueRefused(t, color(1), "cannot be read back")
	valueRefused(t, level(1), "cannot be read back")
	valueRefused(t, token("secret"), "another value")
	valueRefused(t, upper("small"), "another value")
	valueRefused(t, map[upper]int{"small": 1}, "another value")
	valueRefused(t, forgetful{"text"}, "another value")
	valueRefused(t, struct{ *time.Time }{new(time.Now())}, "cannot be read back")
	valueRefused(t, map[string]big.Int{"a": *big.NewInt(5)}, "store pointers")
	valueRefused(t, map[parity]int{1: 1, 3: 3}, "one entry would be lost")
	valueRefused(t, big.NewFloat(0.1), "precision")

	amsterdam := time.Date(1900, 1, 1, 0, 0, 0, 0, time.FixedZone("AMT", 19*60+32))
	valueRefused(t, amsterdam, "offset with seconds")
	valueRefused(t, map[time.Time]int{amsterdam: 1}, "offset with seconds")
	valueRefused(t, time.Date(10_000, 1, 1, 0, 0, 0, 0, time.UTC), "year")
	valueRefused(t, math.NaN(), "NaN")
	valueRefused(t, new((*int)(nil)), "points at nil")
	valueRefused(t, struct{ N json.Number }{}, "field N", "arrive as 0")
	valueRefused(t, chain(maxDepth+1), "nested")
}

// accepted checks that v is stored as encoding/json writes it, and can be read back in the strictest way.
func accepted[T any](t *testing.T, v T) {
	t.Helper()
	p, err := Encode("the input", v)
	if err != nil {
		t.Errorf("%T: %v", v, err)
		return
	}
	loose, _ := EncodeLoosely("the input", v)
	if p != loose {
		t.Errorf("%T is stored as %s, want %s", v, p.Text(), loose.Text())
	}
	if _, err := DecodeWhole[T]("the input", p); err != nil {
		t.Errorf("%T: %v", v, err)
	}
}

func TestOrdinaryValuesAreStoredAsBefore(t *testing.T) {
	accepted(t, struct{}{})
	accepted(t, "é😀<\uFFFD> \\ufffd \\ud800")
	accepted(t, []byte("caf\xe9"))
	accepted(t, []float64{0.1, 1e300, 5e-324, 1 << 62, math.Pi, -0.5, 0})
	accepted(t, []float32{0.1, math.MaxFloat32, 1 << 30})
	accepted(t, [2][2]uint8{{1, 2}, {3, 4}})
	accepted(t, map[int]string{-1: "a", 0: "b", 1: "c", 10: "d"})
	accepted(t, price{Currency: "EUR"})
	accepted(t, shadowed{ID: 2})
	accepted(t, struct{ ID, Id, URL int }{1, 2, 3}) //nolint:revive // The names are to differ by case only.
	accepted(t, chain(maxDepth))

	locked := &catalog{
		Items:       []string{"a"},
		cachedTotal: 1,
		byName:      map[string]int{"a": 0},
		onChange:    func() {},
		scratch:     1,
	}
	locked.mu.Lock()
	accepted(t, locked)
	computed := &lazy{Items: []int{1}}
	computed.once.Do(func() { computed.total = 1 })
	accepted(t, computed)
	unused := &account{Name: "Ada", balance: map[string]int{}}
	unused.mu.Lock()
	accepted(t, unused)

	message := timestamppb.Now()
	proto.Size(message) // This fills its private fields.
	accepted(t, message)
	accepted(t, &emptypb.Empty{})
	accepted(t, url.URL{Scheme: "https", Host: "example.com"})
	accepted(t, net.IPv4(192, 0, 2, 1).To4())
	accepted(t, map[netip.Addr]*big.Int{netip.IPv6Loopback(): big.NewInt(math.MaxInt64)})
	accepted(t, map[time.Time]time.Duration{time.Now(): time.Second})
	accepted(t, big.NewRat(1, 3))
	accepted(t, big.NewFloat(1.5))
	accepted(t, struct{ time.Time }{time.Now()})
	accepted(t, dated{time.Now(), "note"})
	accepted(t, sealed{"text"})
	accepted(t, withTotal{1, 2, time.Now()})
	accepted(t, upper("LARGE"))
	accepted(t, struct {
		Level level       `json:",omitempty"`
		N     json.Number `json:",omitzero"`
		F     float64     `json:",string"`
	}{F: 0.1})
	accepted(t, map[string]any{
		"n":   3,
		"s":   base{1},
		"t":   time.Now(),
		"c":   color(1),
		"nil": (*int)(nil),
		"f":   float32(0.1),
	})
	accepted(t, map[string]any{"an error that JSON can store": &history.Failure{Message: "no"}})
	accepted(t, json.RawMessage(`{"a": "\ud800 \ufffd", "a": 12345678901234567890123}`))
	accepted(t, history.TextPayload("not JSON \uFFFD"))
	accepted(t, history.Payload{})
	accepted(t, history.Failure{Cause: &history.Failure{}})
}

func unfit[T any](t *testing.T, text, reason string) {
	t.Helper()
	_, err := Decode[T]("the input", history.TextPayload(text))
	if got := Reason(err); err == nil || !strings.HasSuffix(got, reason) || strings.Contains(got, "77") {
		t.Errorf("%s: error = %v with the reason %q, want %q", text, err, got, reason)
	}
}

func TestDecodeChangesNoValueAndItsReasonQuotesNone(t *testing.T) {
	unfit[[2]int](t, `[1,2,77]`, "it has 3 elements, and [2]int holds exactly 2")
	unfit[[2]int](t, `[77]`, "it has 1 elements, and [2]int holds exactly 2")
	unfit[float64](t, `9007199254740993`, "a float64 would round")
	unfit[float64](t, `77e-400`, "a float64 would round")
	unfit[struct{ F *float32 }](t, `{"f":16777217}`, "field F is a number that a float32 would round")
	unfit[map[string]any](t, `{"77":[9007199254740993]}`, "field [][] is a number that a float64 would round")
	unfit[string](t, `"77\ud800"`, "a Go string cannot hold")
	unfit[map[string]int](t, `{"77\uDC00":1}`, "a Go string cannot hold")
	unfit[base](t, `{"ID":77,"id":2}`, "field ID is given twice, and only one of its values would be kept")
	unfit[map[int]int](t, `{"77":1,"077":2}`, "would be kept")
	unfit[base](t, `{"ID":77.5}`,
		"the input does not fit the Go type payload.base: field ID is a JSON number that int cannot hold")
	unfit[time.Time](t, `"77"`, "one of its fields")
	unfit[int](t, `77x`, "it is not valid JSON")

	kept := map[string]float64{"0.10000000000000001": 0.1, "1.50E+2": 150, "null": 0, "": 0, "-0.0": 0}
	for text, want := range kept {
		if got, err := Decode[float64]("", history.TextPayload(text)); got != want || err != nil {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
	if got, err := DecodeLoosely[[1]int]("", history.TextPayload("[1,2]")); got != [1]int{1} || err != nil {
		t.Errorf("loosely: got %v, %v", got, err)
	}
}

func TestOnlyDecodeWholeRefusesUnknownMembers(t *testing.T) {
	for text, want := range map[string]string{
		`[{"id":1,"a":0.0,"b":"","c":null,"d":[],"e":{},"f":false,"t":"0001-01-01T00:00:00Z"}]`: "",
		`[{"ID":1,"Blocked":{"ada":{}}}]`: "field [].Blocked has a value",
		`[{"ID":1,"Stock":{"kettle":0}}]`: "field [].Stock has a value",
		`[{"Discount":5,"ID":1}]`:         "field [].Discount has a value",
		`[{"ID":1,"e":{"f":0,"g":[0]}}]`:  "field [].e has a value",
		`[{"ID":1,"ada@example.com":1}]`:  "an element has a member that",
	} {
		p := history.TextPayload(text)
		if got, err := Decode[[]base]("", p); err != nil || got[0].ID != 1 {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
		_, err := DecodeWhole[[]base]("", p)
		if (err == nil) != (want == "") || !strings.Contains(Reason(err), want) {
			t.Errorf("%s: error = %v, want %q", text, err, want)
		}
	}
}

func TestDecodeStateRefusesEvenAnUnknownZero(t *testing.T) {
	_, err := DecodeState[base]("", history.TextPayload(`{"ID":1,"Limit":0}`))
	if !strings.Contains(Reason(err), "Limit") {
		t.Errorf("error = %v", err)
	}
	if _, err := DecodeState[base]("", history.TextPayload(`{"ID":1,"Limit":null}`)); err != nil {
		t.Error(err)
	}
}

// partial has marshalers that leave out an exported field.
type partial struct{ ID, Cents int }

func (f partial) MarshalJSON() ([]byte, error)     { return json.Marshal(f.ID) }
func (f *partial) UnmarshalJSON(text []byte) error { return json.Unmarshal(text, &f.ID) }

func TestDataIsNotTakenForACacheOrLeftToAPartialMarshaler(t *testing.T) {
	type balances struct {
		N           int
		centsByUser map[string]int
	}
	_, err := Encode("", balances{1, map[string]int{"ada": 1999}})
	mentions(t, err, "centsByUser")
	_, err = Encode("", partial{1, 1999})
	mentions(t, err, "Cents")
}

func TestLacks(t *testing.T) {
	for _, p := range []history.Payload{{}, history.TextPayload(""), history.TextPayload(" null\n")} {
		if !LacksValue[bool](p) || !LacksValue[string](p) || !LacksValue[base](p) || !LacksValue[time.Time](p) {
			t.Errorf("%q would be read as a zero value", p.Text())
		}
		if LacksValue[*bool](p) || LacksValue[[]int](p) || LacksValue[any](p) ||
			LacksValue[struct{}](p) || LacksValue[history.Payload](p) {
			t.Errorf("%q is refused for a type that can show it", p.Text())
		}
	}
	if LacksValue[bool](history.TextPayload("false")) {
		t.Error("false is taken for no value")
	}
}

func BenchmarkRoundTrip(b *testing.B) {
	type order struct {
		ID    string
		Lines []base
		Total float64
		At    time.Time
	}
	v := order{"order-17", make([]base, 5), 19.99, time.Now()}
	b.Run("strict", func(b *testing.B) {
		for b.Loop() {
			p, _ := Encode("", v)
			_, _ = DecodeWhole[order]("", p)
		}
	})
	b.Run("loose", func(b *testing.B) {
		for b.Loop() {
			p, _ := EncodeLoosely("", v)
			_, _ = DecodeLoosely[order]("", p)
		}
	})
}
