package vet

import (
	"encoding/json"
	"fmt"
	"go/types"
	"math/big"
	"net/netip"
	"net/url"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/tools/go/packages"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/payload"
)

//nolint:unused // Some fields are there only to be judged.
type (
	money struct{ cents int }
	price struct {
		Currency string
		cents    int
	}
	catalog struct {
		Items       []string
		mu          sync.RWMutex
		cachedTotal int
		byName      map[string]int
		onChange    func()
		marker      struct{}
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
	dated    stamped
	base     struct{ ID int }
	Left     struct{ ID int }
	Right    struct{ ID int }
	shadowed struct {
		base
		ID int
	}
	twins struct {
		Left
		Right
		Name string
	}
	list[T any] struct {
		Value T
		Next  *list[T]
	}
	date    time.Time
	cents   = money
	word    int                   // It has MarshalText only.
	code    int                   // It has both methods for text.
	sealed  struct{ text string } // It has both methods for JSON.
	oneWay  struct{ text string } // It has MarshalJSON only.
	mistake struct{ text string } // Its methods have the wrong signatures.
)

func (dated) MarshalJSON() ([]byte, error)  { return []byte("1"), nil }
func (word) MarshalText() ([]byte, error)   { return nil, nil }
func (code) MarshalText() ([]byte, error)   { return nil, nil }
func (*code) UnmarshalText([]byte) error    { return nil }
func (sealed) MarshalJSON() ([]byte, error) { return []byte("1"), nil }
func (*sealed) UnmarshalJSON([]byte) error  { return nil }
func (oneWay) MarshalJSON() ([]byte, error) { return []byte("1"), nil }
func (mistake) MarshalText() string         { return "" }
func (*mistake) UnmarshalText(string) error { return nil }

// row holds the verdict of the running program on a type. The test finds the same type in the source by its line.
type row struct {
	line int
	want bool
	err  error
}

func newRow(want bool, err error) row {
	_, _, line, _ := runtime.Caller(2)
	return row{line, want, err}
}

func accepted[T any]() row { return newRow(true, payload.Check[T]()) }
func refused[T any]() row  { return newRow(false, payload.Check[T]()) }

// refusedOnceSet is for a type that the running program refuses only when it sends such a value.
func refusedOnceSet[T any](v T) row {
	_, err := payload.Encode("the value", v)
	return newRow(false, err)
}

var table = []row{
	accepted[int](),
	accepted[any](),
	accepted[struct{}](),
	accepted[[]byte](),
	accepted[map[uint8][2]*float32](),
	accepted[map[code]code](),
	accepted[map[time.Time]time.Duration](),
	accepted[json.RawMessage](),
	accepted[history.Payload](),
	accepted[*big.Int](),
	accepted[netip.Addr](),
	accepted[url.URL](),
	accepted[*emptypb.Empty](),
	accepted[*timestamppb.Timestamp](),
	accepted[*catalog](),
	accepted[*lazy](),
	accepted[dated](),
	accepted[sealed](),
	accepted[list[int]](),
	accepted[struct{ base }](),
	accepted[struct{ time.Time }](),

	refused[money](),
	refused[cents](),
	refused[list[money]](),
	refused[struct{ Lines []map[string]*money }](),
	refused[date](),
	refused[*struct{ N atomic.Int64 }](),
	refused[*struct{ M sync.Map }](),
	refused[struct{ Err error }](),
	refused[fmt.Stringer](),
	refused[stamped](),
	refused[struct{ *base }](),
	refused[twins](),
	refused[word](),
	refused[oneWay](),
	refused[mistake](),
	refused[map[word]int](),
	refused[map[float64]int](),
	refused[map[bool]int](),
	refused[map[*big.Int]int](),
	refused[struct{ C chan int }](),
	refused[struct{ F func() }](),
	refused[[]complex128](),
	refused[unsafe.Pointer](),

	refusedOnceSet(price{cents: 1}),
	refusedOnceSet(map[string][]*price{"a": {{cents: 1}}}),
	refusedOnceSet(shadowed{base{1}, 2}),
	refusedOnceSet(stampedOf[int]{Note: 1}),
}

// typesByLine returns the type argument of each row, as the type checker sees it in this file.
func typesByLine(t *testing.T) map[int]types.Type {
	config := &packages.Config{Mode: packages.LoadSyntax, Tests: true, Context: t.Context()}
	loaded, err := packages.Load(config, ".")
	if err != nil || packages.PrintErrors(loaded) > 0 {
		t.Fatalf("the package does not load: %v", err)
	}
	byLine := map[int]types.Type{}
	for _, p := range loaded {
		for name, instance := range p.TypesInfo.Instances {
			if name.Name == "accepted" || strings.HasPrefix(name.Name, "refused") {
				byLine[p.Fset.Position(name.Pos()).Line] = instance.TypeArgs.At(0)
			}
		}
	}
	return byLine
}

// blamed matches the part of a value that an error names, and the first words on it.
var blamed = regexp.MustCompile(`: (it|an element|field \S+) \w+ `)

func TestSourceAndRunningProgramAgreeOnTypes(t *testing.T) {
	byLine := typesByLine(t)
	for _, r := range table {
		typ := byLine[r.line]
		err := payload.CheckDeclared(new(declaredTypes).of(typ), func(payload.Type) bool { return true })
		switch {
		case (err == nil) != r.want || (r.err == nil) != r.want:
			t.Errorf("%v: the source gives %v, and the program %v", typ, err, r.err)
		case err != nil && blamed.FindStringSubmatch(err.Error())[1] != blamed.FindStringSubmatch(r.err.Error())[1]:
			t.Errorf("%v: the two blame different parts:\n%v\n%v", typ, err, r.err)
		}
	}
}
