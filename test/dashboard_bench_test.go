package test

import (
	"strings"
	"testing"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// BenchmarkDashboard times the pages of an instance with 10,000 events, and of a payload of 30 MiB.
func BenchmarkDashboard(b *testing.B) {
	hub := benchHub(b)
	wide, err := taskhub.Start(b.Context(), hub, benchFanOut, 5000, &taskhub.StartOptions{ID: "wide"})
	if err == nil {
		_, err = wide.Result(b.Context())
	}
	if err == nil {
		input := history.TextPayload("[" + strings.Repeat(`"`+strings.Repeat("x", 102)+`",`, 300_000) + "0]")
		unknown := task.Orchestration[history.Payload, int]("Unknown")
		_, err = taskhub.Start(b.Context(), hub, unknown, input, &taskhub.StartOptions{ID: "bulky"})
	}
	if err != nil {
		b.Fatal(err)
	}
	open := browse(b, hub)
	for _, c := range []struct{ name, address, mention string }{
		{"timeline", "instance?id=wide", "of 5,002"},
		{"history", "history?id=wide&page=90", "8,901 to 9,000"},
		{"payload", "payload?id=bulky&part=input&from=290000", "300,001 items"},
	} {
		b.Run(c.name, func(b *testing.B) {
			var page string
			for b.Loop() {
				page = open(c.address)
				if !strings.Contains(page, c.mention) {
					b.Fatalf("the page is wrong: %.3000s", page)
				}
			}
			b.ReportMetric(float64(len(page))/1024, "KiB")
		})
	}
}
