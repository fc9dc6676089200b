package test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// again runs tests of this binary in another process.
func again(t *testing.T, tests string, attributes *syscall.SysProcAttr, env ...string) {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), self, "-test.v", "-test.parallel=1", "-test.run", tests)
	cmd.Env, cmd.SysProcAttr = append(os.Environ(), env...), attributes
	out, err := cmd.CombinedOutput()
	if attributes != nil && (cmd.Process == nil || bytes.Contains(out, []byte("--- SKIP"))) {
		t.Skipf("it needs user namespaces, to mount a disk of its own: %v %s", err, out)
	} else if err != nil || !bytes.Contains(out, []byte("--- PASS")) {
		t.Fatalf("%v\n%.20000s", err, out)
	}
}

// onSmallDisk runs a test in a process that alone can see the disk, and so needs no privilege to mount it.
func onSmallDisk(t *testing.T, test func(*site)) {
	const variable = "TEST_SMALL_DISK"
	t.Parallel()
	if os.Getenv(variable) == "" {
		again(t, "^"+t.Name()+"$", &syscall.SysProcAttr{
			Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		}, variable+"=1")
		return
	}
	disk := t.TempDir()
	if err := syscall.Mount("tmpfs", disk, "tmpfs", 0, "size=64m"); errors.Is(err, fs.ErrPermission) {
		t.Skip("it may not mount a disk of its own: ", err)
	} else if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = syscall.Unmount(disk, syscall.MNT_DETACH) })
	path := filepath.Join(disk, "taskhub.db")
	w := &world.World{T: t, BackEnd: world.SQLite, Store: sqlite.File(path), Patience: 2 * time.Minute}
	test(&site{World: w, dir: t.TempDir(), hub: w.Client(), env: []string{"TASKHUB_STORE=" + path}})
}

// fails runs a command, and checks what it says.
func (s *site) fails(says string, args ...string) {
	s.Helper()
	c := s.spawn(args...)
	if status := s.exitCode(c); status != 1 && status != 2 {
		s.Fatalf("%v has exit status %d", args, status)
	}
	s.Mentions(c.logged(), says)
	if strings.Contains(c.logged(), "goroutine ") {
		s.Fatal("it has crashed")
	}
}

func (s *site) allComplete(n int) {
	s.Helper()
	for i := range n {
		world.Same(s, "result", world.Result(s.World, taskhub.Find(s.hub.Hub, world.Main, fmt.Sprint(i))), 3)
	}
	s.hub.UntilQuiet()
	s.hub.CheckHealthy()
}

func TestFullDiskLosesNothingAndWorkGoesOnOnceThereIsRoom(t *testing.T) {
	onSmallDisk(t, func(s *site) {
		ballast, err := os.Create(s.hub.HubInfo().Location + ".ballast")
		s.OK(err)
		worker, n := s.spawn("worker"), 0
		for ; err == nil; n++ {
			if n == 50 {
				s.Until("work is under way", func() bool { return len(s.ledger()) > 0 })
				_, full := io.Copy(ballast, endless('x'))
				s.ErrorIs(full, syscall.ENOSPC)
			}
			_, err = taskhub.Start(s.Ctx(), s.hub.Hub, world.Main, 300, &taskhub.StartOptions{ID: fmt.Sprint(n)})
		}
		s.ErrorIs(err, nil, "disk is full", "free some space")
		s.Until("the worker says so", func() bool { return strings.Contains(worker.logged(), "free some space") })
		s.fails("free some space", "start", "Main", `"`+strings.Repeat("x", 10_000)+`"`)
		s.fails("free some space", "start", "Main", "0", "--store", ballast.Name()+".db")
		world.Same(s, "status, which can still be read", s.hub.StatusOf("0").Name, string(world.Main))
		s.holds(map[string]int{"": 4})

		s.OK(errors.Join(ballast.Close(), os.Remove(ballast.Name())))
		s.allComplete(n - 1)
		world.Same(s, "instances, and whether the worker has ended",
			fmt.Sprint(len(s.hub.Statuses(tracking.Query{})), worker.ended()),
			fmt.Sprint(n-1, false))
	})
}

