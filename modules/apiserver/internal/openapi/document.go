package openapi

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"

	"github.com/klauspost/compress/s2"

	"rise.dev/rise/modules/apiserver/internal/registry"
)

// format is a dialect and an encoding.
type format struct {
	*dialect

	protobuf bool
}

// part is what one kind, or one shared model, adds to a document.
type part struct {
	// In JSON, paths and schemas are members of those two objects. In protobuf, schemas is a whole
	// document with both, since messages that follow one another are read as one.
	paths, schemas packed
	// models are the shared ones that it refers to, directly or not.
	models []string
}

func (p *part) size() int64 { return int64(len(p.paths) + len(p.schemas)) }

// packed is compressed text, or nil for none.
type packed []byte

func pack(text []byte) packed {
	if len(text) == 0 {
		return nil
	}
	return slices.Clone(s2.Encode(nil, text)) // the encoder's buffer has room for the worst case
}

func (f format) newPart(paths, schemas []byte, models []string) (*part, error) {
	if !f.protobuf {
		return &part{paths: pack(paths), schemas: pack(schemas), models: models}, nil
	}
	message, err := f.toProtobuf(slices.Concat([]byte(f.opening+pathsOpening), paths, []byte(f.schemasOpening), schemas, []byte(f.closing)))
	return &part{schemas: pack(message), models: models}, err
}

func (f format) key(name string) string { return fmt.Sprintf("%t %t %s", f.v2, f.protobuf, name) }

func (f format) kindPart(version *registry.Version, describe func(*registry.Version) (*description, error)) (*part, error) {
	described, err := describe(version)
	if err != nil {
		return nil, err
	}
	paths, err := members(f.paths(version, described))
	if err != nil {
		return nil, err
	}
	return f.newPart(paths, described.schemas, f.models.closure(described.uses))
}

func (f format) buildKind(version *registry.Version) (*part, error) {
	built, err := f.kindPart(version, f.describe)
	if err != nil && version.Kind.Origin != "" {
		// One definition must not take away the document that it shares with others.
		slog.Warn("a kind is published without its schema", "kind", version.Type.GroupVersionKind(), "error", err)
		built, err = f.kindPart(version, f.describeAsOpaque)
	}
	if err != nil {
		return nil, fmt.Errorf("describing %s: %w", version.Type.GroupVersionKind(), err)
	}
	return built, nil
}

func (f format) buildModel(name string) (*part, error) {
	schemas, err := f.models.encode(name)
	if err != nil {
		return nil, err
	}
	return f.newPart(nil, schemas, nil)
}

// assemble returns the document about some versions of kinds.
func (h *Handler) assemble(ctx context.Context, f format, versions []*registry.Version) (io.ReadSeeker, error) {
	var paths, schemas []packed
	models := map[string]bool{}
	add := func(name string, build func() (*part, error)) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		found, err := h.parts.get(f.key(name), build)
		if err != nil {
			return err
		}
		if found.paths != nil {
			paths = append(paths, found.paths)
		}
		schemas = append(schemas, found.schemas)
		for _, model := range found.models {
			models[model] = true
		}
		return nil
	}
	for _, version := range versions {
		if err := add(identity(version), func() (*part, error) { return f.buildKind(version) }); err != nil {
			return nil, err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(models)) {
		if err := add(name, func() (*part, error) { return f.buildModel(name) }); err != nil {
			return nil, err
		}
	}
	return f.join(paths, schemas)
}

func (f format) join(paths, schemas []packed) (io.ReadSeeker, error) {
	preamble, err := members(f.preamble())
	if err != nil {
		return nil, err
	}
	opening := f.opening + string(preamble) + "," + pathsOpening
	if f.protobuf {
		head, err := f.toProtobuf([]byte(opening + f.schemasOpening + f.closing))
		if err != nil {
			return nil, err
		}
		return concatenate(append([]packed{pack(head)}, schemas...))
	}
	return concatenate(slices.Concat(
		[]packed{pack([]byte(opening))}, withCommas(paths), []packed{pack([]byte(f.schemasOpening))}, withCommas(schemas), []packed{pack([]byte(f.closing))},
	))
}

func withCommas(pieces []packed) []packed {
	comma := pack([]byte(","))
	var joined []packed
	for i, piece := range pieces {
		if i > 0 {
			joined = append(joined, comma)
		}
		joined = append(joined, piece)
	}
	return joined
}

// unpacker reads pieces as one text, with one of them unpacked at a time.
type unpacker struct {
	pieces []packed
	ends   []int64
	// text is what pieces[current] holds.
	current int
	text    []byte
}

func concatenate(pieces []packed) (io.ReadSeeker, error) {
	u, total := &unpacker{pieces: pieces, current: -1}, int64(0)
	for _, piece := range pieces {
		length, err := s2.DecodedLen(piece)
		if err != nil {
			return nil, err
		}
		total += int64(length)
		u.ends = append(u.ends, total)
	}
	return io.NewSectionReader(u, 0, total), nil
}

func (u *unpacker) ReadAt(into []byte, offset int64) (read int, err error) {
	for read < len(into) {
		position := offset + int64(read)
		at, _ := slices.BinarySearch(u.ends, position+1)
		if at == len(u.pieces) {
			return read, io.EOF
		}
		if at != u.current {
			if u.text, err = s2.Decode(u.text[:cap(u.text)], u.pieces[at]); err != nil {
				return read, err
			}
			u.current = at
		}
		read += copy(into[read:], u.text[int64(len(u.text))-(u.ends[at]-position):])
	}
	return read, nil
}
