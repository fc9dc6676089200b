package azure

import (
	"sync"
	"testing"
	"time"

	"github.com/taskhub-go/durable/internal/testkit/azurite"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// Requests are what Azure bills. These tests count them on the fake clock, with default options.

// On the fake clock no time passes, so this leaves out polls and leases. A first run makes the one read, in each poll
// interval, of whether the hub has been encrypted.
func TestThreeActivitiesTakeAtMostTenRequests(t *testing.T) {
	inBed(t, func(b *bed) {
		registerSamples(b.reg)
		b.account.SetFaults(azurite.Faults{})
		hub := b.worker()
		time.Sleep(time.Minute + time.Second)
		must(b.start(hub, Sequence, "first", "Tokyo").Result(b.ctx()))(b)
		time.Sleep(time.Millisecond)
		b.account.Requests()
		must(b.start(hub, Sequence, "a", "Tokyo").Result(b.ctx()))(b)
		time.Sleep(time.Millisecond)
		if counts, total := b.account.Requests(); total > 10 {
			b.Errorf("it took %d: %v", total, counts)
		}
	})
}

func TestStartFromElsewhereHasItsStatusRowWrittenOnceAndNeverRead(t *testing.T) {
	inBed(t, func(b *bed) {
		registerSamples(b.reg)
		b.account.SetFaults(azurite.Faults{})
		b.worker()
		client := b.client(nil)
		time.Sleep(time.Minute + time.Second)
		b.account.Requests()
		run := b.start(client, Sequence, "a", "Tokyo")
		time.Sleep(10 * time.Second)
		counts, _ := b.account.Requests()
		if counts["table put"] != 1 || counts["table get"] != 0 {
			b.Errorf("it took %v", counts)
		}
		same(b, "result", must(run.Result(b.ctx()))(b), greetings)
	})
}

func TestIdleWorkerTakesAtMost65RequestsAMinuteAndNoticesAStart(t *testing.T) {
	inBed(t, func(b *bed) {
		registerSamples(b.reg)
		b.account.SetFaults(azurite.Faults{})
		b.worker()
		client := b.client(nil)
		time.Sleep(time.Minute)
		b.account.Requests()
		time.Sleep(10 * time.Minute)
		counts, total := b.account.Requests()
		b.Log(total, "in ten minutes:", counts)
		if total > 650 {
			b.Fail()
		}
		for range 10 { // Each start comes at another point between two polls.
			time.Sleep(31 * time.Second)
			in := must(client.Wait(b.ctx(), b.start(client, Sequence, "", "Tokyo").ID(), nil))(b)
			if took := in.FinishedAt.Sub(in.CreatedAt); took > 10*time.Second {
				b.Errorf("a start was noticed after %v", took)
			}
		}
	})
}

// openOn opens a hub on the real clock.
func openOn(b *testing.B, account *azurite.Account) *taskhub.Hub {
	hub := must(taskhub.Open(b.Context(), storeOf(account, nil), nil))(b)
	b.Cleanup(func() { _ = hub.Close() })
	return hub
}

// accountWithWorker returns a new account, and a hub on it that runs a worker.
func accountWithWorker(b *testing.B) (*azurite.Account, *taskhub.Hub) {
	account := azurite.New(b).SetFaults(azurite.Faults{})
	reg := task.NewRegistry()
	registerSamples(reg)
	hub := openOn(b, account)
	must(hub.StartWorker(b.Context(), reg, nil))(b)
	time.Sleep(time.Second)
	return account, hub
}

// BenchmarkRequests counts every request on the real clock, polls, leases and the waits for results included.
func BenchmarkRequests(b *testing.B) {
	for _, c := range []struct {
		name        string
		clientApart bool
	}{
		{"three steps in one process", false},
		{"three steps with the client apart", true},
	} {
		b.Run(c.name, func(b *testing.B) {
			account, client := accountWithWorker(b)
			if c.clientApart {
				client = openOn(b, account)
			}
			const inFlight, each = 16, 25
			account.Requests()
			for b.Loop() {
				var clients sync.WaitGroup
				for range inFlight {
					clients.Go(func() {
						for range each {
							run := must(taskhub.Start(b.Context(), client, Sequence, "Tokyo", nil))(b)
							same(b, "result", must(run.Result(b.Context()))(b), greetings)
						}
					})
				}
				clients.Wait()
			}
			counts, total := account.Requests()
			b.Log(counts)
			b.ReportMetric(float64(total)/float64(b.N*inFlight*each), "requests/orchestration")
			b.ReportMetric(float64(b.N*inFlight*each)/b.Elapsed().Seconds(), "orchestrations/s")
		})
	}
	b.Run("idle", func(b *testing.B) {
		account, _ := accountWithWorker(b)
		time.Sleep(20 * time.Second)
		account.Requests()
		for b.Loop() {
			time.Sleep(90 * time.Second) // This is a whole number of both polls and renewals.
		}
		_, total := account.Requests()
		b.ReportMetric(float64(total)/b.Elapsed().Minutes(), "requests/minute")
	})
}
