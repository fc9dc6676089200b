package server

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/server/internal/dashboard"
)

// A browser sends no token, so it trades that for a pass in a cookie. A pass opens the
// dashboard only, and holds on every server that has the same token.

const passTime = 12 * time.Hour

func (g guard) sign(text string) string {
	mac := hmac.New(sha256.New, g.digest)
	mac.Write([]byte(text))
	return hex.EncodeToString(mac.Sum(nil))
}

func (g guard) pass(until time.Time) string {
	end := strconv.FormatInt(until.Unix(), 10)
	return end + "." + g.sign(end)
}

func (g guard) honours(pass string, now time.Time) bool {
	end, _, _ := strings.Cut(pass, ".")
	until, _ := strconv.ParseInt(end, 10, 64) // anything else is long past
	return g.digest != nil && now.Unix() < until && hmac.Equal([]byte(pass), []byte(g.pass(time.Unix(until, 0))))
}

// cookieName differs by port, since a cookie does not.
func (x *exchange) cookieName() string { return "taskhub-" + ids.Derive(x.Host)[:8] }

// setPass gives no path, so the cookie has that of the dashboard, wherever it is mounted.
func (x *exchange) setPass(pass string, age time.Duration) {
	http.SetCookie(x.w, &http.Cookie{
		Name: x.cookieName(), Value: pass, MaxAge: int(age / time.Second), HttpOnly: true, Secure: x.secure(), SameSite: http.SameSiteLaxMode,
	})
}

func (s *Server) serveDashboard(x *exchange, page string) {
	if err := s.visit(x, page); err != nil {
		dashboard.Fail(x.w, s.statusOf(err), err)
	}
}

func (s *Server) visit(x *exchange, page string) error {
	signedIn := slices.ContainsFunc(x.CookiesNamed(x.cookieName()), func(c *http.Cookie) bool { return s.guard.honours(c.Value, time.Now()) })
	query, posted := x.URL.Query(), x.Method == http.MethodPost
	query.Del("code")
	switch refused := s.guard.admit(originOf(x.Request), x.tokens()...); {
	case dashboard.IsAsset(page):
		dashboard.ServeAsset(x.w, x.Request, page)
	case errors.Is(refused, errExposed), errors.Is(refused, errProxied):
		return s.refused(x.RemoteAddr, refused)
	case page == "" && !strings.HasSuffix(x.sentPath(), "/"):
		// The links are relative to the root, which must so end in a slash.
		dashboard.Redirect(x.w, strings.TrimSuffix("./"+path.Base(x.sentPath())+"/?"+x.URL.RawQuery, "?"))
	case page == dashboard.SignOutPage && posted:
		x.setPass("", -time.Second)
		dashboard.Redirect(x.w, "./")
	case page == dashboard.SignInPage && posted:
		x.Body = http.MaxBytesReader(x.w, x.Body, headerBytes)
		s.signIn(x, strings.TrimSpace(x.PostFormValue("token")), x.PostFormValue("next"))
	case page == dashboard.SignInPage || page == dashboard.SignOutPage:
		dashboard.Redirect(x.w, "./")
	case x.URL.Query().Has("code") && !posted:
		s.signIn(x, x.codeGiven(), dashboard.Address(page, query)) // which takes it out of the address bar
	case refused != nil && !signedIn:
		askToken(x, dashboard.Address(page, query), "")
	default:
		if err := s.enter(); err != nil {
			return err
		}
		defer s.calls.free()
		s.dashboard.Serve(x.w, x.Request, signedIn)
	}
	return nil
}

func (s *Server) signIn(x *exchange, token, next string) {
	next = dashboard.Within(next)
	if s.refused(x.RemoteAddr, s.guard.admit(originOf(x.Request), token)) != nil {
		askToken(x, next, "That is not this server's token. Copy it again, whole.")
		return
	} else if s.guard.digest != nil {
		x.setPass(s.guard.pass(time.Now().Add(passTime)), passTime)
	}
	dashboard.Redirect(x.w, next)
}

func askToken(x *exchange, next, problem string) {
	x.w.Header().Set("WWW-Authenticate", "Bearer")
	dashboard.AskToken(x.w, next, problem)
}
