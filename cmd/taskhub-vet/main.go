// Taskhub-vet reports breaches of the rules of replay, and payload types that lose data.
//
//	taskhub-vet ./...
//	go vet -vettool=$(which taskhub-vet) ./...
//
// On its own it has go vet run it on each package, so that results are cached as builds are. It then merges the
// findings. It exits with 0 if there is none, with 1 if there are some, and with 2 if it could not check everything.
package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"

	"github.com/taskhub-go/durable/vet"
)

const (
	exitClean = iota
	exitFindings
	exitFailed
)

func main() {
	if isRunByGoVet(os.Args[1:]) {
		serveGoVet()
	}
	os.Exit(run(os.Args[1:], os.Stdout, os.Stderr))
}

const usage = `Usage: taskhub-vet [flags] packages

Reports breaches of taskhub's rules of replay, and payload types that lose data, in the packages and in those of your
own that they import. For a whole module, give ./... as the packages.

To accept a finding, write //taskhub:ignore and a reason on its line or on the line above.

Flags:
`

func run(args []string, stdout, stderr io.Writer) (status int) {
	flags := flag.NewFlagSet("taskhub-vet", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.Usage = func() {
		fmt.Fprintf(stderr, "%s", usage)
		flags.PrintDefaults()
	}
	asJSON := flags.Bool("json", false, "print each finding as a line of JSON")
	tags := flags.String("tags", "", "build `tags`, separated by commas")
	tests := flags.Bool("tests", true, vet.Analyzer.Flags.Lookup("tests").Usage)
	err := flags.Parse(args)
	switch {
	case errors.Is(err, flag.ErrHelp):
		return exitClean
	case err != nil:
		return exitFailed
	case flags.NArg() == 0:
		flags.Usage()
		return exitFailed
	}

	vetArgs := []string{fmt.Sprint("-taskhub.tests=", *tests)}
	if *tags != "" {
		vetArgs = append(vetArgs, "-tags="+*tags)
	}
	findings, checkErr := check(append(vetArgs, flags.Args()...), stderr)
	if err := errors.Join(checkErr, printFindings(stdout, findings, *asJSON)); err != nil {
		fmt.Fprintln(stderr, "taskhub-vet:", err)
		return exitFailed
	}
	if len(findings) > 0 {
		return exitFindings
	}
	return exitClean
}

// check runs go vet with this program as its tool. With an error it still returns the findings in the packages that
// could be checked.
func check(args []string, stderr io.Writer) ([]finding, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, fmt.Errorf("find this program: %w", err)
	}
	goVet := exec.Command("go", append([]string{"vet", "-vettool=" + self, "-json", "-" + importsFlag}, args...)...)
	var report bytes.Buffer
	goVet.Stdout = &report
	goVet.Stderr = stderr
	runErr := goVet.Run()
	findings, err := readFindings(&report)
	if runErr != nil {
		return findings, fmt.Errorf("not everything was checked, since go vet has failed: %w", runErr)
	}
	return findings, err
}
