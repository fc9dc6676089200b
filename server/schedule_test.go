package server

import (
	"strings"
	"testing"

	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

func TestSchedulesOverHTTP(t *testing.T) {
	s := newSite(t, Options{})
	s.exactly("GET schedules", "", 200, "[]")
	for body, mention := range map[string]string{
		"": "send one such as",
		`{"orchestration": "Relay", "cron": "@daily", "timezone": "UTC"}`: `unknown field \"timezone\"`,
		`{"orchestration": "Relay", "cron": "0 0 31 2 *"}`:                "never comes",
		`{"orchestration": "Relay", "everySeconds": 1e300}`:               "ten years",
		`{"orchestration": "Relay", "cron": "@daily", "input": "x"}`:      "does not fit",
		`{"everySeconds": "60"}`:                                          "(everySeconds cannot be a JSON string)",
		`{"name": "other"}`:                                               "leave the name out",
		`{"cron": "@daily"}`:                                              "orchestration name is empty",
	} {
		s.request("PUT schedules/s", body, 400, mention)
	}
	s.request("GET schedules/s", "", 404)

	const yearly = `{"orchestration": "Relay", "input": 1, "cron": "0 0 1 1 *", "zone": "Asia/Tokyo", "paused": true,
		"tags": {"a": "b"}, "limit": {"name": "L", "key": "k"}, "queue": "q", "catchUpSeconds": -1}`
	s.request("PUT schedules/s", yearly, 200, `"next":[]`, `"paused":true`, `"key":"k"`, `"catchUpSeconds":-1`)
	s.request("POST schedules/s/resume", "", 204)
	shown, _ := s.request("GET schedules/s", "", 200, `-01-01T00:00:00+09:00"]`)
	again, _ := s.request("PUT schedules/s", shown, 200)
	same(s, "the schedule after a PUT of what a GET gave", again, shown)

	s.request("POST schedules/s/backfill", "", 400, "the start of the range")
	const threeYears = "POST schedules/s/backfill?from=2020-01-01&to=2022-01-01&dryRun=true"
	s.exactly(threeYears, "", 200, `{"toStart":3,"leftOut":0,"dryRun":true}`)
	s.request("POST schedules/s/backfill?from=2020-01-01&dry_run=true", "", 400, "dry_run")
	s.request("POST schedules/s/backfill?from=2020-01-01", `{"dryRun": true}`, 400, "in the query")
	links, _ := s.request("POST schedules/s/trigger Idempotency-Key:k", "", 202, "-manual")
	s.request("POST schedules/s/trigger Idempotency-Key:k", "", 202, links)
	s.request("POST schedules/s/trigger", "", 412, "has not finished")
	s.request("POST schedules/s/pause", "", 204)

	s.request("PUT schedules/t", `{"orchestration": "Nobody", "everySeconds": 1e6}`, 200, `"warning":"the worker`)
	_, header := s.request("GET schedules?top=1", "", 200, `"name":"s"`, `"cause":"trigger"`)
	s.request("GET schedules?top=1 "+pageTokenHeader+":"+header.Get(pageTokenHeader), "", 200, `"name":"t"`)
	s.request("DELETE schedules/s", "", 204)
	s.request("POST schedules/s/pause", "", 404)
}

func TestReadOnlyServerOnlyShowsSchedules(t *testing.T) {
	s := newSite(t, Options{ReadOnly: true})
	s.ok(taskhub.SetSchedule(s.ctx, s.hub, "s", Relay, task.Schedule{Cron: "@yearly"}, 0, nil))
	s.request("POST schedules/s/trigger", "", 403)
	if page, _ := s.request("GET /schedule?name=s", "", 200, "@yearly in UTC"); strings.Contains(page, "Trigger") {
		t.Error("the page offers an action")
	}
}
