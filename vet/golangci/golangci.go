// Package golangci makes [vet.Analyzer] a module plugin of golangci-lint, under the name taskhub. Importing the package
// registers the plugin, which has no settings.
package golangci

import (
	"github.com/golangci/plugin-module-register/register"
	"golang.org/x/tools/go/analysis"

	"github.com/taskhub-go/durable/vet"
)

func init() { register.Plugin(vet.Analyzer.Name, newPlugin) }

type plugin struct{}

// newPlugin refuses any setting, so that none is ignored in silence.
func newPlugin(settings any) (register.LinterPlugin, error) {
	_, err := register.DecodeSettings[struct{}](settings)
	return plugin{}, err
}

func (plugin) BuildAnalyzers() ([]*analysis.Analyzer, error) {
	return []*analysis.Analyzer{vet.Analyzer}, nil
}

func (plugin) GetLoadMode() string { return register.LoadModeTypesInfo }
