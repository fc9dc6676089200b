package azure

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/taskhub-go/durable/history"
)

// This file has the members whose fields are objects: instances, parents, tags and failures.

// objectMember binds a part that the framework has an object of type J for.
func objectMember[J any](name string, take func(destination) json.RawMessage, fill func(J)) member {
	decodeAndFill := func(raw json.RawMessage) error {
		var j J
		if err := json.Unmarshal(raw, &j); err != nil {
			return err
		}
		fill(j)
		return nil
	}
	return member{name: name, form: objectForm, take: take, fill: decodeAndFill}
}

//json:label azure/instance
type instanceJSON struct {
	Type        string  `json:"$type,omitzero"`
	InstanceID  string  `json:"InstanceId"`
	ExecutionID *string `json:"ExecutionId"`
}

// takeInstance leaves only the incarnation in the address.
func takeInstance(a *history.Address, d destination) instanceJSON {
	j := instanceJSON{
		Type:        d.class("OrchestrationInstance"),
		InstanceID:  a.InstanceID,
		ExecutionID: unlessZero(a.ExecutionID),
	}
	a.InstanceID = ""
	a.ExecutionID = ""
	return j
}

func (j instanceJSON) fill(a *history.Address) {
	a.InstanceID = j.InstanceID
	a.ExecutionID = orZero(j.ExecutionID)
}

func instanceMember(part *history.Address) member {
	take := func(d destination) json.RawMessage { return encode(takeInstance(part, d)) }
	fill := func(j instanceJSON) { j.fill(part) }
	return objectMember("OrchestrationInstance", take, fill)
}

//json:label azure/parent
type parentJSON struct {
	Type                  string `json:"$type,omitzero"`
	Name                  string
	OrchestrationInstance instanceJSON
	Step                  int `json:"TaskScheduleId"` // The framework spells it so.
	Version               string
}

// parentMember changes only copies of the parent, which the caller's value shares.
func parentMember(part **history.Parent) member {
	take := func(d destination) json.RawMessage {
		if *part == nil {
			return null
		}
		p := **part
		j := parentJSON{Type: d.class("ParentInstance"), Name: p.Name, Step: p.Step}
		j.OrchestrationInstance = takeInstance(&p.Address, d)
		p.Name = ""
		p.Step = 0
		*part = unlessZero(p)
		return encode(j)
	}
	fill := func(j parentJSON) {
		p := orZero(*part)
		p.Name = j.Name
		p.Step = j.Step
		j.OrchestrationInstance.fill(&p.Address)
		*part = &p
	}
	return objectMember("ParentInstance", take, fill)
}

// tagsClass is the "$type" of the framework's tags.
const tagsClass = "System.Collections.Generic.Dictionary`2" +
	"[[System.String, System.Private.CoreLib],[System.String, System.Private.CoreLib]]"

// tagsJSON leaves out the keys that start with $, which the framework's reader would take for instructions. Whole says
// that it has left out none.
func tagsJSON(tags map[string]string, d destination) (raw json.RawMessage, whole bool) {
	var fields []field
	if d == inMessage {
		fields = append(fields, field{"$type", encode(tagsClass)})
	}
	whole = true
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		if strings.HasPrefix(key, "$") {
			whole = false
			continue
		}
		fields = append(fields, field{key, encode(tags[key])})
	}
	return encodeObject(fields), whole
}

func tagsMember(part *map[string]string) member {
	take := func(d destination) json.RawMessage {
		if len(*part) == 0 {
			return null
		}
		raw, whole := tagsJSON(*part, d)
		if whole {
			*part = nil
		}
		return raw
	}
	fill := func(tags map[string]string) {
		delete(tags, "$type")
		if *part == nil {
			*part = tags
		}
	}
	return objectMember("Tags", take, fill)
}

//json:label azure/failure
type failureJSON struct {
	Type           string `json:"$type,omitzero"`
	ErrorType      string
	ErrorMessage   string
	StackTrace     *string
	InnerFailure   *failureJSON
	IsNonRetriable bool
	Properties     map[string]json.RawMessage
}

// These are our additions to a failure's properties. Each is a string.
const (
	// codesProperty holds the failure's codes, as the text of a JSON array.
	codesProperty = "ErrorCodes"
	// sdkProperty holds the properties that an SDK gave the failure.
	sdkProperty = "ErrorProperties"
	// retryAfterProperty holds the delay that the failure names, as Go writes a duration.
	retryAfterProperty = "RetryAfter"
)

func failureToJSON(f *history.Failure, d destination) *failureJSON {
	if f == nil {
		return nil
	}
	j := &failureJSON{
		Type:           d.class("FailureDetails"),
		ErrorType:      f.Type,
		ErrorMessage:   f.Message,
		StackTrace:     unlessZero(f.Stack),
		InnerFailure:   failureToJSON(f.Cause, d),
		IsNonRetriable: f.NonRetriable,
	}
	properties := map[string]json.RawMessage{}
	if len(f.Codes) > 0 {
		codes := string(encode(f.Codes))
		properties[codesProperty] = encode(codes)
	}
	if f.Properties != "" {
		properties[sdkProperty] = encode(f.Properties)
	}
	if f.RetryAfter != 0 {
		properties[retryAfterProperty] = encode(f.RetryAfter.String())
	}
	if len(properties) > 0 {
		j.Properties = properties
	}
	return j
}

func (j *failureJSON) failure() *history.Failure {
	if j == nil {
		return nil
	}
	f := &history.Failure{
		Type:         j.ErrorType,
		Message:      j.ErrorMessage,
		Stack:        orZero(j.StackTrace),
		Cause:        j.InnerFailure.failure(),
		NonRetriable: j.IsNonRetriable,
		Properties:   decodeOrZero[string](j.Properties[sdkProperty]),
	}
	codes := decodeOrZero[string](j.Properties[codesProperty])
	_ = json.Unmarshal([]byte(codes), &f.Codes) // Most failures have no codes.
	f.RetryAfter, _ = time.ParseDuration(decodeOrZero[string](j.Properties[retryAfterProperty]))
	return f
}

func failureMember(part **history.Failure) member {
	take := func(d destination) json.RawMessage {
		j := failureToJSON(*part, d)
		*part = nil
		return encode(j)
	}
	fill := func(j failureJSON) { *part = j.failure() }
	return objectMember("FailureDetails", take, fill)
}

// Reason and Details are the framework's older form of a failure. Their members must come before failureMember in a
// list: in writing that clears the failure which they copy, and in reading it replaces the one which they have made.

func reasonMember(part **history.Failure) member {
	take := func(destination) json.RawMessage {
		if *part == nil {
			return null
		}
		return encode(clip((*part).Message))
	}
	fill := func(raw json.RawMessage) error { return json.Unmarshal(raw, &ensureFailure(part).Message) }
	return member{name: "Reason", form: scalarForm, take: take, fill: fill}
}

func detailsMember(part **history.Failure) member {
	take := func(destination) json.RawMessage { return null }
	fill := func(raw json.RawMessage) error { return json.Unmarshal(raw, &ensureFailure(part).Stack) }
	return member{name: "Details", form: scalarForm, take: take, fill: fill}
}

// unnamedFailure is the type of a failure that the framework recorded without one.
const unnamedFailure = "Exception"

func ensureFailure(part **history.Failure) *history.Failure {
	if *part == nil {
		*part = &history.Failure{Type: unnamedFailure}
	}
	return *part
}
