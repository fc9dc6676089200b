package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"

	"github.com/taskhub-go/durable/internal/storage"
)

// refusal is an error that the service has answered with. It does not wrap the
// SDK's, whose text quotes the response, and with that a signature or a payload.
type refusal struct {
	host   string
	status int
	code   string
	// write is the position, in a transaction, of the write that was refused.
	write int
}

func (r *refusal) Error() string {
	text := strings.TrimSpace(fmt.Sprintf("%s answered %d %s", r.host, r.status, cmp.Or(r.code, http.StatusText(r.status))))
	switch {
	case r.code == "AuthorizationPermissionMismatch":
		return text + "; give the identity the Data Contributor roles for blobs, queues and tables, or the signature every permission"
	case r.code == "AuthorizationServiceMismatch" || r.code == "AuthorizationResourceTypeMismatch":
		return text + "; the signature must cover the blob, queue and table services, and all three resource types"
	case r.status == http.StatusUnauthorized || r.status == http.StatusForbidden:
		return text + "; check the account's key, signature or credential, this machine's clock, and the account's firewall"
	case r.code == "InvalidHeaderValue" && strings.Contains(r.host, ":"):
		return text + "; if this is Azurite, start it with --skipApiVersionCheck"
	case r.status == http.StatusServiceUnavailable || r.code == "OperationTimedOut":
		return text + "; the account is busy or down, so try again later"
	}
	return text
}

func (r *refusal) Is(target error) bool {
	return target == storage.ErrNoHub &&
		(slices.Contains([]string{"TableNotFound", "QueueNotFound", "ContainerNotFound"}, r.code) || r.beingDeleted())
}

func (r *refusal) beingDeleted() bool { return strings.HasSuffix(r.code, "BeingDeleted") }

// hasCode reports whether err is a refusal with one of these codes.
func hasCode(err error, codes ...string) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && slices.Contains(codes, r.code)
}

// errorCode finds the code in a body of JSON or XML.
var errorCode = regexp.MustCompile(`(?:"code"\s*:\s*"|<Code>)(\w{1,80})`)

func codeIn(body []byte) string {
	if match := errorCode.FindSubmatch(body); match != nil {
		return string(match[1])
	}
	return ""
}

// explain turns an error of the SDK into one that is safe to show. Every call goes through it.
func explain(err error) error {
	if answer, ok := errors.AsType[*azcore.ResponseError](err); ok {
		body, _ := runtime.Payload(answer.RawResponse) // the header's code will do without it
		return &refusal{host: answer.RawResponse.Request.URL.Host, status: answer.StatusCode, code: cmp.Or(codeIn(body), answer.ErrorCode)}
	}
	failed, ok := errors.AsType[*url.Error](err) // its text has the URL, and so any signature
	switch {
	case !ok:
		return err
	case errors.Is(err, context.Canceled):
		return context.Canceled
	}
	host := "the account"
	if u, err := url.Parse(failed.URL); err == nil {
		host = u.Host
	}
	return fmt.Errorf("cannot reach %s: %w; check the address and the network, or that the emulator is running", host, failed.Err)
}
