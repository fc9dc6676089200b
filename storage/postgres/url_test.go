package postgres

import (
	"errors"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/testkit/corpus"
)

// namesAFile matches the settings that have the driver read a file, and the escapes that could spell one.
var namesAFile = regexp.MustCompile(`ssl|service|passfile|%[67]`)

// A password arrives whole if it is percent-encoded. If it is not, no error and no location shows its beginning.
func FuzzPasswordInURL(f *testing.F) {
	const secret = "SECRET"
	f.Setenv("PGPASSFILE", os.DevNull)
	f.Setenv("PGSSLMODE", "disable")
	corpus.Fuzz(f, func(t *testing.T, text string) {
		if strings.Contains(text, secret) || namesAFile.MatchString(text) {
			return
		}
		password := secret + text
		encoded := url.URL{Scheme: "postgres", User: url.UserPassword("admin", password), Host: "db", Path: "shop"}
		config, err := parseURL(encoded.String())
		canBeSent := !strings.Contains(password, "\x00")
		if canBeSent && (err != nil || config.ConnConfig.Password != password) {
			t.Fatalf("the encoded password has not arrived: %v", err)
		}
		for _, address := range []string{
			"postgres://admin:" + password + "@db/shop",
			"postgres://admin@db/shop?password=" + password,
			"host=db user=admin password=" + password,
		} {
			if shown := shownOf(t, address); strings.Contains(shown, secret) {
				t.Fatalf("%q is shown as %q", address, shown)
			}
		}
	}, "plain", "a@b/c?d=e", "1/a?user=b", "'a b' dbname=c", "%zz", "&pool_max_conns=4", "@a:1,b:2/c#d")
}

// shownOf returns what a person sees of an address: its location, or why it is refused.
func shownOf(t *testing.T, address string) string {
	config, err := parseURL(address)
	if err == nil {
		return locationOf(config.ConnConfig)
	}
	if !errors.Is(err, limit.ErrInvalid) {
		t.Fatalf("the error is no refusal: %v", err)
	}
	return err.Error()
}
