package kube

import "sync"

const maxInterned = 1 << 15

// interned stands in for package unique, which forgets a string at the next
// collection unless a handle to it is kept, and views hold plain strings.
var interned = struct {
	sync.Mutex
	strings map[string]string
}{strings: map[string]string{}}

// intern returns a shared copy of a short string that many objects repeat.
func intern(text string) string {
	interned.Lock()
	defer interned.Unlock()
	if shared, ok := interned.strings[text]; ok {
		return shared
	}
	if len(interned.strings) >= maxInterned {
		clear(interned.strings)
	}
	interned.strings[text] = text
	return text
}

func internLabels(labels map[string]string) map[string]string {
	if len(labels) == 0 {
		return nil
	}
	shared := make(map[string]string, len(labels))
	for key, value := range labels {
		shared[intern(key)] = intern(value)
	}
	return shared
}
