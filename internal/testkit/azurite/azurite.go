// Package azurite gives tests accounts on the Azure Storage emulator, behind a transport that is as strict and as
// unhelpful as the real service may be.
//
// The package owns one Azurite process for each test binary, which keeps its data in memory and ends with the binary.
// A package's TestMain must go through [outside.Main]. Each account starts empty, and serves one test at a time.
//
// It works under testing/synctest: a request takes no time on the fake clock, and messages come due and leases end by
// that clock.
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

	"github.com/taskhub-go/durable/internal/testkit/outside"
)

// Key is the key of every account: the emulator's published one.
const Key = "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw=="

// maxAccounts bounds the accounts that are in use at a time.
const maxAccounts = 256

// emulator is the one Azurite process of a test binary.
var emulator struct {
	// The first test that needs Azurite starts it, and sets the fields below.
	startOnce    sync.Once
	startErr     error
	client       *http.Client
	freeAccounts chan string
	// hosts holds the address of each service.
	hosts map[string]string
}

// AcceptsAnyAPIVersion is for the tests that run release 1.0.0, which asks for later versions of Azure's APIs than
// Azurite knows. TestMain must set it, since it holds for every test of the binary.
var AcceptsAnyAPIVersion bool

// notInstalled is an error that skips a test rather than fail it.
type notInstalled string

func (e notInstalled) Error() string { return string(e) }

// reserveAccount starts Azurite if need be, and returns the name of an empty account.
func reserveAccount(t testing.TB) (name string) {
	t.Helper()
	outside.Do(func() {
		emulator.startOnce.Do(func() { emulator.startErr = start() })
		if emulator.startErr == nil {
			name = <-emulator.freeAccounts
		}
	})
	if _, skip := errors.AsType[notInstalled](emulator.startErr); skip {
		t.Skip(emulator.startErr)
	}
	if emulator.startErr != nil {
		t.Fatal("start Azurite: ", emulator.startErr)
	}
	return name
}

// folder is where Azurite is installed.
var folder = filepath.Join(outside.ModuleRoot, "test", "azurite")

func start() error {
	program := filepath.Join(folder, "node_modules", "azurite", "dist", "src", "azurite.js")
	if _, err := exec.LookPath("node"); err != nil {
		return notInstalled("this test needs Azurite, and so Node.js")
	}
	if _, err := os.Stat(program); err != nil {
		return notInstalled("this test needs Azurite, which 'make test' installs")
	}
	// Azurite closes a connection that has been idle for 5 s, and serves one request at a time.
	emulator.client = &http.Client{Transport: &http.Transport{
		MaxConnsPerHost:     8,
		MaxIdleConnsPerHost: 8,
		IdleConnTimeout:     2 * time.Second,
		DisableCompression:  true,
	}}
	emulator.freeAccounts = make(chan string, maxAccounts)
	accounts := []string{"devstoreaccount1:" + Key}
	for i := range maxAccounts {
		name := fmt.Sprint("account", i)
		accounts = append(accounts, name+":"+Key)
		emulator.freeAccounts <- name
	}

	cmd := exec.Command("node", nodeArgs(program)...)
	cmd.Dir = os.TempDir()
	cmd.Stderr = os.Stderr
	cmd.Env = append(os.Environ(), "AZURITE_ACCOUNTS="+strings.Join(accounts, ";"))
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	outside.AtExit(func() {
		emulator.client.CloseIdleConnections()
		_ = stdin.Close() // The preloaded script ends Azurite when its input closes.
		_ = cmd.Wait()
	})

	emulator.hosts, err = awaitHosts(stdout)
	if err != nil {
		return err
	}
	go func() { _, _ = io.Copy(io.Discard, stdout) }()
	return nil
}

func nodeArgs(program string) []string {
	args := []string{
		"--require", filepath.Join(folder, "preload.cjs"),
		"--max-http-header-size=65536",
		program,
		"--inMemoryPersistence",
		"--silent",
		"--disableTelemetry",
		"--disableProductStyleUrl",
	}
	if AcceptsAnyAPIVersion {
		args = append(args, "--skipApiVersionCheck")
	}
	for _, service := range services {
		args = append(args, "--"+service+"Host", "127.0.0.1", "--"+service+"Port", "0")
	}
	return args
}

var listening = regexp.MustCompile(`Azurite (\w+) service is successfully listening at http://(\S+)`)

// awaitHosts reads Azurite's output until it has given the address of every service.
func awaitHosts(output io.Reader) (map[string]string, error) {
	hosts := map[string]string{}
	lines := bufio.NewScanner(output)
	for lines.Scan() {
		if match := listening.FindStringSubmatch(lines.Text()); match != nil {
			hosts[strings.ToLower(match[1])] = match[2]
		}
		if len(hosts) == len(services) {
			return hosts, nil
		}
	}
	return nil, errors.New("it ended before it listened")
}
