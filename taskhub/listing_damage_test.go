package taskhub_test

import (
	"strings"
	"testing"

	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

func TestDamagedInstanceNeverPassesForOneWithoutPayloads(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		w.Options.LargePayloadBytes = 1000
		p := w.Client()
		world.Start(p, world.Text, "damaged", strings.Repeat("x", 2000))
		world.Start(p, world.Text, "sound", "small")
		raw := w.RawHub()
		for _, name := range w.BlobNames() {
			w.OK(raw.Blobs.Delete(w.Ctx(), name))
		}

		var listed []string
		var last error
		for in, err := range p.List(w.Ctx(), tracking.Query{}, nil) {
			last = err
			if err == nil {
				listed = append(listed, in.ID)
			}
		}
		world.Same(w, "listed", listed, []string{"sound"})
		w.ErrorIs(last, tracking.ErrCorrupt, `"damaged"`)

		exported := 0
		for _, err := range p.Export(w.Ctx(), tracking.Query{}, nil) {
			last = err
			if err == nil {
				exported++
			}
		}
		world.Same(w, "exported", exported, 2)
		w.ErrorIs(last, tracking.ErrCorrupt, "1 instance could not be read")

		page, err := p.ListPage(w.Ctx(), tracking.Query{}, nil)
		w.OK(err)
		w.ErrorIs(page.Damage["damaged"], tracking.ErrCorrupt)

		for _, err := range p.List(w.Ctx(), tracking.Query{}, &taskhub.ListOptions{OmitPayloads: true}) {
			w.OK(err)
		}
	})
}
