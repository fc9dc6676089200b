package main

import (
	"errors"
	"testing"

	"github.com/taskhub-go/durable/internal/testkit/pgtest"
)

func TestEveryReplicaCountsItsSteps(t *testing.T) {
	from := &stores{folder: t.TempDir(), server: pgtest.NewServer(t)}
	for _, r := range races {
		if !r.onReplicas {
			continue
		}
		for _, contestant := range r.contestants {
			t.Run(r.name+" "+contestant, func(t *testing.T) { checkReplica(t, r, contestant, from) })
		}
	}
}

func checkReplica(t *testing.T, r race, contestant string, from *stores) {
	store, remove, err := from.take(r)
	if err != nil {
		t.Fatal(err)
	}
	defer remove()
	own, err := r.openReplica(t.Context(), contestant, store)
	if err != nil {
		t.Fatal(err)
	}
	var stepsDone int
	err = errors.Join(own.Chain(3, &stepsDone), own.end())
	if err != nil || stepsDone != 3 {
		t.Errorf("a run has done %d steps of 3: %v", stepsDone, err)
	}
}
