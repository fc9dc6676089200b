package manual

import (
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// page is a Markdown file.
type page struct {
	path   string // from the root
	prose  string // all but the blocks
	blocks []block
}

type block struct {
	language, text string
	// file is the file name at the end of the sentence before the block, if there is one.
	file string
}

var (
	fenced   = regexp.MustCompile("(?ms)(?:`([\\w.]+\\.go)`:\n\n)?^```(\\w*)\n(.*?)^```\n")
	codeSpan = regexp.MustCompile("`([^`]+)`")
	link     = regexp.MustCompile(`\]\(([^)#]*)#?([^)]*)\)`)
	heading  = regexp.MustCompile(`(?m)^#+ (.*)`)
	notSlug  = regexp.MustCompile(`[^\w -]`)
)

func pages() (all []page) {
	names := must(filepath.Glob(root + "docs/*.md"))
	names = append(names, must(filepath.Glob(root+"docs/*/*.md"))...)
	names = append(names, root+"README.md", root+"CHANGELOG.md", root+"CONTRIBUTING.md")
	for _, name := range names {
		text := string(must(os.ReadFile(name)))
		p := page{path: filepath.ToSlash(must(filepath.Rel(root, name))), prose: fenced.ReplaceAllString(text, "")}
		for _, m := range fenced.FindAllStringSubmatch(text, -1) {
			p.blocks = append(p.blocks, block{file: m[1], language: m[2], text: m[3]})
		}
		all = append(all, p)
	}
	return all
}

// spans returns the code within sentences and tables.
func (p page) spans() (spans []string) {
	for _, m := range codeSpan.FindAllStringSubmatch(p.prose, -1) {
		spans = append(spans, strings.ReplaceAll(m[1], "\n", " "))
	}
	return spans
}

func TestLinksLeadSomewhere(t *testing.T) {
	anchors := map[string][]string{}
	targets := map[string][]string{}
	for _, p := range pages() {
		for _, m := range heading.FindAllStringSubmatch(p.prose, -1) {
			slug := strings.ReplaceAll(notSlug.ReplaceAllString(strings.ToLower(m[1]), ""), " ", "-")
			anchors[p.path] = append(anchors[p.path], slug)
		}
	}
	for _, p := range pages() {
		for _, m := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(p.prose, ""), -1) {
			target := p.path
			if strings.HasPrefix(m[1], "https:") {
				continue
			} else if m[1] != "" {
				target = path.Join(path.Dir(p.path), m[1])
			}
			if _, err := os.Stat(root + target); err != nil || (m[2] != "" && !slices.Contains(anchors[target], m[2])) {
				t.Errorf("%s links to %s#%s, which is not there", p.path, m[1], m[2])
			}
			targets[p.path] = append(targets[p.path], target)
		}
	}
	for _, p := range pages() {
		index := indexOf(p.path)
		if p.path != index && !slices.Contains(targets[index], p.path) {
			t.Errorf("%s does not link to %s", index, p.path)
		}
	}
}

// indexOf returns the page that must list a page. Each folder of the docs has a README of its own for that.
func indexOf(pagePath string) string {
	isInFolder := strings.Count(pagePath, "/") > 1
	if isInFolder && path.Base(pagePath) != "README.md" {
		return path.Join(path.Dir(pagePath), "README.md")
	}
	return "README.md"
}

var (
	flagName   = regexp.MustCompile(`(?:^| )(--[a-z-]+)`)
	invocation = regexp.MustCompile(`^taskhub( [a-z]+){1,2}`)
	sourcePath = regexp.MustCompile(`^(api|bench|cli|cmd|deploy|docs|examples|internal|partition|server|session|` +
		`storage|task|taskhub|test|worker)(/[\w.]+)+$`)
	makeTarget = regexp.MustCompile(`\bmake ([a-z-]+)`)
)

func TestCommandsAndFilesInProseExist(t *testing.T) {
	commands, makefile := string(must(os.ReadFile(root+"api/commands.txt"))), string(must(os.ReadFile(root+"Makefile")))
	for _, p := range pages() {
		for _, span := range p.spans() {
			command := invocation.FindString(span)
			exists := command == "" || isCommand(commands, command)
			for _, m := range flagName.FindAllStringSubmatch(span, -1) {
				accepts := regexp.MustCompile(`(?m)^(` + command + `.*|taskhub) ` + m[1] + `( |$)`)
				exists = exists && accepts.MatchString(commands+command+" --help")
			}
			if m := makeTarget.FindStringSubmatch(span); m != nil {
				exists = strings.Contains(makefile, "\n"+m[1]+":")
			} else if sourcePath.MatchString(span) {
				_, err := os.Stat(root + span)
				exists = err == nil
			}
			if !exists {
				t.Errorf("%s has `%s`, which does not exist", p.path, span)
			}
		}
	}
}

// isCommand reports whether some words are a command, or one with the first of its arguments.
func isCommand(commands, words string) bool {
	start := words[:strings.LastIndex(words, " ")]
	return regexp.MustCompile(`(?m)^(` + words + `( |$)|` + start + ` \[?[A-Z])`).MatchString(commands)
}
