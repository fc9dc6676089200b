package dashboard

import (
	"bytes"
	"embed"
	"errors"
	"html/template"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/taskhub-go/durable/tracking"
)

//go:embed pages assets
var files embed.FS

// securityPolicy allows nothing but the dashboard's own files: no inline script or style, and no markup made from text.
const securityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'; " +
	"require-trusted-types-for 'script'; trusted-types 'none'"

// sendTime is how long a browser may take to read a reply.
const sendTime = 2 * time.Minute

// frame is what surrounds every page.
type frame struct {
	Title, Hub, Section, Notice string
	ReadOnly, SignedIn          bool
	// Refresh is zero for a page that stays as it is.
	Refresh time.Duration
	// Tag, if set, stands for the page's content. A refresh that has the current tag gets no new page.
	Tag string
}

// templates returns the template of each file in pages, by its name without the extension.
var templates = sync.OnceValue(func() map[string]*template.Template {
	root := template.New("frame.html").Funcs(functions)
	shared := template.Must(root.ParseFS(files, "pages/frame.html", "pages/menu.html", "pages/parts.html"))
	paths, _ := fs.Glob(files, "pages/*.html") // The pattern is valid.
	byName := map[string]*template.Template{}
	for _, file := range paths {
		name := strings.TrimSuffix(path.Base(file), ".html")
		page := template.Must(shared.Clone())
		byName[name] = template.Must(page.ParseFS(files, file))
	}
	return byName
})

// render answers with a page. It sends nothing unless the whole page can be made.
func render[T any](x *exchange, status int, name string, content T) error {
	data := struct {
		frame
		Content T
	}{x.frame, content}
	var body bytes.Buffer
	if err := templates()[name].Execute(&body, data); err != nil {
		return err
	}
	beginReply(x.w, "text/html; charset=utf-8")
	x.w.WriteHeader(status)
	_, _ = body.WriteTo(x.w) // The reader may have gone.
	return nil
}

// beginReply sets the headers and the deadline that every reply has.
func beginReply(w http.ResponseWriter, contentType string) {
	h := w.Header()
	h.Set("Content-Type", contentType)
	h.Set("Content-Security-Policy", securityPolicy)
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	// Under no-referrer a form has no Origin, and over plain HTTP nothing else shows that the form is this site's.
	h.Set("Referrer-Policy", "same-origin")
	// A wrapped writer may not support deadlines.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(sendTime))
}

// beginDownload has a browser save the reply as a file, and not show it.
func beginDownload(w http.ResponseWriter, fileName string) {
	beginReply(w, "application/octet-stream")
	w.Header().Set("Content-Disposition", `attachment; filename="`+fileName+`"`)
}

// troublePage explains an error.
type troublePage struct {
	Text string
	// Passing says that the same request may work later.
	Passing bool
	// Prefix is an ID that was not found, which the page offers to search for.
	Prefix string
	// Terminate and Purge are the addresses of the forms that remove an instance which cannot be read. The page has
	// both, since it cannot tell whether the instance has finished.
	Terminate, Purge string
}

// Fail answers with a page that explains an error, and says nothing of the hub.
func Fail(w http.ResponseWriter, status int, err error) {
	x := &exchange{w: w}
	x.fail(status, err)
}

func (x *exchange) fail(status int, problem error) {
	p := troublePage{Text: problem.Error(), Passing: status >= http.StatusInternalServerError}
	if status == http.StatusNotFound && x.frame.Section == "instances" {
		p.Prefix = x.query.Get("id")
	}
	x.frame.Title = errorTitle(status)
	if errors.Is(problem, tracking.ErrCorrupt) {
		x.frame.Title = "That cannot be read"
		p.Passing = false
		if x.isAboutInstance() && !x.frame.ReadOnly {
			p.Terminate, p.Purge = removalLinks(x.query.Get("id"))
		}
	}
	x.frame.Refresh = 0
	x.frame.Notice = ""
	if err := render(x, status, "trouble", p); err != nil {
		http.Error(x.w, p.Text, status)
	}
}

func (x *exchange) isAboutInstance() bool {
	return x.query.Has("id") && (x.frame.Section == "instances" || x.frame.Section == "entities")
}

func errorTitle(status int) string {
	switch {
	case status >= http.StatusInternalServerError:
		return "The hub does not answer"
	case status == http.StatusNotFound:
		return "Not found"
	case status == http.StatusForbidden:
		return "Not allowed"
	default:
		return "That did not work"
	}
}

type signInPage struct{ Next, Problem string }

// AskToken answers with the form that signs in, and then goes on to the address next.
func AskToken(w http.ResponseWriter, next, problem string) {
	x := &exchange{w: w, frame: frame{Title: "Sign in"}}
	if err := render(x, http.StatusUnauthorized, "signin", signInPage{Next: next, Problem: problem}); err != nil {
		x.fail(http.StatusInternalServerError, err)
	}
}
