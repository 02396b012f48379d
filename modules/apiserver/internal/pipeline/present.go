package pipeline

import (
	"context"
	"fmt"

	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/store"
)

// Item is an object as a client is to see it, still encoded.
type Item struct {
	Version  *registry.Version
	Revision store.Revision
	// Body is in the stored form, and is shared.
	Body []byte
	// Extra holds more members of metadata, already encoded.
	Extra []byte
}

// ResourceVersion is the revision as clients write it.
func (i Item) ResourceVersion() string { return formatRevision(i.Revision) }

// AppendJSON appends the whole object, without parsing it.
func (i Item) AppendJSON(dst []byte) []byte {
	return object.Splice(dst, i.Version.Type, i.ResourceVersion(), i.Extra, i.Body)
}

// Object parses the item.
func (i Item) Object() (*object.Object, error) { return i.Part(nil) }

// Part parses the selected parts of the item, or all of it if wanted is nil.
func (i Item) Part(wanted object.Paths) (obj *object.Object, err error) {
	if wanted == nil {
		obj, _, err = object.Decode(i.Body)
	} else {
		obj, err = object.DecodePart(i.Body, wanted)
	}
	if err != nil {
		return nil, fmt.Errorf("a stored %s cannot be read: %w", i.Version.Type.Kind, err)
	}
	obj.TypeMeta, obj.ResourceVersion = i.Version.Type, i.ResourceVersion()
	return obj, nil
}

// storing returns the kind whose object a record is: kind itself, unless that is a view.
func storing(kind *registry.Kind, key store.Key) *registry.Kind {
	if kind.View == nil {
		return kind
	}
	_, namespace, name := key.Split()
	base, _, _ := kind.Base(namespace, name)
	return base
}

// open returns a record's body in clear.
func (p *Pipeline) open(kind *registry.Kind, record *store.Record) ([]byte, error) {
	if !kind.Sealed {
		return record.Body, nil
	}
	return p.Sealer.Open(string(record.Key), record.Body)
}

// load parses a record in the version that it is stored in, under today's schema of that version.
func (p *Pipeline) load(kind *registry.Kind, record *store.Record) (*object.Object, *registry.Version, error) {
	version := kind.Version(record.Version)
	if version == nil {
		// The version has left the definition. Without a converter, all versions are one format.
		if version = kind.Storage; kind.Converter != nil {
			version = &registry.Version{Name: record.Version, Kind: kind, Schema: registry.Opaque{Schema: version.Schema}, Type: version.Type}
			version.Type.APIVersion = version.GroupVersion().String()
		}
	}
	body, err := p.open(kind, record)
	if err != nil {
		return nil, nil, err
	}
	obj, err := Item{Version: version, Revision: record.Revision, Body: body}.Object()
	if err == nil && record.Shape != version.Schema.Shape() {
		_, err = version.Coerce(obj)
	}
	return obj, version, err
}

// show turns loaded objects, in place, into what a version's clients see.
func show(ctx context.Context, version *registry.Version, objects []*object.Object) error {
	view := version.Kind.View
	if view == nil {
		return version.Kind.Convert(ctx, objects, version)
	}
	for i, base := range objects {
		var err error
		if objects[i], err = view.Present(base); err != nil {
			return err
		}
	}
	return nil
}

// servesAsStored reports whether loading and showing a record would give back its very bytes.
func servesAsStored(version *registry.Version, record *store.Record) bool {
	kind := version.Kind
	if kind.View != nil || record.Shape != version.Schema.Shape() {
		return false
	}
	if record.Version == version.Name {
		return true
	}
	stored := kind.Version(record.Version)
	return kind.Converter == nil && stored != nil && stored.Schema.Shape() == record.Shape
}

// present gives the records as a version's clients see them. Those that need converting are converted together.
func (p *Pipeline) present(ctx context.Context, version *registry.Version, records []store.Record) ([]Item, error) {
	items := make([]Item, len(records))
	var parsed []*object.Object
	var places []int
	for i := range records {
		record := &records[i]
		items[i] = Item{Version: version, Revision: record.Revision}
		var err error
		if servesAsStored(version, record) {
			items[i].Body, err = p.open(version.Kind, record)
		} else {
			var obj *object.Object
			obj, _, err = p.load(storing(version.Kind, record.Key), record)
			parsed, places = append(parsed, obj), append(places, i)
		}
		if err != nil {
			return nil, err
		}
	}
	if len(parsed) == 0 {
		return items, nil
	}
	if err := show(ctx, version, parsed); err != nil {
		return nil, err
	}
	for i, place := range places {
		var err error
		if items[place].Body, err = parsed[i].AppendStored(make([]byte, 0, len(records[place].Body)+128)); err != nil {
			return nil, err
		}
	}
	return items, nil
}

func (p *Pipeline) presentOne(ctx context.Context, version *registry.Version, record *store.Record) (Item, error) {
	items, err := p.present(ctx, version, []store.Record{*record})
	if err != nil {
		return Item{}, err
	}
	return items[0], nil
}
