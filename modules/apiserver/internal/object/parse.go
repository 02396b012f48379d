package object

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Limits on an object, and on a request's body.
const (
	MaxBytes = 3 << 20
	MaxDepth = 1000
)

// managedFields mirrors an object a few levels further down, and clients send it back.
const managedFieldsDepth = 8

// maxDuplicates bounds how many repeated fields are reported.
const maxDuplicates = 100

// ErrTooDeep refuses a value that is nested beyond MaxDepth.
var ErrTooDeep = fmt.Errorf("exceeded max depth: values may be nested at most %d levels deep", MaxDepth)

// parser reads JSON as Kubernetes does, which no decoder's options give: whole numbers become
// int64, and a repeated field is reported while its last value stands.
type parser struct {
	decoder    jsontext.Decoder
	input      bytes.Buffer
	path       []step
	duplicates []string
}

// step is a field's name, or else an index.
type step struct {
	name  string
	index int
}

var parsers = sync.Pool{New: func() any { return new(parser) }}

// parse runs read over data, which must hold exactly one value.
func parse(data []byte, read func(*parser) error) (duplicates []string, err error) {
	p, _ := parsers.Get().(*parser)
	defer parsers.Put(p)
	p.input, p.path, p.duplicates = *bytes.NewBuffer(data), p.path[:0], nil
	p.decoder.Reset(&p.input, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	if err = read(p); err == nil {
		if _, err = p.decoder.ReadToken(); errors.Is(err, io.EOF) {
			return p.duplicates, nil
		}
		err = errors.New("there is more after the first JSON value")
	}
	if errors.Is(err, errStop) {
		return nil, nil
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, errors.New("unexpected end of JSON input")
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return nil, fmt.Errorf("json parse error at byte %d: %w", syntax.ByteOffset, syntax.Err)
	}
	return nil, err
}

// errStop ends a parse that has found what it wanted.
var errStop = errors.New("stop")

// ParseMap reads a JSON object. It also returns a message for each repeated field.
func ParseMap(data []byte) (content map[string]any, duplicates []string, err error) {
	duplicates, err = parse(data, func(p *parser) error {
		content = map[string]any{}
		return p.members(func(name string) error { return p.member(content, name) })
	})
	return content, duplicates, err
}

// members reads an object, calling visit to read the value of each field.
func (p *parser) members(visit func(name string) error) error {
	open, err := p.decoder.ReadToken()
	if err != nil {
		return err
	}
	if open.Kind() != '{' {
		return errors.New("expected a JSON object")
	}
	for {
		token, err := p.decoder.ReadToken()
		if err != nil || token.Kind() == '}' {
			return err
		}
		if err := visit(token.String()); err != nil {
			return err
		}
	}
}

func (p *parser) member(into map[string]any, name string) error {
	p.path = append(p.path, step{name: name, index: -1})
	value, err := p.value()
	had := len(into)
	if into[name] = value; len(into) == had {
		p.noteDuplicate()
	}
	p.path = p.path[:len(p.path)-1]
	return err
}

func (p *parser) noteDuplicate() {
	if len(p.duplicates) >= maxDuplicates {
		return
	}
	var path *field.Path
	for _, step := range p.path {
		if step.index < 0 {
			path = path.Child(step.name)
		} else {
			path = path.Index(step.index)
		}
	}
	p.duplicates = append(p.duplicates, fmt.Sprintf("duplicate field %q", path))
}

func (p *parser) value() (any, error) {
	if len(p.path) > MaxDepth+managedFieldsDepth {
		return nil, ErrTooDeep
	}
	switch p.decoder.PeekKind() {
	case '{':
		content := map[string]any{}
		return content, p.members(func(name string) error { return p.member(content, name) })
	case '[':
		return p.list()
	case '0':
		return p.number()
	default:
		token, err := p.decoder.ReadToken()
		switch {
		case err != nil || token.Kind() == 'n':
			return nil, err
		case token.Kind() == '"':
			return token.String(), nil
		default:
			return token.Bool(), nil
		}
	}
}

func (p *parser) list() (any, error) {
	if _, err := p.decoder.ReadToken(); err != nil {
		return nil, err
	}
	items := []any{}
	for p.decoder.PeekKind() != ']' {
		p.path = append(p.path, step{index: len(items)})
		item, err := p.value()
		if err != nil {
			return nil, err
		}
		p.path = p.path[:len(p.path)-1]
		items = append(items, item)
	}
	_, err := p.decoder.ReadToken()
	return items, err
}

func (p *parser) number() (any, error) {
	text, err := p.decoder.ReadValue()
	if err != nil {
		return nil, err
	}
	if whole, err := strconv.ParseInt(string(text), 10, 64); err == nil {
		return whole, nil
	}
	number, err := strconv.ParseFloat(string(text), 64)
	if err != nil {
		return nil, fmt.Errorf("the number %.40s is out of range", text)
	}
	return number, nil
}
