package main

import (
	"context"
	"log"
	"os"
	"strings"
	"testing"
)

func Example() {
	dir, err := os.MkdirTemp("", "first")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(dir)
	back, _ := os.Getwd()
	defer func() { _ = os.Chdir(back) }()
	if err := os.Chdir(dir); err != nil {
		log.Panic(err)
	}
	if err := run(context.Background()); err != nil {
		log.Panic(err)
	}
	// Output: charged 1999 cents
}

func TestReadmeShowsThisProgram(t *testing.T) {
	program, _ := os.ReadFile("main.go")
	readme, _ := os.ReadFile("../../README.md")
	if len(program) == 0 || !strings.Contains(string(readme), string(program)) {
		t.Error("README.md and main.go differ")
	}
}
