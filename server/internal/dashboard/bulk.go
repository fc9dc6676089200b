package dashboard

import (
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/taskhub-go/durable/internal/bulk"
	"github.com/taskhub-go/durable/internal/limit"
)

// A change of many instances takes two pages. The first lists, in its form, each run that the change would act on. The
// second takes that form, changes some of the runs, and answers with the others. So no run is changed that was not
// counted, the server keeps nothing in between, and any server of the hub can take the next part.
//
// This file has what the two pages share.

const (
	confirmPage = "bulk"
	applyPage   = "bulk-apply"
	// runField holds one or more runs, as encodeRuns writes them.
	runField = "run"
	// maxBulkRuns bounds the instances of one change, and maxBulkBytes the form that lists them.
	maxBulkRuns  = 20_000
	maxBulkBytes = 16 << 20
)

// bulkAction is what the pages say of a verb.
type bulkAction struct {
	*bulk.Verb
	About        string
	Irreversible bool
	HasReason    bool
	// Option is the one box that the verb has, if it has a name.
	Option field
}

var bulkActions = map[*bulk.Verb]bulkAction{
	bulk.Suspend: {
		About: "Their code stops until you resume them. " +
			"What they have started goes on, and what reaches them is kept.",
		HasReason: true,
	},
	bulk.Resume: {About: "Their code goes on, with all that has reached them meanwhile.", HasReason: true},
	bulk.Rewind: {
		About: "Each repeats the calls that made it fail, and goes on. Its failed children are rewound with it. " +
			"No step that succeeded runs again, and what a compensating step undid stays undone.",
		HasReason: true,
		Option:    field{Name: "force", Label: "Force them, even where a step may be repeated"},
	},
	bulk.Restart: {
		About: "Each runs from the top, with the same input and tags. Every step runs again, payments too. " +
			"The new instance has the old ID with -restart- and eight characters added.",
		Irreversible: true,
		Option:       field{Name: "replace", Label: "Reuse their IDs instead, and delete these runs' histories"},
	},
	bulk.Cancel: {
		About: "Their code is told to stop, and may undo its steps first. " +
			"That reaches their children and activities, and cannot be taken back.",
		Irreversible: true,
		HasReason:    true,
	},
	bulk.Terminate: {
		About: "They end at once. No more of their code runs, so nothing that they have done is undone. " +
			"This cannot be taken back. A child that is not among them goes on, unless you tick the box.",
		Irreversible: true,
		HasReason:    true,
		Option:       field{Name: "recursive", Label: "Also terminate all their children"},
	},
	bulk.Purge: {
		About:        "Their statuses, histories, payloads and dead letters are deleted for good.",
		Irreversible: true,
		Option:       field{Name: "recursive", Label: "Also purge their finished children"},
	},
}

func bulkActionOf(verb *bulk.Verb) bulkAction {
	a := bulkActions[verb]
	a.Verb = verb
	return a
}

// bulkPage is either page. Confirmation is set on the first, and Progress on the second.
type bulkPage struct {
	bulkAction
	Target, Back string
	// Batches are the runs that are still to be changed.
	Batches      []string
	Confirmation *confirmation
	Progress     progress
	// Reason and HasOption are what the form was sent with.
	Reason    string
	HasOption bool
	Problem   string
}

func newBulkPage(verb *bulk.Verb, f filter) bulkPage {
	return bulkPage{bulkAction: bulkActionOf(verb), Target: bulkLink(applyPage, verb, f), Back: Address("", f.values())}
}

func bulkLink(page string, verb *bulk.Verb, f filter) string {
	query := f.values()
	query.Set("do", verb.Name)
	return Address(page, query)
}

// readBulkRequest returns the verb and the runs of a request for either page. It parses the request's form.
func (d *Dashboard) readBulkRequest(x *exchange) (*bulk.Verb, [][]bulk.Run, error) {
	if d.isReadOnly() {
		return nil, nil, d.ReadOnlyErr
	}
	x.Body = http.MaxBytesReader(x.w, x.Body, maxBulkBytes)
	err := x.ParseForm()
	if _, isTooLarge := errors.AsType[*http.MaxBytesError](err); isTooLarge {
		return nil, nil, limit.Refuse("the form lists too much; narrow the filter, or use the command line")
	}
	if err != nil {
		return nil, nil, limit.Refuse("the form did not arrive whole; send it again")
	}
	verb := bulk.FindVerb(x.Form.Get("do"))
	if verb == nil {
		return nil, nil, limit.Refuse("the address names no action; use a button on a page")
	}
	var batches [][]bulk.Run
	for _, text := range x.PostForm[runField] {
		runs, err := decodeRuns(text)
		if err != nil {
			return nil, nil, err
		}
		batches = append(batches, runs)
	}
	return verb, batches, nil
}

// encodeRuns writes each run as ID/incarnation/execution, with spaces between the runs. The parts are escaped, so no
// browser changes anything in them.
func encodeRuns(runs ...bulk.Run) string {
	texts := make([]string, len(runs))
	for i, r := range runs {
		texts[i] = url.PathEscape(r.ID) + "/" + url.PathEscape(r.Incarnation) + "/" + url.PathEscape(r.ExecutionID)
	}
	return strings.Join(texts, " ")
}

var errBadRuns = limit.Refuse("the form names its instances wrongly; open the list again")

func decodeRuns(text string) (runs []bulk.Run, _ error) {
	for escaped := range strings.FieldsSeq(text) {
		parts := strings.Split(escaped, "/")
		if len(parts) != 3 {
			return nil, errBadRuns
		}
		id, idErr := url.PathUnescape(parts[0])
		incarnation, incarnationErr := url.PathUnescape(parts[1])
		execution, executionErr := url.PathUnescape(parts[2])
		if errors.Join(idErr, incarnationErr, executionErr) != nil {
			return nil, errBadRuns
		}
		runs = append(runs, bulk.Run{ID: id, Incarnation: incarnation, ExecutionID: execution})
	}
	return runs, nil
}
