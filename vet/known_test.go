package vet

import (
	"go/types"
	"maps"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"
)

// A name that is mistyped, or that a later release has dropped, would match nothing and give no sign of that.
func TestListedNamesExist(t *testing.T) {
	listed := map[string][]string{taskPackage: slices.Concat(steps, slices.Collect(maps.Keys(storedInTask)))}
	for _, method := range cancelable {
		listed[taskPackage] = append(listed[taskPackage], "Context."+method)
	}
	for _, entry := range known {
		listed[entry.pkg] = append(listed[entry.pkg], strings.Fields(entry.names)...)
	}
	config := &packages.Config{Mode: packages.NeedName | packages.NeedTypes, Context: t.Context()}
	loaded, err := packages.Load(config, slices.Collect(maps.Keys(listed))...)
	if err != nil || packages.PrintErrors(loaded) > 0 || len(loaded) != len(listed) {
		t.Fatalf("%d of %d packages load: %v", len(loaded), len(listed), err)
	}
	for _, p := range loaded {
		for _, name := range listed[p.PkgPath] {
			if !exists(p.Types, name) {
				t.Errorf("%s has no %s", p.PkgPath, name)
			}
		}
	}
}

func exists(p *types.Package, name string) bool {
	first, method, isMethod := strings.Cut(name, ".")
	o := p.Scope().Lookup(first)
	if o == nil || !isMethod || method == "*" {
		return o != nil || name == "*"
	}
	o, _, _ = types.LookupFieldOrMethod(o.Type(), true, p, method)
	return o != nil
}
