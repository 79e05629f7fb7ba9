package state

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Edit is a write to an object.
type Edit struct {
	At      time.Time
	Manager string
}

// LastEdit is the latest write that the managed fields record, other than to a
// status. One that only removes fields leaves no record.
func LastEdit(meta *metav1.ObjectMeta) Edit {
	last := Edit{At: meta.CreationTimestamp.Time}
	for _, entry := range meta.ManagedFields {
		if entry.Subresource == "" && entry.Time != nil && (last.Manager == "" || !entry.Time.Time.Before(last.At)) {
			last = Edit{entry.Time.Time, entry.Manager}
		}
	}
	return last
}
