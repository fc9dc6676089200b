//go:build !unix

package pgtest

import "os/exec"

func leaveRoot(*exec.Cmd) {}

func handOver(string) error { return nil }
