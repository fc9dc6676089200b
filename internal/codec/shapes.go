package codec

// shape says where a document in JSON holds users' data. Whatever it does not name stays in clear.
type shape struct {
	// members has the shapes of some members of an object.
	members members
	// each is the shape of every element of an array, or of every member of an object.
	each *shape
	// isText marks a string that is encoded.
	isText bool
	// A value of another type is encoded whole, if these two are set. Between them, the encoded text again makes a
	// value of that type, which the engine can carry along without a key.
	before, after string
}

type members map[string]*shape

func object(m members) *shape { return &shape{members: m} }

func each(s *shape) *shape { return &shape{each: s} }

var (
	textShape = &shape{isText: true}
	// The items of a stream are often far shorter than what encoding adds, so they are encoded together.
	textListShape = &shape{before: `[`, after: `]`}
	outlinesShape = &shape{before: `[{"":`, after: `}]`}

	failureShape = newFailureShape()
	eventShape   = object(members{"payload": textShape, "failure": failureShape, "digest": textShape})
	eventsShape  = each(eventShape)

	messageShape  = object(members{"event": eventShape, "with": eventShape})
	messagesShape = each(messageShape)
)

func newFailureShape() *shape {
	s := object(members{"message": textShape, "stack": textShape, "properties": textShape})
	s.members["cause"] = s
	return s
}

// stateShape is that of the State of a head. A test beside that type fails for a new text in it, until the text is
// either named here or known to need no encoding.
var stateShape = object(members{
	"stuck": each(textShape),
	"doubt": textShape,
	"schedule": object(members{
		"digest":     textShape,
		"checked":    object(members{"problem": textShape}),
		"definition": object(members{"start": eventShape}),
	}),
	"desk": object(members{
		"queue": messagesShape,
		"early": messagesShape,
		"overflow": object(members{
			"pages":   each(object(members{"messages": textShape})),
			"failure": failureShape,
			"tail":    messagesShape,
		}),
	}),
	"streams": each(object(members{
		"tail": object(members{"chunks": each(object(members{"values": textListShape}))}),
	})),
	"writers":   each(object(members{"early": each(textShape)})),
	"nextRun":   object(members{"start": eventShape, "events": eventsShape}),
	"script":    object(members{"cut": eventsShape, "inputs": outlinesShape}),
	"redo":      each(object(members{"step": eventShape})),
	"outbox":    messagesShape,
	"documents": each(object(members{"json": textShape})),
})

// boardShape has the digests of declared schedules, by which a guess at an input could be checked.
var boardShape = object(members{
	"schedules": object(members{
		"byName": each(object(members{"inForce": textShape, "variants": each(object(members{"digest": textShape}))})),
	}),
})

// deadLetterShape leaves out the body, which is an envelope and so is encoded already.
var deadLetterShape = object(members{"reason": textShape})
