package main

import "github.com/taskhub-go/durable/task"

// The tests leave this file out when they build against the previous release.
func init() { urgentOptions = []task.ActivityOption{task.Priority(1)} }
