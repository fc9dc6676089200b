package controlqueue

import (
	"encoding/json"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/storage"
)

func TestPartitionAgreesWithTheOriginal(t *testing.T) {
	var file struct {
		Cases []struct {
			InstanceID string
			Partition  map[int]int
		}
	}
	data, err := os.ReadFile("testdata/partitions.json")
	if err != nil || json.Unmarshal(data, &file) != nil || len(file.Cases) == 0 {
		t.Fatal("cannot read the cases:", err)
	}
	for _, c := range file.Cases {
		for count, want := range c.Partition {
			if got := partition(c.InstanceID, count); got != want {
				t.Errorf("partition(%q, %d) = %d, want %d", c.InstanceID, count, got, want)
			}
		}
	}
}

func TestDelayEndsExactlyWhenTheMessageIsDue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hub := &storage.Hub{Traits: storage.Traits{MaxDelay: time.Hour}}
		hub.Partitions = 1
		due := hub.Now().Add(time.Minute)
		time.Sleep(300 * time.Nanosecond)
		time.Sleep(Route(hub, history.Message{Due: due}).Route.Delay)
		if late := time.Since(due); late != 0 {
			t.Errorf("the message comes %v late", late)
		}
	})
}
