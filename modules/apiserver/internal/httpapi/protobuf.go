package httpapi

import (
	"encoding/binary"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"

	"rise.dev/rise/modules/apiserver/internal/pipeline"
)

const (
	protobufMagic = "k8s\x00"
	// Every list type has its metadata in field 1 and its items in field 2.
	listMetaTag, listItemTag = 1<<3 | 2, 2<<3 | 2
)

type message interface{ Marshal() ([]byte, error) }

// messageOf passes an item through its Go type.
func messageOf(item pipeline.Item) (message, error) {
	value, ok := item.Version.Schema.NewValue().(message)
	if !ok {
		return nil, fmt.Errorf("%s has no protobuf form", item.Version.Type.Kind)
	}
	return value, json.Unmarshal(item.AppendJSON(nil), value)
}

func envelope(kind metav1.TypeMeta, raw []byte) ([]byte, error) {
	encoded, err := (&runtime.Unknown{TypeMeta: runtime.TypeMeta{APIVersion: kind.APIVersion, Kind: kind.Kind}, Raw: raw}).Marshal()
	return append([]byte(protobufMagic), encoded...), err
}

func enveloped(kind metav1.TypeMeta, value message) ([]byte, error) {
	raw, err := value.Marshal()
	if err != nil {
		return nil, err
	}
	return envelope(kind, raw)
}

func protobufItem(item pipeline.Item) ([]byte, error) {
	value, err := messageOf(item)
	if err != nil {
		return nil, err
	}
	return enveloped(item.Version.Type, value)
}

func appendField(dst []byte, tag byte, value message) ([]byte, error) {
	raw, err := value.Marshal()
	return append(binary.AppendUvarint(append(dst, tag), uint64(len(raw))), raw...), err
}

// protobufList holds the whole page, since its length has to come first.
func protobufList(response *pipeline.Response) ([]byte, error) {
	var raw []byte
	meta, err := response.List(func(items []pipeline.Item) error {
		for _, item := range items {
			value, err := messageOf(item)
			if err == nil {
				raw, err = appendField(raw, listItemTag, value)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil {
		raw, err = appendField(raw, listMetaTag, &meta)
	}
	if err != nil {
		return nil, err
	}
	return envelope(metav1.TypeMeta{APIVersion: response.Version.Type.APIVersion, Kind: response.Version.Kind.Names.ListKind}, raw)
}

func writeProtobuf(out *stream, response *pipeline.Response) (err error) {
	switch status, isStatus := response.Value.(*metav1.Status); {
	case isStatus:
		out.buffer, err = enveloped(status.TypeMeta, status)
	case response.List != nil:
		out.buffer, err = protobufList(response)
	case response.Item != nil:
		out.buffer, err = protobufItem(*response.Item)
	default:
		err = pipeline.ErrNotAcceptable
	}
	if err != nil {
		return err
	}
	return out.finish()
}

// appendFrame appends a watch event, after its length.
func appendFrame(dst []byte, eventType string, object []byte) ([]byte, error) {
	event, err := (&metav1.WatchEvent{Type: eventType, Object: runtime.RawExtension{Raw: object}}).Marshal()
	return append(binary.BigEndian.AppendUint32(dst, uint32(len(event))), event...), err
}
