package main

import (
	"io"
	"os"
	"runtime"

	"golang.org/x/term"

	"github.com/taloshealthexporter/talos-health-exporter/internal/report"
)

// maxWidth keeps prose readable on a wide terminal.
const maxWidth = 120

type printable interface {
	JSON(io.Writer) error
	Text(io.Writer, report.TextOptions) error
	Markdown(io.Writer, report.TextOptions) error
}

func printResult(f *flags, result printable, options report.TextOptions) error {
	switch f.output {
	case "json":
		return result.JSON(os.Stdout)
	case "markdown":
		return result.Markdown(os.Stdout, options)
	}
	if stdout := int(os.Stdout.Fd()); term.IsTerminal(stdout) {
		width, _, _ := term.GetSize(stdout)
		options.Colour, options.Width = terminalTakesColour(), min(width, maxWidth)
	}
	return result.Text(os.Stdout, options)
}

func terminalTakesColour() bool {
	// The old Windows console prints colour codes as they are.
	oldConsole := runtime.GOOS == "windows" && os.Getenv("WT_SESSION") == "" && os.Getenv("TERM") == ""
	return os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb" && !oldConsole
}
