package server

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// submit sends a form, follows its redirect, and returns the address and the notice of that page.
func (s *site) submit(action, body string) (address, notice string) {
	s.Helper()
	_, header := s.request("POST /"+action+asForm, body, 303)
	address = header.Get("Location")
	page, _ := s.request("GET /"+strings.TrimPrefix(address, "./")+s.cookieOf(header), "", 200)
	return address, submatch(`id="notice"[^>]*>([^<]*)`, page)
}

// buttonOf returns the address of a form that an instance's page offers.
func (s *site) buttonOf(id, verb string) string {
	s.Helper()
	page, _ := s.request("GET /instance?id="+id, "", 200, "action?do="+verb+"&")
	return submatch(`(action\?do=`+verb+`&[^"]*)`, page)
}

func TestNoticeComesOnlyFromAnAction(t *testing.T) {
	s := newSite(t, Options{})
	hasNotice := func(line string) bool {
		page, _ := s.request(line, "", 200)
		return strings.Contains(page, `id="notice"`)
	}
	same(s, "a notice from an address", hasNotice("GET /?done=purge"), false)

	must(taskhub.Start(s.ctx, s.hub, Greet, "Ada", &taskhub.StartOptions{ID: "g"}))(s)
	s.finished("g")
	cookie := s.cookieOf(s.goesTo("POST /action?do=purge&id=g"+asForm, "", "./"))
	same(s, "a notice on another page", hasNotice("GET /entities"+cookie), false)
	same(s, "a notice in a refresh", hasNotice("GET / X-Refresh:-"+cookie), false)
	_, header := s.request("GET /"+cookie, "", 200, "The instance was purged")
	s.mentions(header.Get("Set-Cookie"), "Max-Age=0")

	_, header = s.request("POST /action?do=purge&id=g"+asForm, "", 400, "already gone")
	same(s, "cookie of a refusal", header.Get("Set-Cookie"), "")
}

func TestRunIsRestartedOnceHoweverManyFormsAreSent(t *testing.T) {
	s := newSite(t, Options{})
	const inPlace, asCopy = "copy=1&replace=on", "copy=1"
	count := func() int { return len(must(s.hub.ListPage(s.ctx, tracking.Query{}, nil))(s).Instances) }
	finishedRun := func(id string) (restart string) {
		must(taskhub.Start(s.ctx, s.hub, Greet, "Ada", &taskhub.StartOptions{ID: id}))(s)
		s.finished(id)
		return s.buttonOf(id, "restart")
	}
	for id, first := range map[string]string{"in-place": inPlace, "as-copy": asCopy} {
		restart := finishedRun(id)
		address, notice := s.submit(restart, first)
		same(s, "first notice", notice, "Restarted.")
		newID := strings.TrimPrefix(address, "instance?id=")
		incarnation, instances := s.finished(newID).Incarnation, count()
		for _, second := range []string{inPlace, asCopy} {
			again, notice := s.submit(restart, second)
			s.mentions(notice, "already restarted")
			same(s, "page", again, address)
		}
		same(s, "incarnation", s.status(newID).Incarnation, incarnation)
		same(s, "instances", count(), instances)
	}

	restart := finishedRun("raced")
	before := count()
	var tabs sync.WaitGroup
	for range 4 {
		tabs.Go(func() { s.request("POST /"+restart+asForm, asCopy, 303) })
	}
	tabs.Wait()
	same(s, "copies after a race", count()-before, 1)

	page, _ := s.request("GET /"+restart, "", 200, "already restarted as", "Restart again")
	_, notice := s.submit(restart, "copy="+submatch(`name="copy" value="(\d+)"`, page))
	same(s, "notice of a restart that is meant", notice, "Restarted.")
	same(s, "copies", count()-before, 2)
}

func TestJobThatDeletesSaysWhatBeforeItRuns(t *testing.T) {
	s := newSite(t, Options{})
	const retention = "action?do=run&id=retention"
	s.request("GET /"+retention, "", 400, "Retention is off")
	s.request("GET /action?do=run&id=orphans", "", 200, "deletes for good", "primary grave")
	s.request("GET /action?do=run&id=repair", "", 200, `class="primary"`)

	s.ok(s.hub.SetRetention(s.ctx, 30*24*time.Hour, nil))
	s.request("GET /"+retention, "", 200, "finished over 30d ago", "primary grave", `name="retention" value="30d"`)
	s.ok(s.hub.SetRetention(s.ctx, 24*time.Hour, nil))
	s.request("POST /"+retention+asForm, "retention=30d", 400, "nothing was done", "finished over 1d ago")
	s.goesTo("POST /"+retention+asForm, "retention=1d", "hub")
}

func TestRewindFormShowsWhatWouldRunAgain(t *testing.T) {
	s := newSite(t, Options{})
	must(taskhub.Start(s.ctx, s.hub, Greet, "nobody", &taskhub.StartOptions{ID: "g"}))(s)
	failed := s.finished("g")
	rewind := s.buttonOf("g", "rewind")
	s.request("GET /"+rewind, "", 200, "<strong>1 step</strong>", "Hello", "runs again", "failed: nobody is there")
	same(s, "execution", s.status("g").ExecutionID, failed.ExecutionID)

	s.ok(s.hub.Rewind(s.ctx, "g", "", nil))
	same(s, "status", s.finished("g").Status, history.Failed)
	s.request("GET /"+rewind, "", 400, "rewound since")
	s.request("POST /"+rewind+asForm, "reason=typed", 400, "rewound since", `value="typed"`)
}

func TestResetFormLeadsBackToItsChoices(t *testing.T) {
	s := newSite(t, Options{})
	must(taskhub.Start(s.ctx, s.hub, Greet, "Ada", &taskhub.StartOptions{ID: "g"}))(s)
	s.finished("g")
	_, header := s.request("POST /"+s.buttonOf("g", "reset")+asForm, "to=0&as=twin", 303)
	page, _ := s.request("GET /"+header.Get("Location"), "", 200)
	s.request("GET /"+submatch(`data-close href="([^"]*)`, page), "", 200, `name="to" value="0"`, `value="twin"`)
}

// damageStore runs a statement on the hub's file, behind the hub's back.
func (s *site) damageStore(statement string) {
	s.Helper()
	db := must(sqlite3.Open(s.file))(s)
	defer db.Close()
	s.ok(db.BusyTimeout(time.Minute))
	s.ok(db.Exec(statement))
}

func TestInstanceThatCannotBeReadIsRemovedFromTheErrorPage(t *testing.T) {
	s := newSite(t, Options{})
	must(taskhub.Start(s.ctx, s.hub, Greet, "Ada", &taskhub.StartOptions{ID: "ended"}))(s)
	s.finished("ended")
	later := taskhub.StartOptions{ID: "live", At: time.Now().Add(time.Hour)}
	must(taskhub.Start(s.ctx, s.hub, Greet, "Ada", &later))(s)
	s.damageStore(`UPDATE instances SET head = '{'`)
	press := func(id, label string) {
		page, _ := s.request("GET /instance?id="+id, "", 500, "That cannot be read")
		form := submatch(`href="(action[^"]*)">`+label, page)
		s.request("GET /"+form, "", 200)
		s.submit(form, "")
	}
	press("live", "Terminate")
	same(s, "status", s.finished("live").Status, history.Terminated)
	press("ended", "Purge")
	s.request("GET /instance?id=ended", "", 404)
}
