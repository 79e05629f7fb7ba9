package client

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
)

const maxRetryAfter = time.Minute

// ErrBadStream is in the error of a watch that sent what cannot be decoded.
var ErrBadStream = errors.New("the stream cannot be read")

// A StatusError is an answer other than 200.
type StatusError struct {
	Code       int
	Message    string
	retryAfter time.Duration
}

func (e *StatusError) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("%d %s: %s", e.Code, http.StatusText(e.Code), e.Message), ": ")
}

func statusError(status metav1.Status) error {
	refusal := &StatusError{Code: int(status.Code), Message: status.Message}
	if status.Details != nil {
		refusal.retryAfter = time.Duration(status.Details.RetryAfterSeconds) * time.Second
	}
	return refusal
}

// StatusCode returns the HTTP status behind an error, or 0 if no answer came.
func StatusCode(err error) int {
	if status, ok := errors.AsType[*StatusError](err); ok {
		return status.Code
	}
	return 0
}

// IsUnknownVersion recognises a resource version that the server no longer has, or has not reached.
func IsUnknownVersion(err error) bool {
	code := StatusCode(err)
	return code == http.StatusGone || code == http.StatusGatewayTimeout && strings.Contains(err.Error(), "Too large resource version")
}

// RetryAfter is how long the server asked to be left alone.
func RetryAfter(err error) time.Duration {
	if status, ok := errors.AsType[*StatusError](err); ok {
		return min(status.retryAfter, maxRetryAfter)
	}
	return 0
}

// A cleanError has text that is safe to show, and still unwraps to its cause.
type cleanError struct {
	text  string
	cause error
}

func (e *cleanError) Error() string { return e.text }
func (e *cleanError) Unwrap() error { return e.cause }

// Failure words an error for a view: what failed, if given, and why.
func Failure(what string, cause error) error {
	text := cause.Error()
	if what != "" {
		text = what + ": " + text
	}
	return &cleanError{text: redact.Text(text), cause: cause}
}
