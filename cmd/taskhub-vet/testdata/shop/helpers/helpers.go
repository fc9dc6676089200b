// Package helpers is called by the orchestrations of other packages.
package helpers

import (
	"iter"
	"os"
	"slices"
	"time"

	"github.com/taskhub-go/durable/task"
)

const Ship = task.Activity[string, int]("Ship")

var Now = time.Now

func Stamp() time.Time { return now() }

func now() time.Time {
	return time.Now() // want -> helpers.Stamp -> helpers.now)
}

func ForActivities() time.Time { return time.Now() }

func Accepted() int { return os.Getpid() } //taskhub:ignore It changes no step.

func Pause(*task.Context) {
	time.Sleep(1) // want time.Sleep
}

func Send(ctx *task.Context, item string) { Ship.Call(ctx, item) }

func Show[T any](ctx *task.Context, v T) { task.SetCustomStatus(ctx, v) }

type Cache[T any] struct{}

func (*Cache[T]) Load() { os.ReadFile("cache") } // want -> helpers.Cache.Load)

func Keys[K comparable, V any](m map[K]V) (keys []K) {
	for k := range m {
		keys = append(keys, k)
	}
	return keys
}

func SortedKeys[V any](m map[string]V) []string {
	keys := Keys(m)
	slices.Sort(keys)
	return keys
}

func Each[K comparable, V any](m map[K]V, fn func(K)) {
	for k := range m {
		fn(k)
	}
}

func Counts(m map[string]int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for _, n := range m {
			yield(n)
		}
	}
}

func Read(c interface{ Now() time.Time }) { c.Now() }
