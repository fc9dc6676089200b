//go:build unix

package test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/taskhub"
)

// BenchmarkFailover times real workers with default options on 13 partitions, and reports the worst of its rounds.
func BenchmarkFailover(b *testing.B) {
	check := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	dir := b.TempDir()
	store := sqlite.File(filepath.Join(dir, "taskhub.db"))
	hub, err := taskhub.Open(b.Context(), store, &taskhub.Options{Partitions: 13})
	check(err)
	defer hub.Close()

	worker := func() *exec.Cmd {
		cmd := workerCommand(b, dir, "worker")
		check(cmd.Start())
		return cmd
	}
	worst := map[string]float64{}
	await := func(metric string, want ...int) {
		for began := time.Now(); ; time.Sleep(10 * time.Millisecond) {
			info, err := hub.Info(b.Context(), nil)
			check(err)
			shares := map[string]int{}
			for _, p := range info.Partitions {
				if p.Owner != "" {
					shares[p.Owner]++
				}
			}
			if slices.Equal(slices.Sorted(maps.Values(shares)), want) {
				worst[metric] = max(worst[metric], time.Since(began).Seconds())
				break
			} else if time.Since(began) > time.Minute {
				check(fmt.Errorf("shares are %v, want %v", shares, want))
			}
		}
		time.Sleep(rand.N(4 * time.Second / 3)) // so that the next step meets any point between two renewals
	}
	survivor := worker()
	await("s/first", 13)
	for b.Loop() {
		stopped, killed := worker(), worker()
		await("s/settle", 4, 4, 5)
		check(stopped.Process.Signal(syscall.SIGTERM))
		await("s/handover", 6, 7)
		check(killed.Process.Kill())
		await("s/takeover", 13)
		_, _ = stopped.Wait(), killed.Wait() // the second has been killed
	}
	check(survivor.Process.Signal(syscall.SIGTERM))
	check(survivor.Wait())
	for metric, seconds := range worst {
		b.ReportMetric(seconds, metric)
	}
}
