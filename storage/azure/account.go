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

// account is where the three services are, and how to sign in: by one of key, signature and credential.
// Any part of the text that it came from may be a secret in the wrong place, so no error quotes that text.
type account struct {
	name               string
	blob, queue, table string // with no query and no final slash

	key        string
	signature  string
	credential azcore.TokenCredential
}

// The emulator's account. Its key is published, and the same everywhere.
const (
	emulatorName = "devstoreaccount1"
	emulatorKey  = "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw=="
)

var (
	services    = []string{"blob", "queue", "table"}
	accountName = regexp.MustCompile(`^[a-z0-9]{3,24}$`)
	hostName    = regexp.MustCompile(`^[A-Za-z0-9.-]+(:[0-9]+)?$`)
)

func (a *account) endpoints() []*string { return []*string{&a.blob, &a.queue, &a.table} }

// parseConnectionString is ours because the SDK's three parsers disagree with each
// other, and none knows the emulator's shorthand.
func parseConnectionString(text string) (account, error) {
	s, err := splitSettings(text)
	if err != nil {
		return account{}, err
	}
	a := account{name: s["accountname"], key: s["accountkey"], signature: strings.TrimPrefix(s["sharedaccesssignature"], "?")}
	if flag, ok := s["usedevelopmentstorage"]; ok {
		host := cmp.Or(s["developmentstorageproxyuri"], "http://127.0.0.1")
		proxy, ok := parseEndpoint(host)
		if !strings.EqualFold(flag, "true") || !ok {
			return account{}, badString("for the emulator write UseDevelopmentStorage=true")
		}
		a.name, a.key = emulatorName, emulatorKey
		proxy.Host = strings.TrimSuffix(proxy.Host, ":"+proxy.Port())
		for i, endpoint := range a.endpoints() {
			*endpoint = fmt.Sprintf("%s://%s:%d/%s", proxy.Scheme, proxy.Host, 10000+i, emulatorName)
		}
	}
	if err := a.checkSecret(); err != nil {
		return account{}, err
	}
	return a, a.locate(s)
}

func splitSettings(text string) (map[string]string, error) {
	s := map[string]string{}
	// Quotes and a byte-order mark come along from files of variables.
	for i, part := range strings.Split(strings.Trim(text, "\uFEFF\"' \t\r\n"), ";") {
		name, value, ok := strings.Cut(part, "=")
		if !ok && strings.TrimSpace(part) != "" {
			return nil, badString(fmt.Sprintf("its part %d is not of the form Name=value; copy the whole string again", i+1))
		}
		s[strings.ToLower(strings.TrimSpace(name))] = strings.TrimSpace(value)
	}
	return s, nil
}

func (a *account) checkSecret() error {
	_, notBase64 := base64.StdEncoding.DecodeString(a.key)
	switch {
	case a.key == "" && a.signature == "":
		return badString("it has neither AccountKey nor SharedAccessSignature; add one, or sign in by the account's URL")
	case a.key != "" && a.signature != "":
		return badString("it has both AccountKey and SharedAccessSignature; keep one")
	case a.signature != "" && !isSignature(a.signature):
		return badString("its SharedAccessSignature has no sig parameter; copy all of it, and quote it in a shell")
	case notBase64 != nil:
		return badString("its AccountKey is not base64; copy the whole key, with its final = signs")
	case (a.key != "" || a.name != "") && !accountName.MatchString(a.name):
		return badString("its AccountName is missing or invalid; give 3 to 24 lower-case letters and digits")
	}
	return nil
}

// locate fills in the endpoints: those that are given, and the rest from the account's name.
func (a *account) locate(s map[string]string) error {
	protocol, suffix := strings.ToLower(cmp.Or(s["defaultendpointsprotocol"], "https")), cmp.Or(s["endpointsuffix"], "core.windows.net")
	if (protocol != "http" && protocol != "https") || !hostName.MatchString(suffix) {
		return badString("its DefaultEndpointsProtocol or EndpointSuffix is invalid; use https, and a suffix such as core.windows.net")
	}
	// A string that points one service at an emulator must not send the others to the cloud.
	custom := slices.ContainsFunc(services, func(service string) bool {
		given := s[service+"endpoint"]
		return given != "" && !strings.Contains(given, "://"+a.name+"."+service+"."+suffix)
	})
	for i, endpoint := range a.endpoints() {
		setting := strings.ToUpper(services[i][:1]) + services[i][1:] + "Endpoint"
		given := s[strings.ToLower(setting)]
		switch u, ok := parseEndpoint(given); {
		case ok && u.RawQuery == "":
			*endpoint = strings.TrimSuffix(u.String(), "/")
		case given != "":
			return badString("its " + setting + " is not a plain http or https URL; start it with https:// or http://, and leave out any query")
		case *endpoint != "":
		case custom || a.name == "":
			return badString("it has no " + setting + "; a hub needs the blob, queue and table services, so name all three")
		default:
			*endpoint = fmt.Sprintf("%s://%s.%s.%s", protocol, a.name, services[i], suffix)
		}
	}
	return nil
}

func badString(why string) error { return limit.Refuse("the connection string is invalid: " + why) }

func parseEndpoint(text string) (*url.URL, bool) {
	u, err := url.Parse(text)
	return u, err == nil && (u.Scheme == "https" || u.Scheme == "http") && u.Host != "" && u.User == nil && u.Fragment == ""
}

func isSignature(query string) bool {
	values, err := url.ParseQuery(query)
	return err == nil && values.Get("sig") != ""
}

// parseAccountURL takes the URL of any of the services, and finds the others beside it.
func parseAccountURL(text string, credential azcore.TokenCredential) (account, error) {
	bad := func(why string) (account, error) {
		return account{}, limit.Refuse("the account URL is invalid: " + why)
	}
	u, ok := parseEndpoint(strings.TrimSpace(text))
	if !ok || u.Scheme != "https" || strings.Trim(u.Path, "/") != "" {
		return bad("use the form https://NAME.blob.core.windows.net, with no container; other addresses need a connection string")
	}
	labels := strings.Split(strings.ToLower(u.Host), ".")
	at := 1 + slices.IndexFunc(labels[1:], func(label string) bool { return slices.Contains(services, label) })
	a := account{name: labels[0], signature: u.RawQuery, credential: credential}
	switch {
	case at == 0:
		return bad("its host names no service; use the form https://NAME.blob.core.windows.net, or a connection string")
	case a.signature != "" && !isSignature(a.signature):
		return bad("its query has no sig parameter; copy the whole signature, and quote it in a shell")
	case (a.signature == "") == (credential == nil):
		return bad("it needs either a credential or a shared access signature, and not both")
	}
	for i, endpoint := range a.endpoints() {
		labels[at] = services[i]
		*endpoint = "https://" + strings.Join(labels, ".")
	}
	return a, nil
}
