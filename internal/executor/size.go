package executor

import "context"

// Sized is an [Execution] that can tell how much memory it holds.
type Sized interface {
	// Size estimates the bytes that the execution holds beside the payloads of its events and its custom status.
	Size() int
}

type resultRoomKey struct{}

// WithResultRoom returns the context of an [Activity], in which [AwaitResultRoom] calls await.
func WithResultRoom(ctx context.Context, await func(bytes int)) context.Context {
	return context.WithValue(ctx, resultRoomKey{}, await)
}

// AwaitResultRoom tells the worker that an activity's code has returned a large result,
// and waits until the worker has room for the copies that encoding it makes.
func AwaitResultRoom(ctx context.Context, bytes int) {
	if await, ok := ctx.Value(resultRoomKey{}).(func(int)); ok {
		await(bytes)
	}
}
