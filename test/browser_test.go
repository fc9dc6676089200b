//go:build unix

package test

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/server"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

type basket struct {
	Customer string         `json:"customer"`
	Cents    int            `json:"cents"`
	Items    map[string]int `json:"items"`
}

const (
	Checkout = task.Orchestration[basket, string]("Checkout")
	Pack     = task.Orchestration[basket, string]("PackOrder")
	Refund   = task.Orchestration[string, string]("Refund")
	Bulky    = task.Orchestration[int, []string]("Bulky")
	Approved = task.Event[bool]("Approved")
)

// registerShop registers code with a step of each kind that a timeline draws. The durations of the steps only make the
// picture worth a look.
func registerShop(reg *task.Registry) {
	runs := new(world.Tally)
	step := func(name string, ms, failures int) func(*task.Context, basket) *task.Future[string] {
		a := task.Activity[basket, string](name)
		a.Register(reg, func(ctx context.Context, _ basket) (string, error) {
			unavailable := errors.New("the payment service answered 503")
			if err := world.Sleep(ctx, time.Duration(ms)*time.Millisecond); err != nil {
				return "", unavailable
			}
			attempt := runs.Add(task.Info(ctx).Key)
			if attempt <= failures {
				return "", unavailable
			}
			return "ok", nil
		})
		return func(ctx *task.Context, b basket) *task.Future[string] {
			return a.Call(ctx, b, task.Retry{MaxAttempts: 5, FirstDelay: 120 * time.Millisecond})
		}
	}
	reserve, fraud, quote := step("ReserveStock", 160, 0), step("CheckFraud", 420, 0), step("QuoteShipping", 250, 0)
	charge, label := step("AuthorizeCard", 130, 2), step("PrintLabel", 340, 0)
	Pack.Register(reg, func(ctx *task.Context, b basket) (string, error) { return label(ctx, b).Await() })
	Checkout.Register(reg, func(ctx *task.Context, b basket) (string, error) {
		_, err1 := reserve(ctx, b).Await()
		_, err2 := task.All(fraud(ctx, b), quote(ctx, b))
		_, err3 := charge(ctx, b).Await()
		_, err4 := Pack.Call(ctx, b, task.ID(ctx.InstanceID()+"-pack")).Await()
		err5 := task.SetCustomStatus(ctx, "packed, and waiting for approval")
		approval := Approved.Wait(ctx)
		if _, err := task.First(ctx, approval, ctx.Timer(72*time.Hour)); err != nil {
			return "", err
		}
		yes, err := approval.Await()
		return fmt.Sprint("approved: ", yes), errors.Join(err1, err2, err3, err4, err5, err)
	})

	// Repay panics the first time, with its input.
	repay := task.Activity[string, string]("Repay")
	repay.Register(reg, func(ctx context.Context, text string) (string, error) {
		nth := runs.Add(task.Info(ctx).Key)
		if nth == 1 {
			panic(text)
		}
		return "repaid", nil
	})
	Refund.Register(reg, func(ctx *task.Context, text string) (string, error) {
		out, err := repay.Call(ctx, text).Await()
		if err != nil {
			return "", fmt.Errorf("refund the order: %w", err)
		}
		return out, nil
	})
	Bulky.Register(reg, func(_ *task.Context, n int) (items []string, _ error) {
		for i := range n {
			items = append(items, fmt.Sprintf("item %-97d", i))
		}
		return items, nil
	})
}

// registerReport registers an orchestration that answers a request, and then waits to retry an activity that has
// written an item and reported progress.
func registerReport(reg *task.Registry) {
	const Print = task.Activity[string, string]("Print")
	Print.Register(reg, func(ctx context.Context, title string) (string, error) {
		err := errors.Join(task.Stream[string]("Lines").Write(ctx, title), task.Progress(ctx, title))
		return "", cmp.Or(err, errors.New("the printer is out of paper"))
	})
	task.Orchestration[struct{}, string]("Report").Register(reg, func(ctx *task.Context, _ struct{}) (string, error) {
		title, err := task.Request[string, string]("Title").Wait(ctx).Await()
		if err == nil {
			err = title.Reply("ok", nil)
		}
		if err != nil {
			return "", err
		}
		return Print.Call(ctx, title.Input, task.Retry{FirstDelay: time.Hour}).Await()
	})
}

// findBrowser skips the test if there is none.
func findBrowser(t testing.TB) (chromium string) {
	chromium, err := exec.LookPath(cmp.Or(os.Getenv("CHROMIUM"), "chromium"))
	if _, missing := os.Stat("browser/node_modules"); err != nil || missing != nil {
		t.Skip("this needs chromium on the PATH or in CHROMIUM, and its driver; run make test, with Node.js 20")
	}
	return chromium
}

