package controlqueue

import (
	"encoding/json"
	"os"
	"testing"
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
