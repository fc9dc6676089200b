package dashboard

import (
	"net/http"
	"strings"
)

// route serves one page.
type route struct {
	// section is the part of the menu that the page belongs to.
	section string
	get     func(*Dashboard, *exchange) error
}

var routes = map[string]route{
	"":             {"instances", (*Dashboard).showOverview},
	"instance":     {"instances", (*Dashboard).showInstance},
	"history":      {"instances", (*Dashboard).showHistory},
	"payload":      {"instances", (*Dashboard).showPayload},
	"causes":       {"causes", (*Dashboard).showCauses},
	confirmPage:    {"instances", (*Dashboard).confirmBulk},
	applyPage:      {"instances", (*Dashboard).leaveBulk},
	"stream":       {"instances", (*Dashboard).showStream},
	"children":     {"instances", (*Dashboard).showChildren},
	"entities":     {"entities", (*Dashboard).showEntities},
	"schedules":    {"schedules", (*Dashboard).showSchedules},
	"schedule":     {"schedules", (*Dashboard).showSchedule},
	"runs":         {"schedules", (*Dashboard).showScheduleRuns},
	"backfill":     {"schedules", (*Dashboard).showBackfill},
	"limit":        {"hub", (*Dashboard).showLimit},
	"dead-letters": {"dead-letters", (*Dashboard).showDeadLetters},
	"workers":      {"workers", (*Dashboard).showWorkers},
	"hub":          {"hub", (*Dashboard).showHub},
	actionPage:     {"", (*Dashboard).showForm},
}

// postRoutes has the pages that take a form.
var postRoutes = map[string]func(*Dashboard, *exchange) error{
	actionPage:  (*Dashboard).submitForm,
	confirmPage: (*Dashboard).confirmBulk,
	applyPage:   (*Dashboard).applyBulk,
}

// The server answers for these pages itself.
const (
	SignInPage  = "sign-in"
	SignOutPage = "sign-out"
)

// PageOf returns the page or asset that a request is for, and reports whether that is the dashboard's.
func PageOf(r *http.Request) (string, bool) {
	page := strings.TrimPrefix(r.URL.EscapedPath(), "/")
	_, hasRoute := routes[page]
	return page, hasRoute || IsAsset(page) || page == SignInPage || page == SignOutPage
}
