// Package task is for writing orchestrations: Go functions that survive crashes,
// deploys and long waits.
//
//	const (
//		Greet = task.Orchestration[string, string]("Greet")
//		Say   = task.Activity[string, string]("Say")
//	)
//
//	func greet(ctx *task.Context, name string) (string, error) {
//		if err := ctx.Sleep(24 * time.Hour); err != nil {
//			return "", err
//		}
//		return Say.Call(ctx, name, task.Retry{MaxAttempts: 3}).Await()
//	}
//
// An orchestration decides, and activities act. Each activity, timer or child
// that an orchestration starts is a step, and the hub records every step and its
// outcome. When a worker no longer has the running function in memory, it runs
// it again from the top and feeds it the recorded outcomes. That is replay.
//
// The function runs in episodes. An episode begins when something arrives for the instance, and ends when the
// function has to wait again, or returns. The hub commits an episode, which means that it stores the episode's steps,
// before it acts on any of them.
//
// # The rules of replay
//
// Given the same outcomes, an orchestration must take the same steps in the same order:
//
//  1. Do I/O in activities only.
//  2. Take the time from [Context.Now] and IDs from [Context.NewID]. Get random
//     numbers and settings that may change from an activity.
//  3. Wait only on futures. Use [Go] in place of goroutines, and no channels or mutexes.
//  4. Sort the keys of a map before taking steps for them.
//  5. Log through [Context.Slog] or [Context.Logger], which are silent during replay.
//
// Code that departs from the history does no harm: the instance stalls, its
// status names the step, and it goes on once matching code is deployed.
//
// Values pass through JSON, and errors through [Failure], even within one
// process, so code sees the same thing on a first run and on a replay.
//
// # Further
//
// [All], [First], [Go] and [Map] run steps side by side. An [Entity] keeps state
// by key, and [Lock] holds several at once. [Context.Err] tells of a cancel.
// A [Request] gets a reply, a [Stream] is read as it grows, and [Progress] lets a long activity resume.
// [Context.Patched] and [Version] let code change under live instances. Package
// tasktest runs an orchestration in a test.
//
// This package does no I/O and stores nothing. A crash loses only the running function, which replay brings back.
package task
