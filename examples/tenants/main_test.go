package main

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/taskhub-go/durable/examples/internal/exampletest"
	"github.com/taskhub-go/durable/storage/memory"
	"github.com/taskhub-go/durable/task/tasktest"
	"github.com/taskhub-go/durable/taskhub"
)

func TestMailingKeepsToTheRate(t *testing.T) {
	kit := tasktest.New(t, registry())
	sent, err := tasktest.Run(kit, Mailing, someAddresses(51))
	if sent != 51 || err != nil {
		t.Fatalf("it has sent %d: %v", sent, err)
	}
	if took := kit.Elapsed().Round(time.Second); took != 10*time.Second {
		t.Errorf("it took %v", took)
	}
}

func TestLargeTenantDoesNotHoldUpASmallOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := memory.New()
		hub := exampletest.Open(t, store)
		exampletest.StartWorker(t, hub, registry())
		stopSecondWorker := exampletest.StartWorker(t, exampletest.Open(t, store), registry())
		began := time.Now()
		start := func(id, tenant string, mails int) {
			options := &taskhub.StartOptions{ID: id, Limit: PerTenant.Key(tenant)}
			_, err := taskhub.Start(t.Context(), hub, Mailing, someAddresses(mails), options)
			exampletest.Check(t, err)
			time.Sleep(time.Second)
		}
		end := func(id string) time.Duration {
			_, err := taskhub.Find(hub, Mailing, id).Result(t.Context())
			exampletest.Check(t, err)
			status, err := hub.Status(t.Context(), id, nil)
			exampletest.Check(t, err)
			return status.FinishedAt.Sub(began)
		}

		start("newsletter", "large", 200)
		start("correction", "large", 1)
		start("receipt", "small", 1)
		receipt := end("receipt")
		time.Sleep(10 * time.Second)
		stopSecondWorker()
		newsletter, correction := end("newsletter"), end("correction")

		if receipt > 10*time.Second {
			t.Errorf("the small tenant has waited until %v", receipt)
		}
		if newsletter < 39*time.Second {
			t.Errorf("two workers have sent 200 mails in %v", newsletter)
		}
		if correction < newsletter {
			t.Errorf("the tenant's second mailing has ended at %v, and its first at %v", correction, newsletter)
		}
	})
}

func TestRecipe(t *testing.T) { exampletest.RecipeShowsProgram(t, "tenant-limit") }

func TestProgram(t *testing.T) { exampletest.Prints(t, run, "sent 1\nsent 20\nsent 5\n") }
