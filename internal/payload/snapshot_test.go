package payload

import (
	"encoding/json"
	"math"
	"math/big"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/taskhub-go/durable/internal/limit"
)

type (
	snapshotPart struct {
		Text    string `json:",omitempty"`
		Number  float64
		Scratch int `json:"-"`
	}
	// zeroWhenOdd is left out by omitzero while it is not the zero value.
	zeroWhenOdd  int
	snapshotText string
	// SnapshotBehind is exported, since JSON cannot set an embedded pointer otherwise.
	SnapshotBehind struct{ Behind int }
)

func (z zeroWhenOdd) IsZero() bool { return z%2 == 1 }

// fillRandomly gives a value random content, with many edge cases.
func fillRandomly(random *rand.Rand, v reflect.Value) {
	if !v.CanSet() && v.Kind() != reflect.Struct || random.IntN(5) == 0 {
		return
	}
	pick := func(values ...any) { v.Set(reflect.ValueOf(values[random.IntN(len(values))]).Convert(v.Type())) }
	switch kind := v.Kind(); {
	case v.Type() == timeType:
		east, odd := time.FixedZone("east", 3600), time.FixedZone("odd", 3601)
		pick(time.Now(), time.Now().In(east), time.Now().In(odd), time.Time{}.In(east), time.Unix(1<<40, 0))
	case kind == reflect.String:
		pick("1", "a", "<\"\n>", "é\ufffd", "caf\xe9")
	case v.CanFloat():
		pick(0.1, 1e30, -2.0, math.Copysign(0, -1), math.NaN(), math.Inf(1))
	case v.CanInt(), v.CanUint():
		pick(1, 2, 100)
	case kind == reflect.Bool, kind == reflect.Interface:
		pick(true)
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fillRandomly(random, v.Elem())
	case kind == reflect.Struct:
		for i := range v.NumField() {
			fillRandomly(random, v.Field(i))
		}
	case kind == reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for range random.IntN(3) {
			key, elem := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
			fillRandomly(random, key)
			fillRandomly(random, elem)
			v.SetMapIndex(key, elem)
		}
	default:
		if kind == reflect.Slice {
			v.Set(reflect.MakeSlice(v.Type(), random.IntN(3), 3))
		}
		for i := range v.Len() {
			fillRandomly(random, v.Index(i))
		}
	}
}

// checkSnapshot reports whether the snapshot of v is sure. It then insists that storing v gives the same.
func checkSnapshot[T any](t *testing.T, v T) (sure bool) {
	t.Helper()
	snapshot, sure := TakeSnapshot(v)
	if !sure {
		return false
	}
	stored, err := Encode("it", v)
	if err != nil {
		t.Fatalf("the snapshot takes %#v: %v", v, err)
	}
	want, err := DecodeState[T]("it", stored)
	if got := snapshot.Value(); err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("the snapshot gives %#v, and the text %#v: %v", got, want, err)
	}
	if text, err := snapshot.Encode("it"); err != nil || !text.Equal(stored) {
		t.Fatalf("the snapshot is stored as %s in place of %s: %v", text.Text(), stored.Text(), err)
	}
	return true
}

func checkRandomSnapshots[T any](t *testing.T) {
	t.Helper()
	random, sure := rand.New(rand.NewPCG(1, 2)), 0
	for range 300 {
		var v T
		fillRandomly(random, reflect.ValueOf(&v).Elem())
		if checkSnapshot(t, v) {
			sure++
		}
	}
	if sure == 0 {
		t.Errorf("no snapshot of a %v is sure", reflect.TypeFor[T]())
	}
}

func TestSnapshotGivesWhatStoringWould(t *testing.T) {
	checkRandomSnapshots[map[string]int](t)
	checkRandomSnapshots[map[string]float64](t)
	checkRandomSnapshots[map[string]string](t)
	checkRandomSnapshots[map[snapshotText][]*snapshotPart](t)
	checkRandomSnapshots[map[int8]map[string]bool](t)
	checkRandomSnapshots[[]**float32](t)
	checkRandomSnapshots[[]*[]byte](t)
	checkRandomSnapshots[map[string][2]byte](t)
	checkRandomSnapshots[[]time.Time](t)
	checkRandomSnapshots[[]json.Number](t)
	checkRandomSnapshots[[]any](t)
	checkRandomSnapshots[struct {
		snapshotPart
		Quoted string `json:",string"`
	}](t)
	checkRandomSnapshots[struct {
		List []int          `json:",omitempty"`
		Map  map[string]int `json:",omitzero"`
		Odd  *zeroWhenOdd   `json:",omitzero"`
	}](t)
	checkRandomSnapshots[struct {
		Time  time.Time    `json:",omitzero"`
		Part  snapshotPart `json:",omitzero"`
		Float float64      `json:",omitempty"`
	}](t)
}

func TestSnapshotIsNotSureOfWhatItCannotFollow(t *testing.T) {
	type link struct{ Next *link }
	cycle := new(link)
	cycle.Next = cycle
	sure := []bool{
		checkSnapshot(t, cycle),
		checkSnapshot(t, price{"EUR", 1999}),
		checkSnapshot(t, big.NewInt(1)),
		checkSnapshot(t, struct {
			Odd zeroWhenOdd `json:",omitzero"`
		}{1}),
		checkSnapshot(t, map[time.Time]int{{}: 1}),
		checkSnapshot(t, struct{ *SnapshotBehind }{new(SnapshotBehind)}),
		checkSnapshot(t, map[string]string{"": strings.Repeat("\x00", limit.PayloadBytes/6+1)}),
	}
	for i := range sure {
		if sure[i] {
			t.Errorf("the snapshot of value %d is sure", i)
		}
	}
}

func TestSnapshotSharesNoMemory(t *testing.T) {
	shared := map[string]int{"n": 1}
	snapshot, _ := TakeSnapshot([]map[string]int{shared, shared})
	shared["n"] = 2
	snapshot.Value()[1]["n"] = 3
	value := snapshot.Value()
	value[0]["n"] = 4
	if value[1]["n"] != 1 {
		t.Errorf("the value is %v", value)
	}
}