func TestReadOnlyDiskIsNamedAndLeftWhole(t *testing.T) {
	onSmallDisk(t, func(s *site) {
		world.Start(s.hub, world.Main, "0", 0)
		disk := filepath.Dir(s.hub.HubInfo().Location)
		s.OK(s.hub.Close())
		s.OK(syscall.Mount("", disk, "", syscall.MS_REMOUNT|syscall.MS_RDONLY, ""))
		s.fails("can write the file and its folder", "worker")
		s.fails("can write the file and its folder", "start", "Main", "0")
		s.fails("can write the file and its folder", "start", "Main", "0", "--store", filepath.Join(disk, "new.db"))

		s.OK(syscall.Mount("", disk, "", syscall.MS_REMOUNT, ""))
		s.hub = s.Client()
		s.spawn("worker")
		s.allComplete(1)
	})
}

func TestFileThatWasCutShortIsNamedAndLeftAsItIs(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for i := range 40 {
		world.Start(s.hub, world.Main, fmt.Sprint(i), 0)
	}
	path := s.hub.HubInfo().Location
	s.OK(s.hub.Close())
	whole, err := os.ReadFile(path)
	s.OK(err)
	for _, size := range []int{10, 50, 100, 4096, len(whole) / 2, len(whole) - 4096, len(whole) - 100} {
		s.OK(os.WriteFile(path, whole[:size], 0o600))
		_, err := taskhub.Open(s.Ctx(), s.Store, nil)
		s.ErrorIs(err, nil, path, "restore the file from a backup")
		left, err := os.ReadFile(path)
		s.OK(err)
		world.Same(t, fmt.Sprint("whether its ", size, " bytes are as they were"),
			bytes.Equal(left, whole[:size]),
			true)
	}
	s.OK(os.WriteFile(path, whole, 0o600))
	s.hub = s.Client()
	s.spawn("worker")
	s.allComplete(40)
}

func TestClientIsToldThatAnotherProcessHoldsTheFile(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	db, err := sqlite3.Open(s.hub.HubInfo().Location)
	s.OK(err)
	s.OK(db.Exec("BEGIN IMMEDIATE"))
	patient := s.spawn("start", "Main", "0", "--id", "patient")
	s.Until("a command says why it waits", func() bool { return strings.Contains(patient.logged(), "write lock") })
	// The harness's own client would not give up on a write.
	hub, err := taskhub.Open(s.Ctx(), s.Store, nil)
	s.OK(err)
	defer hub.Close()
	_, err = taskhub.Start(s.Within(time.Second), hub, world.Main, 0, nil)
	s.ErrorIs(err, context.DeadlineExceeded, "another process")
	s.OK(db.Close())
	world.Same(t, "exit status", s.exitCode(patient), 0)
	world.Same(t, "instances", s.hub.Statuses(tracking.Query{}), map[string]history.Status{"patient": history.Pending})
}

// endless is a stream of one byte.
type endless byte

func (e endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = byte(e)
	}
	return len(p), nil
}

const memoryCap = capVariable + "=1024"

func TestEndlessInputIsRefusedUnderAMemoryCap(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.env, s.stdin = []string{memoryCap, "TASKHUB_HTTP=127.0.0.1:0"}, endless(' ')
	huge := filepath.Join(s.dir, "huge.json")
	s.OK(errors.Join(os.WriteFile(huge, nil, 0o600), os.Truncate(huge, 1<<36)))
	for _, args := range [][]string{
		{"start", "Main", "-"},
		{"start", "Main", "--batch", "-"},
		{"start", "Main", "@" + huge},
		{"demo", "--orders", huge},
		{"replay", "--file", huge},
	} {
		s.fails("limit of", args...)
	}

	worker := s.spawn("worker")
	address := "http://" + s.served(worker, "HTTP") + "/runtime/webhooks/durabletask/orchestrators/Main"
	r, err := http.NewRequestWithContext(s.Ctx(), http.MethodPost, address, endless(' '))
	s.OK(err)
	r.Header.Set("Content-Type", "application/json")
	if reply, err := http.DefaultClient.Do(r); err == nil { // or the connection was closed on the rest
		s.OK(reply.Body.Close())
		world.Same(t, "status", reply.StatusCode, http.StatusRequestEntityTooLarge)
	}
	world.Same(t, "instances", s.hub.Statuses(tracking.Query{}), nil)
	world.Same(t, "result afterwards", world.Result(s.World, world.Start(s.hub, world.Main, "", 0)), 3)
}

func TestLimitsHoldUnderAMemoryCap(t *testing.T) {
	t.Parallel()
	const tests = "^Test(BadInputIsRefused|ValueThatCannot|Runaway|EventForAFull|BlobThatExpands|CodePastALimit)"
	again(t, tests+"/^sqlite$", nil, memoryCap)
}
