package cli

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

type version struct {
	Version string `json:"version"`
	Go      string `json:"go"`
}

func readVersion() version {
	v := version{"(devel)", runtime.Version()}
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append(build.Deps, &build.Main) {
			if m.Path == "github.com/taskhub-go/durable" {
				v.Version = cmp.Or(m.Version, v.Version)
			}
		}
	}
	return v
}

func (v version) String() string { return fmt.Sprintf("taskhub %s, %s", v.Version, v.Go) }

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version", Args: takes, Example: a.examples("version"),
		RunE: func(*cobra.Command, []string) error {
			v := readVersion()
			return result(a, v, v.String())
		},
	}
}
