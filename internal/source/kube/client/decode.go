package client

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Each item of a list is decoded as it arrives. rest.RESTClient holds a whole page,
// twice over: in BenchmarkOutage that raised the peak heap by some 7 MiB with pods of
// 4 KiB, and by 25 MiB with pods of 32 KiB. It also reads a body of any size, and
// reports a watch that was cut or timed out as one that ended well.

const (
	acceptProtobuf = runtime.ContentTypeProtobuf + ", " + runtime.ContentTypeJSON
	// maxObjectBytes is several times what etcd will store.
	maxObjectBytes = 16 << 20
	protobufMagic  = "k8s\x00"

	// Field numbers of runtime.Unknown, and of every list.
	envelopeRawField  = 2
	listMetadataField = 1
	listItemsField    = 2
)

var errNotProtobuf = errors.New("the answer is not Kubernetes protobuf")

// A format is how a response is encoded.
type format int

const (
	jsonFormat format = iota
	protobufFormat
)

func formatOf(contentType string) format {
	if strings.HasPrefix(contentType, runtime.ContentTypeProtobuf) {
		return protobufFormat
	}
	return jsonFormat
}

// A message is an API type, with its generated protobuf decoder.
type message interface {
	Unmarshal(data []byte) error
}

// decode reads an object that stands alone, which protobuf wraps in an envelope.
func (f format) decode(data []byte, into message) error {
	if f == protobufFormat {
		wrapped, ok := bytes.CutPrefix(data, []byte(protobufMagic))
		if !ok {
			return errNotProtobuf
		}
		var envelope runtime.Unknown
		if err := envelope.Unmarshal(wrapped); err != nil {
			return err
		}
		data = envelope.Raw
	}
	return f.decodeBare(data, into)
}

func (f format) decodeBare(data []byte, into message) error {
	if f == protobufFormat {
		return into.Unmarshal(data)
	}
	return json.Unmarshal(data, into)
}

// readList calls item with each item of a list, valid until it returns.
func (f format) readList(body io.Reader, item func(data []byte) error) (metav1.ListMeta, error) {
	read := readJSONList
	if f == protobufFormat {
		read = readProtobufList
	}
	metadata, err := read(body, item)
	if err == nil && metadata.ResourceVersion == "" {
		err = errors.New("the answer is not a Kubernetes list")
	}
	return metadata, err
}

func readJSONList(body io.Reader, item func([]byte) error) (metav1.ListMeta, error) {
	var list struct {
		Metadata metav1.ListMeta   `json:"metadata"`
		Items    []json.RawMessage `json:"items"`
	}
	if err := json.NewDecoder(body).Decode(&list); err != nil {
		return list.Metadata, err
	}
	for _, data := range list.Items {
		if err := item(data); err != nil {
			return list.Metadata, err
		}
	}
	return list.Metadata, nil
}

func readProtobufList(body io.Reader, item func([]byte) error) (metadata metav1.ListMeta, err error) {
	magic := make([]byte, len(protobufMagic))
	if _, err := io.ReadFull(body, magic); err != nil {
		return metadata, err
	}
	if string(magic) != protobufMagic {
		return metadata, errNotProtobuf
	}
	var buffer bytes.Buffer
	err = readFields(body, func(number protowire.Number, list *io.LimitedReader) error {
		if number != envelopeRawField {
			return nil
		}
		return readFields(list, func(number protowire.Number, value *io.LimitedReader) error {
			data, err := readExactly(&buffer, value, value.N)
			switch {
			case err != nil:
				return err
			case number == listMetadataField:
				return metadata.Unmarshal(data)
			case number == listItemsField:
				return item(data)
			}
			return nil
		})
	})
	return metadata, err
}

// readFields walks a protobuf message whose fields all have a length.
func readFields(message io.Reader, field func(protowire.Number, *io.LimitedReader) error) error {
	reader := bufio.NewReader(message)
	for {
		tag, err := binary.ReadUvarint(reader)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		number, kind := protowire.DecodeTag(tag)
		length, err := binary.ReadUvarint(reader)
		if err != nil {
			return err
		}
		if kind != protowire.BytesType || int64(length) < 0 {
			return errNotProtobuf
		}
		value := &io.LimitedReader{R: reader, N: int64(length)}
		if err := field(number, value); err != nil {
			return err
		}
		if _, err := io.CopyN(io.Discard, value, value.N); err != nil {
			return io.ErrUnexpectedEOF
		}
	}
}

func readExactly(buffer *bytes.Buffer, from io.Reader, length int64) ([]byte, error) {
	if length > maxObjectBytes {
		return nil, fmt.Errorf("an object of %d bytes is over the limit of %d", length, maxObjectBytes)
	}
	buffer.Reset()
	buffer.Grow(int(length) + bytes.MinRead)
	_, err := io.CopyN(buffer, from, length)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return buffer.Bytes(), err
}

// readWatch calls handle with each event, until the server ends the watch.
func (f format) readWatch(body io.Reader, handle func(*metav1.WatchEvent) error) error {
	decoder := json.NewDecoder(body)
	for {
		var event metav1.WatchEvent
		var err error
		if f == protobufFormat {
			err = readFrame(body, &event)
		} else {
			err = decoder.Decode(&event)
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := handle(&event); err != nil {
			return err
		}
	}
}

func readFrame(body io.Reader, into message) error {
	var length uint32
	if err := binary.Read(body, binary.BigEndian, &length); err != nil {
		return err
	}
	data, err := readExactly(new(bytes.Buffer), body, int64(length))
	if err != nil {
		return err
	}
	return into.Unmarshal(data)
}
