// Package ignored accepts findings in each way.
package ignored

import (
	"time"

	"github.com/taskhub-go/durable/task"
)

//taskhub:ignore No value of it is ever sent.
const Never = task.Event[chan int]("Never")

func measure() { time.Sleep(1) }

// trace is for debugging.
//
//taskhub:ignore It changes no step.
func trace() {
	time.Sleep(1)
	time.Sleep(1)
}

func lines(*task.Context) {
	time.Sleep(1) //taskhub:ignore It changes no step.
	time.Sleep(1) // want time.Sleep
	//taskhub:ignore It changes no step.
	time.Sleep(1)
	time.Sleep(1) // want time.Sleep
	measure()     //taskhub:ignore It changes no step.
	trace()

	//taskhub:ignore // want needs a reason
	time.Sleep(1) // want time.Sleep
}
