package cli

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/taskhub-go/durable/internal/release"
)

//json:label cli/version
type version struct {
	Version string `json:"version"`
	// Build is Go's name for the source: a tag, or a time and a commit. It is empty where Go cannot tell.
	Build    string `json:"build,omitzero"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func versionOf(build *debug.BuildInfo) version {
	v := version{Version: release.Version, Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if build == nil {
		return v
	}
	// This module is the main one in the standalone binary, and a dependency in a program built on Main.
	for _, m := range append(build.Deps, &build.Main) {
		isTaskhub := m.Path == release.Module
		hasKnownSource := m.Replace == nil && m.Version != "(devel)"
		isRelease := m.Version == "v"+release.Version
		if isTaskhub && hasKnownSource && !isRelease {
			v.Build = strings.TrimPrefix(m.Version, "v0.0.0-")
		}
	}
	return v
}

func readVersion() version {
	build, _ := debug.ReadBuildInfo()
	return versionOf(build)
}

func (v version) String() string {
	if v.Build != "" {
		v.Version += " (build " + v.Build + ")"
	}
	return fmt.Sprintf("taskhub %s, %s, %s", v.Version, v.Go, v.Platform)
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: a.examples("version"),
		Args:    argsFromUse,
		RunE: func(*cobra.Command, []string) error {
			v := readVersion()
			return printResult(a, v, v.String())
		},
	}
}
