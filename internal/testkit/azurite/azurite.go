// Package azurite gives tests accounts on the Azure Storage emulator, behind a
// transport that is as strict and as unhelpful as the real service may be.
//
// It works under testing/synctest: a request takes no time on the fake clock, and
// messages come due and leases end by it. A package's TestMain must go through [Main].
package azurite

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"
)

// Key is the key of every account: the emulator's published one.
const Key = "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw=="

// accounts bounds those in use at a time.
const accounts = 256

// emulator is the one Azurite process of a test binary.
var emulator struct {
	jobs   chan func()
	client *http.Client
	free   chan string // names of accounts

	once  sync.Once
	err   error
	stop  func()
	hosts map[string]string // by service
}

// Main is a [testing.M] that stops Azurite, if a test has started it, after the tests.
type Main struct{ M *testing.M }

// Run runs the tests, and returns the exit status.
func (m Main) Run() int {
	emulator.jobs, emulator.free = make(chan func()), make(chan string, accounts)
	// Azurite closes a connection that has been idle for 5 s, and serves one request at a time.
	emulator.client = &http.Client{Transport: &http.Transport{
		MaxConnsPerHost: 8, MaxIdleConnsPerHost: 8, IdleConnTimeout: 2 * time.Second, DisableCompression: true,
	}}
	go func() {
		for job := range emulator.jobs {
			go job()
		}
	}()
	defer func() {
		close(emulator.jobs)
		emulator.client.CloseIdleConnections()
		if emulator.stop != nil {
			emulator.stop()
		}
	}()
	return m.M.Run()
}

// outside runs fn outside any synctest bubble. The fake clock stands still
// meanwhile, since waiting for a mutex does not count as being idle.
func outside(fn func()) {
	var done sync.Mutex
	done.Lock()
	emulator.jobs <- func() {
		defer done.Unlock()
		fn()
	}
	done.Lock()
}

type missing string

func (m missing) Error() string { return string(m) }

// lend starts Azurite if need be, and returns the name of an empty account.
func lend(t testing.TB) (name string) {
	t.Helper()
	if emulator.jobs == nil {
		t.Fatal("TestMain must run azurite.Main")
	}
	outside(func() {
		emulator.once.Do(func() { emulator.err = start() })
		if emulator.err == nil {
			name = <-emulator.free
		}
	})
	if _, skip := errors.AsType[missing](emulator.err); skip {
		t.Skip(emulator.err)
	} else if emulator.err != nil {
		t.Fatal("start Azurite: ", emulator.err)
	}
	return name
}

// folder is found before any test can change the working directory.
var folder = func() string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
	}
	return filepath.Join(dir, "test", "azurite")
}()

var listening = regexp.MustCompile(`Azurite (\w+) service is successfully listening at http://(\S+)`)

func start() error {
	program := filepath.Join(folder, "node_modules", "azurite", "dist", "src", "azurite.js")
	if _, err := exec.LookPath("node"); err != nil {
		return missing("this test needs Azurite, and so Node.js")
	} else if _, err := os.Stat(program); err != nil {
		return missing("this test needs Azurite, which 'make test' installs")
	}
	args := []string{
		"--require", filepath.Join(folder, "preload.cjs"), "--max-http-header-size=65536", program,
		"--inMemoryPersistence", "--silent", "--disableTelemetry", "--skipApiVersionCheck", "--disableProductStyleUrl",
	}
	for _, service := range services {
		args = append(args, "--"+service+"Host", "127.0.0.1", "--"+service+"Port", "0")
	}
	list := []string{"devstoreaccount1:" + Key}
	for i := range accounts {
		name := fmt.Sprint("account", i)
		list = append(list, name+":"+Key)
		emulator.free <- name
	}
	cmd := exec.Command("node", args...)
	cmd.Dir, cmd.Stderr, cmd.Env = os.TempDir(), os.Stderr, append(os.Environ(), "AZURITE_ACCOUNTS="+strings.Join(list, ";"))
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return err
	}
	emulator.stop = func() {
		_ = stdin.Close() // that ends it
		_ = cmd.Wait()
	}
	emulator.hosts = map[string]string{}
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if match := listening.FindStringSubmatch(lines.Text()); match != nil {
			emulator.hosts[strings.ToLower(match[1])] = match[2]
		}
		if len(emulator.hosts) == len(services) {
			go func() { _, _ = io.Copy(io.Discard, stdout) }()
			return nil
		}
	}
	return errors.New("it ended before it listened")
}
