package schedule

import (
	"errors"
	"hash/crc32"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/testkit/corpus"
)

func mustParse(t *testing.T, timing Timing) Rule {
	t.Helper()
	rule, err := timing.Parse()
	if err != nil {
		t.Fatal(err)
	}
	return rule
}

func at(text string) time.Time {
	t, err := time.Parse("2006-01-02 15:04", text)
	if err != nil {
		panic(err)
	}
	return t
}

func TestNextTimes(t *testing.T) {
	// 2030 begins on a Tuesday. All times here are UTC.
	for _, c := range []struct{ cron, zone, after, want string }{
		{"@daily", "", "2030-01-01 00:00", "01-02 00:00, 01-03 00:00"},
		{" @DAILY\r\n", "", "2030-01-01 00:00", "01-02 00:00"},
		{"@weekly", "", "2030-01-01 00:00", "01-06 00:00"},
		{"@monthly", "Asia/Kolkata", "2030-01-01 00:00", "01-31 18:30"},
		{"0 9 * * 0", "", "2030-01-01 00:00", "01-06 09:00, 01-13 09:00"},
		{"0 9 * * 7", "", "2030-01-01 00:00", "01-06 09:00, 01-13 09:00"},
		{"0\t9  * *\u00a0Sunday", "", "2030-01-01 00:00", "01-06 09:00"},
		{"0 9 * * 5-7", "", "2030-01-01 00:00", "01-04 09:00, 01-05 09:00, 01-06 09:00, 01-11 09:00"},
		{"0 9 * * SAT-SUN", "", "2030-01-01 00:00", "01-05 09:00, 01-06 09:00, 01-12 09:00"},
		{"0 9 * * Wed,THU", "", "2030-01-01 00:00", "01-02 09:00, 01-03 09:00, 01-09 09:00"},
		{"05 09 1 March,jul *", "", "2030-01-01 00:00", "03-01 09:05, 07-01 09:05"},
		{"*/60 */24 * * *", "", "2030-01-01 00:00", "01-02 00:00, 01-03 00:00"},
		{"0 0 1 */12 *", "", "2030-01-01 00:00", "01-01 00:00"},
		{"0 0 * Sept Tues,Thurs", "", "2030-01-01 00:00", "09-03 00:00, 09-05 00:00"},
		{"0 0 L * *", "", "2030-01-01 00:00", "01-31 00:00, 02-28 00:00"},
		{"0 0 * * mon#2", "", "2030-01-01 00:00", "01-14 00:00, 02-11 00:00"},
		{"0 0 29 2 *", "", "2096-03-01 00:00", "02-29 00:00"},
		// A day matches by either field, unless one of them starts with a star.
		{"0 0 13 * fri", "", "2030-01-01 00:00", "01-04 00:00, 01-11 00:00, 01-13 00:00, 01-18 00:00"},
		{"0 0 */2 * fri", "", "2030-01-01 00:00", "01-11 00:00, 01-25 00:00"},
		{"0 0 30 2 mon", "", "2030-01-01 00:00", "02-04 00:00"},

		// Berlin goes from 02:00 to 03:00 at 01:00 on 31 March, and from 03:00 to 02:00 at 01:00 on 27 October.
		{"0,30 2 * * *", "Europe/Berlin", "2030-03-31 00:00", "03-31 01:00, 03-31 01:30, 04-01 00:00"},
		{"30 2,3 * * *", "Europe/Berlin", "2030-03-31 00:00", "03-31 01:30, 04-01 00:30"},
		{"15,45 2-3 * * *", "Europe/Berlin", "2030-03-31 01:20", "03-31 01:45, 04-01 00:15"},
		{"30 * * * *", "Europe/Berlin", "2030-03-31 00:00", "03-31 00:30, 03-31 01:30, 03-31 02:30"},
		{"30 * * * *", "Europe/Berlin", "2030-10-27 00:00", "10-27 00:30, 10-27 01:30, 10-27 02:30"},
		{"*/30 2 * * *", "Europe/Berlin", "2030-10-27 00:00", "10-27 00:30, 10-27 01:00, 10-27 01:30, 10-28 01:00"},
		{"0 */2 * * *", "Europe/Berlin", "2030-10-26 23:00", "10-27 00:00, 10-27 03:00"},
		{"30 2 * * *", "Europe/Berlin", "2030-10-27 00:45", "10-28 01:30"},
		// Lord Howe goes from 02:00 to 02:30 at 15:30 on 5 October.
		{"0 * * * *", "Australia/Lord_Howe", "2030-10-05 14:00", "10-05 14:30, 10-05 15:30, 10-05 16:00"},
		// Samoa left out 30 December 2011.
		{"0 12 * * *", "Pacific/Apia", "2011-12-29 00:00", "12-29 22:00, 12-30 22:00, 12-31 22:00"},
	} {
		rule := mustParse(t, Timing{Cron: c.cron, Zone: c.zone})
		want := strings.Split(c.want, ", ")
		var got []string
		for next := rule.Next(at(c.after)); len(got) < len(want); next = rule.Next(next) {
			got = append(got, next.Format("01-02 15:04"))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%q in %q after %s: got %v, want %v", c.cron, c.zone, c.after, got, want)
		}
	}
}

