package main

import (
	"archive/zip"
	"bytes"
	"io/fs"
	"strings"
	"testing"
)

// The manual's test installs from this machine's own kind of archive.
func TestWindowsGetsAZipFile(t *testing.T) {
	p := platform{"windows", "arm64"}
	name, archive, err := p.pack([]file{{"taskhub.exe", 0o755, []byte("MZ")}, {"docs/cli.md", 0o644, nil}})
	if err != nil || !strings.HasSuffix(name, "_windows_arm64.zip") {
		t.Fatalf("packed %q, %v", name, err)
	}
	unpacked, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	if err != nil {
		t.Fatal(err)
	}
	if binary, err := fs.ReadFile(unpacked, strings.TrimSuffix(name, ".zip")+"/taskhub.exe"); string(binary) != "MZ" {
		t.Errorf("the binary is %q, %v", binary, err)
	}
}
