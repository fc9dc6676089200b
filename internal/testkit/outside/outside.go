// Package outside lets tests on the fake clock use servers that all the tests of a binary share. Such a server must be
// started outside any synctest bubble, and stopped after the last test.
//
// The TestMain of a package that needs such a server must go through [Main].
package outside

import (
	"os"
	"path/filepath"
	"sync"
	"testing"
)

var (
	// jobs is nil until Main runs.
	jobs chan func()

	mu     sync.Mutex
	atExit []func()
)

// Main is a [testing.M] that serves [Do] during the tests, and [AtExit] after them.
type Main struct{ M *testing.M }

// Run runs the tests, and returns the exit status.
func (m Main) Run() int {
	jobs = make(chan func())
	go func() {
		for job := range jobs {
			go job()
		}
	}()
	status := m.M.Run()
	close(jobs)
	mu.Lock()
	defer mu.Unlock()
	for _, fn := range atExit {
		fn()
	}
	return status
}

// Do runs fn outside any synctest bubble, and waits for it. It waits on a mutex, which does not count as being idle, so
// the fake clock stands still meanwhile.
func Do(fn func()) {
	if jobs == nil {
		panic("TestMain must run outside.Main")
	}
	var done sync.Mutex
	done.Lock()
	jobs <- func() {
		defer done.Unlock()
		fn()
	}
	done.Lock()
}

// AtExit has fn run after the last test.
func AtExit(fn func()) {
	mu.Lock()
	defer mu.Unlock()
	atExit = append(atExit, fn)
}

// ModuleRoot is the folder of the module under test. It is found before any test can change the working directory.
var ModuleRoot = findModuleRoot()

func findModuleRoot() string {
	dir, _ := os.Getwd()
	for dir != filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
		dir = filepath.Dir(dir)
	}
	return dir
}
