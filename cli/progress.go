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

// progress is a bar on a terminal. Elsewhere it is a line for each tenth, if the total is known.
type progress struct {
	a     *app
	title string
	bar   *progressbar.ProgressBar

	mu          sync.Mutex
	done, total int
}

// progress starts a report on standard error. A negative total is unknown.
func (a *app) progress(title string, total int) *progress {
	p := &progress{a: a, title: title, total: total}
	if isTerminal(a.stderr) {
		p.bar = progressbar.NewOptions(total,
			progressbar.OptionSetWriter(a.stderr), progressbar.OptionSetDescription(title), progressbar.OptionShowCount(),
			progressbar.OptionSetWidth(30), progressbar.OptionThrottle(50*time.Millisecond),
			progressbar.OptionSetPredictTime(false), progressbar.OptionSetRenderBlankState(true),
			progressbar.OptionSetSpinnerChangeInterval(0)) // or it turns by itself, also after the end
	}
	return p
}

// progressOfRows is for a command that prints as it goes. On a terminal the rows show that it is getting on.
func (a *app) progressOfRows(title string, total int) *progress {
	if isTerminal(a.stdout) {
		return &progress{a: a, title: title, total: total}
	}
	return a.progress(title, total)
}

func isTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// skip counts work that was done before, and is called before any step.
func (p *progress) skip(n int) {
	p.done = n
	if p.bar != nil {
		_ = p.bar.Set(n) // it is within the total
	}
}

func (p *progress) step() { p.add(1) }

func (p *progress) add(n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.done += n
	switch {
	case p.bar != nil:
		_ = p.bar.Add(n) // it fails only past a total that was an estimate
	case p.total > 0 && p.done*10/p.total > (p.done-n)*10/p.total:
		p.a.say(fmt.Sprintf("%s: %d/%d", p.title, p.done, p.total))
	}
}

// end can be called twice.
func (p *progress) end() {
	if p.bar != nil {
		_ = p.bar.Exit() // a bar that cannot be drawn harms nothing
		fmt.Fprintln(p.a.stderr)
		p.bar = nil
	}
}
