package postgres

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/taskhub-go/durable/internal/storage"
)

// These are the codes with which require_hub in schema.sql fails.
const (
	codeHubReplaced = "TH001"
	codeLaterFormat = "TH002"
	codeFenced      = "TH003"
)

// codeOf returns the code of an error that the server has sent, or "".
func codeOf(err error) string {
	if sent, ok := errors.AsType[*pgconn.PgError](err); ok {
		return sent.Code
	}
	return ""
}

// isRefusedByServer reports whether the server has ended a transaction with an error, and has gone on. Nothing of such
// a transaction is stored.
func isRefusedByServer(err error) bool {
	sent, ok := errors.AsType[*pgconn.PgError](err)
	return ok && sent.SeverityUnlocalized == "ERROR"
}

// isConflict reports whether a transaction has lost to another, and may succeed if it is made again.
func isConflict(err error) bool {
	code := codeOf(err)
	return code == pgerrcode.SerializationFailure || code == pgerrcode.DeadlockDetected
}

// isBlocked reports whether a transaction has given up waiting for another's lock.
func isBlocked(err error) bool { return codeOf(err) == pgerrcode.LockNotAvailable }

// isOnStandby reports whether a call has reached a server that is no longer the primary.
func isOnStandby(err error) bool { return codeOf(err) == pgerrcode.ReadOnlySQLTransaction }

// isWrongSetup reports whether a connection is refused for a reason that will not pass by itself.
func isWrongSetup(err error) bool {
	code := codeOf(err)
	return pgerrcode.IsInvalidAuthorizationSpecification(code) ||
		code == pgerrcode.InvalidCatalogName || code == pgerrcode.InsufficientPrivilege
}

// remedies says what to do about an error that the server has sent.
var remedies = map[string]string{
	pgerrcode.InvalidPassword:                   "check the user and the password, which PGPASSWORD can give",
	pgerrcode.InvalidAuthorizationSpecification: "check the user, sslmode, and the server's pg_hba.conf",
	pgerrcode.InvalidCatalogName:                "check the name of the database, or create it first",
	pgerrcode.InsufficientPrivilege:             rightsRemedy,
	pgerrcode.TooManyConnections:                "lower pool_max_conns in the URL, or raise max_connections",
	pgerrcode.DiskFull:                          "free some space on the database's disk",
	pgerrcode.ReadOnlySQLTransaction:            "connect to the primary, or name every server in the URL",
	pgerrcode.InvalidSQLStatementName:           poolerRemedy,
	pgerrcode.DuplicatePreparedStatement:        poolerRemedy,
}

const (
	rightsRemedy = "have an administrator run the SQL that " +
		"'taskhub hub create --sql --grant ROLE --hub NAME' prints"
	poolerRemedy = "behind a pooler that does not keep prepared statements, set default_query_exec_mode=exec"
)

// explain turns an error of the driver into one that the engine can act on, or that tells a person what to do.
func explain(err error) error {
	switch code := codeOf(err); code {
	case codeHubReplaced, pgerrcode.UndefinedTable, pgerrcode.InvalidSchemaName, pgerrcode.UndefinedFunction:
		return storage.ErrNoHub
	case codeLaterFormat:
		return errLaterFormat
	case codeFenced:
		sent, _ := errors.AsType[*pgconn.PgError](err)
		return storage.CheckFence(sent.Detail)
	default:
		if remedy, known := remedies[code]; known {
			return fmt.Errorf("%w; %s", serverError(err), remedy)
		}
	}
	if failed, ok := errors.AsType[*pgconn.ConnectError](err); ok {
		return explainConnectError(failed)
	}
	return err
}

func explainConnectError(err *pgconn.ConnectError) error {
	switch codeOf(err) {
	case "":
		return fmt.Errorf("cannot connect: %w; check the host, the port and sslmode, "+
			"and that the server runs and accepts writes", oneLine{err.Unwrap()})
	case pgerrcode.CannotConnectNow:
		return serverError(err)
	default:
		return fmt.Errorf("%w; check the user, the password, the database and the parameters", serverError(err))
	}
}

// serverError leaves out the driver's account of each address that it has tried.
func serverError(err error) error {
	sent, _ := errors.AsType[*pgconn.PgError](err)
	return sent
}

// oneLine is an error of the driver that has a line for each try. It names each cause once.
type oneLine struct{ error }

func (e oneLine) Unwrap() error { return e.error }

func (e oneLine) Error() string {
	tries := strings.Split(e.error.Error(), "\n")
	return strings.Join(slices.Compact(tries), "; ")
}
