//taskhub:ignore This file breaks the rules on purpose.

package ignored

import (
	"time"

	"github.com/taskhub-go/durable/task"
)

func file(*task.Context) { time.Sleep(1) }
