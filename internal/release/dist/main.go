// Dist builds the standalone binary for each platform in its arguments, such as linux/amd64,
// and packs it into an archive with the manual and the licences. The argument "source" packs
// the last commit. Run it from the module's root.
package main

import (
	"bytes"
	"crypto/sha256"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/taskhub-go/durable/internal/release"
)

const program = "./cmd/taskhub"

func main() {
	out := flag.String("o", "dist", "the `folder` for the archives and SHA256SUMS")
	flag.Parse()
	log.SetFlags(0)
	if flag.NArg() == 0 {
		log.Fatal("name at least one platform, such as linux/amd64")
	}
	if err := run(*out, flag.Args()); err != nil {
		log.Fatal(err)
	}
}

func run(out string, platforms []string) error {
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	var sums bytes.Buffer
	for _, text := range platforms {
		system, arch, ok := strings.Cut(text, "/")
		p := platform{system, arch}
		if !ok && p != source {
			return fmt.Errorf("%q is no platform; write one as linux/amd64, or source", text)
		}
		name, archive, err := p.archive()
		if err != nil {
			return fmt.Errorf("make the archive for %s: %w", text, err)
		}
		path := filepath.Join(out, name)
		if err := os.WriteFile(path, archive, 0o644); err != nil {
			return fmt.Errorf("make the archive for %s: %w", text, err)
		}
		fmt.Fprintf(&sums, "%x  %s\n", sha256.Sum256(archive), name)
		log.Print(path)
	}
	return os.WriteFile(filepath.Join(out, "SHA256SUMS"), sums.Bytes(), 0o644)
}

type platform struct{ system, arch string }

// source stands for the archive of the source code, which is for no platform.
var source = platform{system: "source"}

// file is an entry of an archive.
type file struct {
	path string
	mode fs.FileMode
	data []byte
}

// archive builds the archive of a platform, and returns its file name and its content.
func (p platform) archive() (string, []byte, error) {
	if p == source {
		git := exec.Command("git", "archive", "--format=tar.gz", "--prefix="+p.folder()+"/", "HEAD")
		git.Stderr = os.Stderr
		archive, err := git.Output()
		return p.folder() + ".tar.gz", archive, err
	}
	files, err := p.files()
	if err != nil {
		return "", nil, err
	}
	return p.pack(files)
}

// files returns what an archive holds.
func (p platform) files() ([]file, error) {
	binary, err := p.build()
	if err != nil {
		return nil, err
	}
	notices, err := p.notices()
	if err != nil {
		return nil, err
	}
	manual, err := readManual()
	return append([]file{binary, {"NOTICES.txt", 0o644, notices}}, manual...), err
}

// manualPatterns match the manual, and the files to which it links. They must not match the secret and the keys that a
// user makes beside the Kubernetes manifests.
var manualPatterns = []string{
	"README.md", "CHANGELOG.md", "CONTRIBUTING.md", "LICENSE", "docs/*.*", "docs/*/*.md", "examples/*/*.go",
	"deploy/Dockerfile*", "deploy/*.yaml", "deploy/*/*.yaml", "deploy/*/*.sh", "deploy/*/*.example",
}

func readManual() (files []file, _ error) {
	for _, pattern := range manualPatterns {
		paths, _ := filepath.Glob(pattern) // The patterns are valid.
		for _, path := range paths {
			data, err := os.ReadFile(path)
			if err != nil {
				return nil, err
			}
			mode := fs.FileMode(0o644)
			if filepath.Ext(path) == ".sh" {
				mode = 0o755
			}
			files = append(files, file{filepath.ToSlash(path), mode, data})
		}
	}
	return files, nil
}

func (p platform) build() (file, error) {
	dir, err := os.MkdirTemp("", "dist")
	if err != nil {
		return file{}, err
	}
	defer os.RemoveAll(dir)
	binary := file{path: "taskhub", mode: 0o755}
	if p.system == "windows" {
		binary.path += ".exe"
	}
	built := filepath.Join(dir, binary.path)
	if _, err := p.goCommand("build", "-ldflags=-s -w", "-o", built, program); err != nil {
		return file{}, err
	}
	binary.data, err = os.ReadFile(built)
	return binary, err
}

var noticeName = regexp.MustCompile(`(?i)^(licen[cs]e|copying|notice)`)

// notices returns the licences of Go and of every module in the binary. They require that they go with the binary.
func (p platform) notices() ([]byte, error) {
	// Both commands print lines with a title, a tab and a folder.
	const moduleLine = "{{with .Module}}{{if not .Main}}{{.Path}} {{.Version}}\t{{.Dir}}{{end}}{{end}}"
	modules, err := p.goCommand("list", "-deps", "-f", moduleLine, program)
	if err != nil {
		return nil, err
	}
	// Not every installation of Go has its licence at hand, and golang.org/x/sys has the same text.
	goItself, err := p.goCommand("list", "-m", "-f", "Go\t{{.Dir}}", "golang.org/x/sys")
	if err != nil {
		return nil, err
	}
	lines := slices.Sorted(strings.Lines(modules + goItself))

	var all bytes.Buffer
	for _, line := range slices.Compact(lines) {
		module, dir, _ := strings.Cut(strings.TrimSpace(line), "\t")
		if err := appendNotices(&all, module, dir); err != nil {
			return nil, err
		}
	}
	return all.Bytes(), nil
}

// appendNotices adds the licence files in a module's folder, of which there must be at least one.
func appendNotices(all *bytes.Buffer, module, dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	found := false
	for _, e := range entries {
		if e.IsDir() || !noticeName.MatchString(e.Name()) {
			continue
		}
		text, err := os.ReadFile(filepath.Join(dir, e.Name()))
		if err != nil {
			return err
		}
		fmt.Fprintf(all, "==== %s: %s\n\n%s\n\n", module, e.Name(), bytes.TrimSpace(text))
		found = true
	}
	if !found {
		return fmt.Errorf("%s has no licence in %s", module, dir)
	}
	return nil
}

func (p platform) goCommand(args ...string) (string, error) {
	cmd := exec.Command("go", args...)
	cmd.Env = append(os.Environ(), "GOOS="+p.system, "GOARCH="+p.arch)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	return string(out), err
}

// folder returns the name of the folder that the archive unpacks to.
func (p platform) folder() string {
	return strings.TrimSuffix("taskhub_"+release.Version+"_"+p.system+"_"+p.arch, "_")
}
