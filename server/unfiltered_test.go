package server

import (
	"fmt"
	"testing"

	"github.com/taskhub-go/durable/history"
	pb "github.com/taskhub-go/durable/internal/protocol"
)

// These tests cover workers without filters, which are handed code that they may not have.

// lacking is how an SDK answers for code that it does not have, with the name "theirs".
type lacking struct{ orchestration, activity, entity *pb.TaskFailureDetails }

const javaError = "java.lang.IllegalStateException"

var sdkWordings = map[string]lacking{
	"JavaScript": {
		details("OrchestratorNotRegisteredError", "Orchestrator 'theirs' does not exist."),
		details("ActivityNotRegisteredError", "Activity function 'theirs' is not registered."),
		details("EntityTaskNotFound", "No entity task named 'theirs' was found."),
	},
	"Python": {
		details("durabletask.worker.OrchestratorNotRegisteredError", "A 'theirs' orchestrator was not registered."),
		details("durabletask.worker.ActivityNotRegisteredError",
			"Activity function named 'theirs' was not registered!"),
		details("durabletask.worker.EntityNotRegisteredError", "Entity function named 'theirs' was not registered!"),
	},
	".NET": {
		details("OrchestratorTaskNotFound", "No orchestrator task named 'theirs' with version '2' was found."),
		details("ActivityTaskNotFound", "No activity task named 'theirs' was found."),
		details("EntityTaskNotFound", "No entity task named 'theirs' was found."),
	},
	"Java": {
		details(javaError, "No orchestration factory registered for orchestration type 'theirs'. This means 'theirs'."),
		details(javaError, "No activity task named 'theirs' is registered."),
		details(javaError, "No entity named 'theirs' is registered."),
	},
	"Go": {
		details("*errors.errorString", "orchestrator named 'theirs' is not registered"),
		details("TaskActivityNotRegistered", "no task activity named 'theirs' was registered"),
		nil,
	},
}

func TestCodeThatAWorkerLacksWaitsForOneThatHasIt(t *testing.T) {
	for sdk, says := range sdkWordings {
		t.Run(sdk, func(t *testing.T) {
			s := newSite(t, Options{})
			p := s.connect(nil)
			p.tokenless = sdk == "Go"
			s.start("a", "theirs")
			p.turn("executionStarted", fail(1, says.orchestration))
			s.untilStalled("a", "orchestration theirs")
			s.start("b", string(Outsource))
			p.failure(p.next(), says.activity)
			s.untilStalled("b", "not registered")
			want := 2
			if says.entity != nil {
				want++
				must(s.SignalEntity(s.ctx, &pb.SignalEntityRequest{InstanceId: "@Theirs@k"}))(s)
				r := &pb.EntityBatchResult{CompletionToken: p.next().GetCompletionToken(), FailureDetails: says.entity}
				if sdk != "Java" {
					failure := &pb.OperationResultFailure{FailureDetails: says.entity}
					r.Results = []*pb.OperationResult{{ResultType: &pb.OperationResult_Failure{Failure: failure}}}
					r.FailureDetails = nil
				}
				must(p.CompleteEntityTask(s.ctx, r))(s)
				s.untilStalled("@theirs@k", "entity theirs")
			}

			able := s.connect(nil)
			for want > 0 {
				switch item := able.next(); {
				case item.GetActivityRequest() != nil:
					able.result(item, `"shipped"`)
				case item.GetOrchestratorRequest() != nil:
					able.answer(item, &pb.OrchestratorResponse{Actions: actions{complete(1, "done")}})
				default:
					must(able.CompleteEntityTask(s.ctx, &pb.EntityBatchResult{
						CompletionToken: item.GetCompletionToken(), Results: []*pb.OperationResult{{}},
					}))(s)
				}
				want--
			}
			same(s, "outputs", s.finished("a").Output.Text()+s.finished("b").Output.Text(), `done"shipped"`)
			same(s, "dead letters", must(s.hub.Info(s.ctx, nil))(s).DeadLetters, 0)
			p.idle()
		})
	}
}

func TestWorkGoesAtOnceToAnotherWorker(t *testing.T) {
	s := newSite(t, Options{})
	p, able := s.connect(nil), s.connect(nil)
	s.start("a", "theirs")
	p.turn("executionStarted", fail(1, sdkWordings["Python"].orchestration))
	able.turn("executionStarted", call(1, "theirs"))
	p.failure(p.next(), sdkWordings["Python"].activity)
	able.result(able.next(), "1")
	able.turn("taskCompleted", call(2, "other"))
	same(s, "what the first worker still gets", p.next().GetActivityRequest().GetName(), "other")
}

func TestFailureOfTheUsersCodeIsNotTakenForLackingIt(t *testing.T) {
	s := newSite(t, Options{})
	p := s.connect(nil)
	for i, f := range []*pb.TaskFailureDetails{
		details("ActivityNotRegisteredError", "Activity function 'another' is not registered."),
		details("Error", "Activity function 'theirs' is not registered."),
		details(javaError, "The card is not registered."),
		{ErrorType: "Error", ErrorMessage: "it failed", InnerFailure: sdkWordings[".NET"].activity},
	} {
		id := fmt.Sprint(i)
		s.start(id, string(Outsource))
		p.failure(p.next(), f)
		same(s, "status", s.finished(id).Status, history.Failed)
	}
}
