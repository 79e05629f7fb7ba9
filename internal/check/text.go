package check

import (
	"fmt"
	"strings"
)

// ListSome names the first few of total things.
func ListSome(names []string, total, limit int) string {
	text := strings.Join(names[:min(len(names), limit)], ", ")
	if total > limit {
		text += fmt.Sprintf(" and %d more", total-limit)
	}
	return text
}

// Mebibytes words a size.
func Mebibytes[T int64 | uint64](bytes T) string {
	return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20))
}
