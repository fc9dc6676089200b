package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

//json:label vet/finding
type finding struct {
	File    string `json:"file"`
	Line    int    `json:"line"`
	Column  int    `json:"column"`
	Rule    string `json:"rule"`
	Message string `json:"message"`
}

// diagnostic is a finding as go vet prints it.
//
//json:label vet/diagnostic
type diagnostic struct {
	Category string `json:"category"`
	Position string `json:"posn"`
	Message  string `json:"message"`
}

// readFindings reads the output of go vet -json. It returns the findings in the order of the source, each once.
func readFindings(report io.Reader) (findings []finding, _ error) {
	for decoder := json.NewDecoder(report); decoder.More(); {
		var byPackage map[string]map[string][]diagnostic
		if err := decoder.Decode(&byPackage); err != nil {
			return nil, fmt.Errorf("read the output of go vet: %w", err)
		}
		for _, byAnalyzer := range byPackage {
			for _, diagnostics := range byAnalyzer {
				for _, d := range diagnostics {
					findings = append(findings, d.finding())
				}
			}
		}
	}
	slices.SortFunc(findings, func(a, b finding) int {
		return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line, a.Column-b.Column, cmp.Compare(a.Message, b.Message))
	})
	return slices.CompactFunc(findings, isSameFault), nil
}

// isSameFault reports whether two findings differ at most in the chain of calls, as when two packages call one helper.
func isSameFault(a, b finding) bool {
	a.Message, _, _ = strings.Cut(a.Message, " (in ")
	b.Message, _, _ = strings.Cut(b.Message, " (in ")
	return a == b
}

var position = regexp.MustCompile(`^(.*?)(?::(\d+))?(?::(\d+))?$`)

func (d diagnostic) finding() finding {
	parts := position.FindStringSubmatch(d.Position)
	line, _ := strconv.Atoi(parts[2]) // A part that is missing counts as zero.
	column, _ := strconv.Atoi(parts[3])
	return finding{File: shortPath(parts[1]), Line: line, Column: column, Rule: d.Category, Message: d.Message}
}

// shortPath makes a path relative if it lies within the working directory.
func shortPath(path string) string {
	here, err := os.Getwd()
	if err != nil {
		return path
	}
	if relative, err := filepath.Rel(here, path); err == nil && filepath.IsLocal(relative) {
		return relative
	}
	return path
}

func printFindings(out io.Writer, findings []finding, asJSON bool) error {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	for _, f := range findings {
		var err error
		if asJSON {
			err = encoder.Encode(f)
		} else {
			_, err = fmt.Fprintf(out, "%s:%d:%d: %s\n", f.File, f.Line, f.Column, f.Message)
		}
		if err != nil {
			return fmt.Errorf("print the findings: %w", err)
		}
	}
	return nil
}
