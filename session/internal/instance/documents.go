package instance

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/taskhub-go/durable/internal/request"
	"github.com/taskhub-go/durable/internal/series"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/stream"
)

// Document is a blob that clients look for by its name: a reply, or a page of a stream. So it must not be stored
// before its commit. Where commits are not atomic, the head holds it until the record is settled, as it does the
// outbox. Its JSON form is stored.
//
//json:label stored/document
type Document struct {
	Name string `json:"name"`
	JSON string `json:"json"`
}

// Blob returns the document as a store takes it.
func (d Document) Blob() storage.Blob { return storage.Blob{Name: d.Name, Data: []byte(d.JSON)} }

// Series returns the name of the series to which the documents of the instance belong.
func (r *Record) Series() string { return cmp.Or(r.state.Series, r.instance.Incarnation) }

func (r *Record) documentName(file string) string {
	return series.Blob{InstanceID: r.id, Series: r.Series(), File: file}.Name()
}

// MayNeedDocument reports whether a stored document must stay, however old it is. That holds for the pages of the
// current run, and for a reply whose request would not be handled again. Only a whole record can rule out the latter.
func (r *Record) MayNeedDocument(b series.Blob) bool {
	requestID, isReply := request.IDInFile(b.File)
	switch {
	case b.Series != r.state.Series:
		return false
	case isReply:
		return !r.whole || r.seen.has(requestID)
	default:
		return strings.HasPrefix(b.File, stream.FilePrefix(r.instance.Incarnation))
	}
}

// endSeries has a purge remove the stored documents.
func (c *Checkpoint) endSeries() {
	if c.state.Series != "" {
		c.extraGarbage = append(c.extraGarbage, c.documentName(""))
		c.state.Series = ""
	}
}

// addDocument has the commit store a reply or a page.
func addDocument[T any](c *Checkpoint, name string, content T) {
	text, _ := json.Marshal(content) // Those types hold only text and numbers, so they always encode.
	c.changed = true
	c.documents = append(c.documents, Document{name, string(text)})
}

// NewDocuments returns the documents that the commit stores.
func (c *Checkpoint) NewDocuments() []Document { return c.documents }

// Documents returns the documents that the last commit was to store after its head.
func (r *Record) Documents() []Document { return r.state.Documents }

// DocumentNamed returns one of [Record.Documents].
func (r *Record) DocumentNamed(name string) (_ Document, found bool) {
	i := slices.IndexFunc(r.state.Documents, func(d Document) bool { return d.Name == name })
	if i < 0 {
		return Document{}, false
	}
	return r.state.Documents[i], true
}
