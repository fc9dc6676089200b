package azure

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/taskhub-go/durable/history"
)

// member is one field of the framework's, bound to a part of a value of ours.
//
// Writing moves each part into its field, and what is left goes into our own
// extra field. Reading starts from that remainder, and fills in the parts that it lacks.
// So every value comes back whole, whatever the framework has a field for.
type member struct {
	name string
	form form
	// take returns the field's JSON and clears the part, unless the field cannot hold it.
	// In a message, which is typed, objects begin with the name of their class.
	take func(typed bool) json.RawMessage
	// fill is given any JSON but null.
	fill func(json.RawMessage) error
	// payload is the part, if it can be a reference to a blob.
	payload *history.Payload
}

// form tells apart the fields that a row holds otherwise than a message does.
type form uint8

const (
	scalar form = iota
	datetime
	enum
	object
)

// simple binds a part that converts to and from a JSON value of type J. Out gives nil for one that does not.
func simple[T comparable, J any](name string, f form, part *T, out func(T) *J, in func(J) (T, error)) member {
	var zero T
	return member{
		name: name, form: f,
		take: func(bool) json.RawMessage {
			j := out(*part)
			if j != nil {
				*part = zero
			}
			return encode(j)
		},
		fill: func(raw json.RawMessage) (err error) {
			var j J
			if err = json.Unmarshal(raw, &j); err == nil && *part == zero {
				*part, err = in(j)
			}
			return err
		},
	}
}

func asIs[T any](v T) (T, error) { return v, nil }

func when[T any](ok bool, v T) *T {
	if ok {
		return &v
	}
	return nil
}

func fixed(name string, f form, value string) member {
	return member{
		name: name, form: f,
		take: func(bool) json.RawMessage { return json.RawMessage(value) },
		fill: func(json.RawMessage) error { return nil },
	}
}

func text(name string, part *string) member {
	return simple(name, scalar, part, func(s string) *string { return &s }, asIs)
}

func number(name string, part *int) member {
	return simple(name, scalar, part, func(n int) *int { return when(n >= math.MinInt32 && n <= math.MaxInt32, n) }, asIs)
}

func moment(name string, part *time.Time) member {
	return simple(name, datetime, part, func(t time.Time) *string { return when(storable(t), t.UTC().Format(time.RFC3339Nano)) }, parseTime)
}

func payload(name string, part *history.Payload) member {
	m := simple(name, scalar, part,
		func(p history.Payload) *string { return when(!p.IsZero() && p.Blob() == "", p.Text()) },
		func(s string) (history.Payload, error) { return history.TextPayload(s), nil })
	m.payload = part
	return m
}

func status(part *history.Status) member {
	return simple("OrchestrationStatus", enum, part,
		func(s history.Status) *int { return when(slices.Contains(statuses, s), slices.Index(statuses, s)) },
		func(n int) (history.Status, error) {
			if n < 0 || n >= len(statuses) {
				return "", fmt.Errorf("%d is no status", n)
			}
			return statuses[n], nil
		})
}

// nested binds a part that the framework has an object of type J for.
func nested[J any](name string, take func(typed bool) *J, fill func(J)) member {
	return member{
		name: name, form: object,
		take: func(typed bool) json.RawMessage { return encode(take(typed)) },
		fill: func(raw json.RawMessage) error {
			var j J
			err := json.Unmarshal(raw, &j)
			fill(j)
			return err
		},
	}
}

func class(typed bool, name string) string { return orZero(when(typed, "DurableTask.Core."+name)) }

//json:label azure/instance
type instanceJSON struct {
	Type        string  `json:"$type,omitzero"`
	InstanceID  string  `json:"InstanceId"`
	ExecutionID *string `json:"ExecutionId"`
}

func takeInstance(a *history.Address, typed bool) instanceJSON {
	j := instanceJSON{class(typed, "OrchestrationInstance"), a.InstanceID, unlessZero(a.ExecutionID)}
	a.InstanceID, a.ExecutionID = "", ""
	return j
}

func (j instanceJSON) fill(a *history.Address) {
	a.InstanceID, a.ExecutionID = j.InstanceID, orZero(j.ExecutionID)
}

func instance(name string, part *history.Address) member {
	return nested(name, func(typed bool) *instanceJSON { return new(takeInstance(part, typed)) }, func(j instanceJSON) { j.fill(part) })
}

