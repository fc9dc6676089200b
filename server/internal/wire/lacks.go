package wire

import (
	"regexp"
	"slices"
	"strings"

	pb "github.com/taskhub-go/durable/internal/protocol"
)

// The protocol has no answer for "I do not have this". Each SDK reports a failure in its own words instead.
// A failure counts as that answer only if it has the SDK's type and words, and the very name that the worker was
// asked for. So a failure of the user's code stays one, even if it passes on such an error about other code.

// wording is how one SDK says that a name is not registered.
type wording struct {
	// errorType is the end of the type's name, which some SDKs qualify with a module.
	errorType string
	// message matches the whole text, with the name as its first group.
	message *regexp.Regexp
}

func worded(errorType, message string) wording {
	return wording{errorType, regexp.MustCompile("^" + message + "$")}
}

// dotNETVersion is what .NET adds to the name if a version was asked for.
const dotNETVersion = `(?: with version '.*')?`

// Each list has the words of JavaScript, Python, .NET, Java and Go, in that order.
var (
	missingOrchestration = []wording{
		worded("OrchestratorNotRegisteredError", `Orchestrator '(.*)' does not exist\.`),
		worded("OrchestratorNotRegisteredError", `A '(.*)' orchestrator was not registered\.`),
		worded("OrchestratorTaskNotFound", `No orchestrator task named '(.*?)'`+dotNETVersion+` was found\.`),
		worded("IllegalStateException", `No orchestration factory registered for orchestration type '(.*?)'\. .*`),
		worded("", `orchestrator named '(.*)' is not registered`), // Its type is that of any Go error.
	}
	missingActivity = []wording{
		worded("ActivityNotRegisteredError", `Activity function '(.*)' is not registered\.`),
		worded("ActivityNotRegisteredError", `Activity function named '(.*)' was not registered!`),
		worded("ActivityTaskNotFound", `No activity task named '(.*?)'`+dotNETVersion+` was found\.`),
		worded("IllegalStateException", `No activity task named '(.*)' is registered\.`),
		worded("TaskActivityNotRegistered", `no task activity named '(.*)' was registered`),
	}
	// JavaScript has the words of .NET here, and Go has no entities.
	missingEntity = []wording{
		worded("EntityNotRegisteredError", `Entity function named '(.*)' was not registered!`),
		worded("EntityTaskNotFound", `No entity task named '(.*)' was found\.`),
		worded("IllegalStateException", `No entity named '(.*)' is registered\.`),
	}
)

func saysMissing(f *pb.TaskFailureDetails, name string, wordings []wording) bool {
	return f != nil && slices.ContainsFunc(wordings, func(w wording) bool {
		if !strings.HasSuffix(f.GetErrorType(), w.errorType) {
			return false
		}
		match := w.message.FindStringSubmatch(f.GetErrorMessage())
		return match != nil && match[1] == name
	})
}

// LacksOrchestration reports whether an answer says only that its worker has no orchestration of this name.
func LacksOrchestration(r *pb.OrchestratorResponse, name string) bool {
	actions := r.GetActions()
	return len(actions) == 1 &&
		saysMissing(actions[0].GetCompleteOrchestration().GetFailureDetails(), name, missingOrchestration)
}

// LacksActivity reports whether an answer says that its worker has no activity of this name.
func LacksActivity(r *pb.ActivityResponse, name string) bool {
	return saysMissing(r.GetFailureDetails(), name, missingActivity)
}

// LacksEntity reports whether an answer says that its worker has no entity of this name.
// Java fails the batch, and the other SDKs fail each operation.
func LacksEntity(r *pb.EntityBatchResult, name string) bool {
	if len(r.GetResults()) == 0 {
		return saysMissing(r.GetFailureDetails(), name, missingEntity)
	}
	ran := func(result *pb.OperationResult) bool {
		return !saysMissing(result.GetFailure().GetFailureDetails(), name, missingEntity)
	}
	return !slices.ContainsFunc(r.GetResults(), ran)
}
