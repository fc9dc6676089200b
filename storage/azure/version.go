package azure

import (
	"net/http"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
)

// These are the versions of the services' APIs that every request names. The SDK would name the latest that it knows,
// which can be months ahead of a region or an emulator, and which changes whenever a program upgrades the SDK.
const (
	// blobVersion is the first whose listings can hold every name. It also marks the folders in them.
	blobVersion = "2021-02-12"
	// queueVersion has messages that never expire, and signing in with a token.
	queueVersion = "2021-02-12"
	// tableVersion is the one that the SDK for tables is written for.
	tableVersion = "2019-02-02"
)

// withVersion has every request name a version. These clients of the SDK refuse its own option for that.
func withVersion(version string) policyFunc {
	return func(req *policy.Request) (*http.Response, error) {
		// The SDK mostly spells the header in lower case, where Set would not replace it.
		const name = "x-ms-version"
		header := req.Raw().Header
		header.Del(name)
		header[name] = []string{version}
		return req.Next()
	}
}
