package dashboard

import (
	"io/fs"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/taskhub-go/durable/internal/ids"
)

// assetTypes does not rely on package mime, whose answers depend on the machine.
var assetTypes = map[string]string{
	".css": "text/css; charset=utf-8",
	".js":  "text/javascript; charset=utf-8",
	".svg": "image/svg+xml",
}

// assetPaths returns the path of each file in the folder assets, in order of their names.
var assetPaths = sync.OnceValue(func() []string {
	paths, _ := fs.Glob(files, "assets/*") // The pattern is valid.
	return paths
})

// IsAsset reports whether a page is a fixed file, which holds nothing of any hub.
func IsAsset(page string) bool { return slices.Contains(assetPaths(), page) }

// assetVersion returns a hash of the assets. It is in the address of each, so that a browser can cache them for good.
var assetVersion = sync.OnceValue(func() string {
	var contents []string
	for _, file := range assetPaths() {
		data, _ := files.ReadFile(file) // Embedded files can always be read.
		contents = append(contents, string(data))
	}
	return ids.Derive(contents...)[:12]
})

func assetLink(name string) string { return "assets/" + name + "?" + assetVersion() }

// assetLinksAfter returns the address of an asset that others build on, and then those of the others of its type.
func assetLinksAfter(first string) []string {
	links := []string{assetLink(first)}
	for _, file := range assetPaths() {
		name := strings.TrimPrefix(file, "assets/")
		if name != first && path.Ext(name) == path.Ext(first) {
			links = append(links, assetLink(name))
		}
	}
	return links
}

// ServeAsset answers with an asset.
func ServeAsset(w http.ResponseWriter, r *http.Request, name string) {
	beginReply(w, assetTypes[path.Ext(name)])
	// During a deploy the address may have another build's version, under which this file must not be cached.
	if r.URL.RawQuery == assetVersion() {
		w.Header().Set("Cache-Control", "max-age=31536000, immutable")
	}
	http.ServeFileFS(w, r, files, name)
}
