package workitem

import (
	"context"
	"time"

	"github.com/taskhub-go/durable/internal/mail"
)

// Refuse puts back an activity that this worker has the code for, and cannot run until something is
// repaired. Once other workers have had some chances at the activity, the instance's status names the problem.
func Refuse(ctx context.Context, o *mail.Office, d *mail.Delivery, problem string) {
	age := o.Hub.Now().Sub(d.Event.Time)
	if d.Tries >= 2 && age.Abs() >= time.Second+3*o.Hub.Traits.MaxPollInterval {
		head, err := o.Hub.Instances().Head(ctx, d.To.InstanceID)
		in := head.Instance
		if err == nil && in.Status.Live() && in.ExecutionID == d.To.ExecutionID && in.Stalled == "" {
			_ = report(ctx, o, d, problem) // the next try makes up for a failure
		}
	}
	PutBack(ctx, o, d)
}
