package tracking

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/taskhub-go/durable/history"
)

// Cause is what instances have in common that have failed, or are stalled, for the same reason.
type Cause struct {
	// ID selects those instances in a [Query]. It holds nothing of the text. A later release may give other IDs.
	ID string
	// Stalled says that the instances are stalled. Otherwise they have failed.
	Stalled bool
	// Type is that of the failure, and is empty for a stall.
	Type string
	// Pattern is the text of the failure or the stall, with … in place of what differs from instance to instance:
	// its ID, its worker, e-mail addresses, and most words that have a digit.
	Pattern string
}

// The ID of a cause starts with one of these.
const (
	failedPrefix  = "failed-"
	stalledPrefix = "stalled-"
)

// Cause returns why the instance has failed or is stalled. It returns the zero Cause for any other instance.
func (in Instance) Cause() Cause {
	var c Cause
	prefix := failedPrefix
	switch {
	case in.Stalled != "":
		prefix = stalledPrefix
		c = Cause{Stalled: true, Pattern: patternOf(in.Stalled, in.ID)}
	case in.Status != history.Failed:
		return Cause{}
	case in.Failure != nil:
		c = Cause{Type: in.Failure.Type, Pattern: patternOf(in.Failure.Message, in.ID)}
	}
	digest := sha256.Sum256([]byte(c.Type + "\x00" + c.Pattern))
	c.ID = fmt.Sprintf("%s%x", prefix, digest[:6])
	return c
}

// WithoutCause returns a query that selects at least what q does, and that a store can answer. A store cannot tell a
// cause, since the texts that it holds may be encrypted.
func (q Query) WithoutCause() Query {
	takesFailed := len(q.Statuses) == 0 || slices.Contains(q.Statuses, history.Failed)
	if strings.HasPrefix(q.Cause, stalledPrefix) {
		q.Stalled = true
	} else if q.Cause != "" && takesFailed {
		q.Statuses = []history.Status{history.Failed}
	}
	q.Cause = ""
	return q
}

const (
	placeholder = "…"
	// anyID replaces an instance's own ID. It has digits, so the whole word that held the ID is then left out.
	anyID = "000000"
	// maxPatternBytes bounds how much of a text counts toward its pattern.
	maxPatternBytes = 1000
	// minMaskedID is the length of the shortest ID that is taken out of a text. A shorter one may be a plain word.
	minMaskedID = 3
)

var (
	// textWord also matches an e-mail address, a UUID, a date and an IPv4 address as one word.
	textWord = regexp.MustCompile(`[\pL\pN]+(?:[_.@+-]+[\pL\pN]+)*`)
	// nameInCode matches a name such as ChargeV2 or S3Upload.
	nameInCode = regexp.MustCompile(`^\p{Lu}\pL*\d\d?\pL*$`)
	// httpStatus matches the start of a text such as "503 Service Unavailable".
	httpStatus = regexp.MustCompile(`^[45]\d\d \p{Lu}\p{Ll}`)
	// codeLabels are the words after which a number tells causes apart, as a 402 differs from a 503.
	codeLabels = []string{
		"status", "code", "http", "sqlstate", "errno", "error", "version",
		"answered", "gave", "got", "received", "replied", "responded", "returned", "said", "says",
	}
	// shortCode matches what may follow one of codeLabels, and is too short for an ID.
	shortCode = regexp.MustCompile(`^(?:\w{1,5}|v?\d{1,4}(?:\.\d{1,4}){1,2})$`)
)

// patternOf returns the [Cause.Pattern] of a text about the instance id.
func patternOf(text, id string) string {
	text = strings.ToValidUTF8(text[:min(len(text), 4*maxPatternBytes)], "")
	text = withoutID(text, id)
	var pattern strings.Builder
	copied := 0
	lastTwo := [2]string{}
	for _, at := range textWord.FindAllStringIndex(text, -1) {
		word := text[at[0]:at[1]]
		pattern.WriteString(text[copied:at[0]])
		copied = at[1]
		if differsByInstance(word, lastTwo, text[at[0]:]) {
			pattern.WriteString(placeholder)
		} else {
			pattern.WriteString(word)
		}
		lastTwo = [2]string{lastTwo[1], strings.ToLower(word)}
	}
	pattern.WriteString(text[copied:])
	return strings.ToValidUTF8(pattern.String()[:min(pattern.Len(), maxPatternBytes)], "")
}

// withoutID puts anyID wherever id is no part of a longer word.
func withoutID(text, id string) string {
	if len(id) < minMaskedID {
		return text
	}
	pieces := strings.Split(text, id)
	var joined strings.Builder
	joined.WriteString(pieces[0])
	for i, after := range pieces[1:] {
		previous, _ := utf8.DecodeLastRuneInString(pieces[i])
		next, _ := utf8.DecodeRuneInString(after)
		if isInWord(previous) || isInWord(next) {
			joined.WriteString(id)
		} else {
			joined.WriteString(anyID)
		}
		joined.WriteString(after)
	}
	return joined.String()
}

func isInWord(r rune) bool { return unicode.IsLetter(r) || unicode.IsNumber(r) }

// differsByInstance judges a word. It is given the two words before it in lower case, and the text from the word on.
func differsByInstance(word string, before [2]string, rest string) bool {
	isWorker := before == [2]string{"on", "worker"}
	if isWorker || strings.Contains(word, "@") {
		return true
	}
	if !strings.ContainsAny(word, "0123456789") {
		return false
	}
	label := before[1]
	if label == "with" {
		label = before[0] // This is for a text such as "responded with 503".
	}
	isCode := slices.Contains(codeLabels, label) && shortCode.MatchString(word)
	return !isCode && !nameInCode.MatchString(word) && !httpStatus.MatchString(rest)
}
