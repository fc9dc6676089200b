//go:build extra

package rules

import "github.com/taskhub-go/durable/task"

func tagged(*task.Context) { println() } // want (in rules.tagged)
