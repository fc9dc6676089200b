// Package upgrade runs real processes of the previous release beside those of this one, on SQLite and on Azurite.
//
// Its tests build that release from the git history, which a shallow checkout lacks. So they have the build tag soak:
//
//	go test -tags soak ./test/upgrade
package upgrade
