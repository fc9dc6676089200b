# This is the reader's worker binary with the old code, and an order that waits under that code.
mkdir ~/shop
cd ~/shop
go mod init shop
go mod edit -replace "github.com/taskhub-go/durable=$ROOT"
cat >main.go <<'END'
package main

import (
	"context"
	"fmt"

	"github.com/taskhub-go/durable/cli"
	"github.com/taskhub-go/durable/task"
)

const (
	Checkout   = task.Orchestration[int, string]("Checkout")
	CheckFraud = task.Activity[int, struct{}]("CheckFraud")
	Charge     = task.Activity[int, string]("Charge")
	Confirmed  = task.Event[struct{}]("Confirmed")
)

func main() {
	reg := task.NewRegistry()
	Checkout.Register(reg, checkout)
	CheckFraud.Register(reg, func(context.Context, int) (struct{}, error) { return struct{}{}, nil })
	Charge.Register(reg, func(_ context.Context, cents int) (string, error) {
		return fmt.Sprintf("charged %d cents", cents), nil
	})
	cli.Main(reg, nil)
}
END
cat >checkout.go <<'END'
package main

import "github.com/taskhub-go/durable/task"

func checkout(ctx *task.Context, cents int) (string, error) {
	_, err := Confirmed.Wait(ctx).Await()
	if err != nil {
		return "", err
	}
	return Charge.Call(ctx, cents).Await()
}
END
go mod tidy
go build
./shop worker &
ready
./shop start Checkout 1999 --id order-1
until [[ $(./shop status order-1) =~ Confirmed ]]; do sleep 0.05; done
stop
