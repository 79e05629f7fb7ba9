package main

import (
	"errors"
	"io"
	"runtime"
	"strings"
	"testing"
)

func TestWorkIsGivenUpPastTheMemoryCap(t *testing.T) {
	if err := withinMemory(memoryCap, func() error { return io.EOF }); !errors.Is(err, io.EOF) {
		t.Errorf("got %v", err)
	}
	err := withinMemory(16<<20, func() error {
		held := make([]byte, 32<<20)
		<-t.Context().Done()
		runtime.KeepAlive(held)
		return nil
	})
	if err == nil || !strings.Contains(err.Error(), "more than 16 MiB") {
		t.Errorf("got %v", err)
	}
}