// walkClock finds the times of a rule in another way: it watches a wall clock minute by minute.
func walkClock(zone *time.Location, p Period, matches func(time.Time) bool, keepsRhythm bool) (times []time.Time) {
	readingAt := func(t time.Time) time.Time {
		_, offset := t.In(zone).Zone()
		return t.Add(time.Duration(offset) * time.Second)
	}
	latest := readingAt(p.After)
	for t := p.After.Add(time.Minute); !t.After(p.Last); t = t.Add(time.Minute) {
		reading := readingAt(t)
		for jumped := latest.Add(time.Minute); jumped.Before(reading); jumped = jumped.Add(time.Minute) {
			if matches(jumped) {
				times = append(times, t.Add(jumped.Sub(latest)-time.Minute))
			}
		}
		if matches(reading) && (keepsRhythm || reading.After(latest)) {
			times = append(times, t)
		}
		if reading.After(latest) {
			latest = reading
		}
	}
	slices.SortFunc(times, time.Time.Compare)
	return slices.Compact(times)
}

func TestAYearAgreesWithAWalkOfTheClock(t *testing.T) {
	year := Period{After: at("2040-01-01 00:00"), Last: at("2041-01-02 00:00")}
	zones := []string{"Europe/Berlin", "America/New_York", "Australia/Lord_Howe", "America/Santiago", "America/Nuuk"}
	for _, c := range []struct {
		cron        string
		matches     func(time.Time) bool
		keepsRhythm bool
	}{
		{"15,45 0-3,23 * * *", func(t time.Time) bool { return t.Minute()%30 == 15 && (t.Hour()+1)%24 < 5 }, false},
		{"0 0 * * sun", func(t time.Time) bool { return t.Minute()+t.Hour()+int(t.Weekday()) == 0 }, false},
		{"10 * * * *", func(t time.Time) bool { return t.Minute() == 10 }, true},
		{"*/20 1,2 * * *", func(t time.Time) bool { return t.Minute()%20 == 0 && (t.Hour()+1)/2 == 1 }, true},
	} {
		for _, zone := range zones {
			rule := mustParse(t, Timing{Cron: c.cron, Zone: zone})
			want := walkClock(rule.Location(), year, c.matches, c.keepsRhythm)
			var got []time.Time
			for next := rule.Next(year.After); !next.After(year.Last); next = rule.Next(next) {
				got = append(got, next)
			}
			if !slices.Equal(got, want) {
				t.Fatalf("%q in %s:\n%.1000s", c.cron, zone, cmp.Diff(want, got))
			}
			for _, part := range [][]time.Time{want, want[3:50], want[7:8]} {
				count, last := rule.Count(between(part[0], part[len(part)-1]))
				if count != len(part) || last != part[len(part)-1] {
					t.Errorf("%q in %s: counted %d up to %v, want %d", c.cron, zone, count, last, len(part))
				}
			}
		}
	}
}

