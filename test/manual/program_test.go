package manual

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// isProgram reports whether a block is a whole program that no command of its page builds.
func (b block) isProgram() bool {
	return b.language == "go" && b.file == "" && strings.HasPrefix(b.text, "package main\n")
}

// TestProgramsRun runs each whole program in an empty folder. A block of text after a program is its output.
func TestProgramsRun(t *testing.T) {
	dependOnSources()
	for _, p := range pages() {
		for i, b := range p.blocks {
			if !b.isProgram() {
				continue
			}
			t.Run(fmt.Sprint(p.path, "/", i), func(t *testing.T) {
				t.Parallel()
				output := runProgram(t, b.text)
				showsOutput := i+1 < len(p.blocks) && p.blocks[i+1].language == "text"
				if showsOutput && output != p.blocks[i+1].text {
					t.Errorf("the program has printed:\n%sThe page says:\n%s", output, p.blocks[i+1].text)
				}
			})
		}
	}
}

func runProgram(t *testing.T, source string) (output string) {
	folder := t.TempDir()
	file, binary := filepath.Join(folder, "main.go"), filepath.Join(folder, "program")
	if err := os.WriteFile(file, []byte(source), 0o600); err != nil {
		t.Fatal(err)
	}
	build := exec.CommandContext(t.Context(), "go", "build", "-C", root, "-ldflags=-w", "-o", binary, file)
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	var log strings.Builder
	program := exec.CommandContext(t.Context(), binary)
	program.Dir = folder
	program.Stderr = &log
	out, err := program.Output()
	if err != nil {
		t.Fatalf("%v: %s", err, log.String())
	}
	return string(out)
}
