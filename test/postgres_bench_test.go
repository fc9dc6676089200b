package test

import (
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/taskhub-go/durable/internal/testkit/pgtest"
	"github.com/taskhub-go/durable/internal/workload"
	"github.com/taskhub-go/durable/storage/postgres"
	"github.com/taskhub-go/durable/taskhub"
)

// BenchmarkOldSnapshot runs three-step orchestrations at full speed while another session holds a snapshot. It reports
// their rate after 100,000 of them, and again once the snapshot has gone, as ratios to the rate before.
func BenchmarkOldSnapshot(b *testing.B) {
	const stretch = 3 * time.Second
	ctx := b.Context()
	url := pgtest.NewServer(b).URL("postgres")
	check := func(err error) {
		b.Helper()
		if err != nil {
			b.Fatal(err)
		}
	}
	hub, err := taskhub.Open(ctx, postgres.URL(url), nil)
	check(err)
	defer hub.Close()
	engine, err := workload.StartWorker(ctx, hub)
	check(err)
	rate := func() float64 {
		perSecond, err := workload.Rate(64).Run(ctx, engine, stretch)
		check(err)
		return perSecond
	}

	rate()
	before := rate()
	report, err := pgtest.NewPool(b, url, nil).BeginTx(ctx, pgx.TxOptions{IsoLevel: pgx.RepeatableRead})
	check(err)
	_, err = report.Exec(ctx, "SELECT 1")
	check(err)
	for done := 0.0; done < 100_000; {
		done += rate() * stretch.Seconds()
	}
	b.ReportMetric(rate()/before, "held/before")
	check(report.Rollback(ctx))
	rate()
	b.ReportMetric(rate()/before, "after/before")
}
