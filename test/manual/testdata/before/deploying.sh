# The reader has a module with a registry, and a clone of taskhub.
clone=$ROOT
mkdir shop && cd shop
go mod init shop
go mod edit -replace "github.com/taskhub-go/durable=$clone"
cat >registry.go <<'END'
package main

import "github.com/taskhub-go/durable/task"

const Echo = task.Orchestration[string, string]("Echo")

func registry() *task.Registry {
	reg := task.NewRegistry()
	Echo.Register(reg, func(_ *task.Context, text string) (string, error) { return text, nil })
	return reg
}
END
