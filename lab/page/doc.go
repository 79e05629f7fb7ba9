// Package page tests the status page in headless Chromium: the one that
// LAB_CHROMIUM names, else the one on PATH.
//
// To take the manual's screenshot again, from the exporter on the lab:
//
//	go test ./page -run TestIncidents -screenshot ../../docs/status-page.png
//
// With -pictures DIR, the tests leave pictures of other states of the page there.
package page