// runInBrowser runs a file of tests from the folder browser.
func (s *site) runInBrowser(file string) {
	path, err := filepath.Abs(filepath.Join("browser", file))
	s.OK(err)
	suite := s.run("node", path)
	world.Same(s, "exit status", s.exitCode(suite), 0)
	if out := fmt.Sprint(suite.Stdout); strings.Contains(out, "# pass 0") || !strings.Contains(out, "# skipped 0") {
		s.Error("not every test has run")
	}
}

func TestChatExampleSurvivesAKillInABrowser(t *testing.T) {
	t.Parallel()
	chromium := findBrowser(t)
	s := newSite(t)
	program := filepath.Join(s.dir, "chat")
	build := exec.CommandContext(t.Context(), "go", "build", "-o", program, "../examples/chat")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	// The program must come back at the same address, so the test finds a free one for it.
	placeholder := httptest.NewServer(http.NotFoundHandler())
	placeholder.Close()
	s.env = []string{"ORIGIN=" + placeholder.URL, "CHAT=" + program, "CHROMIUM=" + chromium}
	s.runInBrowser("chat.test.js")
}

// serveDashboard serves the hub of a process under TLS, and tells browser/harness.js where. The server at /ops/hub
// asks for a token, and the one at /viewer is read-only. Both also answer over plain HTTP, on another port.
// It skips the test if there is no browser.
func (s *site) serveDashboard(p *world.Process) {
	const token = "hunter2"
	chromium := findBrowser(s.T)
	mux := http.NewServeMux()
	for path, o := range map[string]*server.Options{
		"/ops/hub": {Token: token, Worker: p.Worker, AllowedHosts: []string{"hub.test"}},
		"/viewer":  {ReadOnly: true},
	} {
		srv, err := server.New(p.Hub, o)
		s.OK(err)
		s.Cleanup(func() { s.OK(srv.Close()) })
		mux.Handle(path+"/", http.StripPrefix(path, srv))
	}
	secure, plain := httptest.NewTLSServer(mux), httptest.NewServer(mux)
	s.Cleanup(secure.Close)
	s.Cleanup(plain.Close)

	// Node.js trusts the certificate by its file, and Chromium by the hash of its key.
	certificate := secure.Certificate()
	certificateFile := filepath.Join(s.dir, "certificate.pem")
	encoded := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw})
	s.OK(os.WriteFile(certificateFile, encoded, 0o600))
	keyHash := sha256.Sum256(certificate.RawSubjectPublicKeyInfo)
	s.env = append(s.env,
		"ORIGIN="+secure.URL,
		"PLAIN_ORIGIN="+plain.URL,
		"TOKEN="+token,
		"BACK_END="+s.BackEnd.Name,
		"CHROMIUM="+chromium,
		"NODE_EXTRA_CA_CERTS="+certificateFile,
		"KEY_HASH="+base64.StdEncoding.EncodeToString(keyHash[:]),
	)
}

// onSQLiteOrInASoakOnEachSite is for a suite that takes too long to run three times in CI.
func onSQLiteOrInASoakOnEachSite(t *testing.T, test func(*testing.T, *site)) {
	if world.Soak {
		onEachSite(t, test)
		return
	}
	t.Parallel()
	test(t, newSite(t))
}

// The tests themselves are in browser/. With SCREENSHOTS set to a folder, they leave pictures there.
func TestDashboardInABrowser(t *testing.T) { onSQLiteOrInASoakOnEachSite(t, testDashboardInABrowser) }

func testDashboardInABrowser(_ *testing.T, s *site) {
	s.Registry, s.Patience = task.NewRegistry(), 5*time.Minute
	registerShop(s.Registry)
	registerReport(s.Registry)
	world.RegisterEntities(s.Registry)
	s.RegisterBasics()
	world.Main.Register(s.Registry, world.FanOut)
	world.Child.Register(s.Registry, world.WaitOnce)
	p := s.hub.Work()

	wideCalls := 5000
	if s.BackEnd.IsAzure() {
		wideCalls = 400 // Azurite takes many minutes for the full count.
	}
	s.env = append(s.env, fmt.Sprint("WIDE_CALLS=", wideCalls))
	wide := world.Start(p, world.Main, "wide", wideCalls)
	bulky := world.Start(p, Bulky, "bulky", 300_000)
	for i := range 60 {
		world.Result(s.World, world.Start(p, world.Main, fmt.Sprintf("old-%02d", i), 0))
	}
	world.Result(s.World, wide)
	_, err := p.Wait(s.Ctx(), bulky.ID(), &taskhub.WaitOptions{Started: true})
	s.OK(err)
	world.Start(p, task.Orchestration[int, int]("Invoice"), "invoice-2041", 0)
	world.Signal(p, world.Add, world.Counter.Key("visits"), 7)
	world.Signal(p, world.Add, world.Counter.Key("visits"), -100)
	p.UntilStalled("invoice-2041")
	s.Until("the signal is a dead letter", func() bool { return len(p.AllDeadLetters()) == 1 })

	s.serveDashboard(p)
	s.runInBrowser("dashboard.test.js")
}
