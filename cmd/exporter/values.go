package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/alecthomas/kingpin/v2"
	"github.com/blang/semver/v4"
	"github.com/prometheus/common/model"

	"github.com/taloshealthexporter/talos-health-exporter/internal/config"
)

// checkedValue is a kingpin.Value whose error names its flag, as kingpin's own do not.
type checkedValue struct {
	flag, want string
	repeatable bool
	set        func(text string) (valid bool)
}

func (v checkedValue) Set(text string) error {
	if !v.set(text) {
		return fmt.Errorf("--%s: want %s, got %q", v.flag, v.want, text)
	}
	return nil
}

func (v checkedValue) String() string     { return "" }
func (v checkedValue) IsCumulative() bool { return v.repeatable }

// durationFlag has no default if fallback is zero.
func durationFlag(app *kingpin.Application, target *time.Duration, fallback time.Duration, name, help string) {
	flag := app.Flag(name, help)
	if fallback > 0 {
		flag.Default(model.Duration(fallback).String())
	} else {
		flag.PlaceHolder("DURATION")
	}
	flag.SetValue(checkedValue{flag: name, want: config.DurationSyntax, set: func(text string) (valid bool) {
		*target, valid = config.ParseDuration(text)
		return valid
	}})
}

func countFlag(app *kingpin.Application, target *int, fallback int, name, help string) {
	app.Flag(name, help).Default(strconv.Itoa(fallback)).SetValue(checkedValue{flag: name, want: "a whole number, 1 or more", set: func(text string) bool {
		number, err := strconv.Atoi(text)
		*target = number
		return err == nil && number > 0
	}})
}

// versionFlag takes 1.13, 1.13.9 or v1.13.9, and stores it with no v.
func versionFlag(app *kingpin.Application, target *string, name, help string) {
	app.Flag(name, help).PlaceHolder("VERSION").SetValue(checkedValue{flag: name, want: "a version such as 1.13.9", set: func(text string) bool {
		version, err := semver.ParseTolerant(text)
		*target = strings.TrimPrefix(strings.TrimSpace(text), "v")
		return err == nil && version.Major == 1 && version.Minor > 0
	}})
}

// choiceFlag has its first choice as the default.
func choiceFlag(app *kingpin.Application, target *string, name, help string, choices ...string) *kingpin.FlagClause {
	listed := strings.Join(choices, ", ")
	flag := app.Flag(name, help+" One of: "+listed+".").Default(choices[0]).HintOptions(choices...)
	flag.SetValue(checkedValue{flag: name, want: "one of " + listed, set: func(text string) bool {
		*target = text
		return slices.Contains(choices, text)
	}})
	return flag
}

func listFlag(app *kingpin.Application, target *[]string, name, help string) {
	app.Flag(name, help+" Takes commas, or repeats.").PlaceHolder("ADDRESS").SetValue(checkedValue{flag: name, repeatable: true, set: func(text string) bool {
		*target = append(*target, strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })...)
		return true
	}})
}
