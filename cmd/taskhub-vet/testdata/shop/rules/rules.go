// Package rules breaks each rule of replay.
package rules

import (
	"context"
	crypto "crypto/rand"
	"database/sql"
	"fmt"
	"log"
	"log/slog"
	"maps"
	"math/rand"
	rand2 "math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"sync"
	"time"

	"github.com/taskhub-go/durable/task"
)

const Ship = task.Activity[string, int]("Ship")

var (
	region  = os.Getenv("REGION")
	started = time.Now()
	dice    = rand.New(rand.NewSource(1))
)

func clock(ctx *task.Context) {
	_ = time.Now()                                              // want time.Now reads the real clock; use ctx.Now() (in rules.clock)
	_ = time.Since(ctx.Now())                                   // want time.Since reads the real clock
	_, _ = context.WithTimeout(context.Background(), time.Hour) // want context.WithTimeout reads the real clock
	_ = started                                                 // want -> rules.started)
	_ = time.Now().Sub(time.Now())                              // want real clock
}

func sleep(*task.Context) {
	time.Sleep(time.Second)        // want time.Sleep waits on the real clock; use ctx.Sleep(d)
	_ = time.NewTimer(time.Second) // want time.NewTimer waits
}

func randomness(*task.Context) {
	_ = rand.Intn(6)  // want rand.Intn is random; use ctx.NewID()
	_ = rand2.N(6)    // want rand.N is random
	_ = crypto.Text() // want rand.Text is random
	_ = crypto.Reader // want rand.Reader is random
	_ = dice.Intn(6)  // want -> rules.dice)
}

func environment(ctx *task.Context) {
	_ = os.Getenv("REGION") // want os.Getenv reads the environment; pass the value in the input
	_ = os.Args             // want os.Args reads the environment
	_ = ctx.Now().Local()   // want time.Time.Local reads the environment
	_ = region              // want os.Getenv reads the environment
}

func inputOutput(_ *task.Context, db *sql.DB, client *http.Client, file *os.File) {
	_, _ = os.ReadFile("prices")   // want os.ReadFile does I/O; do that in an activity
	_, _ = client.Get("/")         // want http.Client.Get does I/O
	_, _ = db.Exec("DELETE")       // want sql.DB.Exec does I/O
	_ = exec.Command("true").Run() // want exec.Cmd.Run does I/O
	fmt.Fprintln(file, "text")     // want os.File.Write does I/O
}

func logging(*task.Context) {
	fmt.Println("text")             // want fmt.Println does I/O, and writes again on each replay; use ctx.Slog()
	fmt.Fprintln(os.Stderr, "text") // want os.Stderr does I/O
	log.Print("text")               // want log.Print does I/O
	slog.Info("text")               // want slog.Info does I/O
	println("text")                 // want println does I/O
}

func goroutines(_ *task.Context, group *sync.WaitGroup) {
	go func() {}()      // want the go statement starts a goroutine; use task.Go
	group.Go(func() {}) // want sync.WaitGroup.Go starts a goroutine
}

func channels(_ *task.Context, c chan int) {
	c <- 1        // want the send uses a channel; use futures
	<-c           // want the receive uses a channel
	close(c)      // want close uses a channel
	for range c { // want the loop uses a channel
	}
	select { // want the select statement uses a channel
	case <-c:
		time.Sleep(1) // want time.Sleep
	case c <- 1:
	}
}

type guarded struct{ sync.RWMutex }

func locks(_ *task.Context, mu *sync.Mutex, g *guarded, group *sync.WaitGroup) {
	mu.Lock() // want sync.Mutex.Lock blocks on a lock
	mu.Unlock()
	g.RLock()    // want sync.RWMutex.RLock blocks
	group.Wait() // want sync.WaitGroup.Wait blocks
}

func ship(ctx *task.Context, item string) (int, error) { return Ship.Call(ctx, item).Await() }

func mapOrder(ctx *task.Context, stock map[string]int, step func(*task.Context)) {
	for item := range stock { // want the loop takes steps in the order of a map; go through slices.Sorted(maps.Keys(m))
		Ship.Call(ctx, item)
	}
	for item := range maps.Keys(stock) { // want order of a map
		ship(ctx, item)
	}
	for range stock { // want order of a map
		step(ctx)
	}
	for item := range stock { // want order of a map
		task.Go(ctx, func(ctx *task.Context) (int, error) { return ship(ctx, item) })
	}
	var items []string
	for item := range stock {
		items = append(items, item)
	}
	for _, item := range items { // want order of a map
		ship(ctx, item)
	}
	for range task.Map(ctx, slices.Collect(maps.Keys(stock)), 2, ship) { // want task.Map takes steps in the order
	}
}

func unsortedKeys(ctx *task.Context, stock map[string]int) {
	items := make([]string, len(stock))
	next := 0
	for item := range stock {
		items[next] = item
		next++
	}
	ctx.Slog().Info("shipping", "items", items, "kettle", slices.Contains(items, "kettle"))
	for i := 0; i < len(items); i++ { // want order of a map
		ship(ctx, items[i])
	}
	for i := range len(items) { // want order of a map
		ship(ctx, items[i])
	}
	for _, item := range items[1:] { // want order of a map
		ship(ctx, item)
	}
	for batch := range slices.Chunk(items, 2) { // want order of a map
		ship(ctx, batch[0])
	}
}

func genericMap[M ~map[string]V, V any](ctx *task.Context, m M) {
	for item := range m { // want order of a map
		Ship.Call(ctx, item)
	}
}
