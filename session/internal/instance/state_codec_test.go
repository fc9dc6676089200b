package instance

import (
	"context"
	"encoding/json"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/codec"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// textsInClear lists the fields under a head's state, by their types, that hold only IDs, names, tags and the like.
// Any other text must be named in the shapes of package codec.
var textsInClear = strings.Fields(`
	Address.ExecutionID Address.Incarnation Address.InstanceID Awaits.Events Awaits.Requests Batch.WorkItem
	Definition.Overlap Document.Name Event.Entities Event.Key Event.Kind Event.Name Event.Queue Event.RequestID
	Event.Section Event.Status Event.Tags Event.Version Failure.Codes Failure.Type InputCheck.ID
	Instance.ExecutionID Instance.ID Instance.Incarnation Instance.LockedBy Instance.Name Instance.Queue
	Instance.Status Instance.Tags Instance.Version LimitKey.Key LimitKey.Name LockHolder.Section Message.After
	Message.ID Origin.Incarnation Origin.InstanceID
	Parent.Ancestors Parent.Name Parent.Places Parent.RootKey Place.Family Place.ID Place.Lenders
	PlaceHolder.Incarnation PlaceHolder.InstanceID PlaceHolder.Lender Run.Cause Run.ID Run.Incarnation Run.Key
	Run.Status Scheduled.Schedule Seen.MessageID Skip.Reason Stretch.Cause Timing.Cron Timing.Zone Trace.Parent
	Trace.State WaitTimeout.Name
	chunk.Writer earlierCalls.ExecutionID headState.FailedWithQueuedCalls headState.Garbage headState.Reserved
	headState.RewoundFrom headState.Series headState.StartKey headState.Starter headState.Stub openRequest.Name
	overflowPage.Blobs ownPlace.ID sectionLock.Entities`)

// fillTexts gives every text under v the name of its field, and every list and map one element.
func fillTexts(v reflect.Value, field string, depth int) {
	const deepest = 12 // A failure has a cause without end.
	switch {
	case depth > deepest || v.Type() == reflect.TypeFor[time.Time]():
	case v.Type() == reflect.TypeFor[history.Payload]():
		v.Set(reflect.ValueOf(history.TextPayload("(" + field + ")")))
	case v.Kind() == reflect.String:
		v.SetString("(" + field + ")")
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fillTexts(v.Elem(), field, depth+1)
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fillTexts(v.Index(0), field, depth)
	case v.Kind() == reflect.Map:
		element := reflect.New(v.Type().Elem()).Elem()
		fillTexts(element, field, depth)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(reflect.Zero(v.Type().Key()), element)
	case v.Kind() == reflect.Struct:
		for f, value := range v.Fields() {
			if f.IsExported() {
				fillTexts(value, v.Type().Name()+"."+f.Name, depth+1)
			}
		}
	}
}

func TestCodecEncodesEveryTextOfARecordThatIsNotKnownToBeAName(t *testing.T) {
	var state headState
	change := tracking.Change{Events: make([]history.Event, 1)}
	fillTexts(reflect.ValueOf(&state).Elem(), "", 0)
	fillTexts(reflect.ValueOf(&change.Head.Instance).Elem(), "", 0)
	fillTexts(reflect.ValueOf(&change.Events[0]).Elem(), "", 0)
	change.Head.Length = 1
	change.Head.State = must(state.encode())

	hub := &storage.Hub{Tracking: new(oneRecord), Blobs: markedBlobs{}}
	aes := must(codec.NewAES([][]byte{make([]byte, codec.KeyBytes)}))
	if err := codec.Attach(t.Context(), hub, aes, nil); err != nil {
		t.Fatal(err)
	}
	must(hub.Tracking.Commit(t.Context(), "a", change))

	stored := must(hub.Stored.Tracking.Load(t.Context(), "a"))
	var found []string
	for _, match := range regexp.MustCompile(`\((\w+\.\w+)\)`).FindAllSubmatch(must(json.Marshal(stored)), -1) {
		found = append(found, string(match[1]))
	}
	slices.Sort(found)
	found = slices.DeleteFunc(slices.Compact(found), func(f string) bool { return slices.Contains(textsInClear, f) })
	if len(found) > 0 {
		t.Errorf("these are stored in clear: %s", found)
	}
	if _, err := decodeState(stored.Head.State); err != nil {
		t.Errorf("the state cannot be read below the codec: %v", err)
	}
	loaded := must(hub.Tracking.Load(t.Context(), "a"))
	if !reflect.DeepEqual(loaded.Head, change.Head) || !reflect.DeepEqual(loaded.History, change.Events) {
		t.Error("the record has not come back as it was")
	}
}

// oneRecord keeps the last change. The real stores import this package, and so cannot serve its tests.
type oneRecord struct {
	tracking.Store
	change tracking.Change
}

func (s *oneRecord) Commit(_ context.Context, _ string, c tracking.Change) (tracking.Revision, error) {
	s.change = c
	return "1", nil
}

func (s *oneRecord) Load(context.Context, string) (tracking.Record, error) {
	return tracking.Record{Head: s.change.Head, History: s.change.Events}, nil
}

// markedBlobs says that the hub is marked as encrypted already.
type markedBlobs struct{ storage.Blobs }

func (markedBlobs) Get(context.Context, string) ([]byte, error) { return nil, nil }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
