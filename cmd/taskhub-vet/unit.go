package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"go/build"
	"log"
	"os"
	"slices"
	"strings"

	"golang.org/x/tools/go/analysis/unitchecker"

	"github.com/taskhub-go/durable/vet"
)

// importsFlag has the tool report on each package of the user's that go vet reads, and not only on those it was given.
const importsFlag = "imports"

// isRunByGoVet recognizes the three calls that go vet makes: for the version, for the flags, and for one package.
func isRunByGoVet(args []string) bool {
	if len(args) == 0 {
		return false
	}
	last := args[len(args)-1]
	return last == "-V=full" || last == "-flags" || strings.HasSuffix(last, ".cfg")
}

// serveGoVet answers one call of go vet, and exits.
func serveGoVet() {
	flag.Bool(importsFlag, false, "also report on the packages of your own that are imported")
	if last := &os.Args[len(os.Args)-1]; strings.HasSuffix(*last, ".cfg") {
		path, err := reportingConfig(*last, slices.Contains(os.Args, "-"+importsFlag))
		if err != nil {
			log.Fatalf("taskhub-vet: read what go vet asks for: %v", err)
		}
		*last = path
	}
	unitchecker.Main(vet.Analyzer)
}

// reportingConfig returns the path of a description of the package that asks for findings wherever they are needed.
//
// For a package that is only imported, go vet asks for facts and no findings. It caches that answer, and gives it again
// when the package itself is to be checked, so the findings would be lost. A package with tests is safe from that,
// because it is checked together with its tests, under another key.
func reportingConfig(path string, allImports bool) (string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	var config unitchecker.Config
	if err := json.Unmarshal(text, &config); err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	if !config.VetxOnly || !isUsersOwn(config) || (!allImports && hasTests(config.Dir)) {
		return path, nil
	}
	config.VetxOnly = false
	text, err = json.Marshal(config)
	if err != nil {
		return "", err
	}
	path += ".reporting.cfg" // go vet removes the folder.
	return path, os.WriteFile(path, text, 0o600)
}

// isUsersOwn reports whether a package is in the main module, or in another of the workspace.
func isUsersOwn(config unitchecker.Config) bool {
	module := config.Module
	if module != nil {
		return module.Path != "" && module.Version == ""
	}
	return config.ModulePath != "" && config.ModuleVersion == "" // Go 1.26 gives only these.
}

func hasTests(folder string) bool {
	p, err := build.ImportDir(folder, 0)
	return err == nil && len(p.TestGoFiles) > 0
}
