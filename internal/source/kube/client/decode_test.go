package client

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
)

func encodeProtobuf(t testing.TB, object runtime.Object) []byte {
	data, err := runtime.Encode(protobuf.NewSerializer(nil, nil), object)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestProtobufList(t *testing.T) {
	data := encodeProtobuf(t, &corev1.NodeList{
		ListMeta: metav1.ListMeta{ResourceVersion: "7", Continue: "more"},
		Items:    []corev1.Node{{ObjectMeta: metav1.ObjectMeta{Name: "a"}}, {ObjectMeta: metav1.ObjectMeta{Name: "b"}}},
	})
	read := func(data []byte) (names []string, metadata metav1.ListMeta, err error) {
		metadata, err = protobufFormat.readList(bytes.NewReader(data), func(item []byte) error {
			var node corev1.Node
			err := node.Unmarshal(item)
			names = append(names, node.Name)
			return err
		})
		return names, metadata, err
	}
	names, metadata, err := read(data)
	if err != nil || !slices.Equal(names, []string{"a", "b"}) || metadata.Continue != "more" {
		t.Fatalf("got %v, %+v, %v", names, metadata, err)
	}
	for length := range data {
		if names, _, err := read(data[:length]); err == nil && len(names) < 2 {
			t.Errorf("cut to %d bytes, it passed for a list of %v", length, names)
		}
	}
}

func TestOversizedFrameIsRefused(t *testing.T) {
	err := protobufFormat.readWatch(bytes.NewReader([]byte{0xff, 0xff, 0xff, 0xff}), nil)
	if err == nil || !strings.Contains(err.Error(), "over the limit") {
		t.Errorf("got %v", err)
	}
}
