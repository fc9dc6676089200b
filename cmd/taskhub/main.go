// Command taskhub runs a standalone worker, and is a client of any hub.
// Run it without arguments for help.
package main

import "github.com/taskhub-go/durable/cli"

func main() { cli.Main(nil, nil) }
