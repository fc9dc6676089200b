package test

import (
	"strings"
	"testing"

	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

func TestDamagedInstanceNeverPassesForOneWithoutPayloads(t *testing.T) {
	onEach(t, func(w *world) {
		w.options.LargePayloadBytes = 1000
		p := w.client()
		start(p, Text, "damaged", strings.Repeat("x", 2000))
		start(p, Text, "sound", "small")
		raw := w.raw()
		for _, name := range w.blobs() {
			w.ok(raw.Blobs.Delete(w.ctx(), name))
		}

		var listed []string
		var last error
		for in, err := range p.List(w.ctx(), tracking.Query{}, nil) {
			last = err
			if err == nil {
				listed = append(listed, in.ID)
			}
		}
		same(w, "listed", listed, []string{"sound"})
		w.is(last, tracking.ErrCorrupt, `"damaged"`)

		exported := 0
		for _, err := range p.Export(w.ctx(), tracking.Query{}, nil) {
			last = err
			if err == nil {
				exported++
			}
		}
		same(w, "exported", exported, 2)
		w.is(last, tracking.ErrCorrupt, "1 instance could not be read")

		page, err := p.ListPage(w.ctx(), tracking.Query{}, nil)
		w.ok(err)
		w.is(page.Damage["damaged"], tracking.ErrCorrupt)

		for _, err := range p.List(w.ctx(), tracking.Query{}, &taskhub.ListOptions{OmitPayloads: true}) {
			w.ok(err)
		}
	})
}
