package taskhub_test

import (
	"encoding/base64"
	"errors"
	"testing"

	"github.com/taskhub-go/durable/internal/testkit/azurite"
	"github.com/taskhub-go/durable/internal/testkit/corpus"
	"github.com/taskhub-go/durable/internal/testkit/pgtest"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/storage/azure"
	"github.com/taskhub-go/durable/storage/memory"
	"github.com/taskhub-go/durable/storage/postgres"
	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// A page token that was tampered with is refused, or gives only instances that match.
func FuzzTokens(f *testing.F) {
	stores := []taskhub.Storage{sqlite.File(f.TempDir() + "/hub.db"), memory.New()}
	if world.Soak && !world.RaceDetector {
		stores = append(stores, postgres.URL(pgtest.New(f).URL()))
		account := azurite.New(f)
		transport := azure.Transport(account.Transport(nil))
		stores = append(stores, azure.ConnectionString(account.ConnectionString(), transport))
	}
	var hubs []*taskhub.Hub
	for _, store := range stores {
		hub, err := taskhub.Open(f.Context(), store, nil)
		for _, id := range []string{"a1", "a2", "b"} {
			if err == nil {
				_, err = taskhub.Start(f.Context(), hub, world.Main, 0, &taskhub.StartOptions{ID: id})
			}
		}
		if err != nil {
			f.Fatal(err)
		}
		defer hub.Close()
		hubs = append(hubs, hub)
		checkSoundToken(f, hub)
	}
	corpus.Fuzz(f, func(t *testing.T, text string) {
		encoded := base64.RawURLEncoding.EncodeToString([]byte(text))
		for _, hub := range hubs {
			for _, token := range []string{text, encoded, "resume_" + encoded} {
				options := &taskhub.ListOptions{Token: token}
				page, err := hub.ListPage(t.Context(), tracking.Query{IDPrefix: "a"}, options)
				if err != nil && !errors.Is(err, taskhub.ErrInvalid) {
					t.Fatal(err)
				}
				for _, in := range page.Instances {
					world.Same(t, "first letter of an ID", in.ID[0], 'a')
				}
			}
		}
	}, `{"i":"a1","c":946684800000000,"k":1,"n":true,"s":true}`, `{"p":"after:a1","a":"a1","r":"x"}`, "after:a1")
}

// checkSoundToken shows that the hub's own tokens lead to both of the instances whose IDs begin with "a".
func checkSoundToken(f *testing.F, hub *taskhub.Hub) {
	options := &taskhub.ListOptions{PageSize: 1}
	listed := 0
	for {
		page, err := hub.ListPage(f.Context(), tracking.Query{IDPrefix: "a"}, options)
		if err != nil {
			f.Fatal(err)
		}
		listed += len(page.Instances)
		if page.Next == "" {
			break
		}
		options.Token = page.Next
	}
	world.Same(f, "listed instances", listed, 2)
}