func TestIntervalCountsFromAFixedOrigin(t *testing.T) {
	rule := mustParse(t, Timing{Every: 90 * time.Minute})
	if next := rule.Next(at("2030-01-01 00:01")); next != at("2030-01-01 01:30") {
		t.Errorf("the next time is %v", next)
	}
	count, last := rule.Count(between(at("1970-01-01 00:00"), at("1970-01-01 03:10")))
	if count != 3 || last != at("1970-01-01 03:00") {
		t.Errorf("it has counted %d, up to %v", count, last)
	}
}

func TestBadTimingIsRefusedWithAnExample(t *testing.T) {
	const cronExample = `"30 2 * * *"`
	for timing, want := range map[Timing]string{
		{}:                                      cronExample,
		{Cron: " "}:                             cronExample,
		{Cron: "61 * * * *"}:                    cronExample,
		{Cron: "* * * *"}:                       cronExample,
		{Cron: "0 30 2 * * *"}:                  "5 fields",
		{Cron: "*/90 * * * *"}:                  cronExample,
		{Cron: "*/0 * * * *"}:                   cronExample,
		{Cron: "0 0 * * funday"}:                `"funday"; write`,
		{Cron: "0 0 * * \x1b[2J"}:               `\x1b`,
		{Cron: "@reboot"}:                       "@daily",
		{Cron: "@every 5m"}:                     "--every",
		{Cron: "@manual"}:                       "@daily",
		{Cron: "CRON_TZ=UTC 0 0 * * *"}:         "the zone by itself",
		{Cron: "0 0 30 2 *"}:                    "never comes",
		{Cron: "0 0 31 apr,jun *"}:              "never comes",
		{Cron: "@daily", Zone: "Berlin"}:        "Europe/Berlin",
		{Cron: "@daily", Zone: "europe/berlin"}: "Europe/Berlin",
		{Cron: "@daily", Zone: "Local"}:         "Europe/Berlin",
		{Cron: "@daily", Zone: "localtime"}:     "Europe/Berlin",
		{Cron: "@daily", Zone: "Europe"}:        "Europe/Berlin",
		{Cron: "@daily", Zone: "+02:00"}:        "Europe/Berlin",
		{Cron: "@daily", Every: time.Hour}:      "one of them",
		{Every: time.Hour, Zone: "UTC"}:         cronExample,
		{Every: -time.Hour}:                     "90s",
		{Every: 5}:                              "90s",
		{Every: 1500 * time.Millisecond}:        "whole seconds",
	} {
		_, err := timing.Parse()
		if !errors.Is(err, limit.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want a refusal with %q", timing, err, want)
		}
	}
}

// A cron expression is refused, or has a next time that its count agrees with.
func FuzzCron(f *testing.F) {
	corpus.Fuzz(f, func(t *testing.T, expression string) {
		rule, err := Timing{Cron: expression, Zone: "Australia/Lord_Howe"}.Parse()
		if err != nil {
			return
		}
		// Each expression is tried at a moment of its own, between 1970 and 2106.
		after := time.Unix(int64(crc32.ChecksumIEEE([]byte(expression))), 0).UTC()
		next := rule.Next(after)
		count, last := rule.Count(Period{After: after, Last: next})
		if !next.After(after) || count != 1 || last != next {
			t.Fatalf("after %v comes %v, and it has counted %d up to %v", after, next, count, last)
		}
	}, "30 2 * * *", "*/5 1-4 L,15W jan-mar fri#3", "@hourly", "0 22-2 ? * 6-1")
}
