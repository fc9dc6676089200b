package server

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/inside"
	"github.com/taskhub-go/durable/internal/signout"
)

// A browser sends no token by itself, so signing in gives it a pass in a cookie. A pass is an expiry time and a random
// ID, signed with the token. It opens the dashboard only, and is valid on every server of the hub that has the same
// token, until it expires or its ID is recorded as signed out.

// passStoreTimeout bounds the read or the write of a sign-out.
const passStoreTimeout = 30 * time.Second

// newPass signs the hub's name too, since another hub would not know that the pass was signed out.
func (g guard) newPass(hubName, id string, expiry time.Time) string {
	signed := strconv.FormatInt(expiry.Unix(), 10) + "." + id
	mac := hmac.New(sha256.New, g.tokenDigest)
	mac.Write([]byte(signed + "." + hubName))
	return signed + "." + hex.EncodeToString(mac.Sum(nil))
}

// idOfPass returns "" for a pass that is forged or has expired.
func (g guard) idOfPass(hubName, pass string, now time.Time) string {
	seconds, rest, _ := strings.Cut(pass, ".")
	id, _, _ := strings.Cut(rest, ".")
	expiry, _ := strconv.ParseInt(seconds, 10, 64) // Text that is no number gives a time long past.
	if !g.hasToken() || now.Unix() >= expiry {
		return ""
	}
	if !hmac.Equal([]byte(pass), []byte(g.newPass(hubName, id, time.Unix(expiry, 0)))) {
		return ""
	}
	return id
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

// passIDs returns the IDs of the request's passes that are genuine and have not expired. Only these cost a call to
// the store. A request has several if one dashboard is mounted below another.
func (s *Server) passIDs(x *exchange) (passIDs []string) {
	for _, cookie := range x.CookiesNamed(x.cookieName()) {
		if id := s.guard.idOfPass(s.hub.Name(), cookie.Value, time.Now()); id != "" {
			passIDs = append(passIDs, id)
		}
	}
	return passIDs
}

// validPassID returns the ID of a pass of the request that has not been signed out, or "" if it has none.
func (s *Server) validPassID(x *exchange) (string, error) {
	ctx, cancel := context.WithTimeout(x.Context(), passStoreTimeout)
	defer cancel()
	for _, id := range s.passIDs(x) {
		isSignedOut, err := signout.IsRecorded(ctx, (*inside.Of(s.hub)).Hub, id)
		if err != nil {
			return "", err
		}
		if !isSignedOut {
			return id, nil
		}
	}
	return "", nil
}

// givePass sets a new pass. If the browser already has one, the new pass keeps its ID, so that a later sign-out ends
// both.
func (s *Server) givePass(x *exchange) error {
	id, err := s.validPassID(x)
	if err != nil {
		return err
	}
	if id == "" {
		id = ids.New()
	}
	expiry := time.Now().Add(signout.PassLifetime)
	x.setPass(s.guard.newPass(s.hub.Name(), id, expiry), signout.PassLifetime)
	return nil
}

// endPass signs out. It has the browser forget its pass even if the store fails, since a person may now walk away.
func (s *Server) endPass(x *exchange) error {
	x.setPass("", -time.Second)
	// The sign-out must be stored even if the tab is closed at once.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(x.Context()), passStoreTimeout)
	defer cancel()
	for _, id := range s.passIDs(x) {
		if err := signout.Record(ctx, (*inside.Of(s.hub)).Hub, id); err != nil {
			return fmt.Errorf("this browser is signed out, but a copy of its cookie would work until it expires "+
				"or the token is changed: %w", err)
		}
	}
	return nil
}
