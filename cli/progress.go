package cli

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// unknownTotal is the total of work whose size is not known beforehand.
const unknownTotal = -1

// progress reports on standard error how far a command has got. On a terminal it draws a bar. Elsewhere it writes a
// line for each tenth, if the total is known.
type progress struct {
	title string
	total int
	say   func(text string)
	out   io.Writer
	// bar is nil if none is being drawn.
	bar *progressbar.ProgressBar

	mu   sync.Mutex
	done int
}

func (a *app) progress(title string, total int) *progress {
	p := a.progressWithoutBar(title, total)
	if isTerminal(a.stderr) {
		p.bar = progressbar.NewOptions(total,
			progressbar.OptionSetWriter(a.stderr),
			progressbar.OptionSetDescription(title),
			progressbar.OptionShowCount(),
			progressbar.OptionSetWidth(30),
			progressbar.OptionThrottle(50*time.Millisecond),
			progressbar.OptionSetPredictTime(false),
			progressbar.OptionSetRenderBlankState(true),
			// With an interval the spinner would turn by itself, also after the end.
			progressbar.OptionSetSpinnerChangeInterval(0),
		)
	}
	return p
}

// progressOfRows is for a command that prints as it goes. It draws no bar among rows that go to a terminal.
func (a *app) progressOfRows(title string, total int) *progress {
	if isTerminal(a.stdout) {
		return a.progressWithoutBar(title, total)
	}
	return a.progress(title, total)
}

func (a *app) progressWithoutBar(title string, total int) *progress {
	return &progress{title: title, total: total, say: a.say, out: a.stderr}
}

func isTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// set gives the count a value, and writes no line. It must not run beside add.
func (p *progress) set(n int) {
	p.done = n
	if p.bar != nil {
		_ = p.bar.Set(n) // The count is within the total.
	}
}

func (p *progress) step() { p.add(1) }

// stepFor is step in the form of a callback that is given an instance's ID.
func (p *progress) stepFor(string) { p.step() }

// clear frees the bar's line for a message. The next step draws the bar again.
func (p *progress) clear() {
	if p.bar != nil {
		_ = p.bar.Clear() // A bar that cannot be drawn harms nothing.
	}
}

func (p *progress) add(n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	before := p.done
	p.done += n
	if p.bar != nil {
		_ = p.bar.Add(n) // Add fails only past a total that was an estimate.
		return
	}
	if p.total > 0 && p.tenths(p.done) > p.tenths(before) {
		p.say(fmt.Sprintf("%s: %d/%d", p.title, p.done, p.total))
	}
}

func (p *progress) tenths(done int) int { return done * 10 / p.total }

// end stops drawing the bar. It can be called more than once.
func (p *progress) end() {
	if p.bar != nil {
		_ = p.bar.Exit() // A bar that cannot be drawn harms nothing.
		fmt.Fprintln(p.out)
		p.bar = nil
	}
}
