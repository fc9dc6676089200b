package azure

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"

	"github.com/taskhub-go/durable/internal/limit"
)

// account says where the three services are, and how to sign in.
//
// Any part of the text that an account is parsed from may be a secret in the wrong place, so no error quotes that text.
type account struct {
	name string
	// The endpoints have no query and no final slash.
	blob, queue, table string

	// Exactly one of these is set.
	key        string
	signature  string
	credential azcore.TokenCredential
}

// services is in the order of [account.endpoints], and of the emulator's ports.
var services = []string{"blob", "queue", "table"}

func (a *account) endpoints() []*string { return []*string{&a.blob, &a.queue, &a.table} }

// The emulator's key is published, and the same everywhere.
const (
	emulatorName      = "devstoreaccount1"
	emulatorKey       = "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw=="
	emulatorFirstPort = 10000
)

var (
	accountName = regexp.MustCompile(`^[a-z0-9]{3,24}$`)
	hostName    = regexp.MustCompile(`^[A-Za-z0-9.-]+(:[0-9]+)?$`)
)

// parseConnectionString replaces the SDK's three parsers, which disagree with each other and do not know the
// emulator's shorthand.
func parseConnectionString(text string) (account, error) {
	parts, err := splitConnectionString(text)
	if err != nil {
		return account{}, err
	}
	a := account{
		name:      parts["accountname"],
		key:       parts["accountkey"],
		signature: strings.TrimPrefix(parts["sharedaccesssignature"], "?"),
	}
	if flag, ok := parts["usedevelopmentstorage"]; ok {
		if err := a.useEmulator(flag, parts["developmentstorageproxyuri"]); err != nil {
			return account{}, err
		}
	}
	if err := a.checkSecret(); err != nil {
		return account{}, err
	}
	if err := a.setEndpoints(parts); err != nil {
		return account{}, err
	}
	return a, nil
}

// splitConnectionString returns the values by their names in lower case.
func splitConnectionString(text string) (map[string]string, error) {
	// Quotes and a byte-order mark come along from files of variables.
	text = strings.Trim(text, "\uFEFF\"' \t\r\n")
	parts := map[string]string{}
	for i, part := range strings.Split(text, ";") {
		name, value, ok := strings.Cut(part, "=")
		if !ok && strings.TrimSpace(part) != "" {
			why := fmt.Sprintf("its part %d is not of the form Name=value; copy the whole string again", i+1)
			return nil, badString(why)
		}
		parts[strings.ToLower(strings.TrimSpace(name))] = strings.TrimSpace(value)
	}
	return parts, nil
}

// useEmulator applies the shorthand UseDevelopmentStorage=true.
func (a *account) useEmulator(flag, proxyURI string) error {
	proxy, ok := parseEndpoint(cmp.Or(proxyURI, "http://127.0.0.1"))
	if !ok || !strings.EqualFold(flag, "true") {
		return badString("for the emulator write UseDevelopmentStorage=true")
	}
	a.name = emulatorName
	a.key = emulatorKey
	host := strings.TrimSuffix(proxy.Host, ":"+proxy.Port())
	for i, endpoint := range a.endpoints() {
		*endpoint = fmt.Sprintf("%s://%s:%d/%s", proxy.Scheme, host, emulatorFirstPort+i, emulatorName)
	}
	return nil
}

func (a *account) checkSecret() error {
	_, keyErr := base64.StdEncoding.DecodeString(a.key)
	usesName := a.key != "" || a.name != ""
	switch {
	case a.key == "" && a.signature == "":
		return badString("it has neither AccountKey nor SharedAccessSignature; " +
			"add one, or sign in by the account's URL")
	case a.key != "" && a.signature != "":
		return badString("it has both AccountKey and SharedAccessSignature; keep one")
	case a.signature != "" && !isSignature(a.signature):
		return badString("its SharedAccessSignature has no sig parameter; copy all of it, and quote it in a shell")
	case keyErr != nil:
		return badString("its AccountKey is not base64; copy the whole key, with its final = signs")
	case usesName && !accountName.MatchString(a.name):
		return badString("its AccountName is missing or invalid; give 3 to 24 lower-case letters and digits")
	}
	return nil
}

