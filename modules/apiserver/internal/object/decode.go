package object

import (
	"cmp"
	"fmt"
	"maps"

	"github.com/go-json-experiment/json"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Decode reads an object from JSON. The problems are what strict field validation refuses:
// repeated fields, and unknown fields of metadata.
func Decode(data []byte) (obj *Object, problems []string, err error) {
	content := map[string]any{}
	var meta *metav1.ObjectMeta
	duplicates, err := parse(data, func(p *parser) error {
		return p.members(func(name string) error {
			if name != "metadata" || meta != nil {
				return p.member(content, name)
			}
			text, err := p.decoder.ReadValue()
			if err != nil {
				return err
			}
			meta = new(metav1.ObjectMeta)
			return json.Unmarshal(text, meta, json.RejectUnknownMembers(true))
		})
	})
	if _, repeated := content["metadata"]; err != nil || repeated {
		// Going through a map is slower, but words what is wrong with metadata as Kubernetes does.
		meta = nil
		if content, duplicates, err = ParseMap(data); err != nil {
			return nil, nil, err
		}
	}
	if obj, problems, err = FromMap(content); err != nil {
		return nil, nil, err
	}
	if meta != nil {
		obj.ObjectMeta = *meta
	}
	return obj, append(duplicates, problems...), nil
}

// FromMap makes an object of a tree. It shares the tree's values, but leaves the tree as it is.
// The problems name unknown fields of metadata.
func FromMap(content map[string]any) (obj *Object, problems []string, err error) {
	obj = &Object{Fields: maps.Clone(content)}
	for name, into := range map[string]*string{"apiVersion": &obj.APIVersion, "kind": &obj.Kind} {
		var isString bool
		if *into, isString = content[name].(string); !isString && content[name] != nil {
			return nil, nil, fmt.Errorf("%s must be a string", name)
		}
		delete(obj.Fields, name)
	}
	delete(obj.Fields, "metadata")
	if content["metadata"] == nil || readCommonMetadata(content["metadata"], &obj.ObjectMeta) {
		return obj, nil, nil
	}

	meta, _, unknown, err := objectmeta.GetObjectMetaWithOptions(content, objectmeta.ObjectMetaOptions{ReturnUnknownFieldPaths: true})
	if err != nil {
		return nil, nil, err
	}
	obj.ObjectMeta = *meta
	return obj, UnknownFields(unknown), nil
}

// UnknownFields words the paths of unknown fields as problems.
func UnknownFields(paths []string) []string {
	for i, path := range paths {
		paths[i] = `unknown field "` + path + `"`
	}
	return paths
}

// readCommonMetadata reports whether metadata held only the usual fields, well formed.
func readCommonMetadata(metadata any, meta *metav1.ObjectMeta) bool {
	fields, ok := metadata.(map[string]any)
	for name, value := range fields {
		text, isText := value.(string)
		switch ok = isText; name {
		case "name":
			meta.Name = text
		case "generateName":
			meta.GenerateName = text
		case "namespace":
			meta.Namespace = text
		case "uid":
			meta.UID = types.UID(text)
		case "resourceVersion":
			meta.ResourceVersion = text
		case "creationTimestamp":
			ok = isText && text != "" && meta.CreationTimestamp.UnmarshalQueryParameter(text) == nil
		case "generation":
			meta.Generation, ok = value.(int64)
		case "labels":
			meta.Labels, ok = stringValues(value)
		case "annotations":
			meta.Annotations, ok = stringValues(value)
		default:
			ok = false
		}
		if !ok {
			break
		}
	}
	return ok
}

func stringValues(value any) (map[string]string, bool) {
	values, ok := value.(map[string]any)
	strings := make(map[string]string, len(values))
	for key, value := range values {
		if strings[key], ok = value.(string); !ok {
			break
		}
	}
	return strings, ok
}

// Identity is the start of a stored body's metadata.
type Identity struct {
	UID    types.UID
	Labels map[string]string
}

// StoredIdentity reads a stored body only as far as its labels.
func StoredIdentity(body []byte) (identity Identity, err error) {
	_, err = parse(body, func(p *parser) error {
		return p.members(func(string) error { // metadata comes first
			return cmp.Or(p.members(func(name string) error {
				switch name {
				case "uid":
					value, err := p.decoder.ReadToken()
					identity.UID = types.UID(value.String())
					return err
				case "labels":
					value, err := p.value()
					identity.Labels, _ = stringValues(value)
					return cmp.Or(err, errStop)
				case "annotations", "managedFields": // these follow labels
					return errStop
				default:
					return p.decoder.SkipValue()
				}
			}), errStop)
		})
	})
	return identity, err
}

// StoredMetadata cuts a stored body down to its metadata. The result is a stored body too.
func StoredMetadata(body []byte) ([]byte, error) {
	var end int64
	_, err := parse(body, func(p *parser) error {
		return p.members(func(string) error {
			if err := p.decoder.SkipValue(); err != nil {
				return err
			}
			end = p.decoder.InputOffset()
			return errStop
		})
	})
	return append(body[:end:end], '}'), err
}
