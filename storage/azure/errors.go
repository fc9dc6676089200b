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
	"github.com/taskhub-go/durable/tracking"
)

// refusal is an error that the service has answered with. It does not wrap the SDK's error, whose text quotes the
// response, which may hold a signature or a payload.
type refusal struct {
	host   string
	status int
	code   string
	// writeIndex is the position, in a transaction, of the write that was refused.
	writeIndex int
}

func (r *refusal) Error() string {
	reason := cmp.Or(r.code, http.StatusText(r.status))
	text := strings.TrimSpace(fmt.Sprintf("%s answered %d %s", r.host, r.status, reason))
	if advice := r.advice(); advice != "" {
		return text + "; " + advice
	}
	return text
}

// advice says what the user can do about the refusal, if anything.
func (r *refusal) advice() string {
	hasPort := strings.Contains(r.host, ":")
	switch {
	case r.code == "AuthorizationPermissionMismatch":
		return "give the identity the Data Contributor roles for blobs, queues and tables, " +
			"or the signature every permission"
	case r.code == "AuthorizationServiceMismatch" || r.code == "AuthorizationResourceTypeMismatch":
		return "the signature must cover the blob, queue and table services, and all three resource types"
	case r.status == http.StatusUnauthorized || r.status == http.StatusForbidden:
		return "check the account's key, signature or credential, this machine's clock, and the account's firewall"
	case r.code == "InvalidHeaderValue" && hasPort:
		return "if this is Azurite, it may be too old for version " + blobVersion + " of the API; upgrade it"
	case r.status == http.StatusServiceUnavailable || r.code == "OperationTimedOut":
		return "the account is busy or down, so try again later"
	}
	return ""
}

// Is takes a missing table, queue or container for a missing hub.
func (r *refusal) Is(target error) bool {
	isMissing := r.code == "TableNotFound" || r.code == "QueueNotFound" || r.code == "ContainerNotFound"
	return target == storage.ErrNoHub && (isMissing || r.beingDeleted())
}

func (r *refusal) beingDeleted() bool { return strings.HasSuffix(r.code, "BeingDeleted") }

// These are the ways in which Azure and the emulator say one thing.
var (
	noContainerCodes = []string{"ContainerNotFound", "ContainerBeingDeleted"}
	noBlobCodes      = []string{"BlobNotFound", "ContainerNotFound", "ContainerBeingDeleted"}
	noRowCodes       = []string{"ResourceNotFound", "EntityNotFound"}
	otherRowCodes    = []string{"EntityAlreadyExists", "UpdateConditionNotSatisfied", "ConditionNotMet"}
	lockLostCodes    = []string{"MessageNotFound", "PopReceiptMismatch"}
)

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

// safeError turns an error of the SDK into one that is safe to show. Every error of the SDK must pass through it.
func safeError(err error) error {
	if answer, ok := errors.AsType[*azcore.ResponseError](err); ok {
		body, _ := runtime.Payload(answer.RawResponse) // Without a body, the header's code will do.
		return &refusal{
			host:   answer.RawResponse.Request.URL.Host,
			status: answer.StatusCode,
			code:   cmp.Or(codeIn(body), answer.ErrorCode),
		}
	}

	// The text of a url.Error has the URL, and so any signature.
	failed, ok := errors.AsType[*url.Error](err)
	if !ok {
		return err
	}
	if errors.Is(err, context.Canceled) {
		return context.Canceled
	}
	host := "the account"
	if u, err := url.Parse(failed.URL); err == nil {
		host = u.Host
	}
	return fmt.Errorf("cannot reach %s: %w; check the address and the network, or that the emulator is running",
		host, failed.Err)
}

// ignoreCodes is safeError, but returns nil for a refusal with one of these codes.
func ignoreCodes(err error, codes ...string) error {
	err = safeError(err)
	if hasCode(err, codes...) {
		return nil
	}
	return err
}

// asConflict marks a refusal which says that a row is not as a write expects. If a reply was lost and the write
// repeated, the conflict may be with the first try.
func asConflict(err error) error {
	if hasCode(err, otherRowCodes...) || hasCode(err, noRowCodes...) {
		return fmt.Errorf("%w: %w", tracking.ErrConflict, err)
	}
	return err
}

// asLeaseConflict is safeError, and marks a refusal which says that a lease or a blob is not as a request expects.
func asLeaseConflict(err error) error {
	err = safeError(err)
	r, ok := errors.AsType[*refusal](err)
	if !ok || r.beingDeleted() {
		return err
	}
	if r.status == http.StatusConflict || r.status == http.StatusPreconditionFailed || r.code == "BlobNotFound" {
		return fmt.Errorf("%w: %w", tracking.ErrConflict, err)
	}
	return err
}
