// Package release holds the built exporter to what was released, from outside.
//
// testdata/released is the record of the release, which is never edited.
// testdata/golden is today's output, which `make update-goldens` rewrites.
package release
