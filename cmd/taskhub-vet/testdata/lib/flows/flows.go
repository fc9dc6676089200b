// Package flows is a library of orchestrations, to which all the rules apply.
package flows

import "github.com/taskhub-go/durable/task"

func Fork(*task.Context) { go func() {}() }
