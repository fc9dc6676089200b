package view

import (
	"time"

	"github.com/taskhub-go/durable/taskhub"
)

// Job is a maintenance job.
//
//json:label output/job
type Job struct {
	Name      taskhub.JobName `json:"name"`
	NextAt    time.Time       `json:"nextTime,omitzero"`
	Queued    bool            `json:"queued"`
	Running   *jobRun         `json:"running"`
	Last      *jobRun         `json:"last"`
	Retention float64         `json:"retentionSeconds,omitzero"`
}

//json:label output/job-run
type jobRun struct {
	Worker     string    `json:"worker"`
	Requested  bool      `json:"requested"`
	StartedAt  time.Time `json:"startedTime"`
	FinishedAt time.Time `json:"finishedTime,omitzero"`
	Done       int       `json:"done"`
	Total      int       `json:"total,omitzero"`
	Summary    string    `json:"summary,omitzero"`
	Error      string    `json:"error,omitzero"`
}

// OfJob returns the view of a job.
func OfJob(j taskhub.Job) Job {
	return Job{
		Name:      j.Name,
		NextAt:    j.NextAt,
		Queued:    j.Queued,
		Running:   (*jobRun)(j.Running),
		Last:      (*jobRun)(j.Last),
		Retention: j.Retention.Seconds(),
	}
}

// Scale is the demand on a hub, with advice.
//
//json:label output/scale
type Scale struct {
	Queues  []queue        `json:"queues"`
	Wanted  int            `json:"wanted"`
	Workers int            `json:"workers"`
	Advice  taskhub.Advice `json:"advice"`
	Reason  string         `json:"reason"`
}

//json:label output/queue
type queue struct {
	Name       string  `json:"name"`
	Backlog    int     `json:"backlog"`
	InProgress int     `json:"inProgress"`
	Oldest     float64 `json:"oldestSeconds"`
}

// OfScale returns the view of some advice.
func OfScale(s taskhub.Scale) Scale {
	v := Scale{Wanted: s.Wanted, Workers: s.Workers, Advice: s.Advice, Reason: s.Reason}
	for _, q := range s.Queues {
		v.Queues = append(v.Queues, queue{
			Name:       q.Name,
			Backlog:    q.Backlog,
			InProgress: q.InProgress,
			Oldest:     q.Oldest.Seconds(),
		})
	}
	return v
}

// Problem is a finding of the doctor.
//
//json:label output/problem
type Problem struct {
	InstanceID string `json:"instanceId"`
	Text       string `json:"problem"`
	Repairable bool   `json:"repairable"`
	Repaired   bool   `json:"repaired"`
}
