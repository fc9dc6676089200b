package server

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/taskhub"
)

// cookieOf returns the words of a request that send the cookie which a reply has set.
func (s *site) cookieOf(reply http.Header) string {
	s.Helper()
	cookie := must(http.ParseSetCookie(reply.Get("Set-Cookie")))(s)
	return " Cookie:" + cookie.Name + "=" + cookie.Value
}

func TestSignOutEndsOnePassOnEveryServer(t *testing.T) {
	s := newSite(t, Options{Token: "secret"})
	// The other server shares only the file, and the address that a browser knows.
	hub := must(taskhub.Open(s.ctx, sqlite.File(s.file), nil))(s)
	defer hub.Close()
	viewer := must(New(hub, &Options{Token: "secret", ReadOnly: true}))(s)
	defer viewer.Close()
	front := httptest.NewServer(viewer)
	defer front.Close()
	host := " Host:" + s.http

	signIn := func(cookie string) string { return s.cookieOf(s.goesTo("GET /?code=secret"+cookie, "", "./")) }
	replaced, colleagues := signIn(""), signIn("")
	mine := signIn(replaced)
	s.request("GET /"+mine, "", 200)
	s.goesTo("POST "+front.URL+"/sign-out"+host+mine, "", "./")
	for _, root := range []string{"/", front.URL + "/"} {
		s.request("GET "+root+host+mine, "", 401)
		s.request("GET "+root+host+replaced, "", 401)
		s.request("POST "+root+"action?do=start"+asForm+host+mine, "name=Relay", 401)
		s.request("GET "+root+host+colleagues, "", 200)
	}
	s.request("GET /"+signIn(mine), "", 200)
}

func TestPassOpensNothingWhileItsSignOutCannotBeRead(t *testing.T) {
	s := newSite(t, Options{Token: "secret"})
	cookie := s.cookieOf(s.goesTo("GET /?code=secret", "", "./"))
	s.damageStore(`ALTER TABLE blobs RENAME TO lost`)
	defer s.damageStore(`ALTER TABLE lost RENAME TO blobs`)
	s.request("GET /entities"+cookie, "", 500, "whether you have signed out")
	_, header := s.request("POST /sign-out"+cookie, "", 500, "a copy of its cookie would work")
	s.mentions(header.Get("Set-Cookie"), "Max-Age=0")
}