// setEndpoints takes the endpoints that the string gives, and derives the rest from the account's name.
func (a *account) setEndpoints(parts map[string]string) error {
	protocol := strings.ToLower(cmp.Or(parts["defaultendpointsprotocol"], "https"))
	suffix := cmp.Or(parts["endpointsuffix"], "core.windows.net")
	if !isHTTP(protocol) || !hostName.MatchString(suffix) {
		return badString("its DefaultEndpointsProtocol or EndpointSuffix is invalid; " +
			"use https, and a suffix such as core.windows.net")
	}
	usualHost := func(service string) string { return a.name + "." + service + "." + suffix }

	// A string that points one service at an emulator must not send the others to the cloud.
	hasCustomEndpoint := slices.ContainsFunc(services, func(service string) bool {
		given := parts[service+"endpoint"]
		return given != "" && !strings.Contains(given, "://"+usualHost(service))
	})
	for i, endpoint := range a.endpoints() {
		name := services[i]
		setting := strings.ToUpper(name[:1]) + name[1:] + "Endpoint"
		given := parts[name+"endpoint"]
		switch {
		case given != "":
			u, ok := parseEndpoint(given)
			if !ok || u.RawQuery != "" {
				return badString("its " + setting + " is not a plain http or https URL; " +
					"start it with https:// or http://, and leave out any query")
			}
			*endpoint = strings.TrimSuffix(u.String(), "/")
		case *endpoint != "":
			// The emulator's shorthand has set this endpoint.
		case hasCustomEndpoint || a.name == "":
			return badString("it has no " + setting + "; " +
				"a hub needs the blob, queue and table services, so name all three")
		default:
			*endpoint = protocol + "://" + usualHost(name)
		}
	}
	return nil
}

// parseAccountURL takes the URL of any of the services, and derives those of the others from it.
func parseAccountURL(text string, credential azcore.TokenCredential) (account, error) {
	u, ok := parseEndpoint(strings.TrimSpace(text))
	if !ok || u.Scheme != "https" || strings.Trim(u.Path, "/") != "" {
		return account{}, badURL("use the form https://NAME.blob.core.windows.net, with no container; " +
			"other addresses need a connection string")
	}
	labels := strings.Split(strings.ToLower(u.Host), ".")
	name, domain := labels[0], labels[1:]
	serviceAt := slices.IndexFunc(domain, func(label string) bool { return slices.Contains(services, label) })
	hasSignature := u.RawQuery != ""
	hasCredential := credential != nil
	switch {
	case serviceAt < 0:
		return account{}, badURL("its host names no service; " +
			"use the form https://NAME.blob.core.windows.net, or a connection string")
	case hasSignature && !isSignature(u.RawQuery):
		return account{}, badURL("its query has no sig parameter; copy the whole signature, and quote it in a shell")
	case hasSignature == hasCredential:
		return account{}, badURL("it needs either a credential or a shared access signature, and not both")
	}

	a := account{name: name, signature: u.RawQuery, credential: credential}
	for i, endpoint := range a.endpoints() {
		domain[serviceAt] = services[i]
		*endpoint = "https://" + name + "." + strings.Join(domain, ".")
	}
	return a, nil
}

func badString(why string) error { return limit.Refuse("the connection string is invalid: " + why) }

func badURL(why string) error { return limit.Refuse("the account URL is invalid: " + why) }

// parseEndpoint accepts an HTTP or HTTPS URL that has a host, and neither a user nor a fragment.
func parseEndpoint(text string) (*url.URL, bool) {
	u, err := url.Parse(text)
	if err != nil {
		return nil, false
	}
	return u, isHTTP(u.Scheme) && u.Host != "" && u.User == nil && u.Fragment == ""
}

func isHTTP(scheme string) bool { return scheme == "https" || scheme == "http" }

func isSignature(query string) bool {
	values, err := url.ParseQuery(query)
	return err == nil && values.Get("sig") != ""
}
