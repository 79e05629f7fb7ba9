package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"time"

	"github.com/go-kit/log"
	sloggokit "github.com/tjhop/slog-gokit"
	"google.golang.org/grpc/grpclog"
	"k8s.io/klog/v2"

	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
)

var logLevels = map[string]slog.Level{"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError}

// newLogger writes through go-kit/log, and cleans every value on the way:
// errors quote the cluster, and libraries log what they like.
func newLogger(w io.Writer, format string, level slog.Level) *slog.Logger {
	output := log.NewLogfmtLogger(log.NewSyncWriter(w))
	if format == "json" {
		output = log.NewJSONLogger(log.NewSyncWriter(w))
	}
	return slog.New(sloggokit.NewGoKitHandler(log.LoggerFunc(func(pairs ...any) error {
		cleaned := make([]any, len(pairs))
		for i, item := range pairs {
			cleaned[i] = cleanValue(item)
		}
		return output.Log(cleaned...)
	}), level))
}

func cleanValue(item any) any {
	if value, is := item.(slog.Value); is {
		item = value.Resolve().Any()
	}
	switch value := item.(type) {
	case bool, int, int64, uint64, float64:
		return value
	case time.Time:
		return value.UTC().Format("2006-01-02T15:04:05.000Z")
	case []byte:
		return redact.Text(string(value))
	default:
		return redact.Text(fmt.Sprint(value))
	}
}

// routeLibraryLogs leaves no other way to standard error.
func routeLibraryLogs(logger *slog.Logger) {
	slog.SetDefault(logger)
	klog.SetSlogLogger(logger.With("component", "client-go"))
	// gRPC writes its errors to the writer of warnings too.
	grpclog.SetLoggerV2(grpclog.NewLoggerV2(io.Discard, grpcLines{logger.With("component", "grpc")}, io.Discard))
}

// grpcLines logs lines of the form "DATE TIME LEVEL: message".
type grpcLines struct{ logger *slog.Logger }

func (g grpcLines) Write(line []byte) (int, error) {
	prefix, message, _ := strings.Cut(string(line), ": ")
	level := slog.LevelError
	if strings.HasSuffix(prefix, "WARNING") {
		// It warns of each failed dial, which the Talos source reports once.
		level = slog.LevelDebug
	}
	g.logger.Log(context.Background(), level, message)
	return len(line), nil
}
