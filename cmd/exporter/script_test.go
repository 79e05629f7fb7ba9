package main

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// TestScripts holds the output to the goldens in testdata/script, which -update rewrites.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{Dir: "testdata/script", UpdateScripts: *update, RequireExplicitExec: true})
}
