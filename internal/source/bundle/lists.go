package bundle

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
)

// maxItem is above the largest object that etcd stores.
const maxItem = 2 << 20

// listReader cuts the lists that Kubernetes prints into their items, by their
// indentation. Decoding a list whole would take many times its size in memory,
// and a dump has logs between its lists.
type listReader struct {
	item func(text []byte, isJSON bool) error
	// log returns where a container's log goes.
	log func(namespace, pod, container string) io.Writer

	inJSON, inYAML bool
	// text is the item so far, and indent that of its first line.
	text   []byte
	indent int
}

var (
	errListCutOff = errors.New("it is cut off within a list")
	errLogCutOff  = errors.New("it is cut off within a log")
)

func (l *listReader) read(r io.Reader) error {
	var (
		lines = bufio.NewReaderSize(r, 64<<10)
		end   []byte
		log   io.Writer
	)
	for continued := false; ; {
		line, err := lines.ReadSlice('\n')
		var failure error
		switch trimmed := bytes.TrimRight(line, "\r\n"); {
		case log != nil:
			// A log that lacks its last newline shares that line with the marker.
			if last, found := bytes.CutSuffix(trimmed, end); found {
				_, _ = log.Write(last)
				log = nil
			} else {
				_, _ = log.Write(line)
			}
		case len(line) == 0:
		case continued:
			failure = l.extend(line)
		case bytes.HasPrefix(line, []byte("==== START logs for container ")):
			var container, pod []byte
			_, _ = fmt.Sscanf(string(line), "==== START logs for container %s of pod %s", &container, &pod)
			namespace, name, _ := bytes.Cut(pod, []byte{'/'})
			failure = l.endYAML()
			log, end = l.log(string(namespace), string(name), string(container)), bytes.Replace(trimmed, []byte("START"), []byte("END"), 1)
		default:
			failure = l.add(line)
		}
		switch continued = errors.Is(err, bufio.ErrBufferFull); {
		case failure != nil:
			return failure
		case errors.Is(err, io.EOF) && log != nil:
			return errLogCutOff
		case errors.Is(err, io.EOF) && (l.inJSON || l.inYAML):
			return errListCutOff
		case errors.Is(err, io.EOF):
			return nil
		case err != nil && !continued:
			return err
		}
	}
}

func (l *listReader) add(line []byte) error {
	content := string(bytes.TrimSpace(line[:min(len(line), 64)]))
	indent := len(line) - len(bytes.TrimLeft(line, " \t"))
	switch {
	case l.inJSON && len(l.text) == 0:
		if l.inJSON = content == "{" || content == ""; content == "{" {
			l.text, l.indent = append(l.text, line...), indent
		}
	case l.inJSON && indent == l.indent && (content == "}" || content == "},"):
		l.text = append(l.text, '}')
		return l.endItem()
	case l.inJSON, l.inYAML && (indent > 0 || content == ""):
		return l.extend(line)
	case l.inYAML && bytes.HasPrefix(line, []byte("- ")):
		err := l.endItem()
		l.text = append(append(l.text, ' '), line[1:]...)
		return err
	default:
		err := l.endYAML()
		l.inJSON, l.inYAML = content == `"items": [`, content == "items:"
		return err
	}
	return nil
}

func (l *listReader) extend(line []byte) error {
	if len(l.text) > maxItem {
		return fmt.Errorf("an object is larger than %d MiB", maxItem>>20)
	}
	if len(l.text) > 0 {
		l.text = append(l.text, line...)
	}
	return nil
}

func (l *listReader) endYAML() error {
	if !l.inYAML {
		return nil
	}
	l.inYAML = false
	return l.endItem()
}

func (l *listReader) endItem() error {
	text := l.text
	if l.text = l.text[:0]; len(text) == 0 {
		return nil
	}
	return l.item(text, l.inJSON)
}
