package server

import (
	"errors"
	"net/http"
	"path"
	"strings"

	"github.com/taskhub-go/durable/server/internal/dashboard"
)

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
	switch {
	case page == "" && !strings.HasSuffix(x.sentPath(), "/"):
		// The links are relative to the root, so the root must end in a slash.
		dashboard.Redirect(x.w, x.withQuery("./"+path.Base(x.sentPath())+"/"))
		return nil
	case page == dashboard.SignOutPage && isPost:
		return s.signOut(x)
	case page == dashboard.SignInPage && isPost:
		x.Body = http.MaxBytesReader(x.w, x.Body, headerBytes)
		return s.signIn(x, strings.TrimSpace(x.PostFormValue("token")), x.PostFormValue("next"))
	case page == dashboard.SignInPage || page == dashboard.SignOutPage:
		dashboard.Redirect(x.w, "./")
		return nil
	case x.URL.Query().Has("code") && !isPost:
		// Signing in redirects, which takes the token out of the address bar.
		return s.signIn(x, x.queryToken(), x.addressWithoutToken(page))
	case lacksToken && len(s.passIDs(x)) == 0:
		// A request without a genuine pass takes no call slot, and costs no read of the store.
		askToken(x, x.addressWithoutToken(page), "")
		return nil
	default:
		return s.serveUnlessSignedOut(x, page, lacksToken)
	}
}

func (s *Server) serveUnlessSignedOut(x *exchange, page string, needsPass bool) error {
	if err := s.takeCallSlot(); err != nil {
		return err
	}
	defer s.calls.free()
	passID, err := s.validPassID(x)
	if err != nil {
		return err
	}
	signedIn := passID != ""
	if needsPass && !signedIn {
		askToken(x, x.addressWithoutToken(page), "")
		return nil
	}
	s.dashboard.Serve(x.w, x.Request, signedIn)
	return nil
}

func (x *exchange) addressWithoutToken(page string) string {
	query := x.URL.Query()
	query.Del("code")
	return dashboard.Address(page, query)
}

// signIn gives a pass for the right token, and redirects to the address next.
func (s *Server) signIn(x *exchange, token, next string) error {
	next = dashboard.SafeAddress(next)
	if err := s.guard.admit(x.origin(), token); err != nil {
		s.logRefusal(x.RemoteAddr, err)
		askToken(x, next, "That is not this server's token. Copy it again, whole.")
		return nil
	}
	if s.guard.hasToken() {
		if err := s.givePass(x); err != nil {
			return err
		}
	}
	dashboard.Redirect(x.w, next)
	return nil
}

func (s *Server) signOut(x *exchange) error {
	if err := s.endPass(x); err != nil {
		return err
	}
	dashboard.Redirect(x.w, "./")
	return nil
}

func askToken(x *exchange, next, problem string) {
	x.w.Header().Set("WWW-Authenticate", "Bearer")
	dashboard.AskToken(x.w, next, problem)
}
