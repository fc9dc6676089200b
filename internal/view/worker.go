package view

import (
	"time"

	"github.com/taskhub-go/durable/taskhub"
)

// Worker is a live worker, with what it has in Go.
//
//json:label output/worker
type Worker struct {
	ID           string      `json:"id"`
	Host         string      `json:"host"`
	Release      string      `json:"release"`
	App          string      `json:"app"`
	StandsBy     bool        `json:"standsBy"`
	StartedTime  time.Time   `json:"startedTime"`
	LastSeenTime time.Time   `json:"lastSeenTime"`
	Partitions   []int       `json:"partitions,omitempty"`
	Code         WorkerCode  `json:"code"`
	SDKWorkers   []SDKWorker `json:"sdkWorkers,omitempty"`
}

// WorkerCode is [taskhub.WorkerCode].
//
//json:label output/worker-code
type WorkerCode struct {
	Queues         []string            `json:"queues,omitempty"`
	Orchestrations map[string][]string `json:"orchestrations,omitempty"`
	Activities     []string            `json:"activities,omitempty"`
	Entities       []string            `json:"entities,omitempty"`
}

// SDKWorker is [taskhub.SDKWorker].
//
//json:label output/sdk-worker
type SDKWorker struct {
	Address       string     `json:"address"`
	Library       string     `json:"library"`
	ConnectedTime time.Time  `json:"connectedTime"`
	Unlisted      bool       `json:"unlisted"`
	Code          WorkerCode `json:"code"`
}

// OfWorker returns the view of a worker.
func OfWorker(w taskhub.WorkerInfo) Worker {
	v := Worker{
		ID:           w.ID,
		Host:         w.Host,
		Release:      w.Release,
		App:          w.App,
		StandsBy:     w.StandsBy,
		StartedTime:  w.StartedAt,
		LastSeenTime: w.SeenAt,
		Partitions:   w.Partitions,
		Code:         WorkerCode(w.Code),
	}
	for _, sdk := range w.SDKWorkers {
		v.SDKWorkers = append(v.SDKWorkers, SDKWorker{
			Address:       sdk.Address,
			Library:       sdk.Library,
			ConnectedTime: sdk.ConnectedAt,
			Unlisted:      sdk.Unlisted,
			Code:          WorkerCode(sdk.Code),
		})
	}
	return v
}
