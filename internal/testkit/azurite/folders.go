package azurite

import (
	"bytes"
	"encoding/xml"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// namespace imitates a hierarchical namespace, which Azurite lacks. Each folder is an empty blob in Azurite, with the
// metadata that Azure gives a folder. So Azurite itself lists, pages and reads folders among the blobs.
type namespace struct {
	account *Account

	// mu is held for the whole of each call that changes or lists names.
	mu sync.Mutex
	// isFolder has an entry for each blob and folder, by its container and name with a slash between them.
	isFolder map[string]bool
}

// WithHierarchicalNamespace gives the account folders, before its first request.
func (a *Account) WithHierarchicalNamespace() *Account {
	a.namespace = &namespace{account: a, isFolder: map[string]bool{}}
	return a
}

// Folders returns the sorted names of the folders in a container. The account must have a hierarchical namespace.
func (a *Account) Folders(container string) (names []string) {
	n := a.namespace
	n.mu.Lock()
	defer n.mu.Unlock()
	for key, isFolder := range n.isFolder {
		if name, isInside := strings.CutPrefix(key, container+"/"); isInside && isFolder {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// forwardWithFolders is forwardWithFaults, with the account's namespace if it has one.
func (a *Account) forwardWithFolders(c *call) (reply, error) {
	n := a.namespace
	if n == nil || c.service != "blob" {
		return a.forwardWithFaults(c)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	switch c.op {
	case "blob put":
		return n.put(c)
	case "blob delete":
		return n.delete(c)
	case "blob drop":
		return n.drop(c)
	case opList:
		return n.list(c)
	default:
		return a.forwardWithFaults(c)
	}
}

// put creates the folders that a blob needs. No blob can have the name of a folder, nor lie under another blob.
func (n *namespace) put(c *call) (reply, error) {
	key := c.resource + "/" + c.rest
	if n.isFolder[key] || n.hasBlobAbove(key) {
		return c.refusal(http.StatusConflict, "PathConflict"), nil
	}
	r, err := n.account.forwardWithFaults(c)
	if err != nil || r.failed() {
		return r, err
	}
	n.isFolder[key] = false
	for folder := path.Dir(c.rest); folder != "."; folder = path.Dir(folder) {
		if err := n.createFolder(c.resource, folder); err != nil {
			return reply{}, err
		}
	}
	return r, nil
}

func (n *namespace) hasBlobAbove(key string) bool {
	for above := path.Dir(key); above != "."; above = path.Dir(above) {
		if isFolder, exists := n.isFolder[above]; exists && !isFolder {
			return true
		}
	}
	return false
}

func (n *namespace) createFolder(container, name string) error {
	if n.isFolder[container+"/"+name] {
		return nil
	}
	req := httptest.NewRequest(http.MethodPut, n.account.endpoint("blob")+"/"+blobPath(container, name), nil)
	req.Header.Set("X-Ms-Blob-Type", "BlockBlob")
	req.Header["x-ms-meta-hdi_isfolder"] = []string{"true"}
	n.account.sign(req)
	r, err := forward(&call{Request: req, service: "blob"})
	if r.failed() {
		n.account.t.Errorf("cannot create the folder %s: %v", name, r)
	}
	n.isFolder[container+"/"+name] = true
	return err
}

// delete removes a folder only if it is empty, and leaves the folder of a blob.
func (n *namespace) delete(c *call) (reply, error) {
	key := c.resource + "/" + c.rest
	for other := range n.isFolder {
		if strings.HasPrefix(other, key+"/") {
			return c.refusal(http.StatusConflict, "DirectoryIsNotEmpty"), nil
		}
	}
	r, err := n.account.forwardWithFaults(c)
	if err == nil && !r.failed() {
		delete(n.isFolder, key)
	}
	return r, err
}

func (n *namespace) drop(c *call) (reply, error) {
	r, err := n.account.forwardWithFaults(c)
	if err == nil && !r.failed() {
		maps.DeleteFunc(n.isFolder, func(key string, _ bool) bool { return strings.HasPrefix(key, c.resource+"/") })
	}
	return r, err
}

var listedBlob = regexp.MustCompile(`(?s)<Blob>.*?</Blob>`)

// list gives each entry its type.
func (n *namespace) list(c *call) (reply, error) {
	r, err := n.account.forwardWithFaults(c)
	r.body = listedBlob.ReplaceAllFunc(r.body, func(entry []byte) []byte {
		var blob struct{ Name string }
		_ = xml.Unmarshal(entry, &blob) // The caller finds out if the entry is invalid.
		resourceType := "file"
		if n.isFolder[c.resource+"/"+blob.Name] {
			resourceType = "directory"
		}
		typed := "<ResourceType>" + resourceType + "</ResourceType></Properties>"
		return bytes.Replace(entry, []byte("</Properties>"), []byte(typed), 1)
	})
	return r, err
}
