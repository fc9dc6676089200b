package dashboard

import (
	"bytes"
	"cmp"
	"embed"
	"html/template"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/taskhub-go/durable/internal/ids"
)

//go:embed pages assets
var files embed.FS

// policy allows nothing but the dashboard's own files: no inline script or style, and no markup made from text.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// sendTime is for a reply to be read.
const sendTime = 2 * time.Minute

// frame is what surrounds every page.
type frame struct {
	Title, Hub, Section, Notice string
	ReadOnly, SignedIn          bool
	// Refresh is zero for a page that stays as it is. While a refresh has the same Tag, it gets no new page.
	Refresh time.Duration
	Tag     string
}

var templates = sync.OnceValue(func() map[string]*template.Template {
	shared := template.Must(template.New("frame.html").Funcs(functions).ParseFS(files, "pages/frame.html", "pages/parts.html"))
	names, _ := fs.Glob(files, "pages/*.html") // the pattern is valid
	all := map[string]*template.Template{}
	for _, name := range names {
		all[strings.TrimSuffix(path.Base(name), ".html")] = template.Must(template.Must(shared.Clone()).ParseFS(files, name))
	}
	return all
})

// render sends nothing unless the whole page can be made.
func render[T any](v *visit, status int, page string, content T) error {
	var body bytes.Buffer
	err := templates()[page].Execute(&body, struct {
		frame
		Content T
	}{v.frame, content})
	if err != nil {
		return err
	}
	begin(v.w, "text/html; charset=utf-8")
	v.w.WriteHeader(status)
	_, _ = body.WriteTo(v.w) // the reader may have gone
	return nil
}

func begin(w http.ResponseWriter, contentType string) {
	h := w.Header()
	h.Set("Content-Type", contentType)
	h.Set("Content-Security-Policy", policy)
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	// Under no-referrer a form has no Origin, and over plain HTTP nothing else shows that it is this site's.
	h.Set("Referrer-Policy", "same-origin")
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(sendTime)) // a wrapper may not have one
}

// Redirect leaves the address relative. [http.Redirect] would resolve it against a path that has lost its prefix.
func Redirect(w http.ResponseWriter, to string) {
	w.Header().Set("Location", to)
	w.WriteHeader(http.StatusSeeOther)
}

type trouble struct {
	Text string
	// Passing says that the same request may work later. Prefix is an ID that was not found.
	Passing bool
	Prefix  string
}

// Fail answers with a page that explains an error, and says nothing of the hub.
func Fail(w http.ResponseWriter, status int, err error) { (&visit{w: w}).fail(status, err) }

func (v *visit) fail(status int, err error) {
	t := trouble{Text: err.Error(), Passing: status >= http.StatusInternalServerError}
	if status == http.StatusNotFound && v.frame.Section == "instances" {
		t.Prefix = v.query.Get("id")
	}
	v.frame.Refresh, v.frame.Notice = 0, ""
	v.frame.Title = cmp.Or(map[int]string{http.StatusNotFound: "Not found", http.StatusForbidden: "Not allowed"}[status], "That did not work")
	if t.Passing {
		v.frame.Title = "The hub does not answer"
	}
	if render(v, status, "trouble", t) != nil {
		http.Error(v.w, t.Text, status)
	}
}

// AskToken answers with the form that signs in, and then goes on to a page.
func AskToken(w http.ResponseWriter, next, problem string) {
	v := &visit{w: w, frame: frame{Title: "Sign in"}}
	if err := render(v, http.StatusUnauthorized, "signin", struct{ Next, Problem string }{next, problem}); err != nil {
		v.fail(http.StatusInternalServerError, err)
	}
}

// Within returns a relative address as it is if that is a page's, and otherwise the first page's.
func Within(address string) string {
	page, rest, _ := strings.Cut(strings.TrimPrefix(address, "./"), "?")
	if _, known := pages[page]; !known {
		return "./"
	}
	query, _ := url.ParseQuery(rest) // what does parse is enough
	return Address(page, query)
}

// Address returns the relative address of a page.
func Address(page string, query url.Values) string {
	return strings.TrimSuffix(cmp.Or(page, "./")+"?"+query.Encode(), "?")
}

var assetTypes = map[string]string{
	"assets/style.css": "text/css; charset=utf-8", "assets/script.js": "text/javascript; charset=utf-8", "assets/icon.svg": "image/svg+xml",
}

// IsAsset reports whether a page is a fixed file, which holds nothing of any hub.
func IsAsset(page string) bool { return assetTypes[page] != "" }

// assetVersion is in the address of each, so that it can be cached for good.
var assetVersion = sync.OnceValue(func() string {
	var all []string
	entries, _ := files.ReadDir("assets") // it is embedded
	for _, e := range entries {
		data, _ := files.ReadFile("assets/" + e.Name())
		all = append(all, string(data))
	}
	return ids.Derive(all...)[:12]
})

// ServeAsset answers with an asset.
func ServeAsset(w http.ResponseWriter, r *http.Request, name string) {
	begin(w, assetTypes[name])
	if r.URL.RawQuery == assetVersion() { // during a deploy it may be another build's
		w.Header().Set("Cache-Control", "max-age=31536000, immutable")
	}
	http.ServeFileFS(w, r, files, name)
}
