package azure

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
)

// In an account with a hierarchical namespace, storing a blob creates a folder for each slash in its name. A folder is
// listed and read like an empty blob, cannot be deleted while it holds anything, and stays when its last blob has gone.
// Package storage knows only blobs, so [blobs] passes over every folder, and folders removes the empty ones.
type folders struct{ *hub }

// folderRefusalCodes are the ways in which the service refuses to delete a folder as a blob.
var folderRefusalCodes = []string{"DirectoryIsNotEmpty", "OperationNotSupportedOnDirectory"}

// hasFolderMark reports whether metadata is that of a folder. The mark does not depend on the version of the API.
func hasFolderMark(metadata map[string]*string) bool {
	for name, value := range metadata {
		if strings.EqualFold(name, "hdi_isfolder") {
			return orZero(value) == "true"
		}
	}
	return false
}

// isFolder goes by the mark as well as the resource type, so that no folder is ever taken for a blob. A shared access
// signature sets the version of the API, and the listings of old versions have no resource types.
func isFolder(item *container.BlobItem) bool {
	return orZero(orZero(item.Properties).ResourceType) == "directory" || hasFolderMark(item.Metadata)
}

// maxEmptyFolders bounds the folders that one call removes.
const maxEmptyFolders = 100_000

func (h folders) RemoveEmpty(ctx context.Context, prefix string) error {
	isHierarchical, err := h.isHierarchical(ctx)
	if err != nil || !isHierarchical {
		return err
	}
	empty, err := h.findEmpty(ctx, prefix)
	if err != nil {
		return err
	}
	// The name of a folder sorts before the names of those in it. The service keeps one that has just got a blob.
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(empty))) {
		if err := blobs(h).Delete(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

// findEmpty returns the folders that have no blob at any depth, among the one that prefix names and those in it.
func (h folders) findEmpty(ctx context.Context, prefix string) (map[string]bool, error) {
	empty := map[string]bool{}
	if prefix != "" {
		empty[strings.TrimSuffix(prefix, "/")] = true // A listing leaves out the folder that it is of.
	}
	token := ""
	for {
		items, next, err := listPage(ctx, h.largeContainer, prefix, token, 1000)
		if err != nil {
			return nil, err
		}
		// A folder is listed before what it holds.
		for _, item := range items {
			if isFolder(item) {
				empty[*item.Name] = true
			} else {
				forgetFoldersOf(*item.Name, empty)
			}
		}
		if next == "" || len(empty) >= maxEmptyFolders {
			return empty, nil
		}
		token = next
	}
}

func forgetFoldersOf(blobName string, names map[string]bool) {
	for folder := path.Dir(blobName); folder != "." && folder != "/"; folder = path.Dir(folder) {
		delete(names, folder)
	}
}

// isHierarchical asks once for each handle. Only such an account gives the resource type of what it lists, and the
// container of the app lease always has something to list. That container has no folder, so the mark is of no use here.
// Under a signature too old for resource types the answer is therefore false, and empty folders are left in place.
func (h folders) isHierarchical(ctx context.Context) (bool, error) {
	if known := h.hasFolders.Load(); known != nil {
		return *known, nil
	}
	token := ""
	for {
		items, next, err := listPage(ctx, h.container(appLease), "", token, 1)
		if err != nil {
			return false, err
		}
		if len(items) > 0 || next == "" {
			hasFolders := len(items) > 0 && orZero(items[0].Properties).ResourceType != nil
			h.hasFolders.Store(&hasFolders)
			return hasFolders, nil
		}
		token = next
	}
}
