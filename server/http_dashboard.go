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

// A browser sends no token by itself, so signing in gives it a pass in a cookie. A pass is an expiry time that is
// signed with the token. It opens the dashboard only, and is valid on every server that has the same token.

const passLifetime = 12 * time.Hour

func (g guard) newPass(expiry time.Time) string {
	seconds := strconv.FormatInt(expiry.Unix(), 10)
	mac := hmac.New(sha256.New, g.tokenDigest)
	mac.Write([]byte(seconds))
	return seconds + "." + hex.EncodeToString(mac.Sum(nil))
}

func (g guard) isValidPass(pass string, now time.Time) bool {
	seconds, _, _ := strings.Cut(pass, ".")
	expiry, _ := strconv.ParseInt(seconds, 10, 64) // Text that is no number gives a time long past.
	if !g.hasToken() || now.Unix() >= expiry {
		return false
	}
	return hmac.Equal([]byte(pass), []byte(g.newPass(time.Unix(expiry, 0))))
}

// cookieName differs by port, since a browser shares cookies among the ports of a host.
func (x *exchange) cookieName() string { return "taskhub-" + ids.Derive(x.Host)[:8] }

// setPass sets no path, so the cookie gets that of the dashboard, wherever the dashboard is mounted.
func (x *exchange) setPass(pass string, lifetime time.Duration) {
	http.SetCookie(x.w, &http.Cookie{
		Name:     x.cookieName(),
		Value:    pass,
		MaxAge:   int(lifetime / time.Second),
		HttpOnly: true,
		Secure:   x.isHTTPS(),
		SameSite: http.SameSiteLaxMode,
	})
}

func (x *exchange) deletePass() { x.setPass("", -time.Second) }

func (s *Server) hasPass(x *exchange) bool {
	isValid := func(c *http.Cookie) bool { return s.guard.isValidPass(c.Value, time.Now()) }
	return slices.ContainsFunc(x.CookiesNamed(x.cookieName()), isValid)
}

func (s *Server) newDashboard() *dashboard.Dashboard {
	cfg := dashboard.Config{Hub: s.hub, Worker: s.worker, StatusOf: s.httpStatus}
	if s.readOnly {
		cfg.ReadOnlyErr = errReadOnly
	}
	return dashboard.New(cfg)
}

// serveDashboard answers a request for a page or an asset. It shows an error as a page too.
func (s *Server) serveDashboard(x *exchange, page string) {
	if dashboard.IsAsset(page) {
		dashboard.ServeAsset(x.w, x.Request, page)
		return
	}
	if err := s.servePage(x, page); err != nil {
		dashboard.Fail(x.w, s.httpStatus(err), err)
	}
}

// servePage signs people in and out, and passes the other requests of those who are let in to the dashboard.
func (s *Server) servePage(x *exchange, page string) error {
	err := s.guard.admit(x.origin(), x.tokens()...)
	lacksToken := errors.Is(err, errNoToken)
	if err != nil && !lacksToken {
		s.logRefusal(x.RemoteAddr, err)
		return err
	}
	isPost := x.Method == http.MethodPost
	signedIn := s.hasPass(x)
	switch {
	case page == "" && !strings.HasSuffix(x.sentPath(), "/"):
		// The links are relative to the root, so the root must end in a slash.
		dashboard.Redirect(x.w, x.withQuery("./"+path.Base(x.sentPath())+"/"))
	case page == dashboard.SignOutPage && isPost:
		x.deletePass()
		dashboard.Redirect(x.w, "./")
	case page == dashboard.SignInPage && isPost:
		x.Body = http.MaxBytesReader(x.w, x.Body, headerBytes)
		s.signIn(x, strings.TrimSpace(x.PostFormValue("token")), x.PostFormValue("next"))
	case page == dashboard.SignInPage || page == dashboard.SignOutPage:
		dashboard.Redirect(x.w, "./")
	case x.URL.Query().Has("code") && !isPost:
		// Signing in redirects, which takes the token out of the address bar.
		s.signIn(x, x.queryToken(), x.addressWithoutToken(page))
	case lacksToken && !signedIn:
		askToken(x, x.addressWithoutToken(page), "")
	default:
		if err := s.takeCallSlot(); err != nil {
			return err
		}
		defer s.calls.free()
		s.dashboard.Serve(x.w, x.Request, signedIn)
	}
	return nil
}

func (x *exchange) addressWithoutToken(page string) string {
	query := x.URL.Query()
	query.Del("code")
	return dashboard.Address(page, query)
}

// signIn gives a pass for the right token, and redirects to the address next.
func (s *Server) signIn(x *exchange, token, next string) {
	next = dashboard.SafeAddress(next)
	if err := s.guard.admit(x.origin(), token); err != nil {
		s.logRefusal(x.RemoteAddr, err)
		askToken(x, next, "That is not this server's token. Copy it again, whole.")
		return
	}
	if s.guard.hasToken() {
		x.setPass(s.guard.newPass(time.Now().Add(passLifetime)), passLifetime)
	}
	dashboard.Redirect(x.w, next)
}

func askToken(x *exchange, next, problem string) {
	x.w.Header().Set("WWW-Authenticate", "Bearer")
	dashboard.AskToken(x.w, next, problem)
}
