package encryption

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/taskhub-go/durable/internal/testkit/pgtest"
	"github.com/taskhub-go/durable/internal/workload"
	"github.com/taskhub-go/durable/storage/postgres"
	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/taskhub"
)

// BenchmarkRateWithAKey reports the rate of three-step orchestrations with a key, as a share of the rate without one.
// Each iteration is a round on two new hubs, which take turns in going first. The share is the median of the rounds.
func BenchmarkRateWithAKey(b *testing.B) {
	b.Run("sqlite", func(b *testing.B) {
		compareRates(b, func() taskhub.Storage { return sqlite.File(filepath.Join(b.TempDir(), "bench.db")) })
	})
	b.Run("postgres", func(b *testing.B) {
		compareRates(b, func() taskhub.Storage { return postgres.URL(pgtest.New(b).URL()) })
	})
}

func compareRates(b *testing.B, newStore func() taskhub.Storage) {
	var clearRates, shares []float64
	for b.Loop() {
		var clearRate, keyedRate float64
		if len(shares)%2 == 0 {
			clearRate = measureRate(b, newStore(), nil)
			keyedRate = measureRate(b, newStore(), keys("a"))
		} else {
			keyedRate = measureRate(b, newStore(), keys("a"))
			clearRate = measureRate(b, newStore(), nil)
		}
		clearRates = append(clearRates, clearRate)
		shares = append(shares, keyedRate/clearRate)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(workload.Median(clearRates), "clear/s")
	b.ReportMetric(workload.Median(shares), "keyed/clear")
}

func measureRate(b *testing.B, store taskhub.Storage, codec taskhub.Codec) float64 {
	const inFlight, length = 64, 2 * time.Second
	hub, err := taskhub.Open(b.Context(), store, &taskhub.Options{Codec: codec})
	if err != nil {
		b.Fatal(err)
	}
	defer hub.Close()
	engine, err := workload.StartWorker(b.Context(), hub)
	if err != nil {
		b.Fatal(err)
	}
	rate, err := workload.Rate(inFlight).Run(b.Context(), engine, length)
	if err != nil {
		b.Fatal(err)
	}
	return rate
}
