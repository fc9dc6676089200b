package exampletest

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

var goBlock = regexp.MustCompile("(?ms)^```go\n(.*?)^```$")

// RecipeShowsProgram checks that each block of Go in a recipe is part of the main.go under test. The manual's own test
// would also accept a block that merely compiles.
func RecipeShowsProgram(t *testing.T, recipe string) {
	t.Helper()
	page, err := os.ReadFile("../../docs/recipes/" + recipe + ".md")
	Check(t, err)
	program, err := os.ReadFile("main.go")
	Check(t, err)

	blocks := goBlock.FindAllSubmatch(page, -1)
	if len(blocks) == 0 {
		t.Error("the recipe shows no code")
	}
	for _, block := range blocks {
		if !strings.Contains(oneLine(program), oneLine(block[1])) {
			t.Errorf("the recipe shows code that is not in main.go:\n%s", block[1])
		}
	}
}

// oneLine turns each run of white space into one space.
func oneLine(text []byte) string { return strings.Join(strings.Fields(string(text)), " ") }
