// Package page tests the status page in headless Chromium: the one that
// LAB_CHROMIUM names, else the one on PATH.
//
// With -screenshot FILE, TestIncidentsShowOnThePage takes the manual's picture.
// With -pictures DIR, the tests leave pictures of other states of the page there.
package page
