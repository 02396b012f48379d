package httpapi

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"rise.dev/rise/modules/apiserver/internal/pipeline"
)

func writeOne(out *stream, f *format, response *pipeline.Response) (err error) {
	if response.Value != nil {
		out.buffer, err = appendMarshalled(out.buffer, response.Value)
	} else {
		out.buffer, err = f.appendOne(out.buffer, *response.Item)
	}
	switch {
	case err != nil:
	case f.yaml:
		out.buffer, err = yaml.JSONToYAML(out.buffer)
	case f.pretty:
		var indented bytes.Buffer
		err = json.Indent(&indented, out.buffer, "", "  ")
		out.buffer = append(indented.Bytes(), '\n')
	default:
		out.buffer = append(out.buffer, '\n')
	}
	if err != nil {
		return err
	}
	return out.finish()
}

func writeList(out *stream, f *format, response *pipeline.Response) (err error) {
	if f.yaml {
		return writeYAMLList(out, f, response)
	}
	if out.buffer, err = f.appendListStart(out.buffer); err != nil {
		return err
	}
	first := true
	meta, err := response.List(func(items []pipeline.Item) (err error) {
		for _, item := range items {
			if !first {
				out.buffer = append(out.buffer, ',')
			}
			first = false
			if out.buffer, err = f.appendElement(out.buffer, item); err != nil {
				return err
			}
			if err := out.spill(); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	if out.buffer, err = f.appendListEnd(out.buffer, meta); err != nil {
		return err
	}
	out.buffer = append(out.buffer, '\n')
	return out.finish()
}

// writeYAMLList streams too: the elements come first, as one-element sequences that join into one, and then the rest.
func writeYAMLList(out *stream, f *format, response *pipeline.Response) error {
	key := "items:"
	if f.as == asTable {
		key = "rows:"
	}
	appendYAML := func(encoded []byte, err error) error {
		if err == nil {
			encoded, err = yaml.JSONToYAML(encoded)
		}
		out.buffer = append(out.buffer, encoded...)
		return err
	}
	empty := true
	meta, err := response.List(func(items []pipeline.Item) error {
		for _, item := range items {
			if empty {
				out.buffer, empty = append(out.buffer, key+"\n"...), false
			}
			element, err := f.appendElement([]byte{'['}, item)
			if err := appendYAML(append(element, ']'), err); err != nil {
				return err
			}
			if err := out.spill(); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	envelope, err := f.appendListStart(nil)
	if err != nil {
		return err
	}
	start := len(out.buffer)
	if err := appendYAML(f.appendListEnd(envelope, meta)); err != nil {
		return err
	}
	if placeholder := []byte("\n" + key + " []"); !empty {
		at := start + bytes.Index(out.buffer[start:], placeholder)
		out.buffer = slices.Delete(out.buffer, at, at+len(placeholder))
	}
	return out.finish()
}

func (s *Server) writeWatch(ctx context.Context, out *stream, f *format, response *pipeline.Response) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.Draining, cancel)()

	out.compressible = false
	if f.as == asMetadataList {
		f.as = asMetadata
	}
	if out.flush() != nil {
		return nil // the client has gone
	}
	err := response.Watch.Run(ctx, func(events []pipeline.Event) error {
		out.takeBuffer()
		for _, event := range events {
			encoded, err := f.appendEvent(out.buffer, event)
			if err != nil {
				return err
			}
			out.buffer = encoded
			if err := out.spill(); err != nil {
				return err
			}
		}
		return out.flush()
	})
	if err == nil || ctx.Err() != nil {
		return nil
	}
	out.buffer = f.appendErrorEvent(out.buffer, pipeline.StatusOf(err))
	_ = out.flush() // the watch is over either way
	return nil
}

func (f *format) appendEvent(dst []byte, event pipeline.Event) ([]byte, error) {
	if f.protobuf {
		encoded, err := protobufItem(event.Item)
		if err != nil {
			return nil, err
		}
		return appendFrame(dst, string(event.Type), encoded)
	}
	dst, err := f.appendOne(append(append(append(dst, `{"type":"`...), event.Type...), `","object":`...), event.Item)
	return append(dst, "}\n"...), err
}

// appendErrorEvent cannot fail: a Status always encodes.
func (f *format) appendErrorEvent(dst []byte, status metav1.Status) []byte {
	if f.protobuf {
		encoded, _ := enveloped(status.TypeMeta, &status)
		dst, _ = appendFrame(dst, "ERROR", encoded)
		return dst
	}
	dst, _ = appendMarshalled(append(dst, `{"type":"ERROR","object":`...), status)
	return append(dst, "}\n"...)
}
