package server

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/taskhub"
)

var rowKey = regexp.MustCompile(`<tr data-key="([^"]*)"`)

// listed returns the IDs on the page at an address, with | between them.
func (s *site) listed(address string) string {
	s.Helper()
	page, _ := s.request("GET /"+strings.TrimPrefix(address, "./"), "", 200)
	var keys []string
	for _, match := range rowKey.FindAllStringSubmatch(page, -1) {
		keys = append(keys, match[1])
	}
	return strings.Join(keys, "|")
}

func TestFilterTakesWhatAPersonPastes(t *testing.T) {
	s := newSite(t, Options{})
	must(taskhub.Start(s.ctx, s.hub, Relay, 0, &taskhub.StartOptions{ID: "a", Tags: map[string]string{"k": "v"}}))(s)
	must(taskhub.Start(s.ctx, s.hub, Relay, 0, &taskhub.StartOptions{ID: " a", Tags: map[string]string{"k": " v"}}))(s)
	shown := words.FormatTime(s.status("a").CreatedAt)
	for _, filter := range []url.Values{
		{"prefix": {" a "}},
		{"tag": {" k = v "}},
		{"prefix": {"a"}, "name": {" Relay "}},
		{"prefix": {"a"}, "since": {shown}, "until": {" " + shown}},
		{"prefix": {"a"}, "until": {shown[:len("2006-01-02 15:04")]}},
		{"prefix": {"a"}, "until": {"now"}},
	} {
		same(s, filter.Encode(), s.listed("?"+filter.Encode()), "a")
	}
	s.request("GET instances?createdTimeTo=now&tag=k%3D+v", "", 200, `"instanceId":" a"`)

	same(s, "a prefix in quotes", s.listed(`?prefix="+a"`), " a")
	page, _ := s.request("GET /instance?id=+a", "", 200)
	same(s, "a tag's link", s.listed(submatch(`href="(\./\?tag=[^"]*)`, page)), " a")
}

func TestTileChangesOnlyTheStatusOfTheFilter(t *testing.T) {
	s := newSite(t, Options{})
	page, _ := s.request("GET /?name=Relay&status=running&tag=k%3Dv", "", 200, "counts ignore the filter")
	same(s, "another tile", submatch(`tile failed[^>]*href="([^"]*)`, page), "./?name=Relay&status=failed&tag=k%3Dv")
	same(s, "the chosen tile", submatch(`tile running[^>]*href="([^"]*)`, page), "./?name=Relay&tag=k%3Dv")
}

func TestPreviousLeadsBackThroughEveryPage(t *testing.T) {
	s := newSite(t, Options{})
	s.ok(s.worker.Stop(s.ctx))
	const pages = 15
	var starts errgroup.Group
	for i := range (pages-1)*50 + 1 {
		starts.Go(func() error {
			_, err := taskhub.Start(s.ctx, s.hub, Relay, 0, &taskhub.StartOptions{ID: fmt.Sprintf("r%03d", i)})
			return err
		})
	}
	s.ok(starts.Wait())
	follow := func(address, rel string) string {
		page, _ := s.request("GET /"+strings.TrimPrefix(address, "./"), "", 200)
		return submatch(`rel="`+rel+`" href="([^"]*)`, page)
	}

	address := "./?name=Relay"
	var seen []string
	for range pages - 1 {
		seen = append(seen, s.listed(address))
		address = follow(address, "next")
	}
	for number := pages - 1; number > 0; number-- {
		address = follow(address, "prev")
		if number == pages-12 {
			_, header := s.request("GET /"+strings.TrimPrefix(address, "./"), "", 303)
			address = header.Get("Location")
		}
		same(s, fmt.Sprint("page ", number), s.listed(address), seen[number-1])
	}
	same(s, "the first page", address, "./?name=Relay")
	for _, list := range []string{"entities", "schedules", "dead-letters"} {
		s.goesTo("GET /"+list+"?page=~20", "", list)
	}
}
