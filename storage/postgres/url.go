package postgres

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/taskhub-go/durable/internal/limit"
)

const urlRemedy = "write it as postgres://user@host:5432/database, " +
	"and give the password in PGPASSWORD, or percent-encode it and put it after the user and a colon"

// parseURL returns no error that quotes the URL, since a mistake can put parts of the password anywhere in it.
func parseURL(text string) (*pgxpool.Config, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return nil, limit.Refuse("the PostgreSQL URL is empty; " + urlRemedy)
	}
	if isMalformed(text) {
		const cause = "the PostgreSQL URL has quotes, another scheme, or a password that is not percent-encoded; "
		return nil, limit.Refuse(cause + urlRemedy)
	}
	config, err := pgxpool.ParseConfig(text)
	if err != nil {
		return nil, limit.Refuse(fmt.Sprintf("the PostgreSQL URL is invalid (%s); %s", reasonOf(err), urlRemedy))
	}
	if hasMisplacedSetting(config.ConnConfig) {
		return nil, limit.Refuse("the PostgreSQL URL has a setting in the wrong place; " + urlRemedy)
	}
	return config, nil
}

var settingName = regexp.MustCompile(`^[\w.]+$`)

// hasMisplacedSetting reports whether a wrong separator has put a setting, which may be the password, into a part that
// errors show.
func hasMisplacedSetting(c *pgx.ConnConfig) bool {
	shown := c.User + " " + c.Host + " " + c.Database
	for name, value := range c.RuntimeParams {
		if !settingName.MatchString(name) {
			return true
		}
		shown += " " + value
	}
	return strings.Contains(strings.ToLower(shown), "password=")
}

// These match a well-formed URL. Only its user and password end in an @, and of its parameters only those two and the
// name of the application may hold one.
var (
	urlWithoutStrayAt = regexp.MustCompile(`^postgres(ql)?://([^@/]*@)?[^@]*$`)
	mayHoldAt         = regexp.MustCompile(`[?&](user|password|application_name)=[^&]*`)
	anyScheme         = regexp.MustCompile(`^[^\s=]*:/`)
)

// isMalformed reports whether a URL has another scheme, or a password with a character that ends it early. The rest of
// that password would be taken for the host or the database, which errors show.
func isMalformed(text string) bool {
	return anyScheme.MatchString(text) && !urlWithoutStrayAt.MatchString(mayHoldAt.ReplaceAllString(text, ""))
}

// reasonOf returns what a parser's error says without the text that it has parsed.
func reasonOf(err error) string {
	parseErr, ok := errors.AsType[*pgconn.ParseConfigError](err)
	if !ok {
		return "it cannot be parsed"
	}
	withoutURL := *parseErr
	withoutURL.ConnString = ""
	reason := strings.TrimPrefix(withoutURL.Error(), "cannot parse ``: ")
	// The rest of such a reason quotes the text, and any reason may quote a value that has run into the password.
	if strings.HasPrefix(reason, "failed to parse as") || strings.Contains(reason, "password=") {
		return "it cannot be parsed"
	}
	return reason
}

// locationOf names a database for a person. It leaves out the password and all parameters.
func locationOf(c *pgx.ConnConfig) string {
	location := url.URL{
		Scheme: "postgres",
		User:   url.User(c.User),
		Host:   net.JoinHostPort(c.Host, strconv.Itoa(int(c.Port))),
		Path:   c.Database,
	}
	return location.String()
}
