package httpapi

import (
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/munnerz/goautoneg"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/pipeline"
	"rise.dev/rise/modules/apiserver/internal/registry"
)

// What a client may ask objects to be shown as.
const (
	asTable        = "Table"
	asMetadata     = "PartialObjectMetadata"
	asMetadataList = "PartialObjectMetadataList"
)

// format is how one response is written.
type format struct {
	yaml, pretty, protobuf bool
	// untyped leaves out the items' apiVersion and kind, as Kubernetes' lists of built-in kinds do.
	untyped bool
	// version describes the list and its columns. The items of a mixed list have versions of their own.
	version *registry.Version
	// as is empty for the objects themselves; metaVersion is the apiVersion of anything else.
	as, metaVersion string
	// include says what a Table's row carries of its object.
	include metav1.IncludeObjectPolicy
	// columnsSent spares all but the first event of a watch the column definitions.
	columnsSent bool
}

// negotiate picks the first acceptable format. Protobuf costs a conversion, so it is only for clients that take nothing else.
func negotiate(accept string, request *pipeline.Request) (*format, error) {
	pretty := request.Query.Get("pretty") == "true"
	switch accept {
	case "", "*/*", runtime.ContentTypeJSON, "application/json, */*":
		return &format{pretty: pretty}, nil
	}
	takesProtobuf := false
	for _, clause := range goautoneg.ParseAccept(accept) {
		chosen := &format{yaml: clause.SubType == "yaml", pretty: pretty, as: clause.Params["as"], metaVersion: metav1.GroupName + "/" + clause.Params["v"]}
		switch {
		case clause.Type+"/"+clause.SubType == runtime.ContentTypeProtobuf:
			takesProtobuf = takesProtobuf || chosen.as == "" && request.Tree == nil
		case clause.Type != "application" && clause.Type != "*",
			clause.SubType != "json" && clause.SubType != "*" && !chosen.yaml,
			chosen.yaml && request.Verb == "watch":
		case chosen.as == "":
			return chosen, nil
		case clause.Params["g"] != metav1.GroupName || clause.Params["v"] != "v1" && clause.Params["v"] != "v1beta1":
		case chosen.as == asTable:
			return chosen, chosen.readInclude(request.Query.Get("includeObject"))
		case chosen.as == asMetadataList && (isCollection(request.Verb) || request.Verb == ""),
			chosen.as == asMetadata && request.Verb != "list" && request.Verb != "deletecollection":
			return chosen, nil
		}
	}
	if request.NeedsGoType = takesProtobuf; takesProtobuf {
		return &format{protobuf: true}, nil
	}
	return nil, pipeline.ErrNotAcceptable
}

func (f *format) readInclude(value string) error {
	switch f.include = cmp.Or(metav1.IncludeObjectPolicy(value), metav1.IncludeMetadata); f.include {
	case metav1.IncludeNone, metav1.IncludeMetadata, metav1.IncludeObject:
		return nil
	default:
		return apierrors.NewBadRequest(fmt.Sprintf("includeObject must be None, Metadata or Object, not %q", value))
	}
}

func (f *format) contentType(watching bool) string {
	switch {
	case f.yaml:
		return runtime.ContentTypeYAML
	case !f.protobuf:
		return runtime.ContentTypeJSON
	case watching:
		return runtime.ContentTypeProtobuf + ";stream=watch"
	}
	return runtime.ContentTypeProtobuf
}

// appendOne appends the answer about a single object.
func (f *format) appendOne(dst []byte, item pipeline.Item) (_ []byte, err error) {
	if f.as != asTable {
		return f.appendElement(dst, item)
	}
	if dst, err = f.appendListStart(dst); err != nil {
		return nil, err
	}
	if dst, err = f.appendElement(dst, item); err != nil {
		return nil, err
	}
	return f.appendListEnd(dst, metav1.ListMeta{ResourceVersion: item.ResourceVersion()})
}

// appendListStart opens a list, up to and including the bracket of its elements.
func (f *format) appendListStart(dst []byte) ([]byte, error) {
	apiVersion, kind := f.version.Type.APIVersion, f.version.Kind.Names.ListKind
	if f.as != "" {
		apiVersion, kind = f.metaVersion, f.as
	}
	dst = object.AppendString(append(dst, `{"apiVersion":`...), apiVersion)
	dst = object.AppendString(append(dst, `,"kind":`...), kind)
	if f.as != asTable {
		return append(dst, `,"items":[`...), nil
	}
	var columns []metav1.TableColumnDefinition
	if !f.columnsSent {
		columns, f.columnsSent = f.version.Table().Columns, true
	}
	dst, err := appendMarshalled(append(dst, `,"columnDefinitions":`...), columns)
	return append(dst, `,"rows":[`...), err
}

// appendListEnd closes a list. Its metadata comes last because only then is it known.
func (f *format) appendListEnd(dst []byte, meta metav1.ListMeta) ([]byte, error) {
	var shown any = meta
	if f.as == "" && f.version.Kind.Origin != "" {
		// Kubernetes' lists of custom resources always have "continue", and scripts loop on it.
		shown = struct {
			metav1.ListMeta
			Continue string `json:"continue"`
		}{meta, meta.Continue}
	}
	dst, err := appendMarshalled(append(dst, `],"metadata":`...), shown)
	return append(dst, '}'), err
}

// appendElement appends an object, its metadata or its row.
func (f *format) appendElement(dst []byte, item pipeline.Item) ([]byte, error) {
	switch f.as {
	case "":
		if f.untyped {
			return object.Splice(dst, metav1.TypeMeta{}, item.ResourceVersion(), item.Extra, item.Body), nil
		}
		return item.AppendJSON(dst), nil
	case asTable:
		return f.appendRow(dst, item)
	default:
		return f.appendMetadata(dst, item)
	}
}

func (f *format) appendMetadata(dst []byte, item pipeline.Item) ([]byte, error) {
	body, err := object.StoredMetadata(item.Body)
	if err != nil {
		return nil, err
	}
	return object.Splice(dst, metav1.TypeMeta{APIVersion: f.metaVersion, Kind: asMetadata}, item.ResourceVersion(), item.Extra, body), nil
}

func (f *format) appendRow(dst []byte, item pipeline.Item) ([]byte, error) {
	obj, err := item.Part(f.version.Table().Reads)
	if err != nil {
		return nil, err
	}
	cells, err := f.version.Table().Cells(obj)
	if err != nil {
		return nil, err
	}
	if dst, err = appendMarshalled(append(dst, `{"cells":`...), cells); err != nil {
		return nil, err
	}
	dst = append(dst, `,"object":`...)
	switch f.include {
	case metav1.IncludeNone:
		dst = append(dst, "null"...)
	case metav1.IncludeObject:
		dst = item.AppendJSON(dst)
	default:
		dst, err = f.appendMetadata(dst, item)
	}
	return append(dst, '}'), err
}

func appendMarshalled(dst []byte, value any) ([]byte, error) {
	encoded, err := json.Marshal(value)
	return append(dst, encoded...), err
}
