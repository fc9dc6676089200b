package helpers

import (
	"time"

	"github.com/taskhub-go/durable/task"
)

func inTest(*task.Context) { time.Sleep(1) } // want (in helpers.inTest)
