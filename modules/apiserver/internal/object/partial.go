package object

// Paths selects parts of an object by field name. A nil value selects all of that field.
type Paths map[string]Paths

// Add selects everything at and below a path, which is not empty.
func (p Paths) Add(path ...string) {
	below, known := p[path[0]]
	switch {
	case len(path) == 1:
		p[path[0]] = nil
	case !known:
		p[path[0]] = Paths{}
		p[path[0]].Add(path[1:]...)
	case below != nil:
		below.Add(path[1:]...)
	}
}

// DecodePart reads only the selected parts of a stored body. Skipping costs far less than reading.
func DecodePart(body []byte, wanted Paths) (*Object, error) {
	content := map[string]any{}
	if _, err := parse(body, func(p *parser) error { return p.part(content, wanted) }); err != nil {
		return nil, err
	}
	obj, _, err := FromMap(content)
	return obj, err
}

func (p *parser) part(into map[string]any, wanted Paths) error {
	return p.members(func(name string) error {
		switch below, selected := wanted[name]; {
		case !selected:
			return p.decoder.SkipValue()
		case below == nil || p.decoder.PeekKind() != '{':
			return p.member(into, name)
		default:
			inner := map[string]any{}
			into[name] = inner
			return p.part(inner, below)
		}
	})
}