//json:label azure/parent
type parentJSON struct {
	Type                  string `json:"$type,omitzero"`
	Name                  string
	OrchestrationInstance instanceJSON
	Step                  int `json:"TaskScheduleId"` // so spelt
	Version               string
}

func parent(part **history.Parent) member {
	return nested("ParentInstance", func(typed bool) *parentJSON {
		if *part == nil {
			return nil
		}
		p := **part
		j := &parentJSON{Type: class(typed, "ParentInstance"), Name: p.Name, OrchestrationInstance: takeInstance(&p.Address, typed), Step: p.Step}
		p.Name, p.Step = "", 0
		*part = unlessZero(p)
		return j
	}, func(j parentJSON) {
		p := orZero(*part)
		p.Name, p.Step = j.Name, j.Step
		*part = &p
		j.OrchestrationInstance.fill(&(*part).Address)
	})
}

const dictionary = "System.Collections.Generic.Dictionary`2[[System.String, System.Private.CoreLib],[System.String, System.Private.CoreLib]]"

// tagsJSON leaves out the keys that start with $, which the framework's reader would
// take for instructions, and reports whether there were none.
func tagsJSON(tags map[string]string, typed bool) (raw json.RawMessage, whole bool) {
	var f fields
	if typed {
		f.add("$type", encode(dictionary))
	}
	whole = true
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		if strings.HasPrefix(key, "$") {
			whole = false
		} else {
			f.add(key, encode(tags[key]))
		}
	}
	return f.close(), whole
}

func tags(part *map[string]string) member {
	m := nested("Tags", nil, func(all map[string]string) {
		delete(all, "$type")
		if *part == nil {
			*part = all
		}
	})
	m.take = func(typed bool) json.RawMessage {
		if len(*part) == 0 {
			return null
		}
		raw, whole := tagsJSON(*part, typed)
		if whole {
			*part = nil
		}
		return raw
	}
	return m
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

// codesProperty holds a failure's codes, as a JSON array within a string.
const codesProperty, sdkProperty = "ErrorCodes", "ErrorProperties"

func failureToJSON(f *history.Failure, typed bool) *failureJSON {
	if f == nil {
		return nil
	}
	j := &failureJSON{class(typed, "FailureDetails"), f.Type, f.Message, unlessZero(f.Stack), failureToJSON(f.Cause, typed), f.NonRetriable, nil}
	properties := tableRow{}
	if len(f.Codes) > 0 {
		properties.setText(codesProperty, string(encode(f.Codes)))
	}
	if f.Properties != "" {
		properties.setText(sdkProperty, f.Properties)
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
	f := &history.Failure{Type: j.ErrorType, Message: j.ErrorMessage, Stack: orZero(j.StackTrace), NonRetriable: j.IsNonRetriable, Cause: j.InnerFailure.failure()}
	_ = json.Unmarshal([]byte(tableRow(j.Properties).text(codesProperty)), &f.Codes) // most have none
	f.Properties = tableRow(j.Properties).text(sdkProperty)
	return f
}

func failure(part **history.Failure) member {
	return nested("FailureDetails", func(typed bool) *failureJSON {
		j := failureToJSON(*part, typed)
		*part = nil
		return j
	}, func(j failureJSON) { *part = j.failure() })
}

// reason and details are the older form of a failure. They go before it in a list
// of members: they copy from it, and count only where it is missing.
func reason(part **history.Failure) member {
	m := text("Reason", new(string))
	m.take = func(bool) json.RawMessage { return encode(when(*part != nil, clip(orZero(*part).Message))) }
	m.fill = func(raw json.RawMessage) error { return json.Unmarshal(raw, &older(part).Message) }
	return m
}

func details(part **history.Failure) member {
	m := fixed("Details", scalar, "null")
	m.fill = func(raw json.RawMessage) error { return json.Unmarshal(raw, &older(part).Stack) }
	return m
}

// unnamedFailure is the type of a failure that the framework recorded without one.
const unnamedFailure = "Exception"

func older(part **history.Failure) *history.Failure {
	*part = cmp.Or(*part, &history.Failure{Type: unnamedFailure})
	return *part
}

// fields builds a JSON object in order, since the framework needs "$type" first.
type fields struct{ json []byte }

func (f *fields) add(name string, value json.RawMessage) {
	f.json = append(append(append(append(f.json, ','), encode(name)...), ':'), value...)
}

func (f *fields) close() json.RawMessage {
	if len(f.json) == 0 {
		return json.RawMessage("{}")
	}
	f.json[0] = '{'
	return append(f.json, '}')
}
